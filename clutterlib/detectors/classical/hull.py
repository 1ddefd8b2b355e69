"""The tri-feature convex hull of Shui, Li and Xu (IEEE TAES 50(2), 2014). It learns from clutter alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from clutterlib.detectors.classical.cfar import WithReferenceCells
from clutterlib.detectors.classical.measures import per_window, tri_features
from clutterlib.detectors.interface import State
from clutterlib.features.options import option
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


@dataclass(frozen=True)
class Hull(WithReferenceCells):
    """The score is how far a window lies outside the farthest facet, in the clutter's standard deviations."""

    peel: float = option(1e-3, ge=0, le=0.1)  # the share of the clutter that is left outside
    max_examples: int = option(20_000, ge=16)

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        values = per_window(tile.iq, windows, lambda iq: tri_features(iq, tile.sample_rate))
        return values[tile.cells_to_score] / self.mean_around(values, tile)

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        clutter = vectors[~is_target][: self.max_examples]
        scale = clutter.std(axis=0)
        points = clutter / scale
        for _ in range(int(self.peel * len(points))):
            points = np.delete(points, _costliest_vertex(points), axis=0)
        return {"scale": scale, "facets": ConvexHull(points).equations}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        normals, offsets = state["facets"][:, :-1] / state["scale"], state["facets"][:, -1]
        return lambda vectors: np.max(vectors @ normals.T + offsets, axis=1)


def _costliest_vertex(points: np.ndarray) -> int:
    """The vertex without which the hull is smallest."""
    outer = ConvexHull(points).vertices
    inside = np.delete(np.arange(len(points)), outer)
    # Only the next layer in can take a lost vertex's place.
    inner = inside[ConvexHull(points[inside]).vertices] if len(inside) > 2 * points.shape[1] else inside
    shell = points[np.concatenate([outer, inner])]
    return int(outer[np.argmin([ConvexHull(np.delete(shell, index, axis=0)).volume for index in range(len(outer))])])
