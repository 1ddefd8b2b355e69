"""How a receiver's DC or hum changes with range, told apart from the echoes that lie on top of it.

The profile is a polynomial that ignores outlying cells. A DC that is smooth but fits no polynomial gets a spline."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import scipy
from numpy.polynomial import chebyshev

# Costs are squared errors over the noise's variance. A slope costs more than an outlier, so one echo tilts nothing.
OUTLIER_COST = 9.0
SLOPE_COST = 13.0
TERM_COST = 4.0  # for each further one
CELLS_PER_TERM = 1.5  # at least, since a polynomial passes through any cells that are as few as its terms
RANDOM_STARTS = 72
REFITS = 3

# A DC that settles after the transmitted pulse bends most at near range, which these axes stretch.
Axis = Literal["linear", "root", "log"]
AXES: dict[Axis, Callable[[np.ndarray], np.ndarray]] = {"linear": np.asarray, "root": np.sqrt, "log": np.log1p}
AXIS_COST = OUTLIER_COST  # so that no axis is stretched just to take in an echo in the first cell

MOST_RIVALS = 2
END_ODDS = 30.0  # for each end of the range that a curve holds: an echo ends somewhere, and the receiver doesn't
SMALL_GROUP_ODDS = {1: 0.01, 2: 0.1}  # by the number of cells: any one cell fits, and a point echo spills into two
MID_SCALES = 2.0 ** np.arange(7, 16) * (1 + 1j)  # where unsigned converters of 8 to 16 bits put zero volts
MID_SCALE_TOLERANCE = 0.1  # IPIX's zeros lie 7% off
MOST_CHANCE = 0.05
FEWEST_CELLS_FOR_A_MINORITY = 6  # in fewer, the two flanks of one echo would pass for the receiver

NEIGHBOURS = 4  # from which a cell's value is predicted
FEWEST_MISSED, LEAST_MISSED_SHARE = 4, 0.25  # of the cells. Fewer that lie off the polynomial are echoes
ROUGHNESS = 0.15  # of the misfit's step from cell to cell, or of half its size. Land's is about 0.7
EDGE_OVER_STEP = 2.0
FEWEST_SPLINE_CELLS = 8  # fewer cells of land may be smooth by chance
LEAST_SPLINE_SHARE = 0.7  # of the cells that the polynomial missed


@dataclass(frozen=True)
class Profile:
    """A complex polynomial over the cells from `first` to `last`, which keeps its end values beyond them."""

    first: float
    last: float
    terms: list[complex]  # of a Chebyshev series
    axis: Axis = "linear"  # the function of a cell's number that it is a polynomial in

    def at(self, cells: np.ndarray) -> np.ndarray:
        return np.asarray(chebyshev.chebval(_positions(cells, self.first, self.last, self.axis), self.terms))


@dataclass(frozen=True)
class Fit:
    """A curve, and the cells that lie on it to within their noise."""

    profile: Profile
    holds: np.ndarray  # bool (cells,)
    cost: float


def fit_receiver(
    cells: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    may_be_dead: np.ndarray,
    *,
    most_terms: int,
    fewest_in_rival: int = 1,
) -> Fit:
    """The smooth curve through complex `values`, (cells,), that is the receiver's own.

    A point echo lies off every curve. A wide one can make a curve of its own, through more cells than the
    receiver's, so the cells that are left over may put up a rival, unless they `may_be_dead`.
    `cells` are numbers, in rising order.
    """
    everywhere = np.ones(len(cells), bool)
    best = _best_curve(cells, values, variances, everywhere, most_terms)
    if len(best.profile.terms) > 2 or best.holds.mean() < 0.5:
        stretched = [_best_curve(cells, values, variances, everywhere, most_terms, axis) for axis in ("root", "log")]
        best = min([best, *stretched], key=lambda fit: fit.cost)
    fits = [best]
    left_over = ~best.holds & ~may_be_dead
    if left_over.sum() < fewest_in_rival:
        return best
    while left_over.any() and len(fits) <= MOST_RIVALS:
        fits.append(_best_curve(cells, values, variances, left_over, most_terms))
        left_over = left_over & ~fits[-1].holds
    # A cell or two, nearer to the curve than its own rise and fall, are where it bends too fast to be followed.
    fitted = best.profile.at(cells)
    is_apart = np.abs(values - fitted) > np.abs(fitted - fitted.mean()).max()
    rivals = [fit for fit in fits[1:] if fit.holds.sum() not in SMALL_GROUP_ODDS or is_apart[fit.holds].all()]
    rivals = [fit for fit in rivals if fit.holds.sum() >= fewest_in_rival]
    return max([best, *rivals], key=lambda fit: _odds_of_receiver(fit, cells, variances)) if rivals else best


def is_beyond_chance(fit: Fit, cells: np.ndarray, values: np.ndarray, variances: np.ndarray) -> bool:
    """Whether the curve holds more cells than it would if each had an unrelated value."""
    count = int(fit.holds.sum())
    if count >= max(len(cells) / 2, len(fit.profile.terms) + 2):
        return True
    if not count or len(cells) < FEWEST_CELLS_FOR_A_MINORITY:
        return False
    fitted = fit.profile.at(cells)
    tolerance = OUTLIER_COST * np.median(variances[fit.holds])
    chance_of_one = min(2 * tolerance / np.median(np.abs(values - fitted)[~fit.holds] ** 2), 1)
    is_at_zero = _squared_offset(fitted[fit.holds], 0) < tolerance
    coincidences = count - len(fit.profile.terms) + is_at_zero
    ends = int(fit.holds[0]) + int(fit.holds[-1])
    return bool(math.comb(len(cells) - ends, count - ends) * chance_of_one**coincidences < MOST_CHANCE)


def _positions(cells: np.ndarray, first: float, last: float, axis: Axis) -> np.ndarray:
    return np.asarray(np.interp(AXES[axis](cells), AXES[axis](np.array([first, last])), [-1, 1]))


def _squared_offset(fitted: np.ndarray, tolerance: float) -> float:
    """How far a curve typically lies from the nearest value that a perfect receiver would give."""
    zeros = np.append(MID_SCALES, 0)[:, None]
    return float(np.median(np.maximum(np.abs(fitted - zeros), tolerance * np.abs(zeros)) ** 2, axis=1).min())


def _odds_of_receiver(fit: Fit, cells: np.ndarray, variances: np.ndarray) -> float:
    """The odds that a curve is the receiver's.

    They rise if it holds many cells, reaches the ends of the range, and lies near zero volts.
    """
    count = int(fit.holds.sum())
    ends = int(fit.holds[0]) + int(fit.holds[-1])
    offset = _squared_offset(fit.profile.at(cells[fit.holds]), MID_SCALE_TOLERANCE) + np.median(variances[fit.holds])
    return float(count * SMALL_GROUP_ODDS.get(count, 1) * END_ODDS**ends / offset)


def _best_curve(
    cells: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    among: np.ndarray,
    most_terms: int,
    axis: Axis = "linear",
) -> Fit:
    """The polynomial of least cost through the cells `among`, by sample consensus (MSAC) for each number of terms."""
    numbers, values, weights = cells[among], values[among], 1 / variances[among]
    count = len(numbers)
    positions = _positions(numbers, numbers[0], numbers[-1], axis)
    least_cost, best_terms, best_holds = np.inf, 1, np.ones(count, bool)
    previous = best_holds
    for terms in range(1, max(min(most_terms, int(count / CELLS_PER_TERM)), 1) + 1):
        price = 0 if terms == 1 else SLOPE_COST + (terms - 2) * TERM_COST
        if least_cost < price + count / 2:  # noise alone costs about 1 a cell
            break
        basis = chebyshev.chebvander(positions, terms - 1)
        holds = np.vstack([_starts(count, terms), previous, np.ones(count, bool)])
        for _ in range(REFITS):
            errors = weights * np.abs(values - _least_squares(basis, values, holds * weights) @ basis.T) ** 2
            fitted_to, holds = holds, errors < OUTLIER_COST
            if np.array_equal(holds, fitted_to):
                break
        costs = np.minimum(errors, OUTLIER_COST).sum(axis=1) + price
        previous = holds[costs.argmin()]
        if costs.min() < least_cost and previous.sum() >= (1 if terms == 1 else CELLS_PER_TERM * terms):
            least_cost, best_terms, best_holds = costs.min(), terms, previous

    # A bent curve runs wild outside its data, so it is level beyond the next sampled cell.
    spacing = (cells[-1] - cells[0]) / max(len(cells) - 1, 1) or 1
    spanned = numbers[best_holds] if best_terms > 2 else cells
    first, last = spanned[0] - spacing, spanned[-1] + spacing
    if axis != "linear":
        first = max(first, 0)
        least_cost += AXIS_COST
    basis = chebyshev.chebvander(_positions(numbers, first, last, axis), best_terms - 1)
    series = _least_squares(basis, values, best_holds[None] * weights)[0]
    profile = Profile(first=float(first), last=float(last), terms=series.tolist(), axis=axis)
    holds = among.copy()
    holds[among] = best_holds
    return Fit(profile, holds, least_cost)


@lru_cache(maxsize=256)
def _starts(count: int, terms: int) -> np.ndarray:
    """The cells that each first guess is fitted to, bool (guesses, cells)."""
    if terms == 1:
        return np.eye(count, dtype=bool)
    # A fixed seed, so that a recording always gets the same survey.
    shuffles = np.random.default_rng(0).random((RANDOM_STARTS, count)).argsort(axis=1)
    spares = np.arange(RANDOM_STARTS)[:, None] % 3 // 2  # few cells avoid land more often, and one more is steadier
    return np.asarray(shuffles < terms + spares)


def _least_squares(basis: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coefficients, (fits, terms), of `basis`, (cells, terms), for each row of `weights`, (fits, cells)."""
    terms = basis.shape[1]
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    normal = (shares @ products).reshape(-1, terms, terms) + 1e-14 * np.eye(terms)  # a start may hold too few cells
    centre = values[weights.sum(axis=0).argmax()]  # taken out, so that a large DC costs no precision
    # Real and imaginary parts lie side by side, so that the system is real.
    sums = shares @ np.multiply(basis, (values - centre)[:, None], order="C").view(float)
    series = np.linalg.solve(normal, sums.reshape(-1, terms, 2)).view(complex)[..., 0]
    series[:, 0] += centre
    return series


@dataclass(frozen=True)
class SplineProfile:
    """A spline through the means of these cells, which keeps its end values beyond them."""

    cells: list[int]
    values: list[complex]

    def at(self, cells: np.ndarray) -> np.ndarray:
        spline = scipy.interpolate.CubicSpline(self.cells, self.values)  # few recordings need it, so it loads late
        return np.asarray(spline(np.clip(cells, self.cells[0], self.cells[-1])))


def fit_spline(fit: Fit, cells: np.ndarray, values: np.ndarray, variances: np.ndarray) -> SplineProfile | None:
    """The curve through `values`, (cells,), if what `fit` leaves of them changes smoothly, and so is not echoes.

    Cells that stand out from their neighbours are passed over, so land keeps its echo.
    """
    missed = ~fit.holds
    pairs = missed[1:] & missed[:-1]
    if missed.sum() < max(FEWEST_MISSED, LEAST_MISSED_SHARE * len(cells)) or not pairs.any():
        return None
    misfit = values - fit.profile.at(cells)
    steps = np.abs(np.diff(misfit))
    step = np.median(steps[pairs])
    edges = steps[missed[1:] != missed[:-1]]
    if edges.size and edges.min() > EDGE_OVER_STEP * step:  # an echo starts at once, where a misfit grows
        return None
    if step**2 < 2 * OUTLIER_COST * np.median(variances[missed]):  # a wide echo, alike in all its cells
        return None
    tolerances = ROUGHNESS * max(step, np.median(np.abs(misfit[missed])) / 2) + np.sqrt(OUTLIER_COST * variances)
    kept = np.arange(len(cells))
    while len(kept) >= FEWEST_SPLINE_CELLS and missed[kept].sum() >= LEAST_SPLINE_SHARE * missed.sum():
        roughness = _roughness(cells[kept], values[kept]) / tolerances[kept]
        if roughness.max() < 1:
            return SplineProfile(cells=cells[kept].tolist(), values=values[kept].tolist())
        # An echo makes its neighbours look rough too, so the cell goes whose absence helps most.
        # One that lies on the polynomial stays, or the spline could leave the sea to pass through land.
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
