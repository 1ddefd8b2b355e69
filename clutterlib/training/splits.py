"""Gives each window its class, target or clutter, and its part: training, validation or test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

import numpy as np
from scipy import ndimage

from clutterlib.sensors.tile import Windows
from clutterlib.sensors.truth import Label, Truth

NEITHER, CLUTTER, TARGET = -1, 0, 1  # the classes of a window
# The splits that suit each kind of test data, with the default first.
SPLITS = {
    "recordings": ("time", "recording", "paper"),
    "marks": ("marks", "time", "recording"),
    "object": ("aspect", "recording", "paper"),
    "seabeds": ("angle", "paper", "halves"),
    "table": ("given", "blocks", "paper"),
}
LEAKING = ("paper", "halves", "given")
GAP_SHARE = 0.02  # of a recording, between two parts
LONGEST_GAP_S = 4.0
SHORTEST_CUT_SIGHTING = 12  # pings, so that each part has one
NULL_BLOCK_S = 4.0
_ROUNDING_S = 1e-9


def window_classes(
    truth: Truth, cells: int, starts_s: np.ndarray, window_s: float, margin_s: float = 0.0
) -> np.ndarray:
    """The class of each window, int8 (cells, windows), for windows that start at the rising times `starts_s`.

    A target window lies wholly in target labels, and touches no label to ignore. A clutter window is at least
    `margin_s` from every label of another kind.
    """
    ends_s = starts_s + window_s

    def covered(*kinds: str, margin_s: float | None = None) -> np.ndarray:
        """Marks the windows inside these labels or, given a margin, those that come within it."""
        spans: list[tuple[int, float, float]] = []
        for cell, start, end in sorted((x.cell, x.start_s, x.end_s) for x in truth.labels if x.label in kinds):
            if spans and spans[-1][0] == cell and start <= spans[-1][2]:  # adjoining labels are one
                _, start, earlier_end = spans.pop()
                end = max(end, earlier_end)
            spans.append((cell, start, end))
        mask = np.zeros((cells, len(starts_s)), bool)
        for cell, start, end in spans:
            if margin_s is None:
                windows = slice(starts_s.searchsorted(start - _ROUNDING_S), ends_s.searchsorted(end + _ROUNDING_S))
            else:
                reach = margin_s - _ROUNDING_S
                windows = slice(ends_s.searchsorted(start - reach), starts_s.searchsorted(end + reach))
            mask[cell : cell + 1, windows] = True
        return mask

    clutter = ~covered("target", "ignore", "spill", margin_s=margin_s)
    if truth.is_partial or any(label.label == "clutter" for label in truth.labels):
        clutter &= covered("clutter")
    overruling = ("ignore", "clutter") if truth.is_partial else ("ignore",)
    target = covered("target") & ~covered(*overruling, margin_s=0)
    return np.select([target, clutter], [TARGET, CLUTTER], NEITHER).astype(np.int8)


def marks_of(truth: Truth) -> list[list[Label]]:
    """The labels of each mark of target or clutter, in a partial truth."""
    marks: dict[tuple[str, str], list[Label]] = {}
    for label in truth.labels:
        if label.label in ("target", "clutter"):
            marks.setdefault((label.what, label.label), []).append(label)
    return list(marks.values())


def mark_numbers(truth: Truth, cells: int, starts_s: np.ndarray) -> np.ndarray:
    """The place in `marks_of` of the mark in which each window starts, (cells, windows); −1 where there is none."""
    numbers = np.full((cells, len(starts_s)), -1, np.int32)
    for number, labels in enumerate(marks_of(truth)):
        for label in labels:
            first, stop = starts_s.searchsorted(np.subtract((label.start_s, label.end_s), _ROUNDING_S))
            numbers[label.cell, first:stop] = number
    return numbers


def sharing_samples(mask: np.ndarray, windows: Windows, cells: int = 0) -> np.ndarray:
    """The windows, (cells, windows), that share a pulse with one that `mask` marks, up to `cells` cells from it."""
    return ndimage.maximum_filter(mask, (2 * cells + 1, 2 * math.ceil(windows.overlap) - 1))


def null_classes(classes: np.ndarray, windows: Windows, rng: np.random.Generator) -> np.ndarray:
    """The classes for a null test: targets are dropped, and each 4 s of each clutter cell gets a random class.

    The blocks are shorter in a recording that is too short for 16 of them, but never under two windows long.
    """
    starts = np.arange(classes.shape[1]) * windows.hop
    block = max(min(round(NULL_BLOCK_S * windows.prf), starts[-1] // 16), 2 * windows.length)
    first = starts // block
    last = (starts + windows.length - 1) // block
    tossed = rng.integers(0, 2, (len(classes), first[-1] + 1), np.int8)[:, first]
    return np.where((classes == CLUTTER) & (first == last), tossed, np.int8(NEITHER))


def honest_split(name: str, source: str) -> str | None:
    """The split to report beside one that leaks, as its test examples have near neighbours in training; else None."""
    return next(split for split in SPLITS[source] if split not in LEAKING) if name in LEAKING else None


class Part(IntEnum):
    """The part that a window or an example belongs to. A window in a gap has none."""

    NONE = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class Split:
    """The `split` of a job: how its data is divided into parts.

    `time` cuts each recording into training, validation and test, in that order, with gaps between.
    `recording` tests on whole recordings, and cuts the others in time. `paper` shuffles overlapping
    windows, which leaks, and has no validation part. `marks` cuts each mark in time, as `time` cuts a recording.
    `aspect` does the same for a sonar's object and its background, and leaves a gap at the end too, as a turntable's
    last ping is next to its first. The others are for independent examples.
    """

    name: Literal["time", "recording", "paper", "marks", "aspect", "angle", "halves", "given", "blocks"] = "time"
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

    @property
    def cuts_each_mark(self) -> bool:
        return self.name in ("marks", "aspect")

    def tested(self, recordings: Sequence[str]) -> set[str]:
        """The names, among these, of the recordings that are held out whole."""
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
        usual_gap = GAP_SHARE * duration_s if self.name == "aspect" else min(GAP_SHARE * duration_s, LONGEST_GAP_S)
        gap = max(window_s, usual_gap if self.gap_s is None else self.gap_s)
        if self.name == "recording":
            middle = duration_s * (1 - self.validation / (1 - self.test))
            return {Part.TRAIN: (0.0, middle - gap), Part.VALIDATION: (middle, duration_s)}
        middle = duration_s * (1 - self.test - self.validation)
        late = duration_s * (1 - self.test)
        end = duration_s - gap * (self.name == "aspect")
        return {Part.TRAIN: (0.0, middle - gap), Part.VALIDATION: (middle, late - gap), Part.TEST: (late, end)}

    def trains_on(self, sighting: range, pings: int, ping_rate: float) -> np.ndarray:
        """Which of a recording's pings, (pings,), are the training part of a sighting. A shuffle counts as `aspect`."""
        split = replace(self, name="aspect") if self.name == "paper" else self
        cut = sighting if split.cuts_each_mark and len(sighting) >= SHORTEST_CUT_SIGHTING else range(pings)
        _, end_s = split.spans_s(len(cut) / ping_rate, 1 / ping_rate, tested_whole=False)[Part.TRAIN]
        ping = np.arange(pings)
        return (ping >= sighting.start) & (ping < min(sighting.stop, cut.start + int(end_s * ping_rate + 1e-6)))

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
            parts[:, (starts_s >= start) & (starts_s + windows.length_s <= end + _ROUNDING_S)] = part
        return parts

    def parts_of_marks(
        self, truth: Truth, classes: np.ndarray, windows: Windows, *, shortest_s: float, spill_cells: int
    ) -> np.ndarray:
        """As `parts`, with each mark cut by its own times, so that a mark is learned from wherever it lies.

        A mark under `shortest_s` is trained on whole, or under `aspect` is cut with its recording. Two marks may hold
        one echo, so a window is left out if it is within `spill_cells` of one of an earlier part, and shares a pulse.
        """
        starts_s = np.arange(classes.shape[1]) * windows.hop / windows.prf
        numbers = np.where(classes == NEITHER, -1, mark_numbers(truth, len(classes), starts_s))
        marks = marks_of(truth)
        by_time = np.full((len(marks) + 1, len(starts_s)), Part.NONE, np.int8)  # the last row is for no mark
        for own, labels in zip(by_time, marks, strict=False):
            first_s = min(label.start_s for label in labels)
            length_s = max(label.end_s for label in labels) - first_s
            if self.name == "aspect" and length_s < shortest_s - _ROUNDING_S:
                first_s, length_s = 0.0, len(starts_s) * windows.hop_s
            elif self.name == "marks" and length_s < shortest_s:
                own[:] = Part.TRAIN
                continue
            into_s = starts_s - first_s + _ROUNDING_S
            for part, (start, end) in self.spans_s(length_s, windows.length_s, tested_whole=False).items():
                own[(into_s >= start) & (into_s + windows.length_s <= end + 2 * _ROUNDING_S)] = part
        parts = by_time[numbers, np.arange(len(starts_s))]
        for earlier in (Part.TRAIN, Part.VALIDATION):
            parts[(parts > earlier) & sharing_samples(parts == earlier, windows, spill_cells)] = Part.NONE
        return parts
