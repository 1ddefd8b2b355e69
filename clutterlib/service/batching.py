"""Scoring the tiles of different callers in one pass of the network."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import NetworkDetector
from clutterlib.readers.machine_faults import machine_fault
from clutterlib.sensors.tile import Tile


def score_together(jobs: Sequence[tuple[Detector, Tile]]) -> list[np.ndarray | Exception]:
    """A network sees each window alone, so tiles of one length are stacked as if they were cells of one radar."""
    groups = defaultdict[object, list[int]](list)
    for index, (detector, tile) in enumerate(jobs):
        alike = (id(detector), tile.waveform, tile.iq.shape[2])
        groups[alike if isinstance(detector, NetworkDetector) else index].append(index)
    scores = dict[int, np.ndarray | Exception]()
    for members in groups.values():
        detector, first = jobs[members[0]]
        parts = [tile.iq[:, tile.cells_to_score] for _, tile in (jobs[index] for index in members)]
        try:
            stacked = (
                replace(first, iq=np.concatenate(parts, axis=1), cells_to_score=slice(None)) if parts[1:] else first
            )
            edges = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
            scores.update(zip(members, np.split(detector.score(stacked), edges), strict=True))
        except Exception as error:  # it comes of what they have in common, so each would meet it alone
            scores.update(dict.fromkeys(members, machine_fault("scoring", error) or error))
    return [scores[index] for index in range(len(jobs))]
