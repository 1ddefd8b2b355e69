"""A result's windows beside the truth: Pd and realised Pfa, and the scores that make a ROC."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from clutterlib.api.selected_scan import SelectedScan
from clutterlib.errors import UsageError
from clutterlib.evaluation.performance import COLUMNS, classify, performance, truth_in
from clutterlib.sensors.kinds import sensor_in
from clutterlib.sensors.truth import Label, Truth
from clutterlib.storage.scan_folder import SCORES
from clutterlib.storage.schemas import RECORDINGS, Summary

_PERFORMANCE = pa.schema([pa.field("recording", pa.string()), *RECORDINGS.field("performance").type.value_type])


def performance_table(scan: SelectedScan) -> pa.Table:
    rows = []
    for summary, truth in _with_truth(scan):
        name = summary["recording"]
        figures = None if scan.selection else summary.get("performance")
        figures = figures or performance(scan.pieces(SCORES, name, COLUMNS), summary, truth)
        pols = scan.selection.pols or summary["pols"]
        rows += [{"recording": name} | row for row in figures if row["pol"] in pols]
    return pa.Table.from_pylist(rows, _PERFORMANCE)


def margins(scan: SelectedScan) -> tuple[np.ndarray, np.ndarray]:
    """By how much each target's integrated score is over its threshold, and each clutter window's."""
    targets = [np.empty(0, np.float32)]
    clutter = [np.empty(0, np.float32)]
    for summary, truth in _with_truth(scan):
        echoes = _Echoes(truth, summary) if sensor_in(summary).resolves_echoes else None
        columns = ("pol", "cell", "time_s", "score_integrated", "threshold")
        for piece in filter(len, scan.pieces(SCORES, summary["recording"], columns)):
            cell, time_s, integrated, threshold = (piece[name].to_numpy() for name in columns[1:])
            margin = integrated - threshold
            is_target, is_clutter = classify(
                truth, cell, time_s, window_s=summary["window_s"], integrate_s=summary["integrate_s"]
            )
            targets.append(margin[is_target])
            clutter.append(margin[is_clutter])
            if echoes:
                echoes.add(piece.filter(~is_clutter), margin[~is_clutter])
        if echoes:
            targets.append(np.array(list(echoes.highest.values()), np.float32))
    for what, found in (("target", targets), ("clutter", clutter)):
        if not any(map(len, found)):
            raise UsageError(
                f"{scan.title}: its truth has no {what} in these windows, and a ROC needs both "
                "targets and clutter. Select more, or scan a scene that has both."
            )
    return np.concatenate(targets), np.concatenate(clutter)


class _Echoes:
    """The truth doesn't say in which of an object's gates its highlights lie, so its highest in a ping counts."""

    def __init__(self, truth: Truth, summary: Summary) -> None:
        self.half_ping_s = summary["hop_s"] / 2
        self.by_cell = defaultdict[int, list[Label]](list)
        for label in truth.labels:
            if label.label == "ignore" and truth.source == "simulated":
                self.by_cell[label.cell].append(label)
        self.highest = dict[tuple[object, ...], float]()  # by object, channel and ping

    def add(self, scores: pa.Table, margin: np.ndarray) -> None:
        columns = (scores[name].to_pylist() for name in ("pol", "cell", "time_s"))
        for pol, cell, time_s, own in zip(*columns, margin.tolist(), strict=True):
            for label in self.by_cell[cell]:
                if label.start_s < time_s + self.half_ping_s < label.end_s:
                    key = label.what, pol, time_s
                    self.highest[key] = max(own, self.highest.get(key, own))


def _with_truth(scan: SelectedScan) -> Iterator[tuple[Summary, Truth]]:
    names = [row["recording"] for row in scan.scanned_rows(["truth_source"]) if row["truth_source"]]
    if not names and any(row["kind"] == "sweeps" for row in scan.scanned_rows(["kind"])):
        raise UsageError(
            f"{scan.title}: sweeps have no truth for each window, so no Pd and no ROC. "
            "Compare `tracks` with a simulated recording's `sweeps.objects`."
        )
    if not names:
        raise UsageError(
            f"{scan.title}: its truth is not known, so it has no Pd and no ROC. Scan a simulated "
            "scene or a public IPIX file, or give your labels to clutterlib.evaluate."
        )
    for summary in map(scan.source.row, names):
        if truth := truth_in(summary):
            yield summary, truth
