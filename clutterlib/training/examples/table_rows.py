"""A feature table's rows as a run's examples."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.readers.feature_table import FeatureTable
from clutterlib.training.examples.shards import Batch, Shards
from clutterlib.training.splits import Part, Split

INNER_FOLDS = 5


@dataclass(frozen=True)
class TableRows:
    """A table is too small to spare a validation part. Its training rows stand in, each scored by a fit without it."""

    design: Design
    table: FeatureTable
    split: Split
    seed: int

    @cached_property
    def is_test(self) -> np.ndarray:
        split, labels = self.split, self.table.labels
        if split.name == "given" and self.table.is_test is not None:
            return self.table.is_test
        if split.name == "blocks":
            return _blocks(labels, split.folds) == (split.folds - 1 if split.fold is None else split.fold)
        is_test, rng = np.zeros(len(labels), bool), np.random.default_rng(self.seed)
        for rows in (np.flatnonzero(labels == label) for label in (0, 1)):
            is_test[rng.permutation(rows)[: round(split.test * len(rows))]] = True
        return is_test

    def shards(self, part: Part) -> Shards:
        rows = np.flatnonzero(self.is_test == (part == Part.TEST))
        return Shards([partial(self._batch, rows)], len(rows))

    def out_of_fold(self) -> Batch:
        """The training rows' `score`, `label` and `row`."""
        rows, learner = np.flatnonzero(~self.is_test), self.design.detector.create()
        values, labels = self.table.values[rows].astype(float), self.table.labels[rows]
        # The folds are of the same kind as the split, so that the threshold meets what the test will bring.
        order = np.random.default_rng(self.seed).permutation(len(rows))
        fold = (
            _blocks(labels, INNER_FOLDS)
            if self.split.name == "blocks"
            else _blocks(labels[order], INNER_FOLDS)[order.argsort()]
        )
        scores = np.empty(len(rows), np.float32)
        for held_out in (fold == number for number in range(INNER_FOLDS)):
            fitted = order[~held_out[order]]
            scores[held_out] = learner.scorer(learner.fit(values[fitted], labels[fitted] == 1))(values[held_out])
        return {"score": scores, "label": labels, "row": rows}

    def _batch(self, rows: np.ndarray) -> Batch:
        return {"example": self.table.values[rows], "label": self.table.labels[rows], "row": rows}


def _blocks(labels: np.ndarray, count: int) -> np.ndarray:
    """Cuts each label's rows, in their order, into `count` blocks of about one size."""
    block = np.empty(len(labels), int)
    for rows in (np.flatnonzero(labels == label) for label in (0, 1)):
        for number, own in enumerate(np.array_split(rows, count)):
            block[own] = number
    return block
