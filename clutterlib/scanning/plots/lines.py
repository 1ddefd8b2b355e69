"""The Doppler line of each peak."""

import numpy as np
from scipy import ndimage

from clutterlib.sensors.interface import Spectra
from clutterlib.storage.schemas import SPECTRUM_SHAPE, SPECTRUM_STEP_DB
from clutterlib.tracking.beam import wrapped

# A prominence is in units of ln power, over the mean of that in the band around the line.
BEST_FRAMES = 3  # by which a line is judged, as a fast boat is in a cell for no more
CLEAR_PROMINENCE = 3.3  # in those frames; the highest of 256 bins of clutter reaches it once in 100 looks
LIT_PROMINENCE = 2.9  # in any one frame
LEAST_CLARITY = -0.5  # of a line among sidelobes that makes a plot; clutter has one in 15 looks
EXCESS_A_PROMINENCE = 4.0
SAME_LINE_BINS = 2
STEADY_BINS = 0.4  # a line so steady is no chance, however faint
WIDEST_BINS = 16
SURGE_BINS = 6  # by which a line may move between two frames of a look
NOTCH_BINS = 6
ROUGH_SEA, SEA_MARGIN = 0.4, 1.5  # a sea's mean prominence over the first counts so many times against a line
TURNING_SHARE, TURNING_BINS = 0.3, 16  # by which the Doppler of a ship that turns differs from one part to the next
DB = 10 / np.log(10)


class Lines:
    """The first axis of each array is that of the measured peaks."""

    def __init__(self, spectra: Spectra, sea: Spectra) -> None:
        """`sea` has the spectra of some looks at clutter; there may be none."""
        self.spectra = spectra
        # A calm sea is a line too.
        prominence = (sea.level - sea.background).sum(axis=(0, 1)) / max(sea.level[..., 0].size, 1)
        self._sea = SEA_MARGIN * ndimage.maximum_filter1d(np.maximum(prominence - ROUGH_SEA, 0), 5, mode="wrap")
        peaks, frames, self.size = spectra.level.shape
        self.bins = np.zeros((peaks, frames), int)  # where the line is
        self.is_lit = np.zeros((peaks, frames), bool)  # the frames in which a clear line shows
        self.clarity = np.zeros(peaks)  # its prominence over the least that is clear
        self._follow(np.arange(peaks), spectra.merit, np.zeros(self.size))

    def _follow(self, peaks: np.ndarray, merit: np.ndarray, discount: np.ndarray) -> None:
        """Where a clear line doesn't show, it is taken to be where it shows best. `discount` is (bins,)."""
        bins = merit.argmax(axis=-1)
        prominence = self._prominence(peaks, bins) - discount[bins] - np.log(np.log(self.size) / np.log(256))
        best = np.sort(prominence)[:, -BEST_FRAMES:]
        self.clarity[peaks] = best.mean(axis=1) - CLEAR_PROMINENCE
        is_clear = self.clarity[peaks, None] > 0
        self.is_lit[peaks] = is_clear & (prominence >= np.minimum(best[:, :1], LIT_PROMINENCE))
        clearest = np.take_along_axis(bins, prominence.argmax(axis=1)[:, None], axis=1)
        self.bins[peaks] = np.where(is_clear & ~self.is_lit[peaks], clearest, bins)

    def avoid_sea(self, peaks: np.ndarray) -> None:
        """Each of `peaks` takes its best line but for the sea's."""
        self._follow(peaks, self.spectra.merit[peaks] - self._sea, self._sea)

    def avoid(self, peaks: np.ndarray, bins: np.ndarray) -> None:
        """Each of `peaks` takes its best line away from the sea's, and from its one or more rows of `bins`."""
        changed, row = np.unique(peaks, return_inverse=True)
        merit = self.spectra.merit[changed] - self._sea
        notch = (bins[..., None] + np.arange(-NOTCH_BINS, NOTCH_BINS + 1)) % self.size
        merit[row[:, None, None], np.arange(merit.shape[1])[:, None], notch] = -np.inf
        self._follow(changed, merit, self._sea)

    def excess(self, peaks: np.ndarray) -> np.ndarray:
        """That their lines alone account for; it is at most 0 for a line that makes no plot."""
        return EXCESS_A_PROMINENCE * (self.clarity[peaks] - LEAST_CLARITY)

    def along(self, values: np.ndarray, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """`values`, (peaks, frames, bins), of each of `peaks` at its row of `bins`."""
        return values[peaks[:, None], np.arange(values.shape[1]), bins % self.size]

    def level_db(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """That is reached in BEST_FRAMES."""
        return DB * np.sort(self.along(self.spectra.level, peaks, bins))[:, -BEST_FRAMES]

    def _prominence(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        return self.along(self.spectra.level, peaks, bins) - self.along(self.spectra.background, peaks, bins)

    def contrast(self, peaks: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """The prominence over the bins just beside, which a narrow sea nearby doesn't raise."""
        level, *beside = (self.along(self.spectra.level, peaks, bins + step) for step in (0, -3, -2, 2, 3))
        return level - np.mean(beside, axis=0)

    def bins_apart(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.median(np.abs(wrapped(self.bins[one] - self.bins[other], self.size)), axis=1)

    def are_same(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """A fast boat lights one cell after another, so its line may show in no frame of both."""
        takes_turns = (self.is_lit[one] & self.is_lit[other]).mean(axis=1) < 0.5
        takes_turns &= (self.clarity[one] > 0) & (self.clarity[other] > 0)
        return self.bins_apart(one, other) <= np.where(takes_turns, SURGE_BINS, SAME_LINE_BINS)

    def may_be_one_hull(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        speed = np.median(np.abs(wrapped(self.bins[one], self.size)), axis=1)
        return self.bins_apart(one, other) <= np.minimum(TURNING_SHARE * speed, TURNING_BINS)

    def doppler_hz(self, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The median over each look's frames, and their median distance from it, which is NaN if there is no line."""
        below, top, above = (self.along(self.spectra.level, peaks, self.bins[peaks] + step) for step in (-1, 0, 1))
        offset = np.clip((above - below) / (2 * np.maximum(2 * top - below - above, 1e-6)), -0.5, 0.5)
        middle, spread = self._middle(self.bins[peaks] + offset)
        spread[(self.clarity[peaks] <= 0) & (spread > STEADY_BINS)] = np.nan
        spread[spread > WIDEST_BINS] = np.nan  # two lines take turns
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
