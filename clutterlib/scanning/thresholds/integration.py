"""Averaging scores over time. NaN marks an unscored window, and no average reaches across one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clutterlib.detectors.interface import LONG_WINDOWS


def running_sum(values: np.ndarray) -> np.ndarray:
    """Along the rows, from a leading zero: column j is the sum of the values before j."""
    return np.pad(np.cumsum(values, axis=1, dtype=float), ((0, 0), (1, 0)))


def moving_means(scores: np.ndarray, length: int, long_scores: np.ndarray | None = None) -> np.ndarray:
    """The evidence of every `length` consecutive windows along the rows; NaN if one of them has no score.

    It is the mean of their scores. With `long_scores`, it is the mean of those that rest on these windows alone.
    """
    if long_scores is None:
        values, count = scores, length
    else:
        values, count = long_scores[:, : 1 - LONG_WINDOWS], length - LONG_WINDOWS + 1
    if count > 1:
        sums = running_sum(np.nan_to_num(values))
        values = (sums[:, count:] - sums[:, :-count]) / count
    if not (is_gap := np.isnan(scores)).any():
        return values
    gaps = running_sum(is_gap)
    return np.where(gaps[:, length:] == gaps[:, :-length], values, np.nan)


class Spans(NamedTuple):
    """The consecutive windows that each window's evidence rests on. Arrays are (cells, windows)."""

    first: np.ndarray
    length: np.ndarray  # 0 for an unscored window

    @classmethod
    def around(cls, scores: np.ndarray, length: int) -> "Spans":
        """Near an end or a gap a span slides inwards, so that it keeps its length and its false-alarm rate.

        It is shorter only where the whole stretch is.
        """
        index = np.arange(scores.shape[1], dtype=np.int32)
        gap = np.isnan(scores)
        starts = np.maximum.accumulate(np.where(gap, index + 1, 0), axis=1)
        stops = np.minimum.accumulate(np.where(gap, index, len(index))[:, ::-1], axis=1)[:, ::-1]
        lengths = np.where(gap, 0, np.minimum(stops - starts, length))
        return cls(np.where(gap, 0, np.clip(index - lengths // 2, starts, stops - lengths)), lengths)

    def by_length(self) -> Iterator[tuple[int, np.ndarray, list[int]]]:
        """Each length that occurs, where it does, and in which rows."""
        for length in (np.flatnonzero(np.bincount(self.length.ravel())[1:]) + 1).tolist():
            like = self.length == length
            yield length, like, np.flatnonzero(like.any(axis=1)).tolist()

    def mean(self, scores: np.ndarray, windows_a_score: int = 1) -> np.ndarray:
        """Of the scores that lie within each span, as float32. NaN where a span is too short for one."""
        counts = np.maximum(self.length - windows_a_score + 1, 0)
        sums = running_sum(np.nan_to_num(scores))
        total = np.take_along_axis(sums, self.first + counts, axis=1) - np.take_along_axis(sums, self.first, axis=1)
        return np.where(counts, total / np.maximum(counts, 1), np.nan).astype(np.float32)

    def evidence(self, scores: np.ndarray, long_scores: np.ndarray, uses_long_head: np.ndarray) -> np.ndarray:
        """Each span's mean score, or its mean long score where it `uses_long_head`."""
        means = self.mean(scores)
        return np.where(uses_long_head, self.mean(long_scores, LONG_WINDOWS), means) if uses_long_head.any() else means


def integrate(scores: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each window of (cells, windows): the mean of the `length` scores around it, and their number."""
    spans = Spans.around(scores, length)
    return spans.mean(scores), spans.length
