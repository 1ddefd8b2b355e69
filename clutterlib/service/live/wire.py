"""What passes over a stream's WebSocket. docs/serving.md describes it for those who write a client."""

import struct
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import AwareDatetime, BaseModel, Field, StrictInt, ValidationError
from pydantic_core import to_json

from clutterlib.scanning.settings import DEFAULT_MODEL
from clutterlib.sensors.recording import MAX_CELLS
from clutterlib.sensors.site import Site
from clutterlib.service.messages import RadarThresholding, RefusedError, Text
from clutterlib.storage.yaml_files import complaint_about

HEADER = struct.Struct("<QQ")  # of a frame: `first_pulse`, and the `taken_bytes` of the last update that was read
LONGEST_TEXT = 2**16
SCORE_COLUMNS = ("power_db", "score", "score_integrated", "threshold", "detected")
SCORE_DECIMALS = 4
SPOKE_LOGS = ("time_s", "azimuth_deg", "latitude", "longitude", "heading_deg")  # float64, before a spoke's video
_SAMPLE_TYPES = {"float32": "<f4", "int16": "<i2", "uint16": "<u2", "uint8": "u1"}


class Opening(RadarThresholding):
    """The client's first message."""

    cells: Annotated[StrictInt, Field(ge=1, le=MAX_CELLS)]
    sample_type: Literal["float32", "int16", "uint16", "uint8"] = "float32"
    sweeps: bool = False  # the frames hold a rotating radar's spokes
    model: Text = DEFAULT_MODEL
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")] = "stream"
    start_utc: AwareDatetime | None = None  # of the first pulse
    radar: Site | None = None  # the keys of a site file
    site: bool = True  # without `radar`, whether the service's site file applies
    nmea: bool = True  # whether the service's chart plotters get the contacts

    @property
    def pulse_type(self) -> np.dtype:
        """Of one pulse, or one spoke."""
        sample = _SAMPLE_TYPES[self.sample_type]
        if self.sweeps:
            return np.dtype([*((name, "<f8") for name in SPOKE_LOGS), ("video", sample, (self.cells,))])
        return np.dtype((sample, (self.cells, 2)))


class Ending(BaseModel):
    """The client's last message."""

    type: Literal["end"]


class Frame(NamedTuple):
    """A binary message."""

    first_pulse: int
    read_bytes: int  # how far the client has read the updates
    iq: np.ndarray  # (pulses, cells, I and Q) as sent, or a record for each spoke
    size: int  # in bytes, with the header

    @property
    def next_pulse(self) -> int:
        return self.first_pulse + len(self.iq)

    def leads_into(self, later: "Frame") -> bool:
        """Whether no pulse is lost or repeated between them. The count of a frame with no pulses means nothing."""
        return later.first_pulse == self.next_pulse or not (len(self.iq) and len(later.iq))

    def joined(self, later: "Frame") -> "Frame":
        first_pulse = self.first_pulse if len(self.iq) else later.first_pulse
        return Frame(first_pulse, later.read_bytes, np.concatenate([self.iq, later.iq]), self.size + later.size)

    def split(self, pulses: int) -> tuple["Frame", "Frame"]:
        """Its first pulses with the header, and the others."""
        rest = self.iq[pulses:]
        first = self._replace(iq=self.iq[:pulses], size=self.size - rest.nbytes)
        return first, self._replace(first_pulse=self.first_pulse + pulses, iq=rest, size=rest.nbytes)


def opening_in(text: str | None) -> Opening:
    if text is None or len(text) > LONGEST_TEXT:
        raise RefusedError(400, f"the first message must be JSON text, of at most {LONGEST_TEXT:,} characters.")
    try:
        return Opening.model_validate_json(text)
    except ValidationError as error:
        raise RefusedError(422, f"{complaint_about(Opening, error)}.") from error


def check_ending(text: str) -> None:
    try:
        Ending.model_validate_json(text[:LONGEST_TEXT])
    except ValidationError as error:
        raise RefusedError(400, 'after the first message, send binary frames and then {"type": "end"}.') from error


def frame_in(content: bytes, opening: Opening) -> Frame:
    if len(content) < HEADER.size or (len(content) - HEADER.size) % opening.pulse_type.itemsize:
        raise RefusedError(
            400,
            f"a frame has {len(content):,} bytes. Send {HEADER.size} of header, "
            f"and {opening.pulse_type.itemsize:,} for each {'spoke' if opening.sweeps else 'pulse'} "
            f"of {opening.cells:,} cells in {opening.sample_type}.",
        )
    first_pulse, read_bytes = HEADER.unpack_from(content)
    return Frame(first_pulse, read_bytes, np.frombuffer(content, opening.pulse_type, offset=HEADER.size), len(content))


def message(kind: str, **fields: Any) -> str:
    """One of the service's messages. JSON has no NaN, so that is null."""
    return to_json({"type": kind, **fields}, inf_nan_mode="null").decode()


def as_matrices(scores: pa.Table, cells: int) -> dict[str, Any] | None:
    """The times of the windows, and each of `SCORE_COLUMNS` as (windows, cells). An unscored window is NaN."""
    if not len(scores):
        return None
    times_s, row = np.unique(scores["time_s"].to_numpy(), return_inverse=True)
    cell = scores["cell"].to_numpy()
    matrices = {"time_s": times_s.round(6).tolist()}
    for name in SCORE_COLUMNS:
        matrix = np.full((len(times_s), cells), np.nan)
        matrix[row, cell] = scores[name].cast(pa.float64()).to_numpy()
        matrices[name] = matrix.round(SCORE_DECIMALS).tolist()
    return matrices
