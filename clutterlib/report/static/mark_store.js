// The marks that a browser keeps, of all archives. Each is an item of its own, so that two tabs never undo each other.
// A mark is { id, label, footprint, recordings: { key: { name, folder, cellDelays, isReplaced } } }. Ids sort by age.
const MARK_PREFIX = "clutterlib-mark-1:";
const unkept = new Map(); // marks that the browser refused to keep, which last while the page is open
let marksMade = 0;

export const hasUnkeptMarks = () => unkept.size > 0;

function browserStorage() {
  try {
    return window.localStorage ?? {};
  } catch {
    return {}; // it is switched off
  }
}

function parsedMark(text) {
  try {
    const mark = JSON.parse(text);
    return mark.id && mark.footprint && mark.recordings ? [mark] : [];
  } catch {
    return [];
  }
}

export function storedMarks() {
  const items = Object.entries(browserStorage()).filter(([name]) => name.startsWith(MARK_PREFIX));
  const kept = items.flatMap(([, text]) => parsedMark(text)).filter((mark) => !unkept.has(mark.id));
  return [...kept, ...unkept.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function newMarkId() {
  return `${Date.now()}-${String(marksMade++).padStart(6, "0")}-${Math.random().toString(36).slice(2)}`;
}

export function storeMark(mark) {
  try {
    browserStorage().setItem(MARK_PREFIX + mark.id, JSON.stringify(mark));
    unkept.delete(mark.id);
  } catch {
    unkept.set(mark.id, mark);
  }
}

export function dropMark(mark) {
  unkept.delete(mark.id);
  browserStorage().removeItem?.(MARK_PREFIX + mark.id);
}
