import numpy as np
import pytest
import torch

from clutterlib.features.cwt import velocity_bank
from clutterlib.features.scalogram import ACCELERATIONS, Lines
from clutterlib.units import hz_per_mps
from tests.helpers import noise


def lines_of(iq, prf, carrier):
    lines = Lines(velocity_bank(carrier).centres_hz, pulses=iq.shape[-1], prf=prf, carrier=carrier)
    return lines(torch.tensor(iq / iq.std(), dtype=torch.complex64)).numpy()


@pytest.mark.parametrize("seed", range(12))
def test_an_accelerating_echo_peaks_at_its_velocity_and_acceleration(seed):
    rng = np.random.default_rng(seed)
    prf, carrier = [(1000, 9.39e9), (2000, 1.6e10)][seed % 2]
    row, column, pulses = rng.integers(2, 59), rng.integers(len(ACCELERATIONS)), round(0.512 * prf)
    time_s = (np.arange(pulses) - pulses / 2) / prf
    chirp = hz_per_mps(carrier) * ACCELERATIONS[column] * time_s**2 / 2
    echo = np.exp(2j * np.pi * (velocity_bank(carrier).centres_hz[row] * time_s + chirp))
    picture = lines_of(echo + noise(seed, pulses), prf, carrier)
    assert np.unravel_index(picture.argmax(), picture.shape) == (row, column)


def test_a_fast_boat_gains_the_whole_windows_pulses():
    """At 0 dB a pulse, 512 pulses give 27.1 dB; the geometric mean of noise is 2.5 dB under its mean.

    The taper, and the line's skirts in what it is judged against, take a little.
    """
    time_s, row = (np.arange(512) - 256) / 1000, 58
    turns = velocity_bank(9.39e9).centres_hz[row] * time_s + hz_per_mps(9.39e9) * ACCELERATIONS[4] * time_s**2 / 2
    picture = lines_of(np.exp(2j * np.pi * turns) + noise(0, 64, 512), 1000, 9.39e9)
    assert 0 < 27.1 + 2.5 - 10 * picture[:, row, 4].mean() < 3


@pytest.mark.parametrize(("pulses", "carrier"), [(512, 1e9), (64, 9.39e9)])
def test_rows_that_are_narrower_than_a_bin_still_show_the_noise(pulses, carrier):
    lines = Lines(velocity_bank(carrier).centres_hz, pulses=pulses, prf=1000, carrier=carrier)
    assert lines(torch.tensor(noise(0, 32, pulses), dtype=torch.complex64)).mean(dim=(0, 2)).min() > -0.5
