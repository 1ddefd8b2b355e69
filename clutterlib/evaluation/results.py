"""One detector's figures, with their intervals, from the scores of its test windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from clutterlib.detection.fac import Threshold
from clutterlib.evaluation import intervals
from clutterlib.evaluation.metrics import ascr_db
from clutterlib.features.windows import WindowSpec

# Each scope gives a row for every value of these columns.
SCOPES = {"all": [], "pol": ["pol"], "recording": ["recording"], "file": ["recording", "pol"], "scr": ["scr_db"]}
SCR_STEP_DB = 3
ROC_PFAS = np.geomspace(1e-5, 1, 101)
_UNIT = ["seed", "recording", "pol", "is_target", "scr_db"]


@dataclass(frozen=True)
class Scored:
    """One trained detector's test windows: recording, pol, cell, time_s, is_target, scr_db and score."""

    seed: int
    windows: pd.DataFrame
    thresholds: Sequence[Threshold]  # for each Pfa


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


class Results:
    """Pools the runs of one detector: over seeds, and over groups that each had a detector of their own.

    Each target is ranked against the test clutter of its own run, so unlike scores are never compared.
    """

    def __init__(self, runs: Sequence[Scored], pfas: Sequence[float], window: WindowSpec) -> None:
        self.pfas, self.overlap = np.array(pfas), window.overlap
        self.extrapolated = np.any([[level.extrapolated for level in run.thresholds] for run in runs], axis=0)
        tables = [run.windows.sort_values("score").assign(run=index, seed=run.seed) for index, run in enumerate(runs)]
        self.table = table = pd.concat(tables, ignore_index=True)
        by_recording = table.groupby("recording")
        table["block"] = by_recording["time_s"].transform(
            lambda t: intervals.time_blocks(t.to_numpy(), window.length_s)
        )
        blocks = by_recording["block"].max() + 1
        table["block"] += table["recording"].map(blocks.cumsum() - blocks)
        table["unit"] = table.groupby(_UNIT).ngroup()
        self.units = table.groupby("unit")[_UNIT].first()
        self._places(tables)
        levels = np.array([[level.value for level in run.thresholds] for run in runs])
        detected = table["score"].to_numpy()[:, None] > levels[table["run"]]
        rng, seed_of = np.random.default_rng(0), pd.factorize(self.units["seed"])[0]
        # (replicates, units, measures): the weight of its windows, then its sums of AUC, detections and ROC detections.
        self.sums = np.stack([self._sums(weights, detected) for weights in intervals.resampled(rng, blocks.tolist())])
        self.sums *= intervals.resampled(rng, [seed_of.max() + 1])[:, seed_of, None]

    def _places(self, tables: list[pd.DataFrame]) -> None:
        """For each window: where its run starts, where its equal scores start and stop, and where its run stops."""
        places, start = [], 0
        for scores in (table["score"].to_numpy() for table in tables):
            ties = [scores.searchsorted(scores, side) for side in ("left", "right")]
            places.append(start + np.array([np.zeros(len(scores), int), *ties, np.full(len(scores), len(scores))]))
            start += len(scores)
        self.is_target, self.block = self.table["is_target"].to_numpy(), self.table["block"].to_numpy()
        self.places = np.hstack(places)[:, self.is_target]
        members = sparse.csc_array((np.ones(start), (self.table["unit"], np.arange(start))))
        self.members, self.target_members = members.tocsr(), members[:, self.is_target].tocsr()

    def _clutter_above(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each target, the share of its run's clutter that scores more, and that scores as much or more."""
        start, below, upto, stop = np.concatenate([[0], np.cumsum(weights * ~self.is_target)])[self.places]
        with np.errstate(invalid="ignore"):
            return (stop - upto) / (stop - start), (stop - below) / (stop - start)

    def _sums(self, block_weights: np.ndarray, detected: np.ndarray) -> np.ndarray:
        weights = block_weights[self.block]
        more, as_much = self._clutter_above(weights)
        ranked = (
            np.column_stack([1 - (more + as_much) / 2, as_much[:, None] <= self.pfas]) * weights[self.is_target, None]
        )
        ranks = self.target_members @ ranked
        return np.column_stack(
            [self.members @ weights, ranks[:, 0], self.members @ (detected * weights[:, None]), ranks[:, 1:]]
        )

    def roc(self) -> list[dict[str, float]]:
        """Pd against Pfa, as far down as every run's clutter reaches."""
        as_much = np.sort(self._clutter_above(np.ones(len(self.table)))[1])
        pfas = ROC_PFAS[ROC_PFAS * self.table[~self.is_target].groupby("run").size().min() >= 1]
        return [{"pfa": pfa, "pd": as_much.searchsorted(pfa, "right") / len(as_much)} for pfa in pfas.tolist()]

    def rows(self, scopes: Sequence[str] = tuple(SCOPES)) -> Iterator[dict[str, Any]]:
        # The same sea under another seed or polarisation is no new evidence.
        distinct = self.table.drop_duplicates(["recording", "pol", "cell", "time_s", "is_target"])
        for scope in scopes:
            by = SCOPES[scope]
            units = self.units[self.units["is_target"]] if scope == "scr" else self.units
            for values, own in units.groupby(by) if by else [((), units)]:
                place = dict(zip(by, values, strict=True))
                windows = distinct[(distinct[by] == pd.Series(place, dtype=object)).all(axis=1)]
                # A ratio says nothing of clutter, so its rows carry the false alarms of the whole.
                clutter = self.units if scope == "scr" else own
                rows = self._rows(
                    own[own["is_target"]],
                    clutter[~clutter["is_target"]],
                    windows,
                    distinct if scope == "scr" else windows,
                )
                yield from ({"scope": scope, **place, **row} for row in rows)

    def _rows(
        self, targets: pd.DataFrame, clutter: pd.DataFrame, near_targets: pd.DataFrame, near_clutter: pd.DataFrame
    ) -> Iterator[dict[str, Any]]:
        target_windows, clutter_windows = (
            near_targets[near_targets["is_target"]],
            near_clutter[~near_clutter["is_target"]],
        )
        of_targets, of_clutter = self._evidence(target_windows), self._evidence(clutter_windows)
        area = self._figure("auc", targets, 1, of_targets[0], None)
        for index, pfa in enumerate(self.pfas.tolist()):
            yield {
                "pfa": pfa,
                **self._figure("pd", targets, 2 + index, *of_targets),
                **self._figure("pfa_realised", clutter, 2 + index, *of_clutter),
                **self._figure("pd_roc", targets, 2 + len(self.pfas) + index, *of_targets),
                **area,
                "target_windows": len(target_windows),
                "clutter_windows": len(clutter_windows),
                "independent_clutter": int(of_clutter[1]),
                "supported": of_clutter[1] >= intervals.windows_needed(pfa),
                "extrapolated": bool(self.extrapolated[index]),
            }

    def _evidence(self, windows: pd.DataFrame) -> tuple[int, float]:
        """Their blocks of time, and how many of them share no pulse."""
        return windows["block"].nunique(), len(windows.drop_duplicates(["recording", "cell", "time_s"])) / self.overlap

    def _figure(
        self, name: str, units: pd.DataFrame, measure: int, blocks: int, independent: float | None
    ) -> dict[str, float | None]:
        if units.empty:
            return dict.fromkeys((name, f"{name}_low", f"{name}_high", f"{name}_sd"))
        sums = self.sums[:, units.index][..., [0, measure]]
        with np.errstate(invalid="ignore"):
            shares = np.clip(sums[..., 1].sum(axis=1) / sums[..., 0].sum(axis=1), 0, 1)
        if independent is None:
            low, high = intervals.bootstrap_interval(shares, blocks)
        else:
            low, high = intervals.share_interval(shares, blocks, independent)
        seed = pd.factorize(units["seed"])[0]
        by_seed = np.bincount(seed, sums[0, :, 1]) / np.bincount(seed, sums[0, :, 0])
        spread = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
        return {name: float(shares[0]), f"{name}_low": low, f"{name}_high": high, f"{name}_sd": spread}
