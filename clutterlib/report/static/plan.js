// Tracks from above, north up, with rings of range. A site's position adds latitude and longitude. No map is fetched.
import { Axes, label, limitsOf, multiples, picture, roundStep, roundTicks } from "./axes.js";
import { CONVINCING, shape } from "./elements.js";
import { MAP_HEIGHT, trackShapes } from "./range_time.js";

export const PLAN_WIDTH = 440;
const EQUATOR_RADIUS_M = 6378137; // WGS 84
const ECCENTRICITY_SQUARED = 0.00669438;
const SAME_SITE_DEG = 0.01;

export const isPlaced = ({ track }) => Boolean(track.east_m && track.north_m);

// The radar's position and the metres in a degree there. The earth is taken as flat, which errs by less than a pixel.
export function siteOf({ anchor }) {
  if (!anchor) return null;
  const radians = (anchor.latitude * Math.PI) / 180;
  const flattening = 1 - ECCENTRICITY_SQUARED * Math.sin(radians) ** 2;
  const primeM = (EQUATOR_RADIUS_M * Math.PI) / 180 / Math.sqrt(flattening);
  const northM = (primeM * (1 - ECCENTRICITY_SQUARED)) / flattening;
  const eastM = primeM * Math.cos(radians);
  return { latitude: anchor.latitude - anchor.north_m / northM, longitude: anchor.longitude - anchor.east_m / eastM, northM, eastM };
}

// East and north are from each radar, so a plan holds the contacts of one site.
export function sharesSite(contact, other) {
  const [one, two] = [siteOf(contact), siteOf(other)];
  if (!one || !two) return one === two;
  const eastDeg = ((one.longitude - two.longitude + 540) % 360) - 180;
  return Math.hypot(one.latitude - two.latitude, eastDeg) < SAME_SITE_DEG;
}

function degreeTicks(limitsM, originDeg, degreeM, [positive, negative], most) {
  const limits = limitsM.map((metres) => originDeg + metres / degreeM);
  const step = roundStep((limits[1] - limits[0]) / most);
  const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  return multiples(limits, step).map((degrees) => {
    const wrapped = ((degrees + 540) % 360) - 180;
    return [(degrees - originDeg) * degreeM, `${Math.abs(wrapped).toFixed(decimals)}°${wrapped < 0 ? negative : positive}`];
  });
}

export function rings(axes, [east, north]) {
  const [x, y] = [axes.x(0), axes.y(0)];
  const span = axes.xLimits[1] - axes.xLimits[0];
  const step = roundStep(span / 5);
  const angle = Math.atan2(east, north) + (Math.abs(east) > Math.abs(north) === east * north > 0 ? -0.4 : 0.4); // off the beam
  return multiples([step, 1.5 * span], step).flatMap((metres) => {
    const r = axes.x(metres) - x;
    const words = step >= 1000 ? `${metres / 1000} km` : `${Number(metres.toPrecision(10))} m`;
    const [labelX, labelY] = [x + r * Math.sin(angle), y - r * Math.cos(angle)];
    const fits = labelX > axes.left + 24 && labelX < axes.right - 24 && labelY > axes.top + 8 && labelY < axes.bottom - 8;
    return [shape("circle", { cx: x, cy: y, r, class: "grid" }), fits ? label(labelX, labelY, words, "middle", { class: "faint" }) : ""];
  });
}

// An arrow for a contact that moves, and a dot for any other.
function trackEnd(contact, pixels) {
  const [x, y] = pixels.at(-1);
  const [fromX, fromY] = pixels.findLast(([otherX, otherY]) => Math.hypot(x - otherX, y - otherY) > 3) ?? [];
  if (contact.motion !== "moving" || fromX === undefined) return [shape("circle", { cx: x, cy: y, r: 4.5, class: "end" })];
  const degrees = (Math.atan2(y - fromY, x - fromX) * 180) / Math.PI;
  return [shape("path", { d: "M4,0L-8,5.5V-5.5z", transform: `translate(${x} ${y}) rotate(${degrees})`, class: "end" })];
}

// A staring radar's tracks all lie on one line, where a long one would hide the rest. Those that are found come first.
function shortestFirst(contacts) {
  const extent = ({ track }) => Math.hypot(track.east_m.at(-1) - track.east_m[0], track.north_m.at(-1) - track.north_m[0]);
  const isDoubtful = (contact) => contact.expected_false >= CONVINCING;
  return [...contacts].sort((one, other) => isDoubtful(one) - isDoubtful(other) || extent(one) - extent(other));
}

export function planView(contacts) {
  const [easts, norths] = ["east_m", "north_m"].map((column) => [0, ...contacts.flatMap(({ track }) => track[column])]);
  const span = Math.max(...[easts, norths].map((values) => limitsOf(values, 50 / 10 ** contacts[0].range_decimals, 0.1)).map(([low, high]) => high - low));
  const side = MAP_HEIGHT - 72;
  const axes = new Axes(100, 28, side, side, limitsOf(easts, span, 0), limitsOf(norths, span, 0));
  const site = siteOf(contacts[0]);
  const below = site ? ["Longitude", degreeTicks(axes.xLimits, site.longitude, site.eastM, "EW", 3)] : ["East (m)", roundTicks(axes.xLimits, 5)];
  const beside = site ? ["Latitude", degreeTicks(axes.yLimits, site.latitude, site.northM, "NS", 5)] : ["North (m)", roundTicks(axes.yLimits, 5)];
  const middle = [axes.xLimits, axes.yLimits].map(([low, high]) => (low + high) / 2);
  return picture(
    PLAN_WIDTH,
    MAP_HEIGHT,
    "Plan view of the tracks",
    shape("rect", { ...axes.box, class: "water" }),
    axes.clipped(...rings(axes, middle)),
    shape("path", { d: `M${axes.x(0)},${axes.y(0) - 7}l6,11h-12z`, class: "sensor" }, shape("title", {}, "The sensor")),
    trackShapes(axes, shortestFirst(contacts), ({ track }) => axes.pixels(track.east_m, track.north_m), { endOf: trackEnd, shares: [1] }),
    axes.frame("Plan, north up; ▲ is the sensor"),
    axes.below(...below),
    axes.beside(...beside),
  );
}
