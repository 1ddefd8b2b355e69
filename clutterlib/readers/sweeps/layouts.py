"""The shapes in which users save sweeps, each brought to spokes × cells and one value a spoke."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, TooLargeError
from clutterlib.readers.sweeps.logs import steps_deg
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import MAX_CELLS

_UNITS_M = {"km": 1e3, "kilometers": 1e3, "kilometres": 1e3, "nmi": 1852.0, "nm": 1852.0}


def shape_text(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape) or "one value"


def squeezed(variable: Variable) -> Variable:
    for axis in reversed(range(len(variable.shape))):
        if variable.shape[axis] == 1:
            variable = variable.at(axis, 0)
    return variable


def transposed(variable: Variable, axes: tuple[int, ...]) -> Variable:
    """As `np.transpose`. Its `take` needs a slice for every axis."""

    def take(index: tuple[Any, ...]) -> np.ndarray:
        return variable.take(tuple(index[axes.index(axis)] for axis in range(len(axes)))).transpose(axes)

    return replace(variable, shape=tuple(variable.shape[axis] for axis in axes), take=take)


def flattened(variable: Variable) -> Variable:
    """With its first two axes, sweeps and their spokes, made one."""
    sweeps, spokes, *rest = variable.shape

    def take(index: tuple[Any, ...]) -> np.ndarray:
        start, stop, step = index[0].indices(sweeps * spokes)
        first = start // spokes
        if (stop - 1) // spokes == first:
            return variable.take(
                (slice(first, first + 1), slice(start % spokes, stop - first * spokes, step), *index[1:])
            )[0]
        held = variable.take((slice(first, -(-stop // spokes)), slice(None), *index[1:]))
        return held.reshape(len(held) * spokes, *held.shape[2:])[start - first * spokes : stop - first * spokes : step]

    return replace(variable, shape=(sweeps * spokes, *rest), take=take)


@dataclass(frozen=True)
class Layout:
    axes: tuple[int, ...]  # of the video: its spokes and cells, or its sweeps, spokes and cells
    shape: tuple[int, ...]  # in that order

    @classmethod
    def of(cls, name: str, video: Variable, azimuth: Variable, time: Variable, ranges: int | None) -> "Layout":
        """The first order of the video's axes that the other arrays fit. `ranges` is how many the file gives."""
        if len(video.shape) not in (2, 3):
            raise RecordingError(
                f"{name}: its video is {shape_text(video.shape)}. Save spokes × cells, or sweeps × spokes × cells."
            )
        orders = sorted(permutations(range(len(video.shape))), key=lambda axes: (axes[0] != 0, axes[1] != 1))
        layouts = [cls(axes, tuple(video.shape[axis] for axis in axes)) for axes in orders]
        fitting = [own for own in layouts if own._fits(azimuth.shape, time.shape, ranges)]
        if not fitting:
            of_ranges = "" if ranges is None else f", range_m ({ranges:,})"
            raise RecordingError(
                f"{name}: its video ({shape_text(video.shape)}){of_ranges}, azimuth_deg ({shape_text(azimuth.shape)}) "
                f"and time_s ({shape_text(time.shape)}) don't fit each other. Save spokes × cells, with an azimuth and "
                "a time for each spoke and a range for each cell."
            )
        return max(
            fitting,
            key=lambda own: (own.spokes == math.prod(azimuth.shape), own.cells == ranges, -own._misfit(name, azimuth)),
        )

    @property
    def spokes(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def cells(self) -> int:
        return self.shape[-1]

    def _fits(self, azimuth: tuple[int, ...], time: tuple[int, ...], ranges: int | None) -> bool:
        if ranges not in (None, self.cells, self.cells + 1) or not (azimuth and time):
            return False
        each = ((self.spokes,), self.shape[:-1], self.shape[-2::-1])
        if len(self.shape) == 3:
            return azimuth in (*each, self.shape[1:2]) and time in (*each, self.shape[:1])
        return azimuth in each and self._is_of_sweeps(time)

    def _misfit(self, name: str, azimuth: Variable) -> float:
        """How far what it takes for the first sweep is from one turn, in degrees."""
        if len(self.shape) == 2:
            return 0.0
        first = self.by_spoke(name, "azimuth_deg", azimuth).take((slice(self.shape[1]),)).astype(float)
        return abs(abs(float(np.nansum(steps_deg(first)))) - 360)

    def _is_of_sweeps(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape can have one value for each of some equal groups of spokes."""
        return len(shape) == 1 and shape[0] > 0 and self.spokes % shape[0] == 0

    def video(self, stored: Variable) -> Variable:
        ordered = transposed(stored, self.axes)
        return flattened(ordered) if len(self.shape) == 3 else ordered

    def by_spoke(self, name: str, key: str, logged: Variable) -> Variable:
        """An array with one value, or one for each sweep, row or spoke, as a vector over all spokes."""
        if logged.dtype.kind not in ("iufmM" if key == "time_s" else "iuf"):
            raise RecordingError(f"{name}: its {key} holds {logged.dtype}. Save it as real numbers.")
        if logged.shape == (self.spokes,):
            return logged
        if len(logged.shape) == 2 and logged.shape in (self.shape[:-1], self.shape[-2::-1]):
            is_square = self.shape[0] == self.shape[1]
            is_swapped = self.axes[0] > self.axes[1] if is_square else logged.shape != self.shape[:-1]
            return flattened(transposed(logged, (1, 0) if is_swapped else (0, 1)))
        if logged.shape and not self._is_of_sweeps(logged.shape):
            raise RecordingError(
                f"{name}: its {key} is {shape_text(logged.shape)}, and its video has {self.spokes:,} spokes. "
                "Give a value for each spoke, with NaN where there was no reading."
            )
        values = logged.whole().ravel()

        def take(index: tuple[Any, ...]) -> np.ndarray:
            spokes = np.arange(*index[0].indices(self.spokes))
            return values[spokes % len(values) if key == "azimuth_deg" else spokes // (self.spokes // len(values))]

        return replace(logged, shape=(self.spokes,), take=take)


def even_ranges(name: str, stated: Variable, cells: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Evenly spaced, rising ranges in metres, and the stored cell of each, which is None if that is the same one."""
    range_m = stated.whole().astype(float) * _UNITS_M.get(stated.units.strip().lower(), 1.0)
    if len(range_m) > cells:  # the cells' edges
        range_m = (range_m[1:] + range_m[:-1]) / 2
    order = np.arange(cells)[:: 1 if range_m[0] < range_m[-1] else -1]
    rising = range_m[order]
    if not (np.isfinite(rising).all() and rising[0] < rising[-1] and np.all(np.diff(rising) >= 0)):
        raise RecordingError(f"{name}: its range_m doesn't rise from cell to cell. Give each cell's range, in metres.")
    even = np.linspace(rising[0], rising[-1], cells)
    if np.abs(even - rising).max() <= 0.75 * (even[1] - even[0]):  # they were only rounded
        return even, order if order[0] else None
    count = round((rising[-1] - rising[0]) / np.diff(np.unique(rising)).min()) + 1
    if count > MAX_CELLS:
        raise TooLargeError(
            f"{name}: its ranges are uneven, and would need {count:,} cells at their finest step, where the limit is "
            f"{MAX_CELLS:,}. Resample the video to even ranges."
        )
    even = np.linspace(rising[0], rising[-1], count)
    return even, order[np.rint(np.interp(even, rising, np.arange(cells))).astype(int)]


def cell_reader(video: Variable, columns: np.ndarray | None) -> Callable[[slice, slice], np.ndarray]:
    """From cells and spokes to samples in this machine's byte order, (spokes, cells)."""

    def read(cells: slice, spokes: slice) -> np.ndarray:
        if columns is None:
            values = video.take((spokes, cells))
        else:
            wanted = columns[cells]
            first = int(wanted.min(initial=video.shape[1]))
            values = video.take((spokes, slice(first, int(wanted.max(initial=0)) + 1)))[:, wanted - first]
        return (
            values.view(np.uint8) if values.dtype == bool else values.astype(values.dtype.newbyteorder("="), copy=False)
        )

    return read
