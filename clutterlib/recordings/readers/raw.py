"""Bare binary samples, in the layout that the radar's description gives."""

from pathlib import Path
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.recordings.arrays import Variable, lone_array
from clutterlib.recordings.recording import Hints, Recording
from clutterlib.recordings.site import RawLayout


def read(path: Path, name: str, hints: Hints, layout: RawLayout) -> Recording:
    dtype = np.dtype(layout.type).newbyteorder(layout.byte_order)
    pulse_bytes = layout.pulse_header_bytes + 2 * layout.cells * dtype.itemsize
    pulses, spare = divmod(size := path.stat().st_size - layout.header_bytes, pulse_bytes)
    if spare or pulses < 1:
        raise RecordingError(
            f"{name}: its {max(size, 0):,} bytes after the header are not whole pulses of {pulse_bytes:,}. "
            "It is truncated, or `raw` in the radar's description doesn't fit it."
        )
    axes: list[str] = ["iq" if axis == "qi" else axis for axis in layout.order]
    lengths, strides, stride = {"pulse": pulses, "cell": layout.cells, "iq": 2}, dict[str, int](), dtype.itemsize
    for axis in reversed(axes):
        strides[axis] = stride + (layout.pulse_header_bytes if axis == "pulse" else 0)
        stride *= lengths[axis]
    shape, offset = tuple(lengths.values()), layout.header_bytes + layout.pulse_header_bytes

    def take(index: tuple[Any, ...]) -> np.ndarray:
        stored = np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, [strides[axis] for axis in lengths])
        return (stored[..., ::-1] if "qi" in layout.order else stored)[index]

    return lone_array(name, "raw", Variable(shape, dtype, take), hints)
