import dataclasses

import numpy as np
import pyarrow.compute as pc
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import clutterlib
from benchmarks import real_data
from benchmarks.archives import sea
from benchmarks.samples import CLEAN_CLUTTER, TARGET, as_cells
from clutterlib import RecordingError, UsageError
from clutterlib.detectors.interface import Detector
from clutterlib.evaluation.performance import performance
from clutterlib.sensors.tile import WindowSpec
from clutterlib.sensors.truth import Truth
from clutterlib.simulate.radar.receiver import Fault, add_faults
from tests.helpers import column, noise, recording_of, scene_iq, scored, tone, write_ipix


def test_finds_a_simulated_target_in_every_polarisation(scene_file):
    recording = clutterlib.open(scene_file)
    result = clutterlib.scan(recording, pfa=1e-2)
    top = result.events.to_pylist()[0]
    (cell,) = (label.cell for label in recording.truth.labels if label.label == "target")
    assert (top["cell"], top["range_m"]) == (cell, 2574 + 15 * cell)
    assert top["expected_false"] < 0.01
    assert len(result.scores) == result.summary["windows"] == 4 * 10 * 153
    assert (column(result, "detected") == (column(result, "score_integrated") > column(result, "threshold"))).all()
    for figures in performance([result.scores], result.summary, recording.truth):
        assert figures["pd"] > 0.9
        assert figures["pfa_realised"] < 0.05


@pytest.mark.parametrize(("prf", "hz"), [(1000, -300), (500, 120), (1600, 40), (2000, 850)])
def test_an_event_has_its_time_and_doppler_at_any_pulse_rate(prf, hz):
    iq = noise(0, 20 * prf)
    iq[8 * prf : 12 * prf] += 3 * tone(hz, 4 * prf, prf)
    top = clutterlib.scan(recording_of(iq, prf), integrate=0).events.to_pylist()[0]
    assert (top["start_s"], top["end_s"]) == (pytest.approx(8, abs=0.6), pytest.approx(12, abs=0.6))
    assert (top["doppler_hz"], top["pol"], top["range_m"]) == (pytest.approx(hz, abs=2), None, None)


def test_tiling_changes_no_score_and_no_count(bundle):
    iq, _ = scene_iq(1, cells=5, pulses=12_000, faults=tuple(Fault))
    iq[2, 4000:4400] = np.nan
    whole, tiled = (scored(recording_of(iq), bundle.detector(), shape) for shape in (None, (2, 7)))
    score, _, _, long_score = whole.arrays()
    np.testing.assert_allclose(tiled.arrays()[0], score, atol=1e-4)
    np.testing.assert_allclose(tiled.arrays()[3], long_score, atol=1e-4)
    all_scored = np.isfinite(
        sliding_window_view(np.pad(score, ((0, 0), (0, 0), (0, 12)), constant_values=np.nan), 13, -1)
    )
    assert (np.isfinite(long_score) == all_scored.all(axis=-1)).all()
    assert (tiled.dropped, tiled.interference) == (whole.dropped, whole.interference)


@pytest.mark.parametrize("seconds", [0, 1, 2, 4])
def test_a_decision_rests_on_the_seconds_asked_and_no_others(seconds):
    iq, _ = scene_iq(4, cells=8, pulses=24_000, floating=0)
    with_boat = iq.copy()
    with_boat[3, 12_000:12_500] += 3 * iq.std() * tone(200, 500)
    plain, changed = (clutterlib.scan(recording_of(own), integrate=seconds) for own in (iq, with_boat))
    middle_s = column(plain, "time_s") + 0.256
    # The corrections see the boat too, which moves other scores a little.
    moved = np.abs(column(changed, "score_integrated") - column(plain, "score_integrated")) > 0.3
    moved_s = middle_s[moved & (column(plain, "cell") == 3)]
    reach_s = 0.25 + plain.summary["integrate_s"] / 2
    assert reach_s - 0.6 < 12.25 - moved_s.min() <= reach_s
    assert reach_s - 0.6 < moved_s.max() - 12.25 <= reach_s


def test_two_seconds_are_the_long_heads_score_and_more_are_its_mean():
    recording = recording_of(scene_iq(4, cells=1, pulses=12_000)[0])
    two, four = (clutterlib.scan(recording, integrate=seconds).scores.to_pandas() for seconds in (2, 4))
    np.testing.assert_allclose(two.score_integrated[6:-6], two.score_long[:-12], atol=1e-5)
    np.testing.assert_allclose(four.score_integrated[14:-13], four.score_long.rolling(16).mean().dropna(), atol=1e-5)


def test_a_detector_gets_the_neighbours_and_polarisations_that_it_declares(scene_file):
    class PowerOverNeighbours:
        has_long_head, device, score_heads = False, Detector.device, Detector.score_heads
        window, polarisations, neighbour_cells = WindowSpec(), ("HV", "VH"), 2
        kind, records, fewest_cells, needs_phase = "radar", None, 1, True

        def score(self, tile):
            power = self.window.at(tile.prf).cut(np.abs(tile.iq) ** 2).mean(axis=(0, -1))
            cells = range(len(power))[tile.cells_to_score]
            return np.array([power[cell] / power[max(cell - 2, 0) : cell + 3].mean(axis=0) for cell in cells])

    recording = clutterlib.open(scene_file)
    whole, tiled = (scored(recording, PowerOverNeighbours(), shape) for shape in (None, (3, 39)))
    assert whole.extent.channels == (("HV", "VH"),)
    np.testing.assert_allclose(tiled.arrays()[0], whole.arrays()[0], rtol=1e-5)


def test_bad_stretches_are_reported_unscored_and_move_no_threshold():
    clean, _ = scene_iq(2, cells=16, floating=0)
    iq = clean.copy()
    iq[1, 10_000:12_000], iq[4], iq[7, 20_000:] = np.nan, 0, 136 + 137j
    loud = 40 * (iq[10] - iq[10].mean()) + 136 + 137j
    iq[10] = loud.real.clip(0, 254).round() + 1j * loud.imag.clip(0, 254).round()
    iq[13, 5000:7000:4] = 0
    result, expected = (clutterlib.scan(recording_of(data), pfa=1e-2, integrate=0) for data in (iq, clean))
    reported = {(entry["reason"], entry["first_cell"]) for entry in result.summary["unscored_stretches"]}
    assert reported >= {
        ("NaN samples", 1),
        ("dead", 4),
        ("dead", 7),
        ("saturated", 10),
        ("too many lost pulses", 13),
    }
    cell, start_s = column(result, "cell"), column(result, "time_s")
    assert not np.isin(cell, [4, 10]).any()
    assert not ((cell == 1) & (start_s > 9.488) & (start_s < 12)).any()
    assert result.summary["windows"] + result.summary["unscored_windows"] == expected.summary["windows"]
    assert np.median(column(result, "threshold")) == pytest.approx(np.median(column(expected, "threshold")), abs=0.3)
    assert column(result, "detected").mean() < 0.02


def test_a_turning_antenna_is_unscored_but_north_and_a_glitch_are_not(tmp_path):
    adc = (np.random.default_rng(3).normal(136, 10, (12_000, 3, 4))).astype(np.uint8)
    azimuth = (359.9 + np.interp(np.arange(12_000), [0, 6000, 8000], [0, 0.3, 20])) % 360
    azimuth[3000:3003] = 180
    path = write_ipix(tmp_path / "a.cdf", adc, azimuth=azimuth, TX_polarization="H")
    (entry,) = clutterlib.scan(clutterlib.open(path), pol="hh").summary["unscored_stretches"]
    assert (entry["reason"], entry["first_cell"], entry["last_cell"]) == ("antenna turning", 0, 2)
    assert (entry["start_s"], entry["end_s"]) == (pytest.approx(5.65, abs=0.1), pytest.approx(8.35, abs=0.1))


def test_what_was_corrected_is_reported():
    iq, _ = scene_iq(4, floating=0, faults=tuple(Fault))
    (fixed,) = clutterlib.scan(recording_of(iq)).summary["corrections"]
    assert sorted(fixed["hum_hz"]) == pytest.approx([60, 180], abs=0.2)
    assert (fixed["dc_i"], fixed["dc_q"]) == pytest.approx((136.5, 137.2), abs=1)
    assert -8 < fixed["phase_error_deg"] < -2
    assert fixed["dropped_samples"] == pytest.approx((iq == 0).sum(), rel=0.01)
    assert fixed["interference_samples"] > 0.5 * iq.size / 200


def test_a_reference_sets_the_threshold_but_never_its_own():
    iq, _ = scene_iq(5, cells=4, floating=0)
    reference = recording_of(iq[3], name="clutter")
    result = clutterlib.scan(recording_of(iq[0]), pfa=0.05, integrate=0, reference=reference)
    itself = clutterlib.scan(reference, pfa=0.05, integrate=0, reference=reference)
    assert set(column(result, "threshold_source")) == {"reference"}
    assert np.mean(column(itself, "score") > column(result, "threshold")[0]) == pytest.approx(0.05, abs=0.005)
    assert set(column(itself, "threshold_source")) == {"model"}
    with pytest.raises(UsageError, match="too short to be a reference"):
        clutterlib.scan(reference, reference=recording_of(iq[0, :3000]))


def test_the_output_says_when_a_threshold_is_extrapolated():
    recording = recording_of(scene_iq(6, floating=0)[0])
    for pfa, extrapolated in ((1e-2, False), (1e-5, True)):
        assert set(column(clutterlib.scan(recording, pfa=pfa, integrate=0), "extrapolated")) == {extrapolated}


def test_the_truth_changes_no_result(scene_file):
    recording = clutterlib.open(scene_file)
    misled = dataclasses.replace(recording, truth=Truth("wrong", ()))
    assert clutterlib.scan(recording, pol="VV").scores == clutterlib.scan(misled, pol="VV").scores


@pytest.mark.parametrize("shape", [(1, 512), (2, 700), (40, 512), (300, 1500)])
def test_the_smallest_recordings_scan(shape):
    result = clutterlib.scan(recording_of(noise(7, *shape) + 5))
    assert len(result.scores) == shape[0] * ((shape[1] - 512) // 128 + 1)
    assert column(result, "detected").mean() < 0.01


@pytest.mark.parametrize(
    ("iq", "cause"),
    [
        (noise(8, 511), "too few pulses"),
        (noise(8, 2000, 14), "transpose"),
        (np.broadcast_to(1j, (2000, 10**8)), "the limit is 20,000,000"),
        (np.broadcast_to(1j, (1, 10**12)), "too long"),
        (np.full(2000, np.nan + 0j), "NaN"),
        (noise(8, 2000).real + 0j, "dead"),
    ],
)
def test_a_recording_with_nothing_to_score_says_why(iq, cause):
    with pytest.raises(RecordingError, match=cause):
        clutterlib.scan(recording_of(iq))


@pytest.mark.parametrize("options", [{"pfa": 0}, {"pfa": 5}, {"pfa": np.nan}, {"integrate": -1}, {"pol": "XX"}])
def test_a_wrong_setting_is_named(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        clutterlib.scan(recording_of(noise(9, 600)), **options)


def test_real_target_against_real_clutter(real):
    target, clutter = real(TARGET), real("ipix-30-cell14")
    pd, _ = real_data.pd_against(target, clutter)
    assert pd >= 0.65
    assert real_data.pd_against(target, clutter, integrate=4)[0] >= 0.97
    assert real_data.pd_against(1e-6 * target + 1, 1e6 * clutter)[0] == pytest.approx(pd, abs=0.01)
    alone = column(real_data.scan(target), "detected")
    assert len(alone) == 1021  # its moments at the converter's rail are scored too
    assert alone.mean() >= 0.5


@pytest.mark.parametrize("name", CLEAN_CLUTTER)
def test_real_clutter_keeps_the_rate_and_shows_a_boat(real, name):
    iq = real(name)
    assert column(real_data.scan(iq), "detected").mean() <= 0.03
    assert 0.003 <= column(real_data.scan(as_cells(iq, 8)), "detected").mean() <= 0.03
    for hz in (-450, -60, 15, 100):
        assert real_data.pd_against(iq + 10 * iq.std() * tone(hz, len(iq)), iq)[0] >= 0.95


def test_a_real_target_stays_on_top_under_every_fault(real):
    scene = as_cells(real("ipix-30-cell14"), 8)
    scene[3] = as_cells(real(TARGET), 8)[3]
    results = [
        real_data.scan(add_faults(np.random.default_rng(0), scene, 1000, faults)) for faults in ([], list(Fault))
    ]
    clean, faulty = (column(result, "detected")[column(result, "cell") == 3].mean() for result in results)
    assert faulty >= clean - 0.05
    assert [result.events["cell"][0].as_py() for result in results] == [3, 3]


@pytest.mark.parametrize(("cells", "scr_db"), [(5, 20), (6, 0)])
def test_a_target_in_half_the_cells_leaks_into_none_of_the_others(cells, scr_db):
    iq, labels = scene_iq(4, cells=cells, pulses=16_384, scr_db=scr_db)
    result = clutterlib.scan(recording_of(iq))
    assert result.events["cell"][0].as_py() == labels[0].cell
    assert column(result, "detected")[~np.isin(column(result, "cell"), [label.cell for label in labels])].mean() < 0.02


@pytest.mark.parametrize(("dc", "level"), [(128 + 128j, 1.0), (136.5 + 137.2j, 0.3), (0, 1e-3)])
def test_a_dead_cell_that_flickers_is_no_target(dc, level):
    iq, _ = scene_iq(2, cells=8, pulses=16_384, floating=0, sea="calm")
    iq[3] = np.round(dc + level * noise(10, 16_384), 0 if dc else 9)
    result = clutterlib.scan(recording_of(iq))
    assert 3 not in column(result, "cell")
    assert result.summary["unscored"] == "dead: 125 of 1,000 windows"


def test_saturated_cells_put_no_false_dc_into_the_few_healthy_ones():
    iq, _ = scene_iq(2, cells=8, pulses=16_384, floating=0)
    loud = 100 * (iq[:5] - iq.mean()) + iq.mean()
    iq[:5] = loud.real.clip(0, 254).round() + 1j * loud.imag.clip(0, 254).round()
    result = clutterlib.scan(recording_of(iq))
    assert result.summary["unscored"] == "saturated: 625 of 1,000 windows"
    assert column(result, "detected").mean() < 0.02


def test_hum_in_one_real_cell_is_no_target(real):
    iq = add_faults(np.random.default_rng(2), real("ipix-30-cell14")[None], 1000, [Fault.HUM])
    clean, humming = (column(real_data.scan(each), "detected").mean() for each in (real("ipix-30-cell14"), iq))
    assert humming <= clean + 0.003 < 0.03


def test_half_precision_keeps_pd_and_pfa(scene_file, monkeypatch):
    monkeypatch.setattr("clutterlib.detectors.network.half_type", lambda _: torch.bfloat16)  # on any CPU
    recording = clutterlib.open(scene_file)
    full, half = (clutterlib.scan(recording, pfa=1e-2, integrate=0, pol="HH", half=half) for half in (False, True))
    assert 0 < np.median(np.abs(column(full, "score") - column(half, "score"))) < 0.05
    assert np.mean(column(full, "detected") != column(half, "detected")) < 0.005


@pytest.mark.parametrize(
    ("prf", "carrier", "cause"),
    [(500, 35e9, "Nyquist velocity is 1.1 m/s, and theirs 4"), (5000, 94e9, "94 GHz, and theirs 3 to 16")],
)
def test_an_unlike_radar_gets_no_threshold_from_the_model(prf, carrier, cause):
    sea, other = (clutterlib.from_array(noise(seed, 40 * prf), prf=prf, carrier=carrier) for seed in (0, 1))
    with pytest.raises(RecordingError, match=f"{cause}.*--reference"):
        clutterlib.scan(sea)
    result = clutterlib.scan(sea, pfa=0.05, integrate=0, reference=other)
    assert column(result, "detected").mean() < 0.12
    assert cause in result.summary["notes"][0]


@pytest.mark.parametrize("pulses", [33_400, 41_000])
def test_the_scores_of_a_whole_survey_block_do_not_depend_on_the_recordings_length(pulses):
    iq = sea(2, 6, 50_000, faults=tuple(Fault))
    short, long = (clutterlib.scan(clutterlib.from_array(part, prf=1000)).scores for part in (iq[:pulses], iq))
    early = pc.field("time_s") < 32
    np.testing.assert_allclose(short.filter(early)["score"], long.filter(early)["score"], atol=1e-4)
    # The short last block is measured with the pulses before it, so its correction is as good.
    late = pc.field("time_s") <= pc.max(short["time_s"])
    assert np.mean(np.abs(short["score"].to_numpy() - long.filter(late)["score"].to_numpy())) < 0.05
