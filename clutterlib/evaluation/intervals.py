"""95% intervals for figures from windows that overlap, and that the swell links across cells and time."""

import numpy as np
from scipy import special, stats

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

    The first row is the sample itself. A group of n gives n − 1 draws: n would understate its variance.
    """
    counts = [(size, max(size - 1, 1)) for size in sizes]
    draws = np.hstack([rng.multinomial(n, np.full(size, 1 / size), REPLICATES) * size / n for size, n in counts])
    return np.vstack([np.ones(sum(sizes)), draws])


def bootstrap_interval(replicates: np.ndarray, blocks: int) -> tuple[float, float]:
    """A t interval on the logit of the share `replicates[0]`. The replicates' own percentiles cover too seldom."""
    share, finite = float(replicates[0]), replicates[np.isfinite(replicates)]
    if blocks < 2:
        return 0.0, 1.0
    if not 0 < share < 1:
        return share, share
    reach = stats.t.isf((1 - LEVEL) / 2, blocks - 1) * finite.std() / (share * (1 - share))
    low, high = special.expit(special.logit(share) + np.array([-reach, reach]))
    return float(low), float(high)


def clopper_pearson(share: float, trials: float) -> tuple[float, float]:
    hits, tail = share * trials, (1 - LEVEL) / 2
    low = stats.beta.ppf(tail, hits, trials - hits + 1) if share > 0 else 0.0
    high = stats.beta.ppf(1 - tail, hits + 1, trials - hits) if share < 1 else 1.0
    return float(low), float(high)


def share_interval(replicates: np.ndarray, blocks: int, independent: float) -> tuple[float, float]:
    """With no miss or no false alarm, a bootstrap alone would claim certainty."""
    ends = np.array([bootstrap_interval(replicates, blocks), clopper_pearson(replicates[0], independent)])
    return float(ends[:, 0].min()), float(ends[:, 1].max())


def windows_needed(pfa: float) -> int:
    """Independent clutter windows that must pass with no false alarm to show `pfa` at 95%: 2,995 for 1e-3."""
    return int(np.ceil(np.log(1 - LEVEL) / np.log1p(-pfa)))
