import numpy as np
import pytest

import clutterlib
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.faults import check_windows
from clutterlib.sensors.tile import Windows
from tests.helpers import corrected, noise, recording_of

PULSES = 8000
TIME_S = np.arange(PULSES) / 1000
DC = 136 + 137j
WINDOWS = Windows(512, 128, 1000)


def codes_of(raw):
    return check_windows(corrected(raw)[1], WINDOWS).unscored


def converted(iq, least=0, most=255):
    return iq.real.clip(least, most).round() + 1j * iq.imag.clip(least, most).round()


def sea(seed, cells, sigma_hz=35):
    """Of unit power, with a Gaussian spectrum."""
    shape = np.exp(-((np.fft.fftfreq(PULSES, 1e-3) - 40) ** 2) / (4 * sigma_hz**2))
    return np.fft.ifft(shape / np.sqrt(np.mean(shape**2)) * noise(seed, cells, PULSES), norm="ortho")


def sea_with_a_float(amplitude, sway_m):
    """Eight cells at X band. The float is in cell 3."""
    iq = 10 * sea(0, 8) + noise(1, 8, PULSES)
    iq[3] += amplitude * np.exp(4j * np.pi / 0.032 * sway_m * np.sin(2 * np.pi * TIME_S / 6))
    return iq


@pytest.mark.parametrize("cells", [1, 5])
@pytest.mark.parametrize("dc", [0, 0.3 + 0.4j, DC, DC + 0.5])
@pytest.mark.parametrize(("counts", "volts"), [(0.3, 1), (0.5, 1), (0.5, 0.013)])
def test_noise_of_under_a_count_is_scored_and_not_filled_in(cells, dc, counts, volts):
    stretch = corrected(volts * np.round(counts * np.sqrt(2) * noise(2, cells, PULSES) + dc))[1]
    assert not check_windows(stretch, WINDOWS).unscored.any()
    assert not (stretch.dropped | stretch.interference).any()


def test_a_real_cell_with_noise_of_half_a_count_is_scored_and_not_filled_in(samples):
    stretch = corrected((np.load(samples / "ipix-18-cell07-hh.npy") @ [1, 1j])[None])[1]
    assert not check_windows(stretch, WINDOWS).unscored.any()
    assert not (stretch.dropped | stretch.interference).any()


def test_coarse_counts_are_scored_under_a_survey_that_lacks_their_size():
    raw = np.round(0.7 * noise(3, 5, PULSES) + DC + 0.5)
    surveyed = corrected(raw)[0]
    surveyed.blocks[0].count = surveyed.blocks[0].quiet_rms = 0
    stretch = read_corrected(recording_of(raw), surveyed, None, slice(0, 5), slice(0, PULSES))
    assert not check_windows(stretch, WINDOWS).unscored.any()


def test_a_receiver_that_stops_is_dead_even_in_coarse_counts():
    raw = np.round(0.7 * noise(4, 5, PULSES) + DC)
    raw[1, 3000:3200] = DC
    codes = codes_of(raw)
    assert np.argwhere(codes).tolist() == [[1, window] for window in range(20, 25)]
    assert set(codes[codes > 0]) == {Unscored.DEAD}


def test_a_cell_that_only_flickers_beside_live_ones_is_dead():
    raw = np.round(10 * sea(5, 6) + DC)
    raw[2] = np.round(0.4 * noise(6, PULSES) + DC)
    assert np.all(codes_of(raw) == np.eye(6)[2, :, None] * Unscored.DEAD)


@pytest.mark.parametrize("amplitude", [200, 600])
@pytest.mark.parametrize("sway_m", [0.1, 0.4])
@pytest.mark.parametrize(("dc", "least", "most"), [(DC, 0, 255), (0, -128, 127)])
def test_a_target_that_clips_the_converter_is_scored(amplitude, sway_m, dc, least, most):
    assert np.mean(codes_of(converted(sea_with_a_float(amplitude, sway_m) + dc, least, most))[3] > 0) < 0.1


def test_a_target_that_clips_the_converter_is_the_best_event():
    result = clutterlib.scan(recording_of(converted(sea_with_a_float(300, 0.4) + DC), carrier=9.4e9))
    assert result.events["cell"][0].as_py() == 3


@pytest.mark.parametrize("sigma_hz", [10, 35])
def test_a_sea_that_clips_the_converter_is_saturated(sigma_hz):
    assert np.mean(codes_of(converted(400 * sea(7, 2, sigma_hz) + DC)) == Unscored.SATURATED) > 0.95


def test_scattered_nan_is_scored_and_a_long_gap_is_not():
    raw = 10 * sea(8, 4) + DC
    raw[:, ::200] = raw[1, 3000:3200] = np.nan
    codes = codes_of(raw)
    assert np.argwhere(codes).tolist() == [[1, window] for window in range(20, 26)]
    assert set(codes[codes > 0]) == {Unscored.NOT_FINITE}
