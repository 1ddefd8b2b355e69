"""The Hurst exponent of a window's amplitude, which a target raises."""

from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.classical.cfar import WithReferenceCells, live_mean
from clutterlib.detectors.classical.measures import hurst_slope, per_window
from clutterlib.features.options import option
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


@dataclass(frozen=True)
class Hurst(WithReferenceCells):
    """The exponent has no unit, so it needs no references. Given some, it is standardised by theirs."""

    reference_cells: int = option(0, ge=0, le=64)

    def __post_init__(self) -> None:
        if self.reference_cells == 1:
            raise ValueError("reference_cells must be 0, or 2 or more, to give a standard deviation")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        slopes = per_window(tile.iq, windows, lambda iq: [hurst_slope(iq)])[..., 0]
        if not self.reference_cells:
            return slopes[tile.cells_to_score]
        references = self.around(slopes, tile).swapaxes(0, 1)
        mean = live_mean(references)
        return (slopes[tile.cells_to_score] - mean) / np.sqrt(live_mean((references - mean) ** 2))
