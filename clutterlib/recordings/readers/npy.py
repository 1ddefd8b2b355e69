"""NumPy's `.npy`: one array, which is mapped from the file as it is read."""

import math
from pathlib import Path

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.recordings.arrays import Variable, lone_array
from clutterlib.recordings.recording import Hints, Recording

SUFFIXES = (".npy",)


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(b"\x93NUMPY")


def read(path: Path, name: str, hints: Hints) -> Recording:
    with path.open("rb") as file:
        try:
            first_version = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            shape, _, dtype = header(file)
        except Exception as error:  # the header is Python source, and fails to parse in many ways
            raise RecordingError(f"{name}: its .npy header is truncated or damaged. Save it again.") from error
        held = path.stat().st_size - file.tell()
    if dtype.hasobject:
        raise RecordingError(
            f"{name}: it holds pickled Python objects, which are never loaded. "
            "Save a plain numeric array with numpy.save."
        )
    claimed = math.prod(shape) * dtype.itemsize
    if claimed > held or any(length < 0 for length in shape):
        raise RecordingError(
            f"{name}: truncated or damaged, as its header claims the shape {shape} ({claimed:,} bytes) "
            f"and it holds {held:,} bytes. Copy or save it again."
        )
    return lone_array(name, "npy", Variable(shape, dtype, lambda index: np.load(path, mmap_mode="r")[index]), hints)
