"""A chain's contacts and tracks as tables, with their times and their places on the globe."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clutterlib.sensors.geodesy import on_globe
from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import CONTACTS, TRACKS, Row, table_of
from clutterlib.tracking.beam import Beam
from clutterlib.tracking.chains import Chain, duration_s
from clutterlib.tracking.kinematics import MOVING, Kinematics, kinematics

STEP_S = 1.0  # between the rows of a track, where looks are much shorter
MOST_STEP_LOOKS = 10
END_FADES = 2.0  # objects seldom come or go, so a fade may well be this many times the longest that was seen
CLEAR_PLOTS = 5  # a contact shows best where so many plots in a row are the strongest


class Contact(NamedTuple):
    plots: np.ndarray  # of PLOT
    expected_false: float
    looks: int  # at a cell, in the recordings that it spans


class Linked(NamedTuple):
    contacts: pa.Table  # the least likely to be false first
    tracks: pa.Table


def tables_of(contacts: list[Contact], chain: Chain, beam: Beam, position: Position | None) -> Linked:
    clock = Clock(chain, beam.knows_time)
    rows = list[Row]()
    tracks = [TRACKS.empty_table()]
    seabed = beam.seabed_among([contact.plots for contact in contacts], np.ptp(clock.scanned_s) / beam.look_s)
    all_looks = chain.looks
    for number, contact in enumerate(contacts, start=1):
        moved = kinematics(contact.plots, beam, is_seabed=number - 1 == seabed)
        track = _track(contact.plots, moved, beam, clock)
        track |= places(track["range_m"], track["azimuth_deg"], position)
        tracks.append(track_table(number, track, clock))
        length_cells = sum(beam.body_cells(contact.plots, moved.cells_a_second))
        measured = {
            "motion": moved.motion,
            "range_rate_mps": moved.mean_rate_mps,
            "length_m": beam.cell_m and length_cells * abs(beam.cell_m),
        }
        whereabouts = whereabouts_row(contact.plots, track, beam.look_s, clock)
        rows.append(rarity_row(number, contact, all_looks) | whereabouts | _without_nan(measured))
    table = pa.Table.from_pylist(rows, CONTACTS).sort_by("expected_false_in_archive")
    return Linked(table, pa.concat_tables(tracks).combine_chunks())


class Clock:
    """From a chain's time to a recording's, and to UTC."""

    def __init__(self, chain: Chain, knows_time: bool) -> None:
        self.names = [row["recording"] for row in chain.rows]
        self.starts_s = chain.starts_s()
        self.durations_s = np.array([duration_s(row) for row in chain.rows])
        first, last = chain.rows[0], chain.rows[-1]
        end_s = self.starts_s[-1] + last["last_window"] * last["hop_s"] + last["window_s"]
        self.scanned_s = first["first_window"] * first["hop_s"], end_s
        self.last_cell = chain.rows[0]["cells"] - 1
        self._start_utc = chain.rows[0]["start_utc"] if knows_time else None

    def utc(self, clock_s: float) -> datetime | None:
        return self._start_utc and self._start_utc + timedelta(seconds=clock_s)

    def utc_column(self, clock_s: np.ndarray) -> pa.Array:
        kind = TRACKS.field("utc").type
        if not self._start_utc:
            return pa.nulls(len(clock_s), kind)
        return pa.array(pa.scalar(self._start_utc, kind).value + np.rint(clock_s * 1e6).astype(np.int64), kind)


def _track(plots: np.ndarray, moved: Kinematics, beam: Beam, clock: Clock) -> dict[str, np.ndarray]:
    """The columns of its rows: one for each plot, and one for each look between them that was recorded."""
    seen_s = plots["clock_s"]
    looks = np.append(0, np.maximum(np.rint(np.diff(seen_s) / beam.look_s), 1).cumsum()).astype(int)
    every = int(np.clip(round(STEP_S / beam.look_s), 1, MOST_STEP_LOOKS))
    before, after = (0, 0) if moved.motion == MOVING else _fades_at_ends(seen_s, beam, clock)
    kept = np.unique(np.append(np.arange(-before, looks[-1] + after, every), looks[-1] + after))
    clock_s = np.interp(kept, looks, seen_s) + (kept - np.clip(kept, 0, looks[-1])) * beam.look_s
    recording = clock.starts_s.searchsorted(clock_s, "right") - 1
    was_recorded = clock_s - clock.starts_s[recording] <= clock.durations_s[recording]
    kept, clock_s, recording = kept[was_recorded], clock_s[was_recorded], recording[was_recorded]
    plot = np.minimum(looks.searchsorted(kept), len(looks) - 1)
    cell = np.clip(np.interp(clock_s, seen_s, moved.cell), 0, clock.last_cell)
    step_s = every * beam.look_s
    # Looks fall out of step from one file to the next. Rows still leave no time between them.
    spacing_s = np.maximum(np.diff(clock_s, prepend=clock_s[0]), np.diff(clock_s, append=clock_s[-1]))
    travel_cells = np.abs(moved.cells_a_second[plot]) * step_s
    nearer, farther = (cells + (travel_cells - 1) / 2 for cells in beam.body_cells(plots, moved.cells_a_second))
    range_m = plots["range_m"][plot] + (cell - plots["cell"][plot]) * (beam.cell_m or 0)
    if beam.has_peaks:
        range_m = np.interp(clock_s, seen_s, plots["range_m"] if np.ptp(moved.cell) else _median_range_m(plots))
    of_plots = {name: plots[name] for name in ("plot", "score", "strength")} | {
        "doppler_hz": beam.clear_doppler_hz(plots)
    }
    return {
        "recording": recording,
        "clock_s": clock_s,
        "time_s": clock_s - clock.starts_s[recording],
        "step_s": np.maximum(np.minimum(spacing_s, 1.5 * step_s), step_s),
        "cell": np.rint(cell),
        "first_cell": np.rint(np.maximum(cell - nearer, 0)),
        "last_cell": np.rint(np.minimum(cell + farther, clock.last_cell)),
        "range_m": range_m,
        "azimuth_deg": plots["azimuth_deg"][plot],
        "range_rate_mps": np.interp(clock_s, seen_s, moved.rate_mps),
        **{name: np.where(looks[plot] == kept, values[plot], np.nan) for name, values in of_plots.items()},
    }


def _fades_at_ends(seen_s: np.ndarray, beam: Beam, clock: Clock) -> tuple[int, int]:
    """The looks from the scan's start to a standing object's first plot, and from its last to the scan's end.

    Each is 0 unless the object fades for nearly as long at another time. Then it was more likely there than not.
    """
    longest_fade_s = np.diff(seen_s).max(initial=0)
    unseen_s = seen_s[0] - clock.scanned_s[0], clock.scanned_s[1] - seen_s[-1]
    before, after = (
        int(max(own / beam.look_s - 0.5, 0)) if own <= END_FADES * longest_fade_s else 0 for own in unseen_s
    )
    return before, after


def _median_range_m(plots: np.ndarray) -> np.ndarray:
    """For each plot, the range that one of them has, as the mean of two highlights would be on neither."""
    return np.full(len(plots), np.quantile(plots["range_m"], 0.5, method="nearest"))


def places(range_m: np.ndarray, azimuth_deg: np.ndarray, position: Position | None) -> dict[str, np.ndarray]:
    """Range is taken as the distance along the surface, and azimuth as the bearing from true north."""
    latitude = longitude = np.full(len(range_m), np.nan)
    if position:
        latitude, longitude = on_globe(position, azimuth_deg, range_m)
    radians = np.radians(azimuth_deg)
    east_m, north_m = range_m * np.sin(radians), range_m * np.cos(radians)
    return {"east_m": east_m, "north_m": north_m, "latitude": latitude, "longitude": longitude}


def track_table(number: int, track: dict[str, np.ndarray], clock: Clock) -> pa.Table:
    recording = np.array(clock.names, object)[track["recording"]]
    named = {"contact": np.full(len(recording), number), "recording": recording}
    return table_of(track | named | {"utc": clock.utc_column(track["clock_s"])}, TRACKS)


def rarity_row(number: int, contact: Contact, all_looks: int) -> Row:
    in_archive = contact.expected_false * all_looks / contact.looks
    return {"contact": number, "expected_false": contact.expected_false, "expected_false_in_archive": in_archive}


def whereabouts_row(plots: np.ndarray, track: dict[str, np.ndarray], look_s: float, clock: Clock) -> Row:
    """The columns of a contact that say when and where it shows."""
    first, last = track["recording"][[0, -1]]
    start_s = max(track["time_s"][0] - look_s / 2, 0)
    end_s = min(track["time_s"][-1] + look_s / 2, clock.durations_s[last])
    began_s, ended_s = clock.starts_s[first] + start_s, clock.starts_s[last] + end_s
    strength = np.nan_to_num(track["strength"])
    around = np.convolve(strength, np.ones(CLEAR_PLOTS))[CLEAR_PLOTS // 2 :][: len(strength)]
    best = int(np.argmax(np.where(strength > 0, around + strength / 100, 0)))
    measured_db = plots["scr_db"][np.isfinite(plots["scr_db"])]
    row = {
        "first_recording": clock.names[first],
        "last_recording": clock.names[last],
        "start_s": start_s,
        "end_s": end_s,
        "start_utc": clock.utc(began_s),
        "end_utc": clock.utc(ended_s),
        "duration_s": ended_s - began_s,
        "recording": clock.names[track["recording"][best]],
        **{name: track[name][best] for name in ("time_s", "azimuth_deg", "latitude", "longitude")},
        "cell": int(track["cell"][best]),
        "first_cell": int(track["first_cell"].min()),
        "last_cell": int(track["last_cell"].max()),
        "start_range_m": track["range_m"][0],
        "end_range_m": track["range_m"][-1],
        "scr_db": float(np.median(measured_db)) if len(measured_db) else None,
        "plots": len(plots),
    }
    return _without_nan(row)


def _without_nan(row: Row) -> Row:
    return {name: None if isinstance(value, float) and np.isnan(value) else value for name, value in row.items()}
