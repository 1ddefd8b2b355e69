import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

import clutterlib
from clutterlib.cli.terminal import show_events
from clutterlib.detectors.bundle import load_bundle
from clutterlib.report.pages import partial_report, write_report
from clutterlib.report.plots import Maps, gather_maps, range_time
from clutterlib.scanning.request import Request
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line
from clutterlib.storage.scan_folder import ScanFolder, StagedResult, write_table
from clutterlib.storage.schemas import EVENTS
from tests.helpers import committed, noise, recording_of, tone

MARKUP = '<img src=x onerror="alert(1)">$\\frac{{7*7}}$&.npy'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.sources, self.links = "", [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.sources += [value for key, value in attributes if key == "src" or (tag, key) == ("image", "href")]
        self.links += [value for key, value in attributes if (tag, key) == ("a", "href")]

    def handle_data(self, data):
        self.text += data if not self.cdata_elem else ""  # scripts and styles are not shown


@pytest.fixture
def folder(tmp_path, bundle):
    iq = noise(0, 2, 6000)
    iq[0] += tone(100, 6000)
    iq[1, :1000] = np.nan
    result = clutterlib.scan(recording_of(iq, name=MARKUP))
    return committed(tmp_path, replace(bundle, name=MARKUP), result)


def test_the_page_is_self_contained_and_markup_stays_text(folder):
    page = Page(write_report(folder.path).report)
    assert MARKUP in page.text
    assert len(page.sources) == 5  # two maps and the one event, and two colour bars
    assert all(source.startswith("data:image/png") for source in page.sources)
    for words in (
        "unlikely to explain",
        "+100 Hz",
        "NaN samples",
        "the model's own held-out clutter",
        "assumed",
    ):
        assert words in page.text


def test_several_recordings_get_an_index(folder):
    folder.commit_failure("<b>bad", "", "<script>empty")
    index = Page(write_report(folder.path).report)
    assert "<script>empty" in index.text
    assert not index.sources
    (link,) = set(index.links)
    assert MARKUP in Page(folder.path / link).text


def test_a_thinned_map_keeps_a_lone_detection():
    iq = noise(1, 200_000)
    iq[150_000:150_512] += 3 * tone(50, 512)
    result = clutterlib.scan(recording_of(iq), pfa=1e-4, integrate=0)
    (image,) = gather_maps([result.scores[:900], result.scores[900:]], result.summary)[None].detected
    assert len(result.scores) > len(image)
    assert np.flatnonzero(image).mean() / len(image) == pytest.approx(0.75, abs=0.005)


def test_a_boats_marker_lies_on_its_trail():
    cells, windows = np.divmod(np.arange(20 * 100), 100)
    ones = dict.fromkeys(("range_m", "power_db", "score_integrated", "threshold"), np.ones(len(cells)))
    scores = pa.table({"cell": cells, "time_s": windows * 1.0, "detected": windows // 5 == cells} | ones)
    extent = {"first_cell": 0, "last_cell": 19, "first_window": 0, "last_window": 99, "hop_s": 1, "window_s": 1}
    maps = Maps(extent | {"kind": "radar", "sonar": None, "truth": None})
    maps.add(scores)
    boat = {"rank": 1, "cell": 2, "first_cell": 0, "last_cell": 14, "start_s": 0, "end_s": 75}
    svg = ElementTree.fromstring(range_time(maps, [boat]))
    left, top, width, height = (float(svg.findall("image")[-1].get(key)) for key in ("x", "y", "width", "height"))
    ring = svg.find("g/circle")
    assert float(ring.get("cx")) == pytest.approx(left + width * 37.5 / 100, abs=0.1)
    assert float(ring.get("cy")) == pytest.approx(top + height * (1 - 7.5 / 20), abs=0.1)


def test_failures_are_grouped_by_cause(folder):
    for number in range(3):
        folder.commit_failure(f"{number}.csv", "", f"{number}.csv: line {number}7 is not I and Q: 'x'. Correct it.")
    folder.commit_failure("a, b.npy", "", "a, b.npy: too few pulses, 100, for one window. Give more.")
    text = Page(write_report(folder.path).report).text
    assert text.index("3 · line … is not I and Q") < text.index("1 · too few pulses")


def test_clutter_alone_gives_as_many_events_as_the_archives_expected_false_says(tmp_path, bundle):
    """Under clutter alone each run's share is uniform, whatever its recording's length."""
    rng, folder = np.random.default_rng(0), ScanFolder(tmp_path)
    _, staging = folder.begin(Request([], tmp_path).description(bundle, None))
    for number, runs in enumerate(rng.choice([20, 2000], 150).tolist()):
        stage, expected = StagedResult(staging, str(number)), np.sort(rng.random(runs))[:12] * runs
        event = {"recording": stage.recording, "cell": runs, "first_cell": 0, "last_cell": 0, "start_s": 0, "end_s": 1}
        write_table(
            stage.file("events"), pa.Table.from_pylist([event | {"expected_false": x} for x in expected], EVENTS)
        )
        stage.file("pages").touch()
        counts = {
            "windows": 1,
            "detections": 1,
            "events": 12,
            "clutter_runs": runs,
            "least_expected_false": expected[0],
        }
        stage.seal({"recording": stage.recording, "status": "ok", "kind": "radar"} | counts)
        folder.commit(stage)
    events = write_report(tmp_path).events
    assert (len(events), events[-1]["expected_false"]) == (100, pytest.approx(100, rel=0.3))
    assert sum(event["cell"] == 20 for event in events) < 6  # short recordings hold 1% of the clutter


def test_a_partial_report_says_so_and_writes_nothing(folder, tmp_path):
    before = sorted(folder.path.rglob("*"))
    page = partial_report(folder.path, "It was <stopped>.").decode()
    assert "It was &lt;stopped&gt;. Only the recordings that it finished" in page
    assert "1 complete, 0 failed" in page
    assert "No recording was finished" in partial_report(tmp_path / "absent", "").decode()
    assert sorted(folder.path.rglob("*")) == before


def test_pings_are_never_called_seconds_unless_their_rate_is_known(tmp_path, capsys):
    pings, (seen,) = simulate_line(SurveyLine(Setup(), pings=8, ping_samples=6000, targets=1, tcr_db=10))
    pings[0] = np.nan
    (tmp_path / "site.yaml").write_text("ping_rate: 0.1")
    results = []
    for name, site in (("counted.npy", None), ("timed.npy", tmp_path / "site.yaml")):
        np.save(tmp_path / name, pings)
        recording = clutterlib.open(tmp_path / name, sample_rate=40_000, radar=site)
        results.append(clutterlib.scan(recording, model="sonar"))
    folder = committed(tmp_path / "out", load_bundle("sonar"), *results)
    overview = write_report(folder.path)
    show_events("", overview.events)
    in_pings = f"pings {seen.first_ping} to {seen.stop_ping - 1}"
    in_seconds = f"{10 * seen.first_ping:.1f} to {10 * seen.stop_ping:.1f} s"
    counted, timed = (Page(folder.file("pages", name)).text for name in ("counted.npy", "timed.npy"))
    assert in_pings in counted
    assert "ping 0" in counted  # which was left unscored
    assert not re.search(r"\(s\)|\d s\b", counted)
    assert in_seconds in timed
    assert "Time (s)" in timed
    for both in (Page(overview.report).text, capsys.readouterr().out):
        assert in_pings in both
        assert in_seconds in both
        assert "(s)" not in both
