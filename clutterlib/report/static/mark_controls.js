// The buttons that save, load and clear a page's marks, and the lines that say what the browser holds.
import { counted, element } from "./elements.js";
import { hasUnkeptMarks } from "./mark_store.js";
import { LABELS, readMarksFile, writeMarksFile } from "./marks_file.js";

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function tallyOf(marks, view) {
  if (!marks.own.length) return "No marks yet. Mark contacts, and save the marks to train or evaluate with.";
  const counts = LABELS.map((name) => [marks.own.filter((mark) => mark.label === name).length, name]).filter(([count]) => count);
  const apart = marks.onNoContact.length;
  const where = view.folders.length ? "of other recordings, or on no contact here" : "on no contact here";
  return `${counted(marks.own.length, "mark")}: ${counts.map((pair) => pair.join(" ")).join(", ")}.${apart ? ` ${apart} of them ${apart === 1 ? "is" : "are"} ${where}.` : ""}`;
}

function loadedWords(file, count, absent, view) {
  if (!absent.length) return `Loaded ${counted(count, "mark")} from ${file.name}.`;
  const remedy = view.folders.length ? " Load it in the index of all recordings." : "";
  return `${file.name} names ${counted(absent.length, "recording")} that this page doesn't have, such as ${absent[0]}. Only the marks of the others were loaded.${remedy}`;
}

// `onChange` is called after the marks have changed. `prefix` starts the ids, for a page that has two such lists.
export function markControls(marks, view, onChange, prefix) {
  const button = (id, words, onclick) => element("button", { id: prefix + id, type: "button", onclick }, words);
  const tally = element("span", { className: "quiet tally", role: "status" });
  const message = element("p", { className: "note loaded", role: "alert", hidden: true });
  const unkept = element("p", { className: "note", role: "alert" }, "This browser won't keep these marks, as its storage is full or switched off. Save them before you leave.");
  const namesakeWords = element("span");
  const namesakes = element("p", { className: "note namesakes" }, namesakeWords, button("adopt-marks", "Use them here", adopt));
  const chooser = element("input", { id: `${prefix}marks-file`, type: "file", accept: ".csv", hidden: true, onchange: load });
  const saver = button("save-marks", "Save marks.csv", save);
  const clearer = button("clear-marks", "Clear", clear);

  function save() {
    marks.read();
    download("marks.csv", writeMarksFile(marks.toSave));
  }

  async function load() {
    const [file] = chooser.files;
    if (!file) return;
    try {
      const loaded = readMarksFile(await file.text());
      message.textContent = loadedWords(file, loaded.length, marks.load(loaded), view);
    } catch (error) {
      message.textContent = `${file.name}: ${error.message} Nothing was loaded.`;
    }
    chooser.value = "";
    message.hidden = false;
    onChange();
  }

  function adopt() {
    marks.load(marks.ofNamesakes);
    onChange();
  }

  function clear() {
    if (confirm(`Remove ${counted(marks.own.length, "mark")} from this browser?`)) marks.clear();
    onChange();
  }

  function refresh() {
    const others = marks.ofNamesakes.length;
    tally.textContent = tallyOf(marks, view);
    saver.disabled = clearer.disabled = !marks.own.length;
    unkept.hidden = !hasUnkeptMarks();
    namesakes.hidden = !others;
    namesakeWords.textContent = `This browser also has ${counted(others, "mark")} of other files with the same names, or of these before they were moved or changed. `;
  }

  const bar = element("p", { className: "controls" }, saver, button("load-marks", "Load…", () => chooser.click()), clearer, chooser, tally);
  return { node: element("div", {}, bar, message, unkept, namesakes), refresh };
}
