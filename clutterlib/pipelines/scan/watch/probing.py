"""What a file's own content says of whether it is finished. A truncated file often opens as a valid shorter one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.errors import ClutterError
from clutterlib.readers import stores
from clutterlib.readers.formats import hdf5, netcdf, npy, sigmf, wav
from clutterlib.readers.opening import START_BYTES, Source
from clutterlib.readers.sweeps.pol_file import read_pol
from clutterlib.readers.watched_reading import open_watched, reading
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

BLANK_PULSES = 16  # no radar's receiver gives so many that are all the same


@dataclass(frozen=True)
class Content:
    """Of a file that opens."""

    pulses: int | None  # None for a store, which has its full shape whichever chunks it lacks
    duration_s: float
    begins_blank: bool
    ends_blank: bool  # as a file does that is made at its full size and then filled
    states_its_length: bool  # and has that length
    other_files: tuple[str, ...] = ()  # that it is read from, named as in a `Version`


def probe(source: Source, choices: list[Hints], _host: object = None) -> Content | None:
    """None if it opens with none of the hints. It reads the file, so it belongs in a sandbox."""
    for hints in choices:
        try:
            recording, version = open_watched(source, hints)
            with reading(source.name):
                is_stated = _states_its_length(source.path, recording)
                others = tuple(entry["name"] for entry in version[1:])
                pulses = None if stores.is_store(source.path) else recording.pulses
                ends_blank = _is_blank(recording, at_end=True)
                begins_blank = ends_blank and _is_blank(recording, at_end=False)
                return Content(pulses, recording.duration_s, begins_blank, ends_blank, is_stated, others)
        except ClutterError:
            continue
    return None


def _is_blank(recording: Recording, *, at_end: bool) -> bool:
    """Whether every channel has one value, or none, throughout its first or last pulses."""
    count = min(1 if recording.sonar else BLANK_PULSES, recording.pulses)
    first = recording.pulses - count if at_end else 0
    span = slice(first, first + count)
    for pol in recording.polarisations:
        is_iq = recording.kind == "radar"
        samples = recording.read(pol, pulses=span) if is_iq else recording.read_pings(pol, pings=span)
        if not (np.isnan(samples).all() or (samples == samples.flat[0]).all()):
            return False
    return True


def _states_its_length(path: Place, recording: Recording) -> bool:
    """False for a format that may simply go on: bare samples, text, a Zarr store, or one from another package."""
    if stores.is_store(path):
        return False
    if path.suffix == sigmf.META:  # a description that follows its samples closes them
        description, samples = recording.files
        return description.stat().st_mtime_ns > samples.stat().st_mtime_ns
    if recording.format == "wamos":
        return not read_pol(path).fault
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(START_BYTES)
        file.seek(0)
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            header = npy.read_header(file)
            return header.length + header.claimed_bytes == size
        if hdf5.recognises(path, start):
            import h5py  # it is slow to load

            with h5py.File(file) as opened:
                return not opened.visititems(lambda _, held: _may_grow(held) or None)
    if wav.recognises(path, start):
        stated = start[20:28] if start[12:16] == b"ds64" else start[4:8]  # the bytes that follow the first 8
        return size - 8 - int.from_bytes(stated, "big" if start.startswith(b"RIFX") else "little") in (0, 1)
    if netcdf.recognises(path, start):
        return not any(start[4 : 12 if start[3] == 5 else 8])  # the number of records, which may be added to
    return recording.format in ("mat", "sigmf") or start.startswith(b"PK")


def _may_grow(held: Any) -> bool:
    return bool(getattr(held, "maxshape", None) != getattr(held, "shape", None))
