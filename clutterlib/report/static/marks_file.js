// marks.csv, which `clutter train` and `clutter evaluate` read. Here a mark is { label, rows }, and a row is [name, cell, start_s, end_s].
export const LABELS = ["target", "clutter", "unsure"];
const MARKS_HEADER = ["recording", "cell", "start_s", "end_s", "label", "mark", "marks_version"];
const MARKS_VERSION = "1";

const csvField = (value) => (/[",\r\n]|^\s|\s$/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);

export function writeMarksFile(marks) {
  const lines = marks.flatMap(({ label, rows }, index) => rows.map((row) => [...row, label, index + 1, MARKS_VERSION]));
  return [MARKS_HEADER, ...lines].map((line) => `${line.map(String).map(csvField).join(",")}\r\n`).join("");
}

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
    const [name, cell, start, end, label, number, version] = MARKS_HEADER.map((column) => line[header.indexOf(column)] ?? "");
    if (version !== MARKS_VERSION) throw new Error(`row ${index + 2} has marks_version “${version}”, and this page reads ${MARKS_VERSION}.`);
    const [startS, endS] = [start, end].map((time) => (time.trim() ? Number(time) : NaN));
    const isSound = /^\d+$/.test(cell) && 0 <= startS && startS < endS && endS < Infinity && LABELS.includes(label);
    if (!isSound) throw new Error(`row ${index + 2} needs a cell, a start before its end, and one of the labels ${LABELS.join(", ")}.`);
    const id = `${label} ${number}`;
    if (!marks.has(id)) marks.set(id, { label, rows: [] });
    marks.get(id).rows.push([name, Number(cell), startS, endS]);
  });
  return [...marks.values()];
}
