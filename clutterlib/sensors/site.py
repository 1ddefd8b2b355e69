"""A user's description of their radar or sonar: the site file, and the options that add to it.

docs/reference/recordings.md has each key.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import (
    AfterValidator,
    AwareDatetime,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from clutterlib.errors import RecordingError, UsageError
from clutterlib.sensors.radar.waveforms import clocks, compression
from clutterlib.sensors.radar.waveforms.amplitudes import as_amplitudes
from clutterlib.sensors.radar.waveforms.keys import MOST_INTERVALS, REAL_FORMS, Chirp, Fmcw, Replica, SampleForm
from clutterlib.sensors.recording import (
    CARRIER_LIMITS_HZ,
    MAX_CELLS,
    PING_RATE_LIMITS_HZ,
    PRF_LIMITS_HZ,
    SAMPLE_RATE_LIMITS_HZ,
    SONAR_CARRIER_LIMITS_HZ,
    SOUND_SPEED_LIMITS,
    Position,
    Recording,
    Zone,
    is_sonar_carrier,
)
from clutterlib.sensors.sonar.records import Records
from clutterlib.storage.locations import Place
from clutterlib.storage.yaml_files import Section, complaint_about, read_keys

_CARRIER_LIMITS = "a radar's from {:g} to {:g}, or a sonar's from {:g} to {:g}".format(
    *CARRIER_LIMITS_HZ, *SONAR_CARRIER_LIMITS_HZ
)


def _is_carrier(hz: float) -> bool:
    return is_sonar_carrier(hz) or CARRIER_LIMITS_HZ[0] <= hz <= CARRIER_LIMITS_HZ[1]


def _either_carrier(hz: float) -> float:
    if not _is_carrier(hz):
        raise ValueError(f"give it in Hz, {_CARRIER_LIMITS}")
    return hz


def _later_key(default: Any = None, **limits: Any) -> Any:
    """A key that is not stored unless it is given, so that results from before it existed still match their site."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


Prf = Annotated[float, Field(ge=PRF_LIMITS_HZ[0], le=PRF_LIMITS_HZ[1])]
Carrier = Annotated[float, Field(ge=CARRIER_LIMITS_HZ[0], le=CARRIER_LIMITS_HZ[1])]
SonarCarrier = Annotated[float, Field(ge=SONAR_CARRIER_LIMITS_HZ[0], le=SONAR_CARRIER_LIMITS_HZ[1])]
EitherCarrier = Annotated[float, Field(ge=SONAR_CARRIER_LIMITS_HZ[0]), AfterValidator(_either_carrier)]
ChannelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$")]  # it goes into file names
SampleRate = Annotated[float, Field(ge=SAMPLE_RATE_LIMITS_HZ[0], le=SAMPLE_RATE_LIMITS_HZ[1])]
Bearing = Annotated[float, Field(ge=0, le=360)]
_DIGITS = {"%Y": 4, "%y": 2, "%j": 3, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2}


class RangeAxis(Section):
    first_m: float = Field(ge=0)
    step_m: PositiveFloat


class SitePosition(Section):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class RawLayout(Section):
    suffix: str = Field(default=".bin", pattern=r"^\.\w+$")
    type: Literal["int8", "uint8", "int16", "uint16", "int32", "float32", "float64"]
    byte_order: Literal["little", "big"] = "little"
    cells: int = Field(ge=1, le=MAX_CELLS)
    order: tuple[Literal["pulse", "cell", "iq", "qi"], ...] = ("pulse", "cell", "iq")  # the slowest axis first
    header_bytes: NonNegativeInt = 0
    pulse_header_bytes: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_each_axis(self) -> "RawLayout":
        if sorted(self.order) not in (["cell", "iq", "pulse"], ["cell", "pulse", "qi"], ["cell", "pulse"]):
            raise ValueError("order must hold pulse, cell, and unless the samples are real iq or qi, once each")
        if self.pulse_header_bytes and self.order[0] != "pulse":
            raise ValueError("pulse_header_bytes needs an order that starts with pulse")
        return self


class Mask(Section):
    range_m: tuple[float, float] | None = None
    azimuth_deg: tuple[Bearing, Bearing] | None = None  # clockwise, so it may pass north

    @model_validator(mode="after")
    def _is_a_zone(self) -> "Mask":
        if not (self.range_m or self.azimuth_deg) or (self.range_m and self.range_m[0] >= self.range_m[1]):
            raise ValueError("give range_m, from near to far, or azimuth_deg, or both")
        return self


class Site(Section):
    format_version: Literal[1] = 1
    prf: Prf | None = None
    carrier: EitherCarrier | None = None
    variable: str | None = None
    sample_rate: SampleRate | None = None
    ping_rate: float | None = Field(default=None, ge=PING_RATE_LIMITS_HZ[0], le=PING_RATE_LIMITS_HZ[1])
    ping_samples: int | None = Field(default=None, ge=16)  # from one ping to the next, in a continuous recording
    sound_speed: float | None = _later_key(ge=SOUND_SPEED_LIMITS[0], le=SOUND_SPEED_LIMITS[1])
    first_range_m: FiniteFloat | None = _later_key()  # of a ping's first sample
    channels: tuple[ChannelName, ...] = _later_key(())
    carriers: tuple[SonarCarrier, ...] = _later_key(())  # one for each channel
    range: RangeAxis | None = None
    azimuth_deg: Bearing | None = None
    position: SitePosition | None = None
    beamwidth_deg: PositiveFloat | None = None
    start: AwareDatetime | None = None
    start_from_name: str | None = None
    raw: RawLayout | None = None
    masks: tuple[Mask, ...] = ()
    chirp: Chirp | None = _later_key()
    replica: Replica | None = _later_key()
    fmcw: Fmcw | None = _later_key()
    pulse_intervals_s: tuple[PositiveFloat, ...] = _later_key((), max_length=MOST_INTERVALS)
    pulse_times: str | None = _later_key()  # the name of the file's array
    samples: SampleForm = _later_key("iq")
    db_per_count: PositiveFloat | None = _later_key()

    @model_validator(mode="after")
    def _has_one_waveform(self) -> "Site":
        if sum(map(bool, (self.chirp, self.replica, self.fmcw))) > 1:
            raise ValueError("give only one of chirp, replica and fmcw")
        if self.transforms_range and self.samples in REAL_FORMS:
            raise ValueError(f"chirp, replica and fmcw need the samples' phase, which `samples: {self.samples}` lacks")
        if self.fmcw and self.range:
            raise ValueError("fmcw sets the ranges, so leave range out; first_range_m is added to them")
        if self.raw and len(self.raw.order) == 2 and not self.takes_real_samples:
            raise ValueError("raw.order must hold pulse, cell, and iq or qi, once each; real samples need `samples`")
        if self.db_per_count and self.samples != "db":
            raise ValueError("db_per_count needs `samples: db`")
        if self.pulse_intervals_s and self.pulse_times:
            raise ValueError("give pulse_intervals_s or pulse_times, not both")
        if self.pulse_intervals_s and not PRF_LIMITS_HZ[0] <= (self.mean_prf or 0) <= PRF_LIMITS_HZ[1]:
            low, high = PRF_LIMITS_HZ
            raise ValueError(f"pulse_intervals_s must be in seconds, with a mean rate from {low:g} to {high:g} Hz")
        return self

    @property
    def mean_prf(self) -> float | None:
        return len(self.pulse_intervals_s) / sum(self.pulse_intervals_s) if self.pulse_intervals_s else self.prf

    @property
    def transforms_range(self) -> bool:
        return bool(self.chirp or self.replica or self.fmcw)

    @property
    def takes_real_samples(self) -> bool:
        return bool(self.fmcw) or self.samples in REAL_FORMS

    @property
    def describes_waveform(self) -> bool:
        """Whether it says that a staring radar's samples are not yet what a scan expects."""
        return self.transforms_range or self.samples != "iq" or bool(self.pulse_intervals_s or self.pulse_times)

    @model_validator(mode="after")
    def _says_each_once(self) -> "Site":
        if self.range and (self.sound_speed or self.first_range_m is not None):
            raise ValueError("give range, or first_range_m and sound_speed, not both")
        if self.carrier and self.carriers:
            raise ValueError("give carrier or carriers, not both")
        if len({channel.lower() for channel in self.channels}) < len(self.channels):
            raise ValueError("channels must have different names")
        return self

    @model_validator(mode="after")
    def _has_one_start(self) -> "Site":
        if self.start and self.start_from_name:
            raise ValueError("give start or start_from_name, not both")
        codes = re.findall("%.?", self.start_from_name or "")
        if self.start_from_name and not (codes and set(codes) <= set(_DIGITS) and len(set(codes)) == len(codes)):
            raise ValueError(f"start_from_name takes {', '.join(_DIGITS)}, once each")
        return self

    def applied_to(self, recording: Recording, *, is_live: bool = False) -> Recording:
        """Fills in what the file doesn't say, or only lets one assume, undoes the waveform, and adds the masks."""
        if self.range and not recording.sonar and (recording.range_m is None or "range_m" in recording.assumed):
            recording = _told(recording, range_m=self.range.first_m + self.range.step_m * np.arange(recording.cells))
        recording = self.without_waveform(recording, is_live=is_live)
        if (self.start or self.start_from_name) and (not recording.start_utc or "start_utc" in recording.assumed):
            recording = _told(recording, start_utc=(self.start or self._start_in(recording.name)).astimezone(UTC))
        if (bearing := self.azimuth_deg) is not None and not (recording.read_azimuth or recording.sweeps):
            count = recording.pulses
            recording = replace(recording, read_azimuth=lambda pulses: np.full(len(range(count)[pulses]), bearing))
        has_azimuth = bool(recording.read_azimuth or recording.sweeps)
        for key, known in (("range_m", recording.range_m is not None), ("azimuth_deg", has_azimuth)):
            if not known and any(getattr(mask, key) for mask in self.masks):
                raise UsageError(
                    f"{recording.name}: a mask is by {key}, which this file doesn't say. "
                    f"Give `{key.removesuffix('_m')}` in the radar's description."
                )
        if self.beamwidth_deg and (not recording.beamwidth_deg or "beamwidth_deg" in recording.assumed):
            recording = _told(recording, beamwidth_deg=self.beamwidth_deg)
        zones = tuple(Zone(mask.range_m, mask.azimuth_deg) for mask in self.masks)
        return replace(recording, masks=zones, position=recording.position or self.antenna)

    def without_waveform(self, recording: Recording, *, is_live: bool = False) -> Recording:
        """A staring radar's recording as range cells at even times. A live one is read once, so nothing is cached."""
        if recording.kind != "radar":
            return recording
        time_s, first_m = recording.pulse_time_s, self.first_range_m
        if self.pulse_times and time_s is None:
            raise no_pulse_times(recording.name, self.pulse_times)
        if pulse := self.chirp or self.replica:
            recording = compression.compressed(recording, pulse, first_range_m=first_m, cached=not is_live)
        elif self.fmcw:
            recording = compression.range_transformed(recording, self.fmcw, first_range_m=first_m, cached=not is_live)
        if self.samples != "iq":
            recording = as_amplitudes(recording, self.samples, self.db_per_count or 1.0)
        if time_s is not None:
            recording = replace(recording, pulse_time_s=None)
            if evened := clocks.by_stated_times(recording, time_s, is_vouched_for=bool(self.pulse_times)):
                return evened
        return clocks.by_intervals(recording, self.pulse_intervals_s) if self.pulse_intervals_s else recording

    @property
    def antenna(self) -> Position | None:
        return Position(self.position.latitude, self.position.longitude) if self.position else None

    def _start_in(self, name: str) -> datetime:
        pattern = str(self.start_from_name)
        shape = re.sub("%.", lambda code: rf"\d{{{_DIGITS[code[0]]}}}", re.escape(pattern))
        texts = (name.rpartition("/")[2], name)  # a folder may be named by another time
        for match in (match for text in texts for match in re.finditer(f"(?=({shape}))", text)):
            with suppress(ValueError):
                return datetime.strptime(match[1], pattern).replace(tzinfo=UTC)
        raise RecordingError(f"{name}: its name holds no time like {pattern}. Rename it, or correct start_from_name.")


def _told(recording: Recording, **facts: object) -> Recording:
    assumed = {key: note for key, note in recording.assumed.items() if key not in facts}
    return replace(recording, **facts, assumed=assumed)  # type: ignore[arg-type]


def no_pulse_times(name: str, asked: str) -> RecordingError:
    return RecordingError(
        f"{name}: it has no array {asked} with a time for each pulse. "
        "Save one in it, or give `pulse_intervals_s` in place of `pulse_times`."
    )


def read_site(path: Place) -> Site:
    try:
        return Site.model_validate(read_keys(path, "radar"))
    except ValidationError as error:
        raise UsageError(f"{path}: {complaint_about(Site, error)}. Correct it.") from error


def site_of(**keys: Any) -> Site:
    """A description from a function's arguments."""
    try:
        return Site.model_validate(keys)
    except ValidationError as error:
        raise UsageError(f"{complaint_about(Site, error)}. Correct it.") from error


def check_radar_carrier(hz: float | None) -> None:
    if hz is not None and is_sonar_carrier(hz):
        low, high = CARRIER_LIMITS_HZ
        raise UsageError(f"--carrier {hz:g}: out of range for a radar. Give it in Hz, from {low:g} to {high:g}.")


class Pulse(NamedTuple):
    """What a sonar transmits."""

    samples: tuple[Any, ...]  # real or complex; or a tuple of them for each channel
    sample_rate: float | None  # None: that of the pings

    @classmethod
    def of(cls, waveforms: np.ndarray, sample_rate: float | None) -> "Pulse":
        rows = np.atleast_1d(np.squeeze(waveforms))
        return cls(tuple(rows.tolist() if rows.ndim == 1 else map(tuple, rows.tolist())), sample_rate)


@dataclass(frozen=True)
class Hints:
    """What a file may not say. Where it does say, the file is believed."""

    prf: float | None = None
    carrier: float | None = None
    variable: str | None = None  # which of its arrays, where a file has several
    site: Site | None = None
    sample_rate: float | None = None
    pulse: Pulse | None = field(default=None, repr=False)
    # What the file is opened for.
    model_kind: str | None = None
    records: Records | None = None
    wants_pulse: bool = False

    def __post_init__(self) -> None:
        for option, value, (low, high) in (
            ("--prf", self.prf, PRF_LIMITS_HZ),
            ("--sample-rate", self.sample_rate, SAMPLE_RATE_LIMITS_HZ),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{option} {value:g}: out of range. Give it in Hz, from {low:g} to {high:g}.")
        if self.carrier is not None and not _is_carrier(self.carrier):
            raise UsageError(f"--carrier {self.carrier:g}: out of range. Give it in Hz, {_CARRIER_LIMITS}.")

    @property
    def sonar_carriers(self) -> tuple[float, ...]:
        """One for all channels, or one for each; none if the user gave none, or a radar's."""
        if self.carrier:
            return (self.carrier,) if is_sonar_carrier(self.carrier) else ()
        return self.site.carriers if self.site else ()

    @property
    def has_waveform(self) -> bool:
        """Whether the site file describes a staring radar's waveform, so that no array is a sonar's."""
        return bool(self.site and self.site.describes_waveform)

    @property
    def takes_real_samples(self) -> bool:
        return bool(self.site and self.site.takes_real_samples)

    @property
    def expects_sonar(self) -> bool:
        return self.model_kind == "sonar" or bool(self.sample_rate or self.pulse)
