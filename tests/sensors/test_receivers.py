"""The corrections take out what the receiver added, and nothing else."""

import json

import numpy as np
import pytest
from scipy import signal
from scipy.io import loadmat

import clutterlib
from clutterlib.scanning.survey import survey
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.survey_json import block_from_json, block_to_json
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from tests.helpers import corrected, noise, recording_of, tone
from tests.released.surveys import make as released

PULSES = 8000
TIME_S = np.arange(PULSES) / 1000
DC = 136 + 137j
CURVES = {
    "slope": lambda x: x,
    "bowl": lambda x: 2 * (x - 0.3) ** 2,
    "decay": lambda x: np.exp(-4 * x),
    "spiral": lambda x: np.exp(3j * x),
}
STEEP_CURVES = {
    "root": lambda cell: 5 * np.sqrt(cell),
    "log": lambda cell: 3 * np.log1p(cell),
    "inverse": lambda cell: 5 / (1 + cell / 2),
    "settling": lambda cell: 10 * (1 - np.exp(-cell / 2)),
    "ripple": lambda cell: 10 * np.sin(9 * cell / len(cell)),
}


def worst_error_db(echo, added):
    """The power that is wrongly left or taken, in the worst cell. The noise has 0 dB."""
    stretch = corrected(echo + added)[1]
    return 10 * np.log10(np.mean(np.abs(stretch.iq - echo) ** 2, axis=1, where=~stretch.interference.numpy()).max())


def spectra(iq):
    """(cells, bins), as windows of 512 pulses see them."""
    return signal.welch(iq, nperseg=512, detrend=False, return_onesided=False)[1]


@pytest.mark.parametrize("hz", [0, 0.2, 60, -137])
@pytest.mark.parametrize(("cells", "first", "stop"), [(14, 2, 10), (14, 1, 13), (14, 0, 10), (8, 1, 7), (48, 5, 40)])
def test_an_echo_in_most_cells_stays_there_and_reaches_no_other(cells, first, stop, hz):
    echo = noise(0, cells, PULSES)
    echo[first:stop] += 30 * tone(hz, PULSES)
    assert worst_error_db(echo, DC) < -22


@pytest.mark.parametrize("sway_radians", [2, 10, 40])
def test_a_wide_echo_that_sways_passes_for_neither_dc_nor_imbalance(sway_radians):
    echo = noise(1, 14, PULSES)
    echo[2:10] += 30 * np.exp(1j * sway_radians * np.sin(TIME_S))
    echo[12] += 2
    assert worst_error_db(echo, DC) < -22


def test_hum_comes_out_from_under_a_wide_echo():
    echo = noise(1, 14, PULSES)
    echo[2:10] += 10 * tone(83, PULSES)
    assert worst_error_db(echo, DC + 2 * np.cos(2 * np.pi * 50.02 * TIME_S)) < -25


def test_hum_that_weakens_with_range_comes_out():
    hum = np.outer(np.linspace(3, 1, 14), np.cos(2 * np.pi * 50.02 * TIME_S))
    assert worst_error_db(noise(2, 14, PULSES), DC + hum) < -25


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("cells", "size"), [(14, 0.3), (14, 10), (28, 3), (70, 3)])
def test_dc_that_varies_smoothly_with_range_comes_out_and_a_steady_target_stays(curve, cells, size):
    echo = noise(3, cells, PULSES)
    echo[cells // 2] += 2j
    dc = DC + size * CURVES[curve](np.linspace(0, 1, cells))[:, None] + TIME_S / 10
    assert worst_error_db(echo, dc) < -25


@pytest.mark.parametrize("curve", STEEP_CURVES)
@pytest.mark.parametrize("cells", [14, 20, 100])
def test_dc_that_is_no_polynomial_comes_out_and_a_steady_target_stays(curve, cells):
    echo = noise(9, cells, 3000)
    echo[cells // 2 + 2] += 8j
    dc = STEEP_CURVES[curve](np.arange(cells))[:, None]
    assert worst_error_db(echo, dc) < -15


@pytest.mark.parametrize("cells", [14, 28])
def test_a_ripple_too_fast_for_a_polynomial_plants_no_line(cells):
    echo, dc = noise(10, cells, 3000), 10 * np.sin(0.9 * np.arange(cells))[:, None]
    assert worst_error_db(echo, dc) < -22
    surveyed = corrected(echo + dc)[0]
    assert [block_from_json(block_to_json(block)) for block in surveyed.blocks] == surveyed.blocks


@pytest.mark.parametrize("radians_per_cell", [0.1, 0.3])
def test_a_wide_echo_whose_phase_turns_with_range_is_no_ripple(radians_per_cell):
    echo = noise(11, 28, 3000)
    echo[6:20] += 10 * np.exp(1j * radians_per_cell * np.arange(14))[:, None]
    assert worst_error_db(echo, DC) < -22


def wandering_hum(hz, wander_hz, time_s):
    return np.cos(2 * np.pi * hz * time_s + wander_hz * 40 * np.sin(2 * np.pi * time_s / 40))


@pytest.mark.parametrize("cells", [1, 3, 6])
@pytest.mark.parametrize(("hz", "wander_hz"), [(50, 0.1), (60, 0.2), (150, 0.6)])
def test_hum_that_wanders_comes_out(cells, hz, wander_hz):
    hum = (5 + 2j) * wandering_hum(hz, wander_hz, np.arange(30_000) / 1000)
    assert worst_error_db(noise(12, cells, 30_000), DC + hum) < -20


@pytest.mark.parametrize("hum", [0, 3])
@pytest.mark.parametrize("hz_per_s", [0.02, 1, 5])
def test_a_boat_that_passes_through_the_mains_frequency_stays(hum, hz_per_s):
    time_s = np.arange(30_000) / 1000
    boat = 3 * np.exp(2j * np.pi * (50 * time_s + hz_per_s / 2 * (time_s - 15) ** 2))
    iq = corrected(noise(13, 1, 30_000) + boat + DC + hum * wandering_hum(50, 0.2, time_s))[1].iq
    assert abs(np.vdot(boat, iq) / np.vdot(boat, boat)) > (0.5 if hum and hz_per_s < 1 else 0.95)


@pytest.mark.parametrize("pulses", [512, 700, 1000])
@pytest.mark.parametrize("cells", [8, 14, 40])
def test_a_recording_of_one_window_or_so_shares_its_dc(cells, pulses):
    echo = noise(pulses + cells, cells, pulses)
    echo[3] += 1
    assert worst_error_db(echo, DC) < -22


def test_the_dc_of_a_real_receiver_leaves_no_line_in_any_cell(samples):
    raw = loadmat(samples / "19980205_185421_IPIX.mat")["sig"][:20_000].T
    power = spectra(corrected(raw)[1].iq)
    assert (power[:, 0] / np.median(power, axis=1)).max() < 1.6


@pytest.mark.parametrize("seed", range(24))
def test_land_reaches_no_sea_cell(seed):
    rng = np.random.default_rng(seed)
    cells = int(rng.choice([4, 5, 6, 8, 14, 40]))
    centres = rng.uniform(0, cells - 1, 1 + cells // 8)  # each spills into about four cells
    land = np.exp(-1.4 * (np.arange(cells)[:, None] - centres) ** 2) @ (30 * noise(seed, len(centres)))
    iq = corrected(noise(seed, cells, PULSES) + land[:, None] + DC + np.linspace(0, seed % 3, cells)[:, None])[1].iq
    assert np.all(np.abs(iq.mean(axis=1)) < 1.1 * np.abs(land) + 0.1)


@pytest.mark.parametrize("cells", [1, 6])
@pytest.mark.parametrize(("order", "corner_hz"), [(1, 5), (1, 40), (2, 20), (2, 100)])
def test_no_line_is_planted_in_the_notch_of_an_ac_coupled_receiver(cells, order, corner_hz):
    coupling = signal.butter(order, corner_hz, "highpass", fs=1000, output="sos")
    echo = signal.sosfilt(coupling, noise(4, cells, 32_000))[:, 2000:]
    (block,) = corrected(echo + DC)[0].blocks
    drifts = [block.changing(block.shared + block.own.get(cell, []), 1000, slice(0, 30_000)) for cell in range(cells)]
    planted = block.steady(np.arange(cells))[:, None] + drifts - DC
    assert not any(line.gain for line in block.lines)
    assert (spectra(planted) / spectra(echo)).max() < 0.1


@pytest.mark.parametrize("cells", [1, 6])
@pytest.mark.parametrize(("centre_hz", "sigma_hz"), [(0, 6), (-20, 6), (15, 8), (50, 6), (60, 15)])
def test_a_calm_sea_keeps_its_spectrum(cells, centre_hz, sigma_hz):
    shape = np.exp(-((np.fft.fftfreq(16_000, 1e-3) - centre_hz) ** 2) / (4 * sigma_hz**2))
    echo = np.fft.ifft(300 * shape * noise(5, cells, 16_000), norm="ortho") + noise(6, cells, 16_000)
    surveyed, stretch = corrected(echo + DC)
    assert np.abs(10 * np.log10(spectra(stretch.iq) / spectra(echo))).max() < 1
    assert {line.hz for line in surveyed.blocks[0].lines} == {0}


@pytest.mark.parametrize("lost_as", [np.nan, np.inf, 1e37])
def test_a_lost_pulse_is_filled_in_however_it_is_written(lost_as):
    echo = noise(7, 5, PULSES) + 10 * tone(90, PULSES) * np.eye(5)[2, :, None]
    lost = np.random.default_rng(7).random(PULSES) < 0.02
    zeros, others = (corrected(np.where(lost, value, echo + DC))[1] for value in (0, lost_as))
    np.testing.assert_array_equal(others.dropped, np.broadcast_to(lost, echo.shape))
    np.testing.assert_array_equal(others.iq, zeros.iq)
    assert np.mean(np.abs(others.iq - echo)[2, lost] ** 2) < 3


def test_a_sample_is_the_same_in_any_stretch_of_clipped_or_coarse_counts():
    sway = np.exp(20j * np.sin(TIME_S))
    raw = np.round(0.3 * noise(8, 6, PULSES) + DC + 2000 * sway * np.eye(6)[2, :, None])
    raw = raw.real.clip(0, 255) + 1j * raw.imag.clip(0, 255)
    surveyed, whole = corrected(raw)
    for start in range(0, PULSES - 300, 431):
        pulses = slice(start, start + 300)
        part = read_corrected(recording_of(raw), surveyed, None, slice(1, 4), pulses)
        np.testing.assert_allclose(part.iq, whole.iq[1:4, pulses], atol=1e-4)
        np.testing.assert_array_equal(part.stuck, whole.stuck[1:4, pulses])


@pytest.mark.parametrize("cells", [1, 5])
def test_a_survey_stored_by_the_first_release_corrects_as_it_did(cells):
    stored = json.loads(released.FILE.read_text())[str(cells)]
    surveyed = Survey([block_from_json(json.dumps(block)) for block in json.loads(stored["survey"])["blocks"]])
    samples = released.kept_samples(read_corrected, released.skewed_recording(cells), surveyed)
    np.testing.assert_allclose(samples, stored["iq"], atol=2e-5)


@pytest.mark.parametrize("seed", [100_613, 100_616, 100_628])
def test_the_dc_does_not_wind_through_land_at_near_range(seed):
    scene = Scene(seed, sea="rough", floating=0, land_cells=4)
    recording = clutterlib.from_array(simulate_scene(scene, ["HH"])[0]["HH"][:, :32_768].transpose(1, 0, 2), prf=1000)
    iq = read_corrected(recording, survey(recording, [None]), None, slice(None), slice(0, 32_768)).iq
    steady_over_moving = np.abs(iq.mean(axis=1)) / iq.std(axis=1)
    assert steady_over_moving[:4].min() > 2
    assert steady_over_moving[4:].max() < 0.2
