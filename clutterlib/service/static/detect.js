import { CONVINCING, byId, chosenOptions, element, eventTable, request, showError } from "./common.js";

const LISTED_EVENTS = 50;
let files = [];
let running = new AbortController();
let examples = 0;
let kinds = {};

function roleOf(file) {
  if (/\.ya?ml$/i.test(file.name)) return "radar";
  return /pulse/i.test(file.name) && files.some((other) => !/pulse|\.ya?ml$/i.test(other.name)) ? "pulse" : "file";
}

async function detect(getFiles) {
  running.abort();
  const { signal } = (running = new AbortController());
  showError("error", null);
  byId("result").hidden = true;
  byId("status").textContent = "Scanning…";
  try {
    files = await getFiles(signal);
    const body = new FormData();
    files.forEach((file) => body.append(roleOf(file), file));
    const query = new URLSearchParams({ ...chosenOptions(), pictures: true });
    show(await (await request(`v1/detect?${query}`, { method: "POST", body, signal })).json());
  } catch (error) {
    if (signal.aborted) return;
    showError("error", error);
  }
  byId("status").textContent = "";
}

function show(result) {
  const found = result.events.filter((event) => event.expected_false < CONVINCING).length;
  const remarks = [...result.notes, ...(result.unscored ? [`Left unscored: ${result.unscored}.`] : [])];
  byId("recording").textContent = result.recording;
  byId("summary").textContent =
    `${result.detections.toLocaleString("en")} of ${result.windows.toLocaleString("en")} windows detected at Pfa ${result.pfa}, ` +
    `${result.model.kind === "radar" ? `over ${result.integrate_s.toFixed(2)} s` : "in overlapping records"} · threshold from ${result.threshold_source} · model ${result.model.name}`;
  byId("verdict").classList.toggle("found", found > 0);
  byId("verdict").textContent = found
    ? `${found} event${found > 1 ? "s" : ""} that clutter is unlikely to explain.`
    : result.event_count ? "No event stands clear of the clutter." : "No window passed the threshold.";
  byId("notes").replaceChildren(...remarks.map((remark) => element("p", { className: "note" }, remark)));
  const showMap = showMaps(result.pictures.filter((picture) => picture.rank === null));
  showEvents(result, showMap);
  byId("result").hidden = false;
}

// The service draws the pictures, and they hold no text of the user's.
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
  const listed = eventTable(result.events.slice(0, LISTED_EVENTS));
  const rows = [...listed.tBodies[0].rows];
  byId("events").replaceChildren(...(rows.length ? [listed] : []));
  byId("scalogram").replaceChildren();
  for (const picture of result.pictures.filter((one) => one.rank !== null)) {
    const row = rows[picture.rank - 1];
    row.tabIndex = 0;
    row.onkeydown = (press) => press.key === "Enter" && row.click();
    row.onclick = () => {
      rows.forEach((other) => (other.ariaSelected = other === row));
      byId("scalogram").replaceChildren(element("figcaption", {}, `Event ${picture.rank}`), element("div", { innerHTML: picture.svg }));
      showMap(picture.pol);
    };
  }
  rows[0]?.click();
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const chosen = [...target.files];
  target.value = "";
  if (chosen.length) detect(() => chosen);
};
byId("simulate").onclick = () =>
  detect(async (signal) => {
    const kind = kinds[chosenOptions().model] ?? "radar";
    const example = await request(`v1/example?kind=${kind}&seed=${examples++ % 10}`, { signal });
    return [new File([await example.blob()], kind === "radar" ? "simulated.cdf" : "simulated.h5")];
  });
byId("options").onchange = () => files.length && detect(() => files);
byId("options").onsubmit = (submit) => submit.preventDefault();
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (drag) => {
    drag.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    const dropped = kind === "drop" ? [...drag.dataTransfer.files] : [];
    if (dropped.length) detect(() => dropped);
  });
}

try {
  const models = await (await request("v1/models")).json();
  kinds = Object.fromEntries(models.map((model) => [model.name, model.kind]));
  byId("options").elements.model.append(...models.map((model) => element("option", {}, model.name)));
} catch (error) {
  showError("error", error);
}
