import numpy as np
import pytest
import torch
from scipy.io import loadmat

from clutterlib.sensors.radar.corrections import repair
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.survey_json import block_from_json, block_to_json
from clutterlib.simulate.radar.receiver import Fault, add_faults
from tests.helpers import corrected, noise, recording_of, scene_iq, tone

PULSES = 32_000
TIME_S = np.arange(PULSES) / 1000
DC = 136 + 137j


def error_db(iq, truth):
    return 10 * np.log10(np.mean(np.abs(iq - truth) ** 2))


@pytest.mark.parametrize("cells", [1, 8])
def test_dc_drift_hum_and_imbalance_all_come_out(cells):
    echo = noise(0, cells, PULSES)
    phase = np.radians(-6)
    skewed = 1.1 * (echo.real * np.cos(phase) + echo.imag * np.sin(phase)) + 1j * echo.imag
    added = DC + 0.5 * np.sin(2 * np.pi * TIME_S / 25) + 0.4 * np.cos(2 * np.pi * 50.03 * TIME_S)
    surveyed, stretch = corrected(skewed + added)
    assert error_db(stretch.iq / np.sqrt(1.1), echo) < -27
    assert surveyed.blocks[0].gain == pytest.approx(1.1, abs=0.015)
    assert surveyed.blocks[0].sine == pytest.approx(np.sin(phase), abs=0.015)


def test_a_true_receiver_is_left_alone():
    surveyed, stretch = corrected(noise(1, 8, PULSES))
    (block,) = surveyed.blocks
    assert (block.gain, block.sine, [line.hz for line in block.lines]) == (1, 0, [0])
    assert stretch.interference.numpy().mean() < 2e-4


@pytest.mark.parametrize("hz", [0, 60])
def test_a_steady_target_stays_in_its_cell_and_reaches_no_other(hz):
    echo = noise(2, 8, PULSES)
    echo[2:5] += np.array([[5], [10], [5]]) * tone(hz, PULSES)
    assert error_db(corrected(echo + DC)[1].iq, echo) < -30


def test_land_in_most_cells_leaves_no_dc_in_the_sea():
    echo = noise(3, 14, PULSES)
    echo[:9] += 10 * noise(4, 9, 1) + 10
    assert np.abs(corrected(echo + DC)[1].iq[9:].mean(axis=1)).max() < 0.03


def test_faint_counts_beside_land_keep_their_dc():
    echo = np.round(0.8 * noise(5, 14, PULSES) + 136.4 + 137.2j)
    echo[:4] += np.round(40 * noise(6, 4, 1) + 6 * noise(7, 4, PULSES))
    assert np.abs(corrected(echo)[1].iq[4:].mean(axis=1)).max() < 0.02


@pytest.mark.parametrize("hz", [60, -50.013, 100.02, 299.9])
def test_a_boat_at_a_mains_frequency_is_not_hum_in_one_cell(hz):
    echo = noise(8, 1, PULSES) + 10 * tone(hz, PULSES)
    assert error_db(corrected(echo + DC)[1].iq, echo) < -20


def test_a_spike_leaves_no_line_in_the_quiet_around_it():
    echo = noise(9, 1, PULSES)
    echo[0, 16_000:16_500] += 100 * np.hanning(500)
    assert np.abs(corrected(echo + DC)[1].iq[0, 13_000:15_500].mean()) < 0.1


def test_gaps_are_bridged_along_a_fast_doppler():
    echo, missing = tone(400, 2000)[None], np.zeros((1, 2000), bool)
    missing[0, [100, 500, 501, 502, *range(900, 920)]] = True
    parts = torch.tensor(np.stack([echo.real, echo.imag]) * ~missing)
    repair.fill(parts, torch.tensor(missing), 1000)
    np.testing.assert_allclose(torch.complex(*parts).numpy(), echo, atol=1e-3)


def test_lost_and_interfered_pulses_are_found():
    raw = np.round(10 * noise(10, 4, PULSES)) + DC
    raw[:, 1000:1003] = 0
    raw[:, 5000] += 300j
    stretch = corrected(raw)[1]
    assert stretch.dropped[:, 1000:1003].all()
    assert stretch.dropped.sum() == 12
    assert stretch.interference[:, 5000].all()
    assert np.abs(stretch.iq).max() < 50


def test_zeros_in_counts_centred_on_zero_are_not_lost_pulses():
    raw = np.round(2 * noise(11, 4, PULSES))
    assert (raw == 0).mean() > 0.05
    assert not corrected(raw)[1].dropped.any()


def test_a_sample_is_the_same_in_whichever_stretch_it_is_read():
    rng = np.random.default_rng(12)
    raw = add_faults(rng, scene_iq(cells=5, pulses=70_000)[0], 1000, list(Fault))
    raw[1, 34_990:35_050], raw[2, 20_000:20_500], raw[3, 50_000:50_100] = 0, np.nan, 7
    surveyed, whole = corrected(raw)
    travelled = Survey([block_from_json(block_to_json(block)) for block in surveyed.blocks])
    for start in [0, 19_900, 20_510, 35_000, 50_060, 69_000, *rng.integers(69_000, size=10).tolist()]:
        pulses = slice(start, start + 1000)
        part = read_corrected(recording_of(raw), travelled, None, slice(1, 4), pulses)
        np.testing.assert_allclose(part.iq, whole.iq[1:4, pulses], atol=1e-6)


@pytest.mark.parametrize("name", ["19980223_191919_antstep.mat", "19980226_215015_ANTSTEP.mat"])
@pytest.mark.parametrize("pol", ["hh", "vv", "hv"])
def test_imbalance_agrees_with_mcmasters_on_real_grimsby_cells(samples, name, pol):
    saved = loadmat(samples / name, squeeze_me=True)
    beta, i, q = np.radians(saved[f"inbal{pol}"]), saved[f"I{pol}"], saved[f"Q{pol}"]
    (mean_i, mean_q), (std_i, std_q) = saved[f"meanIQ{pol}"], saved[f"stdIQ{pol}"]
    counts = (i * np.cos(beta) + q * np.sin(beta)) * std_i + mean_i + 1j * (q * std_q + mean_q)
    blocks = corrected(counts.round()[None])[0].blocks
    assert np.mean([block.sine for block in blocks]) == pytest.approx(np.sin(beta), abs=0.02)
    assert np.mean([block.gain for block in blocks]) == pytest.approx(std_i / std_q, abs=0.02)
