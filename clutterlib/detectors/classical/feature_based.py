"""Feature-based detectors from the sea-clutter literature, and the hand-made features that they measure.

Each feature maps I/Q (..., pulses) to (...), and is NaN for a window of zeros."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import fft, ndimage, spatial, special

from clutterlib.detectors.classical.cfar import WithReferenceCells, dead_as_nan, live_mean, squared
from clutterlib.detectors.interface import State
from clutterlib.features.options import option
from clutterlib.sensors.tile import Tile, Windows

SHORTEST_WINDOW = 16  # pulses
BESIDE_PEAK_HZ = (5.0, 50.0)
AMPLITUDE_BINS = 32
BRIGHT_SHARE = 0.02  # of a spectrogram's points

SCORED_AT_ONCE = 1024
FOLDS = 5


def per_window(iq: np.ndarray, windows: Windows, measure: Callable[[np.ndarray], list[np.ndarray]]) -> np.ndarray:
    """From (polarisations, cells, pulses), the values of `measure`: (cells, windows, values)."""
    if windows.length < SHORTEST_WINDOW:
        raise ValueError(f"a window of {windows.length} pulses is too short; it needs {SHORTEST_WINDOW}")
    cells = windows.cut(iq.astype(complex)).swapaxes(0, 1)  # one at a time, to stay in cache
    return np.stack([np.stack(measure(cell), axis=-1).mean(axis=0) for cell in cells])


def hurst_slope(iq: np.ndarray) -> np.ndarray:
    """The slope of log RMS(u[n + d] − u[n]) on log d, for u = |iq| and d = 4, 8, … up to half the window."""
    amplitude = np.abs(iq)
    lags = 2 ** np.arange(2, int(np.log2(iq.shape[-1])))
    changes = (amplitude[..., lag:] - amplitude[..., :-lag] for lag in lags)
    spread = np.stack([np.vecdot(change, change) / change.shape[-1] for change in changes], -1)
    centred = np.log(lags) - np.log(lags).mean()
    return 0.5 * np.log(dead_as_nan(spread)) @ centred / (centred @ centred)


def amplitude_entropy(iq: np.ndarray) -> np.ndarray:
    """The entropy of the histogram of |iq|, in equal bins from zero to its largest value."""
    amplitude = np.abs(iq)
    largest = dead_as_nan(amplitude.max(axis=-1))
    bins = (
        (amplitude / np.nan_to_num(largest, nan=1)[..., None] * AMPLITUDE_BINS).astype(int).clip(max=AMPLITUDE_BINS - 1)
    )
    offsets = AMPLITUDE_BINS * np.arange(largest.size).reshape(*largest.shape, 1)
    counts = np.bincount((bins + offsets).ravel(), minlength=AMPLITUDE_BINS * largest.size)
    entropy = special.entr(counts.reshape(*largest.shape, -1) / iq.shape[-1]).sum(axis=-1)
    return np.where(np.isnan(largest), np.nan, entropy)


def spectral_peak(iq: np.ndarray) -> np.ndarray:
    """The amplitude spectrum's peak over its mean."""
    spectrum = np.abs(fft.fft(iq))
    return spectrum.max(axis=-1) / spectrum.mean(axis=-1)


def tri_features(iq: np.ndarray, sample_rate: float) -> list[np.ndarray]:
    """Mean amplitude; the Doppler peak over the mean at 5 to 50 Hz either side of it; the spectrum's entropy."""
    spectrum = np.abs(fft.fft(iq))
    pulses = iq.shape[-1]
    nearest, farthest = (min(max(round(hz * pulses / sample_rate), 1), pulses // 2) for hz in BESIDE_PEAK_HZ)
    beside = np.outer([-1, 1], np.arange(nearest, farthest + 1)).ravel()
    around = np.take_along_axis(spectrum, (spectrum.argmax(axis=-1)[..., None] + beside) % pulses, axis=-1)
    shares = spectrum / spectrum.sum(axis=-1, keepdims=True)
    entropy = -np.vecdot(shares, np.log(shares + np.finfo(float).tiny))
    return [dead_as_nan(np.abs(iq).mean(axis=-1)), spectrum.max(axis=-1) / around.mean(axis=-1), entropy]


def spectrogram_features(iq: np.ndarray) -> list[np.ndarray]:
    """The ridge's share of the power; how many regions the brightest points form; the size of the largest."""
    frame = iq.shape[-1] // 4
    frames = Windows(frame, max(frame // 4, 1), 1.0).cut(iq) * scipy.signal.get_window("hann", frame)
    power = fft.fftshift(squared(fft.fft(frames, overwrite_x=True)), axes=-1)
    ridge = power.max(axis=-1).sum(axis=-1) / power.sum(axis=(-2, -1))
    power = power.reshape(-1, *power.shape[-2:])
    rank = math.ceil((1 - BRIGHT_SHARE) * (power[0].size - 1))
    bright = power >= np.partition(power.reshape(len(power), -1), rank)[:, rank, None, None]
    regions, count = ndimage.label(bright, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))
    owner = np.zeros(count, int)
    largest = np.zeros(len(power))
    points = np.flatnonzero(bright)
    region_of_point = regions.ravel()[points] - 1
    owner[region_of_point] = points // power[0].size
    np.maximum.at(largest, owner, np.bincount(region_of_point).astype(float))
    shapes = (np.bincount(owner, minlength=len(power)), largest)
    return [ridge, *(np.where(np.isnan(ridge), np.nan, value.reshape(ridge.shape)) for value in shapes)]


@dataclass(frozen=True)
class Hurst(WithReferenceCells):
    """The Hurst exponent of a window's amplitude, which a target raises.

    It has no unit, so it needs no reference cells. Given some, it is standardised by theirs.
    """

    reference_cells: int = option(0, ge=0, le=64)

    needs_phase = False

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


@dataclass(frozen=True)
class Hull(WithReferenceCells):
    """The tri-feature convex hull of Shui, Li and Xu (IEEE TAES 50(2), 2014). It learns from clutter alone.

    The score is how far a window lies outside the farthest facet, in the clutter's standard deviations.
    """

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
        return {"scale": scale, "facets": spatial.ConvexHull(points).equations}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        normals, offsets = state["facets"][:, :-1] / state["scale"], state["facets"][:, -1]
        return lambda vectors: np.max(vectors @ normals.T + offsets, axis=1)


def _costliest_vertex(points: np.ndarray) -> int:
    """The vertex without which the hull is smallest."""
    outer = spatial.ConvexHull(points).vertices
    inside = np.delete(np.arange(len(points)), outer)
    # Only the next layer in can take a lost vertex's place.
    inner = inside[spatial.ConvexHull(points[inside]).vertices] if len(inside) > 2 * points.shape[1] else inside
    shell = points[np.concatenate([outer, inner])]
    return int(
        outer[np.argmin([spatial.ConvexHull(np.delete(shell, index, axis=0)).volume for index in range(len(outer))])]
    )


@dataclass(frozen=True)
class Knn(WithReferenceCells):
    """Nearest neighbours on eight features, after Guo and Shui (IEEE TAES, 2020).

    The score is the log of the inverse-distance votes of the k nearest targets over those of the k nearest clutter.

    A share of target labels among k neighbours would tie at 0 and 1, where no threshold can be set. Distance
    from the clutter also does the work of the paper's anomaly stage. Features are weighted by how well each
    parts the classes. With no reference cells they are the window's own, and its level is left out.
    """

    reference_cells: int = option(4, ge=0, le=64)
    neighbours: int = 30
    max_examples: int = 20_000  # of each class

    def __post_init__(self) -> None:
        if not 1 <= self.neighbours <= self.max_examples:
            raise ValueError("need 1 <= neighbours <= max_examples")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        def features(iq: np.ndarray) -> list[np.ndarray]:
            positive = [*tri_features(iq, tile.sample_rate), *spectrogram_features(iq)]
            return [*map(np.log, positive), amplitude_entropy(iq), hurst_slope(iq)]

        values = per_window(tile.iq, windows, features)
        own = values[tile.cells_to_score]
        return own - self.mean_around(values, tile) if self.reference_cells else own[..., 1:]

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        targets, clutter = vectors[is_target][: self.max_examples], vectors[~is_target][: self.max_examples]
        spread = np.sqrt(targets.var(axis=0) + clutter.var(axis=0)) + 1e-12
        weights = np.sqrt(np.abs(targets.mean(axis=0) - clutter.mean(axis=0)) / spread) / spread
        return {"weights": weights, "targets": targets.astype(np.float32), "clutter": clutter.astype(np.float32)}

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        targets, clutter = (spatial.KDTree(state[name] * state["weights"]) for name in ("targets", "clutter"))
        ranks = list(range(1, min(self.neighbours, targets.n, clutter.n) + 1))

        def votes(tree: spatial.KDTree, vectors: np.ndarray) -> np.ndarray:
            return np.sum(1 / (tree.query(vectors * state["weights"], ranks)[0] + 1e-6), axis=1)

        return lambda vectors: np.log(votes(targets, vectors) / votes(clutter, vectors))


@dataclass(frozen=True)
class Svm:
    """A support vector machine on three features, after Li et al. (IEEE GRSL 16(8), 2019).

    The score is the decision value of an RBF kernel on standardised features.

    The penalties are for classes of equal size, and are scaled for others. Of several `scales` for both, the one
    that is most accurate under cross-validation within the training examples is used.
    """

    target_penalty: float = 1.0
    clutter_penalty: float = 1.0
    scales: tuple[float, ...] = (1.0,)
    gamma: float | None = None  # by default, one over the number of features
    max_examples: int = 5_000  # of each class

    def __post_init__(self) -> None:
        numbers = (self.target_penalty, self.clutter_penalty, *self.scales, self.gamma, self.max_examples)
        if not (self.scales and all(value is None or 0 < value < np.inf for value in numbers)):
            raise ValueError("the penalties, scales, gamma and max_examples must be positive")

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        own = tile.iq[:, tile.cells_to_score]
        return per_window(own, windows, lambda iq: [amplitude_entropy(iq), hurst_slope(iq), spectral_peak(iq)])

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        # A scan needs only the arrays.
        from sklearn import model_selection, svm

        clutter, targets = vectors[~is_target][: self.max_examples], vectors[is_target][: self.max_examples]
        points, labels = np.concatenate([clutter, targets]), np.repeat([0, 1], [len(clutter), len(targets)])
        scale = points.std(axis=0) + 1e-12
        penalties = np.array([self.clutter_penalty, self.target_penalty]) * len(points) / (2 * np.bincount(labels))
        machine = svm.SVC(C=self.scales[0], gamma=self.gamma or "auto", class_weight=dict(enumerate(penalties)))
        if self.scales[1:]:
            folds = model_selection.RepeatedStratifiedKFold(
                n_splits=min(FOLDS, *np.bincount(labels)), n_repeats=3, random_state=0
            )
            search = model_selection.GridSearchCV(machine, {"C": self.scales}, cv=folds, refit=False)
            machine.set_params(**search.fit(points / scale, labels).best_params_)
        machine.fit(points / scale, labels)
        return {
            "scale": scale,
            "support": machine.support_vectors_,
            "coefficients": machine.dual_coef_[0],
            "intercept": machine.intercept_,
        }

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        scale, support, coefficients, intercept = (state[n] for n in ("scale", "support", "coefficients", "intercept"))
        gamma = self.gamma or 1 / len(scale)

        def decide(vectors: np.ndarray) -> np.ndarray:
            return (
                np.exp(-gamma * spatial.distance.cdist(vectors / scale, support, "sqeuclidean")) @ coefficients
                + intercept
            )

        return lambda vectors: np.concatenate(
            [decide(vectors[start : start + SCORED_AT_ONCE]) for start in range(0, len(vectors), SCORED_AT_ONCE)]
        )
