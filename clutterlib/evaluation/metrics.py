"""Pd, Pfa and AUC with their 95% confidence intervals.

The windows of recordings are correlated, so their intervals come from resampling blocks of time and seeds. Simulated
sonar records and the rows of a table are independent examples, and their intervals come from formulas.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from clutterlib.evaluation.performance import ascr_db
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, threshold_from
from clutterlib.sensors.tile import WindowSpec
from clutterlib.training.roc import ROC_PFAS, auc, roc_pd

# Each scope gives a row for every value of these columns.
SCOPES = {"all": [], "pol": ["pol"], "recording": ["recording"], "file": ["recording", "pol"], "scr": ["scr_db"]}
SCR_STEP_DB = 3
# Windows that agree in these columns form a group, and are summed together. Every row is made of whole groups.
_GROUP = ["seed", "recording", "pol", "is_target", "scr_db"]

COUNTS = ("tn", "fp", "fn", "tp")
_WITH_SPREAD = ("auc", "pd", "pd_roc", "pfa_realised", "accuracy")

LEVEL = 0.95
_TAIL = (1 - LEVEL) / 2
BLOCK_S = 10.0
FEWEST_BLOCKS = 8  # a short test part is cut into shorter blocks, but none is under two windows long
REPLICATES = 400

Interval = tuple[float, float]


class RunScores(NamedTuple):
    """The test windows of one run, and its threshold for each Pfa."""

    seed: int
    windows: pd.DataFrame  # as `tested_windows` gives them
    thresholds: Sequence[Threshold]


def tested_windows(scores: pd.DataFrame) -> pd.DataFrame:
    """The labelled test windows of a run: recording, pol, cell, time_s, is_target, scr_db and score.

    A missing score counts as the lowest.
    """
    labelled = scores[scores["label"].notna()].fillna({"pol": ""})
    cell = ["recording", "pol", "cell"]
    cell_scr_db = np.round(ascr_table(labelled, cell) / SCR_STEP_DB) * SCR_STEP_DB + 0.0  # the sum turns −0 into 0
    tested = labelled[labelled["part"] == "test"].join(cell_scr_db, on=cell)
    is_target = tested["label"] == "target"
    return tested[[*cell, "time_s"]].assign(
        is_target=is_target, scr_db=tested["scr_db"].where(is_target, 0.0), score=tested["score"].fillna(-np.inf)
    )


def independent_count(windows: pd.DataFrame, window: WindowSpec) -> float:
    """How many windows share no pulse. The same sea under another seed or polarisation is no new evidence."""
    return len(windows.drop_duplicates(["recording", "cell", "time_s"])) / window.overlap


def ascr_table(scores: pd.DataFrame, by: Sequence[str] = ("recording", "pol")) -> pd.Series:
    """The average signal-to-clutter ratio of the targets in each group; −inf where they are no brighter than clutter.

    A recording without clutter, such as a target's cell in a file of its own, is compared with the clutter of all.
    """
    power = scores.assign(power=10 ** (scores["power_db"].astype(float) / 10))
    clutter = power[power["label"] == "clutter"]
    own_clutter = clutter.groupby(["recording", "pol"])["power"].mean()
    all_clutter = clutter["power"].mean()
    targets = power[power["label"] == "target"].groupby(list(by))["power"].mean()
    ratios = [ascr_db(level, own_clutter.get(key[:2], all_clutter)) for key, level in targets.items()]
    return pd.Series(ratios, targets.index, float, "scr_db").fillna(-np.inf)


class _Sample(NamedTuple):
    """The targets, or the clutter, that a row of figures rests on."""

    seeds: pd.Series  # the seed of each of its groups, indexed by the group's number
    windows: int
    blocks: int
    independent: float


class WindowMetrics:
    """The figures of one detector, pooled over its runs.

    Each target is ranked only against the clutter of its own run, so scores on different scales are never compared.
    """

    def __init__(self, runs: Sequence[RunScores], pfas: Sequence[float], window: WindowSpec) -> None:
        self.pfas = pfas
        self.window = window
        levels = np.array([run.thresholds for run in runs])  # (runs, Pfas, value and whether it is extrapolated)
        self.extrapolated = levels[..., 1].max(axis=0)
        tables = [run.windows.sort_values("score").assign(run=index, seed=run.seed) for index, run in enumerate(runs)]
        self.windows = windows = pd.concat(tables, ignore_index=True)
        own_block = windows.groupby("recording")["time_s"].transform(time_blocks, window.length_s)
        windows["block"] = windows.groupby(["recording", own_block]).ngroup()
        windows["group"] = windows.groupby(_GROUP).ngroup()
        self.is_target = windows["is_target"].to_numpy()
        self.positions = np.hstack([_positions(own) for _, own in windows.groupby("run")["score"]])[:, self.is_target]
        self.sums = self._bootstrap(detected=windows["score"].to_numpy()[:, None] > levels[windows["run"], :, 0])

    def roc(self) -> list[dict[str, float]]:
        """Pd against Pfa, down to the lowest Pfa that the clutter of every run can show."""
        target_pfas = np.sort(self._clutter_above(np.ones(len(self.windows)))[1])
        pfas = ROC_PFAS[ROC_PFAS * self.windows[~self.is_target].groupby("run").size().min() >= 1]
        return [{"pfa": pfa, "pd": target_pfas.searchsorted(pfa, "right") / len(target_pfas)} for pfa in pfas.tolist()]

    def rows(self, scopes: Sequence[str] = tuple(SCOPES)) -> Iterator[dict[str, Any]]:
        """The rows of `results.parquet`: one for each scope, value of that scope's columns, and Pfa."""
        for scope in scopes:
            # Clutter has no signal-to-clutter ratio, so those rows carry the false alarms of all the clutter.
            all_clutter = self._sample(self.windows[~self.is_target]) if scope == "scr" else None
            windows = self.windows[self.is_target] if all_clutter else self.windows
            for values, own in windows.groupby(SCOPES[scope]) if SCOPES[scope] else [((), windows)]:
                place = {"scope": scope, **dict(zip(SCOPES[scope], values, strict=True))}
                targets = self._sample(own[own["is_target"]])
                clutter = all_clutter or self._sample(own[~own["is_target"]])
                yield from (place | self._row(index, targets, clutter) for index in range(len(self.pfas)))

    def _clutter_above(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each target, the weighted share of its run's clutter that scores more, and that scores no less."""
        start, below, upto, stop = np.concatenate([[0], np.cumsum(weights * ~self.is_target)])[self.positions]
        with np.errstate(invalid="ignore"):
            return (stop - upto) / (stop - start), (stop - below) / (stop - start)

    def _bootstrap(self, detected: np.ndarray) -> dict[str, np.ndarray]:
        """Weighted sums, (replicates + 1, groups, Pfas or 1), by name. `detected` is (windows, Pfas)."""
        rng = np.random.default_rng(0)
        windows = self.windows
        members = sparse.csr_array((np.ones(len(windows)), (windows["group"], np.arange(len(windows)))))
        targets = members[:, self.is_target]

        def sums_of(weights: np.ndarray) -> dict[str, np.ndarray]:
            more, no_less = (share[:, None] for share in self._clutter_above(weights[:, 0]))
            return {
                "weight": members @ weights,
                "detected": members @ (weights * detected),
                "auc": targets @ (weights[self.is_target] * (1 - (more + no_less) / 2)),
                "roc_detected": targets @ (weights[self.is_target] * (no_less <= np.array(self.pfas))),
            }

        block_weights = bootstrap_weights(rng, windows.groupby("recording")["block"].nunique().tolist())
        replicates = [sums_of(weights[windows["block"].to_numpy(), None]) for weights in block_weights]
        seed_of_group, seeds = pd.factorize(windows.groupby("group")["seed"].first())
        seed_weights = bootstrap_weights(rng, [len(seeds)])[:, seed_of_group, None]
        return {name: np.stack([sums[name] for sums in replicates]) * seed_weights for name in replicates[0]}

    def _sample(self, windows: pd.DataFrame) -> _Sample:
        distinct = windows.drop_duplicates(["recording", "pol", "cell", "time_s"])
        seeds = windows.groupby("group")["seed"].first()
        return _Sample(seeds, len(distinct), windows["block"].nunique(), independent_count(distinct, self.window))

    def _row(self, index: int, targets: _Sample, clutter: _Sample) -> dict[str, Any]:
        return {
            "pfa": self.pfas[index],
            **self._figure("pd", self.sums["detected"][..., index], targets),
            **self._figure("pfa_realised", self.sums["detected"][..., index], clutter),
            **self._figure("pd_roc", self.sums["roc_detected"][..., index], targets),
            **self._figure("auc", self.sums["auc"][..., 0], targets),
            "target_windows": targets.windows,
            "clutter_windows": clutter.windows,
            "independent_clutter": int(clutter.independent),
            "supported": clutter.independent >= windows_needed(self.pfas[index]),
            "extrapolated": bool(self.extrapolated[index]),
        }

    def _figure(self, name: str, sums: np.ndarray, sample: _Sample) -> dict[str, float | None]:
        """The mean of `sums`, (replicates + 1, groups), over `sample`, with its interval and its spread over seeds."""
        if not sample.windows:
            return with_interval(name, None, (None, None)) | {f"{name}_sd": None}
        sums = sums[:, sample.seeds.index]
        weights = self.sums["weight"][:, sample.seeds.index, 0]
        with np.errstate(invalid="ignore"):
            shares = np.clip(sums.sum(axis=1) / weights.sum(axis=1), 0, 1)
        interval = bootstrap_interval(shares, sample.blocks)
        if name != "auc":  # with no miss or no false alarm, the bootstrap alone would claim certainty
            exact = clopper_pearson(shares[0], sample.independent)
            interval = min(interval[0], exact[0]), max(interval[1], exact[1])
        seed = pd.factorize(sample.seeds)[0]
        by_seed = np.bincount(seed, sums[0]) / np.bincount(seed, weights[0])
        spread = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
        return with_interval(name, float(shares[0]), interval) | {f"{name}_sd": spread}


def _positions(scores: pd.Series) -> np.ndarray:
    """For each of one run's sorted scores, (4, windows): where the run starts, its ties start and stop, and it stops.

    With these, the windows can be ranked under any weights in one pass.
    """
    ties = [scores.searchsorted(scores, side) for side in ("left", "right")]
    return scores.index[0] + np.stack(np.broadcast_arrays(0, *ties, len(scores)))


def confusion(target: np.ndarray, clutter: np.ndarray) -> dict[str, int]:
    """The confusion matrix of these scores at a logit of zero, which is a probability of a half."""
    return dict(zip(COUNTS, map(int, map(np.sum, (clutter <= 0, clutter > 0, target <= 0, target > 0))), strict=True))


def with_thresholds(scores: pd.DataFrame, pfa: float) -> pd.DataFrame:
    """One run's test rows, each with the `threshold` that the validation negatives of its case give."""
    negatives = scores[(scores["part"] == "validation") & (scores["label"] == 0)].groupby("case")["score"]
    thresholds = pd.DataFrame.from_dict(
        {case: threshold_from(own.to_numpy(float), pfa, dependence=1) for case, own in negatives},
        orient="index",
        columns=["threshold", "extrapolated"],
    )
    return scores[scores["part"] == "test"].join(thresholds, on="case")


def example_metrics(repeats: Sequence[pd.DataFrame], pfa: float) -> dict[str, Any]:
    """Each figure's mean over the repeats of a test, with the confusion counts summed over them.

    The repeats share their examples, so an interval is that of one repeat. The spread over repeats is given too.

    Args:
        repeats: For each seed, the test rows with `score`, `label`, `threshold` and `extrapolated`.
        pfa: The false-alarm rate that the thresholds were set for.
    """
    each = pd.DataFrame([_metrics_of_repeat(rows, pfa) for rows in repeats])
    return {
        **each.mean().to_dict(),
        **each[list(COUNTS)].sum().to_dict(),
        **{f"{name}_sd": each[name].std() if len(each) > 1 else None for name in _WITH_SPREAD},
        **{name: round(each[name].mean()) for name in ("target_windows", "clutter_windows")},
        "repeats": len(each),
        "pfa": pfa,
        "supported": round(each["clutter_windows"].mean()) >= windows_needed(pfa),
        "extrapolated": any(rows["extrapolated"].any() for rows in repeats),
    }


def _metrics_of_repeat(rows: pd.DataFrame, pfa: float) -> dict[str, float | None]:
    def share_of(name: str, share: float, trials: int) -> dict[str, float | None]:
        return with_interval(name, share, clopper_pearson(share, trials))

    target, clutter = _by_label(rows)
    detected = (rows["score"].astype(float) > rows["threshold"]).groupby(rows["label"]).mean()
    counts = confusion(target, clutter)
    return {
        "target_windows": len(target),
        "clutter_windows": len(clutter),
        **counts,
        **with_interval("auc", auc(target, clutter), delong_interval(target, clutter)),
        **share_of("pd", detected[1], len(target)),
        **share_of("pfa_realised", detected[0], len(clutter)),
        **share_of("pd_roc", roc_pd(target, clutter, pfa), len(target)),
        **share_of("accuracy", (counts["tn"] + counts["tp"]) / len(rows), len(rows)),
    }


def example_roc(rows: pd.DataFrame) -> list[dict[str, float]]:
    """Pd against Pfa, down to the lowest Pfa that the negatives can show."""
    target, clutter = _by_label(rows)
    reached = ROC_PFAS[(ROC_PFAS * len(clutter) >= 1) & (ROC_PFAS < 1)].tolist()
    return [*({"pfa": pfa, "pd": roc_pd(target, clutter, pfa)} for pfa in reached), {"pfa": 1.0, "pd": 1.0}]


def _by_label(rows: pd.DataFrame) -> list[np.ndarray]:
    """The targets' scores, then the negatives'. A missing score counts as the lowest."""
    return [rows.loc[rows["label"] == label, "score"].fillna(-np.inf).to_numpy(float) for label in (1, 0)]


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
