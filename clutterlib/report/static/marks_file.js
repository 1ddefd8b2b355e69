// marks.csv, which `clutter train` and `clutter evaluate` read. Here a mark is { label, rows }, and a row is [name, cell, start_s, end_s].
// A sonar's row goes on with near_ms and far_ms.
export const LABELS = ["target", "clutter", "unsure"];
const MARKS_HEADER = ["recording", "cell", "start_s", "end_s", "label", "mark", "marks_version"];
const DELAYS_HEADER = ["near_ms", "far_ms"];
const MARKS_VERSION = "1";

const csvField = (value) => (/[",\r\n]|^\s|\s$/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);

export function writeMarksFile(marks) {
  const lines = marks.flatMap(({ label, rows }, index) => rows.map((row) => [...row.slice(0, 4), label, index + 1, MARKS_VERSION, ...row.slice(4)]));
  const header = lines.some((line) => line.length > MARKS_HEADER.length) ? [...MARKS_HEADER, ...DELAYS_HEADER] : MARKS_HEADER;
  return [header, ...lines].map((line) => `${header.map((_, column) => csvField(String(line[column] ?? ""))).join(",")}\r\n`).join("");
}

const isSpan = ([start, end]) => 0 <= start && start < end && end < Infinity;

function csvLines(text) {
  const lines = [[]];
  const field = /(?:"([^"]*(?:""[^"]*)*)"|([^",\r\n]*))(,|\r\n?|\n|$)/y;
  for (;;) {
    const found = field.exec(text);
    if (!found) throw new Error(`row ${lines.length} has a quotation mark out of place.`);
    lines.at(-1).push(found[1]?.replaceAll('""', '"') ?? found[2]);
    if (!found[3]) return lines;
    if (found[3] !== ",") lines.push([]);
  }
}

// It throws on any fault, so that a file is loaded whole or not at all.
export function readMarksFile(text) {
  const [header, ...lines] = csvLines(text);
  const missing = MARKS_HEADER.find((name) => !header.includes(name));
  if (missing) throw new Error(`it is not a marks file, as it has no column “${missing}”.`);
  const marks = new Map();
  lines.forEach((line, index) => {
    if (!line.some(Boolean)) return;
    const [name, cell, start, end, label, number, version, near, far] = [...MARKS_HEADER, ...DELAYS_HEADER].map((column) => line[header.indexOf(column)] ?? "");
    if (version !== MARKS_VERSION) throw new Error(`row ${index + 2} has marks_version “${version}”, and this page reads ${MARKS_VERSION}.`);
    const [times, delays] = [[start, end], [near, far]].map((span) => span.map((text) => (text.trim() ? Number(text) : NaN)));
    const hasDelays = Boolean(near || far);
    const isSound = (hasDelays ? isSpan(delays) : /^\d+$/.test(cell)) && isSpan(times) && LABELS.includes(label);
    if (!isSound) throw new Error(`row ${index + 2} needs a cell, a start before its end, and one of the labels ${LABELS.join(", ")}.`);
    const id = `${label} ${number}`;
    if (!marks.has(id)) marks.set(id, { label, rows: [] });
    marks.get(id).rows.push([name, Number(cell), ...times, ...(hasDelays ? delays : [])]);
  });
  return [...marks.values()];
}
