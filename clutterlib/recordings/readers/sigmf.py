"""SigMF: interleaved I and Q in `NAME.sigmf-data`, described by `NAME.sigmf-meta`. Its channels are cells."""

import json
import re
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from clutterlib.errors import RecordingError, first_complaint
from clutterlib.places import Place
from clutterlib.recordings.arrays import array_recording, samples_of
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.stored import stored_array

META, DATA = ".sigmf-meta", ".sigmf-data"
SUFFIXES = (META, DATA)


class Global(BaseModel):
    datatype: str = Field(alias="core:datatype")
    sample_rate: float = Field(np.nan, alias="core:sample_rate")
    channels: int = Field(1, ge=1, alias="core:num_channels")
    dataset: str | None = Field(None, alias="core:dataset")
    trailing_bytes: int = Field(0, ge=0, alias="core:trailing_bytes")


class Capture(BaseModel):
    frequency: float = Field(np.nan, alias="core:frequency")
    start: AwareDatetime | None = Field(None, alias="core:datetime")
    sample_start: int = Field(0, alias="core:sample_start")
    header_bytes: int = Field(0, ge=0, alias="core:header_bytes")


class Meta(BaseModel):
    whole: Global = Field(alias="global")
    captures: list[Capture] = []


def recognises(path: Place, start: bytes) -> bool:
    return path.suffix in (META, DATA)


def read(path: Place, name: str, hints: Hints) -> Recording:
    meta = _meta(path.with_suffix(META), name)
    whole, captures = meta.whole, meta.captures or [Capture.model_validate({})]
    # Only a name is taken from the file, so that it can't point outside its folder.
    data = path.with_name(Path(whole.dataset).name) if whole.dataset else path.with_suffix(DATA)
    if not data.is_file():
        raise RecordingError(f"{name}: its samples are not beside it ({data.name}). Copy both files.")
    if not (
        kind := re.fullmatch(r"c([iu]8|[iu]16_[lb]e|[iuf]32_[lb]e|f64_[lb]e)", whole.datatype.replace("8_le", "8"))
    ):
        raise RecordingError(f"{name}: its datatype {whole.datatype} is not I/Q. Save a complex one, such as cf32_le.")
    if any(capture.header_bytes for capture in captures[1:]):
        raise RecordingError(f"{name}: it has headers between its captures. Save the samples alone.")
    dtype = np.dtype(f"{'>' if kind[1].endswith('be') else '<'}{kind[1][0]}{int(kind[1][1:3]) // 8}")
    offset = captures[0].header_bytes
    pulses, spare = divmod(data.stat().st_size - offset - whole.trailing_bytes, 2 * whole.channels * dtype.itemsize)
    if spare or pulses < 0:
        raise RecordingError(f"{name}: truncated, as {data.name} ends in the middle of a pulse. Copy it again.")
    shape = (pulses, whole.channels, 2)
    samples = samples_of(stored_array(data, offset, dtype, shape))
    assert samples is not None
    notes = [f"Its {len(captures)} captures are read as one unbroken run, at the first one's carrier."] * (
        len(captures) > 1
    )
    start = captures[0].start.astimezone(UTC) if captures[0].start and not captures[0].sample_start else None
    facts: dict[str, Any] = {"prf": whole.sample_rate, "carrier": captures[0].frequency, "start_utc": start}
    return array_recording(
        name, "sigmf", {None: samples}, hints, **facts, notes=notes, files=(path.with_suffix(META), data)
    )


def _meta(path: Place, name: str) -> Meta:
    if not path.is_file():
        raise RecordingError(f"{name}: its description is not beside it ({path.name}). Copy both files.")
    try:
        return Meta.model_validate(json.loads(path.read_bytes()))
    except ValueError as error:
        cause = first_complaint(error) if isinstance(error, ValidationError) else f"not JSON: {error}"
        raise RecordingError(f"{name}: its SigMF description is damaged ({cause}). Correct it.") from error
