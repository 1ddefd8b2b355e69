// The last minute of a stream: range across, and time falling from the top. The contacts' tracks lie over it.
import { Axes, label, lineThrough, picture, roundTicks } from "./contacts/axes.js";
import { CONVINCING, element, shape } from "./contacts/elements.js";

const SPAN_S = 60;
const MOST_COLUMNS = 512; // more cells than this share columns, so that no detection falls between two pixels
const [WIDTH, HEIGHT] = [640, 560];
const SHADES = { sea: [[240, 245, 250], [70, 115, 165]], warming: [[244, 244, 244], [90, 90, 90]] }; // weak, strong
const DETECTED = [255, 170, 0];
const UNSCORED = [222, 205, 222];
const KEY = [["detected", DETECTED], ["warming up", SHADES.warming[1]], ["unscored", UNSCORED]];
const FIELDS = ["score_integrated", "power_db", "detected"];

// The highest of each group of cells, or NaN where none is known.
function pooled(values, cellsEach) {
  const columns = new Float32Array(Math.ceil(values.length / cellsEach)).fill(NaN);
  values.forEach((value, cell) => {
    const column = Math.floor(cell / cellsEach);
    if (value !== null && !(columns[column] >= value)) columns[column] = value;
  });
  return columns;
}

// The shades span the windows that were not detected, so that a target doesn't wash out the sea.
function levelsOf(rows, field) {
  const decided = rows.filter((row) => row.detected.includes(0));
  const stride = Math.ceil((decided.length || rows.length) / 32);
  const sampled = (decided.length ? decided : rows).filter((_, index) => index % stride === 0);
  const known = Float32Array.from(sampled.flatMap((row) => [...row[field].filter((value, column) => Number.isFinite(value) && row.detected[column] !== 1)])).sort();
  const [low, high] = [0.05, 0.995].map((share) => known[Math.floor(share * known.length)] ?? 0);
  return [low, Math.max(high, low + 1e-3)];
}

export class Waterfall {
  rows = []; // one for each window, the oldest first
  tracks = new Map(); // by contact
  hopS = Infinity;
  nowS = 0;
  sinceS = Infinity; // a follower may have come late

  constructor({ cells, range }) {
    Object.assign(this, { cells, range, cellsEach: Math.ceil(cells / MOST_COLUMNS) });
  }

  get isWarmingUp() {
    return !this.rows.at(-1)?.detected.some(Number.isFinite);
  }

  add({ scores, tracks, unscored }) {
    scores?.time_s.forEach((time_s, index) => {
      if (time_s > this.rows.at(-1)?.time_s) this.hopS = Math.min(this.hopS, time_s - this.rows.at(-1).time_s);
      this.rows.push({ time_s, ...Object.fromEntries(FIELDS.map((field) => [field, pooled(scores[field][index], this.cellsEach)])) });
    });
    for (const row of tracks) this.tracks.set(row.contact, [...(this.tracks.get(row.contact) ?? []), row]);
    this.nowS = Math.max(this.nowS, this.rows.at(-1)?.time_s ?? 0, ...(scores ? [] : unscored.map((stretch) => stretch.end_s)));
    this.sinceS = Math.min(this.sinceS, scores?.time_s[0] ?? Infinity, ...unscored.slice(0, 1).map((stretch) => stretch.start_s));
    const isRecent = (row) => row.time_s > this.nowS - SPAN_S - 2;
    this.rows = this.rows.filter(isRecent);
    this.tracks = new Map([...this.tracks].map(([contact, rows]) => [contact, rows.filter(isRecent)]).filter(([, rows]) => rows.length));
  }

  // `field` is what shades it, and `contacts` holds each contact's latest row.
  draw(field, contacts) {
    const topS = Math.max(this.nowS, 1);
    const axes = new Axes(64, 34, WIDTH - 84, HEIGHT - 84, [this.#across(-0.5), this.#across(this.cells - 0.5)], [topS - SPAN_S, topS]);
    const tracks = [...this.tracks].map(([number, rows]) => this.#track(axes, rows, contacts.get(number)));
    return picture(
      WIDTH,
      HEIGHT,
      "The last minute of the stream, with the tracks of its contacts",
      axes.clipped(...this.#background(axes, field), ...tracks),
      axes.frame(""),
      axes.below(this.range ? "Range (m)" : "Cell", roundTicks(axes.xLimits, 7, this.range ? 1e-3 : 1)),
      axes.beside("Time (s)", roundTicks(axes.yLimits, 7).filter(([seconds]) => seconds >= 0)),
      ...KEY.flatMap(([words, colour], index) => [
        shape("rect", { x: axes.left + 120 * index, y: 10, width: 12, height: 12, fill: `rgb(${colour})` }),
        label(axes.left + 120 * index + 18, 16, words, "start"),
      ]),
    );
  }

  #across(cell) {
    return this.range ? this.range.first_m + cell * this.range.step_m : cell;
  }

  // Where no window was scored, the rectangle behind the image shows.
  #background(axes, field) {
    if (!this.nowS) return [];
    const behind = shape("rect", { ...axes.box, height: Math.max(axes.y(this.sinceS) - axes.top, 0), fill: `rgb(${UNSCORED})` });
    if (!this.rows.length || this.hopS === Infinity) return [behind];
    const [first, last] = [this.rows[0].time_s, this.rows.at(-1).time_s];
    const [width, height] = [this.rows[0].detected.length, Math.round((last - first) / this.hopS) + 1];
    const pixels = new ImageData(width, height);
    const [low, high] = levelsOf(this.rows, field);
    for (const row of this.rows) {
      const start = width * Math.round((last - row.time_s) / this.hopS);
      row[field].forEach((value, column) => {
        if (Number.isNaN(value)) return;
        const [weak, strong] = Number.isNaN(row.detected[column]) ? SHADES.warming : SHADES.sea;
        const share = Math.min(Math.max((value - low) / (high - low), 0), 1);
        const colour = row.detected[column] === 1 ? DETECTED : weak.map((level, index) => level + share * (strong[index] - level));
        pixels.data.set([...colour, 255], 4 * (start + column));
      });
    }
    const canvas = element("canvas", { width, height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const [top, bottom] = [axes.y(last + this.hopS / 2), axes.y(first - this.hopS / 2)];
    const right = axes.x(this.#across(width * this.cellsEach - 0.5));
    return [behind, new Axes(axes.left, top, right - axes.left, bottom - top).image(canvas.toDataURL())];
  }

  #track(axes, rows, contact) {
    const places = rows.map((row) => (this.range ? row.range_m : null) ?? this.#across(row.cell));
    const pixels = axes.pixels(places, rows.map((row) => row.time_s));
    const [x, y] = pixels.at(-1);
    const isFound = (contact?.expected_false ?? Infinity) < CONVINCING;
    return shape(
      "g",
      { class: isFound ? "track" : "track doubtful" },
      ...["casing", "line"].map((part) => shape("path", { d: lineThrough(pixels), class: part })),
      shape("circle", { cx: x, cy: y, r: 4, class: "end" }),
      label(x + (x > axes.right - 30 ? -14 : 14), Math.max(y, axes.top + 10), String(rows[0].contact)),
    );
  }
}
