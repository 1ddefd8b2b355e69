"""Scalograms with any of PyWavelets' wavelets in place of the Morse one."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pywt
from torch import nn

from clutterlib.features.cwt import Bank, paper_bank
from clutterlib.features.scalogram import Scalogram, TimeReduction

_PADDING = 64  # the spectrum is interpolated, so it is sampled this much more finely than it needs


@dataclass(frozen=True)
class WaveletSpec(TimeReduction):
    """A scalogram with a continuous or a discrete `wavelet` of PyWavelets, such as `cmor1.5-1.0`, `mexh` or `db4`."""

    kind = "radar"

    wavelet: str = "cmor1.5-1.0"

    def __post_init__(self) -> None:
        _spectrum(self.wavelet)

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return Scalogram(wavelet_bank(self.wavelet, pulses, prf), self, images=2, samples=pulses, sample_rate=prf)


def wavelet_bank(name: str, pulses: int, prf: float) -> Bank:
    """The wavelet, scaled so that its spectrum peaks at each of the paper's rows with a gain of 2.

    Only its stronger side in frequency is used, once for each sign of Doppler. A real wavelet
    would otherwise not tell a closing echo from an opening one.
    """
    relative, spectrum = _spectrum(name)
    centres = paper_bank(pulses, prf).centres_hz[:, None]

    def response(hz: np.ndarray) -> np.ndarray:
        gains = 2 * np.interp(hz / centres, relative, spectrum, left=0, right=0)
        return np.where(centres > 0, gains.conj(), gains)  # a correlation with the wavelet, or with its conjugate

    return Bank(centres[:, 0], response, mirror_edges=True)


@cache
def _spectrum(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Frequency over the peak's, from 0 up, and the spectrum there: 1 at the peak, with the wavelet centred in time."""
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            wavelet = pywt.DiscreteContinuousWavelet(name)
    except (ValueError, TypeError) as error:
        raise ValueError(f"PyWavelets has no wavelet {name!r}; pywt.wavelist() names them") from error
    is_continuous = isinstance(wavelet, pywt.ContinuousWavelet)
    psi = wavelet.wavefun(level=12)[0] if is_continuous else wavelet.wavefun(level=8)[1]
    length = _PADDING * len(psi)
    psi = max(psi, psi.conj(), key=lambda side: np.abs(np.fft.fft(side, length)[: length // 2]).max())
    frequency = np.arange(length // 2) / length
    middle = np.average(np.arange(len(psi)), weights=np.abs(psi) ** 2)
    spectrum = np.fft.fft(psi, length)[: length // 2] * np.exp(2j * np.pi * frequency * middle)
    peak = 1 + np.abs(spectrum[1:]).argmax()
    return frequency / frequency[peak], spectrum / spectrum[peak]
