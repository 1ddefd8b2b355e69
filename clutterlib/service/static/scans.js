import { byId, chosenOptions, element, eventTable, request, showError, table } from "./common.js";

const PAGE = 20;
let shown = "";

const button = (words, action, disabled = false) => element("button", { onclick: () => attempt(action), disabled }, words);

async function attempt(action) {
  try {
    await action();
    showError("scan-error", null);
    await refresh();
  } catch (error) {
    showError("scan-error", error);
  }
}

function cellsOf(scan) {
  const isLive = ["queued", "running"].includes(scan.state);
  const counts = scan.state === "finished" ? `${scan.complete} complete, ${scan.failed} failed` : "";
  return [
    new Date(scan.created).toLocaleString(),
    scan.options.path || "all of it",
    scan.options.model,
    scan.options.pfa,
    scan.state,
    isLive ? element("span", {}, element("progress", { value: scan.progress }), ` ${scan.doing}`) : (scan.error ?? counts),
    button("Events", () => showEvents(scan, 0)),
    isLive
      ? button("Cancel", () => request(`v1/scans/${scan.id}`, { method: "DELETE" }))
      : counts && element("a", { href: `v1/scans/${scan.id}/report/report.html` }, "Report"),
  ];
}

async function showEvents(scan, offset) {
  const page = await (await request(`v1/scans/${scan.id}/events?offset=${offset}&limit=${PAGE}`)).json();
  byId("scan-events").replaceChildren(
    element("p", { className: "quiet" }, `Events in ${scan.options.path || "the archive"}: ${page.total.toLocaleString("en")}, ranked across the scan.`),
    eventTable(page.events, { first: offset + 1, named: true }),
    button("Stronger", () => showEvents(scan, offset - PAGE), offset === 0),
    " ",
    button("Weaker", () => showEvents(scan, offset + PAGE), offset + PAGE >= page.total),
  );
}

async function refresh() {
  const text = await (await request("v1/scans")).text();
  byId("archive").hidden = false;
  if (text === shown) return; // or a button could be replaced under a click
  const scans = JSON.parse((shown = text));
  const headings = ["Started", "Path", "Model", "Pfa", "State", "Progress", "", ""];
  byId("scans").replaceChildren(...(scans.length ? [table(headings, scans.map(cellsOf))] : []));
}

async function follow() {
  try {
    await refresh();
  } catch (error) {
    if (error.status === 404) return; // this service has no archive
  }
  setTimeout(follow, 2000);
}

byId("start").onsubmit = (submit) => {
  submit.preventDefault();
  const body = JSON.stringify({ ...chosenOptions(), path: submit.target.elements.path.value });
  attempt(() => request("v1/scans", { method: "POST", body, headers: { "content-type": "application/json" } }));
};
follow();
