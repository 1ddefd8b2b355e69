// Elements and wording that the report and the service's page share.
export const CONVINCING = 0.01;

// Children that are strings become text, so a file's name is never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const bearing = (degrees) => String(Math.round(degrees) % 360).padStart(3, "0");
export const utc = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

export function expected(count) {
  if (count < 1e-4) return count < 1e-6 ? "< 1e-6" : count.toExponential(1);
  return count < 10 ? count.toPrecision(2) : count.toFixed(0);
}

// Events and contacts carry their recording's unit of time, and the decimals that its times and ranges are worth.
export function when({ start_s, end_s, time_unit, time_decimals }) {
  if (time_unit === "s") return `${[...new Set([start_s, end_s].map((seconds) => seconds.toFixed(time_decimals)))].join("–")} s`;
  const first = Math.round(start_s);
  const last = Math.round(end_s) - 1;
  return first >= last ? `ping ${first}` : `pings ${first}–${last}`;
}
