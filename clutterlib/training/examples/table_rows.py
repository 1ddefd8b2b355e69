"""The rows of a feature table as a source of examples."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.design import Design
from clutterlib.errors import UsageError
from clutterlib.readers.feature_table import FeatureTable
from clutterlib.training.examples.sources import Batch, ExampleSource, Shards
from clutterlib.training.labelled_data import table_of
from clutterlib.training.splits import Part

INNER_FOLDS = 5
FEWEST_TRAINING_ROWS = 10  # of each label


class TableRows(ExampleSource):
    """A table is too small to spare a validation part, so its training rows are cross-validated instead."""

    kind = "table"
    usual_detectors = ("logistic", {"detector": {"name": "svm", "scales": (1, 3, 10, 30, 100)}}, "boosting")
    has_validation_part = False

    @cached_property
    def table(self) -> FeatureTable:
        return table_of(self.job.data)

    @cached_property
    def is_test(self) -> np.ndarray:
        split = self.job.split
        if split.name == "given":
            if self.table.is_test is None:
                raise UsageError(
                    f"split: {self.table.name} has no `split` column. Add one of train and test, or choose `blocks`."
                )
            return self.table.is_test
        if split.name == "blocks":
            return _blocks(self.table.labels, split.folds) == (split.folds - 1 if split.fold is None else split.fold)
        rng = np.random.default_rng(self.held_out_job.seed)
        shuffled = [rng.permutation(np.flatnonzero(self.table.labels == label)) for label in (0, 1)]
        tested = np.concatenate([rows[: round(split.test * len(rows))] for rows in shuffled])
        return np.isin(np.arange(len(self.table.labels)), tested)

    def shards(self, design: Design, part: Part) -> Shards:
        rows = np.flatnonzero(self.is_test == (part == Part.TEST))
        batch = {"example": self.table.values[rows], "label": self.table.labels[rows], "row": rows}
        return Shards([partial(dict, batch | self._case(len(rows)) if part == Part.TEST else batch)], len(rows))

    def cross_validated(self, design: Design, start: Bundle | None) -> Batch:
        """Each training row is scored by a fit without it. A model that is used as it is brings its own negatives."""
        if start:
            negatives = start.clutter_scores[0]
            return {"score": negatives, "label": np.zeros(len(negatives), int)} | self._case(len(negatives))
        learner = design.detector.create()
        rows = np.flatnonzero(~self.is_test)
        values = self.table.values[rows].astype(float)
        labels = self.table.labels[rows]
        order = np.random.default_rng(self.held_out_job.seed).permutation(len(rows))
        # The folds are of the same kind as the split, so that the threshold meets what the test will bring.
        is_ordered = self.job.split.name == "blocks"
        fold = _blocks(labels, INNER_FOLDS) if is_ordered else _blocks(labels[order], INNER_FOLDS)[order.argsort()]
        scores = np.empty(len(rows), np.float32)
        for held_out in (fold == number for number in range(INNER_FOLDS)):
            fitted = order[~held_out[order]]
            scores[held_out] = learner.scorer(learner.fit(values[fitted], labels[fitted] == 1))(values[held_out])
        return {"score": scores, "label": labels, "row": rows} | self._case(len(rows))

    def _case(self, rows: int) -> Batch:
        """Figures are given for each case, and a table is one case."""
        return {"case": np.full(rows, self.table.name)}

    def example_shape(self, design: Design) -> tuple[int, ...]:
        return (len(self.table.columns),)

    def check_job(self, design: Design, start: Bundle | None, *, trains: bool) -> None:
        for word, rows, fewest in (("training", ~self.is_test, FEWEST_TRAINING_ROWS), ("test", self.is_test, 1)):
            if min(counts := np.bincount(self.table.labels[rows], minlength=2)) < fewest:
                raise UsageError(
                    f"split: the {word} part of {self.table.name} has {counts[1]} targets and {counts[0]} others, and "
                    f"needs {fewest} of each. Add rows, or change the split."
                )
        if start and (known := np.isin(self.table.row_hashes[self.is_test], start.manifest.row_hashes).sum()):
            raise UsageError(
                f"model: {start.name} was trained on {known:,} of the rows of {self.table.name} that the "
                f"{self.job.split.name} split tests, so its figures would leak. Give a table of other rows."
            )

    def design_fields(self) -> dict[str, Any]:
        return {"columns": self.table.columns}

    def manifest_fields(self, start: Bundle | None) -> dict[str, Any]:
        return {
            "seen_rows": start.manifest.seen_rows if start else self.table.row_hashes[~self.is_test].tobytes().hex()
        }

    def recipe_fields(self, *, trains: bool) -> dict[str, Any]:
        return self.job.identity({"sonar", "seabed"} if self.job.sonar else ()) | {"data": self.table.sha256}


def _blocks(labels: np.ndarray, count: int) -> np.ndarray:
    """Numbers each row by its block, when each label's rows are cut in their order into `count` nearly equal blocks."""
    block = np.empty(len(labels), int)
    for rows in (np.flatnonzero(labels == label) for label in (0, 1)):
        block[rows] = np.repeat(np.arange(count), list(map(len, np.array_split(rows, count))))
    return block
