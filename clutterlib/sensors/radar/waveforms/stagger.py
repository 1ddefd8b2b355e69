"""Evenly spaced pulses, from those of a staggered or jittered PRF.

Each is the best linear estimate from the pulses around it, for a signal that fills the band of their mean rate and is
strongest at low Doppler. So the band stays flat, noise stays white, and a strong sea leaves no images.

That raises the noise, by 0.4 dB for intervals of 2:3. So a cell that holds next to nothing but noise is
matched-filtered instead, which costs a faint echo nothing; its images are lost in the noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.sensors.radar.waveforms.blockwise import LARGEST_SAMPLE, block_pulses, by_blocks
from clutterlib.sensors.recording import Polarisation, Recording

TAPS = 16
# The signal's assumed spectrum: flat bands, each with its share of the pulse rate and its power.
BANDS = ((0.4, 1e4), (0.7, 1e2), (1.0, 1.0))
NOISE = 0.1
TIME_STEPS = 2**12  # in a mean interval, to which times are rounded
IMPULSE_OVER_NEIGHBOURS = 30.0  # in power. Noise reaches it once in 50,000 pulses
COHERENCES = (0.12, 0.2)  # from pulse to pulse, up to which a cell is noise, and from which it is not
REMEMBERED_PULSES = 2**18  # whose weights are kept


class Weights(NamedTuple):
    """Each is (even pulses, stored pulses)."""

    exact: "scipy.sparse.csr_array"
    matched: "scipy.sparse.csr_array"


@dataclass(frozen=True)
class Clock:
    """When the stored pulses were sent, in mean intervals from the first."""

    prf: float  # Hz
    pulses: int  # once they are evenly spaced
    times: Callable[[np.ndarray], np.ndarray]  # of stored pulses, by their numbers
    first_from: Callable[[np.ndarray], np.ndarray]  # the first stored pulse at or after each time
    reach: float  # from an even pulse to the nearest stored one, beyond which it is lost
    stretches: tuple[range, ...] = ()


def evenly_spaced(raw: Recording, clock: Clock, described: str) -> Recording:
    """Amplitudes are not interpolated, which would change their statistics: each even pulse is the nearest one."""
    length = block_pulses(raw)
    neighbours = _Neighbours(clock, raw.pulses, length)

    def read_block(pol: Polarisation, cells: slice, pulses: slice) -> np.ndarray:
        even = np.arange(pulses.start, pulses.stop)
        nearest, is_lost = neighbours.nearest(even)
        read = slice(max(nearest[0] - TAPS, 0), min(nearest[-1] + TAPS + 1, raw.pulses))
        in_phase, quadrature = raw.read_parts(pol, cells, read)
        if raw.is_coherent:
            stored = np.empty(in_phase.shape, np.complex64)
            stored.real, stored.imag = in_phase, quadrature
            values = _interpolated(stored, neighbours.weights(pulses.start, read.start), nearest - read.start)
        else:
            values = in_phase[nearest - read.start]
        values[is_lost] = np.nan
        return values

    def read_azimuth(pulses: slice) -> np.ndarray:
        assert raw.read_azimuth is not None
        nearest, _ = neighbours.nearest(np.arange(*pulses.indices(clock.pulses)))
        first = int(nearest.min(initial=raw.pulses))
        return raw.read_azimuth(slice(first, int(nearest.max(initial=0)) + 1))[nearest - first]

    dtype = np.complex64 if raw.is_coherent else np.float32
    return replace(
        raw,
        prf=clock.prf,
        pulses=clock.pulses,
        stretches=clock.stretches,
        read_parts=by_blocks(read_block, length, clock.pulses, raw.cells, dtype),
        read_azimuth=raw.read_azimuth and read_azimuth,
        details=raw.details | {"pulse times": described},
        assumed={key: note for key, note in raw.assumed.items() if key != "prf_hz"},
    )


class _Neighbours:
    """The stored pulses that make up each even one."""

    def __init__(self, clock: Clock, stored: int, block: int) -> None:
        self._clock, self._stored, self._block = clock, stored, block
        self.weights = lru_cache(math.ceil(REMEMBERED_PULSES / block))(self._weights)

    def __reduce__(self) -> tuple[type, tuple[Clock, int, int]]:
        return _Neighbours, (self._clock, self._stored, self._block)

    def nearest(self, even: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stored pulse that is nearest to each, and whether even that is too far."""
        pair = (self._clock.first_from(even) + np.array([[-1], [0]])).clip(0, self._stored - 1)
        apart = np.abs(self._clock.times(pair) - even)
        return np.where(apart[0] < apart[1], *pair), apart.min(axis=0) > self._clock.reach

    def _weights(self, start: int, first_read: int) -> Weights:
        """For the block from pulse `start`, of the stored pulses from `first_read`."""
        even = np.arange(start, min(start + self._block, self._clock.pulses))
        taps = min(TAPS, self._stored)
        used = (self._clock.first_from(even) - taps // 2).clip(0, self._stored - taps)[:, None] + np.arange(taps)
        offsets = np.rint((self._clock.times(used) - even[:, None]) * TIME_STEPS)
        patterns, pattern = np.unique(offsets, axis=0, return_inverse=True)  # a repeating stagger has few
        places = used.ravel() - first_read, np.arange(len(even) + 1) * taps
        both = (rule(patterns / TIME_STEPS)[pattern].astype(np.float32).ravel() for rule in (_kriging_weights, np.sinc))
        return Weights(*(scipy.sparse.csr_array((weights, *places)) for weights in both))


def _correlation(lags: np.ndarray) -> np.ndarray:
    return np.asarray(sum(power * np.sinc(share * lags) for share, power in BANDS))


def _kriging_weights(offsets: np.ndarray) -> np.ndarray:
    """For the value at 0 from those at `offsets`, (patterns, taps). They sum to 1, so the receiver's DC stays DC."""
    taps = offsets.shape[1]
    earlier, later = np.triu_indices(taps, 1)
    system = np.ones((len(offsets), taps + 1, taps + 1))
    system[:, earlier, later] = system[:, later, earlier] = _correlation(offsets[:, later] - offsets[:, earlier])
    system[:, range(taps), range(taps)] = _correlation(np.zeros(1)) + NOISE
    system[:, taps, taps] = 0
    wanted = np.ones((len(offsets), taps + 1, 1))
    # The noise is wanted too, so that a pulse which is on time passes unchanged.
    wanted[:, :taps, 0] = _correlation(offsets) + NOISE * np.sinc(offsets)
    return np.linalg.solve(system, wanted)[:, :taps, 0]


def _interpolated(stored: np.ndarray, weights: Weights, nearest: np.ndarray) -> np.ndarray:
    """From complex64 (stored pulses, cells). A lost sample or an impulse stays in one pulse, for the scan to mend."""
    is_bad = _are_bad(stored)
    damaged = np.flatnonzero(is_bad.any(axis=0))
    original = stored[:, damaged]
    stored[:, damaged] = _bridged(original, is_bad[:, damaged])
    mean = stored.mean(axis=0)
    stored -= mean
    share = _exact_share(stored)
    parts = stored[: weights.exact.shape[1]].view(np.float32)
    values = mean + share * (weights.exact @ parts).view(np.complex64) if share.any() else mean
    if share.min() < 1:
        values = values + (1 - share) * (weights.matched @ parts).view(np.complex64)
    values[:, damaged] = np.where(is_bad[:, damaged][nearest], original[nearest], values[:, damaged])
    return np.asarray(values)


def _exact_share(centred: np.ndarray) -> np.ndarray:
    """From 0 for a cell of noise to 1 for one with an echo, float32 (cells,)."""
    scaled = centred * (1 / np.maximum(np.abs(centred).max(axis=0), np.finfo(np.float32).tiny))
    power = np.einsum("ij,ij->j", scaled, scaled.conj()).real
    coherence = np.abs(np.einsum("ij,ij->j", scaled[1:], scaled[:-1].conj())) / np.maximum(power, 1)
    return np.interp(coherence, COHERENCES, (0, 1)).astype(np.float32)


def _are_bad(stored: np.ndarray) -> np.ndarray:
    size = np.abs(stored)
    is_lost = ~((size > 0) & (size < LARGEST_SAMPLE))
    live = np.where(is_lost, 0, stored) if is_lost.any() else stored
    size = np.abs(live - live.sum(axis=0) / np.maximum(len(live) - is_lost.sum(axis=0), 1).astype(np.float32))
    beside = np.maximum(np.maximum(size[:-4], size[1:-3]), np.maximum(size[3:-1], size[4:]))
    is_lost[2:-2] |= size[2:-2] > math.sqrt(IMPULSE_OVER_NEIGHBOURS) * beside
    return np.asarray(is_lost)


def _bridged(stored: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Each bad sample becomes the mean of the sound ones on its two sides."""
    rows = np.arange(len(stored))[:, None]
    before = np.maximum.accumulate(np.where(is_bad, -1, rows))
    after = np.minimum.accumulate(np.where(is_bad, len(stored), rows)[::-1])[::-1]
    sides = np.where(before < 0, after, before), np.where(after == len(stored), before, after)
    sound = np.where(is_bad, 0, stored)
    return np.asarray(sum(np.take_along_axis(sound, side.clip(0, len(stored) - 1), axis=0) for side in sides) / 2)
