// The page's live part: it replays a recording as a stream, or follows one that a radar is sending.
import { byId, chosenOptions, formOf, keepTrying, request, service, showError, table } from "./common.js";
import { CONVINCING, bearing, counted, element, expected } from "./contacts/elements.js";
import { planView } from "./contacts/plan.js";
import { recordingIn, replay } from "./replay.js";
import { Waterfall } from "./waterfall.js";

const FOLLOW_EVERY_MS = 500;
const MOST_POINTS = 120; // of a track in the plane
const MOST_ENDED = 20; // contacts that stay in the table
const ENDINGS = { fading: "faded", gap: "lost in a gap", closing: "stream ended", merging: "merged", doubt: "withdrawn" };
const CONTACT_COLUMNS = {
  Contact: (contact) => contact.contact,
  State: (contact) => (contact.state === "ended" ? (ENDINGS[contact.ended_by] ?? "ended") : "tracked"),
  Motion: (contact) => contact.motion,
  "Expected false": (contact) => (contact.expected_false === null ? null : expected(contact.expected_false)),
  "Seen (s)": (contact) => `${contact.start_s.toFixed(0)}–${contact.end_s.toFixed(0)}`,
  "Best cell": (contact) => (contact.speed_mps === null ? contact.cell : null),
  "Range (m)": (contact) => contact.end_range_m?.toFixed(0),
  "Speed (m/s)": (contact) => contact.speed_mps?.toFixed(1),
  "Course (°)": (contact) => (contact.course_deg === null ? null : bearing(contact.course_deg)),
  "Range rate (m/s)": (contact) => (contact.speed_mps === null ? contact.range_rate_mps : null)?.toFixed(1).replace(/^-0\.0$/, "0.0").replace("-", "−"),
};
let running = new AbortController();
let shown = null; // the `LiveView` on the page
let replayedId = null; // of the page's own stream, which it doesn't list
let scenes = 0;
let listedStreams = "[]";

class LiveView {
  contacts = new Map(); // each one's latest row
  paths = new Map(); // the latest rows of each one's track, in a stream of sweeps
  ending = null; // in words

  constructor(stream, notes) {
    Object.assign(this, { stream, waterfall: new Waterfall(stream) });
    shown = this;
    byId("live-notes").replaceChildren(...notes.map((note) => element("p", { className: "note" }, note)));
    byId("live-view").hidden = false;
    byId("live-shade").parentNode.hidden = stream.sweeps;
    this.draw();
  }

  add(update) {
    if (!update.scores && !update.contacts.length && !update.unscored.length) return;
    if (!this.stream.sweeps) this.waterfall.add(update);
    else for (const row of update.tracks) this.paths.set(row.contact, [...(this.paths.get(row.contact) ?? []).slice(1 - MOST_POINTS), row]);
    for (const contact of update.contacts) this.contacts.set(contact.contact, contact);
    const ended = [...this.contacts.values()].filter((contact) => contact.state === "ended");
    for (const { contact } of ended.sort((one, other) => one.end_s - other.end_s).slice(0, -MOST_ENDED)) this.contacts.delete(contact);
    for (const contact of this.paths.keys()) if (!this.contacts.has(contact)) this.paths.delete(contact);
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  #plan() {
    const drawn = [...this.paths].map(([number, rows]) => {
      const track = Object.fromEntries(["east_m", "north_m"].map((name) => [name, rows.map((row) => row[name])]));
      return { ...this.contacts.get(number), track, range_decimals: 0, anchor: rows[0].latitude === null ? null : rows[0] };
    });
    return drawn.length ? planView(drawn) : "";
  }

  end(words) {
    this.ending = words;
    this.draw();
  }

  draw() {
    this.frame = null;
    if (shown !== this) return;
    const { waterfall, stream } = this;
    const contacts = [...this.contacts.values()].sort((one, other) => (one.state === "ended") - (other.state === "ended") || other.contact - one.contact);
    const tracked = contacts.filter((contact) => contact.state !== "ended").length;
    const state = this.ending ?? (!stream.sweeps && waterfall.isWarmingUp ? "warming up" : `${counted(tracked, "contact")} tracked`);
    byId("live-status").textContent = `${stream.name} · ${stream.sweeps ? "" : `${waterfall.nowS.toFixed(0)} s · `}Pfa ${stream.pfa} · ${state}`;
    byId("waterfall").replaceChildren(stream.sweeps ? this.#plan() : waterfall.draw(byId("live-shade").value, this.contacts));
    byId("live-contacts").replaceChildren(...(contacts.length ? [contactTable(contacts)] : []));
  }
}

function contactTable(contacts) {
  const columns = Object.entries(CONTACT_COLUMNS).filter(([, cell]) => contacts.some((contact) => cell(contact) != null));
  const made = table(columns.map(([heading]) => heading), contacts.map((contact) => columns.map(([, cell]) => cell(contact))));
  contacts.forEach(({ state, expected_false }, index) => {
    made.tBodies[0].rows[index].className = state === "ended" ? "ended" : expected_false < CONVINCING ? "found" : "";
  });
  return made;
}

// Runs one replay or follows one stream, in place of the last. `action` gives how it ended.
async function run(action) {
  running.abort();
  const own = (running = new AbortController());
  const isCurrent = () => running === own;
  let view;
  shown = null;
  showError("live-error", null);
  byId("live-view").hidden = true;
  byId("live-stop").hidden = false;
  byId("live-status").textContent = "Starting…";
  const open = (stream, notes) => isCurrent() && (view = new LiveView(stream, notes));
  let ending = "stopped";
  try {
    ending = await action(own.signal, open, (update) => view?.add(update));
  } catch (error) {
    if (isCurrent() && !own.signal.aborted) showError("live-error", error);
  }
  if (!isCurrent()) return;
  byId("live-stop").hidden = true;
  byId("live-status").textContent = "";
  view?.end(ending);
}

function startReplay(path, body) {
  const { pfa, integrate, model } = chosenOptions();
  const options = { pfa, integrate, model, nmea: byId("replay-nmea").checked };
  run(async (signal, open, onUpdate) => {
    const recording = await recordingIn(await request(path, { method: "POST", body, signal }));
    const onReady = ({ stream, notes }) => {
      replayedId = stream.id;
      open(stream, [...recording.notes, ...notes]);
    };
    await replay(recording, options, { speed: () => Number(byId("replay-speed").value), signal, onReady, onUpdate });
    return signal.aborted ? "stopped" : "the replay has ended";
  });
}

async function follow(id, signal, open, onUpdate) {
  for (let after = 0, isOpen = false; ; isOpen = true) {
    const { stream, missed, next, updates } = await (await request(`v1/streams/${id}?after=${after}`, { signal })).json();
    if (!isOpen || missed) open(stream, []); // a contact may have ended in the updates that were missed
    updates.forEach(onUpdate);
    if (stream.ended) return `ended: ${stream.ended}`;
    after = next;
    await new Promise((resume) => setTimeout(resume, FOLLOW_EVERY_MS));
  }
}

async function listStreams(options) {
  const streams = (await (await request("v1/streams", options)).json()).filter((stream) => !stream.ended && stream.id !== replayedId);
  if (JSON.stringify(streams) === listedStreams) return; // or a button could be replaced under a click
  listedStreams = JSON.stringify(streams);
  const watch = ({ id }) => element("button", { onclick: () => run((...parts) => follow(id, ...parts)) }, "Watch");
  const rows = streams.map((stream) => [stream.name, new Date(stream.opened).toLocaleString(), stream.cells, stream.model, stream.pfa, watch(stream)]);
  byId("streams").replaceChildren(...(rows.length ? [table(["Open stream", "Since", "Cells", "Model", "Pfa", ""], rows)] : []));
}

byId("replay-choose").onclick = () => byId("replay-file").click();
byId("replay-file").onchange = ({ target }) => {
  const files = [...target.files];
  target.value = "";
  const query = new URLSearchParams({ ...chosenOptions(), site: byId("use-site").checked });
  if (files.length) startReplay(`v1/replay?${query}`, formOf(files));
};
byId("replay-simulated").onclick = () => startReplay(`v1/example/replay?seed=${scenes++ % 10}`);
byId("live-stop").onclick = () => running.abort();
byId("live-shade").onchange = () => shown?.draw();

byId("replay-plotters").hidden = (await service).nmea_port === null;
keepTrying(listStreams, "streams-error"); // it never returns true, so this goes on for as long as the page is open
