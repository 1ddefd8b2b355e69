"""SigMF: interleaved I and Q in `NAME.sigmf-data`, described by `NAME.sigmf-meta`. A radar's channels are cells.

The two files lie side by side, or in a tar archive named `.sigmf`. The captures of a file are placed on one clock.
"""

import json
import math
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator

from clutterlib.errors import RecordingError, first_complaint
from clutterlib.readers.iq_arrays import array_recording, samples_of
from clutterlib.readers.ping_arrays import Stated, is_sonars, numbered_channels, ping_recording
from clutterlib.readers.ping_layouts import complex_of, in_pings
from clutterlib.readers.variables import (
    Inflated,
    Openable,
    Variable,
    check_size,
    choose,
    named_failures,
    packed_strides,
    stored_array,
)
from clutterlib.sensors.gaps import with_gaps
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints, Site
from clutterlib.storage.locations import Place

JITTER_S = 0.002  # a timestamp this near the end of the capture before it marks no gap
LARGEST_OVERLAP_S = 1.0  # timestamps cut to whole seconds run back by up to this much

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"
SUFFIXES = (META, DATA, ARCHIVE)
SHARED_SUFFIXES = (".gz", ".xz")  # of a compressed archive
LARGEST_META_BYTES = 2**28


class Capture(BaseModel):
    frequency: float = Field(np.nan, alias="core:frequency")
    start: datetime | None = Field(None, alias="core:datetime")
    sample_start: int = Field(0, ge=0, alias="core:sample_start")
    global_index: int | None = Field(None, alias="core:global_index")  # counts the samples that were not kept too
    header_bytes: int = Field(0, ge=0, alias="core:header_bytes")

    @field_validator("start")
    @classmethod
    def _in_utc(cls, start: datetime | None) -> datetime | None:
        """SigMF's times are in UTC, so one that names no zone is too."""
        return start and start.replace(tzinfo=start.tzinfo or UTC).astimezone(UTC)


class Global(BaseModel):
    datatype: str = Field(alias="core:datatype")
    sample_rate: float = Field(np.nan, alias="core:sample_rate")
    channels: int = Field(1, ge=1, alias="core:num_channels")
    offset: int = Field(0, ge=0, alias="core:offset")  # the number of the file's first sample
    dataset: str | None = Field(None, alias="core:dataset")
    trailing_bytes: int = Field(0, ge=0, alias="core:trailing_bytes")


class Meta(BaseModel):
    whole: Global = Field(alias="global")
    captures: list[Capture] = []


class Dataset(NamedTuple):
    """Where a recording's samples lie: in a file of their own, or within an archive."""

    source: Openable
    first_byte: int
    size: int  # in bytes
    files: tuple[Place, ...] = ()


def recognises(path: Place, start: bytes) -> bool:
    return path.suffix in (META, DATA) or _is_archive(path)


def _is_archive(path: Place) -> bool:
    return path.name.lower().endswith(tuple(ARCHIVE + suffix for suffix in ("", *SHARED_SUFFIXES)))


def read(path: Place, name: str, hints: Hints) -> Recording:
    meta, dataset = _from_archive(path, name, hints) if _is_archive(path) else _from_pair(path, name)
    whole = meta.whole
    captures = meta.captures or [Capture.model_validate({})]
    if any(capture.header_bytes for capture in captures[1:]):
        raise RecordingError(f"{name}: it has headers between its captures. Save the samples alone.")
    dtype, is_complex = _sample_type(name, whole.datatype)
    frame = (whole.channels, 2) if is_complex else (whole.channels,)
    header_bytes = captures[0].header_bytes
    count, spare = divmod(dataset.size - header_bytes - whole.trailing_bytes, math.prod(frame) * dtype.itemsize)
    if spare or count < 0:
        raise RecordingError(f"{name}: truncated, as its samples end in the middle of a pulse. Copy it again.")
    first_byte = dataset.first_byte + header_bytes
    carrier = captures[0].frequency
    stated = Stated(whole.sample_rate, carriers=(carrier,) if carrier > 0 else ())
    if is_sonars(name, stated, hints) or (hints.expects_sonar and not is_complex):
        frame_bytes, *inner_bytes = packed_strides(dtype, (count, *frame))
        strides = (inner_bytes[0], frame_bytes, *inner_bytes[1:])
        by_channel = stored_array(dataset.source, first_byte, dtype, (whole.channels, count, *frame[1:]), strides)
        pings = complex_of(by_channel) if is_complex else by_channel
        return _as_pings(name, pings, hints, stated, captures, whole.offset, dataset.files)
    if not is_complex:
        raise RecordingError(
            f"{name}: its datatype {whole.datatype} is not I/Q. Save a complex one, such as cf32_le. "
            "A sonar's pings need --sample-rate."
        )
    samples = samples_of(stored_array(dataset.source, first_byte, dtype, (count, *frame)))
    assert samples is not None
    packed = array_recording(
        name, "sigmf", {None: samples}, hints, prf=whole.sample_rate, carrier=carrier, files=dataset.files
    )
    start_utc, stretches, notes = _on_one_clock(packed.pulses, packed.prf, captures, whole.offset)
    return with_gaps(replace(packed, start_utc=start_utc, notes=(*packed.notes, *notes)), stretches)


def _as_pings(
    name: str,
    by_channel: Variable,
    hints: Hints,
    stated: Stated,
    captures: Sequence[Capture],
    offset: int,
    files: tuple[Place, ...],
) -> Recording:
    """A sonar's recording, from (channels, samples). Without `ping_samples`, a ping lasts until the next gap."""
    channels, count = by_channel.shape
    if not count:
        raise RecordingError(f"{name}: it holds no samples. Export the recording again.")
    rate = stated.sample_rate if stated.sample_rate > 0 else hints.sample_rate or 1.0  # with neither, it is refused
    start_utc, stretches, notes = _on_one_clock(count, rate, captures, offset)
    site = hints.site or Site()
    length = site.ping_samples or len(stretches[0])
    if stretches[1:]:
        if any(len(stretch) % length for stretch in stretches[:-1]):
            raise RecordingError(
                f"{name}: its captures are not whole pings of {length:,} samples. Correct ping_samples."
            )
        pings_before_last = sum(map(len, stretches[:-1])) // length
        stated = replace(stated, ping_rate=pings_before_last * rate / stretches[-1].start)
        if len({after.start - before.start for before, after in pairwise(stretches)}) > 1 or len(stretches[0]) > length:
            notes.append("Its pings are taken to be evenly spaced, which its captures are not quite.")
    if channels > 1:
        stated = replace(stated, channels=numbered_channels(channels))
    pings = in_pings(name, by_channel, length, notes)
    return ping_recording(name, "sigmf", pings, hints, stated, start_utc=start_utc, notes=notes, files=files)


def _sample_type(name: str, datatype: str) -> tuple[np.dtype, bool]:
    """The type of each real value, and whether they come in pairs of I and Q."""
    if not (kind := re.fullmatch(r"[cr]([iu]8|[iu]16_[lb]e|[iuf]32_[lb]e|f64_[lb]e)", datatype.replace("8_le", "8"))):
        raise RecordingError(f"{name}: its datatype {datatype} is not I/Q. Save a complex one, such as cf32_le.")
    order = ">" if kind[1].endswith("be") else "<"
    return np.dtype(f"{order}{kind[1][0]}{int(kind[1][1:3]) // 8}"), datatype.startswith("c")


def _from_pair(path: Place, name: str) -> tuple[Meta, Dataset]:
    description = path.with_suffix(META)
    if not description.is_file():
        raise RecordingError(f"{name}: its description is not beside it ({description.name}). Copy both files.")
    meta = _parsed(name, description.read_bytes())
    # Only a name is taken from the file, so that it can't point outside its folder.
    data = path.with_name(Path(meta.whole.dataset).name) if meta.whole.dataset else path.with_suffix(DATA)
    if not data.is_file():
        raise RecordingError(f"{name}: its samples are not beside it ({data.name}). Copy both files.")
    return meta, Dataset(data, 0, data.stat().st_size, (description, data))


def _from_archive(path: Place, name: str, hints: Hints) -> tuple[Meta, Dataset]:
    """Nothing is extracted by name. The samples of a plain archive are read where they lie."""
    with named_failures(name), path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        members = {one.name: one for one in archive if one.isfile() and not Path(one.name).name.startswith(".")}
        is_compressed = archive.fileobj is not file
    stems = [key.removesuffix(META) for key in members if key.endswith(META)]
    sizes = {stem: (members[stem + DATA].size,) for stem in stems if stem + DATA in members}
    if not sizes:
        raise RecordingError(f"{name}: the archive holds no {META} with its {DATA}. Save it again.")
    stem = choose(sizes, name, hints.variable if len(sizes) > 1 else None, "I/Q bytes")
    description, data = members[stem + META], members[stem + DATA]
    with named_failures(name):
        check_size(description.size, LARGEST_META_BYTES)
        content = b"".join(_member_chunks(path, description.name))
    if is_compressed or data.issparse():
        return _parsed(name, content), Dataset(Inflated(path, name, data.name, _member_chunks), 0, data.size)
    return _parsed(name, content), Dataset(path, data.offset_data, data.size)


def _member_chunks(path: Place, member: str | int) -> Iterator[bytes]:
    with path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        content = archive.extractfile(str(member))
        assert content is not None  # it was listed as a regular file
        yield from iter(partial(content.read, 2**23), b"")


def _parsed(name: str, content: bytes) -> Meta:
    try:
        return Meta.model_validate(json.loads(content))
    except ValueError as error:
        cause = first_complaint(error) if isinstance(error, ValidationError) else f"not JSON: {error}"
        raise RecordingError(f"{name}: its SigMF description is damaged ({cause}). Correct it.") from error


def _on_one_clock(
    count: int, rate: float, captures: Sequence[Capture], offset: int
) -> tuple[datetime | None, list[range], list[str]]:
    """The start of `count` samples, their stretches between gaps, and notes. `offset` numbers the first sample."""
    ordered = sorted(captures, key=lambda capture: capture.sample_start)
    if ordered[0].sample_start < offset:  # some writers count from the file's start, whatever its offset
        offset = 0
    start_utc = None
    notes = list[str]()
    stretches, stretch_start = list[range](), 0
    skipped = 0  # pulses in the gaps so far
    before = ordered[0]
    for capture in ordered:
        stored = capture.sample_start - offset
        if stored >= count:
            break
        gap = _counted_gap(before, capture)
        if gap is None and capture.start and start_utc:
            late_s = (capture.start - start_utc).total_seconds() - (stored + skipped) / rate
            is_on_time = -LARGEST_OVERLAP_S < late_s <= max(JITTER_S, 1 / rate)
            gap = 0 if is_on_time else round(late_s * rate)
        is_retuned = abs(capture.frequency - before.frequency) > 0
        if (gap or is_retuned) and stored + skipped > stretch_start:
            stretches.append(range(stretch_start, stored + skipped))
            skipped += max(gap or 0, 0)
            stretch_start = stored + skipped
        if gap and gap < 0:
            notes.append("A capture is timed before the last one ends. It is put after it, so later times may be off.")
        if is_retuned:
            notes.append("Its captures have different carriers, and all are scanned at the first one's.")
        if capture.start and not start_utc:
            start_utc = capture.start - timedelta(seconds=(stored + skipped) / rate)
        before = capture
    stretches.append(range(stretch_start, count + skipped))
    return start_utc, stretches, list(dict.fromkeys(notes))


def _counted_gap(before: Capture, capture: Capture) -> int | None:
    """The pulses that were lost between two captures, if their counts show any. A count is finer than a timestamp."""
    if capture.global_index is None:
        return None
    counted_before = before.sample_start if before.global_index is None else before.global_index
    lost = capture.global_index - counted_before - (capture.sample_start - before.sample_start)
    return lost if lost > 0 else None
