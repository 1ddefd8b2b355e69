// A footprint is the cells and times that a contact or a mark fills: { recording's key: { cell: spans } }.
// Spans are [start_s, end_s], in order and apart. A footprint's row is [key, cell, start_s, end_s].
const MEETING_S = 0.002;

function joinedSpans(spans) {
  const joined = [];
  for (const [start, end] of [...spans].sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1] + MEETING_S) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

export function footprintOf(rows) {
  const footprint = {};
  for (const [key, cell, start, end] of rows) {
    if (end > start) ((footprint[key] ??= {})[cell] ??= []).push([start, end]);
  }
  for (const cells of Object.values(footprint)) {
    for (const cell in cells) cells[cell] = joinedSpans(cells[cell]);
  }
  return footprint;
}

export function footprintOfContact(contact) {
  const rowsOfBox = (key, [first, last, start, end]) => Array.from({ length: last - first + 1 }, (_, index) => [key, first + index, start, end]);
  return footprintOf(contact.boxes.flatMap(([key, boxes]) => boxes.flatMap((box) => rowsOfBox(key, box))));
}

export const rowsOf = (footprint) =>
  Object.entries(footprint).flatMap(([key, cells]) => Object.entries(cells).flatMap(([cell, spans]) => spans.map((span) => [key, Number(cell), ...span])));

export const inRecordings = (footprint, isKept) => Object.fromEntries(Object.entries(footprint).filter(([key]) => isKept(key)));

const lengthOf = (spans) => spans.reduce((sum, [start, end]) => sum + end - start, 0);
const timesOf = (cells) => joinedSpans(Object.values(cells).flat());
export const areaOf = (footprint) => lengthOf(Object.values(footprint).flatMap((cells) => Object.values(cells).flat()));
export const durationOf = (footprint) => lengthOf(Object.values(footprint).flatMap(timesOf));

export function overlapOf(one, other) {
  const rows = [];
  for (const key in one) {
    for (const cell in other[key] ? one[key] : {}) {
      const ours = one[key][cell];
      const theirs = other[key][cell] ?? [];
      for (let i = 0, j = 0; i < ours.length && j < theirs.length; ours[i][1] < theirs[j][1] ? i++ : j++) {
        rows.push([key, cell, Math.max(ours[i][0], theirs[j][0]), Math.min(ours[i][1], theirs[j][1])]);
      }
    }
  }
  return footprintOf(rows);
}

// What lies before and after `other`, in each recording.
export function outsideTimesOf(footprint, other) {
  const times = Object.fromEntries(Object.entries(other).map(([key, cells]) => [key, timesOf(cells)]));
  const pieces = ([key, cell, start, end]) =>
    key in times
      ? [[key, cell, start, Math.min(end, times[key][0][0])], [key, cell, Math.max(start, times[key].at(-1)[1]), end]]
      : [[key, cell, start, end]];
  return footprintOf(rowsOf(footprint).flatMap(pieces));
}
