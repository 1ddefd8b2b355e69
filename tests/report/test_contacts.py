"""The contacts that `write_report` puts into pages."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from clutterlib.report import contact_views
from clutterlib.report.pages import partial_report, write_report
from clutterlib.report.spectrograms import Look, spectrograms
from clutterlib.report.stored_tracks import Tracks
from clutterlib.report.svg import SHADES
from clutterlib.report.verdicts import NOT_LINKED
from clutterlib.storage.scan_folder import ScanFolder
from clutterlib.storage.schemas import FORMAT_VERSION, SPECTRUM_BIN_HZ, TRACKS
from tests.report.linked_folders import SECONDS, Thing, link, scanned_folder

NAMES = ("a.npy", "b.npy", "c.npy")
BOAT = Thing(cell=2, start_s=4, end_s=16, cells_a_second=1, expected_false=0.005)
RELEASED = Path(__file__).parents[1] / "released/scans"


@pytest.fixture
def folder(tmp_path):
    return scanned_folder(tmp_path, NAMES)


def view_in(file):
    return json.loads(re.search(r'id="contacts-view">(.*?)</script>', file.read_text())[1])


def shades_of(spectrogram):
    """(bins from the lowest, frames)"""
    return np.array(Image.open(io.BytesIO(base64.b64decode(spectrogram["source"].partition(",")[2]))))[::-1]


def versions(folder):
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.path.rglob("*.html")}


def test_pages_count_their_own_clutter_and_the_index_that_of_the_archive(folder):
    report = write_report(link(folder, NAMES, [BOAT]).path).report
    first, second, third = (view_in(folder.file("pages", name)) for name in NAMES)
    assert view_in(report)["verdict"].startswith("No contact stands clear of the clutter of the whole archive.")
    assert view_in(report)["contacts"][0]["expected_false"] == pytest.approx(0.015)
    assert first["verdict"] == second["verdict"]
    assert first["verdict"].endswith("unlikely to explain: moving in cell 2 (315 to 398 m), through 2 recordings.")
    assert third["verdict"] == "No contact was found."
    assert report.read_text().index(view_in(report)["verdict"]) < report.read_text().index("Strongest events")


def test_only_pages_whose_contacts_changed_are_written_and_no_scores_are_read(folder):
    write_report(link(folder, NAMES, [BOAT]).path)
    shutil.rmtree(folder.path / "scores")
    before = versions(folder)
    write_report(link(folder, NAMES, [BOAT], rows_a_group=5).path)
    assert versions(folder) == before
    report = write_report(link(folder, NAMES, [BOAT, Thing(cell=5, start_s=21, end_s=28)]).path).report
    changed = {file for file, version in versions(folder).items() if version != before[file]}
    assert changed == {report, folder.file("pages", "c.npy")}


def test_a_folder_without_contacts_says_so(folder):
    pages = [write_report(folder.path).report.read_text(), folder.file("pages", "a.npy").read_text()]
    for page in (*pages, partial_report(folder.path, "It was stopped.").decode()):
        assert NOT_LINKED in page
        assert "No contact" not in page


def test_a_scan_whose_recordings_all_failed_doesnt_say_that_it_found_nothing(tmp_path):
    folder = link(scanned_folder(tmp_path, []), [], [])
    folder.commit_failure("a.npy", "", "it is empty")
    assert "No contact" not in write_report(tmp_path).report.read_text()


def test_a_recording_without_plots_is_not_called_empty(folder):
    link(folder, NAMES, [BOAT]).file("plots", "c.npy").unlink()
    assert "The contacts leave out 1 recording with no plots" in write_report(folder.path).report.read_text()
    assert NOT_LINKED in folder.file("pages", "c.npy").read_text()


def test_a_released_page_says_that_it_has_no_contacts_yet_and_then_takes_them(tmp_path):
    folder = ScanFolder(shutil.copytree(RELEASED / "one-cell", tmp_path / "out"))
    link(folder, ["sea.npy"], [Thing(cell=0, end_s=3)])  # in a released folder, these could only be a user's own files
    assert NOT_LINKED in write_report(folder.path).report.read_text()
    (folder.path / "scan.json").write_text(json.dumps(folder.manifest() | {"format_version": FORMAT_VERSION}))
    report = write_report(folder.path).report
    assert view_in(report)["found"] == view_in(folder.file("pages", "sea.npy"))["found"] == 1


@pytest.mark.parametrize("doppler_hz", [-310, 40])
def test_the_spectrogram_shows_a_line_at_its_doppler_through_all_recordings(folder, doppler_hz):
    thing = Thing(cell=3, start_s=6, end_s=24, doppler_hz=doppler_hz)
    report = write_report(link(folder, NAMES, [Thing(cell=9, doppler_hz=200), thing]).path).report
    spectrogram = view_in(report)["contacts"][1]["spectrogram"]
    shades = shades_of(spectrogram)
    line_hz = np.interp(shades.argmax(axis=0) + 0.5, (0, len(shades)), spectrogram["doppler_hz"])
    assert spectrogram["times_s"] == [6, 24]
    assert line_hz == pytest.approx([doppler_hz] * 18 * 4, abs=SPECTRUM_BIN_HZ / 2)


def test_a_stray_doppler_leaves_a_gap_in_the_spectrogram_and_doesnt_widen_it():
    plots = pa.table({"doppler_hz": [0.0] * 20 + [-4000.0, 4000.0], "spectrum": [bytes(512)] * 22})
    (picture,) = spectrograms(
        [[Look("a", plot, plot + 0.5, 1) for plot in range(22)]], lambda _: [plots[:9], plots[9:]]
    )
    assert picture["doppler_hz"] == pytest.approx([-158, 158], abs=1)
    assert shades_of(picture).max(axis=0).tolist() == [0] * 20 * 4 + [SHADES] * 2 * 4


def test_a_contact_without_its_plots_lacks_only_its_spectrogram(folder):
    shutil.rmtree(link(folder, NAMES, [BOAT]).path / "plots")
    (contact,) = view_in(write_report(folder.path).report)["contacts"]
    assert (contact["spectrogram"], contact["track"]["cell"]) == (None, list(range(2, 14)))


def test_a_long_contact_and_many_contacts_leave_the_index_small(folder, monkeypatch):
    monkeypatch.setattr(contact_views, "LISTED_IN_INDEX", 20)
    things = [Thing(cell=1, end_s=3 * 3600), *(Thing(cell=3, end_s=2) for _ in range(40))]
    report = write_report(link(folder, NAMES, things, seconds=3600, rows_a_group=4000).path).report
    view = view_in(report)
    times_s = view["contacts"][0]["track"]["time_s"]
    assert (len(view["contacts"]), view["found"]) == (20, 41)
    assert (times_s[0], times_s[-1]) == (0.5, 3 * 3600 - 0.5)
    assert report.stat().st_size < 150_000
    assert len(view_in(folder.file("pages", "a.npy"))["contacts"]) == 41


@pytest.mark.parametrize("seed", range(5))
def test_boxes_cover_each_row_once_however_the_table_is_cut(seed):
    rng = np.random.default_rng(seed)
    seconds = np.flatnonzero(rng.random(3 * SECONDS) < 0.8)
    cells = rng.integers(3, 5, len(seconds))
    places = {(NAMES[s // SECONDS], int(s % SECONDS), int(cell)) for s, cell in zip(seconds, cells, strict=True)}
    rows = [
        {"contact": 1, "recording": name, "time_s": second + 0.5, "step_s": 1, "first_cell": cell, "last_cell": 6}
        for name, second, cell in sorted(places)
    ]
    table = pa.Table.from_pylist(rows, TRACKS)
    cut = rng.integers(len(rows))
    whole, tracks = Tracks([table]), Tracks([table[:cut], table[cut:]])
    covered = [
        (part.recording, second, cell)
        for part in tracks.of_contact[1]
        for cell, _, start_s, end_s in tracks.boxes(part)
        for second in range(int(start_s), int(end_s))
    ]
    assert covered == sorted(places)
    assert tracks.of_contact == whole.of_contact
