"""Coherent radars whose antenna turns round, and the Doppler filters for their sweeps."""

import numpy as np
import pytest
import scipy

import clutterlib
from clutterlib.sensors.sweeps.doppler import video_of_iq
from tests.helpers import write_ipix, write_sdrdsp

PULSES, CELLS = 6000, 20
SECONDS = np.arange(PULSES) / 1000
ADC = np.random.default_rng(0).normal([120, 140, 128, 128], 10, (PULSES, 2, CELLS, 4)).round().astype(np.uint8)


@pytest.mark.parametrize("rate_deg", [180, -90])
def test_an_ipix_file_that_turns_is_sweeps_without_its_dc_or_its_encoders_glitches(tmp_path, rate_deg):
    true_deg = (100 + rate_deg * SECONDS) % 360
    path = write_ipix(tmp_path / "a.cdf", ADC, azimuth=np.where(np.arange(PULSES) % 997 == 500, 7, true_deg))
    recording = clutterlib.open(path)
    spokes = recording.sweeps.read_spokes(slice(None))
    np.testing.assert_allclose(spokes.time_s, SECONDS)
    np.testing.assert_allclose(((spokes.azimuth_deg - true_deg + 180) % 360)[20:-20], 180, atol=0.8)
    np.testing.assert_allclose(recording.read().T, ADC[:, 0, :, :2] @ [1, 1j] - (120 + 140j), atol=0.2)
    assert (recording.polarisations, "--variable chooses HV" in recording.notes[0]) == (("HH",), True)
    np.testing.assert_allclose(clutterlib.open(path, variable="vh").read().T.real, ADC[:, 1, :, 2] - 128.0, atol=0.2)


@pytest.mark.parametrize(
    "azimuth", [30 * SECONDS, 90 * np.floor(SECONDS), 100 * np.abs(SECONDS % 2 - 1), 359.99 + 0.1 * np.sin(SECONDS)]
)
def test_one_that_slews_steps_or_stares_is_not(tmp_path, azimuth):
    assert clutterlib.open(write_ipix(tmp_path / "a.cdf", ADC, azimuth=azimuth % 360)).kind == "radar"


def test_a_yantai_file_that_turns_is_sweeps_and_another_needs_its_ranges(tmp_path):
    iq = ADC[:, 0, :, 2:] @ [1, 1j]
    yantai = scipy.io.loadmat(write_sdrdsp(tmp_path / "b.mat", iq, iq))
    yantai["amplitude_complex_info"][:, 8] = 90 * SECONDS % 360
    scipy.io.savemat(tmp_path / "b.mat", {key: own for key, own in yantai.items() if key.startswith("amp")})
    recording = clutterlib.open(tmp_path / "b.mat", variable="T1")
    assert (recording.kind, recording.prf, recording.range_m[0]) == ("sweeps", 1600, 77.5)
    np.savez(tmp_path / "c.npz", iq=iq, az=90 * SECONDS % 360)
    with pytest.raises(clutterlib.UsageError, match="turns round, and sweeps need ranges"):
        clutterlib.open(tmp_path / "c.npz", prf=1000)


def sea(rng):
    """A band about a tenth of the pulse rate, 25 dB over the noise."""
    white = rng.normal(size=(2, 2048, 64, 2)) @ [1, 1j]
    band = np.exp(-(((np.fft.fftfreq(2048) - 0.1) / 0.05) ** 2))[:, None]
    clutter = np.fft.ifft(np.fft.fft(white[0], axis=0) * band, axis=0)
    return clutter / clutter.std() + 0.04 * white[1]


def target(doppler, level_db):
    spokes = np.arange(2048) - 1000
    echo = 10 ** (level_db / 20) * np.exp(-4 * np.log(2) * (spokes / 16) ** 2 + 2j * np.pi * doppler * spokes)
    return echo[:, None] * (np.arange(64) == 30)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_target_off_the_seas_doppler_tops_it_and_one_inside_it_loses_nothing(seed):
    clutter = sea(np.random.default_rng(seed))
    highest = video_of_iq(clutter, 16).max()
    assert highest < 1.12 * np.abs(clutter).max()
    assert video_of_iq(clutter + target(-0.3, -10), 16)[1000, 30] > highest
    assert video_of_iq(inside := clutter + target(0.1, 15), 16)[1000, 30] >= 0.999 * abs(inside[1000, 30])


def test_interference_blanks_and_lost_samples_spread_no_further():
    clutter = sea(np.random.default_rng(0))
    spoilt = clutter.copy()
    spoilt[500], spoilt[900:1300], spoilt[1500, 7] = 100, 0, np.nan
    video = video_of_iq(spoilt, 16)
    assert (video[900:1300].any(), np.argwhere(np.isnan(video)).tolist()) == (False, [[1500, 7]])
    assert video[[*range(490, 500), *range(501, 510)]].max() < 1.5 * np.abs(clutter).max()


def test_a_short_dwell_or_a_random_phase_gives_plain_amplitude():
    rng = np.random.default_rng(0)
    iq = sea(rng) + target(-0.3, 0)
    np.testing.assert_allclose(video_of_iq(iq, 4), np.abs(iq), rtol=1e-6)
    np.testing.assert_allclose(video_of_iq(iq * np.exp(2j * np.pi * rng.random((2048, 1))), 16), np.abs(iq), rtol=1e-6)
