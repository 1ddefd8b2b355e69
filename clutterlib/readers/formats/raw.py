"""Bare binary samples, in the layout that the radar's description gives."""

import numpy as np

from clutterlib.errors import RecordingError
from clutterlib.readers.iq_arrays import lone_array
from clutterlib.readers.variables import packed_strides, stored_array
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints, RawLayout
from clutterlib.storage.locations import Place


def read(path: Place, name: str, hints: Hints, layout: RawLayout) -> Recording:
    dtype = np.dtype(layout.type).newbyteorder(layout.byte_order)
    is_real = len(layout.order) == 2
    pulse_bytes = layout.pulse_header_bytes + (1 if is_real else 2) * layout.cells * dtype.itemsize
    pulses, spare = divmod(size := path.stat().st_size - layout.header_bytes, pulse_bytes)
    if spare or pulses < 1:
        raise RecordingError(
            f"{name}: its {max(size, 0):,} bytes after the header are not whole pulses of {pulse_bytes:,}. "
            "It is truncated, or `raw` in the radar's description doesn't fit it."
        )
    lengths = {"pulse": pulses, "cell": layout.cells} | ({} if is_real else {"iq": 2})
    axes: list[str] = ["iq" if axis == "qi" else axis for axis in layout.order]
    strides = dict(zip(axes, packed_strides(dtype, [lengths[axis] for axis in axes]), strict=True))
    strides["pulse"] += layout.pulse_header_bytes
    offset = layout.header_bytes + layout.pulse_header_bytes
    if "qi" in layout.order:  # start at I, and step back to Q
        offset += strides["iq"]
        strides["iq"] *= -1
    array = stored_array(path, offset, dtype, tuple(lengths.values()), tuple(strides[axis] for axis in lengths))
    return lone_array(name, "raw", array, hints)
