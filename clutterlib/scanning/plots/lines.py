"""The Doppler line of each peak, and which peaks are only the range sidelobes of a stronger one."""

from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.interface import Spectra
from clutterlib.storage.schemas import SPECTRUM_SHAPE, SPECTRUM_STEP_DB
from clutterlib.tracking.beam import wrapped
from clutterlib.tracking.pairs import best_of_each, pairs_within

# Prominences are in units of ln power, over the mean of that in the band around the line.
CLEAR_PROMINENCE = 3.0  # the highest bin of noise has about 2.3
ECHO_PROMINENCE = 0.7  # along another peak's line, where clutter has 0 ± 0.6
CLEAR_SPREAD_BINS = 8
SAME_LINE_BINS = 2
NOTCH_BINS = 6
SIDELOBE_CELLS = 48
# A sidelobe is this much weaker than its main lobe: where their cells touch, across a gap, and where neither moves.
TOUCHING_DB, APART_DB, STILL_DB = 13.0, 20.0, 30.0
DB = 10 / np.log(10)


@dataclass
class Lines:
    """The first axis of each array is that of the measured peaks."""

    spectra: Spectra
    bins: np.ndarray  # (peaks, frames): where the line is

    @classmethod
    def of(cls, spectra: Spectra) -> "Lines":
        return cls(spectra, spectra.merit.argmax(axis=-1))

    @property
    def size(self) -> int:
        return self.spectra.level.shape[-1]

    def along(self, values: np.ndarray, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """`values`, (peaks, frames, bins), of each of `peaks` at its row of `bins`."""
        return values[peaks[:, None], np.arange(values.shape[1]), bins % self.size]

    def level_db(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        return DB * np.median(self.along(self.spectra.level, peaks, bins), axis=1)

    def prominence(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        level, background = (self.along(array, peaks, bins) for array in (self.spectra.level, self.spectra.background))
        return (level - background).mean(axis=1)

    def is_clear(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        return (self.prominence(peaks, bins) > CLEAR_PROMINENCE) & (self._middle(bins)[1] < CLEAR_SPREAD_BINS)

    def are_same(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.median(np.abs(wrapped(self.bins[one] - self.bins[other], self.size)), axis=1) <= SAME_LINE_BINS

    def doppler_hz(self, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The median over each look's frames, and their median distance from it."""
        below, top, above = (self.along(self.spectra.level, peaks, self.bins[peaks] + step) for step in (-1, 0, 1))
        offset = np.clip((above - below) / (2 * np.maximum(2 * top - below - above, 1e-6)), -0.5, 0.5)
        middle, spread = self._middle(self.bins[peaks] + offset)
        return wrapped(middle, self.size) * self.spectra.bin_hz, spread * self.spectra.bin_hz

    def pictures(self, peaks: np.ndarray, doppler_hz: np.ndarray) -> np.ndarray:
        """The `spectrum` of each peak's plot, uint8 (peaks, frames × bins)."""
        frames, bins = SPECTRUM_SHAPE
        level = self.spectra.level[peaks, :: self.spectra.level.shape[1] // frames]
        shown = np.rint(doppler_hz / self.spectra.bin_hz).astype(int)[:, None] + np.arange(bins) - bins // 2
        level = np.take_along_axis(level, shown[:, None] % self.size, axis=2)
        over_db = DB * (level - np.sort(level)[..., bins // 2, None])
        return np.clip(over_db / SPECTRUM_STEP_DB, 0, 255).astype(np.uint8).reshape(len(peaks), frames * bins)

    def _middle(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The median of each row, around the circle of aliases, and the median distance from it."""
        distances = np.abs(wrapped(bins[:, :, None] - bins[:, None], self.size)).sum(axis=2)
        central = np.take_along_axis(bins, distances.argmin(axis=1)[:, None], axis=1)
        offsets = wrapped(bins - central, self.size)
        middle = np.median(offsets, axis=1, keepdims=True)
        return (central + middle)[:, 0], np.median(np.abs(offsets - middle), axis=1)

    def main_lobes(self, place: np.ndarray, region: np.ndarray) -> np.ndarray:
        """For each peak, the peak that it is a sidelobe of, or -1.

        A sidelobe is a weak copy of its main lobe's line. A peak that also has a clear line of its own is an object
        among the sidelobes, and takes that line. `place` rises: it is the cell, far apart for different looks.
        """
        peaks = np.arange(len(place))
        main = np.full(len(place), -1)
        own_db = self.level_db(peaks, self.bins)
        clear = np.flatnonzero(self.is_clear(peaks, self.bins))
        strong, weak = pairs_within(place[clear] - SIDELOBE_CELLS, place[clear] + SIDELOBE_CELLS, place)
        strong = clear[strong]
        strong, weak = (ends[strong != weak] for ends in (strong, weak))
        is_still = np.abs(wrapped(self.bins, self.size)).mean(axis=1) < 0.5
        needed_db = np.where(
            region[strong] == region[weak], TOUCHING_DB, np.where(is_still[strong], STILL_DB, APART_DB)
        )
        is_copy = own_db[strong] - self.level_db(weak, self.bins[strong]) > needed_db
        is_copy &= self.prominence(weak, self.bins[strong]) > ECHO_PROMINENCE
        strong, weak = strong[is_copy], weak[is_copy]
        if not len(weak):
            return main
        copies, copy = np.unique(weak, return_inverse=True)
        merit = self.spectra.merit[copies]
        notch = (self.bins[strong][..., None] + np.arange(-NOTCH_BINS, NOTCH_BINS + 1)) % self.size
        merit[copy[:, None, None], np.arange(merit.shape[1])[:, None], notch] = -np.inf
        other_bins = merit.argmax(axis=-1)
        is_object = self.is_clear(copies, other_bins)
        strongest = strong[best_of_each(weak, own_db[strong])]
        main[copies] = np.where(is_object, -1, strongest)
        self.bins[copies] = np.where(is_object[:, None], other_bins, self.bins[strongest])
        return main
