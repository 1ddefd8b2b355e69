"""The shipped model on seas that it was not trained on: boats, dirty references, calm seas and a guessed carrier."""

import numpy as np
import pytest
from scipy import signal

import clutterlib
from benchmarks.other_sea import CARRIER, PRF, WAVELENGTH_M, calm_sea, echo_at, noise, sea, share_detected, surge
from clutterlib import RecordingError
from clutterlib.detectors.bundle import load_bundle
from clutterlib.scanning.decide import DecisionNote
from clutterlib.scanning.plan import plan
from clutterlib.scanning.scan import scan_extent
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.pool import ModelPool
from tests.helpers import column


def recording(iq, carrier=CARRIER):
    return clutterlib.from_array(iq, prf=PRF, carrier=carrier)


def convincing(result):
    return [event for event in result.events.to_pylist() if event["expected_false"] < 0.01]


@pytest.mark.parametrize(
    ("speed_mps", "cell_m", "surge_m", "period_s"), [(15, 7.5, 0.1, 1.5), (24, 6, 0.4, 2), (6, 2, 0.2, 1.5)]
)
def test_a_fast_surging_boat_is_found_and_hides_no_buoy(speed_mps, cell_m, surge_m, period_s):
    iq, time_s = sea(1, 12, 28)
    buoy_m = 2 * cell_m + surge(time_s, 0.3, 6)
    boat_m = 27 * cell_m - speed_mps * time_s + surge(time_s, surge_m, period_s)
    iq += echo_at(buoy_m, -10, 28, cell_m)
    alone = clutterlib.scan(recording(iq))
    beyond_buoy = boat_m > 7 * cell_m
    result = clutterlib.scan(recording(iq + echo_at(boat_m, 15, 28, cell_m) * beyond_buoy[:, None]))
    assert share_detected(result, time_s, np.where(beyond_buoy, boat_m, -1e3), cell_m) >= 0.9
    assert share_detected(result, time_s, buoy_m, cell_m) >= share_detected(alone, time_s, buoy_m, cell_m) - 0.1
    assert any(event["last_cell"] - event["first_cell"] >= 15 for event in convincing(result))


@pytest.mark.parametrize("seed", range(4))
def test_a_fast_boat_is_one_event(seed):
    iq, time_s = sea(seed, 10, 28)
    iq += echo_at(162 - 24 * time_s + surge(time_s, 0.4, 2), 15, 28, cell_m=6)
    (boat,) = convincing(clutterlib.scan(recording(iq)))
    assert boat["last_cell"] - boat["first_cell"] >= 22


@pytest.mark.parametrize(("speed_mps", "cell_m"), [(3, 2), (-6, 2), (20, 7.5)])
def test_a_boat_that_is_soon_through_each_cell_has_its_own_doppler(speed_mps, cell_m):
    iq, time_s = sea(9, 12, 24)
    iq += echo_at(12 * cell_m - speed_mps * (time_s - 6), 15, 24, cell_m)
    (boat,) = convincing(clutterlib.scan(recording(iq)))
    aliased_hz = (2 * speed_mps / WAVELENGTH_M + PRF / 2) % PRF - PRF / 2
    assert boat["doppler_hz"] == pytest.approx(aliased_hz, abs=10)


@pytest.mark.parametrize("cause", ["the swell hides it", "pulses are lost"])
def test_a_boat_seen_in_pieces_sets_no_threshold(cause):
    iq, time_s = sea(10, 24, 10)
    boat_m = 2.8 * time_s
    is_seen = time_s % 5 < 2 if cause == "the swell hides it" else time_s % 2 < 1.93
    iq += echo_at(boat_m, 15, 10) * is_seen[:, None]
    if cause == "pulses are lost":
        iq[~is_seen] = np.nan
    assert share_detected(clutterlib.scan(recording(iq)), time_s, np.where(is_seen, boat_m, -1e3)) >= 0.9


def test_floats_that_come_and_go_in_most_cells_set_no_threshold():
    iq, time_s = sea(13, 40, 12)
    alone = np.median(column(clutterlib.scan(recording(iq)), "threshold"))
    for cell in (1, 5, 10):
        is_seen = (time_s + cell) % 4 < 1
        iq += echo_at(7.5 * cell + surge(time_s, 0.3, 5), -3, 12) * is_seen[:, None]
    assert np.median(column(clutterlib.scan(recording(iq)), "threshold")) < alone + 1


@pytest.mark.parametrize("sway_m", [0.1, 0.3])
def test_a_long_ship_that_sways_in_most_cells_is_found(sway_m):
    iq, time_s = sea(14, 24, 14)
    for cell in range(10):
        range_m = 7.5 * cell + surge(time_s, sway_m, 5) + surge(time_s, 0.03, 2.3)
        iq += echo_at(range_m, 15, 14) * np.exp(1j * cell**2)
    result = clutterlib.scan(recording(iq))
    assert result.scores.to_pandas().groupby("cell").detected.mean()[:10].min() > 0.9
    assert convincing(result)[0]["cell"] < 10


def test_floats_that_leave_no_cell_free_are_each_an_event():
    iq, time_s = sea(11, 16, 12)
    cells = [1, 4, 7, 10]
    iq += sum(echo_at(7.5 * cell + surge(time_s, 0.3, 4 + cell / 4), 15, 12) for cell in cells)
    result = clutterlib.scan(recording(iq))
    assert sorted(event["cell"] for event in convincing(result)) == cells
    assert set(column(result, "threshold_source")) == {"model"}


def test_the_models_threshold_says_where_it_cannot_tell_a_float_from_the_sea():
    iq = calm_sea(12, 10, 1, 5, 4)
    assert DecisionNote.COARSE_DOPPLER in clutterlib.scan(recording(iq, 1.3e9)).summary["notes"]
    assert DecisionNote.COARSE_DOPPLER not in clutterlib.scan(recording(iq, 3e9)).summary["notes"]


def test_a_float_and_the_boat_that_reaches_it_are_two_events():
    iq, time_s = sea(2, 30, 14)
    iq += echo_at(30 + surge(time_s, 0.3, 5), 0, 14) + echo_at(95 - 2.1 * time_s, 0, 14)
    afloat, boat = sorted(convincing(clutterlib.scan(recording(iq))), key=lambda event: event["first_cell"])
    assert afloat["cell"] == 4
    assert boat["last_cell"] >= 12


@pytest.mark.parametrize("intruder", ["land", "boat"])
def test_land_or_a_boat_in_the_reference_hides_no_target(intruder):
    iq, time_s = sea(3, 40, 10)
    iq, reference, time_s = iq[:20_000], iq[20_000:], time_s[:20_000]
    buoy_m = 45 + surge(time_s, 0.4, 6)
    scanned = recording(iq + echo_at(buoy_m, 0, 10))
    dirt = echo_at(0 * time_s, 20, 10) if intruder == "land" else echo_at(3.5 * time_s, 5, 10)
    result = clutterlib.scan(scanned, reference=recording(reference + dirt))
    assert set(column(result, "threshold_source")) == {"reference"}
    assert share_detected(result, time_s, buoy_m) >= 0.9
    assert [event["cell"] for event in convincing(result)] == [6]


def test_a_reference_that_is_all_target_is_refused():
    iq, time_s = sea(4, 40, 2)
    reference = iq[:, :1] + echo_at(surge(time_s, 0.4, 6), 15, 1)
    with pytest.raises(RecordingError, match=r"nearly all of the reference .* looks like a target"):
        clutterlib.scan(recording(iq[:, 1]), reference=recording(reference))


@pytest.mark.parametrize("over_noise_db", [20, 45, 120])
@pytest.mark.parametrize(("centre_hz", "width_hz"), [(-20, 6), (0, 7), (15, 8), (35, 15)])
def test_a_calm_sea_alone_keeps_the_rate(centre_hz, width_hz, over_noise_db):
    iq = calm_sea(5, 40, 1, centre_hz, width_hz, over_noise_db)
    for seconds in (0, 2):
        assert column(clutterlib.scan(recording(iq), pfa=1e-2, integrate=seconds), "detected").mean() <= 0.03


@pytest.mark.parametrize(("order", "corner_hz"), [(1, 10), (2, 40), (4, 80), (4, 200)])
def test_the_noise_of_an_ac_coupled_receiver_is_no_target(order, corner_hz):
    blocking = signal.butter(order, corner_hz, "high", fs=PRF, output="sos")
    iq = signal.sosfilt(blocking, noise(np.random.default_rng(6), 20_000, 1), axis=0)
    result = clutterlib.scan(recording(iq + 3 - 2j, carrier=24e9), pfa=1e-2)
    assert column(result, "detected").mean() <= 0.03
    assert not convincing(result)


@pytest.mark.parametrize(("cells", "centre_hz", "width_hz"), [(1, -4, 1), (3, 9, 1.5), (2, 20, 2)])
def test_a_guess_at_the_carrier_makes_no_convincing_event_of_a_narrow_sea(cells, centre_hz, width_hz):
    result = clutterlib.scan(recording(calm_sea(7, 30, cells, centre_hz, width_hz), carrier=None))
    assert not convincing(result)


def test_a_guess_at_the_carrier_is_named_where_it_decides_and_only_there():
    iq, time_s = sea(8, 20, 1)
    buoy = echo_at(surge(time_s, 0.3, 6), 10, 1)
    in_noise = buoy + noise(np.random.default_rng(8), len(time_s), 1)
    doubtful = clutterlib.scan(recording(in_noise, carrier=None))
    assert not convincing(doubtful)
    assert DecisionNote.NEEDS_CARRIER in doubtful.summary["notes"]
    for sure in (recording(in_noise), recording(iq + buoy, carrier=None)):
        result = clutterlib.scan(sure)
        assert convincing(result)
        assert DecisionNote.NEEDS_CARRIER not in result.summary["notes"]


def test_the_doubt_of_a_guessed_carrier_does_not_depend_on_how_many_excerpts_are_kept():
    iq, time_s = sea(8, 20, 1)
    scanned, bundle = recording(iq + echo_at(surge(time_s, 0.3, 6), 10, 1), carrier=None), load_bundle("radar")
    detector, settings = bundle.detector(), Settings(integrate=2.0, excerpts=0)
    extent = plan(scanned, detector, settings)
    result = scan_extent(scanned, extent, detector, ModelPool(bundle), settings)
    assert not len(result.excerpts)
    assert convincing(result)
    assert result.events["expected_false"] == clutterlib.scan(scanned).events["expected_false"]
