"""Resampling test windows by blocks of time and by seeds, and summing each figure over every replicate."""

import numpy as np
import pandas as pd
from scipy import sparse

from clutterlib.evaluation import intervals


class Ranking:
    """Ranks each target against the clutter of its own run, so that unlike scores are never compared.

    `windows` is sorted by `run` and then `score`. Any weights can then be ranked in one pass.
    """

    def __init__(self, windows: pd.DataFrame) -> None:
        self.is_target, places = windows["is_target"].to_numpy(), []
        for _, scores in windows.groupby("run")["score"]:
            ties = [scores.searchsorted(scores, side) for side in ("left", "right")]
            places.append(scores.index[0] + np.stack(np.broadcast_arrays(0, *ties, len(scores))))
        # For each target: where its run starts, where its equals start and stop, and where its run stops.
        self.places = np.hstack(places)[:, self.is_target]

    def clutter_above(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each target, the share of the clutter's weight that scores more, and that scores as much or more."""
        start, below, upto, stop = np.concatenate([[0], np.cumsum(weights * ~self.is_target)])[self.places]
        with np.errstate(invalid="ignore"):
            return (stop - upto) / (stop - start), (stop - below) / (stop - start)


def replicate_sums(
    windows: pd.DataFrame, ranking: Ranking, detected: np.ndarray, pfas: np.ndarray
) -> dict[str, np.ndarray]:
    """Weighted sums, (replicates + 1, units, Pfas or 1), of `weight`, `auc`, `detected` and `roc_detected`.

    `windows` numbers each one's `unit`, and its `block` in order of `recording`. `detected` is (windows, Pfas).
    The first replicate is the sample itself.
    """
    rng, is_target, block = np.random.default_rng(0), ranking.is_target, windows["block"].to_numpy()
    members = sparse.csr_array((np.ones(len(windows)), (windows["unit"], np.arange(len(windows)))))
    targets, replicates = members[:, is_target], []
    for block_weights in intervals.resampled(rng, windows.groupby("recording")["block"].nunique().tolist()):
        weights = block_weights[block, None]
        more, as_much = (share[:, None] for share in ranking.clutter_above(weights[:, 0]))
        replicates.append(
            {
                "weight": members @ weights,
                "detected": members @ (weights * detected),
                "auc": targets @ (weights[is_target] * (1 - (more + as_much) / 2)),
                "roc_detected": targets @ (weights[is_target] * (as_much <= pfas)),
            }
        )
    seed_of_unit, seeds = pd.factorize(windows.groupby("unit")["seed"].first())
    seed_weights = intervals.resampled(rng, [len(seeds)])[:, seed_of_unit, None]
    return {name: np.stack([sums[name] for sums in replicates]) * seed_weights for name in replicates[0]}
