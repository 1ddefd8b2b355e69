"""Tracking the size and phase of a spectral line, DC or hum, through a block of time.

A line is known by its complex values at knots, a quarter of a second apart. Mains hum also has a phase that wanders
with the grid's frequency."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none

from clutterlib.sensors.blocks import even_edges
from clutterlib.sensors.radar.corrections.range_profiles import Profile, fit_receiver

TINY = 1e-100  # keeps a power that is divided by above zero
MIN_SHARING_CELLS = 4  # with fewer, a median across cells would leak a target into the others
KNOT_S = 0.25
# Of the kernel that smooths a line. A mean across cells is less noisy, and so can follow faster drift.
OWN_SIGMA_S, SHARED_SIGMA_S = 2.0, 0.6
KERNEL_BANDWIDTH = 0.476  # noise bandwidth in Hz of a local quadratic fit, under a Gaussian kernel of sigma 1 s
KNOT_OVERLAP = 4 / 3  # variance of a long mean of knots, over what it would be if they shared no pulses
FEWEST_KNOTS = 8  # whose scatter shows their noise. A shorter block's is read off its spectrum
NEARBY_BINS = [-6, -5, -4, -3, -2, 2, 3, 4, 5, 6]
NOISE_MARGIN = 1.5  # a line is subtracted only as far as its power exceeds this many times its estimate's noise
LEAST_LIVE_NOISE = 0.03  # of the median cell's
GAIN_TERMS = 4
GAIN_TOLERANCE = 0.02  # how far a strong line may lie off its smooth curve over range
FAINTEST_GAIN = 0.15  # of the largest. A line that fades further with range is a long echo, unless it is mains hum

REFINEMENTS = 2
MOST_FINE_STEPS = 6
MOST_FLUTTER = 0.4  # of a line's size, over its mean. Hum keeps its size, where the sea and a passing boat don't
LEAST_GAIN_OVER_NOISE = 4.0  # a phase that is fitted to noise gathers some power too


def complex_median(values: np.ndarray) -> np.ndarray:
    """The median of the real parts and of the imaginary parts, along the first axis."""
    return np.median(values.real, axis=0) + 1j * np.median(values.imag, axis=0)


def knot_edges(pulses: int, prf: float) -> np.ndarray:
    """The pulses that bound each knot of a block."""
    return even_edges(pulses, pulses / prf / KNOT_S)


def _knot_pulses(pulses: int, prf: float) -> np.ndarray:
    edges = knot_edges(pulses, prf)
    return (edges[:-1] + edges[1:] - 1) / 2


def line_at(
    hz: float, knots: np.ndarray, pulses: int, prf: float, wanted: np.ndarray, wander: Sequence[float]
) -> np.ndarray:
    """A line whose size and phase follow `knots` over a block of `pulses`, at the `wanted` ones."""
    return np.interp(wanted, _knot_pulses(pulses, prf), knots) * _carrier(hz, pulses, prf, wanted, wander)


def _carrier(hz: float, pulses: int, prf: float, wanted: np.ndarray, wander: Sequence[float]) -> np.ndarray:
    """A tone of unit size, with the phase `wander`, in radians at each knot, added if there is any."""
    phase = 2 * np.pi * hz / prf * wanted
    if wander:
        # A spline goes on past the outer knots, where a held phase would leave a click of hum.
        phase = phase + scipy.interpolate.make_interp_spline(_knot_pulses(pulses, prf), wander, k=1)(wanted)
    return np.exp(1j * phase)


def knot_variances(iq: np.ndarray, valid: np.ndarray, prf: float) -> np.ndarray:
    """The power, (cells, knots), of `iq`, (cells, pulses), about its mean at each knot; NaN where little is valid."""
    edges = knot_edges(iq.shape[1], prf)
    counts = np.add.reduceat(valid, edges[:-1], axis=1, dtype=float)
    means = np.add.reduceat(iq, edges[:-1], axis=1) / np.maximum(counts, 1)
    powers = np.add.reduceat(iq.real**2 + iq.imag**2, edges[:-1], axis=1) / np.maximum(counts, 1)
    variances = np.maximum(powers - np.abs(means) ** 2, 1e-12 * powers.mean())
    return np.where(counts >= counts.max(axis=1, keepdims=True) / 2, variances, np.nan)


@dataclass(frozen=True)
class LineTracks:
    """Each cell's size and phase at one frequency, at every knot. Arrays are (cells, knots)."""

    values: np.ndarray
    weights: np.ndarray  # each cell's sum to 1
    duration_s: float
    least_variances: np.ndarray  # (cells,)

    @cached_property
    def means(self) -> np.ndarray:
        """Each cell's mean, (cells,). A taper keeps stronger noise from leaking into an AC coupling's notch."""
        knots = self.values.shape[1]
        taper = np.sin(np.pi * (np.arange(knots) + 0.5) / knots) ** 2
        return np.asarray(np.average(self.values, axis=1, weights=self.weights * taper))

    @cached_property
    def variances(self) -> np.ndarray:
        """The noise, (cells,), of a weighted mean over the block, from how the values scatter about a smooth curve."""
        # A wide echo is no noise, and goes when each cell's share of the median cell is taken out.
        versions = [self.values - self.means[:, None]]
        if len(self.values) >= MIN_SHARING_CELLS:
            median = complex_median(versions[0])
            versions.append(versions[0] - np.outer(self.gains(versions[0], median), median))
        scatter = [replace(self, values=values)._scatter() for values in versions]
        knots = self.values.shape[1]
        spent = min(1 + KERNEL_BANDWIDTH * self.duration_s / SHARED_SIGMA_S * KNOT_OVERLAP, 0.9 * knots)
        floor = 1e-24 * np.mean(np.abs(self.values) ** 2) + TINY
        return np.asarray(np.maximum(np.min(scatter, axis=0) * knots / (knots - spent), self.least_variances) + floor)

    @property
    def may_be_dead(self) -> np.ndarray:
        """Which cells have far less noise than the others."""
        return np.asarray(self.variances < LEAST_LIVE_NOISE * np.median(self.variances))

    def noise(self, sigma_s: float) -> np.ndarray:
        """The power, (cells,), that noise alone leaves in `smoothed`."""
        return self.variances * max(KERNEL_BANDWIDTH * self.duration_s / sigma_s, 1)

    def power(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean power, (cells,), of `values`, (cells, knots)."""
        return np.asarray(np.sum(self.weights * np.abs(values) ** 2, axis=1))

    def gains(self, values: np.ndarray, common: np.ndarray) -> np.ndarray:
        """The least-squares factor, (cells,), from `common`, (knots,), to `values`, (cells, knots)."""
        return np.asarray((self.weights * values) @ common.conj() / (self.power(common[None]) + TINY))

    def of(self, rows: np.ndarray) -> "LineTracks":
        """The tracks of some of the cells."""
        return LineTracks(self.values[rows], self.weights[rows], self.duration_s, self.least_variances[rows])

    def less(self, values: np.ndarray) -> "LineTracks":
        """The tracks with `values` subtracted."""
        return replace(self, values=self.values - values)

    def less_means(self) -> "LineTracks":
        return self.less(self.means[:, None])

    def _scatter(self) -> np.ndarray:
        """The variance, (cells,), that the values' scatter about their smooth curve gives a weighted mean."""
        residuals = self.values - self.smoothed(SHARED_SIGMA_S)
        return np.asarray(KNOT_OVERLAP * np.sum(np.abs(self.weights * residuals) ** 2, axis=1))

    def smoothed(self, sigma_s: float) -> np.ndarray:
        """A local quadratic fit at each knot."""
        terms = _kernel_terms(self.values.shape[1], self.duration_s / sigma_s)
        moments = np.tensordot(self.weights, terms, 1)  # (cells, knots, powers of the lag)
        normal = moments[..., np.add.outer(np.arange(3), np.arange(3))]
        # The ridge turns the fit into a plain mean where there are too few seconds for a curve.
        normal += moments[..., :1, None] * np.diag([0, 0.02, 0.05])
        sums = np.tensordot(self.weights * self.values, terms[..., :3], 1)
        first_row = np.cross(normal[..., 1], normal[..., 2])  # of the inverse, times the determinant
        return np.asarray(np.sum(first_row * sums, axis=-1) / np.sum(first_row * normal[..., 0], axis=-1))


@lru_cache(maxsize=2)
def _kernel_terms(knots: int, duration_sigmas: float) -> np.ndarray:
    """The terms of the local fit: (knots used, knots fitted, powers of the lag between them)."""
    times = np.arange(knots) * duration_sigmas / knots
    lags = times[:, None] - times
    kernel = np.maximum(np.exp(-0.5 * lags**2), 1e-12)  # the floor carries a value across a long gap
    return np.asarray(np.vander(lags.ravel(), 5, increasing=True).reshape(knots, knots, 5) * kernel[..., None])


class Demodulator:
    """Gives the `LineTracks` of `iq`, (cells, pulses), at any frequency. `iq` is zero where it is not `valid`."""

    def __init__(self, iq: np.ndarray, valid: np.ndarray, prf: float) -> None:
        self.prf = prf
        self._by_pulse = np.ascontiguousarray(iq.T)
        self._pulses = np.arange(iq.shape[1])
        # Each knot is a mean under a Hann taper that reaches the next ones. Square edges would alias strong echoes.
        centres = _knot_pulses(iq.shape[1], prf)
        position = np.interp(self._pulses, centres, np.arange(len(centres)))
        earlier = position.astype(int)
        knots = np.stack([earlier, np.minimum(earlier + 1, len(centres) - 1)], axis=1)
        later_share = np.sin(np.pi / 2 * (position % 1)) ** 2
        from_edge = np.minimum(self._pulses + 1, iq.shape[1] - self._pulses) / (KNOT_S * prf)
        fade_in = np.sin(np.pi / 2 * np.minimum(from_edge, 1)) ** 2
        shares = np.stack([1 - later_share, later_share], axis=1) * fade_in[:, None]
        self._tapers = scipy.sparse.csc_array((shares.ravel(), knots.ravel(), 2 * np.arange(iq.shape[1] + 1)))
        self._counts = np.maximum((self._tapers @ valid.T).T, 1e-9)

        # Loud knots count for little: a plain mean would smear a sea spike into a line, in the quiet around it.
        # All others count alike, since weights that flicker would alias noise to the line's frequency.
        loudness = (self._tapers @ (self._by_pulse.real**2 + self._by_pulse.imag**2)).T / self._counts
        is_live = self._counts >= self._counts.max(axis=1, keepdims=True) / 2
        quiet = np.nanquantile(np.where(is_live, loudness, np.nan), 0.25, axis=1, keepdims=True)
        weights = self._counts / np.maximum(loudness, 2 * quiet + TINY)
        self._weights = weights / weights.sum(axis=1, keepdims=True)

    def at(self, hz: float, wander: Sequence[float] = ()) -> LineTracks:
        turn = _carrier(hz, len(self._pulses), self.prf, self._pulses, wander).conj()
        means = ((self._tapers * turn).tocsc() @ self._by_pulse).T / self._counts
        least = self._nearby_variances(turn) if means.shape[1] < FEWEST_KNOTS else np.zeros(len(means))
        return LineTracks(means, self._weights, len(self._pulses) / self.prf, least)

    def _nearby_variances(self, turn: np.ndarray) -> np.ndarray:
        """The noise, (cells,), of a mean over the block, from the spectrum on both sides of the line."""
        taper = np.hanning(len(turn))
        nearby = scipy.fft.fft(self._by_pulse.T * taper * turn)[:, NEARBY_BINS]
        return np.asarray(np.mean(np.abs(nearby) ** 2, axis=1) / np.sum(taper**2) / len(turn))


def track_each_cell(tracks: LineTracks) -> np.ndarray:
    """Each cell's own line, (cells, knots), smoothed and shrunk towards zero by its noise."""
    smoothed = tracks.smoothed(OWN_SIGMA_S)
    return smoothed * _wiener_gain(tracks.power(smoothed), tracks.noise(OWN_SIGMA_S))[:, None]


def track_shared_line(
    tracks: LineTracks, cells: np.ndarray, *, is_mains: bool = False
) -> tuple[np.ndarray, Profile | None]:
    """The line that the receiver adds to all `cells`: its knots, and its gain by range unless that is 1 everywhere.

    An echo that most cells share is in their median too. But the cells that lack it have another gain against that
    median, so the line is taken from them alone. The knots are zero if those cells hold only noise.
    """
    smoothed, noise = tracks.smoothed(SHARED_SIGMA_S), tracks.noise(SHARED_SIGMA_S)
    median = complex_median(smoothed)
    gains = tracks.gains(smoothed, median)
    variances = (
        raised_to_neighbours(tracks.variances) / (tracks.power(median[None]) + TINY)
        + GAIN_TOLERANCE**2 * np.abs(gains) ** 2
    )
    fit = fit_receiver(cells, gains, variances, tracks.may_be_dead, most_terms=GAIN_TERMS)
    gain = fit.profile if len(fit.profile.terms) > 1 else None
    if gain and not is_mains and _looks_like_echo(gain.at(cells)):
        fit = fit_receiver(cells, gains, variances, tracks.may_be_dead, most_terms=1)
        gain = None

    fitted = gain.at(cells) if gain else np.ones(len(cells))
    # A cell also counts for less where something of its own, such as a float, moves slowly.
    knots = complex_median((smoothed / fitted[:, None])[fit.holds])
    errors = np.maximum(tracks.power(smoothed - fitted[:, None] * knots), noise)
    precision = np.sum(fit.holds * np.abs(fitted) ** 2 / errors)
    knots = (fit.holds * fitted.conj() / errors) @ smoothed / precision
    return knots * _wiener_gain(np.median(tracks.power(knots[None])), 1 / precision), gain


def _looks_like_echo(gains: np.ndarray) -> bool:
    """Whether gains over range are a long echo's. A receiver's line keeps its phase, and some of its size."""
    in_phase = (gains * np.exp(-1j * np.angle(gains.sum()))).real
    return bool(in_phase.min() < FAINTEST_GAIN * np.abs(gains).max())


def raised_to_neighbours(variances: np.ndarray) -> np.ndarray:
    """Each cell's variance, raised to its neighbours' median. A short block gives some cells far too low a one."""
    return np.asarray(np.maximum(variances, scipy.ndimage.median_filter(variances, 5, mode="mirror")))


def _wiener_gain(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The share of an estimate to subtract.

    Subtracting one that is mostly noise would carve a notch in the sea, or plant a line in a notch.
    """
    return np.asarray(1 - NOISE_MARGIN * noise / np.maximum(power, NOISE_MARGIN * noise))


def mains_wander(demodulator: Demodulator, hz: float) -> list[float]:
    """The phase in radians, at each knot, that hum near `hz` has beside a steady tone's. Empty if it is steady.

    Hum's lines at the two signs wander as mirror images. The phase is read from the one of steadier size, so it
    follows no boat that crosses the other.
    """
    sides = {sign: _median_cell(demodulator.at(sign * hz)) for sign in (1, -1)}
    sign = min(sides, key=lambda sign: _flutter(sides[sign]))
    line = sides[sign]
    if line.values.shape[1] < FEWEST_KNOTS:
        return []
    # The turn from knot to knot gives the frequency, even where the line moves too fast to be smoothed.
    weighted = (line.values * line.weights)[0]
    turns = scipy.ndimage.gaussian_filter1d(weighted[1:] * weighted[:-1].conj(), OWN_SIGMA_S / KNOT_S)
    phase = np.append(0, np.cumsum(np.angle(turns)))
    for _ in range(REFINEMENTS):
        phase += _smoothed_phase(_turned_back(line, phase))
    held = _turned_back(line, phase)
    gained = held.power(held.smoothed(OWN_SIGMA_S)) - line.power(line.smoothed(OWN_SIGMA_S))
    is_steady_in_size = _flutter(replace(held, values=held.smoothed(SHARED_SIGMA_S))) < MOST_FLUTTER
    if not is_steady_in_size or gained[0] <= LEAST_GAIN_OVER_NOISE * held.noise(SHARED_SIGMA_S)[0]:
        return []
    # Strong hum shows the little that smoothing lags by, most of all at the block's ends.
    for _ in range(MOST_FINE_STEPS):
        held = _median_cell(demodulator.at(sign * hz, phase.tolist()))
        left = held.less_means()
        if left.power(left.smoothed(SHARED_SIGMA_S))[0] < held.noise(SHARED_SIGMA_S)[0]:
            break
        phase += _smoothed_phase(held)
    return list((sign * phase).tolist())


def _smoothed_phase(line: LineTracks) -> np.ndarray:
    return np.unwrap(np.angle(line.smoothed(SHARED_SIGMA_S)[0]))


def _median_cell(tracks: LineTracks) -> LineTracks:
    values, weights = complex_median(tracks.values)[None], tracks.weights.mean(axis=0, keepdims=True)
    return LineTracks(values, weights, tracks.duration_s, np.zeros(1))


def _turned_back(line: LineTracks, phase: np.ndarray) -> LineTracks:
    return replace(line, values=line.values * np.exp(-1j * phase))


def _flutter(line: LineTracks) -> float:
    """The deviation of a line's size, over its mean."""
    sizes = np.abs(line.values)
    mean = np.sum(line.weights * sizes)
    return float(np.sqrt(line.power(sizes - mean)[0]) / (mean + TINY))
