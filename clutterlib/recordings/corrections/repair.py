"""Finding single bad samples and filling them in. Each result depends on nearby pulses alone."""

import numpy as np
from scipy import ndimage

from clutterlib.recordings.blocks import runs

STUCK_S = 0.064  # a value held this long means a dead receiver; shorter gaps are filled
ONE_PART_STUCK = 4  # times as long, for I or Q alone: a bright echo can hold one at a rail for a moment
IMPULSE_OVER_MEDIAN = 20.0
POWER_PULSES, VALUE_PULSES = 33, 9  # lengths of the running medians that an impulse must stand out from
CORRELATION_PULSES = 32  # on each side of a gap


def reach(prf: float) -> int:
    """How many pulses away a sample can still change what happens to another."""
    return (ONE_PART_STUCK + 1) * stuck_pulses(prf) + CORRELATION_PULSES + POWER_PULSES


def stuck_pulses(prf: float) -> int:
    return max(round(STUCK_S * prf), 32)


def find_stuck(raw: np.ndarray, prf: float) -> np.ndarray:
    """Where `raw`, (cells, pulses), or its I or Q, holds one value for too long to be an echo."""
    stuck = np.zeros(raw.shape, bool)
    for part, times in ((raw, 1), (raw.real, ONE_PART_STUCK), (raw.imag, ONE_PART_STUCK)):
        rows, starts, stops = runs(part[:, 1:] == part[:, :-1])
        long = stops + 1 - starts >= times * stuck_pulses(prf)
        for row, start, stop in zip(rows[long], starts[long], stops[long], strict=True):
            stuck[row, start : stop + 1] = True
    return stuck


def zeros_are_dropouts(samples: np.ndarray) -> bool:
    """Whether exact zeros are lost pulses. In counts centred on zero they are ordinary values.

    There, the four nearest values together are commoner than zero itself.
    """
    size = np.abs(samples)
    others = size[size > 0]
    return not others.size or size.size - others.size >= np.count_nonzero(others == others.min())


def find_impulses(iq: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Pulses from another radar, in `iq`, (cells, pulses), free of DC: loud, and unlike their neighbours."""
    power = iq.real**2 + iq.imag**2
    # Missing samples count as loud, so that the edge of a gap isn't taken for an impulse.
    typical = np.stack([ndimage.median_filter(row, POWER_PULSES) for row in np.where(missing, np.inf, power)])
    rows, pulses = np.nonzero((power > IMPULSE_OVER_MEDIAN * typical) & ~missing)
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
