"""Refusing numbers that have the shape of a staring, coherent radar's I/Q, and are something else.

Scanned, they would pass for an empty sea. Each test needs evidence of the other thing, and not just a lack of sea, so
receiver noise passes. Only a few patches are read, however large the recording.
"""

import math
from collections.abc import Iterator

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.sensors.recording import Recording

PATCH_SIDE = 512  # the most cells in a patch, and its least pulses
PATCH_SAMPLES = 2**16
MOST_PATCH_PULSES = 4096
FEWEST_VALUES = 64  # from which anything is judged
FEWEST_SWAPPED_PULSES = 100  # that a window takes at the lowest pulse rate
WILD_OVER_USUAL, MOST_WILD = 1e6, 0.1
FILL_VALUES = 1e30  # and more
_FAR_LAG = 41  # pulses, over which speckle has changed and a wave's power hardly has
_LOCAL_PULSES = 32  # over which even a surging boat keeps its Doppler
_TINY = np.finfo(float).tiny


def check_staring_iq(recording: Recording) -> None:
    """Raises `RecordingError`, with the cause, for a radar recording whose samples show that it is no such I/Q."""
    patches = list(_patches(recording)) if recording.is_coherent else []
    if not patches:
        return
    if _is_one_quantity(np.concatenate(patches)):
        raise RecordingError(
            f"{recording.name}: it holds one real quantity, such as an amplitude or I alone, stored as complex. "
            "Give `samples: amplitude`, `power` or `db` in a --radar file, or `fmcw` for a real beat signal. "
            "If I + jQ was saved, one of the receiver's two channels is dead or copied."
        )
    if cause := other_quantities(np.concatenate([patch[:, 0] for patch in patches]), is_lone=recording.cells == 1):
        raise RecordingError(f"{recording.name}: it holds {cause}, not I and Q. Save I + jQ for each pulse.")
    if recording.cells >= FEWEST_SWAPPED_PULSES and _are_axes_swapped(patches, recording.cells / recording.pulses):
        raise RecordingError(
            f"{recording.name}: its axes are swapped, as its echoes run on along the {recording.cells:,} columns and "
            f"not down the {recording.pulses:,} rows. Transpose it from cells × pulses to pulses × cells."
        )
    if _has_random_phase(patches):
        raise RecordingError(
            f"{recording.name}: it is not coherent. Its amplitude carries on from pulse to pulse, but its phase is "
            "random, as a magnetron's is. Give `samples: random_phase` in a --radar file."
        )


def _patches(recording: Recording) -> Iterator[np.ndarray]:
    """Complex (pulses, cells), from the near start to the far end. Lost samples are NaN."""
    run = max(recording.recorded, key=len)
    cells = min(recording.cells, PATCH_SIDE)
    pulses = min(max(PATCH_SAMPLES // cells, PATCH_SIDE), MOST_PATCH_PULSES, len(run))
    if pulses < FEWEST_VALUES:
        return
    count = min(max(math.ceil(len(run) / pulses), math.ceil(recording.cells / cells)), 3)
    if recording.cells == 1 and len(run) <= count * pulses:  # so that no pulse is seen twice
        count = 1
        pulses = len(run)
    for share in np.linspace(0, 1, count):
        pulse = run.start + round(share * (len(run) - pulses))
        cell = round(share * (recording.cells - cells))
        patch = recording.read(cells=slice(cell, cell + cells), pulses=slice(pulse, pulse + pulses)).T
        yield _without_wild_samples(recording.name, patch)


def _without_wild_samples(name: str, patch: np.ndarray) -> np.ndarray:
    """A few are a corrupt packet's, and would outweigh all others. Many are bytes that were read as the wrong type."""
    size = np.abs(patch)
    sizes = size[::7][(size[::7] > 0) & (size[::7] < FILL_VALUES)]
    usual = float(np.median(sizes)) if sizes.size else FILL_VALUES
    if sizes.size and np.mean(sizes > WILD_OVER_USUAL**2 * usual) > MOST_WILD:
        raise RecordingError(f"{name}: its samples span over 240 dB. Check their type and byte order.")
    return np.where(size < min(WILD_OVER_USUAL * usual, FILL_VALUES), patch, np.nan)


def _is_one_quantity(samples: np.ndarray) -> bool:
    """Whether the samples change, and all lie on one line: Q is constant, or I is, or one is a copy of the other."""
    live = samples[np.isfinite(samples) & (samples != 0)].astype(complex)
    if not live.size:
        return False
    centred = live - live.mean()
    if abs(np.mean(centred**2)) <= (1 - 1e-12) * np.mean(np.abs(centred) ** 2):
        return False
    # In counts, faint noise may move I alone, but only between a few values.
    has_many_values = len(np.unique(live[: 2**14])) >= FEWEST_VALUES / 4
    return has_many_values and bool(np.nanmax(np.abs(np.diff(samples, axis=0)), initial=0))


def other_quantities(pairs: np.ndarray, *, is_lone: bool = True) -> str | None:
    """What the real and imaginary parts of one cell's samples, (pulses,), are if they are not I and Q.

    One cell of many, which is not `is_lone`, is only tested for a magnitude and an angle.
    """
    pairs = pairs[np.isfinite(pairs) & (pairs != 0)]
    if len(pairs) < FEWEST_VALUES:
        return None
    first, second = pairs.real, pairs.imag
    if _is_polar(first, second) or _is_polar(second, first):
        return "magnitudes and angles"
    if not is_lone:
        return None
    steps = np.diff([first, second])
    nearer, farther = np.sort(np.abs([first.mean(), second.mean()]))
    is_on_earth = 0.01 < nearer <= 90 and 1.01 * nearer < farther <= 360
    # No converter has the range for a wander of a hundred-thousandth of its offset.
    if is_on_earth and steps.any(axis=1).all() and np.quantile(np.hypot(*steps), 0.9) < 2e-5 * farther:
        return "a track of latitudes and longitudes"
    are_ramps = [bool(own.any()) and np.sum(own < 0) <= 0.01 * np.sum(own > 0) for own in steps]
    if sum(are_ramps) == 1 and steps.any(axis=1).all():
        return "a time or a count, and one other quantity such as an amplitude"
    # A receiver's two channels have the same noise, to within a few decibels.
    smaller, larger = np.sort(np.mean(np.abs(steps), axis=1))
    # An amplitude falls to zero and no lower, and is far rougher than an unwrapped angle.
    roughness = steps.var(axis=1) / np.maximum(np.var([first, second], axis=1), _TINY)
    rougher = (first, second)[roughness.argmax()]
    is_amplitude = 0 <= rougher.min() < 0.15 * np.median(rougher) and roughness.max() > 20 * roughness.min()
    are_unlike = larger > 10 * smaller or is_amplitude
    if are_unlike and min(len(np.unique(first)), len(np.unique(second))) >= FEWEST_VALUES / 4:  # not just coarse
        return "two unlike quantities, such as a magnitude and an angle"
    return None


def _is_polar(magnitude: np.ndarray, angle: np.ndarray) -> bool:
    """An echo's angle fills one turn to its very ends, and goes no farther. I and Q would be alike."""

    least, most = angle.min(), angle.max()

    def fills(low: float, turn: float) -> bool:
        if (most - least) / turn <= 0.95 or (least - low) / turn < -1e-3 or (most - low) / turn > 1 + 1e-3:
            return False
        share = (angle - low) / turn
        counts = np.histogram(share, bins=8, range=(-1e-3, 1 + 1e-3))[0]
        return bool(counts[0] + counts[-1] > len(angle) / 10 and np.median(counts) > len(angle) / 24)

    def is_like_angle(values: np.ndarray) -> bool:
        deciles = np.quantile([values, angle], [0.1, 0.5, 0.9], axis=1)
        return bool(np.abs(deciles[:, 0] - deciles[:, 1]).max() < 0.12 * np.ptp(angle))

    if not any(fills(low, turn) for turn in (2 * math.pi, 360) for low in (-turn / 2, 0)):
        return False
    is_skewed = magnitude.min() >= 0 > angle.min() or not is_like_angle(magnitude)
    return bool(is_skewed and np.ptp(magnitude))


def _centred(patch: np.ndarray, axis: int | None) -> np.ndarray:
    """Less its mean along `axis`, with zero for lost samples."""
    is_live = np.isfinite(patch) & (patch != 0)
    if is_live.all():
        return np.asarray(patch - patch.mean(axis, keepdims=True))
    live = np.where(is_live, patch, 0)
    mean = live.sum(axis, keepdims=True) / np.maximum(is_live.sum(axis, keepdims=True), 1)
    return np.where(is_live, live - mean, 0)


def _coherence(phasors: np.ndarray, lag: int = 1) -> complex:
    """Between rows that are `lag` apart, for samples of unit size."""
    return np.vdot(phasors[:-lag], phasors[lag:]) / max(np.count_nonzero(phasors[lag:]), 1)


def _are_axes_swapped(patches: list[np.ndarray], cells_per_pulse: float) -> bool:
    votes = sum(_is_transposed(patch, cells_per_pulse) for patch in patches)
    if 2 * votes > len(patches):
        return True
    # With more cells than pulses, which is rare, an echo in a few rows is evidence enough.
    return cells_per_pulse >= 1 and any(
        _is_transposed(_loudest_rows(patch), cells_per_pulse) or _has_lasting_row(patch) for patch in patches
    )


def _loudest_rows(patch: np.ndarray) -> np.ndarray:
    """A band of them, as the sea fades with range."""
    levels = np.median(np.abs(_centred(patch, axis=1)), axis=1)
    first = np.convolve(np.log(levels + _TINY), np.ones(FEWEST_VALUES), "valid").argmax()
    return patch[first : first + FEWEST_VALUES]


def _is_transposed(patch: np.ndarray, cells_per_pulse: float) -> bool:
    """Echoes are alike along a row, and something shows that a row is a cell.

    The first alone is also true of noise, or of a fast sea, that is oversampled in range.
    """
    samples = _centred(patch, axis=1)  # which takes out hum, as all cells share it
    power = np.abs(samples) ** 2
    if power.sum() <= 1e-10 * np.nansum(np.abs(patch) ** 2):  # nothing is left but rounding
        return False
    phasors = samples / np.sqrt(power + _TINY)
    down = _coherence(phasors)
    by_row = np.mean(phasors[:, 1:] * phasors[:, :-1].conj(), axis=1)
    along = complex(np.median(by_row.real), np.median(by_row.imag))  # which pulses of interference don't move
    rows_persist = _persistence(power)
    columns_persist = _persistence(power.T)
    is_smoother_along = abs(along) > abs(down) + 0.05
    # A cell keeps its level for a second or so, and no pulse is loud at all ranges.
    if rows_persist > max(0.5, columns_persist + 0.3):
        return is_smoother_along or (cells_per_pulse >= 1 and abs(along) > 0.2)
    # A range response is real, where a sea's Doppler turns the phase.
    has_doppler = abs(along.imag) > 0.05 and abs(down.imag) < 0.02 and (cells_per_pulse >= 1 or abs(along) > 0.8)
    is_too_smooth = cells_per_pulse > 3 and abs(_coherence(phasors.T, lag=4)) > 0.5 and abs(down) < 0.1
    return is_smoother_along and columns_persist < 0.3 and (has_doppler or is_too_smooth)


def _persistence(power: np.ndarray) -> float:
    """The rank correlation between each row's mean power in its first half and in its second."""
    halves = np.array([half.mean(axis=1) for half in np.array_split(power, 2, axis=1)])
    halves = halves[:, halves.all(axis=0)]
    if halves.shape[1] < FEWEST_VALUES / 2 or (np.ptp(halves, axis=1) < 1e-6 * halves.max()).any():
        return 0.0
    return float(np.asarray(np.corrcoef(halves.argsort().argsort()))[0, 1])


def _has_lasting_row(patch: np.ndarray) -> bool:
    """Whether a few rows hold one strong tone, as a target's cells do, while no column holds any echo."""
    samples = _centred(patch, axis=None)
    power = np.abs(samples) ** 2
    phasors = samples / np.sqrt(power + _TINY)
    levels = np.quantile(power, 0.25, axis=1)  # a brief burst of interference leaves this low
    loud = np.flatnonzero(levels > 10 * np.median(levels))
    if not 0 < len(loud) <= len(levels) / 64 or abs(_coherence(phasors[levels.argmax()])) < 0.9:
        return False
    by_column = np.abs(np.mean(phasors[1:] * phasors[:-1].conj(), axis=0))
    return bool(by_column.max() < 0.5) and _persistence(power.T) < 0.3


def _has_random_phase(patches: list[np.ndarray]) -> bool:
    """Of the cells whose amplitude remembers the last pulse, most have a phase that doesn't.

    In a coherent radar the first implies the second, as speckle's power correlates by the square of its coherence.
    """
    remembering = list[tuple[np.ndarray, bool]]()  # each such cell's samples, and whether its phase is random
    for patch in patches:
        samples = _centred(patch, axis=0)
        power = np.abs(samples) ** 2
        near, far = _contrast(power, 1), _contrast(power, _FAR_LAG)
        margin = 0.02 + 1.5 / np.sqrt(np.maximum(np.count_nonzero(power, axis=0), 1))  # five standard errors
        # Land's amplitude never changes, so it is as near at any lag.
        cells = np.flatnonzero((near < np.minimum(far, 0.5) - margin) | (near < 0.3 - margin))
        cells = cells[:: len(cells) // FEWEST_VALUES + 1]
        remembering += zip(patch.T[cells], _are_incoherent(samples[:, cells]).tolist(), strict=True)
    if not any(is_random for _, is_random in remembering):
        return False
    votes = [is_random for cell, is_random in remembering if _is_finely_sampled(cell)]
    return 2 * sum(votes) > len(votes)


def _contrast(power: np.ndarray, lag: int) -> np.ndarray:
    """The mean of |a − b| / (a + b) over powers `lag` pulses apart, (cells,).

    It is 0.5 for independent speckle of any level, so a sea's texture doesn't lower it.
    """
    earlier, later = power[:-lag], power[lag:]
    is_live = (earlier > 0) & (later > 0)
    contrast = np.abs(earlier - later) / (earlier + later + _TINY)
    pairs = is_live.sum(axis=0)
    return np.where(pairs >= FEWEST_VALUES, np.sum(contrast * is_live, axis=0) / np.maximum(pairs, 1), 0.5)


def _is_finely_sampled(samples: np.ndarray) -> bool:
    """Clipping, a few counts or a held value also steady the amplitude. They are faults of a window, found later."""
    live = samples[np.isfinite(samples) & (samples != 0)]
    counts = [np.unique(part, return_counts=True)[1] for part in (live.real, live.imag)]
    return all(own.max() < 0.15 * len(live) and own[0] + own[-1] < 0.1 * len(live) for own in counts)


def _are_incoherent(samples: np.ndarray) -> np.ndarray:
    """For each cell, whether its phase has next to no coherence over a few pulses, beyond what chance gives.

    Lags of up to three see through polarisations or codes that alternate.
    """
    phasors = samples * (1 / (np.abs(samples) + _TINY))
    incoherent = np.ones(samples.shape[1], bool)
    for lag in (1, 2, 3):
        turns = phasors[lag:, incoherent] * phasors[:-lag, incoherent].conj()
        starts = np.arange(0, len(turns), _LOCAL_PULSES)
        sums = np.add.reduceat(turns, starts)
        counts = np.add.reduceat(np.abs(turns), starts)
        pairs = np.sum(counts * (counts - 1), axis=0)
        incoherent[incoherent] = np.sum(np.abs(sums) ** 2 - counts, axis=0) / np.maximum(pairs, 1) < 0.03
    return incoherent
