"""Recordings that stop and start again.

Their pulses are numbered by the clock, so a pulse's number gives its time on both sides of a gap. A file stores only
the recorded stretches, end to end, and a scan visits only those.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from clutterlib.sensors.recording import Parts, Polarisation, Recording


def with_gaps(packed: Recording, stretches: Sequence[range]) -> Recording:
    """Puts the pulses of `packed` in their places on the clock. Those in a gap read as NaN.

    `stretches` are in order, begin at pulse 0, and together hold as many pulses as `packed`.
    """
    if len(stretches) < 2:
        return packed
    stored_from = list(accumulate(map(len, stretches), initial=0))
    stops = [stretch.stop for stretch in stretches]

    def spread(take: Callable[[slice], np.ndarray], pulses: slice) -> np.ndarray:
        """`take` gives stored pulses, along its first axis."""
        start, stop, step = pulses.indices(stops[-1])
        empty = take(slice(0, 0))
        values = np.full((max(stop - start, 0), *empty.shape[1:]), np.nan, np.result_type(empty, np.float32))
        for index in range(bisect_right(stops, start), len(stretches)):
            first = max(stretches[index].start, start)
            last = min(stretches[index].stop, stop)
            if first >= stop:
                break
            shift = stored_from[index] - stretches[index].start
            values[first - start : last - start] = take(slice(first + shift, last + shift))
        return values[::step]

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        both = spread(lambda stored: np.stack(packed.read_parts(pol, cells, stored), axis=-1), pulses)
        return both[..., 0], both[..., 1]

    azimuth = packed.read_azimuth
    return replace(
        packed,
        pulses=stops[-1],
        stretches=tuple(stretches),
        read_parts=read_parts,
        read_azimuth=azimuth and (lambda pulses: spread(azimuth, pulses)),
    )


def without_gaps(recording: Recording) -> Recording:
    """The inverse of `with_gaps`, for a caller that reads the whole of a recording at once."""
    if not recording.stretches:
        return recording
    spans = [slice(stretch.start, stretch.stop) for stretch in recording.stretches]

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        in_phase, quadrature = zip(*(recording.read_parts(pol, cells, span) for span in spans), strict=True)
        return np.concatenate(in_phase)[pulses], np.concatenate(quadrature)[pulses]

    azimuth = recording.read_azimuth
    return replace(
        recording,
        pulses=sum(map(len, recording.stretches)),
        stretches=(),
        read_parts=read_parts,
        read_azimuth=azimuth and (lambda pulses: np.concatenate([azimuth(span) for span in spans])[pulses]),
    )
