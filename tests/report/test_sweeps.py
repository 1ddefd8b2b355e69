"""Sweeps in the report, on the terminal, in the notebook and as an upload."""

import json
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect

import clutterlib
from benchmarks.samples import samples_folder
from clutterlib import UsageError
from clutterlib.cli.contact_tables import show_contacts
from clutterlib.detectors.bundle import load_bundle
from clutterlib.report.pages import write_report
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.sweeps.pictures import MOST_FRAMES, Frame, frames_of
from clutterlib.service import answers
from clutterlib.service.config import Limits
from clutterlib.service.messages import DetectOptions, Upload
from clutterlib.service.models import Model
from clutterlib.service.replica import _BatchedDetector, score_together
from clutterlib.service.uploads import UploadReader
from clutterlib.service.wording import FOR_TENSORS
from clutterlib.simulate.sweeps.objects import Path, Vessel
from clutterlib.simulate.sweeps.radar import TurningRadar
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.simulate.sweeps.scene_file import write_scene
from clutterlib.simulate.sweeps.sea import Sea
from clutterlib.storage.scan_folder import CONTACTS, TRACKS, write_table
from tests.helpers import committed

BOAT = Vessel(Path(300, 400, speed_mps=8, course_deg=120), scr_db=25)
BUOY = Vessel(Path(-500, -200), scr_db=30)
RADAR = TurningRadar(beamwidth_deg=2, spokes=480, spokes_spread=0.01, cells=112)
SCENE = SweepScene(sweeps=10, radar=RADAR, sea=Sea(cnr_db=0), vessels=(BOAT, BUOY), platform=Path(0, 0, 4, 0))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    write_scene(SCENE, path := tmp_path_factory.mktemp("sweeps") / "scene.h5")
    return path


@pytest.fixture(scope="module")
def result(file):
    return clutterlib.scan(clutterlib.open(file))


@pytest.fixture(scope="module")
def overview(file, result):
    folder = committed(file.parent / "out", load_bundle("sweeps"), result)
    write_table(folder.path / CONTACTS, result.contacts)
    write_table(folder.path / TRACKS, result.tracks)
    return write_report(folder.path)


def brightest_m(frame):
    """East + j north of the middle of the brightest pixels."""
    rows, columns = np.nonzero(frame.level > 0.9 * frame.level.max())
    pixel_m = 2 * frame.reach_m / len(frame.level)
    from_corner = (columns.mean() + 0.5 - 1j * (rows.mean() + 0.5)) * pixel_m
    return complex(frame.east_m - frame.reach_m, frame.north_m + frame.reach_m) + from_corner


@pytest.mark.parametrize("sense", [1, -1])
def test_a_long_recording_keeps_few_frames_with_north_up(sense):
    video = np.zeros((100, 180, 50), np.uint8)
    video[:, 30, 39] = 1
    axes = {
        "azimuth_deg": sense * np.arange(0, 360, 2) % 360,
        "time_s": np.arange(100),
        "range_m": 10 * np.arange(1, 51),
    }
    frames = frames_of(clutterlib.from_sweeps(video, **axes), None, (0, 100), side=200)
    assert len(frames) == MOST_FRAMES
    assert (frames[0].time_s, frames[-1].time_s) == pytest.approx((0.5, 99.5), abs=0.02)
    assert brightest_m(frames[5]) == pytest.approx(400j * np.exp(-1j * np.radians(60 * sense)), abs=8)


def test_frames_follow_a_platform_that_moves():
    scene = SweepScene(sweeps=4, radar=RADAR, sea=Sea(cnr_db=-10), vessels=(BUOY,), platform=Path(0, 0, 12, 45, 2))
    for frame in frames_of(scene.recording(), None, (0, 10)):
        assert brightest_m(frame) == pytest.approx(-500 - 200j, abs=20)


def test_the_terminal_gives_speed_and_course_in_80_columns(overview, capsys):
    show_contacts(overview.report.parent, overview.recordings)
    lines = capsys.readouterr().out.splitlines()
    speed, course = next(line for line in lines if "moving" in line and "< 1e-6" in line).split()[5:7]
    assert lines[1].split()[:7] == ["contact", "motion", "range", "bearing", "time", "speed", "course"]
    assert (float(speed), int(course)) == pytest.approx((8, 120), rel=0.1)
    assert max(map(len, lines)) <= 80


def test_the_pages_slider_moves_the_boat_and_the_video(overview, browser):
    page = browser.new_page()
    errors = []
    page.on("pageerror", errors.append)
    page.goto(overview.report.as_uri())
    pane = page.locator(".scope .panels > svg").first
    assert "Doppler" not in page.inner_text("body")
    expect(page.locator("[data-mark]")).to_have_count(0)
    expect(page.locator(".listed tbody tr").first).to_contain_text("moving")

    def seen_at(step):
        page.locator(".scope input").fill(str(step))
        head = pane.locator(".chosen .head")
        return complex(*(float(head.get_attribute(name)) for name in ("cx", "cy"))), pane.locator("image").evaluate(
            "image => image.href.baseVal"
        )

    (first, early), (last, late) = seen_at(1), seen_at(8)
    assert np.degrees(np.arctan2((last - first).real, -(last - first).imag)) == pytest.approx(120, abs=8)
    assert early != late
    assert not errors


def test_a_selection_keeps_its_spokes_times_and_video(file):
    whole = clutterlib.open(file)
    spokes, video = whole.sweeps.read_spokes(slice(None)), whole.read_parts(None, slice(None), slice(None))[0]
    part = whole.sel(time=slice(5, 15), range_m=slice(300, 600))
    array, chosen = part.to_xarray(), (spokes.time_s >= 5) & (spokes.time_s <= 15)
    np.testing.assert_array_equal(array.values[0], video[chosen, 32:73].T)
    np.testing.assert_array_equal(array.azimuth_deg, spokes.azimuth_deg[chosen])
    np.testing.assert_array_equal(part.read().real, array.values[0])
    assert part.sweeps.read_spokes(slice(1)).time_s == [0]
    assert "spokes" in repr(part)
    assert "simulated: 2 objects" in part._repr_html_()
    scores = clutterlib.scan(part).to_xarray()
    assert scores.range_m[[0, -1]].values == pytest.approx([300, 600], abs=20)
    assert scores.time[[0, -1]].values == pytest.approx([5, 15], abs=0.1)


def test_scores_peak_at_the_buoys_bearing(result):
    scores = result.to_xarray().score.where(lambda own: own.sweep == 0, drop=True)[0]
    cell, sector = np.unravel_index(np.argsort(-np.nan_to_num(scores.values), axis=None)[:4], scores.shape)
    assert np.abs(scores.azimuth_deg.values[sector] - 248).min() < 4
    assert np.abs(scores.range_m.values[cell] - 540).min() < 30
    assert "course_deg" in result._repr_html_()


def test_the_plot_draws_the_boat_where_it_was(result):
    ax = Figure().add_subplot()
    assert clutterlib.plot_plan_position(result, time=15, ax=ax) is ax
    ends = [complex(*line.get_xydata()[-1]) for line in ax.lines if line.get_label().startswith("contact")]
    assert min(abs(end - BOAT.path.at(np.array(15))) for end in ends) < 25
    assert len(result.summary["frames"]) == 10
    assert Frame(**result.summary["frames"][-1]).north_m == pytest.approx(4 * 23.75, abs=3)


def test_calls_that_mean_nothing_for_sweeps_are_refused(file, result, scene_file, clutter):
    for data in (clutterlib.open(file), result):
        for plot in (clutterlib.plot_range_time, clutterlib.plot_scalogram):
            with pytest.raises(UsageError, match="Use plot_plan_position"):
                plot(data)
    with pytest.raises(UsageError, match="only sweeps"):
        clutterlib.plot_plan_position(clutterlib.open(scene_file))
    with pytest.raises(UsageError, match="no sweep at time=99"):
        clutterlib.plot_plan_position(result, time=99)
    with pytest.raises(UsageError, match="no Pd"):
        clutterlib.plot_roc(result)
    for call in (clutterlib.train, clutterlib.evaluate):
        with pytest.raises(UsageError, match="neither trained on nor evaluated"):
            call(data=file)
    assert "several turns" in clutter("export", "--model", "sweeps", "--out", "a.onnx")[2]
    assert "10.0 of 2.49 s, clockwise" in clutter("info", str(file))[1]


def uploaded(paths):
    files = [Upload.sent_as(path.name, path.read_bytes()) for path in paths]
    return files, UploadReader(Limits()).read(files, {}, DetectOptions(), None, threading.Event())


def test_an_upload_gives_the_librarys_contacts(file, result):
    files, recording = uploaded([file])
    model = Model.load("sweeps", "sweeps", "cpu")
    batched = _BatchedDetector(model.detector, lambda tile: score_together([(model.detector, tile)])[0])
    asked = files, {}, DetectOptions(pictures=True), FOR_TENSORS
    answer = answers.detect(for_model(recording, "sweeps", None), *asked, model, batched, Limits(), print)
    reply = json.loads(answer.body)
    assert [contact["speed_mps"] for contact in reply["contacts"]] == pytest.approx(
        result.contacts["speed_mps"].to_pylist()
    )
    assert reply["plan_position"].count("<image") == 10


def test_uploaded_wamos_files_make_one_recording():
    if not (folder := samples_folder("sweeps")):
        pytest.skip("CLUTTERLIB_SAMPLES is not set, so there are no real sweeps")
    assert uploaded(folder.glob("*.pol.zst"))[1].pulses == clutterlib.open(folder).pulses
