"""The stages that follow the scores: decide, plots and describe. Every driver of a finished recording calls them."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from clutterlib.scanning.decide import DecisionNote, decide
from clutterlib.scanning.describe import Description, describe, scores_table
from clutterlib.scanning.evidence import Evidence
from clutterlib.scanning.plots.finders import plot_finder
from clutterlib.scanning.score import Scores
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.stored_scores import StoredEvidence
from clutterlib.scanning.thresholds.cfar import Decisions
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.storage.schemas import Summary, scores_schema

OnTable = Callable[[pa.Table], object]


@dataclass(frozen=True)
class Scored:
    """A recording that has its scores, with all that any thresholds for it need."""

    scores: Scores
    summary: Summary  # its row so far, or as earlier thresholds left it
    evidence: Evidence
    model: ModelPool
    reference: Reference | None

    @property
    def schema(self) -> pa.Schema:
        """Of its table of scores."""
        sensor = self.model.sensor
        return scores_schema(self.model.manifest.has_long_head, sensor.measures_peaks, sensor.turns)


def conclude(scored: Scored, settings: Settings, on_scores: OnTable, on_plots: OnTable | None) -> Description:
    """Hands on the scores and the plots a block at a time.

    Plots depend on neither the rate nor the integration time, so a caller that has them gives no `on_plots`.
    """
    scores = scored.scores
    summary = scored.summary
    schema = scored.schema
    finder = None
    if on_plots:
        finder = plot_finder(scored.model.sensor)(scores, scored.model, scored.evidence, summary, on_plots)

    def keep(decisions: Decisions) -> None:
        on_scores(scores_table(scores, decisions, schema))
        if finder:
            finder.push(decisions)

    is_thresholded = (summary.get("sweeps") or {}).get("thresholded", False)
    judged_by = settings, scored.model, scored.reference
    findings = decide(scores, summary["carrier_hz"], *judged_by, keep, is_thresholded=is_thresholded)
    if finder:
        summary = summary | finder.close()
    described = describe(findings, scores, summary, scored.evidence, settings.excerpts)
    if isinstance(scored.evidence, StoredEvidence):
        described.summary["notes"].append(DecisionNote.RECORDING_GONE.value)
    return described
