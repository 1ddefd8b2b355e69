"""The reference cells that a cell under test is compared with."""

from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.tile import Tile


@dataclass(frozen=True)
class Referenced:
    """Both counts are for each side. A dead reference is left out.

    Near a recording's end, the other side makes up the number, so that every cell has the same false-alarm rate.
    """

    guard_cells: int = 2
    reference_cells: int = 4

    def __post_init__(self) -> None:
        if not (0 <= self.guard_cells <= 64 and self.fewest_references <= self.reference_cells <= 64):
            raise ValueError(f"need 0 to 64 guard_cells, and {self.fewest_references} to 64 reference_cells")

    @property
    def fewest_references(self) -> int:
        return 1

    @property
    def neighbour_cells(self) -> int:
        return self.guard_cells + 2 * self.reference_cells if self.reference_cells else 0

    @property
    def fewest_cells(self) -> int:
        """So that the middle cell has a reference too."""
        return 2 * self.guard_cells + 2

    def references_of(self, cell: int, cells: int) -> np.ndarray:
        away = np.abs(np.arange(cells) - cell)
        nearest_first = np.argsort(away, kind="stable")
        return np.sort(nearest_first[away[nearest_first] > self.guard_cells][: 2 * self.reference_cells])

    def around(self, values: np.ndarray, tile: Tile) -> np.ndarray:
        """From (cells, ...), each scored cell's references: (cells to score, references, ...), padded with NaN."""
        scored = range(len(values))[tile.cells_to_score]
        gathered = np.full((len(scored), 2 * self.reference_cells, *values.shape[1:]), np.nan, values.dtype)
        for row, cell in enumerate(scored):
            references = self.references_of(cell, len(values))
            gathered[row, : len(references)] = values[references]
        return gathered

    def mean_around(self, values: np.ndarray, tile: Tile) -> np.ndarray:
        """From (cells, ...), the mean over each scored cell's references that are not NaN."""
        cells = range(len(values))
        return np.stack(
            [live_mean(values[self.references_of(cell, len(cells))]) for cell in cells[tile.cells_to_score]]
        )


def live_mean(values: np.ndarray) -> np.ndarray:
    """Along the first axis. NaN, and no warning, where there is nothing else."""
    return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def dead_as_nan(level: np.ndarray) -> np.ndarray:
    return np.where(level > 0, level, np.nan)
