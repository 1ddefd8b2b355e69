"""Levelling one turn of pixels against the clutter at like range and bearing. Only quantiles are used.

So it needn't know whether the video is linear or logarithmic, and an object doesn't raise its own background.
"""

from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.quantiles import row_quantiles, several_row_quantiles
from clutterlib.sensors.blocks import even_edges, runs

PATCH = 32  # pixels each way
SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
LEAST_SPREAD = 0.5  # steps of the video
FEWEST_BLANK_ROWS = 12
SUDDEN = 12.0  # deviations of a blank sector's rows, by which the level rises at each of its edges


class Levelled(NamedTuple):
    """Each is (rows, pixels), but for the patches, which are (rows of patches, columns of them, 3)."""

    excess: np.ndarray  # over the median of the clutter, in units of its 97% level; NaN where there is no video
    patches: np.ndarray  # the 10%, 75% and 90% levels in those units, which tell the clutter's law


def blank_rows(pixels: np.ndarray, step: float) -> np.ndarray:
    """Those in which the radar didn't transmit: with no video, or with noise alone where others have sea."""
    known = np.nan_to_num(pixels)
    is_blank = np.isnan(pixels).all(axis=1) | (np.ptp(known, axis=1) == 0)
    if (~is_blank).sum() < 4 * FEWEST_BLANK_ROWS:
        return is_blank
    near = known[:, : max(known.shape[1] // 4, 1)]  # where the sea is strongest
    low, high = np.quantile(near[~is_blank][::2], [0.25, 0.75], axis=0)
    level = ((near - low) / (high - low + step)).clip(max=2).mean(axis=1)
    floor = np.sort(scipy.ndimage.uniform_filter1d(level[~is_blank], FEWEST_BLANK_ROWS))[0]
    is_quiet = scipy.ndimage.median_filter(level, 3, mode="wrap") < floor + 0.3 * (np.median(level) - floor)
    is_quiet &= ~is_blank
    first = int(is_quiet.argmin())
    for start, stop in zip(*runs(np.roll(is_quiet, -first)[None])[1:], strict=True):
        rows = (first + np.arange(start, stop)) % len(pixels)
        if len(rows) >= FEWEST_BLANK_ROWS and _is_noise_between_seas(known, level, rows, step):
            is_blank[np.arange(rows[0] - 1, rows[0] + len(rows) + 1) % len(pixels)] = True
    return is_blank


def _is_noise_between_seas(pixels: np.ndarray, level: np.ndarray, rows: np.ndarray, step: float) -> bool:
    """Calm water downwind or in the lee of land is quiet too. But its edges are gradual, or it has waves or echoes."""
    inside = rows[1:-1]
    beside = level.take([rows[0] - np.arange(2, 5), rows[-1] + np.arange(2, 5)], mode="wrap").mean(axis=1)
    if beside.min() < level[inside].mean() + SUDDEN * level[inside].std():
        return False
    detail = pixels[inside] - np.median(pixels[inside], axis=0)
    power = np.square(detail).mean(axis=0) + step**2 / 12
    correlation = np.mean(detail[2:] * detail[:-2] / power)  # the beam spreads an echo over two rows, but not noise
    deviation = np.sqrt(scipy.ndimage.median_filter(power, PATCH, mode="nearest"))
    has_echo = np.minimum(detail[1:], detail[:-1]) > 6 * deviation + step
    return bool(correlation < 0.2 and not has_echo.any())


def levelled(pixels: np.ndarray, core: slice, step: float) -> Levelled:
    """The rows `core` are one whole turn, and the others a margin on each side."""
    some = _rings(pixels[core])
    ring_spread = (
        _smoothed_along_range(row_quantiles(np.abs(some - np.roll(some, 2, axis=1)), 0.6)) + LEAST_SPREAD * step
    )
    flat = pixels - _smoothed_along_range(row_quantiles(some, 0.5))
    flat -= _with_the_wind(flat, core)
    flat /= ring_spread
    lowest, low, middle, high, higher, highest = _patch_quantiles(flat[core])
    # A ship fills a patch's top few percent, so those are taken from the patches around. Rain widens its middle too.
    least = LEAST_SPREAD * step / ring_spread[_middles(pixels.shape[1])]
    ratio = _median_around((highest - middle + least) / (high - low + least))
    spread = np.maximum(_median_around(highest - middle + least), 0.8 * ratio * (high - low + least))
    rows = core.stop - core.start
    across = _interpolation(np.arange(len(pixels)) - core.start, rows, is_round=True)
    along = _interpolation(np.arange(pixels.shape[1]), pixels.shape[1], is_round=False)
    flat -= across @ middle @ along.T
    flat /= np.exp(across @ np.log(spread) @ along.T)
    laws = [_median_around((level - middle) / (highest - middle + least)) for level in (lowest, high, higher)]
    return Levelled(flat, np.stack(laws, axis=-1))


def _rings(image: np.ndarray) -> np.ndarray:
    """(pixels, every other row). The rows between say much the same."""
    return np.ascontiguousarray(image[::2].T)


def _with_the_wind(detail: np.ndarray, core: slice) -> np.ndarray:
    """The part of each ring that varies once or twice a turn. Near the radar, that changes faster than patches can."""
    angle = 2 * np.pi * np.arange(len(detail)) / (core.stop - core.start)
    waves = np.stack(
        [np.ones_like(angle), *(wave(n * angle) for n in (1, 2) for wave in (np.cos, np.sin))], 1, dtype="f4"
    )
    known = core.start + np.flatnonzero(~np.isnan(detail[core]).all(axis=1))
    limit = 3 * np.nan_to_num(row_quantiles(np.abs(_rings(detail[core])), 0.5))  # so that land and ships weigh little
    held = np.nan_to_num(detail[known]).clip(-limit, limit)
    products = waves[known].T @ waves[known] + np.eye(5, dtype="f4")  # a narrow sector can't tell the five apart
    return waves @ scipy.ndimage.uniform_filter1d(np.linalg.solve(products, waves[known].T @ held), 3, mode="nearest")


def _smoothed_along_range(values: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(values))
    filled = np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))
    ends = np.pad(filled, 2, "reflect", reflect_type="odd")  # which keeps the steep fall near the radar
    smooth = scipy.ndimage.uniform_filter1d(scipy.ndimage.median_filter(ends, 5, mode="nearest"), 5)[2:-2].clip(
        filled.min()
    )
    # A ring that every spoke has, such as the transmitter's own leak, is no echo.
    return np.where(filled > smooth + 0.25 * np.abs(smooth - filled.min()), filled, smooth).astype(np.float32)


def _middles(length: int) -> np.ndarray:
    edges = even_edges(length, length / PATCH)
    return (edges[:-1] + edges[1:]) // 2


def _patch_quantiles(image: np.ndarray) -> np.ndarray:
    """(SHARES, rows of patches, columns of them). A patch that is mostly empty takes its nearest neighbour's."""
    around = np.arange(PATCH) - PATCH // 2
    rows, columns = (_middles(length)[:, None] + around for length in image.shape)
    patches = image.take(rows, 0, mode="wrap").take(columns, 2, mode="clip").swapaxes(1, 2)
    patches = patches.reshape(-1, PATCH**2)
    quantiles = several_row_quantiles(patches, SHARES).T.reshape(-1, len(rows), len(columns))
    is_empty = (np.isnan(patches).mean(axis=1) > 0.75).reshape(quantiles.shape[1:])
    if is_empty.all():
        return np.nan_to_num(quantiles)
    nearest = scipy.ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    return quantiles[:, *nearest]


def _median_around(patches: np.ndarray) -> np.ndarray:
    wrapped = np.pad(patches, ((1, 1), (0, 0)), "wrap")
    return scipy.ndimage.median_filter(wrapped, 3, mode="nearest")[1:-1]


def _interpolation(places: np.ndarray, length: int, *, is_round: bool) -> np.ndarray:
    """The weights, (places, patches), that interpolate between the patches' middles."""
    middles = _middles(length)
    period = length if is_round else None
    return np.stack([np.interp(places, middles, unit, period=period) for unit in np.eye(len(middles))], 1, dtype="f4")
