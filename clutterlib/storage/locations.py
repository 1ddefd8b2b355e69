"""Files on a path, or at a URI that `pyarrow.fs` opens: listing them, and writing each whole or not at all."""

import glob
import io
import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast
from urllib.parse import unquote

from clutterlib.errors import UsageError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

# A key is taken as typed, so that it may hold spaces, % and a glob's marks.
_URI = re.compile(
    r"(?s)(?P<scheme>[a-zA-Z][a-zA-Z0-9+]+://)(?P<user>[^/]*@)?(?P<host>[^/?]*)(?P<key>.*?)(?P<query>\?\w+=.*)?"
)
_READ_AHEAD_BYTES = 2**18
_LARGEST_COPY_BYTES = 2**32  # S3 copies at most 5 GB in one call
_UPLOAD_CHUNK_BYTES = 2**26
_copied = threading.local()  # each thread's latest local copy; replacing its folder deletes it


class Stat(NamedTuple):
    st_size: int
    st_mtime_ns: int


@dataclass(frozen=True)
class Remote:
    """The part of `pathlib.Path` that the product uses, for a URI. As text it shows no credentials."""

    filesystem: "FileSystem" = field(compare=False, repr=False)
    root: str  # the URI up to the key
    base: str  # what the file system calls the root: a bucket's name
    key: PurePosixPath  # from the root
    query: str = ""

    def __str__(self) -> str:
        return f"{self.root}{self.key}{self.query}"

    def __truediv__(self, name: str) -> "Remote":
        return replace(self, key=self.key / name)

    def __fspath__(self) -> str:
        """A local copy to read, for libraries that take nothing but a path."""
        with self.filesystem.open_input_file(self.address) as source:
            version = (self, source.size(), source.metadata())
            if getattr(_copied, "version", None) != version:
                _copied.version, _copied.folder = None, tempfile.TemporaryDirectory(prefix="clutterlib-")
                with Path(_copied.folder.name, self.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy, 2**24)
                _copied.version = version
        return str(Path(_copied.folder.name, self.name))

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def parent(self) -> "Remote":
        return replace(self, key=self.key.parent)

    @property
    def address(self) -> str:
        return f"{self.base}{self.key}".rstrip("/") or "/"

    def with_name(self, name: str) -> "Remote":
        return replace(self, key=self.key.with_name(name))

    def with_suffix(self, suffix: str) -> "Remote":
        return replace(self, key=self.key.with_suffix(suffix))

    def absolute(self) -> "Remote":
        return self

    resolve = absolute

    def exists(self) -> bool:
        return self._info().type.name != "NotFound"

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def is_dir(self) -> bool:
        return self._info().type.name == "Directory"

    def is_symlink(self) -> bool:
        return False

    def stat(self) -> Stat:
        if not (info := self._info()).is_file:
            raise FileNotFoundError(2, "No such file", str(self))
        return _stat_of(info)

    def open(self, mode: str = "rb") -> BinaryIO:
        if mode == "rb":
            return io.BufferedReader(self.filesystem.open_input_file(self.address), _READ_AHEAD_BYTES)
        return cast(BinaryIO, self.filesystem.open_output_stream(self.address, compression=None))

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_file(self.address) as file:
            return bytes(file.read())

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        if not self.is_dir():
            self.filesystem.create_dir(self.address)

    def unlink(self, missing_ok: bool = False) -> None:
        with suppress(*[FileNotFoundError] * missing_ok):
            self.filesystem.delete_file(self.address)

    def replace(self, target: Any) -> None:
        if self.stat().st_size < _LARGEST_COPY_BYTES:
            self.filesystem.move(self.address, target.address)
        else:
            self._upload_as(target)
            self.unlink()

    def _upload_as(self, target: "Remote") -> None:
        """Copies a large file in parts, by way of this process.

        pyarrow's own copy is a single call, which S3 limits.
        """
        with self.filesystem.open_input_file(self.address) as source:
            try:
                with target.open("wb") as upload:
                    while chunk := source.read(_UPLOAD_CHUNK_BYTES):
                        upload.write(chunk)
                        upload.flush()  # or parts would pile up in memory, if they are read faster than sent
            except BaseException:
                target.unlink(missing_ok=True)  # closing an upload publishes what it has so far
                raise

    def _info(self) -> Any:
        return self.filesystem.get_file_info(self.address)


Place = Path | Remote


def is_uri(text: str) -> bool:
    return bool(_URI.fullmatch(text))


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s\"']*:[^/\s\"']*@", "", text)


def resolved(place: Place) -> Place:
    """The place with its links followed. Unlike `Path.resolve`, it does not raise on a link to itself."""
    return place if isinstance(place, Remote) else Path(os.path.realpath(place))


def is_within(place: Place, folder: Place) -> bool:
    """Whether `place` lies in `folder`, with links followed."""
    inner, outer = resolved(place), resolved(folder)
    if isinstance(inner, Remote) and isinstance(outer, Remote):
        return inner.root == outer.root and ".." not in inner.key.parts and inner.key.is_relative_to(outer.key)
    return isinstance(inner, Path) and isinstance(outer, Path) and inner.is_relative_to(outer)


def locate(given: str | os.PathLike[str]) -> Place:
    """A `Path` for a path, or a `Remote` for a URI."""
    if isinstance(given, Remote):
        return given
    if not (isinstance(given, str) and (uri := _URI.fullmatch(given))):
        return Path(given)
    if uri["scheme"].lower() == "file://":
        return Path(unquote(uri["key"]))
    root = uri["scheme"] + uri["host"]
    query = uri["query"] or ""
    if re.search(r":(?!\d+$)", uri["host"]):
        raise UsageError(f"{uri['scheme']}: a secret in this URI holds / or ?. Set AWS_SECRET_ACCESS_KEY instead.")
    try:
        filesystem, base = _connect(f"{uri['scheme']}{uri['user'] or ''}{uri['host']}{query}")
    except (OSError, ValueError, NotImplementedError) as error:
        cause = str(error).replace(uri["user"] or "\0", "").splitlines()[0]
        raise UsageError(f"{root}: can't be opened ({cause}). Check the URI and your credentials.") from None
    return Remote(filesystem, root, base.rstrip("/"), PurePosixPath("/", uri["key"].lstrip("/")), query)


@lru_cache
def _connect(uri: str) -> tuple["FileSystem", str]:
    from pyarrow.fs import FileSystem

    return cast(tuple["FileSystem", str], FileSystem.from_uri(uri))


def _stat_of(info: Any) -> Stat:
    # In whole seconds, as a listing may give more digits than a question about one file.
    return Stat(info.size, (info.mtime_ns or 0) // 10**9 * 10**9)


def stat_of(file: Place) -> Stat | None:
    """A file's size and time, or None if it isn't there."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stat(status.st_size, status.st_mtime_ns)


def files_under(folder: Place, skips: Callable[[str], bool] = lambda name: False) -> Iterator[tuple[str, Stat | None]]:
    """Every file at any depth, by its path under `folder`, with its size and time where the listing has them.

    A folder that can't be read is listed with a last `/`. `skips` is asked of each folder's path under `folder`.
    """
    if isinstance(folder, Path):
        refused = list[OSError]()
        for parent, folders, names in os.walk(folder, onerror=refused.append):
            above = "".join(f"{step}/" for step in Path(parent).relative_to(folder).parts)
            folders[:] = [name for name in folders if not skips(above + name)]
            yield from ((above + name, None) for name in names)
        for error in (error for error in refused if not isinstance(error, FileNotFoundError)):
            if Path(error.filename) == folder:
                raise error
            yield f"{Path(error.filename).relative_to(folder).as_posix()}/", None
        return
    from pyarrow.fs import FileSelector

    for info in folder.filesystem.get_file_info(FileSelector(folder.address, allow_not_found=True, recursive=True)):
        name = info.path[len(folder.address) :].lstrip("/")
        if info.is_file and not any(skips(name[: slash.start()]) for slash in re.finditer("/", name)):
            yield name, _stat_of(info)


def fixed_part(place: Place) -> tuple[Place, str]:
    """The folder above a glob's first mark, and the pattern under it: empty if there is no mark."""
    under = place
    steps = list[str]()
    fixed = (place, "")
    while under != under.parent and not under.is_dir():
        under, steps = under.parent, [under.name, *steps]
        if glob.has_magic(steps[0]):
            fixed = under, "/".join(steps)
    return fixed


def folders_in(folder: Place) -> list[str]:
    if isinstance(folder, Path):
        return [inner.name for inner in folder.glob("*/")]
    from pyarrow.fs import FileSelector

    listed = folder.filesystem.get_file_info(FileSelector(folder.address, allow_not_found=True))
    return [info.base_name for info in listed if not info.is_file]


def remove_folder(folder: Place) -> None:
    """Removes a folder of scratch files, and ignores any error."""
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        with suppress(OSError):
            folder.filesystem.delete_dir(folder.address)


@contextmanager
def publishing(path: Place) -> Iterator[BinaryIO]:
    """Yields a file to write, which appears at `path` only if the block ends without an error."""
    # The leading dot hides a part-written file from readers of a Parquet folder.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            if not isinstance(path, Remote):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def publish(path: Place, content: bytes) -> None:
    """Writes a whole file at once."""
    # An object store shows an upload only once it is complete.
    with path.open("wb") if isinstance(path, Remote) else publishing(path) as file:
        file.write(content)
