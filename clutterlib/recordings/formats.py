"""Finding recordings, and choosing each one's reader by its first bytes."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from clutterlib.errors import MissingFileError, RecordingError, UsageError
from clutterlib.plugins import registered
from clutterlib.recordings.readers import raw, sigmf
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.site import Site, hints_from

START_BYTES = 2**14
_PICKLE_MAGIC = tuple(b"\x80" + bytes([protocol]) for protocol in range(2, 6))


class Reader(Protocol):
    """A module or an object. It may also have `SHARED_SUFFIXES`, whose files a folder yields only if recognised."""

    SUFFIXES: tuple[str, ...]  # that a folder is searched for, in lower case

    def recognises(self, path: Path, start: bytes) -> bool:
        """`start` is the file's first 16 kB."""

    def read(self, path: Path, name: str, hints: Hints) -> Recording: ...


def _readers() -> Iterator[Reader]:
    """Other packages' come first, so that one can take over files that look like a built-in format."""
    for point in sorted(registered("readers").values(), key=lambda point: point.module.startswith("clutterlib.")):
        try:
            yield point.load()
        except Exception as error:  # it runs another package's code
            raise UsageError(
                f"{point.name}: this reader doesn't load ({type(error).__name__}: {error}). Mend or uninstall it."
            ) from error


def _is_raw(path: Path, hints: Hints) -> bool:
    return bool(hints.site and hints.site.raw and path.suffix.lower() == hints.site.raw.suffix.lower())


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


@dataclass(frozen=True)
class Source:
    """A file, and the name that its results go by."""

    path: Path
    name: str

    @property
    def printable_path(self) -> str:
        return _printable(self.path)

    def open(self, hints: Hints) -> Recording:
        path, name = self.path, self.name
        try:
            if not path.exists():
                raise MissingFileError(f"{name}: no such file ({self.printable_path}). Check the path.")
            if not path.is_file():
                raise UsageError(f"{name}: not a regular file. Name a recording.")
            site, start = hints.site or Site(), _start_of(path)
            if site.raw and _is_raw(path, hints):
                return site.applied_to(raw.read(path, name, hints, site.raw))
            for reader in _readers():
                if reader.recognises(path, start):
                    recording = reader.read(path, name, hints)
                    return site.applied_to(recording) if hints.site else recording
        except MissingFileError:
            raise
        except OSError as error:
            raise RecordingError(f"{name}: can't be read ({error.strerror}). Check its permissions.") from error
        if not start:
            raise RecordingError(f"{name}: the file is empty. Copy or download it again.")
        cause = "a pickle, which is never loaded" if start.startswith(_PICKLE_MAGIC) else "not a known format"
        raise RecordingError(
            f"{name}: {cause}. Give an IPIX, MATLAB, HDF5, NumPy or SigMF file, "
            "two columns of text, or a raw layout with --radar."
        )


def source_of(path: str | os.PathLike[str], under: Path | None = None) -> Source:
    """Names a file by its path under a folder, or else by its own name."""
    file = Path(path)
    return Source(file.absolute(), _printable(file.relative_to(under).as_posix() if under else file.name or file))


def open_recording(
    path: str | os.PathLike[str],
    *,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: str | os.PathLike[str] | None = None,
) -> Recording:
    """`prf` and `carrier`, in Hz, give what the file doesn't say. `variable` chooses among its arrays.

    `radar` is the path of a YAML file that describes the radar.
    """
    return source_of(path).open(hints_from(prf, carrier, variable, radar))


def find_sources(paths: Iterable[str], hints: Hints | None = None) -> list[Source]:
    """The recordings that files, folders and globs name. A file that is named twice counts once."""
    found: dict[str, Source] = {}
    seen: set[Path] = set()
    for source in (source for path in paths for source in _expand(path, hints or Hints())):
        file = source.path.resolve()
        file = file.with_suffix(sigmf.META) if file.suffix == sigmf.DATA else file  # two files, one recording
        if file in seen:
            continue
        seen.add(file)
        if found.setdefault(source.name, source) is not source:
            raise UsageError(
                f"{source.name}: two inputs have this name, {found[source.name].path} and {source.path}. "
                "Give the folder above both, so that each is named by its path under it."
            )
    return list(found.values())


def _expand(text: str, hints: Hints) -> Iterator[Source]:
    path = Path(text)
    if path.is_dir():
        under, matches = path, [path]
    elif not path.exists() and (matches := [*map(Path, glob.glob(text, recursive=True))]):  # noqa: PTH207
        under = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
    else:
        yield source_of(path)
        return
    files = sorted(
        {file for match in matches for file in (_recordings_under(match, hints) if match.is_dir() else [match])}
    )
    if not files:
        raise UsageError(f"{text}: it holds no recording. Check the path.")
    yield from (source_of(file, under) for file in files)


def _recordings_under(folder: Path, hints: Hints) -> Iterator[Path]:
    readers = list(_readers())

    def is_recording(file: Path) -> bool:
        suffix = file.suffix.lower()
        if _is_raw(file, hints) or any(suffix in reader.SUFFIXES for reader in readers):
            return True
        sharing = [reader for reader in readers if suffix in getattr(reader, "SHARED_SUFFIXES", ())]
        try:
            return any(file.is_file() and reader.recognises(file, _start_of(file)) for reader in sharing)
        except OSError:
            return True  # so that it is reported

    return (
        file for file in folder.rglob("*") if not file.name.startswith(".") and not file.is_dir() and is_recording(file)
    )


def _printable(name: str | Path) -> str:
    """File names need not be valid text, but the tables must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
