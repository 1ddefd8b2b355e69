"""The plain API's options and replies, and the messages between the gateway and the other deployments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from clutterlib.errors import ClutterError, MachineError, TooLargeError
from clutterlib.report.notation import TimeUnit
from clutterlib.scanning.settings import (
    DEFAULT_PFA,
    LONGEST_INTEGRATE_S,
    PFA_LIMITS,
    Settings,
)
from clutterlib.sensors.kinds import SENSORS
from clutterlib.sensors.recording import (
    CARRIER_LIMITS_HZ,
    PRF_LIMITS_HZ,
    SAMPLE_RATE_LIMITS_HZ,
    SONAR_CARRIER_LIMITS_HZ,
)
from clutterlib.storage.schemas import CONVINCING

PICTURED_EVENTS = 50
LONGEST_CAUSE = 1000
_FOUND_IN_ARCHIVE = f"Contacts whose `expected_false_in_archive` is under {CONVINCING}; null until they are linked"
Text = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00]*$")]


class Problem(BaseModel):
    error: str


class RefusedError(HTTPException):
    """A request that the service won't answer, with its HTTP status and its cause."""

    @classmethod
    def of(cls, error: ClutterError, reword: Callable[[str], str]) -> "RefusedError":
        """The refusal for an error of the library, in the caller's terms."""
        statuses: dict[type[ClutterError], int] = {TooLargeError: 413, MachineError: 503}
        return cls(statuses.get(type(error), 400), reword(str(error)))


def cause_of(error: HTTPException) -> str:
    """What a caller is told: not too long, and valid as UTF-8 whatever names it quotes."""
    return error.detail[:LONGEST_CAUSE].encode(errors="replace").decode()


def no_such_model(name: str, known: Iterable[str]) -> RefusedError:
    return RefusedError(404, f"{name[:64]}: no such model. Choose from {', '.join(known)}.")


def out_of_time(seconds: float) -> RefusedError:
    return RefusedError(429, f"it was not done within the limit of {seconds:g} s. Try again later, or send less.")


Content = bytes | np.ndarray  # an array is of bytes too


def shareable(content: bytes) -> Content:
    """Ray copies bytes three times on their way to a replica. An array is copied once, into shared memory."""
    return np.frombuffer(content, np.uint8)


class Upload(NamedTuple):
    """A file that a caller sent."""

    name: str
    content: Content

    @classmethod
    def sent_as(cls, path: str, content: bytes) -> "Upload":
        """Only the last part of the caller's path is kept."""
        return cls(path.replace("\\", "/").rpartition("/")[2], shareable(content))


@dataclass(frozen=True)
class Answer:
    """A finished response, so that the gateway spends no time on its content."""

    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


# The title of each of these options is its label on the page.
class RadarThresholding(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    pfa: float = Field(
        DEFAULT_PFA, title="Pfa", ge=PFA_LIMITS[0], le=PFA_LIMITS[1], description="False-alarm rate, for each window"
    )
    integrate: float | None = Field(
        None,
        title="Integrate (s)",
        ge=0,
        le=LONGEST_INTEGRATE_S,
        description="Seconds of data that each decision rests on. Default: 2; for a sonar, 0; for sweeps, a few turns",
    )
    prf: float | None = Field(
        None, title="Pulse rate (Hz)", ge=PRF_LIMITS_HZ[0], le=PRF_LIMITS_HZ[1], description="Pulse rate in Hz"
    )
    carrier: float | None = Field(
        None,
        title="Carrier (Hz)",
        ge=SONAR_CARRIER_LIMITS_HZ[0],
        le=CARRIER_LIMITS_HZ[1],
        description="In Hz. A sonar's complex pings are at baseband about it",
    )


class Thresholding(RadarThresholding):
    sample_rate: float | None = Field(
        None,
        title="Sample rate (Hz)",
        ge=SAMPLE_RATE_LIMITS_HZ[0],
        le=SAMPLE_RATE_LIMITS_HZ[1],
        description="A sonar's, in Hz",
    )


class Options(Thresholding):
    model: Text | None = Field(
        None, title="Model", description="One that /v1/models lists. Default: the one that suits the (first) recording"
    )
    pol: list[Literal["HH", "HV", "VH", "VV"]] = Field(
        [], title="Polarisation", max_length=4, description="Default: all"
    )
    variable: Text | None = Field(
        None, title="Variable", description="Which array or sonar channel, in a file that holds several"
    )

    def settings(self, kind: str) -> Settings:
        return Settings(self.pfa, SENSORS[kind].integration_s(self.integrate), tuple(self.pol))


class DetectOptions(Options):
    name: Text = Field("upload", description="Of a file that is sent as the body itself")
    pictures: bool = Field(False, description=f"Add maps, and pictures of the first {PICTURED_EVENTS} events, as SVG")
    tracks: bool = Field(False, description="Add the contacts' tracks")
    site: bool = Field(
        True, description="Apply the site file and pulse that /v1/service names, unless the form has its own"
    )


class ScanOptions(Options):
    path: Text = Field("", description="A file, folder or glob within the archive. Default: all of it")


class Contact(BaseModel):
    """One object. What isn't known is null."""

    contact: int
    motion: str | None = Field(description="`fixed`, `floating` or `moving`")
    expected_false: float = Field(description="How many as strong the clutter of its recordings would give")
    expected_false_in_archive: float = Field(description="The same, for the clutter of all the scan's recordings")
    first_recording: str
    last_recording: str
    start_s: float = Field(description="In the first recording")
    end_s: float = Field(description="In the last recording")
    time_unit: TimeUnit = Field(description="Of its times and its track's: `ping` if a sonar's ping rate is not known")
    start_utc: datetime | None
    end_utc: datetime | None
    duration_s: float
    recording: str = Field(description="Where it shows best, as are `time_s`, `cell`, `azimuth_deg` and its position")
    time_s: float
    cell: int
    first_cell: int
    last_cell: int
    start_range_m: float | None
    end_range_m: float | None
    azimuth_deg: float | None
    range_rate_mps: float | None = Field(description="Positive going away")
    speed_mps: float | None = Field(description="Over the ground. It and `course_deg` come only from sweeps")
    course_deg: float | None
    length_m: float | None
    scr_db: float | None
    latitude: float | None
    longitude: float | None
    plots: int


class ScanContact(Contact):
    page: str = Field(description="Its place in the report, relative to /v1/scans/ID/report/")


class TrackRow(BaseModel):
    """Where a contact is at one time."""

    contact: int
    recording: str
    time_s: float
    step_s: float = Field(description="The time that the row stands for, about `time_s`")
    utc: datetime | None
    cell: int
    first_cell: int
    last_cell: int
    range_m: float | None
    azimuth_deg: float | None
    east_m: float | None
    north_m: float | None
    latitude: float | None
    longitude: float | None
    range_rate_mps: float | None
    speed_mps: float | None
    course_deg: float | None
    doppler_hz: float | None
    score: float | None
    strength: float | None = Field(description="−ln of the chance that clutter scores as high; null if it wasn't seen")


class Event(BaseModel):
    recording: str
    rank: int
    pol: str | None
    cell: int
    range_m: float | None
    first_cell: int
    last_cell: int
    start_s: float
    end_s: float
    time_unit: TimeUnit = Field(description="Of `start_s` and `end_s`: `ping` for a sonar whose ping rate is not known")
    time_decimals: int = Field(description="As many as its times are worth")
    range_decimals: int = Field(description="As many as its range is worth")
    start_utc: datetime | None
    azimuth_deg: float | None
    peak_score: float
    doppler_hz: float | None
    expected_false: float


class ScanEvent(Event):
    page: str = Field(description="Its place in the report, relative to /v1/scans/ID/report/")


class ServiceInfo(BaseModel):
    has_archive: bool
    site_file: str | None = Field(description="The name of the site file that uploads and scans are read with")
    site: dict[str, Any] = Field(description="What that file says")
    pulse_file: str | None = Field(description="The name of the waveform that raw pings are matched-filtered with")
    nmea_port: int | None = Field(description="The TCP port on which chart plotters get the contacts of live streams")


class Picture(BaseModel):
    pol: str | None
    rank: int | None = Field(description="The event's; null for a polarisation's maps")
    svg: str


class ModelInfo(BaseModel):
    name: str
    kind: str
    sha256: str
    window_s: float
    hop_s: float
    polarisations: list[str] | None


class Detection(BaseModel):
    recording: str
    found: int = Field(description=f"Contacts whose `expected_false` is under {CONVINCING}")
    contact_count: int
    contacts: list[Contact] = Field(description="The first 1,000, the least likely to be false first")
    tracks: list[TrackRow] | None = Field(description="With `tracks=true`: by contact, and then by time")
    model: ModelInfo
    site_file: str | None = Field(description="The name of the site file that it was read with")
    pulse_file: str | None = Field(description="The name of the pulse file that it was read with")
    pfa: float
    integrate_s: float
    decision_length: str = Field(description="How much data each decision rests on, in words")
    windows: int
    detections: int
    threshold_source: str = Field(description="`cells` or `model`: that of most windows")
    thresholds: list[dict[str, str | int | float | None]]
    unscored: str | None = Field(description="Each reason, with its count of windows")
    faults: str | None = Field(description="The same, less the blind zones")
    blind_zones: str | None = Field(description="Where a sonar's transmit pulse and its filter's roll-off lie")
    notes: list[str]
    event_count: int
    events: list[Event] = Field(description="The first 1,000, the least likely to be false first")
    pictures: list[Picture]
    echograms: list[Picture] = Field(description="With `pictures=true`: one for each of a sonar's channels")
    plan_position: str | None = Field(description="With `pictures=true`: frames of a rotating radar's video, as SVG")
    view: dict[str, Any] | None = Field(description="With `pictures=true`: what the page draws. Its form may change")


class Scan(BaseModel):
    id: str
    state: Literal["queued", "running", "finished", "failed", "cancelled"]
    options: ScanOptions
    created: datetime
    progress: float = Field(default=0, description="From 0 to 1")
    doing: str = ""
    found: int | None = Field(default=None, description=_FOUND_IN_ARCHIVE)
    complete: int = Field(default=0, description="Recordings, once it has ended")
    failed: int = 0
    error: str | None = None
    error_recording: str | None = Field(default=None, description="The recording that `error` is about")


class ContactPage(BaseModel):
    found: int | None = Field(description=_FOUND_IN_ARCHIVE)
    total: int | None
    offset: int
    contacts: list[ScanContact] | None = Field(description="By `expected_false_in_archive`; null until they are linked")
    note: str | None = Field(default=None, description="Why `contacts` is null")


class TrackPage(BaseModel):
    total: int | None
    offset: int
    tracks: list[TrackRow] | None = Field(description="By contact, and then by time; null until contacts are linked")
    note: str | None = Field(default=None, description="Why `tracks` is null")


class EventPage(BaseModel):
    total: int
    offset: int
    events: list[ScanEvent] = Field(description="Ranked across the scan, whose clutter `expected_false` counts")
