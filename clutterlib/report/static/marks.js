// The marks of one page: which of the stored marks are its own, and which contacts they lie on.
import { areaOf, durationOf, footprintOf, footprintOfContact, inRecordings, outsideTimesOf, overlapOf, rowsOf } from "./footprints.js";
import { cellsAt, delaysOf, inCellsOf } from "./mark_delays.js";
import { dropMark, newMarkId, storeMark, storedMarks } from "./mark_store.js";

const SHOWN_SHARE = 0.5; // of the shorter one's time, that a mark and a contact must share; tracks that cross share less
const SAME_SHARE = 0.95; // of the larger one's cells and times

const isSameFootprint = (one, other) => areaOf(overlapOf(one, other)) >= SAME_SHARE * Math.max(areaOf(one), areaOf(other));

function remembered(cache, key, make) {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key);
}

export class Marks {
  #footprints = new Map(); // by contact
  #matches = new Map(); // by a mark's id, as a mark with another footprint gets another id
  #contactsIn = new Map(); // by a recording's key

  constructor(view) {
    this.folders = new Set(view.folders);
    this.byKey = new Map(view.recordings.map((recording) => [recording.key, recording]));
    this.byName = new Map(view.recordings.map((recording) => [recording.name, recording]));
    for (const contact of view.contacts) {
      for (const [key] of contact.boxes) remembered(this.#contactsIn, key, () => []).push(contact);
    }
    this.#noteReplacedFiles();
    this.read();
  }

  // A recording's page saves the marks of its whole folder, and can't tell by itself which other files have been replaced.
  #noteReplacedFiles() {
    for (const mark of storedMarks()) {
      const changed = Object.entries(mark.recordings).filter(([key, { name, folder, isReplaced }]) => {
        const current = this.byName.get(name);
        return current?.folder === folder && isReplaced !== (current.key !== key);
      });
      changed.forEach(([, recording]) => (recording.isReplaced = !recording.isReplaced));
      if (changed.length) storeMark(mark);
    }
  }

  #isOwn(mark, key) {
    const { name, folder, isReplaced } = mark.recordings[key];
    return this.byKey.has(key) || (this.folders.has(folder) && !isReplaced && !this.byName.has(name));
  }

  #ownPart(mark) {
    return inRecordings(mark.footprint, (key) => this.#isOwn(mark, key));
  }

  #footprintOf(contact) {
    return remembered(this.#footprints, contact, () => footprintOfContact(contact));
  }

  // A mark that was made on one of these contacts shows on that one alone.
  #matchesOf(mark) {
    return remembered(this.#matches, mark.id, () => {
      const near = new Set(Object.keys(mark.footprint).flatMap((key) => this.#contactsIn.get(key) ?? []));
      const matches = [...near].flatMap((contact) => {
        const own = this.#footprintOf(contact);
        const shared = durationOf(overlapOf(own, mark.footprint));
        if (!shared) return [];
        const marked = inRecordings(mark.footprint, (key) => contact.is_whole || key in own);
        if (shared < SHOWN_SHARE * Math.min(durationOf(own), durationOf(marked))) return [];
        return [{ contact, share: shared / durationOf(own), isSame: isSameFootprint(own, marked) }];
      });
      return matches.some((match) => match.isSame) ? matches.filter((match) => match.isSame) : matches;
    });
  }

  // Reads the store again, which another tab may have changed.
  read() {
    this.stored = storedMarks().map((mark) => inCellsOf(mark, this.byKey));
    this.own = this.stored.filter((mark) => Object.keys(this.#ownPart(mark)).length);
    this.shown = new Map();
    for (const mark of this.own) {
      for (const { contact, share } of this.#matchesOf(mark)) remembered(this.shown, contact, () => []).push({ mark, share });
    }
  }

  // The labels on a contact, each with its share of the contact's time, the largest first.
  labelsOn(contact) {
    const shares = new Map();
    for (const { mark, share } of this.shown.get(contact) ?? []) shares.set(mark.label, (shares.get(mark.label) ?? 0) + share);
    return [...shares].sort((a, b) => b[1] - a[1]);
  }

  get onNoContact() {
    return this.own.filter((mark) => !this.#matchesOf(mark).length);
  }

  // `known` describes the recordings that this page doesn't have.
  #add(label, footprint, known = {}) {
    const asStored = ({ name, folder, cell_delays_ms: cellDelays }) => ({ name, folder, cellDelays, isReplaced: false });
    const described = (key) => known[key] ?? asStored(this.byKey.get(key));
    const recordings = Object.fromEntries(Object.keys(footprint).map((key) => [key, described(key)]));
    if (Object.keys(footprint).length) storeMark({ id: newMarkId(), label, footprint, recordings });
  }

  // Gives a contact a label, or with null takes it away. What an earlier mark said of other contacts stays.
  set(contact, label) {
    this.read();
    const own = this.#footprintOf(contact);
    for (const { mark } of this.shown.get(contact) ?? []) {
      dropMark(mark);
      const isShared = this.#matchesOf(mark).length > 1;
      const isBeyondPage = (key) => (contact.is_whole ? !this.byKey.has(key) : !(key in own));
      const rest = isShared ? outsideTimesOf(mark.footprint, own) : inRecordings(mark.footprint, isBeyondPage);
      this.#add(mark.label, rest, mark.recordings);
    }
    if (label) this.#add(label, own);
    this.read();
  }

  clear() {
    this.read();
    for (const mark of this.own) {
      dropMark(mark);
      this.#add(mark.label, inRecordings(mark.footprint, (key) => !this.#isOwn(mark, key)), mark.recordings);
    }
    this.read();
  }

  // The rest is in a file's terms: a mark is { label, rows }, and rows name their recordings.
  #named({ asMade: { label, footprint, recordings } }, isKept) {
    const named = ([key, cell, ...times]) => [recordings[key].name, cell, ...times, ...delaysOf(cell, recordings[key].cellDelays)];
    return { label, rows: rowsOf(inRecordings(footprint, isKept)).map(named) };
  }

  #placed(rows) {
    const placed = ([name, cell, start, end, ...delays]) => {
      const { key, cell_delays_ms: cellDelays } = this.byName.get(name);
      return cellsAt(cell, delays, cellDelays).map((own) => [key, own, start, end]);
    };
    return footprintOf(rows.filter(([name]) => this.byName.has(name)).flatMap(placed));
  }

  #holds(label, footprint) {
    const least = SAME_SHARE * areaOf(footprint);
    return !least || this.own.some((mark) => mark.label === label && areaOf(overlapOf(footprint, mark.footprint)) >= least);
  }

  get toSave() {
    return this.own.map((mark) => this.#named(mark, (key) => this.#isOwn(mark, key)));
  }

  // Marks of other files that have these recordings' names, unless they have been taken over already.
  get ofNamesakes() {
    const isNamesake = (mark, key) => !this.byKey.has(key) && this.byName.has(mark.recordings[key].name);
    const named = this.stored.map((mark) => this.#named(mark, (key) => isNamesake(mark, key)));
    return named.filter(({ label, rows }) => !this.#holds(label, this.#placed(rows)));
  }

  // Adds marks, each in place of any on the same cells and times. Returns the names that this page doesn't have.
  load(marks) {
    this.read();
    for (const { label, rows } of marks) {
      const footprint = this.#placed(rows);
      if (this.#holds(label, footprint)) continue;
      this.own.filter((mark) => isSameFootprint(footprint, mark.footprint)).forEach(dropMark);
      this.#add(label, footprint);
    }
    this.read();
    return [...new Set(marks.flatMap(({ rows }) => rows.map(([name]) => name)))].filter((name) => !this.byName.has(name));
  }
}
