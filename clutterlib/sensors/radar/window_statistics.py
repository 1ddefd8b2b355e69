"""Statistics of overlapping windows, for which each pulse is visited once.

A window is some whole hops and the start of one more. So each hop is cut in two pieces at that point, each piece is
reduced on the samples' device, and a window's statistic is put together from those of its pieces.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clutterlib.sensors.radar.corrections.tensors import any_set, ones_where
from clutterlib.sensors.tile import Windows

FEWEST_CLIPPED_COUNTS = 6  # from rail to rail. The values of a fainter signal pile up at its extremes too


def _by_piece(reduce: Callable[..., list[Tensor]], windows: Windows, *samples: Tensor) -> list[np.ndarray]:
    """Each statistic of `reduce` as float64 (pieces of a window, ..., windows). `samples` are (..., pulses).

    `reduce` takes each of `samples` as (..., pieces, pulses), and gives its statistics as (..., pieces).
    """
    count = windows.count(samples[0].shape[-1])
    hops, head = divmod(windows.length, windows.hop)
    pieces = []
    for start, length, in_window in ((0, head, hops + 1), (head, windows.hop - head, hops)):
        if length and in_window:
            cut = (values[..., start:].unfold(-1, length, windows.hop) for values in samples)
            statistics = torch.stack(reduce(*cut)).cpu().numpy()
            pieces += [statistics[..., first : first + count] for first in range(in_window)]
    return list(np.stack(pieces, axis=1, dtype=float))


def largest(values: Tensor, windows: Windows) -> np.ndarray:
    """From (..., pulses) to (..., windows)."""
    (tops,) = _by_piece(lambda pieces: [pieces.amax(-1)], windows, values)
    return np.asarray(tops.max(axis=0))


def share_set(mask: Tensor, windows: Windows) -> np.ndarray:
    """The share of each window's pulses that `mask`, (cells, pulses), marks: (cells, windows)."""
    if not any_set(mask):
        return np.zeros((len(mask), windows.count(mask.shape[-1])))
    (counts,) = _by_piece(lambda pieces: [pieces.sum(-1)], windows, mask.view(torch.uint8).float())
    return np.asarray(counts.sum(axis=0) / windows.length)


def steady_and_moving_power(echo: Tensor, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The power of each window's mean, and the power about it, each (cells, windows), from (I and Q, cells, pulses)."""

    def moments(pieces: Tensor) -> list[Tensor]:
        mean = pieces.mean(-1)
        # About the piece's own mean, as float32 would lose a faint sea beside land.
        deviation = torch.linalg.vector_norm(pieces - mean[..., None], dim=-1)
        return [torch.full_like(mean, pieces.shape[-1]), mean, deviation]

    lengths, means, deviations = _by_piece(moments, windows, echo)
    mean = np.sum(lengths * means, axis=0) / windows.length
    variance = np.sum(deviations**2 + lengths * (means - mean) ** 2, axis=0) / windows.length
    return np.sum(mean**2, axis=0), variance.sum(axis=0)


class Extremes(NamedTuple):
    """Each is (I and Q, cells, windows). Clipped values pile up at the extremes, so no converter need be known."""

    top: np.ndarray
    bottom: np.ndarray
    share_at_either: np.ndarray  # zero where the two are the same

    @property
    def span(self) -> np.ndarray:
        return np.asarray(self.top - self.bottom)


def extremes(raw: Tensor, lost: Tensor, windows: Windows) -> Extremes:
    """Of `raw`, (I and Q, cells, pulses). Samples that are `lost`, (cells, pulses), add to no share."""

    def piles(pieces: Tensor, is_kept: Tensor | None = None) -> list[Tensor]:
        limits = [pieces.amax(-1), pieces.amin(-1)]
        matches = (ones_where(torch.eq, pieces, limit[..., None]) for limit in limits)
        return limits + [(match if is_kept is None else match.mul_(is_kept)).sum(-1) for match in matches]

    kept = [(~lost).view(torch.uint8).to(raw.dtype)] if any_set(lost) else []
    tops, bottoms, at_tops, at_bottoms = _by_piece(piles, windows, raw, *kept)
    top = tops.max(axis=0)
    bottom = bottoms.min(axis=0)
    at_either = np.sum(at_tops * (tops == top) + at_bottoms * (bottoms == bottom), axis=0)
    return Extremes(top, bottom, at_either * (top > bottom) / windows.length)
