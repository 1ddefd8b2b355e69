// Starts a page of the report.
import { showContacts } from "./contacts.js";

const reportView = JSON.parse(document.getElementById("contacts-view").textContent);
const openContact = showContacts(document.getElementById("contacts"), reportView, {
  level: document.querySelector("image[data-scales]"),
  echograms: [...document.querySelectorAll("svg.echogram")],
  frames: document.querySelector("svg.frames"),
  pages: reportView.is_index ? "pages/" : "",
});
const followAddress = () => openContact(location.hash.replace("#contact-", ""))?.scrollIntoView({ block: "nearest" });
addEventListener("hashchange", followAddress);
followAddress();
// The contacts have pushed down any event that the address names.
document.querySelector(":target")?.scrollIntoView();
