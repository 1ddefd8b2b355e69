// A rotating radar's video from above with the tracks on it, a close-up of the chosen contact, and a slider for time.
import { Axes, label, limitsOf, lineThrough, picture, roundTicks } from "./axes.js";
import { CONVINCING, element, shape } from "./elements.js";
import { isPlaced, rings, siteOf } from "./plan.js";
import { numberPlace } from "./range_time.js";

const SCOPE_SIDE = 570;
const VECTOR_S = 30; // a contact's vector ends where it would be this much later
const MOST_STEPS = 400;
const PLAY_STEP_MS = 150;
const NUMBERED_FIXED = 12; // among more fixed contacts, only the chosen one shows its number

function framesIn(source) {
  return [...source.querySelectorAll("image")].map((image) => {
    const [time, east, north, reach] = JSON.parse(image.dataset.frame);
    return { time, east, north, reach, href: image.getAttribute("href") };
  });
}

// Frames are from where the radar was at this recording's start, and a track may be from an earlier recording's.
function pathOf(contact, { latitude, longitude }) {
  const site = latitude === undefined ? null : siteOf(contact);
  const east = site ? (((site.longitude - longitude + 540) % 360) - 180) * site.eastM : 0;
  const north = site ? (site.latitude - latitude) * site.northM : 0;
  const { track } = contact;
  const points = track.time_s.map((time, row) => ({ time, east: track.east_m[row] + east, north: track.north_m[row] + north, speed: track.speed_mps?.[row], course: track.course_deg?.[row] }));
  return points.filter((_, row) => track.east_m[row] !== null);
}

function pointAt(path, time) {
  const next = path.findIndex((point) => point.time >= time);
  if (next <= 0) return path.at(next);
  const [before, after] = [path[next - 1], path[next]];
  const between = (name) => before[name] + ((after[name] - before[name]) * (time - before.time)) / (after.time - before.time);
  return { ...after, east: between("east"), north: between("north") };
}

function trackAt(axes, { contact, path }, time, { turn, chosen, isCrowded, taken }) {
  const pixels = (points) => points.map(({ east, north }) => [axes.x(east), axes.y(north)]);
  const isLive = time >= path[0].time - turn && time <= path.at(-1).time + turn;
  const isDoubtful = contact.expected_false >= CONVINCING;
  if (!isLive && contact !== chosen && (isDoubtful || contact.motion !== "moving")) return "";
  const now = pointAt(path, time);
  const [[x, y]] = pixels([now]);
  const parts = [];
  if (contact.motion !== "fixed") {
    const d = lineThrough(pixels(path));
    parts.push(shape("path", { d, class: "reach" }), shape("path", { d, class: "ahead" }));
    if (isLive) parts.push(shape("path", { d: lineThrough(pixels([...path.filter((point) => point.time < time), now])), class: "line" }));
  }
  if (isLive && contact.motion === "moving" && now.speed && now.course != null) {
    const [metres, radians] = [now.speed * VECTOR_S, (now.course * Math.PI) / 180];
    const tip = { east: now.east + metres * Math.sin(radians), north: now.north + metres * Math.cos(radians) };
    parts.push(shape("path", { d: lineThrough(pixels([now, tip])), class: "course" }));
  }
  if (isLive) parts.push(contact.motion === "fixed" ? shape("path", { d: `M${x - 5},${y - 5}h10v10h-10z`, class: "head" }) : shape("circle", { cx: x, cy: y, r: 6, class: "head" }));
  const isNumbered = contact === chosen || (isLive && !isDoubtful && (contact.motion !== "fixed" || !isCrowded));
  const place = isNumbered && numberPlace(axes, [[x, y - 3]], taken);
  if (place) taken.push(place);
  const kinds = ["track", contact.motion, isDoubtful && "doubtful", contact === chosen && "chosen"].filter(Boolean).join(" ");
  return shape("g", { class: kinds, "data-track": contact.contact }, shape("title", {}, `Contact ${contact.contact}`), ...parts, place ? label(...place, String(contact.contact)) : "");
}

// `easts` and `norths` are the limits, in metres. `show` draws a frame, and the tracks at a time.
function scopePane(title, easts, norths, colours) {
  const axes = new Axes(76, 28, SCOPE_SIDE, SCOPE_SIDE, easts, norths);
  const video = shape("image", { preserveAspectRatio: "none" });
  const overlay = shape("g");
  const node = picture(
    SCOPE_SIDE + 90,
    SCOPE_SIDE + 72,
    title,
    axes.clipped(shape("g", { filter: `url(#${colours.id})` }, shape("rect", { ...axes.box, fill: "#000" }), axes.clipped(video)), overlay),
    axes.frame(title),
    axes.below("East (m)", roundTicks(easts, 7)),
    axes.beside("North (m)", roundTicks(norths, 7)),
  );

  function show(frame, tracks, time, style) {
    const [x, y] = [axes.x(frame.east), axes.y(frame.north)];
    const reach = axes.x(frame.east + frame.reach) - x;
    for (const [name, value] of Object.entries({ x: x - reach, y: y - reach, width: 2 * reach, height: 2 * reach, href: frame.href })) video.setAttribute(name, value);
    const aboutRadar = new Axes(axes.left, axes.top, axes.width, axes.height, easts.map((metres) => metres - frame.east), norths.map((metres) => metres - frame.north));
    const taken = [];
    overlay.replaceChildren(
      ...rings(aboutRadar, [-1, 1]),
      shape("path", { d: `M${x},${y - 6}l5,9h-10z`, class: "sensor" }, shape("title", {}, "The radar")),
      ...tracks.map((track) => trackAt(axes, track, time, { ...style, taken })).reverse(),
    );
  }
  return { node, show };
}

function squareAbout(points, leastSpan, margin) {
  const columns = ["east", "north"].map((name) => points.map((point) => point[name]));
  const span = Math.max(...columns.map((values) => limitsOf(values, leastSpan, margin)).map(([low, high]) => high - low));
  return columns.map((values) => limitsOf(values, span, 0));
}

// `source` is the picture that report/plan_position.py makes. `follow` shows a contact close up, at a time when it is there.
export function planPosition(view, source) {
  const frames = framesIn(source);
  const facts = Object.fromEntries(Object.entries(source.dataset).map(([name, value]) => [name, Number(value)]));
  const colours = source.querySelector("filter").cloneNode(true);
  const tracks = view.contacts.filter(isPlaced).map((contact) => ({ contact, path: pathOf(contact, facts) }));
  const corners = frames.flatMap(({ east, north, reach }) => [-reach, reach].map((out) => ({ east: east + out, north: north + out })));
  const whole = scopePane("Plan position, north up; ▲ is the radar", ...squareAbout(corners, 0, 0), colours);
  const [min, max] = [frames[0].time, Math.max(frames.at(-1).time, facts.end - facts.turn / 2)];
  const steps = Math.max(Math.min(Math.round((max - min) / facts.turn), MOST_STEPS), 1);
  const slider = element("input", { type: "range", min: 0, max: steps, value: steps, ariaLabel: "Time", oninput: draw });
  const clock = element("output");
  const player = element("button", { type: "button", onclick: () => play(!playing) }, "Play");
  const panes = element("div", { className: "panels" }, whole.node);
  const timeAt = (step) => min + ((max - min) * step) / steps;
  const nearestFrame = (time) => frames.reduce((best, frame) => (Math.abs(frame.time - time) < Math.abs(best.time - time) ? frame : best));
  let [chosen, closeUp, playing] = [null, null, null];
  whole.node.append(colours);
  whole.node.style.maxWidth = "660px";

  function draw() {
    const time = timeAt(slider.value);
    const frame = nearestFrame(time);
    const style = { turn: facts.turn, chosen, isCrowded: tracks.filter(({ contact }) => contact.motion === "fixed" && contact.expected_false < CONVINCING).length > NUMBERED_FIXED };
    for (const pane of [whole, closeUp]) pane?.show(frame, tracks, time, style);
    clock.value = `${time.toFixed(1)} s${Math.abs(frame.time - time) > facts.turn / 2 ? `, over the video of ${frame.time.toFixed(1)} s` : ""}`;
  }

  function play(isOn) {
    clearInterval(playing);
    playing = isOn ? setInterval(advance, PLAY_STEP_MS) : null;
    player.textContent = isOn ? "Pause" : "Play";
  }

  function advance() {
    if (!slider.isConnected) return play(false);
    slider.value = (Number(slider.value) + 1) % (steps + 1);
    draw();
  }

  function follow(contact) {
    chosen = contact;
    const path = tracks.find((track) => track.contact === contact)?.path;
    closeUp = path && scopePane(`Contact ${contact.contact}, close up`, ...squareAbout(path, frames[0].reach / 2.5, 0.3), colours);
    panes.replaceChildren(whole.node, closeUp?.node ?? "");
    const time = timeAt(slider.value);
    if (path && (time < path[0].time - facts.turn || time > path.at(-1).time + facts.turn)) {
      const seen = frames.findLast((frame) => frame.time >= path[0].time && frame.time <= path.at(-1).time) ?? path.at(-1);
      slider.value = ((seen.time - min) / (max - min)) * steps;
    }
    draw();
  }

  const key = element("p", { className: "quiet guide" }, `The video is shown over the clutter at its range, so land is bright. A square is a fixed contact, a dotted mark a doubtful one, and a white vector reaches ${VECTOR_S} s ahead.`);
  draw();
  return { node: element("div", { className: "scope" }, panes, element("p", { className: "clock" }, player, slider, clock), key), showMarks() {}, follow };
}
