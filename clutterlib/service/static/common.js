export const CONVINCING = 0.01;
export const byId = (id) => document.getElementById(id);

// Children that are strings become text, so a file's name is never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function request(path, options) {
  // A page that was opened with a password in its URL may not fetch relative to it.
  const response = await fetch(new URL(path, location.origin + location.pathname), options).catch(() => {
    throw new Error("The service can't be reached, or the file can't be read.");
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ error: response.statusText }));
    throw Object.assign(new Error(problem.error), { status: response.status });
  }
  return response;
}

export function chosenOptions() {
  return Object.fromEntries([...new FormData(byId("options"))].filter(([, value]) => value.trim()));
}

export function showError(id, error) {
  Object.assign(byId(id), { hidden: !error, textContent: error?.message ?? "" });
}

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell ?? "")));
  return element("table", {}, element("thead", {}, row("th", headings)), element("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

export function eventTable(events, { first = 1, named = false } = {}) {
  const expected = (count) => (count < 1e-6 ? "< 1e-6" : count < 10 ? count.toPrecision(2) : count.toFixed(0));
  const made = table(
    ["Rank", ...(named ? ["Recording"] : []), "Cell", "Range (m)", "Time (s)", "Best in", "Doppler (Hz)", "Expected false"],
    events.map((event, index) => [
      first + index,
      ...(named ? [event.recording] : []),
      event.cell,
      event.range_m?.toFixed(0),
      `${event.start_s.toFixed(1)}–${event.end_s.toFixed(1)}`,
      event.pol,
      event.doppler_hz?.toFixed(0),
      expected(event.expected_false),
    ]),
  );
  events.forEach((event, index) => made.tBodies[0].rows[index].classList.toggle("found", event.expected_false < CONVINCING));
  return made;
}
