import io
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

import clutterlib
from tests.helpers import noise, recording_of, tone


@pytest.fixture
def ax():
    return Figure().add_subplot()


def brightest(ax):
    """The x and y of the image's highest pixel."""
    mesh = ax.collections[0]
    values = mesh.get_array()
    row, column = np.unravel_index(values.argmax(), values.shape)
    return mesh.get_coordinates()[row : row + 2, column : column + 2].mean(axis=(0, 1)).tolist()


def test_each_plot_draws_on_the_given_axes_and_changes_nothing_else(case):
    def state():
        return dict.copy(matplotlib.rcParams), "matplotlib.pyplot" in sys.modules

    before = state()
    recording, result, _ = case
    figure = Figure(figsize=(6, 4), dpi=40)
    plots = [
        (clutterlib.plot_range_time, recording),
        (clutterlib.plot_range_time, result),
        (clutterlib.plot_scalogram, recording.sel(cell=2, time=slice(0, 3))),
        (clutterlib.plot_scalogram, result),
        (clutterlib.plot_track, result),
        (clutterlib.plot_roc, result),
    ]
    for (plot, data), ax in zip(plots, figure.subplots(2, 3).flat, strict=True):
        assert plot(data, ax=ax) is ax
        assert all([ax.has_data(), ax.get_xlabel(), ax.get_ylabel()])
    assert state() == before


def test_a_radars_map_shows_an_echo_at_its_time_and_cell(ax):
    iq = noise(0, 6, 8000) + 50  # the receiver's DC
    iq[4, 5000:5400] += 9 * tone(40, 400)
    iq[:, 50::100] = np.nan  # lost pulses
    recording = recording_of(iq, name=r"$\frac$")
    clutterlib.plot_range_time(recording.sel(time=slice(3, None), cell=slice(2, None)), ax=ax)
    assert brightest(ax) == pytest.approx([5.2, 4], abs=0.2)
    assert ax.collections[0].get_array().min() == pytest.approx(0, abs=1.5)
    ax.figure.savefig(io.BytesIO(), dpi=20)  # the name is no formula


def test_a_results_map_marks_each_detection(radar, ax):
    part = radar.result.sel(time=slice(4, 12), pol="VV")
    clutterlib.plot_range_time(part, quantity="score", ax=ax)
    detected = part.scores.to_pandas().query("detected")
    assert np.allclose(ax.collections[1].get_offsets(), np.c_[detected["time_s"] + 0.256, detected["range_m"]])
    assert np.array_equal(ax.collections[0].get_array(), part.to_xarray().score[0])
    assert [text.get_text() for text in ax.texts] == ["1"]


def test_a_sonars_echo_is_drawn_at_its_ping_range_and_frequency():
    rate = 1e5
    pings = np.random.default_rng(0).normal(size=(12, 4000))
    pings[7, 2000:2100] += 40 * np.hanning(100) * tone(17e3, 100, rate).real
    recording = clutterlib.from_array(pings, sample_rate=rate, first_range_m=10).sel(time=slice(2, None))
    range_m = 10 + 2050 / rate * 750
    result = clutterlib.scan(recording, model="echo")
    for data in (recording.sel(range_m=slice(20, 30)), result):
        ax = clutterlib.plot_range_time(data, ax=Figure().add_subplot())
        assert brightest(ax) == pytest.approx([7, range_m], abs=0.1)
        assert ax.yaxis_inverted()
    ax = clutterlib.plot_scalogram(recording.sel(range_m=slice(20, 30)), ping=7, ax=Figure().add_subplot())
    assert brightest(ax) == pytest.approx([range_m, 17], abs=0.6)
    ax = clutterlib.plot_scalogram(result, ax=Figure().add_subplot())
    assert brightest(ax) == pytest.approx([range_m, 17], abs=0.6)


@pytest.mark.parametrize("hz", [-100, 15])
def test_a_scalogram_shows_a_line_at_its_doppler_and_time(hz, ax):
    iq = noise(0, 3, 12_000)
    iq[1, 7000:7600] += 5 * np.hanning(600) * tone(hz, 600)
    clutterlib.plot_scalogram(recording_of(iq).sel(time=slice(2, None)), cell=1, ax=ax)
    time_s, doppler_hz = brightest(ax)
    assert (time_s, doppler_hz) == (pytest.approx(7.3, abs=0.08), pytest.approx(hz, rel=0.08))


def test_a_track_is_its_rows(radar, ax):
    clutterlib.plot_track(radar.result, 1, y="doppler_hz", ax=ax)
    track = radar.result.tracks.to_pandas().query("contact == 1")
    assert np.allclose(ax.lines[0].get_xydata(), track[["time_s", "doppler_hz"]], equal_nan=True)


def test_the_roc_is_scikit_learns_and_passes_through_the_thresholds(radar, ax):
    result = radar.result.rethreshold(pfa=0.02, integrate=0).sel(pol="HH")
    curve, dot = clutterlib.plot_roc(result, ax=ax).lines
    dataset = result.to_xarray().isel(pol=0)
    is_known = (dataset.is_target | dataset.is_clutter).values
    pfa, pd, _ = roc_curve(dataset.is_target.values[is_known], (dataset.score - dataset.threshold).values[is_known])
    x, y = curve.get_data()
    is_top = np.append(np.diff(x) > 0, True)  # of a step
    assert np.allclose(y[is_top], pd[pfa.searchsorted(x[is_top] + 1e-9) - 1])
    (row,) = result.performance.to_pylist()
    assert dot.get_xydata()[0] == pytest.approx([row["pfa_realised"], row["pd"]])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda case: clutterlib.plot_roc(clutterlib.scan(recording_of(noise(0, 1, 999)))), "truth is not known"),
        (lambda case: clutterlib.plot_roc(case.result.sel(cell=0)), "its truth has no"),
        (lambda case: clutterlib.plot_roc(case.recording), "not a result"),
        (lambda case: clutterlib.plot_scalogram(case.recording), "Give cell=, from 0 to 9"),
        (lambda case: clutterlib.plot_scalogram(case.result, event=99), "only events 1"),
        (lambda case: clutterlib.plot_track(case.result, 99), "no contact 99"),
        (lambda case: clutterlib.plot_track(case.result, y="latitude"), "latitude: not known"),
        (lambda case: clutterlib.plot_range_time(case.recording, quantity="score"), "no such map"),
    ],
)
def test_what_cannot_be_drawn_is_refused(radar, draw, message):
    with pytest.raises(clutterlib.UsageError, match=message):
        draw(radar)
