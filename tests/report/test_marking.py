"""Contacts and their marks in Chromium, on pages that are opened as files."""

import csv
import io
import re
from collections import defaultdict

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.sonar_objects import planned
from clutterlib.report.pages import write_report
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line
from clutterlib.training.splits import TARGET
from tests.report.linked_folders import SECONDS, Thing, link, scanned_folder

ODD_NAME = '</script><img src=x onerror="document.title=1">, <!--end of contacts--> é.npy'
NAMES = ("a.npy", ODD_NAME)
BUOY = Thing(cell=8, end_s=2 * SECONDS, width=2)
BOAT = Thing(cell=2, start_s=4, end_s=16, cells_a_second=1, expected_false=1e-3)  # it passes the buoy
BLIP = Thing(cell=20, start_s=12, end_s=15, expected_false=0.3)


def report_of(out, things=(BUOY, BOAT, BLIP), names=NAMES, without=(), **recordings):
    folder = link(scanned_folder(out, names, **recordings), names, things, without=without)
    write_report(out)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return report_of(tmp_path_factory.mktemp("marking"))


@pytest.fixture
def page(browser):
    """It has a storage of its own. It must raise no error, load nothing, and run no user's markup."""
    context = browser.new_context(viewport={"width": 1400, "height": 1000})
    page = context.new_page()
    fetched, faults = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    assert page.title() != "1"
    context.close()
    assert faults == []
    assert [address for address in fetched if not re.match(r"file:.*\.html|data:|blob:", address)] == []


def visit(page, folder, name=None):
    page.goto((folder.file("pages", name) if name else folder.path / "report.html").as_uri())


def mark(page, **labels):
    for label, contact in labels.items():
        page.dispatch_event(f'[data-contact="{contact}"] [data-mark="{label}"]', "click")


def shown(page):
    script = "buttons => buttons.map(button => [button.closest('tr').dataset.contact, button.dataset.mark])"
    return {int(contact): label for contact, label in page.eval_on_selector_all('[aria-pressed="true"]', script)}


def saved(page):
    with page.expect_download() as download:
        page.click("#save-marks")
    assert download.value.suggested_filename == "marks.csv"
    return download.value.path().read_bytes()


def seconds_in(content):
    """The label of each mark in a file, with each (recording, cell, second) that it covers."""
    marks = defaultdict(list)
    for row in csv.DictReader(io.StringIO(content.decode(), newline="")):
        seconds = range(int(row["start_s"]), int(row["end_s"]))
        marks[row["mark"], row["label"]] += [(row["recording"], int(row["cell"]), second) for second in seconds]
    return sorted((label, sorted(covered)) for (_, label), covered in marks.items())


def seconds_of(thing, names=NAMES):
    rows = thing.rows(names, SECONDS)
    return sorted(
        (row["recording"], cell, int(row["time_s"]))
        for row in rows
        for cell in range(row["first_cell"], row["last_cell"] + 1)
    )


def load(page, content):
    page.set_input_files("#marks-file", {"name": "mine.csv", "mimeType": "text/csv", "buffer": content})
    return page.locator(".loaded")


def test_marks_are_shared_by_all_pages_and_saved_as_the_cells_and_times_of_their_tracks(page, folder):
    visit(page, folder, "a.npy")
    page.click('[data-contact="2"] [data-mark="target"]')
    page.reload()
    assert shown(page) == {2: "target"}  # and not the buoy that it passes
    visit(page, folder)
    mark(page, clutter=1, unsure=3)
    from_index = saved(page)
    visit(page, folder, ODD_NAME)
    assert shown(page) == {1: "clutter", 2: "target", 3: "unsure"}
    visit(page, folder, "a.npy")
    assert saved(page) == from_index
    assert from_index.startswith(b"recording,cell,start_s,end_s,label,mark,marks_version\r\n")
    assert from_index.count(b"clutter") == 4  # two cells of two recordings, as what meets is joined
    wanted = [("clutter", seconds_of(BUOY)), ("target", seconds_of(BOAT)), ("unsure", seconds_of(BLIP))]
    assert seconds_in(from_index) == wanted
    mark(page, clutter=1, unsure=2)  # a second click takes a mark away
    assert seconds_in(saved(page)) == sorted([("unsure", seconds_of(BOAT)), ("unsure", seconds_of(BLIP))])


def test_another_scan_shows_marks_on_the_contacts_that_overlap_them(page, folder, tmp_path):
    visit(page, folder)
    mark(page, target=1, clutter=3)
    early, late = Thing(cell=9, end_s=8), Thing(cell=7, start_s=11, end_s=19, width=2)
    visit(page, report_of(tmp_path, [BOAT, early, late]))
    assert shown(page) == {2: "target", 3: "target"}
    expect(page.locator(".tally")).to_contain_text("1 of them is on no contact here")
    mark(page, unsure=3)
    assert shown(page) == {2: "target", 3: "unsure"}
    rest = [(name, cell, second) for name, cell, second in seconds_of(BUOY) if name == "a.npy" or second in (0, 9)]
    assert seconds_in(saved(page)) == [("clutter", seconds_of(BLIP)), ("target", rest), ("unsure", seconds_of(late))]


@pytest.mark.parametrize("other", [{"archive": "/elsewhere"}, {"modified_ns": 2}])
def test_files_with_the_same_names_keep_their_own_marks(page, folder, tmp_path, other):
    visit(page, folder)
    mark(page, clutter=3)
    namesakes = report_of(tmp_path, **other)
    visit(page, namesakes)
    assert shown(page) == {}
    expect(page.locator(".namesakes")).to_contain_text("1 mark of other files with the same names")
    visit(page, namesakes, "a.npy")
    mark(page, target=1)
    assert seconds_in(saved(page)) == [("target", seconds_of(BUOY))]
    page.click("#adopt-marks")
    assert seconds_in(saved(page)) == [("clutter", seconds_of(BLIP)), ("target", seconds_of(BUOY))]
    expect(page.locator(".namesakes")).to_be_hidden()
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#clear-marks")
    assert shown(page) == {}
    visit(page, folder)
    assert shown(page) == {3: "clutter"}


def test_a_saved_file_loads_again_whole_or_not_at_all(page, folder):
    visit(page, folder)
    mark(page, target=2, clutter=1)
    content = saved(page)
    page.evaluate("localStorage.clear()")
    page.reload()
    for faulty, cause in {
        content + b"a.npy,3,5,4,target,9,1\r\n": "a start before its end",
        content.replace(b",1\r\n", b",2\r\n"): "marks_version “2”",
        content + b'a"b,3,4,5,target,9,1': "quotation mark",
        b"recording,cell,label\na.npy,3,target\n": "not a marks file",
    }.items():
        expect(load(page, faulty)).to_contain_text(cause)
        assert shown(page) == {}
    mark(page, unsure=2)
    expect(load(page, b"\xef\xbb\xbf" + content)).to_have_text("Loaded 2 marks from mine.csv.")
    expect(load(page, content + b"b.npy,3,4,5,target,9,1")).to_contain_text("doesn't have, such as b.npy")
    assert shown(page) == {1: "clutter", 2: "target"}
    assert saved(page) == content


def test_marks_that_the_browser_wont_keep_can_still_be_saved(page, folder):
    visit(page, folder)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); } }")
    mark(page, target=2)
    expect(page.get_by_text("won't keep these marks")).to_be_visible()
    assert seconds_in(saved(page)) == [("target", seconds_of(BOAT))]


def test_a_page_marks_its_own_part_of_a_contact_that_spans_many_recordings(page, tmp_path, monkeypatch):
    monkeypatch.setattr("clutterlib.report.contact_views.MARKED_RECORDINGS_A_PAGE", 1)
    folder = report_of(tmp_path)
    visit(page, folder)
    mark(page, target=1)
    visit(page, folder, "a.npy")
    expect(page.locator(".evidence")).to_contain_text("covers only its part in a.npy")
    assert shown(page) == {1: "target"}
    mark(page, clutter=1)
    here, there = ([one for one in seconds_of(BUOY) if one[0] == name] for name in NAMES)
    assert seconds_in(saved(page)) == [("clutter", here), ("target", there)]


def test_any_contact_opens_from_the_index_and_its_track_lies_on_the_map(page, tmp_path):
    things = [Thing(cell, start_s=2, end_s=7, expected_false=1e-5 * (1 + cell)) for cell in range(20)]
    visit(page, report_of(tmp_path, things))
    page.click('[data-contact="19"] td')
    expect(page.get_by_role("img", name="Spectrogram of contact 19")).to_be_visible()
    page.click('[data-contact="20"] a')
    expect(page.locator("h1")).to_have_text("a.npy")
    for name in ("Track", "Strength", "Doppler", "Spectrogram"):
        expect(page.get_by_role("img", name=f"{name} of contact 20")).to_be_visible()
    box = "shape => ['x', 'y', 'width', 'height'].map(key => shape.getBBox()[key])"
    image, line = (page.eval_on_selector(f".maps > svg {one}", box) for one in ("image", '[data-track="20"] .line'))
    left, top, width, height = image
    first_s, span_s = 0.192, 9.6  # the map is drawn at the middles of 75 windows
    wanted = [left + width * (2.5 - first_s) / span_s, top + height * (1 - 19.5 / 24), width * 4 / span_s, 0]
    np.testing.assert_allclose(line, wanted, atol=0.2)
    page.click('.maps > svg [data-track="3"] text')
    expect(page.locator(".evidence figcaption")).to_contain_text("Contact 3:")


def test_what_isnt_known_is_left_out(page, tmp_path):
    unknown = ("range_m", "start_range_m", "end_range_m", "east_m", "utc", "start_utc", "doppler_hz", "motion")
    folder = report_of(tmp_path, [BUOY, Thing(cell=3, end_s=1)], without=unknown)
    for name in (None, "a.npy"):
        visit(page, folder, name)
        page.click('[data-contact="2"] td')
        expect(page.locator(".evidence svg")).to_have_count(2)
        assert not re.search("null|undefined|NaN|Range \\(|UTC|Doppler|Plan", page.inner_html("#contacts"))


def test_a_mark_on_the_echo_models_contact_shows_on_the_cylinder_models_and_is_trained_on(page, clutter, tmp_path):
    (seen,) = write_line(SurveyLine(Setup(), pings=48, targets=1, tcr_db=10), file := tmp_path / "a.h5")
    reports = {model: tmp_path / model / "report.html" for model in ("echo", "sonar")}
    for model, report in reports.items():
        assert clutter("scan", str(file), f"--model={model}", f"--out={report.parent}")[0] == 0
    page.goto(reports["echo"].as_uri())
    mark(page, target=1)
    content = saved(page)
    page.goto(reports["sonar"].as_uri())
    assert shown(page) == {1: "target"}
    assert saved(page) == content
    page.evaluate("localStorage.clear()")
    page.reload()
    load(page, content).wait_for()
    assert shown(page) == {1: "target"}

    (tmp_path / "marks.csv").write_bytes(content)
    run = planned({"data": {"paths": str(file), "labels": str(tmp_path / "marks.csv")}})
    (item,) = run.recordings
    cells, pings = (run.classes_and_parts(item)[0] == TARGET).nonzero()
    near, far = map(item.recording.sonar.range_m, (seen.first_sample, seen.stop_sample))
    assert all(near - 2 < range_m < far + 2 for range_m in item.recording.range_m[cells])
    assert seen.first_ping - 2 <= pings.min() < pings.max() < seen.stop_ping + 2
