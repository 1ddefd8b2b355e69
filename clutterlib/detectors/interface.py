"""What thresholds, scans and reports know of a detector."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clutterlib.features.windows import WindowSpec


@dataclass(frozen=True)
class Tile:
    """A piece of a corrected recording that starts and ends on a window's edge."""

    iq: np.ndarray  # complex64 (polarisations, cells, pulses); finite
    prf: float
    carrier: float
    cells_to_score: slice  # of the cell axis; the other cells are there as neighbours


class Detector(Protocol):
    """Maps a tile to scores. A window's score must not depend on where the tile was cut."""

    window: WindowSpec
    # Scored together, in this order. None: each polarisation of a recording, on its own.
    polarisations: tuple[str, ...] | None
    # Wanted on each side of a scored cell. There are fewer at the ends of a recording.
    neighbour_cells: int

    def score(self, tile: Tile) -> np.ndarray:
        """Float32 (cells to score, windows); higher is more like a target. Logits, which never saturate."""
        ...
