// One contact's evidence: its track, strength and Doppler over time, and the spectrogram along it.
import { Axes, dotsAt, limitsOf, lineThrough, picture, roundTicks, timeScale } from "./axes.js";
import { counted, element, expected, shape, utc } from "./elements.js";

const PANEL_HEIGHT = 250;
const EVIDENCE_WIDTH = 1320;

export const linkTo = ({ name, page }, contact, pages) => element("a", { href: `${pages}${page}#contact-${contact.contact}` }, name);

// A panel is { name, width, title, times, axis, limits, draw }.
function curvePanels({ track, time_unit, time_decimals, range_decimals }) {
  const times = limitsOf(track.time_s, time_unit === "s" ? 20 / 10 ** time_decimals : 2, 0.02);
  const path = (axes, values, through, className) => shape("path", { d: through(axes.pixels(track.time_s, values)), class: className });
  const [places, axis, leastSpan] = track.range_m ? [track.range_m, "Range (m)", 30 / 10 ** range_decimals] : [track.cell, "Cell", 4];
  const seen = places.map((place, index) => ((track.strength?.[index] ?? null) === null ? null : place));
  const curve = (values, dotted = values) => (axes) => [path(axes, values, lineThrough, "curve"), path(axes, dotted, dotsAt, "dots")];
  return [
    { name: "Track", title: "Track, dotted where seen", axis, limits: limitsOf(places, leastSpan), draw: curve(places, seen) },
    track.strength && { name: "Strength", axis: "−ln of clutter's chance", limits: [0, limitsOf([0, ...track.strength], 10)[1]], draw: curve(track.strength) },
    track.speed_mps && { name: "Speed", axis: "Speed (m/s)", limits: [0, limitsOf([0, ...track.speed_mps], 4)[1]], draw: curve(track.speed_mps) },
    track.course_deg && { name: "Course", axis: "Course (°)", limits: [0, 360], draw: (axes) => [path(axes, track.course_deg, dotsAt, "dots")] },
    track.doppler_hz && { name: "Doppler", axis: "Doppler (Hz)", limits: limitsOf(track.doppler_hz, 30), draw: curve(track.doppler_hz) },
  ]
    .filter(Boolean)
    .map((panel) => ({ width: 1, title: panel.name, times, ...panel }));
}

function spectrogramPanel({ spectrogram, track }) {
  const [start, end] = spectrogram.times_s;
  const isPart = start > track.time_s[0] || end < track.time_s.at(-1);
  const title = `Spectrogram${isPart ? ` of ${(end - start).toFixed(0)} s` : ""}, 0 to ${spectrogram.top_db} dB; grey if unseen`;
  return { name: "Spectrogram", width: 1.9, title, times: spectrogram.times_s, axis: "Doppler (Hz)", limits: spectrogram.doppler_hz, draw: (axes) => [axes.image(spectrogram.source)] };
}

function panelPicture(panel, width, contact) {
  const axes = new Axes(70, 28, width - 82, PANEL_HEIGHT - 72, panel.times, panel.limits);
  const node = picture(
    width,
    PANEL_HEIGHT,
    `${panel.name} of contact ${contact.contact}`,
    ...panel.draw(axes),
    axes.frame(panel.title),
    axes.below(...timeScale(panel.times, contact.time_unit, width / 60)),
    axes.beside(panel.axis, roundTicks(panel.limits, 5, panel.axis === "Cell" ? 1 : undefined)),
  );
  node.style.flex = `${width} 1 ${0.75 * width}px`;
  return node;
}

function positionOf({ latitude, longitude }) {
  return `${Math.abs(latitude).toFixed(5)}°${latitude < 0 ? "S" : "N"} ${Math.abs(longitude).toFixed(5)}°${longitude < 0 ? "W" : "E"}`;
}

function captionOf(contact) {
  const facts = [
    contact.motion,
    !contact.in_plane && (contact.first_cell === contact.last_cell ? `cell ${contact.cell}` : `cells ${contact.first_cell}–${contact.last_cell}`),
    contact.latitude !== null && `at its best ${positionOf(contact)}`,
    counted(contact.plots, "plot"),
    `expected false ${expected(contact.expected_false)}`,
    contact.origin_ms !== null && `time 0 is ${utc(contact.origin_ms)} UTC`,
  ];
  return element("figcaption", {}, element("b", {}, `Contact ${contact.contact}: `), facts.filter(Boolean).join(", "));
}

function remarksOn(contact, view, pages) {
  const links = contact.links.flatMap((link, index) => [index ? ", " : "", linkTo(link, contact, pages)]);
  const spans = contact.recordings > 1 ? `It spans ${counted(contact.recordings, "recording")}. ` : "";
  const more = contact.track.doppler_hz && !contact.spectrogram ? "Its spectrogram is on" : "See it on";
  const lead = view.is_index ? `${more} the page of ` : "This is its part in this recording. It continues in ";
  const marked = contact.is_whole ? "" : ` A mark made here covers only its part in ${contact.home.name}.`;
  return links.length ? element("p", { className: "quiet" }, spans, lead, ...links, ".", marked) : "";
}

// `pages` is the address of the folder with the recordings' pages.
export function evidenceOf(contact, view, pages) {
  const panels = [...curvePanels(contact), ...(contact.spectrogram ? [spectrogramPanel(contact)] : [])];
  const unit = EVIDENCE_WIDTH / panels.reduce((sum, panel) => sum + panel.width, 0);
  const pictures = panels.map((panel) => panelPicture(panel, Math.round(unit * panel.width), contact));
  return [captionOf(contact), element("div", { className: "panels" }, ...pictures), remarksOn(contact, view, pages)];
}
