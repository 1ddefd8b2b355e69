"""Tracing, from cell to cell, a DC that is smooth and yet fits no polynomial."""

import numpy as np
from pydantic import BaseModel
from scipy.interpolate import CubicSpline

from clutterlib.sensors.radar.corrections.profiles import OUTLIER_COST, Fit

NEIGHBOURS = 4  # from which a cell's value is predicted
FEWEST_MISSED, LEAST_MISSED_SHARE = 4, 0.25  # of the cells. Fewer that lie off the polynomial are echoes
ROUGHNESS = 0.15  # of the misfit's step from cell to cell, or of half its size. Land's is about 0.7
EDGE_OVER_STEP = 2.0
FEWEST_TRACED = 8  # fewer cells of land may be smooth by chance
LEAST_TRACED_SHARE = 0.7  # of the cells that the polynomial missed


class Trace(BaseModel):
    """A spline through the means of these cells, which keeps its end values beyond them."""

    cells: list[int]
    values: list[complex]

    def at(self, cells: np.ndarray) -> np.ndarray:
        return np.asarray(CubicSpline(self.cells, self.values)(np.clip(cells, self.cells[0], self.cells[-1])))


def trace_misfit(fit: Fit, cells: np.ndarray, values: np.ndarray, variances: np.ndarray) -> Trace | None:
    """The curve through `values`, (cells,), if what `fit` leaves of them changes smoothly, and so is not echoes.

    Cells that stand out from their neighbours are passed over, so land keeps its echo.
    """
    missed = ~fit.holds
    pairs = missed[1:] & missed[:-1]
    if missed.sum() < max(FEWEST_MISSED, LEAST_MISSED_SHARE * len(cells)) or not pairs.any():
        return None
    misfit = values - fit.profile.at(cells)
    steps = np.abs(np.diff(misfit))
    step, edges = np.median(steps[pairs]), steps[missed[1:] != missed[:-1]]
    if edges.size and edges.min() > EDGE_OVER_STEP * step:  # an echo starts at once, where a misfit grows
        return None
    if step**2 < 2 * OUTLIER_COST * np.median(variances[missed]):  # a wide echo, alike in all its cells
        return None
    tolerances = ROUGHNESS * max(step, np.median(np.abs(misfit[missed])) / 2) + np.sqrt(OUTLIER_COST * variances)
    kept = np.arange(len(cells))
    while len(kept) >= FEWEST_TRACED and missed[kept].sum() >= LEAST_TRACED_SHARE * missed.sum():
        roughness = _roughness(cells[kept], values[kept]) / tolerances[kept]
        if roughness.max() < 1:
            return Trace(cells=cells[kept].tolist(), values=values[kept].tolist())
        # An echo makes its neighbours look rough too, so the cell goes whose absence helps most.
        # One that lies on the polynomial stays, or the trace could leave the sea to pass through land.
        rests = [np.delete(kept, index) for index in np.flatnonzero(missed[kept])]
        kept = min(rests, key=lambda rest: np.sum(_roughness(cells[rest], values[rest]) / tolerances[rest]))
    return None


def _roughness(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far each cell and its nearest neighbours, (cells,), lie from the cubic that fits them best."""
    firsts = np.clip(np.arange(len(cells)) - NEIGHBOURS // 2, 0, len(cells) - NEIGHBOURS - 1)
    groups = firsts[:, None] + np.arange(NEIGHBOURS + 1)
    spacings = cells[groups][:, :, None] - cells[groups][:, None] + np.eye(NEIGHBOURS + 1)
    weights = 1 / spacings.prod(axis=2)  # of a divided difference, which is zero for any cubic
    return np.asarray(np.abs(np.sum(weights * values[groups], axis=1)) / np.linalg.norm(weights, axis=1))
