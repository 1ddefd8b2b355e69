"""The rows of contacts and tracks in the plane, as far as they need no radar."""

import numpy as np

from clutterlib.storage.schemas import Row
from clutterlib.tracking.kinematics import FIXED, MOVING
from clutterlib.tracking.plane.frames import bearing_deg
from clutterlib.tracking.plane.pieces import Piece
from clutterlib.tracking.plane.plots import BORROWED

Columns = dict[str, np.ndarray]


def track_columns(piece: Piece) -> Columns:
    """A row for each look. Beside those of TRACKS it has `clock_s`, and `place` and `velocity` in the chain's frame."""
    path, is_own = piece.path, piece.plots["plot"] != BORROWED
    of_plots = {name: np.full(len(path.look), np.nan) for name in ("plot", "score", "strength")}
    for name, values in of_plots.items():
        values[path.seen[is_own]] = piece.plots[name][is_own]
    return of_plots | {
        "clock_s": path.clock_s,
        "place": path.place,
        "velocity": path.velocity,
        "step_s": np.full(len(path.look), piece.look_s),
        "speed_mps": np.abs(path.velocity),
        "course_deg": bearing_deg(path.velocity) if piece.moves else np.full(len(path.look), np.nan),
    }


def contact_row(piece: Piece) -> Row:
    """Its course is that from its start to its end, and its speed the mean along its path."""
    place = piece.path.place
    return {
        "motion": MOVING if piece.moves else FIXED,
        "speed_mps": float(np.abs(piece.path.velocity).mean()),
        "course_deg": float(bearing_deg(place[-1] - place[0])) if piece.moves else None,
        "plots": int(np.sum(piece.plots["plot"] != BORROWED)),
    }
