"""Dividing windows into those to train on, those to set thresholds and make choices on, and those to report on."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from clutterlib.sensors.windows import Windows
from clutterlib.training.window_classes import CLUTTER, TARGET

# For each source of examples, its splits: the default first.
SPLITS = {
    "recordings": ("time", "recording", "paper"),
    "seabeds": ("angle", "paper", "halves"),
    "table": ("given", "blocks", "paper"),
}
GAP_SHARE, LONGEST_GAP_S = 0.02, 4.0


def honest_split(name: str, source: str) -> str | None:
    """What must stand beside a split whose test examples have near neighbours in training."""
    if name not in ("paper", "halves", "given"):
        return None
    return "blocks" if source == "table" else SPLITS[source][0]


class Part(IntEnum):
    NONE = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class Split:
    """`time` cuts each recording into training, validation and test, in that order, with gaps between.

    `recording` tests on whole recordings, and cuts the others in time. `paper` shuffles overlapping
    windows, which leaks, and has no validation part. The others are for independent examples.
    """

    name: Literal["time", "recording", "paper", "angle", "halves", "given", "blocks"] = "time"
    validation: float = 0.2
    test: float = 0.3
    gap_s: float | None = None  # never under one window
    test_recordings: tuple[str, ...] = ()  # by default, the last by name
    folds: int = 5  # of `blocks`
    fold: int | None = None  # the block that is tested; by default the last, or in an evaluation each in turn

    def __post_init__(self) -> None:
        if not (2 <= self.folds <= 100 and 0 <= (self.fold or 0) < self.folds):
            raise ValueError("folds must lie between 2 and 100, and fold count from 0 below that")
        if not (self.validation > 0 and self.test > 0 and self.validation + self.test < 1):
            raise ValueError("validation and test are shares: both positive, and together under 1")
        if self.gap_s is not None and self.gap_s < 0:
            raise ValueError(f"gap_s can't be negative, as {self.gap_s} is")

    def tested(self, recordings: Sequence[str]) -> set[str]:
        """The recordings that are held out whole."""
        if self.name != "recording":
            return set()
        count = min(max(round(self.test * len(recordings)), 1), len(recordings) - 1)
        return set(self.test_recordings or sorted(recordings)[len(recordings) - count :])

    def spans_s(self, duration_s: float, window_s: float, *, tested_whole: bool) -> dict[Part, tuple[float, float]]:
        """Where each part lies in one recording. A part starts at the same time whatever the window."""
        if tested_whole:
            return {Part.TEST: (0.0, duration_s)}
        if self.name == "paper":
            return dict.fromkeys((Part.TRAIN, Part.TEST), (0.0, duration_s))
        gap = max(window_s, min(GAP_SHARE * duration_s, LONGEST_GAP_S) if self.gap_s is None else self.gap_s)
        if self.name == "recording":
            middle = duration_s * (1 - self.validation / (1 - self.test))
            return {Part.TRAIN: (0.0, middle - gap), Part.VALIDATION: (middle, duration_s)}
        middle, late = duration_s * (1 - self.test - self.validation), duration_s * (1 - self.test)
        return {Part.TRAIN: (0.0, middle - gap), Part.VALIDATION: (middle, late - gap), Part.TEST: (late, duration_s)}

    def parts(
        self, classes: np.ndarray, windows: Windows, spans_s: dict[Part, tuple[float, float]], rng: np.random.Generator
    ) -> np.ndarray:
        """The `Part` of each window of `classes`, (cells, windows). All cells are cut at the same times."""
        parts = np.full(classes.shape, Part.NONE, np.int8)
        if self.name == "paper":
            for kind in (CLUTTER, TARGET):
                shuffled = rng.permutation(np.flatnonzero(classes == kind))
                parts.flat[shuffled] = Part.TRAIN
                parts.flat[shuffled[: round(self.test * len(shuffled))]] = Part.TEST
            return parts
        starts_s = np.arange(classes.shape[1]) * windows.hop / windows.prf
        for part, (start, end) in spans_s.items():
            parts[:, (starts_s >= start) & (starts_s + windows.length_s <= end + 1e-9)] = part
        return parts
