"""From each pulse's spectrum to its range cells, with low sidelobes only where they are needed.

A taper widens every cell, which costs 1.8 dB against the sea and the noise. So cells are matched-filtered, and take the
tapered filter's output only where a strong echo's sidelobes would show. That is judged for each block of pulses.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

STRONG_OVER_FLOOR = 20.0  # a spiky sea reaches this in about one cell of 300
FLOOR_CELLS = 65
FLOOR_PERCENTILE = 25
SIDELOBES_DB = (-22.0, -16.0)  # against the floor: where the taper begins, and where it is whole
JUDGED_PULSES = 128  # of a block
SHIFTS = 4  # within a cell, at which an echo's sidelobes are worked out


@dataclass(frozen=True, eq=False)
class RangeFilter:
    """Arrays are (bins,). The output of either filter is circular, and an echo at a cell's middle keeps its size."""

    echo: np.ndarray  # the spectrum of an echo at cell 0
    matched: np.ndarray
    tapered: np.ndarray
    hz: np.ndarray  # of each bin, over the sample rate
    stride: int  # samples from one cell to the next
    kept: slice  # the cells that hold a whole pulse

    def cells_of(self, spectra: np.ndarray) -> np.ndarray:
        """From finite complex64 (pulses, bins) to (pulses, kept cells)."""
        sharp = self.output(spectra, self.matched)
        share = self._tapered_share(np.abs(sharp[:: len(sharp) // JUDGED_PULSES + 1]).mean(axis=0).astype(float) ** 2)
        sharp = sharp[:, self.kept]
        if share.any():
            change = self.output(spectra, self.tapered)[:, self.kept]
            change -= sharp
            change *= share
            sharp += change
        return sharp

    def output(self, spectra: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Of a filter with this `response`, in all cells around the circle."""
        filtered = spectra * (response / np.mean(response * self.echo).real / self.stride).astype(np.complex64)
        if self.stride > 1:  # folding a spectrum keeps every stride-th sample
            filtered = filtered.reshape(len(spectra), self.stride, -1).sum(axis=1)
        return np.asarray(scipy.fft.ifft(filtered, overwrite_x=True))

    @cached_property
    def _sidelobes(self) -> np.ndarray:
        """The transform of the most power that an echo puts into each cell, over that in its own."""
        shifts = (np.arange(SHIFTS + 1) / SHIFTS - 0.5) * self.stride
        power = np.abs(self.output(self.echo * np.exp(-2j * np.pi * np.outer(shifts, self.hz)), self.matched)) ** 2
        return np.fft.rfft((power / power.max(axis=1, keepdims=True)).max(axis=0))

    def _tapered_share(self, power: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each kept cell, from the matched filter's `power` in all cells."""
        kept = power[self.kept]
        floor = scipy.ndimage.percentile_filter(kept, FLOOR_PERCENTILE, min(FLOOR_CELLS, len(kept)), mode="mirror")
        everywhere = np.interp(np.arange(len(power)), np.arange(len(power))[self.kept], floor, period=len(power))
        strong = np.where(power > STRONG_OVER_FLOOR * everywhere, power, 0)
        sidelobes = np.fft.irfft(np.fft.rfft(strong) * self._sidelobes, len(power))[self.kept]
        ratio = np.divide(sidelobes, floor, out=np.zeros(len(kept)), where=floor > 0)
        return np.interp(10 * np.log10(np.maximum(ratio, 1e-9)), SIDELOBES_DB, (0, 1)).astype(np.float32)
