"""Arrays that lie beside the echo and have the shape of I/Q: a GPS track, a log, a reference pulse."""

import math
import re
from collections.abc import Mapping

import numpy as np

from clutterlib.readers.formats.naming import has_word
from clutterlib.readers.iq_arrays import Samples, cube_error, is_cube
from clutterlib.readers.variable import Variable
from clutterlib.sensors.radar.staring import other_quantities

_ECHO = re.compile(r"iq|echo(es)?|sig(nal)?|samples|adc|rx|hh|hv|vh|vv")
_ASIDE = re.compile(
    r"lat(itude)?|lon(g|gitude)?|latlong?|lonlat|gps|gnss|nav\w*|pos(itions?)?|tracks?|traj\w*|coord\w*|xy|utm"
    r"|time(stamps?)?|wind|current|attitude|pitch|roll|imu|vel(ocity)?|temp(erature)?|az(imuth)?|azel|bounds|bnds"
)
_JUDGED_ROWS = 2048
_FEWEST_ECHO_PULSES = 512  # beside a cube


def is_aside(key: str, arrays: Mapping[str, Variable]) -> bool:
    """Whether a table of two real columns, among other arrays, is something else than one cell's I and Q."""
    table = arrays[key]
    own_name = re.split("[./]", key)[-1]
    if len(arrays) == 1 or table.dtype.kind == "c" or table.shape[1:] != (2,) or has_word(own_name, _ECHO):
        return False
    if has_word(own_name, _ASIDE):
        return True
    pairs = table.take((slice(_JUDGED_ROWS),)).astype(float) @ [1, 1j]
    # Beside a larger matrix, a smooth curve is a track in metres: an echo has noise on it.
    is_smooth = np.var(np.diff(pairs)) < 0.02 * np.var(pairs)
    is_smaller = any(math.prod(other.shape) > math.prod(table.shape) for other in arrays.values())
    return bool(is_smooth and is_smaller) or other_quantities(pairs) is not None


def refuse_cube(name: str, arrays: Mapping[str, Variable], found: Mapping[str, Samples]) -> None:
    """Raises if the file's echo is a cube. One small cell beside a cube is more likely a reference pulse or a log."""
    cubes = {key: math.prod(array.shape) for key, array in arrays.items() if is_cube(array)}
    if not cubes:
        return
    largest = max(cubes, key=cubes.__getitem__)
    for key, samples in found.items():
        is_like_echo = samples.pulses >= _FEWEST_ECHO_PULSES and (samples.cells > 1 or has_word(key, _ECHO))
        if is_like_echo or samples.pulses * samples.cells > cubes[largest]:
            return
    remedy = f" If {' or '.join(found)} is the echo, choose it with --variable NAME." if found else ""
    raise cube_error(name, largest, arrays[largest], remedy)
