"""The Doppler line of each peak, and which peaks are only the range sidelobes of a stronger one."""

import numpy as np

from clutterlib.sensors.interface import Spectra
from clutterlib.storage.schemas import SPECTRUM_SHAPE, SPECTRUM_STEP_DB
from clutterlib.tracking.beam import wrapped
from clutterlib.tracking.pairs import best_of_each, pairs_within

# A prominence is in units of ln power, over the mean of that in the band around the line.
BEST_FRAMES = 3  # by which a line is judged, as a fast boat is in a cell for no more
CLEAR_PROMINENCE = 3.3  # in those frames; the highest of 256 bins of clutter reaches it once in 100 looks
LIT_PROMINENCE = 2.9  # in any one frame
ECHO_PROMINENCE = 0.7  # along another peak's line, where clutter has 0 ± 0.6
LEAST_CLARITY = -0.5  # of a line among sidelobes that makes a plot; clutter has one in 15 looks
EXCESS_A_PROMINENCE = 4.0
BOLD_CLARITY = 1.5
OVER_SIDELOBES_DB = 12.0
COPY_BINS = 1.5
SAME_LINE_BINS = 2
STEADY_BINS = 0.4  # a line so steady is no chance, however faint
SURGE_BINS = 6  # by which a line may move between two frames of a look
NOTCH_BINS = 6
SIDELOBE_CELLS = 48
# A sidelobe is this much weaker than its main lobe: where their cells touch, across a gap, and where neither moves.
TOUCHING_DB, APART_DB, STILL_DB = 13.0, 20.0, 30.0
DB = 10 / np.log(10)


class Lines:
    """The first axis of each array is that of the measured peaks."""

    def __init__(self, spectra: Spectra) -> None:
        self.spectra = spectra
        peaks, frames, self.size = spectra.level.shape
        self.bins = np.zeros((peaks, frames), int)  # where the line is
        self.is_lit = np.zeros((peaks, frames), bool)  # the frames in which a clear line shows
        self.clarity = np.zeros(peaks)  # its prominence over the least that is clear
        self.most_excess = np.full(peaks, np.inf)  # that its own line accounts for, where another raises its score
        self._follow(np.arange(peaks), spectra.merit)

    def _follow(self, peaks: np.ndarray, merit: np.ndarray) -> None:
        """Where a clear line doesn't show, it is taken to be where it shows best."""
        bins = merit.argmax(axis=-1)
        prominence = self._prominence(peaks, bins) - np.log(np.log(self.size) / np.log(256))
        best = np.sort(prominence)[:, -BEST_FRAMES:]
        self.clarity[peaks] = best.mean(axis=1) - CLEAR_PROMINENCE
        is_clear = self.clarity[peaks, None] > 0
        self.is_lit[peaks] = is_clear & (prominence >= np.minimum(best[:, :1], LIT_PROMINENCE))
        clearest = np.take_along_axis(bins, prominence.argmax(axis=1)[:, None], axis=1)
        self.bins[peaks] = np.where(is_clear & ~self.is_lit[peaks], clearest, bins)

    def along(self, values: np.ndarray, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """`values`, (peaks, frames, bins), of each of `peaks` at its row of `bins`."""
        return values[peaks[:, None], np.arange(values.shape[1]), bins % self.size]

    def level_db(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """That is reached in BEST_FRAMES."""
        return DB * np.sort(self.along(self.spectra.level, peaks, bins))[:, -BEST_FRAMES]

    def _prominence(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        return self.along(self.spectra.level, peaks, bins) - self.along(self.spectra.background, peaks, bins)

    def are_same(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """A fast boat lights one cell after another, so its line may show in no frame of both."""
        apart = np.median(np.abs(wrapped(self.bins[one] - self.bins[other], self.size)), axis=1)
        takes_turns = (self.is_lit[one] & self.is_lit[other]).mean(axis=1) < 0.5
        takes_turns &= (self.clarity[one] > 0) & (self.clarity[other] > 0)
        return apart <= np.where(takes_turns, SURGE_BINS, SAME_LINE_BINS)

    def doppler_hz(self, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The median over each look's frames, and their median distance from it, which is NaN if there is no line."""
        below, top, above = (self.along(self.spectra.level, peaks, self.bins[peaks] + step) for step in (-1, 0, 1))
        offset = np.clip((above - below) / (2 * np.maximum(2 * top - below - above, 1e-6)), -0.5, 0.5)
        middle, spread = self._middle(self.bins[peaks] + offset)
        spread[(self.clarity[peaks] <= 0) & (spread > STEADY_BINS)] = np.nan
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

    def _copies(self, place: np.ndarray, low_cells: np.ndarray, own_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of a strong peak, and one in which its line shows as a sidelobe would."""
        clear = np.flatnonzero(self.clarity > 0)
        strong, weak = pairs_within(place[clear] - SIDELOBE_CELLS, place[clear] + SIDELOBE_CELLS, place)
        strong = clear[strong]
        is_still = np.abs(wrapped(self.bins, self.size)).mean(axis=1) < 0.5
        apart_db = np.where(is_still[strong], STILL_DB, APART_DB)
        needed_db = np.where(low_cells[strong] == low_cells[weak], TOUCHING_DB, apart_db)
        copy_db = self.level_db(weak, self.bins[strong])
        is_lit = self.is_lit[strong]
        prominence = (self._prominence(weak, self.bins[strong]) * is_lit).sum(axis=1) / is_lit.sum(axis=1)
        is_copy = (own_db[strong] - copy_db > needed_db) & (prominence > ECHO_PROMINENCE)
        strong, weak, copy_db = strong[is_copy], weak[is_copy], copy_db[is_copy]
        # Sidelobes come in crowds. A bold line alone, or far above the rest, is an object with the same Doppler.
        others = np.bincount(strong)[strong] - 1
        others_db = (np.bincount(strong, copy_db)[strong] - copy_db) / np.maximum(others, 1)
        is_object = (self.clarity[weak] > BOLD_CLARITY) & ((others == 0) | (copy_db - others_db > OVER_SIDELOBES_DB))
        return strong[~is_object], weak[~is_object]

    def main_lobes(self, place: np.ndarray, low_cells: np.ndarray) -> np.ndarray:
        """For each peak, the peak that it is a sidelobe of, or -1.

        A sidelobe is a weak copy of its main lobe's line. A peak that has another line too may be an object
        among the sidelobes, and is judged by that line. `place` rises: it is the cell, far apart for different looks.
        `low_cells` counts those before each peak that are too low for a plot.
        """
        main = np.full(len(place), -1)
        own_db = self.level_db(np.arange(len(place)), self.bins)
        strong, weak = self._copies(place, low_cells, own_db)
        if not len(weak):
            return main
        copies, copy = np.unique(weak, return_inverse=True)
        apart = np.median(np.abs(wrapped(self.bins[weak] - self.bins[strong], self.size)), axis=1)
        is_outshone = (self.clarity[copies] <= 0) | (np.bincount(copy, apart <= COPY_BINS) > 0)
        merit = self.spectra.merit[copies]
        notch = (self.bins[strong][..., None] + np.arange(-NOTCH_BINS, NOTCH_BINS + 1)) % self.size
        merit[copy[:, None, None], np.arange(merit.shape[1])[:, None], notch] = -np.inf
        self._follow(copies[is_outshone], merit[is_outshone])
        self.most_excess[copies] = EXCESS_A_PROMINENCE * (self.clarity[copies] - LEAST_CLARITY)
        is_sidelobe = self.most_excess[copies] <= 0
        sidelobes = copies[is_sidelobe]
        main[sidelobes] = strong[best_of_each(weak, own_db[strong])][is_sidelobe]
        self.bins[sidelobes] = self.bins[main[sidelobes]]
        return main
