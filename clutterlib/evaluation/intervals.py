"""95% confidence intervals: by block bootstrap for correlated windows, and by formula for independent examples."""

import numpy as np
from scipy import special, stats

from clutterlib.training.roc import auc

LEVEL = 0.95
_TAIL = (1 - LEVEL) / 2
BLOCK_S = 10.0
FEWEST_BLOCKS = 8  # a short test part is cut into shorter blocks, but none is under two windows long
REPLICATES = 400

Interval = tuple[float, float]


def time_blocks(time_s: np.ndarray, window_s: float) -> np.ndarray:
    """Gives each window of one recording the number of its block of time. The numbers run from 0 without gaps."""
    span = np.ptp(time_s) + 1e-9
    count = max(int(span / max(min(BLOCK_S, span / FEWEST_BLOCKS), 2 * window_s) + 1e-6), 1)
    return np.unique(((time_s - time_s.min()) / span * count).astype(int), return_inverse=True)[1]


def bootstrap_weights(rng: np.random.Generator, sizes: list[int]) -> np.ndarray:
    """How often each member is drawn, (replicates + 1, members), when groups of these sizes are resampled separately.

    The first row is the sample itself. A group of n gives n − 1 draws, because n would understate its variance.
    """
    counts = [(size, max(size - 1, 1)) for size in sizes]
    draws = np.hstack([rng.multinomial(n, np.full(size, 1 / size), REPLICATES) * size / n for size, n in counts])
    return np.vstack([np.ones(sum(sizes)), draws])


def bootstrap_interval(replicates: np.ndarray, blocks: int) -> Interval:
    """A t interval for the share `replicates[0]`. The percentiles of the replicates would cover it too seldom."""
    if blocks < 2:
        return 0.0, 1.0
    return _logit_interval(replicates[0], stats.t.isf(_TAIL, blocks - 1) * replicates[np.isfinite(replicates)].std())


def delong_interval(target: np.ndarray, clutter: np.ndarray) -> Interval:
    """DeLong's interval for the AUC of independent scores."""
    ranks = np.split(stats.rankdata(np.concatenate([target, clutter])), [len(target)])
    variance = sum(
        np.var((joint_ranks - stats.rankdata(own)) / len(others), ddof=1) / len(own)
        for joint_ranks, own, others in zip(ranks, (target, clutter), (clutter, target), strict=True)
        if min(len(own), len(others)) > 1
    )
    return _logit_interval(auc(target, clutter), stats.norm.isf(_TAIL) * np.sqrt(variance))


def _logit_interval(share: float, half_width: float) -> Interval:
    """Carries share ± half_width to the logit scale and back, so that the interval stays between 0 and 1."""
    if not 0 < share < 1:
        return float(share), float(share)
    low, high = special.expit(special.logit(share) + np.array([-1, 1]) * (half_width / (share * (1 - share))))
    return float(low), float(high)


def clopper_pearson(share: float, trials: float) -> Interval:
    """The exact interval for a share of independent trials, whose number need not be whole."""
    hits = share * trials
    low = stats.beta.ppf(_TAIL, hits, trials - hits + 1) if share > 0 else 0.0
    high = stats.beta.ppf(1 - _TAIL, hits + 1, trials - hits) if share < 1 else 1.0
    return float(low), float(high)


def with_interval(name: str, value: float | None, interval: tuple[float | None, ...]) -> dict[str, float | None]:
    """A figure as the three columns `name`, `name_low` and `name_high`."""
    return {name: value, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def windows_needed(pfa: float) -> int:
    """Independent clutter windows that must pass with no false alarm to show `pfa` at 95%: 2,995 for 1e-3."""
    return int(np.ceil(np.log(1 - LEVEL) / np.log1p(-pfa)))
