"""95% intervals for figures from windows that overlap, and that the swell links across cells and time."""

import numpy as np
from scipy import stats

LEVEL = 0.95
BLOCK_S = 10.0
FEWEST_BLOCKS = 8  # in a recording's test time; a short one has shorter blocks, but never under two windows
REPLICATES = 400


def time_blocks(time_s: np.ndarray, window_s: float) -> np.ndarray:
    """Numbers one recording's windows by blocks of time, from 0 up with none empty. A block holds all cells."""
    span = np.ptp(time_s) + 1e-9
    count = max(int(span / max(min(BLOCK_S, span / FEWEST_BLOCKS), 2 * window_s) + 1e-6), 1)
    return np.unique(((time_s - time_s.min()) / span * count).astype(int), return_inverse=True)[1]


def resampled(rng: np.random.Generator, sizes: list[int]) -> np.ndarray:
    """How often each member is drawn, (replicates + 1, members), when each group is resampled on its own.

    The first row is the sample itself.
    """
    draws = np.hstack([rng.multinomial(size, np.full(size, 1 / size), REPLICATES) for size in sizes])
    return np.vstack([np.ones(sum(sizes)), draws])


def percentile_interval(replicates: np.ndarray, blocks: int) -> tuple[float, float]:
    """Widened for few blocks, as a t interval is beside a normal one (Hesterberg's expanded percentiles)."""
    finite = replicates[np.isfinite(replicates)]
    if blocks < 2 or not len(finite):
        return 0.0, 1.0
    tail = stats.norm.cdf(np.sqrt(blocks / (blocks - 1)) * stats.t.ppf((1 - LEVEL) / 2, blocks - 1))
    low, high = np.quantile(finite, [tail, 1 - tail])
    return float(low), float(high)


def clopper_pearson(share: float, trials: float) -> tuple[float, float]:
    hits, tail = share * trials, (1 - LEVEL) / 2
    low = stats.beta.ppf(tail, hits, trials - hits + 1) if share > 0 else 0.0
    high = stats.beta.ppf(1 - tail, hits + 1, trials - hits) if share < 1 else 1.0
    return float(low), float(high)


def share_interval(replicates: np.ndarray, blocks: int, independent: float) -> tuple[float, float]:
    """`replicates[0]` is the share itself. With no miss or no false alarm, a bootstrap alone would claim certainty."""
    ends = np.array([percentile_interval(replicates[1:], blocks), clopper_pearson(replicates[0], independent)])
    return float(ends[:, 0].min()), float(ends[:, 1].max())


def windows_needed(pfa: float) -> int:
    """Independent clutter windows that must pass with no false alarm to show `pfa` at 95%: 2,995 for 1e-3."""
    return int(np.ceil(np.log(1 - LEVEL) / np.log1p(-pfa)))
