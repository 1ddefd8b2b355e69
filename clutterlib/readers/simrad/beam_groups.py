"""The series of pings in echopype's beam groups: each is of one channel, with the same settings throughout."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from clutterlib.readers.simrad.ping_times import unix_times_s
from clutterlib.readers.simrad.replica import Stage
from clutterlib.readers.variables import UnreadableError, Variable

FIRST_GROUP = "Sonar/Beam_group1"
MOST_SETTINGS = 4  # of one channel in one beam group
_PASSIVE = 1  # a channel's mode, in which it only listens
# The names of a filter's real part, imaginary part and decimation: from echopype 0.11, and before.
_FILTER_NAMES = (("coeffs_real", "coeffs_imag", "deci_fac"), ("filter_r", "filter_i", "decimation"))

Variables = Mapping[str, Variable]  # by their paths, such as Sonar/Beam_group1/ping_time


class Settings(NamedTuple):
    interval_s: float  # between samples
    delay_s: float  # from the transmission to the first sample
    pulse_s: float
    start_hz: float
    stop_hz: float
    slope: float  # the share of the pulse that is tapered, at each end
    watts: float


@dataclass(frozen=True, eq=False)
class Series:
    group: str
    row: int  # the channel's, in the group's arrays
    pings: np.ndarray  # their rows in the group's arrays
    times_s: np.ndarray  # (pings,), since 1970
    nominal_hz: float
    settings: Settings
    stages: tuple[Stage, ...]  # the receiver's filters, for complex samples

    @property
    def form(self) -> Literal["FM", "CW", "power"]:
        if not self.stages:
            return "power"
        return "CW" if self.settings.start_hz == self.settings.stop_hz else "FM"


def groups_in(variables: Variables) -> list[str]:
    return sorted(match[1] for key in variables if (match := re.fullmatch(r"(Sonar/Beam_group\d+)/backscatter_r", key)))


def series_in(variables: Variables, notes: list[str]) -> list[Series]:
    """Every series, by frequency and then by time."""
    found = [series for group in groups_in(variables) for series in _in_group(variables, group, notes)]
    return sorted(found, key=lambda series: (series.nominal_hz, series.times_s[0]))


def _in_group(variables: Variables, group: str, notes: list[str]) -> Iterator[Series]:
    times_s = unix_times_s(variables[f"{group}/ping_time"])
    names = _texts(variables[f"{group}/channel"])
    if variables[f"{group}/backscatter_r"].shape[:2] != (len(names), len(times_s)):
        raise ValueError(f"{group} is not channels × pings × samples")

    def by_ping(key: str, default: float | np.ndarray | None = None) -> np.ndarray:
        """(channels, pings), from a setting that may be given once for all pings, or for each quadrant."""
        if f"{group}/{key}" not in variables and default is not None:
            return np.broadcast_to(default, (len(names), len(times_s)))
        values = variables[f"{group}/{key}"].whole().astype(float)
        values = values[..., 0] if values.ndim == 3 else values.reshape(-1, 1) if values.ndim < 2 else values
        values = np.broadcast_to(values, (len(names), len(times_s)))
        return values if default is None else np.where(np.isnan(values), default, values)

    is_complex = f"{group}/backscatter_i" in variables
    if is_complex and f"{group}/frequency_start" in variables:
        raise UnreadableError("an early echopype converted it. Convert its .raw file again.")
    nominal_hz = by_ping("frequency_nominal")
    settings = np.stack(
        [
            by_ping("sample_interval"),
            by_ping("sample_time_offset", 0),
            by_ping("transmit_duration_nominal"),
            by_ping("transmit_frequency_start", nominal_hz),
            by_ping("transmit_frequency_stop", nominal_hz),
            by_ping("slope", 0),
            by_ping("transmit_power", 0),
        ],
        axis=-1,
    )
    has_ping = (settings[..., 0] > 0) & np.isfinite(settings).all(axis=-1)
    is_passive = has_ping & (by_ping("channel_mode", 0) == _PASSIVE)
    for row, name in enumerate(names):
        if is_passive[row].any():
            notes.append(f"{name} only listened in {is_passive[row].sum():,} pings, which were left out.")
        pings = np.flatnonzero(has_ping[row] & ~is_passive[row])
        pings = pings[np.unique(times_s[pings], return_index=True)[1]]
        filters = [
            _filters(variables, name, stage, times_s[pings]) for stage in ("WBT", "PC") if is_complex and len(pings)
        ]
        keys = np.column_stack([settings[row, pings], *(used for _, used in filters)])
        _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        if len(firsts) > MOST_SETTINGS:
            raise UnreadableError(f"the settings of {name} take {len(firsts)} values. Split it where they change.")
        for kind, first in enumerate(firsts):
            own = Settings(*settings[row, pings[first]].tolist())
            alike = pings[kinds.ravel() == kind]
            stages = tuple(held[used[first]] for held, used in filters)
            yield Series(group, row, alike, times_s[alike], float(nominal_hz[row, 0]), own, stages)


def _filters(variables: Variables, channel: str, stage: str, times_s: np.ndarray) -> tuple[list[Stage], np.ndarray]:
    """A channel's different filters at one stage, and which of them was in use at each time."""
    lacking = UnreadableError(f"it lacks the {stage} filter of {channel}. Convert its .raw file again.")
    namings = ([f"Vendor_specific/{stage}_{end}" for end in ends] for ends in _FILTER_NAMES)
    if not (keys := next((keys for keys in namings if keys[0] in variables), None)):
        raise lacking
    row = _texts(variables["Vendor_specific/channel"]).index(channel)
    real, imaginary, steps = (np.asarray(variables[key].whole()[row], float) for key in keys)
    table = np.column_stack([steps.ravel(), np.atleast_2d(real) + 1j * np.atleast_2d(imaginary)])  # a row for each time
    set_s = unix_times_s(variables["Vendor_specific/filter_time"]) if steps.ndim else np.zeros(1)
    if not (is_set := table[:, 0].real >= 1).any():
        raise lacking
    different, which = np.unique(np.nan_to_num(table[is_set]), axis=0, return_inverse=True)
    latest = np.maximum(np.searchsorted(set_s[is_set], times_s, "right") - 1, 0)
    return [Stage(np.trim_zeros(own[1:], "b"), int(own[0].real)) for own in different], which.ravel()[latest]


def _texts(variable: Variable) -> list[str]:
    return [text.decode(errors="replace") if isinstance(text, bytes) else text for text in variable.whole().tolist()]
