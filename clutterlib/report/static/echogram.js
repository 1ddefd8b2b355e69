// Contacts on a sonar's echograms, which report/echograms.py has drawn. They are outlined, so that echoes stay in sight.
import { Axes, label, lineThrough } from "./axes.js";
import { CONVINCING, element, shape } from "./elements.js";
import { markedAreas, numberPlace } from "./range_time.js";

const CLEARANCE = 5; // pixels between an echo and its outline
const NUMBERED_ECHOES = 40; // the others show their numbers only when chosen or pointed at

const between = (value, [from, to], [low, high]) => low + ((value - from) * (high - low)) / (to - from);

// For each row of a track, in cells: its peak, and the near and far edge of its echo.
// A row's own cells also hold its travel until the next row, so the contact's length gives the edges.
function echoesOf({ track, length_m }, { cells, range_m }) {
  const halfLength = range_m && length_m ? (length_m * (cells[1] - cells[0])) / (range_m[1] - range_m[0]) / 2 : null;
  return track.cell.map((cell, index) => {
    const peak = range_m && track.range_m ? between(track.range_m[index], range_m, cells) : cell;
    const [first, last] = [track.first_cell[index] - 0.5, track.last_cell[index] + 0.5];
    const reach = halfLength ?? (last - first) / 2;
    const middle = Math.min(Math.max((first + last) / 2, peak - reach), peak + reach);
    return { peak, near: middle - reach, far: middle + reach };
  });
}

// In pixels. Where rows are many pings apart, the echo may leave the straight line between them, as far as the track bends.
function strayOf(axes, { track }, echoes, pingS) {
  if (track.time_s.at(-1) - track.time_s[0] < 2 * pingS * echoes.length) return 0;
  const ys = echoes.map(({ peak }) => axes.y(peak));
  return Math.max(0, ...ys.slice(2).map((y, index) => Math.abs(ys[index + 1] - (ys[index] + y) / 2) / 2));
}

function outline(axes, contact, echoes, pingS) {
  const { time_s } = contact.track;
  const xs = [axes.x(time_s[0] - pingS / 2) - CLEARANCE, ...time_s.map((seconds) => axes.x(seconds)), axes.x(time_s.at(-1) + pingS / 2) + CLEARANCE];
  const rows = [echoes[0], ...echoes, echoes.at(-1)];
  const margin = CLEARANCE + (contact.motion === "fixed" ? strayOf(axes, contact, echoes, pingS) : 0);
  const upper = rows.map(({ near }, index) => [xs[index], axes.y(near) - margin]);
  const lower = rows.map(({ far }, index) => [xs[index], axes.y(far) + margin]);
  const d = `${lineThrough([...upper, ...lower.toReversed()])}z`;
  const along = (pixels, down) => [0.5, 0.25, 0.75].map((share) => pixels[Math.round(share * (pixels.length - 1))]).map(([x, y]) => [x, y + down]);
  return { shapes: ["casing", "line"].map((name) => shape("path", { d, class: name })), anchors: [...along(upper, 3), ...along(lower, -3)] };
}

// On a curve of level against range: a band over the echo's ranges, and a pointer just above its peak.
function pointer(axes, echoes, { cells, levels_db }) {
  const { peak } = echoes[echoes.length >> 1];
  const left = axes.x(Math.min(...echoes.map(({ near }) => near))) - 2;
  const right = axes.x(Math.max(...echoes.map(({ far }) => far))) + 2;
  const [first, last] = [peak - 0.5, peak + 0.5].map((cell) => Math.floor(between(cell, cells, [0, levels_db.length])));
  const [x, y] = [axes.x(peak), axes.y(Math.max(...levels_db.slice(Math.max(first, 0), last + 1))) - 4];
  const band = shape("rect", { x: left, y: axes.top, width: right - left, height: axes.height, class: "band" });
  return { shapes: [band, shape("path", { d: `M${x},${y}l5,-10h-10z`, class: "end" })], anchors: [-6, -22, -38].map((up) => [x, y + up]) };
}

function drawOn(echogram, view) {
  const scales = JSON.parse(echogram.dataset.scales);
  const axes = new Axes(...scales.axes);
  const taken = [];
  const numbers = []; // they lie on top of every outline
  const tracks = view.contacts.map((contact, index) => {
    const echoes = echoesOf(contact, scales);
    const { shapes, anchors } = scales.levels_db ? pointer(axes, echoes, scales) : outline(axes, contact, echoes, scales.ping_s);
    const className = contact.expected_false < CONVINCING ? "track echo" : "track echo doubtful";
    const group = (...parts) => shape("g", { class: className, "data-track": contact.contact }, shape("title", {}, `Contact ${contact.contact}`), ...parts);
    const place = index < NUMBERED_ECHOES && numberPlace(axes, anchors, taken);
    if (!place) return group(...shapes, label(...(numberPlace(axes, anchors, []) ?? anchors[0]), String(contact.contact), "middle", { class: "spare" }));
    taken.push(place);
    numbers.push(group(label(...place, String(contact.contact))));
    return group(...shapes);
  });
  const marked = shape("g");
  const overlay = axes.clipped(marked, ...tracks.reverse(), ...numbers);
  overlay.classList.add("overlay");
  echogram.append(overlay);
  const band = (cell) => `M${axes.x(cell - 0.5)},${axes.top}H${axes.x(cell + 0.5)}V${axes.bottom}H${axes.x(cell - 0.5)}z`;
  return (marks) => marked.replaceChildren(...markedAreas(axes, view, marks, scales.levels_db && band));
}

// `echograms` are the pictures of a recording's channels. `showMarks` draws the cells and times of marks.
export function echogramMaps(view, echograms) {
  const markers = echograms.map((echogram) => drawOn(echogram, view));
  const toggle = element("input", { type: "checkbox", checked: true });
  const key = element("label", { className: "quiet guide", hidden: !view.contacts.length }, toggle, " Show contacts. Doubtful ones are faint.");
  const node = element("div", { className: "echograms" }, ...echograms, key);
  return { node, showMarks: (marks) => markers.forEach((show) => show(marks)) };
}
