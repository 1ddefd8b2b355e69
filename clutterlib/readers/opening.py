"""Opening a file as a recording, with the reader that recognises it, and telling whether it has changed since."""

import math
import os
import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol

import numpy as np

from clutterlib.errors import ClutterError, MissingFileError, RecordingError, UsageError
from clutterlib.readers import formats, stores
from clutterlib.readers.formats import raw, text, wamos, zarr_store
from clutterlib.readers.sweeps import runs
from clutterlib.readers.sweeps.turning import as_sweeps_if_turning
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import SAMPLE_RATE_LIMITS_HZ, Recording
from clutterlib.sensors.site import Hints, Pulse, RawLayout, Site, check_radar_carrier, read_site, site_of
from clutterlib.storage.locations import Place, Stat, is_within, locate, stat_of

START_BYTES = 2**14
MOST_PULSE_SAMPLES = 2**20
_PICKLE_MAGIC = tuple(b"\x80" + bytes([protocol]) for protocol in range(2, 6))

# For each file its `bytes`, `modified_ns` and `name`, which is None for the file that the recording is named by.
Version = list[dict[str, Any]]


class Reader(Protocol):
    """The reader of a file format: a module, or any object with these attributes.

    It may also have `SHARED_SUFFIXES`, which other files have too. A folder yields those only if recognised.

    Example:
        A module for files that hold a mark and then one cell's samples::

            SUFFIXES = (".acme",)

            def recognises(path, start):
                return start.startswith(b"ACME")

            def read(path, name, hints):
                return clutterlib.from_array(np.frombuffer(path.read_bytes()[4:], np.complex64), prf=2000, name=name)
    """

    SUFFIXES: tuple[str, ...]  # that a folder is searched for, in lower case

    def recognises(self, path: Place, start: bytes) -> bool:
        """Whether the file is of this format. `start` is its first 16 kB."""

    def read(self, path: Place, name: str, hints: Hints) -> Recording:
        """Opens the file.

        Args:
            path: A `pathlib.Path`, or for a URI an object with its `open`, `read_bytes`, `stat` and names.
            name: The recording's name in results and messages.
            hints: What the user gave, such as `hints.prf` and `hints.carrier`.

        Returns:
            The recording.
        """


@cache
def _readers() -> list[Reader]:
    """The readers of other packages, which may take over a built-in format, and then every module in `formats/`."""
    # A site file alone chooses `raw`, and a store is a folder.
    names = [
        module.name for module in pkgutil.iter_modules(formats.__path__) if module.name not in ("raw", "zarr_store")
    ]
    # SigMF's samples may begin with any bytes, and text has no mark of its own.
    names.sort(key=lambda name: (name != "sigmf", name == "text"))
    built_in: list[Any] = [import_module(f"{formats.__name__}.{name}") for name in names]
    return [*map(_loaded, entry_points(group="clutterlib.readers")), *built_in]


def _loaded(point: EntryPoint) -> Reader:
    try:
        return point.load()
    except Exception as error:  # it runs another package's code
        raise UsageError(
            f"{point.name}: this reader doesn't load ({type(error).__name__}: {error}). Mend or uninstall it."
        ) from error


def _raw_layout(path: Place, hints: Hints) -> RawLayout | None:
    """The site file's layout of bare samples, if it has one for files of this suffix."""
    layout = hints.site.raw if hints.site else None
    return layout if layout and path.suffix.lower() == layout.suffix.lower() else None


def _start_of(path: Place) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


@dataclass(frozen=True)
class Source:
    """A file, and the name that its results go by."""

    path: Place
    name: str
    listed: Stat | None = None  # its size and time, if the listing that found it gave them
    within: Place | None = None  # no file outside this folder may be read for it
    later: tuple[Place, ...] = ()  # the other files of a run, in which each holds a sweep

    @property
    def size(self) -> int:
        """In bytes, which for a run is judged by its first file; 0 if it can't be found, which opening will report."""
        with suppress(OSError):
            if stat := self.listed or stores.stat_of_recording(self.path):
                return stat.st_size * (1 + len(self.later))
        return 0

    @property
    def printable_path(self) -> str:
        return printable(str(self.path))

    def open(self, hints: Hints) -> Recording:
        """The recording, prepared for the model that `hints` names, if any."""
        self._confine([self.path, *self.later])
        if self.within and stores.is_store(self.path):
            self._confine(stores.links_in(self.path))
        recording = self._read(hints)
        recording = hints.site.applied_to(recording) if hints.site else Site().without_waveform(recording)
        self._confine(recording.files)
        if not recording.sonar:
            check_radar_carrier(hints.carrier)
        recording = as_sweeps_if_turning(recording, hints.variable)
        return for_model(recording, hints.model_kind, hints.records) if hints.model_kind else recording

    def as_in(self, version: Version) -> "Source":
        """With the files that a run had when it was scanned."""
        names = [entry["name"] for entry in version[1:]] if runs.is_member(self.path) else []
        return replace(self, later=tuple(self.path.parent / name for name in names))

    def _confine(self, files: Sequence[Place]) -> None:
        if self.within and not all(is_within(file, self.within) for file in files):
            raise RecordingError(f"{self.name}: it leads to a file outside its folder. Put that file inside.")

    def _read(self, hints: Hints) -> Recording:
        path, name = self.path, self.name
        try:
            if stores.is_store(path):
                return replace(zarr_store.read(path, name, hints), files=stores.files_of(path))
            if self.later:
                return wamos.read_run([path, *self.later], name)
            if not path.is_file():
                if not path.exists():
                    raise MissingFileError(f"{name}: no such file ({self.printable_path}). Check the path.")
                if name.endswith("/"):
                    raise RecordingError(f"{name}: a folder that can't be read. Check its permissions.")
                raise UsageError(f"{name}: not a regular file. Name a recording.")
            start = _start_of(path)
            if layout := _raw_layout(path, hints):
                return raw.read(path, name, hints, layout)
            for reader in _readers():
                if reader.recognises(path, start):
                    return reader.read(path, name, hints)
        except MissingFileError:
            raise
        except OSError as error:
            cause = error.strerror or " ".join(str(error).split())
            raise RecordingError(f"{name}: can't be read ({cause}). Check its permissions.") from error
        if not start:
            raise RecordingError(f"{name}: the file is empty. Copy or download it again.")
        if start.startswith(text.GZIP_MAGIC):
            raise RecordingError(f"{name}: a gzip that doesn't hold samples as text. Unpack it.")
        cause = "a pickle, which is never loaded" if start.startswith(_PICKLE_MAGIC) else "not a known format"
        raise RecordingError(
            f"{name}: {cause}. Give an IPIX, MATLAB, HDF5, netCDF, Zarr, NumPy, SigMF, Simrad, WAV, WaMoS or ASTERIX "
            "file, two columns of text, or a raw layout with --radar. A table to train on needs a column named label."
        )


def source_of(path: str | os.PathLike[str]) -> Source:
    """The source for a file that is named by its last part alone."""
    file = locate(path)
    return Source(file.absolute(), printable(file.name or str(file)))


def one_source(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Source:
    """Of a file; or of the WaMoS files in a folder, a glob or a list."""
    places = [locate(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    files = runs.without_copies(file.absolute() for place in places for file in runs.files_at(place))
    if len(places) == 1 and not files:
        return source_of(places[0])
    if not files or not all(runs.is_member(place) or any(runs.files_at(place)) for place in places):
        raise UsageError(f"{len(places)} files: only WaMoS files make one recording together. Name one file.")
    name = printable(files[0].name)
    if other := next((file for file in files if runs.radar_of(file) != runs.radar_of(files[0])), None):
        raise UsageError(f"{name}: {printable(other.name)} is named as another radar's. Choose the files with a glob.")
    if len(files) > runs.MOST_OPENED_FILES:
        raise UsageError(
            f"{name}: one of {len(files):,} files, and up to {runs.MOST_OPENED_FILES:,} open as one recording. "
            "Choose fewer with a glob, or scan the folder with `clutter scan`."
        )
    if missing := next((file for file in files if not file.exists()), None):
        return source_of(missing)  # which is reported
    return Source(files[0], name, later=tuple(files[1:]))


def open_recording(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: str | os.PathLike[str] | None = None,
    sample_rate: float | None = None,
    pulse: str | os.PathLike[str] | None = None,
) -> Recording:
    """Opens a radar or sonar recording. Its samples are read only when they are needed.

    What the file itself states is believed over the arguments.

    Args:
        path: A file or URI: IPIX, MATLAB, HDF5, netCDF, Zarr, NumPy, SigMF, Simrad, WAV, ASTERIX CAT240, pcap, WaMoS,
            text, or raw binary with `radar`. Or a folder, glob or list of WaMoS files, which make one recording.
        prf: The radar's pulse rate, in Hz.
        carrier: In Hz. A radar's is by default 9.39e9. A sonar's complex pings are at baseband about it.
        variable: The name of the array, or of the sonar's channel, to read, in a file that holds several.
        radar: A YAML site file that describes the radar or sonar.
        sample_rate: The sonar's sample rate, in Hz.
        pulse: A file with the sonar's transmitted waveform, if the pings are not yet matched-filtered; or with the
            `replica` of a radar's site file.

    Returns:
        A recording, for `clutterlib.scan`. Its `read("HH")` gives a radar's I/Q, complex (cells, pulses).

    Raises:
        UsageError: If the file is missing, or needs an argument that was not given.
        RecordingError: If the file is damaged, or holds no recording.

    Example:
        >>> recording = clutterlib.open("scene.cdf")
        >>> recording.cells, recording.prf, recording.polarisations
        (14, 1000.0, ('HH', 'HV', 'VH', 'VV'))
    """
    return one_source(path).open(hints_from(prf, carrier, variable, radar, sample_rate, pulse))


def hints_from(
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: str | os.PathLike[str] | None = None,
    sample_rate: float | None = None,
    pulse: str | os.PathLike[str] | None = None,
) -> Hints:
    """What the user says of the recordings. Options take precedence over the site file, `radar`."""
    site = Site() if radar is None else site_with_replica(radar, pulse)
    return Hints(
        prf=site.mean_prf if prf is None else prf,
        carrier=site.carrier if carrier is None else carrier,
        variable=variable or site.variable,
        site=None if radar is None else site,
        sample_rate=site.sample_rate if sample_rate is None else sample_rate,
        pulse=None if pulse is None or site.replica else _read_pulse(source_of(pulse)),
    )


def site_with_replica(path: str | os.PathLike[str], pulse: str | os.PathLike[str] | None = None) -> Site:
    """A site file, with its replica's samples in place of their file. `pulse` takes precedence over that file."""
    site = read_site(place := locate(path))
    if not (replica := site.replica) or not (file := pulse or (replica.file and place.parent / replica.file)):
        return site
    read = _read_pulse(source_of(file), "--pulse" if pulse else "replica")
    samples = np.array(read.samples)
    if read.sample_rate and not math.isclose(read.sample_rate, replica.sample_rate, rel_tol=1e-4):
        raise UsageError(
            f"replica {source_of(file).name}: it is sampled at {read.sample_rate:g} Hz, and the echoes at "
            f"{replica.sample_rate:g} Hz. Resample it."
        )
    if samples.ndim > 1 or not np.isfinite(samples).all():
        raise UsageError(f"replica {source_of(file).name}: not one waveform of finite samples. Save that alone.")
    inline = {"sample_rate": replica.sample_rate, "i": samples.real.tolist(), "q": samples.imag.tolist()}
    return site.model_copy(update={"replica": site_of(replica=inline).replica})


def _read_pulse(source: Source, option: str = "--pulse") -> Pulse:
    """The transmitted pulse, stored as a ping is, or a row for each channel. Its file need state no rate."""
    unstated = SAMPLE_RATE_LIMITS_HZ[0]
    try:
        held = source.open(Hints(sample_rate=unstated, wants_pulse=True))
    except ClutterError as error:
        raise UsageError(f"{option} {error}") from error
    if not held.sonar or held.polarisations[1:] or held.pulses * held.sonar.samples > MOST_PULSE_SAMPLES:
        raise UsageError(
            f"{option} {source.name}: not a waveform of up to {MOST_PULSE_SAMPLES:,} samples. Save that alone."
        )
    rows = held.read_pings()
    rate = held.sonar.sample_rate
    silence = rows.mean(axis=1, keepdims=True) if rows.dtype.kind == "u" else 0
    return Pulse.of(rows.astype(np.result_type(rows, float)) - silence, None if rate == unstated else rate)


def holds_recording(file: Place, hints: Hints) -> bool:
    """Whether a file that was found in a folder is meant to be a recording."""
    suffix = file.suffix.lower()
    if file.name.startswith("."):
        return False
    if runs.is_stamped(file):
        return True
    if _raw_layout(file, hints) or suffix == stores.SUFFIX or any(suffix in reader.SUFFIXES for reader in _readers()):
        return True
    sharing = [reader for reader in _readers() if suffix in getattr(reader, "SHARED_SUFFIXES", ())]
    try:
        return any(file.is_file() and reader.recognises(file, _start_of(file)) for reader in sharing)
    except Exception:
        return True  # so that it is reported


def as_failure(name: str, error: BaseException) -> ClutterError:
    """Any error as the failure of one recording, so that the others can go on."""
    if isinstance(error, ClutterError):
        return error
    cause = " ".join(str(error).split())
    return RecordingError(f"{name}: it raised {type(error).__name__} ({cause}). Check the file.")


def printable(name: str) -> str:
    """A file name as valid text, which the tables need and a file name may not be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def version_of(source: Source, recording: Recording) -> Version:
    """The size and time of each file that the recording is read from."""
    others = [
        _entry(file.name if file.parent == source.path.parent else str(file), stat_of(file))
        for file in recording.files
        if file != source.path and source.path.suffix.lower() != stores.SUFFIX
    ]
    return [_entry(None, stores.stat_of_recording(source.path)), *others]


def is_unchanged(source: Source, version: Version) -> bool:
    """Whether the files still have the sizes and times of `version`. It opens none of them."""

    def now(name: str | None) -> Stat | None:
        return stat_of(source.path.parent / name) if name else source.listed or stores.stat_of_recording(source.path)

    if source.later != source.as_in(version).later:
        return False
    return all(entry == _entry(entry["name"], now(entry["name"])) for entry in version)


def _entry(name: str | None, stat: Stat | None) -> dict[str, Any]:
    return {"name": name, "bytes": stat and stat.st_size, "modified_ns": stat and stat.st_mtime_ns}
