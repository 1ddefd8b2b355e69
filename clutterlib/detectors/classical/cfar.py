"""Constant false-alarm rate detectors. Each score is the natural logarithm of the textbook's ratio."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from clutterlib.detectors.classical.references import Referenced, dead_as_nan
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


def _power(tile: Tile, windows: Windows) -> np.ndarray:
    """(cells, windows)."""
    return dead_as_nan(windows.cut(np.mean(np.abs(tile.iq).astype(float) ** 2, axis=0)).mean(axis=-1))


@dataclass(frozen=True)
class CellAveraging(Referenced):
    """A window's power over the mean of its references'."""

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        power = _power(tile, windows)
        return np.log(power[tile.cells_to_score] / self.mean_around(power, tile))


@dataclass(frozen=True)
class OrderedStatistic(Referenced):
    """A window's power over the k-th smallest of its P references', with k = ⌈rank × P⌉."""

    rank: float = 0.75

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.rank <= 1:
            raise ValueError(f"rank must lie above 0 and up to 1, not {self.rank}")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        power = _power(tile, windows)
        ordered = np.sort(self.around(power, tile), axis=1)  # NaN comes last
        rank = np.ceil(self.rank * np.isfinite(ordered).sum(axis=1, keepdims=True)).astype(int)
        return np.log(power[tile.cells_to_score] / np.take_along_axis(ordered, rank - 1, axis=1)[:, 0])


@dataclass(frozen=True)
class DopplerBank(Referenced):
    """The largest ratio of a Doppler bin's power to its mean over the references. Zero Doppler is kept."""

    taper: str = "hann"  # any that scipy.signal.get_window knows by name alone

    def __post_init__(self) -> None:
        super().__post_init__()
        signal.get_window(self.taper, 2)

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        tapered = windows.cut(tile.iq) * signal.get_window(self.taper, windows.length)
        spectra = dead_as_nan(np.mean(np.abs(fft.fft(tapered, overwrite_x=True)) ** 2, axis=0))
        return np.log(np.fmax.reduce(spectra[tile.cells_to_score] / self.mean_around(spectra, tile), axis=-1))
