"""Plan-position pictures of a recording's video: a bounded number of sweeps, small enough to keep in its row."""

import io
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from PIL import Image

from clutterlib.sensors.geodesy import from_origin
from clutterlib.sensors.recording import Polarisation, Position, Recording
from clutterlib.sensors.sweeps.spokes import Spokes, Sweeps

MOST_FRAMES = 24
SIDE = 640  # pixels
BEARINGS = 1440
MOST_SPOKES = 2**16  # that are taken for one turn
SAMPLES_AT_ONCE = 2**21
JPEG_QUALITY = 50
HALF_BRIGHT = 6.0  # the level over the background, in spreads of the clutter, that is drawn half bright


class Frame(NamedTuple):
    """One turn from above, north up, with the radar in the middle."""

    time_s: float  # halfway through the turn
    east_m: float  # of the radar, from its first position
    north_m: float
    reach_m: float  # from the radar to each edge
    jpeg: bytes  # grey, and black where there is no video

    @property
    def level(self) -> np.ndarray:
        """uint8 (rows from the north, columns from the west)."""
        return np.asarray(Image.open(io.BytesIO(self.jpeg)))


def frames_of(
    recording: Recording,
    pol: Polarisation,
    time_s: tuple[float, float],
    cells: slice = slice(None),
    most: int = MOST_FRAMES,
    side: int = SIDE,
) -> list[Frame]:
    """Of turns that are evenly spread between two times. `recording` is as a reader gives it, and not prepared."""
    if not (sweeps := recording.sweeps):
        return []
    first, stop = (spoke_at(recording, sweeps, seconds) for seconds in time_s)
    last = recording.pulses - 1
    first = min(first, last)
    turn = _turn_from(sweeps, first, recording.pulses)
    turns = max(round((stop - first) / len(turn)), 1)
    starts = first + len(turn) * np.unique(np.linspace(0, turns - 1, min(turns, most)).round().astype(int))
    shown = dict.fromkeys(_turn_from(sweeps, min(start, last), recording.pulses) for start in starts.tolist())
    return [_frame(recording, sweeps, pol, own, cells, side) for own in shown]


def spoke_at(recording: Recording, sweeps: Sweeps, time_s: float) -> int:
    """The first at or after this time."""
    return bisect_left(range(recording.pulses), time_s, key=lambda n: sweeps.read_spokes(slice(n, n + 1)).time_s[0])


def _turn_from(sweeps: Sweeps, first: int, spokes: int) -> range:
    """The spokes of one turn from this one. If the recording ends before that does, those of its last turn."""
    for count in (MOST_SPOKES // 16, MOST_SPOKES):
        ahead = _within_a_turn(sweeps.read_spokes(slice(first, first + count)).azimuth_deg)
        if ahead < count:
            break
    if first + ahead < spokes:
        return range(first, first + ahead)
    return range(
        spokes - _within_a_turn(sweeps.read_spokes(slice(max(first - count, 0), spokes)).azimuth_deg[::-1]), spokes
    )


def _within_a_turn(azimuth_deg: np.ndarray) -> int:
    """How many of the first spokes are."""
    turned_deg = np.abs(np.unwrap(azimuth_deg, period=360) - azimuth_deg[0])
    return int(np.append(turned_deg >= 360 - 1e-6, True).argmax())


def _frame(recording: Recording, sweeps: Sweeps, pol: Polarisation, turn: range, cells: slice, side: int) -> Frame:
    spokes = sweeps.read_spokes(slice(turn.start, turn.stop))
    range_m = np.asarray(recording.range_m)[cells]
    cell_m = float(np.ptp(range_m)) / max(len(range_m) - 1, 1) or 1.0
    reach_m = float(range_m[-1]) + cell_m / 2
    pooled = max(int(2 * reach_m / side / cell_m), 1)  # cells in a pixel, of which the highest is kept
    level = _brightness(_polar(recording, pol, turn, cells, pooled, spokes.azimuth_deg))
    image = from_above(level, (float(range_m[0]) - cell_m / 2, pooled * cell_m), reach_m, side)
    Image.fromarray(np.nan_to_num(image).astype(np.uint8)).save(file := io.BytesIO(), "jpeg", quality=JPEG_QUALITY)
    middle = spokes.part(slice(len(turn) // 2, len(turn) // 2 + 1))
    east_m, north_m = _moved_m(recording.position, middle)
    return Frame(float(middle.time_s[0]), east_m, north_m, reach_m, file.getvalue())


def _polar(
    recording: Recording, pol: Polarisation, turn: range, cells: slice, pooled: int, azimuth_deg: np.ndarray
) -> np.ndarray:
    """The highest amplitude in each of (BEARINGS, rings), or NaN where no spoke is near."""
    rows = []
    step = max(SAMPLES_AT_ONCE // recording.cells, 1)
    for start in turn[::step]:
        video, quadrature = recording.read_parts(pol, cells, slice(start, min(start + step, turn.stop)))
        video = np.hypot(video, quadrature) if quadrature.size else video
        rings = np.array(video[:, ::pooled])
        for offset in range(1, pooled):
            others = video[:, offset::pooled]
            np.fmax(rings[:, : others.shape[1]], others, out=rings[:, : others.shape[1]])
        rows.append(rings.astype(np.float32))
    bearing = (azimuth_deg * (BEARINGS / 360)).astype(int) % BEARINGS
    order = np.argsort(bearing, kind="stable")
    held, firsts = np.unique(bearing[order], return_index=True)
    peaks = np.fmax.reduceat(np.concatenate(rows)[order], firsts)
    # A bearing with no spoke of its own takes the nearest, unless that is farther than spokes usually are apart.
    around, wanted = np.concatenate([held[-1:] - BEARINGS, held, held[:1] + BEARINGS]), np.arange(BEARINGS)
    nearest = np.searchsorted((around[1:] + around[:-1]) / 2, wanted)
    is_near = np.abs(around[nearest] - wanted) <= np.median(np.diff(around)) + 1
    return np.where(is_near[:, None], peaks[(nearest - 1) % len(held)], np.nan)


def _brightness(polar: np.ndarray) -> np.ndarray:
    """From 0 to 255. The clutter's fall with range is taken out, by low quantiles so that land doesn't count."""
    polar = np.where(np.isfinite(polar), polar, np.nan)
    if not (known := polar[np.isfinite(polar)]).size or not np.ptp(known):
        return np.zeros_like(polar)
    lowest = known.min()
    if np.mean(known == lowest) > 0.5:  # thresholded video has no background
        return 230 * np.sqrt((polar - lowest) / np.ptp(known))
    sampled = np.nan_to_num(polar[np.isfinite(polar).any(axis=1)][::3], nan=np.median(known))
    low, high = (_smoothed(own) for own in np.quantile(sampled, (0.25, 0.55), axis=0))
    over = np.maximum(polar - low, 0) / np.maximum(high - low, max(np.mean(high - low), np.ptp(known) / 200))
    return 24 + 231 * np.square(over) / (np.square(over) + HALF_BRIGHT**2)


def _smoothed(values: np.ndarray, reach: int = 4) -> np.ndarray:
    return np.convolve(np.pad(values, reach, mode="edge"), np.full(2 * reach + 1, 1 / (2 * reach + 1)), "valid")


def from_above(polar: np.ndarray, rings_m: tuple[float, float], reach_m: float, side: int) -> np.ndarray:
    """From (bearings clockwise from north, rings) to (side, side), north up, with NaN outside the rings.

    `rings_m` is the near edge of the first ring, and the width of each.
    """
    east_m = ((np.arange(side, dtype=np.float32) + 0.5) * (2 / side) - 1) * reach_m
    north_m = -east_m[:, None]
    range_m = np.hypot(east_m, north_m)
    ring = np.floor((range_m - rings_m[0]) / rings_m[1]).astype(int)
    bearing = np.floor(np.arctan2(east_m, north_m) * (len(polar) / (2 * np.pi))).astype(int) % len(polar)
    inside = (ring >= 0) & (ring < polar.shape[1]) & (range_m <= reach_m)
    return np.where(inside, polar[bearing, ring.clip(0, polar.shape[1] - 1)], np.nan)


def _moved_m(origin: Position | None, spoke: Spokes) -> list[float]:
    """East and north of the radar at one spoke."""
    place = spoke.latitude[0], spoke.longitude[0]
    if not origin or place == origin or not np.isfinite(place).all():
        return [0.0, 0.0]
    return [float(metres[0]) for metres in from_origin(origin, spoke.latitude, spoke.longitude)]
