"""The recordings that two scans share, and the cells and times that each scan scored in them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.kinds import sensor_in
from clutterlib.storage.scan_folder import COMMITS, ScanFolder, read_table
from clutterlib.storage.schemas import Summary

COLUMNS = (
    *("recording", "path", "files", "kind", "sensor", "variable", "assumed", "pulses", "cells", "prf_hz", "pols"),
    *("first_range_m", "cell_m"),
    *("first_cell", "last_cell", "first_window", "last_window", "window_s", "hop_s", "windows", "unscored_windows"),
)


@dataclass(frozen=True)
class Pairing:
    shared: list[tuple[Summary, Summary]]  # the rows of each recording that both scans have results of
    only_in: tuple[int, int]  # the number of recordings that the other scan doesn't hold
    failed_in: tuple[int, int]  # of those that both hold
    different: int  # one name, but not the same samples


def pair_recordings(held: Sequence[list[Summary]], linked: Sequence[list[Summary]]) -> Pairing:
    """Pairs by path, as a name depends on the folder that was scanned; and then by name, as an archive may move.

    `held` has all the rows of each scan, and `linked` those that its contacts answer for.
    """
    pairs = []
    left, right = held
    for key in ("path", "recording"):
        waiting = {row.get(key): row for row in right if row.get(key)}
        paired = [(row, waiting.pop(row.get(key))) for row in left if row.get(key) in waiting]
        pairs += paired
        left = _without(left, [pair[0] for pair in paired])
        right = _without(right, [pair[1] for pair in paired])
    names = [{row["recording"] for row in rows} for rows in linked]
    failed = Counter(side for pair in pairs for side in (0, 1) if pair[side]["recording"] not in names[side])
    scanned = [pair for pair in pairs if all(pair[side]["recording"] in names[side] for side in (0, 1))]
    shared = [pair for pair in scanned if _have_the_same_samples(*pair)]
    return Pairing(shared, (len(left), len(right)), (failed[0], failed[1]), len(scanned) - len(shared))


def _without(rows: list[Summary], taken: list[Summary]) -> list[Summary]:
    names = {row["recording"] for row in taken}
    return [row for row in rows if row["recording"] not in names]


def _have_the_same_samples(first: Summary, second: Summary) -> bool:
    """A sonar's number of cells depends on the model, so where they differ the files' sizes decide."""
    sizes = [[file["bytes"] for file in row["files"] or ()] for row in (first, second)]
    is_alike = all(first.get(key) == second.get(key) for key in ("kind", "pulses", "variable"))
    return is_alike and (first["cells"] == second["cells"] or sizes[0] == sizes[1])


def restated(tracks: np.ndarray, own: Summary, other: Summary) -> np.ndarray:
    """Rows of tracks in the other scan's times and cells, which differ if it took another pulse rate or model."""
    tracks = tracks.copy()
    for name in ("time_s", "step_s"):
        tracks[name] *= own["prf_hz"] / other["prf_hz"]
    if (own["cells"], sensor_in(own)) == (other["cells"], sensor_in(other)):
        return tracks
    own_overhang, other_overhang = map(_overhang, (own, other))
    scale = (other["cells"] + 2 * other_overhang) / (own["cells"] + 2 * own_overhang)
    # A long cell holds many short ones, so the first and last cell are those that hold its edges.
    for name, edge in (("cell", 0), ("first_cell", -0.499), ("last_cell", 0.499)):
        place = (tracks[name] + edge + 0.5 + own_overhang) * scale - other_overhang
        tracks[name] = np.clip(np.floor(place), 0, other["cells"] - 1)
    return tracks


def _overhang(row: Summary) -> float:
    """How far a ping reaches beyond its outer cells, in cells. Records overlap by half, and gates don't."""
    return 0.0 if sensor_in(row).resolves_echoes else 0.5


def was_scored(folder: ScanFolder, row: Summary, tracks: np.ndarray) -> np.ndarray:
    """Whether the scan scored each row's cell at its time, in any polarisation: (rows,)."""
    cell = tracks["cell"]
    time_s = tracks["time_s"]
    in_cells = (row["first_cell"] <= cell) & (cell <= row["last_cell"])
    in_time = (row["first_window"] * row["hop_s"] <= time_s) & (
        time_s < row["last_window"] * row["hop_s"] + row["window_s"]
    )
    if not (row["unscored_windows"] and len(tracks)):
        return in_cells & in_time
    (stretches,) = read_table(folder.file(COMMITS, row["recording"]), ["unscored_stretches"])[0].to_pylist()
    order = np.argsort(time_s)
    in_order_s = time_s[order]
    unscored = {pol: np.zeros(len(tracks), bool) for pol in row["pols"]}
    for stretch in stretches or ():
        during = order[slice(*np.searchsorted(in_order_s, [stretch["start_s"], stretch["end_s"]]))]
        inside = (stretch["first_cell"] <= cell[during]) & (cell[during] <= stretch["last_cell"])
        unscored[stretch["pol"]][during[inside]] = True
    return in_cells & in_time & ~np.all(list(unscored.values()), axis=0)
