"""One detector's figures, with their intervals, from the scores of its test windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clutterlib.evaluation import intervals
from clutterlib.evaluation.bootstrap import Ranking, replicate_sums
from clutterlib.scanning.thresholds.fac import Threshold
from clutterlib.sensors.windows import WindowSpec
from clutterlib.training.roc import ascr_db

# Each scope gives a row for every value of these columns.
SCOPES = {"all": [], "pol": ["pol"], "recording": ["recording"], "file": ["recording", "pol"], "scr": ["scr_db"]}
SCR_STEP_DB = 3
ROC_PFAS = np.geomspace(1e-5, 1, 101)
# Windows that agree in these are summed together. Every scope is made of whole units.
_UNIT = ["seed", "recording", "pol", "is_target", "scr_db"]


@dataclass(frozen=True)
class RunScores:
    """One trained detector's test windows: recording, pol, cell, time_s, is_target, scr_db and score."""

    seed: int
    windows: pd.DataFrame
    thresholds: Sequence[Threshold]  # for each Pfa


@dataclass(frozen=True)
class _Sample:
    """The targets, or the clutter, behind a row."""

    seeds: pd.Series  # of its units, by their numbers
    windows: int
    blocks: int
    independent: float  # windows that share no pulse


def scored_windows(scores: pd.DataFrame) -> pd.DataFrame:
    """The test windows of a run's `scores`. A window with no score counts as lower than all."""
    labelled = scores[scores["label"].notna()].fillna({"pol": ""})
    tested = labelled[labelled["part"] == "test"].join(_cell_scr_db(labelled), on=["recording", "pol", "cell"])
    is_target = tested["label"] == "target"
    scr_db = tested["scr_db"].where(is_target, 0.0)
    return tested[["recording", "pol", "cell", "time_s"]].assign(
        is_target=is_target, scr_db=scr_db, score=tested["score"].fillna(-np.inf)
    )


def ascr_table(scores: pd.DataFrame, by: Sequence[str] = ("recording", "pol")) -> pd.Series:
    """The paper's ASCR of the targets in each group; −inf where they are no brighter than the clutter.

    A recording without clutter, such as a target's cell in a file of its own, is set against all the others'.
    """
    power = scores.assign(power=10 ** (scores["power_db"].astype(float) / 10))
    clutter = power[power["label"] == "clutter"]
    own, pooled = clutter.groupby(["recording", "pol"])["power"].mean(), clutter["power"].mean()
    targets = power[power["label"] == "target"].groupby(list(by))["power"].mean()
    ratios = [ascr_db(level, own.get(key[:2], pooled)) for key, level in targets.items()]
    return pd.Series(ratios, targets.index, float, "scr_db").fillna(-np.inf)


def _cell_scr_db(labelled: pd.DataFrame) -> pd.Series:
    return np.round(ascr_table(labelled, ("recording", "pol", "cell")) / SCR_STEP_DB) * SCR_STEP_DB + 0.0


class WindowMetrics:
    """Pools the runs of one detector: over seeds, and over groups that each had a detector of their own."""

    def __init__(self, runs: Sequence[RunScores], pfas: Sequence[float], window: WindowSpec) -> None:
        self.pfas, self.overlap = pfas, window.overlap
        self.extrapolated = np.any([[level.extrapolated for level in run.thresholds] for run in runs], axis=0)
        tables = [run.windows.sort_values("score").assign(run=index, seed=run.seed) for index, run in enumerate(runs)]
        self.windows = windows = pd.concat(tables, ignore_index=True)
        own_block = windows.groupby("recording")["time_s"].transform(intervals.time_blocks, window.length_s)
        windows["block"] = windows.groupby(["recording", own_block]).ngroup()
        windows["unit"] = windows.groupby(_UNIT).ngroup()
        levels = np.array([[level.value for level in run.thresholds] for run in runs])
        detected = windows["score"].to_numpy()[:, None] > levels[windows["run"]]
        self.ranking = Ranking(windows)
        self.sums = replicate_sums(windows, self.ranking, detected, np.array(pfas))

    def roc(self) -> list[dict[str, float]]:
        """Pd against Pfa, as far down as every run's clutter reaches."""
        as_much = np.sort(self.ranking.clutter_above(np.ones(len(self.windows)))[1])
        pfas = ROC_PFAS[ROC_PFAS * self.windows[~self.windows["is_target"]].groupby("run").size().min() >= 1]
        return [{"pfa": pfa, "pd": as_much.searchsorted(pfa, "right") / len(as_much)} for pfa in pfas.tolist()]

    def rows(self, scopes: Sequence[str] = tuple(SCOPES)) -> Iterator[dict[str, Any]]:
        is_target = self.windows["is_target"]
        for scope in scopes:
            # A ratio says nothing of clutter, so its rows carry the false alarms of the whole.
            all_clutter = self._sample(self.windows[~is_target]) if scope == "scr" else None
            by, windows = SCOPES[scope], self.windows[is_target] if all_clutter else self.windows
            for values, own in windows.groupby(by) if by else [((), windows)]:
                place = {"scope": scope, **dict(zip(by, values, strict=True))}
                targets, clutter = (self._sample(own[own["is_target"] == kind]) for kind in (True, False))
                yield from (
                    place | self._row(index, targets, all_clutter or clutter) for index in range(len(self.pfas))
                )

    def _sample(self, windows: pd.DataFrame) -> _Sample:
        # The same sea under another seed or polarisation is no new evidence.
        distinct = windows.drop_duplicates(["recording", "pol", "cell", "time_s"])
        independent = len(distinct.drop_duplicates(["recording", "cell", "time_s"])) / self.overlap
        return _Sample(windows.groupby("unit")["seed"].first(), len(distinct), windows["block"].nunique(), independent)

    def _row(self, index: int, targets: _Sample, clutter: _Sample) -> dict[str, Any]:
        detected, roc_detected = (self.sums[name][..., index] for name in ("detected", "roc_detected"))
        return {
            "pfa": self.pfas[index],
            **self._figure("pd", detected, targets),
            **self._figure("pfa_realised", detected, clutter),
            **self._figure("pd_roc", roc_detected, targets),
            **self._figure("auc", self.sums["auc"][..., 0], targets),
            "target_windows": targets.windows,
            "clutter_windows": clutter.windows,
            "independent_clutter": int(clutter.independent),
            "supported": clutter.independent >= intervals.windows_needed(self.pfas[index]),
            "extrapolated": bool(self.extrapolated[index]),
        }

    def _figure(self, name: str, sums: np.ndarray, sample: _Sample) -> dict[str, float | None]:
        """The mean over `sample` of what `sums`, (replicates + 1, units), adds up; its interval; its spread."""
        if not sample.windows:
            return dict.fromkeys((name, f"{name}_low", f"{name}_high", f"{name}_sd"))
        sums, weights = sums[:, sample.seeds.index], self.sums["weight"][:, sample.seeds.index, 0]
        with np.errstate(invalid="ignore"):
            shares = np.clip(sums.sum(axis=1) / weights.sum(axis=1), 0, 1)
        if name == "auc":
            low, high = intervals.bootstrap_interval(shares, sample.blocks)
        else:
            low, high = intervals.share_interval(shares, sample.blocks, sample.independent)
        seed = pd.factorize(sample.seeds)[0]
        by_seed = np.bincount(seed, sums[0]) / np.bincount(seed, weights[0])
        spread = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
        return {name: float(shares[0]), f"{name}_low": low, f"{name}_high": high, f"{name}_sd": spread}
