"""For the readers of files that can't be sliced on disk, and so are unpacked whole."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.recordings.arrays import Variable

LARGEST_BYTES = 2**31

Unpack = Callable[[Path], dict[str, np.ndarray]]


class UnreadableError(Exception):
    """Its text is the cause and the remedy. Whoever knows the recording's name adds that."""


def check_size(size: int, limit: int = LARGEST_BYTES) -> None:
    if size > limit:
        raise UnreadableError(
            f"it unpacks to {size >> 20:,} MB, and this format is read whole, up to {limit >> 20:,} MB. "
            "Save it as .npy or HDF5, which are read in pieces."
        )


def unpacked_variables(path: Path, name: str, unpack: Unpack) -> dict[str, Variable]:
    try:
        return {key: Variable.of(partial(_array, path, unpack, key)) for key in _latest(path, unpack)}
    except UnreadableError as error:
        raise RecordingError(f"{name}: {error}") from error
    except Exception as error:  # each library fails in its own ways
        cause = " ".join(str(error).split()) or type(error).__name__
        raise RecordingError(f"{name}: truncated or damaged ({cause}). Copy or save it again.") from error


def _array(path: Path, unpack: Unpack, key: str) -> np.ndarray:
    return _latest(path, unpack)[key]


def _latest(path: Path, unpack: Unpack) -> dict[str, np.ndarray]:
    status = path.stat()
    return _held(path, unpack, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)  # a file's tiles come one after another
def _held(path: Path, unpack: Unpack, *version: int) -> dict[str, np.ndarray]:
    return unpack(path)
