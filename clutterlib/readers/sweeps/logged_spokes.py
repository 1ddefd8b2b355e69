"""The `Spokes` of a recording from its arrays of azimuth, time and place, a block at a time."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.sweeps.logs import between_readings, filled_azimuth, signed_deg, spoke_times, steps_deg
from clutterlib.readers.variables import Variable
from clutterlib.sensors.sweeps.rotation import TURN_LIMITS_S
from clutterlib.sensors.sweeps.spokes import Spokes

BLOCK_SPOKES, MARGIN_SPOKES = 2**18, 2**15
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY_S = 86_400.0
_UNIX_TIMES_S = (3e8, 5e9)  # from 1979 to 2128
LARGEST_FALL_S = 1.0  # a clock that steps back by less is only jittering
_FILL_VALUES = (-999, -9999, -32767, -32768, 9999, 32767, 65535)
_UNITS_S = {
    "ns|nanosec(ond)?s?": 1e-9,
    "us|µs|microsec(ond)?s?": 1e-6,
    "ms|msec|millisec(ond)?s?": 1e-3,
    "min(ute)?s?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "d|days?": DAY_S,
}


@dataclass(eq=False)
class LoggedSpokes:
    """Each array has a value for each spoke, as it was logged. Only the blocks that were read last are kept."""

    name: str
    azimuth: Variable
    time: Variable
    latitude: Variable | None = None
    longitude: Variable | None = None
    heading: Variable | None = None

    def __post_init__(self) -> None:
        self._blocks = dict[int, np.ndarray]()  # each (4, spokes)
        self.count = self.azimuth.shape[0]
        self._unit_s, epoch = self._clock()
        first = self._stamps(slice(BLOCK_SPOKES))
        self._first_stamp = next(iter(first[np.isfinite(first)]), np.nan)
        self._check_angles(_degrees(self.azimuth, slice(BLOCK_SPOKES)))
        self._zero_s = self._block(0)[0, 0]
        self._check_turn(*self._block(0)[:2])
        start_s = float(self._first_stamp * self._unit_s + self._zero_s)
        epoch = epoch or (EPOCH if _UNIX_TIMES_S[0] < start_s < _UNIX_TIMES_S[1] else None)
        try:
            self.start_utc = epoch and epoch + timedelta(seconds=start_s)
        except OverflowError:
            raise self._error(f"its first time, {start_s:g} s, is no date", "Correct time_s.") from None

    def __call__(self, spokes: slice) -> Spokes:
        wanted = range(self.count)[spokes]
        first, stop = (min(wanted[0], wanted[-1]), max(wanted[0], wanted[-1]) + 1) if wanted else (0, 0)
        pieces = [
            self._block(start // BLOCK_SPOKES)[:, max(first - start, 0) : stop - start]
            for start in range(first - first % BLOCK_SPOKES, stop, BLOCK_SPOKES)
        ]
        values = np.hstack([np.empty((4, 0)), *pieces])[:, :: wanted.step]
        return Spokes(values[0] - self._zero_s, *values[1:])

    def _block(self, number: int) -> np.ndarray:
        if (block := self._blocks.get(number)) is None:
            start = number * BLOCK_SPOKES
            first = max(start - MARGIN_SPOKES, 0)
            block = self._mended(slice(first, start + BLOCK_SPOKES + MARGIN_SPOKES))[:, start - first :][
                :, :BLOCK_SPOKES
            ]
            self._blocks = dict([*self._blocks.items()][-1:]) | {number: block}
        return block

    def _mended(self, spokes: slice) -> np.ndarray:
        azimuth = filled_azimuth(self._known(_degrees(self.azimuth, spokes), "azimuth_deg", spokes))
        time_s = self._times(spokes, azimuth)
        if self.heading:
            heading = self._known(_degrees(self.heading, spokes), "heading_deg", spokes)
            azimuth = azimuth + between_readings(time_s, heading[None])[0]
        place = np.full((2, len(time_s)), np.nan)
        if self.latitude and self.longitude:
            place = np.array([_degrees(self.latitude, spokes), _degrees(self.longitude, spokes)])
            place[:, (np.abs(place[0]) > 90) | (np.abs(place[1]) > 360) | ~place.any(axis=0)] = np.nan  # no fix
            place = between_readings(time_s, place)
        return np.array([time_s, azimuth % 360, place[0], signed_deg(place[1])])

    def _known(self, values: np.ndarray, key: str, spokes: slice) -> np.ndarray:
        if not np.isfinite(values).any():
            span = f"{spokes.start:,} to {spokes.start + len(values) - 1:,}"
            raise self._error(
                f"its {key} is missing for all of spokes {span}", "Fill it in, or leave those spokes out."
            )
        return values

    def _stamps(self, spokes: slice) -> np.ndarray:
        stamps = self.time.take((spokes,))
        return stamps / np.timedelta64(1, "s") if stamps.dtype.kind == "m" else _numbers(stamps)

    def _times(self, spokes: slice, azimuth_deg: np.ndarray) -> np.ndarray:
        stamps_s = (self._known(self._stamps(spokes), "time_s", spokes) - self._first_stamp) * self._unit_s
        if 0 <= self._first_stamp * self._unit_s < DAY_S:  # a time of day starts again at midnight
            stamps_s[(stamps_s < -DAY_S / 2) & (stamps_s > -DAY_S)] += DAY_S
        falls = np.fmax.accumulate(stamps_s) - stamps_s
        if len(late := np.flatnonzero(falls > LARGEST_FALL_S)):
            raise self._error(
                f"its time_s goes back by {falls[late[0]]:,.1f} s at spoke {spokes.start + late[0]:,}",
                "Save the spokes in order, with times on one clock.",
            )
        if np.isnan(time_s := spoke_times(stamps_s, azimuth_deg)).any():
            raise self._error("its time_s never advances", "Give each spoke's or sweep's time, in seconds, as float64.")
        return time_s

    def _clock(self) -> tuple[float, datetime | None]:
        """The seconds in one unit of the times, and the moment that they count from, by CF's convention."""
        if self.time.dtype.kind in "mM":
            return 1.0, EPOCH if self.time.dtype.kind == "M" else None
        unit, _, since = self.time.units.strip().partition(" since ")
        unit_s = next((seconds for words, seconds in _UNITS_S.items() if re.fullmatch(words, unit.lower())), 1.0)
        if not since:
            return unit_s, None
        import pandas as pd  # few files need it, and it is slow to load

        try:
            return unit_s, pd.to_datetime(since, utc=True).to_pydatetime(warn=False)
        except ValueError:
            raise self._error(f"its times count from {since!r}, which is no date", "Correct their units.") from None

    def _check_angles(self, azimuth_deg: np.ndarray) -> None:
        known = azimuth_deg[np.isfinite(azimuth_deg)]
        if len(known) < 2:
            return
        if np.abs(known).max() <= 2 * np.pi + 1e-3 and np.ptp(known) > 0.5:
            raise self._error("its azimuth_deg stays within 2π, so it seems to be in radians", "Give it in degrees.")
        if np.count_nonzero((np.abs(np.diff(known)) > 500) & (np.abs(steps_deg(known)) > 20)) and np.ptp(known) < 2**17:
            wraps = np.diff(known)[np.abs(np.diff(known)) > 500]
            if np.all(np.abs(wraps) > 0.9 * np.ptp(known)):
                cause = f"its azimuth_deg runs up to {known.max():g} and starts again, as an encoder's counts do"
                raise self._error(cause, "Give it in degrees.")

    def _check_turn(self, time_s: np.ndarray, azimuth_deg: np.ndarray) -> None:
        rate = turning_rate(time_s, azimuth_deg)
        if rate < 1e-9:
            raise self._error("its azimuth_deg doesn't turn", "Sweeps need the azimuth of each spoke, in degrees.")
        if not TURN_LIMITS_S[0] <= 360 / rate <= TURN_LIMITS_S[1]:
            raise self._error(
                f"its antenna would take {360 / rate:.3g} s for a turn, and the limits are "
                f"{TURN_LIMITS_S[0]:g} and {TURN_LIMITS_S[1]:g} s",
                "Give time_s in seconds, and azimuth_deg in degrees.",
            )

    def _error(self, cause: str, remedy: str) -> RecordingError:
        return RecordingError(f"{self.name}: {cause}. {remedy}")


def turning_rate(time_s: np.ndarray, azimuth_deg: np.ndarray) -> float:
    """The antenna's usual speed in degrees a second, either way, over strides long enough to hide steps and jitter."""
    unwrapped = np.unwrap(azimuth_deg, period=360)
    stride = int(np.clip(len(time_s) // 8, 1, 128))
    turned, taken_s = np.abs(np.diff(unwrapped[::stride])), np.diff(time_s[::stride])
    rates = turned[taken_s > 0] / taken_s[taken_s > 0]
    return float(np.quantile(rates, 0.75)) if len(rates) else 0.0


def _numbers(values: np.ndarray) -> np.ndarray:
    """As float64, with NaN for infinities; dates become seconds of Unix time."""
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    values = values.astype(float)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def _degrees(angles: Variable, spokes: slice) -> np.ndarray:
    values = _numbers(angles.take((spokes,)))
    is_fill = np.isin(values, _FILL_VALUES)
    # An unwrapped angle may pass through such a value, but then others lie near it.
    if is_fill.any() and not np.any(np.abs(values[~is_fill]) > 900):
        values[is_fill] = np.nan
    return np.degrees(values) if angles.units.lower().startswith("rad") else values
