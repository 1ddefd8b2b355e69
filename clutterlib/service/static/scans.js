import { byId, chosenOptions, eventTable, keepTrying, request, service, showError, table } from "./common.js";
import { showContacts } from "./contacts/contacts.js";
import { counted, element } from "./contacts/elements.js";

const PAGE = 20;
const HEADINGS = ["Started", "Path", "Model", "Pfa", "State", "Progress", "", "", "", ""];
const PROGRESS_COLUMN = HEADINGS.indexOf("Progress");
let scans = [];
let shownStates = "";
let lastStarted = {}; // the body of the last request for a scan, and that scan's id

const isLive = (scan) => ["queued", "running"].includes(scan.state);
const reportOf = (scan, page = "report.html") => `v1/scans/${scan.id}/report/${page}`;
const button = (words, action, disabled = false) => element("button", { onclick: () => attempt(action), disabled }, words);

async function attempt(action) {
  try {
    await action();
    showError("scan-error", null);
  } catch (error) {
    showError("scan-error", error);
  }
  await refresh().catch(() => {}); // the regular refresh reports its own failures
}

function progressOf(scan) {
  if (isLive(scan)) return element("span", {}, element("progress", { value: scan.progress }), ` ${scan.doing}`);
  const found = scan.found === null ? "" : `${counted(scan.found, "contact")} found · `;
  return `${found}${scan.complete} complete, ${scan.failed} failed${scan.error ? `: ${scan.error}` : ""}`;
}

function cellsOf(scan) {
  return [
    new Date(scan.created).toLocaleString(),
    scan.options.path || "all of it",
    scan.options.model ?? "by the recording",
    scan.options.pfa,
    scan.state,
    "",
    button("Contacts", () => showScanContacts(scan)),
    button("Events", () => showEvents(scan, 0)),
    isLive(scan) ? button("Cancel", () => request(`v1/scans/${scan.id}`, { method: "DELETE" })) : "",
    isLive(scan) ? "" : element("a", { href: reportOf(scan) }, "Report"),
  ];
}

async function showScanContacts(scan) {
  const view = await (await request(`v1/scans/${scan.id}/view`)).json();
  const className = !view.contacts ? "note" : view.found ? "verdict found" : "verdict";
  Object.assign(byId("scan-verdict"), { hidden: false, className, textContent: `${scan.options.path || "The archive"}: ${view.verdict}` });
  byId("scan-contacts").hidden = !view.contacts;
  byId("scan-events").replaceChildren();
  if (view.contacts) showContacts(byId("scan-contacts"), view, { pages: reportOf(scan, "pages/"), prefix: "scan-" });
}

async function showEvents(scan, offset) {
  const page = await (await request(`v1/scans/${scan.id}/events?offset=${offset}&limit=${PAGE}`)).json();
  const leading = {
    Rank: (_, index) => offset + index + 1,
    Recording: (event) => element("a", { href: reportOf(scan, event.page) }, event.recording),
  };
  const total = `Events in ${scan.options.path || "the archive"}: ${page.total.toLocaleString("en")}, ranked across the scan.`;
  byId("scan-verdict").hidden = byId("scan-contacts").hidden = true;
  byId("scan-events").replaceChildren(
    element("p", { className: "quiet" }, total, page.total ? " Click a row to open it in the report." : ""),
    eventTable(page.events, leading, (_, row) => row.querySelector("a").click()),
    button("Stronger", () => showEvents(scan, offset - PAGE), offset === 0),
    " ",
    button("Weaker", () => showEvents(scan, offset + PAGE), offset + PAGE >= page.total),
  );
}

async function refresh(options) {
  scans = await (await request("v1/scans", options)).json();
  const states = scans.map((scan) => `${scan.id} ${scan.state}`).join();
  // Rows are made again only when they must be, or a button could be replaced under a click.
  if (states !== shownStates) byId("scans").replaceChildren(...(scans.length ? [table(HEADINGS, scans.map(cellsOf))] : []));
  shownStates = states;
  const rows = byId("scans").querySelectorAll("tbody tr");
  scans.forEach((scan, index) => rows[index].cells[PROGRESS_COLUMN].replaceChildren(progressOf(scan)));
}

// A second click may come before the answer to the first, or after it.
async function start(body) {
  const started = scans.find((scan) => scan.id === lastStarted.id);
  if (body === lastStarted.body && (!started || isLive(started))) return;
  const asked = (lastStarted = { body });
  try {
    const response = await request("v1/scans", { method: "POST", body, headers: { "content-type": "application/json" } });
    asked.id = (await response.json()).id;
  } catch (error) {
    lastStarted = {};
    throw error;
  }
}

byId("start").onsubmit = (submit) => {
  submit.preventDefault();
  const { pol, ...options } = chosenOptions();
  attempt(() => start(JSON.stringify({ ...options, pol: pol ? [pol] : [], path: submit.target.elements.path.value })));
};

if ((await service).has_archive) {
  byId("archive").hidden = false;
  keepTrying(refresh, "list-error"); // it never returns true, so this goes on for as long as the page is open
}
