"""What a sonar's report and terminal show, read back from the pictures as a user would read them."""

import base64
import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy import signal

import clutterlib
from clutterlib.cli.contact_tables import show_contacts
from clutterlib.cli.terminal import show_events, show_recording
from clutterlib.detectors.bundle import load_bundle
from clutterlib.report.caveats import PARTLY_UNSCORED, count_caveats
from clutterlib.report.pages import pictures_of, write_report
from clutterlib.sensors.area import Area
from clutterlib.sensors.kinds import sensor_of
from clutterlib.sensors.sonar import echogram
from clutterlib.sensors.sonar.baseband import cut_into_gates
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line
from clutterlib.storage.scan_folder import CONTACTS, TRACKS, write_table
from clutterlib.tracking.compare.comparing import compare_scans
from clutterlib.tracking.export.exporting import export_contacts
from tests.helpers import committed
from tests.report.sonar_scenes import SAMPLE_M, raw_pings, recording_of_pings

FISH, BLIP = (slice(10, 30), 709, 30), (41, 1203, 30)


def scan(pings, model="echo", **options):
    return clutterlib.scan(recording_of_pings(pings, **options), model=model)


def linked(out, result, model="echo"):
    folder = committed(out, load_bundle(model), result)
    write_table(out / CONTACTS, result.contacts)
    write_table(out / TRACKS, result.tracks)
    return folder


def pictures(result):
    drawn, of_events = pictures_of(result.summary, [result.scores], result.events, result.excerpts)
    return [ElementTree.fromstring(svg) for _, svg in drawn.echograms], [
        ElementTree.fromstring(s) for _, s in of_events
    ]


def axis_of(svg, title, coordinate):
    """From pixels to values, by the numbers that are printed just before an axis's title."""
    texts = svg.findall("text")
    last = [text.text for text in texts].index(title)
    ticks = [texts[last - 2], texts[last - 1]]
    places = [float(tick.get(coordinate)) for tick in ticks]
    return np.poly1d(np.polyfit(places, [float(tick.text.replace("−", "-")) for tick in ticks], 1))


def image_of(svg):
    """The shades (rows from the top, columns), the range of each row's middle, and the metres in a row."""
    image = svg.find("image")
    shades = np.array(Image.open(io.BytesIO(base64.b64decode(image.get("href").partition(",")[2]))))
    pixels = float(image.get("y")) + float(image.get("height")) * (np.arange(len(shades)) + 0.5) / len(shades)
    ranges_m = axis_of(svg, "Range (m)", "y")(pixels)
    return shades, ranges_m, ranges_m[1] - ranges_m[0]


def peak_of_curve(svg, beyond_m=0):
    """The range of the first curve's highest point, and its height in pixels."""
    x, y = np.array([point.split(",") for point in svg.find("path").get("d")[1:].split()], float).T
    ranges_m = axis_of(svg, "Range (m)", "x")(x)
    top = np.where(ranges_m > beyond_m, y, np.inf).argmin()
    return ranges_m[top], y[top]


@pytest.fixture(scope="module")
def survey():
    return scan(raw_pings(60, 2000, [FISH, BLIP]), ping_rate=100)


@pytest.mark.parametrize("seed", range(4))
def test_each_channels_echo_is_drawn_at_its_range_and_ping(seed):
    rng = np.random.default_rng(seed)
    samples = int(rng.integers(600, 5000))
    places = rng.integers(300, samples - 100, 2)
    pings = np.stack([10**n * raw_pings(12, samples, [(3 + n, place, 30)]) for n, place in enumerate(places)])
    echograms, _ = pictures(scan(pings, channels=["low", "high"], first_range_m=0))
    assert [svg.get("aria-label") for svg in echograms] == ["Echogram: low", "Echogram: high"]
    for channel, svg in enumerate(echograms):
        shades, ranges_m, row_m = image_of(svg)
        shades[ranges_m < 250 * SAMPLE_M] = 0
        rows, columns = np.nonzero(shades == shades.max())
        assert set(columns) == {3 + channel}
        assert ranges_m[rows].mean() == pytest.approx(places[channel] * SAMPLE_M, abs=1.1 * row_m)


@pytest.mark.parametrize(("samples", "place"), [(1501, 400), (6000, 100), (6000, 3111), (9000, 8950)])
def test_the_cylinder_models_echogram_has_the_echo_at_its_range(samples, place):
    pings, _ = simulate_line(SurveyLine(Setup(), pings=8, ping_samples=samples, targets=0))
    pings[5, place] += 60 * pings.std()
    result = clutterlib.scan(clutterlib.from_array(pings, sample_rate=40e3, first_range_m=500), model="sonar")
    (svg,), _ = pictures(result)
    shades, ranges_m, row_m = image_of(svg)
    expected_m = 500 + place * SAMPLE_M
    assert np.median(ranges_m[shades[:, 5] == shades.max()]) == pytest.approx(expected_m, abs=1.1 * row_m)


def test_the_picture_of_a_cylinders_event_has_its_echo_at_its_range():
    pings, (seen,) = simulate_line(SurveyLine(Setup(), pings=8, ping_samples=6000, targets=1, tcr_db=10))
    result = clutterlib.scan(clutterlib.from_array(pings, sample_rate=40e3, first_range_m=500), model="sonar")
    ping = pings[round(result.excerpts["start_s"][0].as_py())]
    peak = seen.first_sample + np.abs(signal.hilbert(ping))[seen.first_sample : seen.stop_sample].argmax()
    assert peak_of_curve(pictures(result)[1][0])[0] == pytest.approx(500 + peak * SAMPLE_M, abs=0.06)


def test_the_colours_span_the_noise_and_the_seabed_but_not_the_transmit_pulse():
    (svg,), _ = pictures(scan(raw_pings(20, 2000, [(slice(None), 1500, 50)])))
    bar = svg.findall("image")[1]
    top = float(bar.get("y"))
    highest_db, lowest_db = axis_of(svg, "Level (dB)", "y")([top, top + float(bar.get("height"))])
    assert highest_db == pytest.approx(50, abs=2)
    assert -12 < lowest_db < 0
    assert {"unscored: transmit pulse", "unscored: filter's roll-off"} <= {text.text for text in svg.iter("text")}


def test_an_echo_in_a_ping_that_was_not_stored_is_still_drawn(monkeypatch):
    monkeypatch.setattr(echogram, "PIXELS", (480, 6))
    (svg,), _ = pictures(scan(raw_pings(60, 2000, [BLIP])))
    shades, ranges_m, row_m = image_of(svg)
    shades[ranges_m < 5] = 0
    row, ping = np.unravel_index(shades.argmax(), shades.shape)
    assert (ping, ranges_m[row]) == (41, pytest.approx(1203 * SAMPLE_M, abs=row_m))


def test_one_ping_is_a_curve_and_its_event_has_its_range():
    (svg,), (event, *_) = pictures(scan(raw_pings(1, 2000, [(0, 1203, 40)])))
    range_m, height = peak_of_curve(svg, beyond_m=5)
    assert svg.find("image") is None
    assert axis_of(svg, "Level (dB)", "y")(height) == pytest.approx(40, abs=1)
    assert (range_m, peak_of_curve(event)[0]) == pytest.approx([1203 * SAMPLE_M] * 2, abs=SAMPLE_M)


def test_an_echo_is_placed_within_its_gate_where_few_gates_are_scanned():
    recording = cut_into_gates(recording_of_pings(raw_pings(1, 2000, [(0, 1203, 40)])))
    scanned = Area((None,), range(145, 157), range(1))
    sonar = sensor_of(recording).summary(recording, [scanned])["sonar"]
    shades = np.frombuffer(sonar["echogram"], np.uint8)
    place = np.flatnonzero(shades == shades.max()).mean() + 0.5
    range_m = np.interp(place, (0, len(shades)), sonar["echogram_range_m"])
    assert range_m == pytest.approx(1203 * SAMPLE_M, abs=SAMPLE_M / 4)


def test_contacts_are_outlined_about_their_echoes_and_open_on_a_click(survey, browser, tmp_path):
    page = browser.new_page(viewport={"width": 1400, "height": 1200})
    faults = []
    page.on("pageerror", faults.append)
    page.goto(write_report(linked(tmp_path, survey).path).report.as_uri())
    image = page.locator(".echogram image").first.bounding_box()
    for number, (start, stop), sample in ((1, (10, 30), FISH[1]), (2, (41, 42), BLIP[1])):
        box = page.locator(f'.echo[data-track="{number}"] .line').bounding_box()
        left, right = (image["x"] + image["width"] * ping / 60 for ping in (start, stop))
        y = image["y"] + image["height"] * sample / 2000
        gaps = (left - box["x"], box["x"] + box["width"] - right, y - box["y"], box["y"] + box["height"] - y)
        assert all(4 < gap < 12 for gap in gaps), gaps
        page.mouse.click((left + right) / 2, y)
        assert page.inner_text(".evidence figcaption").startswith(f"Contact {number}:")
    assert re.search(r"0\.41.0\.42 s.*22\.5[56]", page.inner_text('tr[data-contact="2"]'))
    assert faults == []
    page.close()


def test_the_terminal_is_as_precise_as_the_gates_and_the_pings(survey, tmp_path, capsys):
    overview = write_report(linked(tmp_path, survey).path)
    show_contacts(tmp_path, overview.recordings)
    show_events("", overview.events[:2])
    said = capsys.readouterr().out
    assert len(re.findall(r"13\.(29|30) +0\.10-0\.30", said)) == len(re.findall(r"22\.5[56] +0\.41-0\.42", said)) == 2
    assert "Doppler" not in said


def test_a_school_is_given_with_its_span_in_80_columns(tmp_path, capsys):
    school = [(0, sample, 30) for sample in range(1000, 1200, 7)]
    folder = linked(tmp_path, scan(raw_pings(1, 4000, school)))
    show_contacts(tmp_path, folder.recordings())
    said = capsys.readouterr().out
    span = re.search(r"([\d.]+)-([\d.]+) +ping 0", said).groups()
    assert [*map(float, span)] == pytest.approx([1000 * SAMPLE_M, 1200 * SAMPLE_M], abs=0.6)
    assert max(map(len, said.splitlines())) <= 80


def test_blind_zones_are_named_but_only_faults_are_caveats(survey, capsys):
    pings = raw_pings(8, 600, [])
    pings[3, 400] = np.nan
    rows = [row | {"error": None, "notes": []} for row in (survey.summary, scan(pings, name="torn").summary)]
    assert [(one.kind, one.cause, one.recordings) for one in count_caveats(rows)] == [
        (PARTLY_UNSCORED, "NaN samples", ["torn"])
    ]
    show_recording(rows[0])
    said = capsys.readouterr().out
    assert "Unscored by design: transmit pulse, 0.00 to" in said
    assert "Left unscored" not in said


def test_a_contact_of_one_ping_is_exported_whole_and_compared(survey, tmp_path):
    first = linked(tmp_path / "first", survey).path
    second = linked(tmp_path / "second", scan(raw_pings(60, 2000, [FISH], seed=1), ping_rate=100)).path
    export_contacts(first, file := Path(tmp_path, "contacts.csv"), 0.01)
    _, blip = csv.DictReader(file.read_text().splitlines())
    assert (blip["motion"], blip["range_rate_mps"]) == ("", "")
    assert float(blip["start_range_m"]) == pytest.approx(1203 * SAMPLE_M, abs=SAMPLE_M / 2)
    assert compare_scans(first, first).first.kept == 2
    fates = compare_scans(first, second).first
    assert (fates.kept, fates.missed["start_s"].to_pylist()) == (1, [pytest.approx(0.41)])


def test_both_sonar_models_are_compared_as_finding_the_same_cylinders(tmp_path):
    pings, _ = simulate_line(SurveyLine(Setup(), pings=48, ping_samples=9000, targets=2, tcr_db=5))
    recording = clutterlib.from_array(pings, sample_rate=40e3)
    folders = []
    for model in ("sonar", "echo"):
        result = clutterlib.scan(recording, model=model)
        result.summary["files"] = [{"bytes": 1}]
        folders.append(linked(tmp_path / model, result, model).path)
    comparison = compare_scans(*folders)
    assert (comparison.first.kept, len(comparison.first.missed), len(comparison.second.missed)) == (2, 0, 0)
