"""Files that can't be sliced where they lie: compressed arrays go to a temporary file, and small things to memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, BinaryIO

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.variable import Variable
from clutterlib.storage.locations import Place, Stat, stat_of

LARGEST_BYTES = 2**31

Unpack = Callable[[Place], dict[str, np.ndarray]]


class UnreadableError(Exception):
    """Its text is the cause and the remedy. Whoever knows the recording's name adds that."""


@contextmanager
def named_failures(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise RecordingError(f"{name}: {error}") from error
    except Exception as error:  # each library fails in its own ways
        cause = " ".join(str(error).split()) or type(error).__name__
        raise RecordingError(f"{name}: truncated or damaged ({cause}). Copy or save it again.") from error


def check_size(size: int, limit: int = LARGEST_BYTES) -> None:
    if size > limit:
        raise UnreadableError(
            f"too large to be read whole, at {size >> 20:,} MB where the limit is {limit >> 20:,} MB. "
            "Save the I/Q as a plain array, in .npy, .mat or HDF5, which is read in pieces."
        )


def unpacked_variables(path: Place, unpack: Unpack) -> dict[str, Variable]:
    return {key: Variable.of(partial(_array, path, unpack, key)) for key in _in_memory(path, unpack, stat_of(path))}


def _array(path: Place, unpack: Unpack, key: str) -> np.ndarray:
    return _in_memory(path, unpack, stat_of(path))[key]


@lru_cache(maxsize=1)  # a file's tiles come one after another
def _in_memory(path: Place, unpack: Unpack, version: Stat | None) -> dict[str, np.ndarray]:
    return unpack(path)


@dataclass(frozen=True)
class Inflated:
    """A compressed part of a file, which is unpacked to disk when it is first opened."""

    path: Place
    name: str  # of the recording
    part: str | int
    chunks: Callable[[Place, str | int], Iterator[bytes]]

    def open(self, mode: str = "rb") -> BinaryIO:
        held = _on_disk(self.path, stat_of(self.path))
        if self.part not in held:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a killed process leaves nothing)
            try:
                for chunk in self._checked_chunks():
                    file.write(chunk)
                file.flush()
            except OSError as error:
                raise RecordingError(
                    f"{self.name}: no room to unpack it ({error.strerror}). Set TMPDIR to a larger disk."
                ) from error
            held[self.part] = file
        return os.fdopen(os.dup(held[self.part].fileno()), "rb")

    def _checked_chunks(self) -> Iterator[bytes]:
        with named_failures(self.name):
            yield from self.chunks(self.path, self.part)


@lru_cache(maxsize=1)
def _on_disk(path: Place, version: Stat | None) -> dict[str | int, IO[bytes]]:
    return {}
