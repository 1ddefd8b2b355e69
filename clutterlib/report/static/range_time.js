// Tracks over range and time: on a recording's map, or on the clock of a whole archive.
import { Axes, label, limitsOf, lineThrough, multiples, picture, roundStep, roundTicks, timeScale } from "./axes.js";
import { CONVINCING, shape, utc } from "./elements.js";
import { rowsOf } from "./footprints.js";

export const MAP_HEIGHT = 380;
const NUMBERED_TRACKS = 25; // among more, only the one that is chosen or pointed at shows its number
const CLOCK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DAY_S = 86400;
const NUMBER_OFFSETS = [[0, -13], [0, 14], [18, 0], [-18, 0], [20, -20], [-20, 20], [-20, -20], [20, 20]];

// A place for a number that is beside one of the pixels `anchors`, within the axes, and clear of the numbers in `taken`.
export function numberPlace(axes, anchors, taken) {
  const places = anchors.flatMap(([x, y]) => NUMBER_OFFSETS.map(([right, down]) => [x + right, y + down]));
  const isInside = ([x, y]) => x > axes.left + 10 && x < axes.right - 10 && y > axes.top + 8 && y < axes.bottom - 8;
  const isClear = ([x, y]) => taken.every(([otherX, otherY]) => Math.abs(x - otherX) > 32 || Math.abs(y - otherY) > 15);
  return places.find((place) => isInside(place) && isClear(place));
}

// `pixelsOf` gives a contact's line. The first contacts lie on top, and choose their numbers' places first.
// A number goes at one of the `shares` of the way along its track.
export function trackShapes(axes, contacts, pixelsOf, { endOf = () => [], shares = [0.5, 0.3, 0.7, 0.1, 0.9] } = {}) {
  const isCrowded = contacts.length > NUMBERED_TRACKS;
  const taken = [];
  const shapes = contacts.map((contact) => {
    const pixels = pixelsOf(contact);
    const d = lineThrough(pixels);
    const place = numberPlace(axes, shares.map((share) => pixels[Math.round(share * (pixels.length - 1))]), taken);
    if (place && !isCrowded) taken.push(place);
    return shape(
      "g",
      { class: contact.expected_false < CONVINCING ? "track" : "track doubtful", "data-track": contact.contact },
      shape("title", {}, `Contact ${contact.contact}`),
      shape("path", { d, class: "casing" }),
      shape("path", { d, class: "line" }),
      ...endOf(contact, pixels),
      ...(place ? [label(...place, String(contact.contact))] : []),
    );
  });
  return shape("g", { class: isCrowded ? "crowded" : "" }, ...shapes.reverse());
}

// The cells and times of marks in the page's recording. `pathOf` outlines a cell from one time to another.
export function markedAreas(axes, view, marks, pathOf) {
  pathOf ??= (cell, start, end) => `M${axes.x(start)},${axes.y(cell - 0.5)}H${axes.x(end)}V${axes.y(cell + 0.5)}H${axes.x(start)}z`;
  const area = (mark) => rowsOf(mark.footprint).flatMap(([key, ...place]) => (key === view.recordings[0].key ? pathOf(...place) : [])).join("");
  return marks.map((mark) => shape("path", { d: area(mark), class: "marked", "data-label": mark.label }));
}

// `level` is the image of a radar's map, which carries its scales. `showMarks` draws the cells and times of marks.
export function recordingMap(view, level, width) {
  const scales = JSON.parse(level.dataset.scales);
  const axes = new Axes(60, 28, width - 130, MAP_HEIGHT - 72, scales.times_s, scales.cells);
  const marked = axes.clipped();
  const node = picture(
    width,
    MAP_HEIGHT,
    "Tracks over range and time",
    axes.image(level.getAttribute("href")),
    marked,
    axes.clipped(trackShapes(axes, view.contacts, ({ track }) => axes.pixels(track.time_s, track.cell))),
    axes.frame("Tracks, over the power"),
    axes.below(...timeScale(scales.times_s, "s", 8)),
    axes.beside("Cell", roundTicks(scales.cells, 8, 1)),
    scales.range_ticks.length ? axes.beside("Range (m)", scales.range_ticks, true) : "",
  );
  return { node, showMarks: (marks) => marked.replaceChildren(...markedAreas(axes, view, marks)) };
}

function clockScale(limits, most) {
  const least = (limits[1] - limits[0]) / most;
  const step = CLOCK_STEPS_S.find((seconds) => seconds >= least) ?? DAY_S * roundStep(Math.max(least / DAY_S, 1));
  const [from, to] = step >= DAY_S ? [0, 10] : limits[1] - limits[0] > DAY_S ? [5, 16] : [11, step >= 60 ? 16 : 19];
  const ticks = multiples(limits, step).map((seconds) => [seconds, utc(1000 * seconds).slice(from, to)]);
  return [step >= DAY_S ? "UTC" : `UTC, from ${utc(1000 * ticks[0][0]).slice(0, 10)}`, ticks];
}

export const isTimed = (contact) => contact.origin_ms !== null;

export function archiveTimeline(contacts, width) {
  const [column, name, leastSpan] = contacts.every(({ track }) => track.range_m) ? ["range_m", "Range (m)", 100 / 10 ** contacts[0].range_decimals] : ["cell", "Cell", 6];
  const timesOf = ({ track, origin_ms }) => track.time_s.map((seconds) => origin_ms / 1000 + seconds);
  const ranges = limitsOf(contacts.flatMap(({ track }) => track[column]), leastSpan, 0.08);
  const axes = new Axes(70, 28, width - 110, MAP_HEIGHT - 72, limitsOf(contacts.flatMap(timesOf), 10, 0.02), ranges);
  const node = picture(
    width,
    MAP_HEIGHT,
    "Tracks over range and time",
    trackShapes(axes, contacts, (contact) => axes.pixels(timesOf(contact), contact.track[column])),
    axes.frame("Tracks"),
    axes.below(...clockScale(axes.xLimits, 7)),
    axes.beside(name, roundTicks(ranges, 8, column === "cell" ? 1 : undefined)),
  );
  return { node, showMarks() {} };
}
