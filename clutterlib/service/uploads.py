"""Reading a caller's file, in a sandbox and a folder of its own, into a recording in memory."""

import re
import resource
import tempfile
import threading
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clutterlib.errors import TooLargeError, UsageError
from clutterlib.readers.fork_server import ForkServer
from clutterlib.readers.formats import matlab, sigmf, text
from clutterlib.readers.opening import Source, as_failure, hints_from, one_source
from clutterlib.readers.sandbox import Sandbox, packed
from clutterlib.readers.sweeps import runs
from clutterlib.readers.watched_reading import hollow, open_before_choice, open_watched, reading
from clutterlib.sensors.gaps import with_gaps, without_gaps
from clutterlib.sensors.recording import Parts, Polarisation, Recording
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sweeps.spokes import Spokes
from clutterlib.service.config import Limits
from clutterlib.service.messages import DetectOptions, Upload

if TYPE_CHECKING:  # the sandbox has no use for torch
    from clutterlib.detectors.bundle import Manifest

FILES_AT_ONCE = 3  # in each replica, which bounds its memory and leaves threads for other requests
READING_SHARE = 0.25  # of a request's time
_SAMPLE_BYTES = 8  # the least that a sample counts for
_SPOKE_BYTES = 32

Samples = tuple[Recording, tuple[range, ...], dict[Polarisation, Parts], np.ndarray | None, Spokes | None]


class UploadReader:
    """Reads uploads in a sandbox, which bounds each reader's time, memory and disk."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._sandbox = Sandbox(
            packed(partial(_confined, limits)),
            memory_bytes=2**28 + 4 * limits.unpacked_bytes,
            server=ForkServer(__name__),
        )

    def read(
        self,
        files: Sequence[Upload],
        site_files: dict[str, Upload],
        options: DetectOptions,
        model: "Manifest | None",
        abandoned: threading.Event,
    ) -> Recording:
        """The recording, held in memory. `site_files` may hold a site file as `radar`, and a `pulse`.

        It is prepared for `model`, if there is one yet. Sweeps never are, as what that gives can't leave the sandbox.
        """
        with tempfile.TemporaryDirectory(prefix="clutterlib-") as folder:
            source = _saved(files, Path(folder))
            try:
                given = options.model_dump(include={"prf", "carrier", "variable", "sample_rate"})
                given |= {key: _saved_in(Path(folder, key), upload) for key, upload in site_files.items()}
                function = partial(_samples, source, given, (model.kind, model.records) if model else None)
                answer = self._sandbox.call(source.name, function, READING_SHARE * self.limits.seconds, abandoned)
            except Exception as error:
                failure = as_failure(source.name, error)
                raise type(failure)(re.sub(rf"{re.escape(folder)}/(files/|radar/|pulse/)?", "", str(failure))) from None
        recording, stretches, parts, azimuth, spokes = answer
        held = replace(
            recording,
            read_parts=lambda pol, cells, pulses: (parts[pol][0][pulses, cells], parts[pol][1][pulses, cells]),
            read_azimuth=None if azimuth is None else azimuth.__getitem__,
        )
        if spokes and held.sweeps:
            held = replace(held, sweeps=replace(held.sweeps, read_spokes=spokes.part))
        return with_gaps(held, stretches)


def _saved(files: Sequence[Upload], folder: Path) -> Source:
    """Saves one recording: a file, SigMF's two, or a run of WaMoS files."""
    names = [upload.name for upload in files]
    inner = folder / "files"
    if names[1:] and all(runs.is_member(Path(name)) for name in names):
        return replace(one_source([_saved_in(inner, upload) for upload in files]), within=inner)
    described = [name for name in names if name.endswith(sigmf.META)]
    if len(names) != 1 and not (len(set(names)) == len(names) == 2 and len(described) == 1):
        raise UsageError(
            f"file: {len(names)} were sent. Send one recording, a .sigmf-meta with its samples, or WaMoS files."
        )
    for upload in files:
        _saved_in(inner, upload)
    main = (described or names)[0]
    return Source(inner / main, main, within=inner)


def _saved_in(folder: Path, upload: Upload) -> Path:
    """Saves a file under its own name, as some formats are known by their names and messages give them."""
    name = upload.name
    if name in ("", ".", "..") or "/" in name or not name.isprintable() or len(name.encode()) > 200:
        raise UsageError(f"{name[:60]!r}: not a file's name. Rename it.")
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(np.frombuffer(upload.content, np.uint8).data)
    return folder / name


def _confined(limits: Limits) -> Limits:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * limits.unpacked_bytes,) * 2)  # for a file that lies about its size
    return limits


def _samples(
    source: Source, given: dict[str, Any], model: tuple[str, Records | None] | None, limits: Limits
) -> Samples:
    """Runs in the sandbox. Returns the recording without its readers, its stretches, samples, azimuths and spokes."""

    def check(size: int, limit: int) -> None:
        if size > limit:
            raise TooLargeError(f"{source.name}: it unpacks to {size:,} bytes, and the limit is {limit:,}. Split it.")

    with reading(source.name):
        for path in filter(None, (source.path, given.get("pulse"))):
            with suppress(zipfile.BadZipFile, OSError, NotImplementedError), zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                holds_arrays = all(member.filename.endswith(".npy") for member in members)  # text is slow to parse
                limit = limits.unpacked_bytes if holds_arrays else limits.body_bytes
                check(sum(one.file_size for one in members), limit)
            check(text.gunzipped_bytes(path, limits.body_bytes), limits.body_bytes)
            check(matlab.unpacked_bytes(path), limits.unpacked_bytes)
        hints = hints_from(**given)
    if model and model[0] != "sweeps":
        opened, _ = open_watched(source, replace(hints, model_kind=model[0], records=model[1]))
    else:
        opened = open_before_choice(source, hints)
    recording = without_gaps(opened)
    everything = slice(None)
    sonar = recording.sonar
    width = sum(sonar.of_channel(pol).samples if sonar else recording.cells for pol in recording.polarisations)
    sample_bytes = _SAMPLE_BYTES
    if recording.sweeps:  # video is held as it is stored, and is worked on a turn at a time
        sample_bytes = sum(part.nbytes for part in recording.read_parts(recording.polarisations[0], slice(1), slice(1)))
    check((width * sample_bytes + _SPOKE_BYTES * bool(recording.sweeps)) * recording.pulses, limits.unpacked_bytes)
    parts = {pol: recording.read_parts(pol, everything, everything) for pol in recording.polarisations}
    azimuth = recording.read_azimuth(everything) if recording.read_azimuth else None
    spokes = recording.sweeps.read_spokes(everything) if recording.sweeps else None
    return hollow(recording), opened.stretches, parts, azimuth, spokes
