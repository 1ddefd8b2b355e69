// The table of contacts, with the buttons that mark each.
import { CONVINCING, bearing, element, expected, utc, when } from "./elements.js";
import { linkTo } from "./evidence.js";
import { LABELS } from "./marks_file.js";

const ROWS_AT_ONCE = 1000;
const WHOLE_SHARE = 0.5; // of a contact's time; a mark on less is said to be on a part

function signed(value, decimals) {
  const size = Math.abs(value).toFixed(decimals);
  return Number(size) ? `${value < 0 ? "−" : "+"}${size}` : size;
}

function lasting({ duration_s, time_unit, time_decimals }) {
  if (time_unit !== "s") return null;
  if (duration_s < 600) return `${duration_s.toFixed(duration_s < 10 ? time_decimals : 0)} s`;
  return duration_s < 7200 ? `${(duration_s / 60).toFixed(0)} min` : `${(duration_s / 3600).toFixed(1)} h`;
}

function rangesOf({ start_range_m, end_range_m, motion, range_decimals, span_m }) {
  if (start_range_m === null) return null;
  const [start, end, middle] = [start_range_m, end_range_m, (start_range_m + end_range_m) / 2].map((metres) => metres.toFixed(range_decimals));
  return motion === "moving" || (span_m && start !== end) ? `${start} → ${end}` : middle;
}

// A column that no contact fills is left out.
function contactColumns(view, pages) {
  const columns = {
    Contact: (contact) => contact.contact,
    Motion: (contact) => contact.motion,
    "Expected false": (contact) => expected(contact.expected_false),
    "Best in": (contact) => (view.is_index ? linkTo(contact.home, contact, pages) : null),
    "Start (UTC)": (contact) => (contact.start_utc !== null && contact.time_unit === "s" ? utc(contact.start_utc) : null),
    When: (contact) => (view.is_index && contact.origin_ms !== null ? null : contact.recordings > 1 ? `${contact.recordings} recordings` : when(contact)),
    Lasts: lasting,
    Cell: (contact) => (contact.in_plane ? null : contact.cell),
    "Range (m)": rangesOf,
    "Spans (m)": (contact) => contact.span_m?.map((metres) => Math.max(metres, 0).toFixed(contact.length_decimals)).join("–"),
    "Range rate (m/s)": (contact) => (contact.range_rate_mps === null || contact.in_plane ? null : signed(contact.range_rate_mps, contact.rate_decimals)),
    "Azimuth (°)": (contact) => contact.azimuth_deg?.toFixed(1),
    "Speed (m/s)": (contact) => contact.speed_mps?.toFixed(1),
    "Course (°)": (contact) => (contact.course_deg === null ? null : bearing(contact.course_deg)),
    "Length (m)": (contact) => contact.length_m?.toFixed(contact.length_decimals),
    "SCR (dB)": (contact) => (contact.scr_db === null ? null : signed(contact.scr_db, 0)),
  };
  return Object.entries(columns).filter(([, cell]) => view.contacts.some((contact) => cell(contact) != null));
}

export class ContactTable {
  rows = new Map(); // by contact

  constructor(view, pages, marks, { onOpen, onMark }) {
    Object.assign(this, { contacts: view.contacts, columns: contactColumns(view, pages), marks, canMark: view.can_mark, onOpen, onMark });
    const headings = [...this.columns.map(([heading]) => heading), ...(this.canMark ? ["Mark"] : [])].map((heading) => element("th", {}, heading));
    this.body = element("tbody");
    this.table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), this.body);
    this.more = element("button", { type: "button", onclick: () => this.#extend() }, "Show more");
    this.node = element("div", { className: this.canMark ? "listed markable" : "listed" }, this.table, this.more);
    this.#extend();
  }

  #extend() {
    for (const contact of this.contacts.slice(this.rows.size, this.rows.size + ROWS_AT_ONCE)) {
      this.rows.set(contact, this.body.appendChild(this.#rowOf(contact)));
    }
    this.more.hidden = this.rows.size === this.contacts.length;
    this.showMarks();
  }

  #rowOf(contact) {
    const buttons = LABELS.map((name) => {
      const button = element("button", { type: "button", onclick: () => this.onMark(contact, button.ariaPressed === "true" ? null : name) }, name);
      button.dataset.mark = name;
      return button;
    });
    const cells = this.columns.map(([, cell]) => element("td", {}, cell(contact) ?? ""));
    const row = element("tr", { tabIndex: 0 }, ...cells, this.canMark ? element("td", {}, ...buttons, element("small")) : "");
    row.dataset.contact = contact.contact;
    row.classList.toggle("found", contact.expected_false < CONVINCING);
    row.onclick = (click) => click.target.closest("a") || this.onOpen(contact);
    row.onkeydown = (press) => {
      if (press.target !== row) return;
      const next = { Enter: row, ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[press.key];
      if (!next) return;
      press.preventDefault();
      next.focus();
      next.click();
    };
    return row;
  }

  showMarks() {
    if (!this.canMark) return;
    for (const [contact, row] of this.rows) {
      const labels = this.marks.labelsOn(contact);
      for (const button of row.querySelectorAll("[data-mark]")) {
        const rank = labels.findIndex(([name]) => name === button.dataset.mark);
        button.ariaPressed = rank < 0 ? "false" : rank ? "mixed" : "true";
      }
      row.querySelector("small").textContent = labels[0]?.[1] < WHOLE_SHARE ? " in part" : "";
    }
  }

  // Scrolls the table alone, so that the page stays where it is.
  select(contact) {
    while (!this.rows.has(contact)) this.#extend();
    for (const [other, row] of this.rows) row.ariaSelected = other === contact;
    const row = this.rows.get(contact).getBoundingClientRect();
    const frame = this.table.getBoundingClientRect();
    this.table.scrollTop += Math.max(row.bottom - frame.bottom, 0) + Math.min(row.top - frame.top - this.table.tHead.offsetHeight, 0);
  }
}
