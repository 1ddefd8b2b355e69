import numpy as np
import pytest
import torch
from scipy import signal

from clutterlib import RecordingError
from clutterlib.features.spectrogram import LEVEL_SCALE, Spectrogram, SpectrogramSpec, row_velocities, row_weights
from clutterlib.sensors.tile import WindowSpec
from clutterlib.units import hz_per_mps, nyquist_mps
from tests.helpers import noise, tone

RADARS = [(200, 9.39e9), (333, 3e9), (1000, 9.39e9), (1600, 9.39e9), (2000, 35e9), (20_000, 1.3e9), (200, 94e9)]


def picture(iq, prf=1000, carrier=9.39e9):
    """(channels, windows, rows) of one cell."""
    samples = torch.tensor(iq, dtype=torch.complex64)[None, None]
    return Spectrogram(WindowSpec().at(prf), carrier)(samples)[0].numpy()


def test_the_inner_rows_are_scipys_welch_spectrum():
    iq = signal.lfilter([1], [1, -0.9j], noise(0, 512))
    taper = np.sin(np.pi * (np.arange(256) + 0.5) / 256) ** 1.25
    _, welch = signal.welch(iq, window=taper, noverlap=192, detrend=False, return_onesided=False)
    carrier = 9.39e9 * (1000 / 256) / (0.0624 * hz_per_mps(9.39e9))  # at which the inner rows are the bins
    ours = picture(iq, carrier=carrier)[0, 0, 17:48] / LEVEL_SCALE
    difference = ours - np.log(np.fft.fftshift(welch)[128 - 15 : 128 + 16])
    assert np.ptp(difference) < 1e-3


@pytest.mark.parametrize(("prf", "carrier"), RADARS)
def test_every_doppler_shows_in_a_row_and_no_row_is_empty(prf, carrier):
    centres_hz = row_velocities(nyquist_mps(prf, carrier)) * hz_per_mps(carrier)
    weights = row_weights(centres_hz, round(0.256 * prf), prf)
    assert (np.diff(centres_hz) > 0).all()
    assert weights.sum(axis=1).min() > 0.99
    assert weights.sum(axis=0).min() > 0.99


@pytest.mark.parametrize(("prf", "carrier"), [(500, 9.39e9), (1600, 9.39e9), (4000, 16e9), (20_000, 35e9)])
@pytest.mark.parametrize("rows_from_zero", [-11, 0, 5])
def test_a_slow_echo_lies_in_the_same_row_for_any_radar(prf, carrier, rows_from_zero):
    iq = tone(rows_from_zero * 0.0624 * hz_per_mps(carrier), prf, prf) + 0.1 * noise(0, prf)
    assert (picture(iq, prf, carrier)[0].argmax(axis=-1) == 32 + rows_from_zero).all()


@pytest.mark.parametrize(("prf", "carrier"), RADARS)
def test_a_window_shows_the_same_alone_as_among_others_and_at_any_gain(prf, carrier):
    windows = WindowSpec().at(prf)
    iq = noise(prf, 2 * prf) * np.geomspace(1, 1e4, 2 * prf)
    whole = picture(iq, prf, carrier)
    assert whole.shape == (20, windows.count(len(iq)), 64)
    for index, gain in ((0, 1e-30), (5, 3.0), (whole.shape[1] - 1, 1e30)):
        alone = picture(gain * windows.cut(iq)[index], prf, carrier)
        np.testing.assert_allclose(alone[:, 0], whole[:, index], atol=2e-3)


def test_silence_and_a_pure_tone_give_moderate_values():
    iq = np.concatenate([np.zeros(1024), tone(100, 1024), np.zeros(1024)])
    assert np.abs(picture(iq)).max() < 40


def test_a_window_of_a_few_pulses_is_refused():
    with pytest.raises(RecordingError, match="too short for a spectrogram"):
        SpectrogramSpec().build(pulses=7, prf=200, carrier=9.39e9)
