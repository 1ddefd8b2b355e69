"""From each pulse's spectrum to its range cells, with low sidelobes only where they are needed.

A taper widens every cell, which costs 1.8 dB against the sea and the noise. So cells are matched-filtered, and take the
tapered filter's output only where a strong echo's sidelobes would show. That is judged for each block of pulses.

No taper removes the far sidelobes of a sampled pulse's edges. They are faint copies of their echo from pulse to pulse,
and are subtracted as such.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

STRONG_OVER_FLOOR = 10.0
# A real sea's crests often reach that, and their sidelobes are only more sea. So a fading echo must be stronger still.
STEADY = 0.88  # the squared mean amplitude over the mean power. Speckle has π/4
FADING_MARGIN = 60.0
FLOOR_CELLS, OWN_FLOOR_CELLS = 65, 17
FLOOR_PERCENTILE = 25
SIDELOBES_DB = (-22.0, -16.0)  # against the floor: where the taper begins, and where it is whole
JUDGED_PULSES = 128  # of a block
CANCELLED_OVER_FLOOR = 0.3  # the most that the tapered sidelobes could be, in power
MOST_CANCELLED = 8  # echoes in a block
NEAR_CELLS, MOST_NEAR_SIDELOBE = 10, 0.06  # in amplitude, within which lie the taper's own
SHIFTS = 4  # within a cell, at which an echo's sidelobes are worked out
_TINY = 1e-200


@dataclass(frozen=True, eq=False)
class RangeFilter:
    """Arrays are (bins,). The output of either filter is circular, and an echo at a cell's middle keeps its size."""

    echo: np.ndarray  # the spectrum of an echo at cell 0
    matched: np.ndarray
    tapered: np.ndarray
    hz: np.ndarray  # of each bin, over the sample rate
    stride: int  # samples from one cell to the next
    kept: slice  # the cells that hold a whole pulse
    reach: int = 0  # cells on each side of an echo, in which the tapered filter leaves far sidelobes
    most_sidelobe: float = 0.0  # of those, in amplitude over their echo's

    def cells_of(self, spectra: np.ndarray) -> np.ndarray:
        """From finite complex64 (pulses, bins) to (pulses, kept cells)."""
        sharp = self.output(spectra, self.matched)
        power, threat = _powers(sharp)
        floor = self._floor(power, FLOOR_CELLS)
        share = self._tapered_share(power, threat, floor)
        sharp = sharp[:, self.kept]
        if share.any():
            tapered = self.output(spectra, self.tapered)
            self._cancel_far_sidelobes(tapered, floor)
            sharp += (tapered[:, self.kept] - sharp) * share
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

    def _floor(self, power: np.ndarray, span: int) -> np.ndarray:
        """The power of the sea over `span` cells about each cell of the circle."""
        cells = np.arange(len(power))
        kept = power[self.kept]
        floor = scipy.ndimage.percentile_filter(kept, FLOOR_PERCENTILE, min(span, len(kept)), mode="mirror")
        return np.interp(cells, cells[self.kept], np.maximum(floor, _TINY), period=len(power))

    def _tapered_share(self, power: np.ndarray, threat: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each kept cell, from the matched filter's `power` in all cells.

        An echo counts if it is strong beside both its own floor and the cell's, so a sea is no threat to itself.
        """
        own_floor = np.maximum(floor, self._floor(power, OWN_FLOOR_CELLS))[self.kept]
        octaves, octave = np.unique(np.floor(np.log2(own_floor)), return_inverse=True)
        is_strong = threat > STRONG_OVER_FLOOR * np.maximum(floor, 2 ** octaves[:, None])
        sidelobes = np.fft.irfft(np.fft.rfft(power * is_strong) * self._sidelobes, len(power))[:, self.kept]
        ratio = np.maximum(sidelobes[octave, np.arange(len(octave))], 1e-9 * own_floor) / own_floor
        return np.interp(10 * np.log10(ratio), SIDELOBES_DB, (0, 1)).astype(np.float32)

    def _cancel_far_sidelobes(self, cells: np.ndarray, floor: np.ndarray) -> None:
        """In place, in (pulses, all cells). A copy that is too strong for a sidelobe is another object, and stays."""
        if not self.reach or len(cells) < JUDGED_PULSES:  # among few pulses, the sea itself is like any echo
            return
        power, threat = _powers(cells)
        is_peak = (power == scipy.ndimage.maximum_filter1d(power, 5, mode="wrap")) & (
            threat > STRONG_OVER_FLOOR * floor
        )
        away = np.abs(np.fft.fftfreq(len(power)) * len(power))
        far = min(self.most_sidelobe, MOST_NEAR_SIDELOBE) * (away <= self.reach)
        spread = np.fft.rfft(np.where(away <= NEAR_CELLS, MOST_NEAR_SIDELOBE, far) ** 2)
        most_power = np.fft.irfft(np.fft.rfft(power * is_peak) * spread, len(power))
        exposed = np.flatnonzero(most_power > CANCELLED_OVER_FLOOR * floor)
        peaks = np.flatnonzero(is_peak)
        values = cells[:, exposed]
        for peak in peaks[np.argsort(-power[peaks])][: MOST_CANCELLED if len(exposed) else 0]:
            echo = cells[:, peak] / np.sqrt(power[peak]).astype(np.float32)
            copies = echo.conj() @ values / np.vdot(echo, echo).real
            values -= np.outer(echo, copies * (np.abs(copies) < np.sqrt(most_power[exposed])))
        cells[:, exposed] = values


def _powers(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (pulses, cells), each cell's power, and that by which it counts as strong.

    A power is the square of the mean amplitude, which a pulse of interference hardly moves.
    """
    amplitude = np.abs(cells[:: len(cells) // JUDGED_PULSES + 1]).astype(float)
    power = amplitude.mean(axis=0) ** 2
    is_steady = power > STEADY * np.mean(amplitude**2, axis=0)
    return power, np.where(is_steady, power, power / FADING_MARGIN)
