// A sonar's cells depend on the model that scanned. Its marks pass from one model to another by their delays after the ping's start.
// `cellDelays` is a recording's `cell_delays_ms`: the middle of its first cell, and the step to the next. A radar has none.
import { footprintOf, rowsOf } from "./footprints.js";

const MOST_CELLS = 100_000; // that a recording may have

// [near_ms, far_ms], or nothing.
export function delaysOf(cell, cellDelays) {
  if (!cellDelays) return [];
  const [first, step] = cellDelays;
  return [-0.5, 0.5].map((side) => Number(Math.max(first + (cell + side) * step, 0).toPrecision(8)));
}

// The cells whose middles lie between the delays, or else the nearest. Without delays it is `cell`.
export function cellsAt(cell, [near, far], cellDelays) {
  if (!cellDelays || near === undefined) return [cell];
  const [first, step] = cellDelays;
  const [start, stop] = [near, far].map((delay) => Math.max(Math.ceil((delay - first) / step), 0));
  if (stop > start) return Array.from({ length: Math.min(stop - start, MOST_CELLS) }, (_, index) => start + index);
  return [Math.max(Math.round(((near + far) / 2 - first) / step), 0)];
}

// A stored mark in the cells of a page's recordings. `asMade` is the mark itself, which is what is saved.
export function inCellsOf(mark, byKey) {
  const [made, shown] = [(key) => mark.recordings[key].cellDelays, (key) => byKey.get(key)?.cell_delays_ms];
  const rows = rowsOf(mark.footprint).flatMap(([key, cell, ...times]) => cellsAt(cell, delaysOf(cell, made(key)), shown(key)).map((own) => [key, own, ...times]));
  const recordings = Object.entries(mark.recordings).map(([key, recording]) => [key, { ...recording, cellDelays: shown(key) ?? made(key) }]);
  return { ...mark, footprint: footprintOf(rows), recordings: Object.fromEntries(recordings), asMade: mark };
}
