import { CONVINCING, element, expected, when } from "./contacts/elements.js";

const RETRY_MS = 2000;
const PATIENCE_MS = 30000;
export const byId = (id) => document.getElementById(id);

export async function request(path, options = {}) {
  // With this header, messages name the page's fields.
  const headers = { ...options.headers, "clutterlib-caller": "page" };
  // A page that was opened with a password in its URL may not fetch relative to it.
  const response = await fetch(new URL(path, location.origin + location.pathname), { ...options, headers }).catch(() => {
    throw new Error("The service can't be reached, or the file can't be read.");
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.error ?? `The service answered ${response.status}.`);
  }
  return response;
}

// Calls `attempt` until it returns true, so that no failure leaves the page stale for good.
export async function keepTrying(attempt, errorId) {
  for (;;) {
    try {
      const isDone = await attempt({ signal: AbortSignal.timeout(PATIENCE_MS) });
      showError(errorId, null);
      if (isDone) return;
    } catch (error) {
      showError(errorId, new Error(`${error.message} Trying again…`));
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

async function fetchOnce(path) {
  let answer;
  await keepTrying(async (options) => (answer = await (await request(path, options)).json()), "service-error");
  return answer;
}

export const service = fetchOnce("v1/service");
export const models = fetchOnce("v1/models");

export function chosenOptions() {
  return Object.fromEntries([...new FormData(byId("options"))].filter(([, value]) => value.trim()));
}

export function roleOf(file, among) {
  if (/\.ya?ml$/i.test(file.name)) return "radar";
  return /pulse/i.test(file.name) && among.some((other) => !/pulse|\.ya?ml$/i.test(other.name)) ? "pulse" : "file";
}

// The body of an upload: a recording, and any site file or pulse.
export function formOf(files) {
  const form = new FormData();
  files.forEach((file) => form.append(roleOf(file, files), file));
  return form;
}

export function showError(id, error) {
  Object.assign(byId(id), { hidden: !error, textContent: error?.message ?? "" });
}

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell ?? "")));
  return element("table", {}, element("thead", {}, row("th", headings)), element("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

const EVENT_COLUMNS = {
  Cell: (event) => event.cell,
  "Range (m)": (event) => event.range_m?.toFixed(event.range_decimals),
  "Azimuth (°)": (event) => event.azimuth_deg?.toFixed(1),
  "Start (UTC)": (event) => (event.time_unit === "s" ? event.start_utc?.slice(0, 19).replace("T", " ") : null),
  When: when,
  "Best in": (event) => event.pol,
  "Doppler (Hz)": (event) => event.doppler_hz?.toFixed(0),
  "Expected false": (event) => expected(event.expected_false),
};

// `leading` holds the first columns, as EVENT_COLUMNS does. A column that no event fills is left out.
export function eventTable(events, leading, onChoose) {
  const columns = Object.entries({ ...leading, ...EVENT_COLUMNS }).filter(([, cell]) => events.some((event, index) => cell(event, index) != null));
  const made = table(
    columns.map(([heading]) => heading),
    events.map((event, index) => columns.map(([, cell]) => cell(event, index))),
  );
  events.forEach((event, index) => {
    const row = made.tBodies[0].rows[index];
    row.classList.toggle("found", event.expected_false < CONVINCING);
    row.tabIndex = 0;
    row.onclick = (click) => click.target.closest("a") || onChoose(event, row);
    row.onkeydown = (press) => press.key === "Enter" && press.target === row && row.click();
  });
  return made;
}
