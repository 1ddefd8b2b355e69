"""Narrow Doppler lines, integrated coherently over a whole window.

A Morse row is a fifth of its Doppler wide, and even the narrowest lasts a fraction of the window. A steady echo
gains several dB from the full-resolution spectrum, once the chirp of its acceleration is taken out.
"""

import numpy as np
import torch
from torch import nn

from clutterlib.features.level import FLOOR, power_of
from clutterlib.units import hz_per_mps

ACCELERATIONS = (-0.95, -0.6, -0.32, -0.1, 0.1, 0.32, 0.6, 0.95)  # m/s²; what riding the swell gives
TAPERED_SHARE = 0.15  # of the window at each end: enough for a line far out in the noise, 40 dB under the sea
BACKGROUND_MPS = 0.25  # the least deviation of the band that a line is judged against


class Lines(nn.Module):
    """Maps unit-power complex64 (..., pulses) to float32 (..., rows, accelerations).

    Each value is the strongest line in a row's band, in bels over the geometric mean of the spectrum around it.
    """

    chirps: torch.Tensor
    bands: torch.Tensor
    surroundings: torch.Tensor

    def __init__(self, centres_hz: np.ndarray, *, pulses: int, prf: float, carrier: float) -> None:
        super().__init__()
        self.bins = 2 * pulses
        scale = hz_per_mps(carrier)
        share = (np.arange(pulses) + 0.5) / pulses
        hz = np.fft.fftfreq(self.bins, 1 / prf)
        taper = np.sin(np.pi / 2 * np.minimum(np.minimum(share, 1 - share) / TAPERED_SHARE, 1)) ** 2
        phase = np.pi * scale * np.outer(ACCELERATIONS, ((share - 0.5) * pulses / prf) ** 2)
        # Neighbouring bands overlap as triangles, and the outermost reach to the Nyquist frequency.
        bands = np.stack([np.interp(hz, centres_hz, row) for row in np.eye(len(centres_hz))], axis=1)
        # At a low carrier, or in a short window, a band can fall between two bins.
        for row in np.flatnonzero((bands.sum(axis=0) == 0) & (np.abs(centres_hz) < prf / 2)):
            bands[np.abs(hz - centres_hz[row]).argmin(), row] = 1
        widths = np.maximum(np.abs(np.gradient(centres_hz)), BACKGROUND_MPS * scale)
        # No surroundings reach that far: a filtered recording is empty there, and its noise would pass for a line.
        surroundings = np.exp(-0.5 * np.minimum(((hz[:, None] - centres_hz) / widths) ** 2, 40))
        for name, values in {
            "chirps": (taper / np.linalg.norm(taper) * np.exp(-1j * phase)).astype(np.complex64),
            "bands": bands.astype(np.float32),
            "surroundings": (surroundings / surroundings.sum(axis=0)).astype(np.float32),
        }.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        power = power_of(torch.fft.fft(iq[..., None, :] * self.chirps, n=self.bins)).add_(FLOOR)
        background = power[..., len(ACCELERATIONS) // 2, :].log10() @ self.surroundings
        # The fourth-power norm stands in for the largest, as it is one matrix product.
        strongest = (power.square_().square_() @ self.bands).add_(FLOOR**4).log10_().div_(4)
        return strongest.sub_(background[..., None, :]).mT
