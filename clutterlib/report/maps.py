"""Range-time images of a recording's scores, which are read a piece at a time."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.storage.schemas import Summary

MOST_PIXELS = (240, 480)  # cells and windows; a pixel shows the largest value that falls in it
COLUMNS = ("pol", "cell", "time_s", "range_m", "power_db", "detected", "score_integrated", "threshold")


def peak_image(cell: np.ndarray, window: np.ndarray, values: np.ndarray, full: tuple[int, int]) -> np.ndarray:
    """Thins a `full` grid of cells × windows to MOST_PIXELS without losing a peak; NaN where no value falls."""
    rows, columns = np.minimum(full, MOST_PIXELS)
    image = np.full(rows * columns, np.nan)
    np.fmax.at(image, cell * rows // full[0] * columns + window * columns // full[1], np.asarray(values, float))
    return image.reshape(rows, columns)


class Maps:
    """The images of one polarisation's scores, over cells and windows. They are NaN where nothing was scored."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.first = (summary["first_cell"], summary["first_window"])
        self.full = (summary["last_cell"] + 1 - self.first[0], summary["last_window"] + 1 - self.first[1])
        self.power_db, self.detected, self.highest, self.lowest, self.threshold = np.full(
            (5, *np.minimum(self.full, MOST_PIXELS)), np.nan
        )
        self.range_m = np.full(self.full[0], np.nan)

    @property
    def cells(self) -> tuple[float, float]:
        return self.first[0] - 0.5, self.first[0] + self.full[0] - 0.5

    @property
    def times_s(self) -> tuple[float, float]:
        """The times at the two edges. Each window is drawn a hop wide, at its centre."""
        hop_s = self.summary["hop_s"]
        start = self.first[1] * hop_s + (self.summary["window_s"] - hop_s) / 2
        return start, start + self.full[1] * hop_s

    def is_detected(self, cell: int, time_s: float) -> bool:
        """Whether the map shows a detection there."""
        rows, columns = self.detected.shape
        row = (cell - self.first[0]) * rows // self.full[0]
        column = int(np.interp(time_s, self.times_s, (0, columns)))
        return bool(self.detected[row, min(column, columns - 1)] > 0)

    def add(self, scores: pa.Table) -> None:
        cell, time_s, range_m, power_db, detected, integrated, threshold = (scores[c].to_numpy() for c in COLUMNS[1:])
        cell, window = cell.astype(int) - self.first[0], np.rint(time_s / self.summary["hop_s"]).astype(int)
        self.range_m[cell] = range_m
        images = (self.power_db, self.detected, self.highest, self.threshold)
        for image, values in zip(images, (power_db, detected, integrated, threshold), strict=True):
            np.fmax(image, peak_image(cell, window - self.first[1], values, self.full), out=image)
        np.fmin(self.lowest, -peak_image(cell, window - self.first[1], -integrated, self.full), out=self.lowest)


def gather_maps(pieces: Iterable[pa.Table], summary: Summary) -> dict[str | None, Maps]:
    """The maps of each polarisation that has scores."""
    maps = defaultdict[str | None, Maps](lambda: Maps(summary))
    for piece in pieces:
        for pol in piece["pol"].unique().to_pylist():
            maps[pol].add(piece.filter(pc.field("pol") == pol) if pol else piece)
    return maps
