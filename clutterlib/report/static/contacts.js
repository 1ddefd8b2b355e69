// Shows a view of contacts, as report/contact_views.py makes it: the maps, the table, the evidence and the marks.
import { ContactTable } from "./contact_table.js";
import { echogramMaps } from "./echogram.js";
import { element } from "./elements.js";
import { evidenceOf } from "./evidence.js";
import { markControls } from "./mark_controls.js";
import { Marks } from "./marks.js";
import { PLAN_WIDTH, isPlaced, planView, sharesSite } from "./plan.js";
import { planPosition } from "./plan_position.js";
import { archiveTimeline, isTimed, recordingMap } from "./range_time.js";

const MAPS_WIDTH = 1320;
const listeners = new WeakMap(); // by container, to end those of the view that it showed before

function guideTo(view) {
  const listed = view.contacts.length < view.total ? `These are the first ${view.contacts.length.toLocaleString("en")} of ${view.total.toLocaleString("en")} contacts; each recording's page has all of its own. ` : "";
  const clutter = view.is_index ? "the clutter of the whole archive" : "the clutter of its recordings";
  const motion = view.contacts[0].in_plane ? "Speed and course are over the ground." : "Range rate is positive going away.";
  return `${listed}Click a row or a track for its evidence. “Expected false” is how many contacts this strong ${clutter} would give. ${motion}`;
}

// `level` is the image of a radar's map, `echograms` are a sonar's pictures, and `frames` a rotating radar's.
// `pages` is the address of the recordings' pages, and `prefix` starts all ids.
// Returns a function that opens a contact by its number.
export function showContacts(container, view, { level = null, echograms = [], frames = null, pages = "", prefix = "" } = {}) {
  const marks = new Marks(view);
  const placed = frames ? [] : view.contacts.filter(isPlaced);
  const timed = view.contacts.filter(isTimed);
  const width = MAPS_WIDTH - (placed.length ? PLAN_WIDTH : 0);
  const ownMap = frames ? planPosition(view, frames) : echograms.length ? echogramMaps(view, echograms) : level && recordingMap(view, level, width);
  const map = ownMap ?? (timed.length ? archiveTimeline(timed, width) : null);
  const plan = element("div", { className: "plan", hidden: !placed.length });
  const maps = element("div", { className: "maps" }, map?.node ?? "", plan);
  const evidence = element("figure", { className: "evidence" });
  const controls = markControls(marks, view, showMarks, prefix);
  const table = new ContactTable(view, pages, marks, { onOpen: open, onMark: mark });
  const byNumber = new Map(view.contacts.map((contact) => [String(contact.contact), contact]));
  let opened;
  let planned; // a contact of the site that the plan shows

  function colourTracks() {
    for (const track of maps.querySelectorAll("[data-track]")) {
      const contact = byNumber.get(track.dataset.track);
      track.dataset.label = marks.labelsOn(contact)[0]?.[0] ?? "";
      track.classList.toggle("chosen", contact === opened);
      if (contact === opened && track.closest(".crowded")) track.parentNode.append(track); // on top of the rest
    }
  }

  function showMarks() {
    table.showMarks();
    controls.refresh();
    map?.showMarks(marks.own);
    colourTracks();
  }

  function mark(contact, name) {
    marks.set(contact, name);
    showMarks();
  }

  function open(contact) {
    opened = contact;
    map?.follow?.(contact);
    const site = placed.includes(contact) ? contact : (planned ?? placed[0]);
    if (site && !(planned && sharesSite(site, planned))) {
      planned = site;
      plan.replaceChildren(planView(placed.filter((other) => sharesSite(site, other))));
    }
    evidence.replaceChildren(...evidenceOf(contact, view, pages));
    table.select(contact);
    colourTracks();
  }

  function openNumber(number) {
    const contact = byNumber.get(number);
    if (contact) open(contact);
    return contact && evidence;
  }

  function readMarks() {
    marks.read();
    showMarks();
  }

  maps.onclick = (click) => openNumber(click.target.closest("[data-track]")?.dataset.track);
  listeners.get(container)?.abort();
  const { signal } = listeners.set(container, new AbortController()).get(container);
  for (const kind of ["storage", "pageshow"]) addEventListener(kind, readMarks, { signal });

  const list = view.contacts.length ? [table.node, element("p", { className: "quiet guide" }, guideTo(view)), evidence] : [];
  container.classList.add("contacts");
  container.replaceChildren(maps, view.can_mark ? controls.node : "", ...list);
  if (view.contacts.length) open(view.contacts[0]);
  showMarks();
  return openNumber;
}
