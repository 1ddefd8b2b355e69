"""Finding recordings, and choosing each one's reader by its first bytes."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from clutterlib.errors import MissingFileError, RecordingError, UsageError
from clutterlib.recordings import arrays, ipix
from clutterlib.recordings.recording import Hints, Recording

READERS: dict[tuple[bytes, ...], Callable[[Path, str, Hints], Recording]] = {
    ipix.MAGIC: ipix.read_ipix,
    arrays.MAGIC: arrays.read_npy,
}
SUFFIXES = (".cdf", ".npy")  # what a folder is searched for
_PICKLE_MAGIC = tuple(b"\x80" + bytes([protocol]) for protocol in range(2, 6))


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
                raise UsageError(f"{name}: not a regular file. Name a .cdf or .npy file.")
            with path.open("rb") as file:
                start = file.read(8)
            for magic, read in READERS.items():
                if start.startswith(magic):
                    return read(path, name, hints)
        except MissingFileError:
            raise
        except OSError as error:
            raise RecordingError(f"{name}: can't be read ({error.strerror}). Check its permissions.") from error
        if not start:
            raise RecordingError(f"{name}: the file is empty. Copy or download it again.")
        cause = "a pickle, which is never loaded" if start.startswith(_PICKLE_MAGIC) else "not a known format"
        raise RecordingError(f"{name}: {cause}. Give an IPIX .cdf file, or save the I/Q with numpy.save.")


def source_of(path: str | os.PathLike[str], under: Path | None = None) -> Source:
    """Names a file by its path under a folder, or else by its own name."""
    file = Path(path)
    return Source(file.absolute(), _printable(file.relative_to(under).as_posix() if under else file.name or file))


def open_recording(
    path: str | os.PathLike[str], *, prf: float | None = None, carrier: float | None = None
) -> Recording:
    """Opens an IPIX `.cdf` or a `.npy` file. `prf` and `carrier`, in Hz, give what the file doesn't say."""
    return source_of(path).open(Hints(prf, carrier))


def find_sources(paths: Iterable[str]) -> list[Source]:
    """The recordings that files, folders and globs name. A file that is named twice counts once."""
    found: dict[str, Source] = {}
    seen: set[Path] = set()
    for source in (source for path in paths for source in _expand(path)):
        if source.path.resolve() in seen:
            continue
        seen.add(source.path.resolve())
        if found.setdefault(source.name, source) is not source:
            raise UsageError(
                f"{source.name}: two inputs have this name, {found[source.name].path} and {source.path}. "
                "Give the folder above both, so that each is named by its path under it."
            )
    return list(found.values())


def _expand(text: str) -> Iterator[Source]:
    path = Path(text)
    if path.is_dir():
        under, matches = path, [path]
    elif not path.exists() and (matches := [*map(Path, glob.glob(text, recursive=True))]):  # noqa: PTH207
        under = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
    else:
        yield source_of(path)
        return
    files = sorted({file for match in matches for file in (_recordings_under(match) if match.is_dir() else [match])})
    if not files:
        raise UsageError(f"{text}: it holds no {' or '.join(SUFFIXES)} file. Check the path.")
    yield from (source_of(file, under) for file in files)


def _recordings_under(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir():
            yield file


def _printable(name: str | Path) -> str:
    """File names need not be valid text, but the tables must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
