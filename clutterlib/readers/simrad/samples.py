"""The samples of a series of pings: complex with the quadrants averaged, or amplitudes where it has only power."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from clutterlib.readers.chunks import KEPT_BYTES, keeping_chunks
from clutterlib.readers.simrad.beam_groups import Series, Variables
from clutterlib.readers.variables import Variable
from clutterlib.storage.locations import Place

_PIECE_VALUES = 2**21  # of the file's, which are read at once unless a chunk has more
_NEAR_ROWS = 8  # pings that are further apart are read one by one


def stored_samples(variables: Variables, series: Series, path: Place) -> Variable:
    """(the group's pings, the group's samples) of the series' channel. `path` is a file that changes when they do.

    What is kept of a compressed chunk is its mean over the quadrants, which is an eighth of its size.
    """
    real = variables[f"{series.group}/backscatter_r"]
    imaginary = variables.get(f"{series.group}/backscatter_i")
    dtype = np.dtype(np.complex64 if imaginary else np.float32)
    reduced = Variable(real.shape[1:3], dtype, partial(_take_reduced, real, imaginary, series.row, dtype))
    if not real.chunks:
        return reduced
    pings, samples = real.chunks[1:3]
    parts = math.ceil(2 * pings * real.shape[2] * dtype.itemsize / KEPT_BYTES)  # so that two runs of whole pings fit
    return keeping_chunks(reduced, (math.ceil(pings / parts), samples), path, f"{series.group}/{series.row}")


def _take_reduced(
    real: Variable, imaginary: Variable | None, row: int, dtype: np.dtype, index: tuple[slice, slice]
) -> np.ndarray:
    pings, samples = range(real.shape[1])[index[0]], range(real.shape[2])[index[1]]
    values = np.empty((len(pings), len(samples)), dtype)
    chunk = real.chunks[1] if real.chunks else 1
    step = max(_PIECE_VALUES // max(len(samples) * math.prod(real.shape[3:]) * chunk, 1), 1) * chunk
    for first in range(0, len(pings), step):
        own = pings[first : first + step]
        piece = (row, slice(own.start, own.stop, own.step), index[1])
        if imaginary:
            values[first : first + step] = _mean_of_quadrants(real.take(piece), imaginary.take(piece))
        else:
            power_db = real.take(piece).reshape(len(own), len(samples), -1)[..., 0]
            values[first : first + step] = 10 ** (power_db.astype(np.float32) / 20)
    return values


def _mean_of_quadrants(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    """Over the last axis, which has NaN for a quadrant that the transducer lacks, and for an imaginary part of 0."""
    real, imaginary = np.atleast_3d(real, imaginary)
    ones = np.ones(real.shape[-1], real.dtype)  # a product is many times faster than a sum over so short an axis
    is_held = ~np.isnan(real)
    total = np.where(is_held, real, 0) @ ones + 1j * (np.where(np.isnan(imaginary), 0, imaginary) @ ones)
    with np.errstate(invalid="ignore"):
        return total / (is_held @ ones)


def longest_ping(stored: Variable, pings: np.ndarray) -> int:
    """In samples, without the NaN that pads them to the length of the group's longest channel."""
    length = 0
    longer = pings
    while len(longer):
        ping = stored.take((slice(longer[0], longer[0] + 1), slice(None)))[0]
        length = max(int(np.flatnonzero(np.isfinite(ping)).max(initial=0)) + 1, length + 1)
        if length >= stored.shape[1]:
            return stored.shape[1]
        beyond = stored.take((slice(None), slice(length, length + 1)))[:, 0]
        longer = pings[np.isfinite(beyond[pings])]
    return length


def placed(
    stored: Variable,
    rows: np.ndarray,
    lead: int,
    length: int,
    convert: Callable[[np.ndarray, np.ndarray], np.ndarray] | None,
) -> Variable:
    """The recording's pings × `lead` + `length` samples, with NaN where the channel has none.

    `rows` has each ping's row in `stored`, or -1. `convert` takes the values and their samples' numbers.
    """

    def take(index: tuple[slice, slice]) -> np.ndarray:
        wanted = rows[index[0]]
        numbers = np.arange(-lead, length)[index[1]]
        values = np.full((len(wanted), len(numbers)), np.nan, stored.dtype)
        held, kept = wanted[wanted >= 0], numbers[numbers >= 0]
        if len(held) and len(kept):
            span = slice(kept[0], kept[-1] + 1, index[1].step)
            runs = np.split(held, np.flatnonzero(np.abs(np.diff(held)) > _NEAR_ROWS) + 1)
            found = [stored.take((slice(run.min(), run.max() + 1), span))[run - run.min()] for run in runs]
            joined = np.concatenate(found) if found[1:] else found[0]
            values[wanted >= 0, len(numbers) - len(kept) :] = convert(joined, kept) if convert else joined
        return values

    return Variable((len(rows), lead + length), stored.dtype, take)
