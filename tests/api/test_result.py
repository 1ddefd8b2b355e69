import pickle

import numpy as np
import pytest
import xarray as xr

import clutterlib
from tests.api.comparing import assert_same, never_scoring
from tests.helpers import noise, recording_of, tone


def test_other_thresholds_are_those_of_a_new_scan_and_score_nothing(case):
    recording, result, options = case
    fresh = clutterlib.scan(recording, **options, pfa=2e-2, integrate=4)
    with never_scoring():
        other = result.rethreshold(pfa=2e-2).rethreshold(integrate=4)
        assert_same(other, fresh)
        assert_same(other.rethreshold(pfa=result.pfa, integrate=result.integrate), result)
    assert other.summary == fresh.summary
    assert other.summary["detections"] != result.summary["detections"]


@pytest.mark.parametrize("model", ["radar", "sonar", "echo"])
def test_other_thresholds_keep_the_reference(model, radar, line):
    if model == "radar":
        recording = radar.recording.sel(time=slice(0, 6), pol="HH")
        reference = recording_of(noise(1, 4, 12_000))
    else:
        recording, reference = line, clutterlib.simulate_sonar(seed=3, pings=48, samples=4000, targets=0)
    result = clutterlib.scan(recording, model=model, reference=reference)
    fresh = clutterlib.scan(recording, model=model, reference=reference, pfa=2e-2, integrate=1)
    assert "reference" in fresh.scores["threshold_source"].to_pylist()
    assert_same(result.rethreshold(pfa=2e-2, integrate=1), fresh)
    returned = pickle.loads(pickle.dumps(result))  # as from a pool of processes
    assert returned.rethreshold(pfa=2e-2, integrate=1).scores == fresh.scores
    if model == "radar":
        with pytest.raises(clutterlib.UsageError, match="too short to be a reference"):
            result.rethreshold(integrate=60)


def test_samples_that_were_written_over_are_not_measured():
    iq = noise(0, 8, 5000)
    iq[3] += 2 * tone(30, 5000)
    result = clutterlib.scan(recording_of(iq))
    iq[:] = noise(1, 8, 5000) + 2 * tone(-90, 5000)
    other = result.rethreshold(pfa=1e-4)
    assert other.events["doppler_hz"][0].as_py() == pytest.approx(30, abs=2)
    assert any("could not be read" in note for note in other.summary["notes"])


def test_its_xarray_holds_the_table_of_scores(case, tmp_path):
    dataset = case.result.to_xarray()
    table = case.result.scores.to_pandas().fillna({"pol": ""}).rename(columns={"time_s": "time"})
    at_rows = dataset.sel({name: xr.DataArray(table[name]) for name in ("pol", "cell", "time")})
    for name in ("score", "score_integrated", "threshold", "power_db", "detected", "range_m"):
        assert np.array_equal(at_rows[name], table[name])
    assert dataset.score.count() == len(table)
    dataset.to_netcdf(tmp_path / "scores.nc", engine="netcdf4")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "scores.nc"), dataset)


@pytest.mark.parametrize("seed", range(3))
def test_a_selection_holds_what_xarray_selects(case, seed):
    rng = np.random.default_rng(seed)
    whole = case.result.to_xarray()
    labels = {name: slice(*np.sort(rng.choice(whole[name], 2))) for name in ("time", "cell")}
    part = case.result.sel(**labels)
    xr.testing.assert_identical(part.to_xarray(), whole.sel(**labels))
    by_range = slice(*whole.range_m.sel(cell=labels["cell"]).values[[0, -1]])
    assert case.result.sel(time=labels["time"], range_m=by_range).scores == part.scores


def test_a_selection_keeps_the_objects_that_touch_it(radar):
    (target,) = {label.cell for label in radar.recording.truth.labels if label.label == "target"}
    at_target = radar.result.sel(cell=target, time=slice(8, 10), pol="VV")
    assert at_target.contacts["cell"].to_pylist() == [target]
    assert set(at_target.scores["pol"].to_pylist()) == {"VV"}
    assert at_target.events["cell"].to_pylist() == [target]
    assert at_target.excerpts["rank"].to_pylist() == at_target.events["rank"].to_pylist()
    assert 2 <= len(at_target.tracks) <= 3
    assert np.all(np.abs(at_target.plots["time_s"].to_numpy() - 9) <= 1)
    elsewhere = radar.result.sel(cell=(target + 5) % 10)
    assert (len(elsewhere.contacts), elsewhere.contacts.schema) == (0, radar.result.contacts.schema)
    with pytest.raises(clutterlib.UsageError, match="no window lies in time 30 to the end"):
        radar.result.sel(time=slice(30, None))


def test_performance_counts_the_selected_windows(radar):
    part = radar.result.rethreshold(pfa=0.05, integrate=0).sel(time=slice(0, 10), pol="HH")
    dataset = part.to_xarray()
    (row,) = part.performance.to_pylist()
    assert row["pd"] == pytest.approx(dataset.detected.where(dataset.is_target).mean())
    assert row["pfa_realised"] == pytest.approx(dataset.detected.where(dataset.is_clutter).mean())
    assert 0.01 < row["pfa_realised"] < 0.1
