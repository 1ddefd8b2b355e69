"""Finding single bad samples and filling them in. Each result depends on nearby pulses alone."""

import numpy as np
import scipy  # which loads each submodule on first use, so that opening a file loads none

from clutterlib.sensors.blocks import runs

STUCK_S = 0.064  # a value held this long may mean a dead receiver; shorter gaps are filled
# These three are multiples of that time.
ONE_PART_STUCK = 4  # for I or Q alone
ALWAYS_STUCK = 8  # however coarse the counts are
SURROUNDINGS = 2  # on each side of a held value
MISSED_CHANGES = 40  # that its surroundings would have made in the time that a stuck value is held
LEAST_UNFADED = 0.4  # of the largest amplitude nearby. A converter's rail is 0.7 of the way to its corner
ZEROS_OVER_EXPECTED = 4.0
IMPULSE_OVER_MEDIAN = 20.0  # noise alone reaches this once in 30,000 pulses
CERTAIN_IMPULSE_OVER_MEDIAN = 60.0
POWER_PULSES, VALUE_PULSES = 33, 9  # lengths of the running medians that an impulse must stand out from
CORRELATION_PULSES = 32  # on each side of a gap


def reach(prf: float) -> int:
    """The distance, in pulses, within which one sample can change the repair of another."""
    return (ALWAYS_STUCK + SURROUNDINGS + 1) * stuck_pulses(prf) + CORRELATION_PULSES + POWER_PULSES


def stuck_pulses(prf: float) -> int:
    return max(round(STUCK_S * prf), 32)


def find_not_finite(raw: np.ndarray) -> np.ndarray:
    """Where `raw` is NaN, infinite, or too large to be a sample, as netCDF's fill value of 1e37 is."""
    return ~((np.abs(raw.real) < 1e30) & (np.abs(raw.imag) < 1e30))


def find_stuck(raw: np.ndarray, prf: float) -> np.ndarray:
    """Where `raw`, (cells, pulses), or its I or Q, holds one value for too long to be live.

    Noise of under a count holds its values too, so a run is judged by how often the values around it change.
    """
    stuck = np.zeros(raw.shape, bool)
    unit = stuck_pulses(prf)
    side = SURROUNDINGS * unit
    for part, shortest in ((raw, unit), (raw.real, ONE_PART_STUCK * unit), (raw.imag, ONE_PART_STUCK * unit)):
        repeats = part[:, 1:] == part[:, :-1]
        rows, starts, stops = runs(repeats)
        long = stops + 1 - starts >= shortest
        for row, start, stop in zip(rows[long], starts[long], stops[long], strict=True):
            around = np.concatenate([repeats[row, max(start - side, 0) : start], repeats[row, stop : stop + side]])
            length = stop + 1 - start
            if length >= ALWAYS_STUCK * unit or length * np.count_nonzero(~around) >= MISSED_CHANGES * len(around):
                stuck[row, start : stop + 1] = True
    return stuck


def find_held_by_echo(raw: np.ndarray, iq: np.ndarray, suspect: np.ndarray, prf: float) -> np.ndarray:
    """Which `suspect` samples, held or zero, are those of a strong echo at the converter's rails.

    Such an echo doesn't fade as it moves from rail to rail, where a receiver that fails jumps from the sea's level.
    All arrays are (cells, pulses), and `iq` is `raw` less its DC.
    """
    found = np.zeros(raw.shape, bool)
    nearby = ALWAYS_STUCK * stuck_pulses(prf) + 1
    for row in np.flatnonzero(suspect.any(axis=1)):
        amplitude = np.abs(iq[row])
        least, most = (
            scipy.ndimage.minimum_filter1d(amplitude, nearby),
            scipy.ndimage.maximum_filter1d(amplitude, nearby),
        )
        found[row] = suspect[row] & (least > LEAST_UNFADED * most)
        if found[row].any():
            for part in (raw[row].real, raw[row].imag):
                found[row] &= scipy.ndimage.minimum_filter1d(part, nearby) < scipy.ndimage.maximum_filter1d(
                    part, nearby
                )
            # Zero is a corner of an unsigned converter. An echo that reaches it also has I or Q alone at zero.
            is_on_zero_rail = (raw[row].real == 0) != (raw[row].imag == 0)
            found[row] &= (raw[row] != 0) | scipy.ndimage.maximum_filter1d(is_on_zero_rail, nearby)
    return found


def count_size(raw: np.ndarray) -> float:
    """One count of the converter in the units of `raw`, (cells, pulses). It is next to 0 for unrounded samples."""
    steps = (np.abs(np.diff(part)) for part in (raw.real, raw.imag))
    smallest = (own.min(where=own > 0, initial=np.inf) for own in steps)
    return float(max((size for size in smallest if size < np.inf), default=0))


def zeros_are_dropouts(samples: np.ndarray, count: float) -> bool:
    """Whether exact zeros are lost pulses. In counts centred on zero they are ordinary values.

    There I and Q are zero independently, so the eight values around zero say how common it should be.
    """
    near = samples[(np.abs(samples.real) <= 1.5 * count) & (np.abs(samples.imag) <= 1.5 * count)]
    neither, only_q, only_i, both = np.bincount(2 * (near.real == 0) + (near.imag == 0), minlength=4).tolist()
    # The ones added keep a ratio of small numbers from deciding.
    return bool(both * (neither + 1) > ZEROS_OVER_EXPECTED * (only_i + 1) * (only_q + 1) or 0 < both == len(near))


def find_impulses(
    iq: np.ndarray, missing: np.ndarray, count: np.ndarray | float, *, over_median: float = IMPULSE_OVER_MEDIAN
) -> np.ndarray:
    """Pulses from another radar, in `iq`, (cells, pulses), free of DC: loud, and unlike their neighbours.

    `count` is the converter's step. Where most samples round to one value, the next is no impulse.
    """
    power = iq.real**2 + iq.imag**2
    # Missing samples count as loud, so that the edge of a gap isn't taken for an impulse.
    typical = np.stack([scipy.ndimage.median_filter(row, POWER_PULSES) for row in np.where(missing, np.inf, power)])
    rows, pulses = np.nonzero((power > over_median * (typical + count**2)) & ~missing)
    around = np.clip(pulses[:, None] + np.arange(VALUE_PULSES) - VALUE_PULSES // 2, 0, iq.shape[1] - 1)
    nearby = iq[rows[:, None], around]
    expected = np.median(nearby.real, axis=1) + 1j * np.median(nearby.imag, axis=1)
    impulses = np.zeros(iq.shape, bool)
    impulses[rows, pulses] = np.abs(iq[rows, pulses] - expected) ** 2 > power[rows, pulses] / 2
    return impulses


def fill(iq: np.ndarray, missing: np.ndarray, prf: float) -> np.ndarray:
    """`iq`, (cells, pulses), with short gaps bridged and long ones set to zero.

    The bridge is the best estimate for a first-order process with the local pulse-to-pulse
    correlation. Unlike a straight line it follows a fast Doppler, and it adds nothing to noise.
    """
    rows, starts, stops = runs(missing)
    short = stops - starts < stuck_pulses(prf)
    rows, starts, stops = rows[short], starts[short], stops[short]
    pad = CORRELATION_PULSES
    padded = np.pad(np.where(missing, 0, iq), ((0, 0), (pad, pad)))
    steps = np.arange(pad)
    sides = padded[rows[:, None, None], np.stack([starts, stops + pad], axis=1)[..., None] + steps]
    earlier, later = sides[..., :-1], sides[..., 1:]  # (gaps, 2 sides, pad - 1)
    energy = np.sum((np.abs(earlier) ** 2 + np.abs(later) ** 2) / 2, axis=(1, 2), where=earlier * later != 0)
    correlation = np.sum(later * earlier.conj(), axis=(1, 2)) / np.maximum(energy, np.finfo(float).tiny)

    lengths = stops - starts
    gap = np.repeat(np.arange(len(rows)), lengths)
    since = np.arange(len(gap)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    until = lengths[gap] + 1 - since
    size = np.minimum(np.abs(correlation), 0.999)[gap]
    turn = np.exp(1j * np.angle(correlation))[gap]
    forward = sides[gap, 0, -1] * (size * turn) ** since * (1 - size ** (2 * until))
    backward = sides[gap, 1, 0] * (size / turn) ** until * (1 - size ** (2 * since))
    padded[rows[gap], pad + starts[gap] + since - 1] = (forward + backward) / (1 - size ** (2 * (since + until)))
    return padded[:, pad:-pad]
