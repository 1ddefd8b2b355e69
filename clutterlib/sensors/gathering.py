"""Many short stretches of single cells, in one pass over a recording.

Most files store pulse after pulse. From a bucket, each stretch on its own would fetch every cell's samples.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clutterlib.sensors.recording import Polarisation, Recording

PIECE_SAMPLES = 2**21


class Wanted(NamedTuple):
    pol: Polarisation
    cell: int
    pulses: slice


def gather(recording: Recording, wanted: Sequence[Wanted]) -> Iterator[tuple[int, Recording]]:
    """Each stretch's index, in no fixed order, with a recording that holds its samples."""
    step = max(PIECE_SAMPLES // recording.cells, 16)
    for pol in dict.fromkeys(one.pol for one in wanted):
        waiting = deque(sorted((one.pulses.start, index) for index, one in enumerate(wanted) if one.pol == pol))
        begun, stop = dict[int, list[np.ndarray]](), 0
        while waiting or begun:
            start = stop if begun else waiting[0][0]
            while waiting and waiting[0][0] < start + step:
                begun[waiting.popleft()[1]] = []
            stop = min(start + step, max(wanted[index].pulses.stop for index in begun))
            cells = [wanted[index].cell for index in begun]
            parts = recording.read_parts(pol, slice(first := min(cells), max(cells) + 1), slice(start, stop))
            for index in list(begun):
                _, cell, pulses = wanted[index]
                rows = slice(max(pulses.start - start, 0), pulses.stop - start)
                begun[index].append(np.stack([part[rows, cell - first, None] for part in parts]))
                if pulses.stop <= stop:
                    in_phase, quadrature = np.concatenate(begun.pop(index), axis=1)
                    yield index, recording.holding({pol: (in_phase, quadrature)}, cell, pulses.start)
