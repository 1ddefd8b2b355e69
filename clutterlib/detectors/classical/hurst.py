"""The Hurst exponent of a window's amplitude, which a target raises."""

from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.classical.measures import hurst_slope, per_window
from clutterlib.detectors.classical.references import Referenced, live_mean
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


@dataclass(frozen=True)
class Hurst(Referenced):
    """The exponent has no unit, so it needs no references. Given some, it is standardised by theirs."""

    reference_cells: int = 0

    @property
    def fewest_references(self) -> int:
        return 2 if self.reference_cells else 0

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        slopes = per_window(tile.iq, windows, lambda iq: [hurst_slope(iq)])[..., 0]
        if not self.reference_cells:
            return slopes[tile.cells_to_score]
        references = self.around(slopes, tile).swapaxes(0, 1)
        mean = live_mean(references)
        return (slopes[tile.cells_to_score] - mean) / np.sqrt(live_mean((references - mean) ** 2))
