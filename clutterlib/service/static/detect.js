import { byId, chosenOptions, eventTable, formOf, models, request, roleOf, service, showError } from "./common.js";
import { showContacts } from "./contacts/contacts.js";
import { CONVINCING, counted, element, when } from "./contacts/elements.js";

const LISTED_EVENTS = 10; // of sweeps, as are ringed on their map
let files = [];
let isSimulated = false; // so the site file, which describes another radar, does not apply
let running = new AbortController();
let sentOptions = "";
let examples = 0;
let kinds = {};

async function detect(getFiles) {
  running.abort();
  const { signal } = (running = new AbortController());
  sentOptions = JSON.stringify(chosenOptions());
  showError("error", null);
  byId("result").hidden = true;
  byId("status").textContent = "Scanning…";
  try {
    files = await getFiles(signal);
    const body = formOf(files);
    const site = byId("use-site").checked && !isSimulated;
    const query = new URLSearchParams({ ...chosenOptions(), site, pictures: true });
    show(await (await request(`v1/detect?${query}`, { method: "POST", body, signal })).json());
  } catch (error) {
    if (signal.aborted) return;
    showError("error", error);
  }
  byId("status").textContent = "";
}

function show(result) {
  const found = result.events.filter((event) => event.expected_false < CONVINCING).length;
  const remarks = [...result.notes, ...(result.faults ? [`Left unscored: ${result.faults}.`] : [])];
  byId("recording").textContent = result.recording;
  byId("summary").textContent =
    `${result.detections.toLocaleString("en")} of ${result.windows.toLocaleString("en")} windows detected at Pfa ${result.pfa}, ` +
    `over ${result.decision_length} · threshold from ${result.threshold_source} · model ${result.model.name}` +
    (readWith(result) && ` · read with ${readWith(result)}`);
  byId("verdict").classList.toggle("found", result.found > 0);
  byId("verdict").textContent = result.view.verdict;
  byId("event-verdict").textContent = found
    ? `${counted(found, "event")} that clutter is unlikely to explain.`
    : result.event_count ? "No event stands clear of the clutter." : "No window passed the threshold.";
  byId("notes").replaceChildren(...remarks.map((remark) => element("p", { className: "note" }, remark)));
  if (result.blind_zones) byId("notes").append(element("p", { className: "quiet" }, `Unscored by design: ${result.blind_zones}.`));
  const showMap = showMaps(result.pictures.filter((picture) => picture.rank === null));
  byId("result").hidden = false;
  const echograms = result.echograms.map(({ svg }) => element("div", { innerHTML: svg }).firstChild);
  const frames = element("div", { innerHTML: result.plan_position ?? "" }).firstChild;
  showContacts(byId("contacts"), result.view, { level: byId("map").querySelector("image[data-scales]"), echograms, frames });
  showEvents(result, showMap);
}

// The service draws the pictures, and escapes any text of the user's in them.
function showMaps(maps) {
  const buttons = maps.map((map) => element("button", { onclick: () => showMap(map.pol) }, map.pol ?? ""));
  function showMap(pol) {
    byId("map").innerHTML = maps.find((map) => map.pol === pol).svg;
    buttons.forEach((button, index) => (button.ariaPressed = maps[index].pol === pol));
  }
  byId("pols").replaceChildren(...(maps.length > 1 ? buttons : []));
  showMap(maps[0].pol);
  return showMap;
}

function showEvents(result, showMap) {
  const pictures = new Map(result.pictures.map((picture) => [picture.rank, picture.svg]));
  // The events of sweeps have no pictures of their own.
  const listed = result.plan_position ? result.events.slice(0, LISTED_EVENTS) : result.events.filter((event) => pictures.has(event.rank));
  byId("scalogram").replaceChildren();
  byId("events").replaceChildren();
  if (!listed.length) return;

  const made = eventTable(listed, { Rank: (event) => event.rank }, (event, row) => {
    for (const other of row.parentNode.rows) other.ariaSelected = other === row;
    const caption = element("figcaption", {}, `Event ${event.rank}: cell ${event.cell}, ${when(event)}`);
    if (pictures.has(event.rank)) byId("scalogram").replaceChildren(caption, element("div", { innerHTML: pictures.get(event.rank) }));
    showMap(event.pol);
    byId("map").querySelector(`.marker[data-rank="${event.rank}"]`)?.classList.add("chosen");
  });
  const count = listed.length < result.event_count ? `The first ${listed.length} of ${result.event_count.toLocaleString("en")} events. ` : "";
  byId("events").append(element("p", { className: "quiet" }, `${count}Click a row for ${result.plan_position ? "" : "its picture and "}its place on the map.`), made);
  made.tBodies[0].rows[0].click();
}

function readWith({ site_file, pulse_file }) {
  return [site_file && `the site file ${site_file}`, pulse_file && `the pulse file ${pulse_file}`].filter(Boolean).join(" and ");
}

function showSite(info) {
  byId("site").hidden = !readWith(info);
  byId("site-name").textContent = readWith(info);
  const written = (value) => JSON.stringify(value, null, 1).replaceAll('"', "");
  byId("site-keys").replaceChildren(...Object.entries(info.site).map(([key, value]) => element("code", {}, `${key}: ${written(value)}`)));
}

function take(chosen) {
  if (!chosen.length) return;
  // A site file by itself is for the recording that is already here.
  const isSiteAlone = chosen.every((file) => roleOf(file, chosen) === "radar");
  const kept = isSiteAlone ? files.filter((file) => roleOf(file, files) !== "radar") : [];
  isSimulated &&= isSiteAlone;
  detect(() => [...kept, ...chosen]);
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const chosen = [...target.files];
  target.value = "";
  take(chosen);
};
byId("simulate").onclick = () =>
  detect(async (signal) => {
    const kind = kinds[chosenOptions().model] ?? "radar";
    const example = await request(`v1/example?kind=${kind}&seed=${examples++ % 10}`, { signal });
    const content = await example.blob();
    isSimulated = true;
    return [new File([content], kind === "radar" ? "simulated.cdf" : "simulated.h5")];
  });
const detectAgain = () => files.length && detect(() => files);
// A field reports its change only as it loses the focus, which may be to a click on the result that it has already set.
byId("options").onchange = () => JSON.stringify(chosenOptions()) !== sentOptions && detectAgain();
byId("use-site").onchange = detectAgain;
byId("options").onsubmit = (submit) => submit.preventDefault();
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (drag) => {
    drag.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") take([...drag.dataTransfer.files]);
  });
}

service.then(showSite);
models.then((hosted) => {
  kinds = Object.fromEntries(hosted.map((model) => [model.name, model.kind]));
  byId("options").elements.model.append(...hosted.map((model) => element("option", {}, model.name)));
});
