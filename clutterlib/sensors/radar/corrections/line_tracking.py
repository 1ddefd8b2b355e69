"""Tracking the size and phase of a spectral line, DC or hum, through a block of time.

A line is known by its complex values at knots, a quarter of a second apart. Mains hum also has a phase that wanders
with the grid's frequency."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none
from numpy.lib.stride_tricks import sliding_window_view

from clutterlib.sensors.blocks import even_edges
from clutterlib.sensors.radar.corrections.medians import complex_median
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


def knot_edges(pulses: int, prf: float) -> np.ndarray:
    """The pulses that bound each knot of a block."""
    return even_edges(pulses, pulses / prf / KNOT_S)


@lru_cache(maxsize=8)
def _knot_pulses(pulses: int, prf: float) -> np.ndarray:
    edges = knot_edges(pulses, prf)
    return (edges[:-1] + edges[1:] - 1) / 2


def line_at(
    hz: float, knots: np.ndarray, pulses: int, prf: float, wanted: range, wander: Sequence[float]
) -> np.ndarray:
    """A line whose size and phase follow `knots` over a block of `pulses`, at the `wanted` ones."""
    size = np.interp(np.arange(wanted.start, wanted.stop, dtype=float), _knot_pulses(pulses, prf), knots)
    return size * _carrier(hz, pulses, prf, wanted, wander) if hz else size


def _carrier(hz: float, pulses: int, prf: float, wanted: range, wander: Sequence[float]) -> np.ndarray:
    """A tone of unit size, complex64, with the phase `wander`, in radians at each knot, added if there is any."""
    times = np.arange(wanted.start, wanted.stop, dtype=float)
    turns = hz / prf * times
    if wander:
        # It goes on straight past the outer knots, where a held phase would leave a click of hum.
        at, added = (np.pad(values, 1, "reflect", reflect_type="odd") for values in (_knot_pulses(pulses, prf), wander))
        turns += np.interp(times, at, added / (2 * np.pi))
    # Without its whole turns the phase fits float32, whose sine is ten times as fast.
    phase = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    tone = np.empty(len(phase), np.complex64)
    tone.real = np.cos(phase)
    tone.imag = np.sin(phase)
    return tone


class KnotMoments(NamedTuple):
    """Sums over the valid pulses of each knot, (cells, knots)."""

    counts: np.ndarray
    sums: np.ndarray  # of z
    squares: np.ndarray  # of z²
    powers: np.ndarray  # of |z|²

    @classmethod
    def of(cls, iq: np.ndarray, valid: np.ndarray, prf: float) -> "KnotMoments":
        """`iq`, (cells, pulses), is zero where it is not `valid`."""
        edges = knot_edges(iq.shape[1], prf)

        def summed(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, edges[:-1], axis=1).astype(np.result_type(values, float))

        counts = np.tile(np.diff(edges), (len(iq), 1)) if valid.all() else summed(valid.astype(np.float32))
        return cls(counts, summed(iq), summed(iq * iq), summed((iq * iq.conj()).real))

    def quiet_variances(self) -> np.ndarray:
        """Each cell's power about its knots' means, in its quieter knots: (cells,)."""
        means = self.sums / np.maximum(self.counts, 1)
        powers = self.powers / np.maximum(self.counts, 1)
        variances = np.maximum(powers - np.abs(means) ** 2, 1e-12 * powers.mean())
        return _quantile_of_live(variances, self.counts, 0.1)


def _quantile_of_live(values: np.ndarray, counts: np.ndarray, share: float) -> np.ndarray:
    """For each cell, (cells,), over the knots that have at least half as many valid pulses as its fullest."""
    is_live = counts >= counts.max(axis=1, keepdims=True) / 2
    if is_live.all():
        return np.asarray(np.quantile(values, share, axis=1))
    return np.asarray(np.nanquantile(np.where(is_live, values, np.nan), share, axis=1))


@dataclass(frozen=True)
class LineTracks:
    """Each cell's size and phase at one frequency, at every knot. Arrays are (cells, knots)."""

    values: np.ndarray
    weights: np.ndarray  # each cell's sum to 1
    duration_s: float
    least_variances: np.ndarray  # (cells,)
    _fits: dict[float, np.ndarray] = field(default_factory=dict)  # by sigma. Tracks with the same weights share it

    @cached_property
    def means(self) -> np.ndarray:
        """Each cell's mean, (cells,). A taper keeps stronger noise from leaking into an AC coupling's notch."""
        knots = self.values.shape[1]
        taper = np.sin(np.pi * (np.arange(knots) + 0.5) / knots) ** 2
        weights = self.weights * taper
        return np.asarray(np.vecdot(weights, self.values) / weights.sum(axis=1))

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
        return np.asarray(np.vecdot(values, self.weights * values).real)

    def gains(self, values: np.ndarray, common: np.ndarray) -> np.ndarray:
        """The least-squares factor, (cells,), from `common`, (knots,), to `values`, (cells, knots)."""
        return np.asarray((self.weights * values) @ common.conj() / (self.power(common[None]) + TINY))

    def of(self, rows: np.ndarray) -> "LineTracks":
        """The tracks of the cells that `rows`, bool (cells,), marks."""
        if rows.all():
            return self
        return LineTracks(self.values[rows], self.weights[rows], self.duration_s, self.least_variances[rows])

    def less(self, values: np.ndarray) -> "LineTracks":
        """The tracks with `values` subtracted."""
        return replace(self, values=self.values - values)

    def less_means(self) -> "LineTracks":
        return self.less(self.means[:, None])

    def _scatter(self) -> np.ndarray:
        """The variance, (cells,), that the values' scatter about their smooth curve gives a weighted mean."""
        residuals = self.weights * (self.values - self.smoothed(SHARED_SIGMA_S))
        return np.asarray(KNOT_OVERLAP * np.vecdot(residuals, residuals).real)

    def smoothed(self, sigma_s: float) -> np.ndarray:
        """A local quadratic fit at each knot."""
        terms = _kernel_terms(self.values.shape[1], self.duration_s / sigma_s)
        if sigma_s not in self._fits:
            self._fits[sigma_s] = _local_fit(self.weights, terms)
        weighted = self.weights * self.values
        sums = np.concatenate([weighted.real, weighted.imag]) @ terms[:3]
        real, imaginary = np.sum(sums.reshape(3, 2, *weighted.shape) * self._fits[sigma_s][:, None], axis=0)
        return np.asarray(real + 1j * imaginary)


def _local_fit(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The first row of the inverse of each knot's normal equations: (3, cells, knots)."""
    total, linear, square, cube, fourth = weights @ terms
    # The ridge turns the fit into a plain mean where there are too few seconds for a curve.
    slope, bend = square + 0.02 * total, fourth + 0.05 * total
    cofactors = np.stack([slope * bend - cube**2, cube * square - linear * bend, linear * cube - slope * square])
    return np.asarray(cofactors / (cofactors[0] * total + cofactors[1] * linear + cofactors[2] * square))


@lru_cache(maxsize=4)
def _kernel_terms(knots: int, duration_sigmas: float) -> np.ndarray:
    """The terms of the local fit: (powers of the lag, knots used, knots fitted)."""
    times = np.arange(knots) * duration_sigmas / knots
    lags = times[:, None] - times
    kernel = np.maximum(np.exp(-0.5 * lags**2), 1e-12)  # the floor carries a value across a long gap
    return np.cumprod([kernel, lags, lags, lags, lags], axis=0)


@lru_cache(maxsize=2)
def _knot_tapers(pulses: int, prf: float) -> tuple[np.ndarray, np.ndarray]:
    """The first pulse of each knot's taper, (knots,), and the tapers, float32 (knots, pulses of the longest).

    Each is a Hann taper that reaches the next knots. Square edges would alias strong echoes.
    """
    centres = _knot_pulses(pulses, prf)
    bounds = np.concatenate([[0], np.ceil(centres), [pulses]]).astype(int)
    length = np.max(bounds[2:] - bounds[:-2])
    starts = np.minimum(bounds[:-2], pulses - length)
    covered = starts[:, None] + np.arange(length)
    knots = np.arange(len(centres))
    nearness = 1 - np.abs(np.interp(covered, centres, knots) - knots[:, None])
    from_edge = np.minimum(covered + 1, pulses - covered) / (KNOT_S * prf)
    taper, fade_in = np.sin(np.pi / 2 * np.clip([nearness, from_edge], 0, 1).astype(np.float32)) ** 2
    return starts, taper * fade_in


class Demodulator:
    """Gives the `LineTracks` of `iq`, (cells, pulses), at any frequency. `iq` is zero where it is not `valid`."""

    def __init__(self, iq: np.ndarray, valid: np.ndarray, prf: float) -> None:
        self.prf = prf
        self._iq = iq
        self._starts, self._tapers = _knot_tapers(iq.shape[1], prf)
        self._by_knot = self._cut(iq)
        counts = self._tapers.sum(axis=1)[None] if valid.all() else np.vecdot(self._tapers, self._cut(valid))
        self._counts = np.maximum(counts, 1e-9, dtype=float)

        # Loud knots count for little: a plain mean would smear a sea spike into a line, in the quiet around it.
        # All others count alike, since weights that flicker would alias noise to the line's frequency.
        loudness = np.vecdot(self._tapers, self._cut(np.abs(iq) ** 2)) / self._counts
        quiet = _quantile_of_live(loudness, self._counts, 0.25)[:, None]
        weights = self._counts / np.maximum(loudness, 2 * quiet + TINY)
        self._weights = weights / weights.sum(axis=1, keepdims=True)
        self._fits: dict[float, np.ndarray] = {}
        self._steady_tracks: dict[float, LineTracks] = {}

    def _cut(self, samples: np.ndarray) -> np.ndarray:
        """From (..., pulses) to (..., knots, pulses of a taper)."""
        return np.asarray(sliding_window_view(samples, self._tapers.shape[1], axis=-1)[..., self._starts, :])

    def at(self, hz: float, wander: Sequence[float] = ()) -> LineTracks:
        if wander:
            return self._tracks(hz, wander)
        if hz not in self._steady_tracks:
            self._steady_tracks[hz] = self._tracks(hz, ())
        return self._steady_tracks[hz]

    def _tracks(self, hz: float, wander: Sequence[float]) -> LineTracks:
        pulses = self._iq.shape[1]
        tone = _carrier(hz, pulses, self.prf, range(pulses), wander) if hz else np.ones(pulses, np.complex64)
        means = np.vecdot(self._tapers * self._cut(tone), self._by_knot) / self._counts  # it conjugates the tone
        least = self._nearby_variances(tone) if means.shape[1] < FEWEST_KNOTS else np.zeros(len(means))
        return LineTracks(means, self._weights, pulses / self.prf, least, self._fits)

    def _nearby_variances(self, tone: np.ndarray) -> np.ndarray:
        """The noise, (cells,), of a mean over the block, from the spectrum on both sides of the line."""
        taper = np.hanning(len(tone))
        nearby = scipy.fft.fft(self._iq * (taper * tone.conj()))[:, NEARBY_BINS]
        return np.asarray(np.mean(np.abs(nearby) ** 2, axis=1) / np.sum(taper**2) / len(tone))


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


def mains_wanders(demodulator: Demodulator, frequencies: Iterable[float]) -> dict[float, list[float]]:
    """`_mains_wander` at each frequency in Hz. A line's mirror image shares its result."""
    wanders: dict[float, list[float]] = {}
    for hz in frequencies:
        wanders[hz] = [-phase for phase in wanders[-hz]] if -hz in wanders else _mains_wander(demodulator, hz)
    return wanders


def _mains_wander(demodulator: Demodulator, hz: float) -> list[float]:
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
    if _flutter(replace(held, values=held.smoothed(SHARED_SIGMA_S))) >= MOST_FLUTTER:
        return []
    gained = held.power(held.smoothed(OWN_SIGMA_S)) - line.power(line.smoothed(OWN_SIGMA_S))
    if gained[0] <= LEAST_GAIN_OVER_NOISE * held.noise(SHARED_SIGMA_S)[0]:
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
