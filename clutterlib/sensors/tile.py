"""What a sensor hands to a detector."""

from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.sonar.records import Records


@dataclass(frozen=True)
class Tile:
    """A piece of a corrected recording that starts and ends on a window's edge.

    A sonar's holds each cell's records at baseband, end to end. `prf` is then the band's width, and `carrier` its foot.
    """

    iq: np.ndarray  # complex64 (polarisations, cells, pulses); finite, and zero where a cell is dead
    prf: float
    carrier: float
    cells_to_score: slice  # of the cell axis; the other cells are there as neighbours

    @classmethod
    def of_records(cls, records: Records, baseband: np.ndarray, cells_to_score: slice = slice(None)) -> "Tile":
        """From (cells, pings, bins), or from (n, bins) as cells of one ping."""
        return cls(baseband.reshape(1, len(baseband), -1), records.baseband_rate, records.lowest_hz, cells_to_score)
