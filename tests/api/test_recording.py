import gc
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import xarray as xr

import clutterlib
from tests.helpers import column, noise


def counting(recording, reads):
    def read_parts(*place):
        parts = recording.read_parts(*place)
        reads.append(parts[0].size)
        return parts

    return replace(recording, read_parts=read_parts)


@pytest.mark.parametrize("seed", range(5))
def test_a_selection_holds_what_xarray_selects(radar, seed):
    rng = np.random.default_rng(seed)
    whole = radar.recording.to_xarray()
    part = radar.recording
    expected = whole
    for low, high in ((0, 20), (8, 12)):  # and so does a selection of a selection
        labels = {
            "time": slice(rng.uniform(low, 9), rng.uniform(11, high)),
            "cell": slice(rng.integers(0, 5), rng.integers(5, 12)),
        }
        part = part.sel(**labels, pol="vv")
        expected = expected.sel(**labels, pol=["VV"])
    xr.testing.assert_identical(part.to_xarray(), expected)
    assert np.array_equal(part.read(), expected[0])
    assert np.array_equal(part.range_m, expected.range_m)
    assert np.array_equal(part.read(cells=slice(1, None), pulses=slice(-9, None, 2)), expected[0, 1:, -9::2])


def test_its_xarray_has_the_samples_with_true_coordinates_and_units(tmp_path):
    iq = noise(0, 3000, 4)
    began = datetime(2024, 5, 1, 12, tzinfo=UTC)
    recording = replace(clutterlib.from_array(iq, prf=500), range_m=np.array([90.0, 60, 30, 0]), start_utc=began)
    part = recording.sel(time=slice(2, 3), range_m=slice(20, 70))
    array = part.to_xarray()
    assert np.allclose(array.isel(pol=0).T, iq[1000:1501, 1:3])
    assert (array.cell.values.tolist(), array.time.values[[0, -1]].tolist()) == ([1, 2], [2, 3])
    assert (array.time.units, array.range_m.units) == ("s", "m")
    assert array.utc[0] == np.datetime64("2024-05-01T12:00:02")
    assert part.start_utc == began + timedelta(seconds=2)
    assert np.allclose(array[0, ::-1, 7::100], iq[1007:1501:100, 2:0:-1].T)


def test_nothing_is_read_until_it_is_used(radar):
    recording = counting(radar.recording, reads := [])
    array = recording.sel(time=slice(5, None)).to_xarray().sel(pol="HH", cell=3, time=slice(6, 7))
    repr(recording), recording._repr_html_()
    assert sum(reads) < 10
    assert array.values.shape == (1001,)
    assert sum(reads) < 1011


def test_a_sonars_selection_keeps_its_ranges(line):
    whole = line.to_xarray()
    near, far = whole.range_m.values[[500, 1500]]
    part = line.sel(time=slice(10, 19), range_m=slice(near, far))
    assert np.array_equal(part.read_pings(), line.read_pings()[10:20, 500:1501])
    xr.testing.assert_allclose(part.to_xarray(), whole.isel(time=slice(10, 20), sample=slice(500, 1501)))
    assert whole.time.units == "ping"


def test_a_sonars_channel_is_selected_with_its_own_band():
    pings = noise(0, 2, 8, 2000)
    both = clutterlib.from_array(pings, sample_rate=2e4, carrier=[38e3, 120e3], channels=["low", "High"])
    high = both.sel(pol="high")
    assert high.carrier == pytest.approx(120e3, rel=0.02)
    assert np.allclose(high.read_pings(), pings[1])
    assert clutterlib.scan(high).summary["pols"] == ["High"]


def test_a_selection_scans_with_the_times_cells_ranges_and_truth_of_the_whole(case):
    recording, whole, options = case
    cells = slice(2, 7)
    time = slice(0.25 * recording.duration_s, 0.9 * recording.duration_s)
    part = clutterlib.scan(recording.sel(time=time, cell=cells), **options)
    last_start = part.scores["time_s"].to_numpy().max()
    same = whole.sel(time=slice(time.start, last_start), cell=cells)
    assert time.stop - 1.5 < last_start <= time.stop
    for name in ("cell", "time_s", "range_m"):
        assert np.array_equal(column(part, name), column(same, name))
    assert np.corrcoef(column(part, "power_db"), column(same, "power_db"))[0, 1] > 0.999
    if options.get("model") != "echo":  # whose background comes from the scanned pings
        assert np.allclose(column(part, "score"), column(same, "score"), atol=1e-3)
    assert part.summary["truth"] == whole.summary["truth"]


def test_a_selection_is_a_reference_of_its_own_samples_alone(radar):
    clutter = clutterlib.from_array(noise(1, 16_000, 6), prf=1000)
    part = clutter.sel(time=slice(4, None), cell=slice(1, 4))
    copy = clutterlib.from_array(part.read().T, prf=1000)
    short = radar.recording.sel(time=slice(0, 3), cell=slice(0, 1), pol="HH")
    one, other = (clutterlib.scan(short, reference=reference) for reference in (part, copy))
    assert np.array_equal(column(one, "threshold"), column(other, "threshold"))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"time": slice(30, 40)}, "nothing was recorded at time 30 to 40"),
        ({"time": 3}, "not a span"),
        ({"time": slice(-5, None)}, "from 0 up"),
        ({"time": slice(0, 9, 2)}, "no step"),
        ({"cell": slice(5, 2)}, "ends before it starts"),
        ({"cell": 10}, "its cells are 0 to 9"),
        ({"range_m": slice(0, 1)}, "no cell lies in range_m 0 to 1"),
        ({"pol": "XX"}, "only HH, HV, VH, VV"),
    ],
)
def test_a_wrong_selection_is_refused(radar, labels, message):
    with pytest.raises(clutterlib.UsageError, match=message):
        radar.recording.sel(**labels)


def test_a_summary_escapes_the_users_text():
    recording = clutterlib.from_array(noise(0, 2000, 2), prf=1000, name="<script>a</script>")
    recording = replace(recording, details={"<i>": "<b>"}, notes=("<u>",))
    for shown in (recording, clutterlib.scan(recording)):
        html = shown._repr_html_()
        assert "&lt;script&gt;a" in html
        assert not any(tag in html for tag in ("<script", "<i>", "<b>", "<u>"))
        assert len(repr(shown)) < 100


def test_a_simulated_file_lasts_as_long_as_any_part_of_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    part = clutterlib.simulate_radar(seconds=1, cells=3, fault="hum").sel(cell=1)
    gc.collect()
    assert part.read().shape == (1, 1000)
    del part
    gc.collect()
    assert not list(tmp_path.iterdir())
