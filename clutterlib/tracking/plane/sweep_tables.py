"""The contacts and tracks of a chain of sweeps as tables, with their ranges, times and places on the globe."""

import numpy as np
import pyarrow as pa

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import CONTACTS, TRACKS, Row
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.plane.frames import bearing_deg, origin_of
from clutterlib.tracking.plane.pieces import Piece
from clutterlib.tracking.plane.plots import by_sight
from clutterlib.tracking.plane.tables import Columns, contact_row, track_columns
from clutterlib.tracking.tables import Clock, Contact, Linked, places, rarity_row, track_table, whereabouts_row


def sweep_tables(contacts: list[Contact], chain: Chain, origins: list[complex], position: Position | None) -> Linked:
    """`origins` are those of the recordings in the chain's frame. `position` serves those that give none."""
    first = chain.rows[0]
    assert first["sweeps"]
    clock = Clock(chain, knows_time=True)
    on_globe = [origin_of(row) or position for row in chain.rows]
    gates = np.array([(row["first_range_m"], row["cell_m"], row["cells"] - 1) for row in chain.rows], float)
    all_looks = chain.looks
    rows, tracks = list[Row](), [TRACKS.empty_table()]
    for number, contact in enumerate(contacts, start=1):
        piece = Piece(Candidate(contact.plots, 0), first["sweeps"]["turn_s"])
        track = _recorded(track_columns(piece), clock)
        track |= _from_radar(track, piece.plots, *gates[track["recording"]].T)
        track |= _on_globe(track["place"] - np.take(origins, track["recording"]), track["recording"], on_globe)
        tracks.append(track_table(number, track, clock))
        length_m = _length_m(piece.plots, first["sweeps"])
        measured = {"range_rate_mps": float(track["range_rate_mps"].mean()), "length_m": length_m}
        whereabouts = whereabouts_row(piece.plots, track, piece.look_s, clock)
        rows.append(rarity_row(number, contact, all_looks) | whereabouts | measured | contact_row(piece))
    table = pa.Table.from_pylist(rows, CONTACTS).sort_by("expected_false_in_archive")
    return Linked(table, pa.concat_tables(tracks).combine_chunks())


def _length_m(plots: np.ndarray, sweeps: Row) -> float:
    """Its echo's, less what the pulse and the beam add. Thresholded video shows no breadth but the beam's."""
    along_m = np.median(plots["length_m"]) - sweeps["resolution_m"]
    across_m = np.median(plots["breadth_m"] - np.radians(sweeps["beamwidth_deg"]) * np.abs(plots["sight"]))
    return float(
        max(np.hypot(max(along_m, 0), 0 if sweeps["thresholded"] else max(across_m, 0)), sweeps["resolution_m"])
    )


def _recorded(track: Columns, clock: Clock) -> Columns:
    """Without the rows that fall between two recordings."""
    recording = np.maximum(clock.starts_s.searchsorted(track["clock_s"], "right") - 1, 0)
    time_s = track["clock_s"] - clock.starts_s[recording]
    is_kept = (time_s <= clock.durations_s[recording]) | np.isfinite(track["plot"])
    return {name: values[is_kept] for name, values in (track | {"recording": recording, "time_s": time_s}).items()}


def _from_radar(
    track: Columns, plots: np.ndarray, first_range_m: np.ndarray, cell_m: np.ndarray, last_cell: np.ndarray
) -> Columns:
    """As the radar saw it from where it was then. The range rate is that of the object's own motion."""
    sight = track["place"] - np.interp(track["clock_s"], plots["clock_s"], plots["place"] - plots["sight"])
    cell = (np.abs(sight) - first_range_m) / cell_m
    half = np.median(plots["length_m"]) / abs(cell_m) / 2
    cells = {"cell": cell, "first_cell": cell - half, "last_cell": cell + half}
    return {name: np.clip(np.rint(values), 0, last_cell) for name, values in cells.items()} | {
        "range_m": np.abs(sight),
        "azimuth_deg": bearing_deg(sight),
        "range_rate_mps": by_sight(track["velocity"], sight).real + 0.0,
    }


def _on_globe(place: np.ndarray, recording: np.ndarray, origins: list[Position | None]) -> Columns:
    """`place` is from the origin of each row's own recording."""
    indices, starts = np.unique(recording, return_index=True)
    parts = [
        places(np.abs(own), bearing_deg(own), origins[index])
        for index, own in zip(indices, np.split(place, starts[1:]), strict=True)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
