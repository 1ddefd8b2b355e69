"""Scan folders whose contacts and tracks are given, not found. Positions come from geographiclib."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from geographiclib.geodesic import Geodesic

from clutterlib.storage import schemas
from clutterlib.storage.locations import locate, publish
from clutterlib.storage.scan_folder import COMMITS, CONTACTS, FORMAT, MANIFEST, PLOTS, TRACKS, ScanFolder, write_table

START = datetime(2024, 5, 1, 23, 59, tzinfo=UTC)
STEP_S = 1.024
FIRST_M = 300.0
CELL_M = 7.5
AZIMUTH_DEG = 100.0
HALIFAX = (44.6, -63.4)


@dataclass(frozen=True)
class Thing:
    """An object at `cell` when it appears. Its looks count on from one of `recordings` into the next."""

    cell: float
    looks: range = range(100)
    rate_mps: float = 0.0
    expected_false: float = 1e-5
    recordings: tuple[str, ...] = ("a.npy",)
    half_width: int = 0
    has_range: bool = True
    stated_rate_mps: float | None = None

    def range_m(self, look):
        return FIRST_M + CELL_M * self.cell + self.rate_mps * STEP_S * (look - self.looks.start)


def recording(name, **changes):
    """The row of 100 looks at 200 cells."""
    return {
        **{"recording": name, "path": f"/in/{name}", "status": "ok", "kind": "radar", "assumed": [], "pols": [None]},
        **{"cells": 200, "first_cell": 0, "last_cell": 199, "pulses": 102_400, "prf_hz": 1000.0},
        **{"first_window": 0, "last_window": 796, "window_s": 0.512, "hop_s": 0.128, "windows": 159_400},
        **{"unscored_windows": 0, "files": [{"bytes": 1000}]},
        **changes,
    }


def failed(name):
    return {"recording": name, "path": f"/in/{name}", "status": "failed", "error": f"{name}: empty.", "windows": 0}


@cache
def position_at(site, range_m):
    reached = Geodesic.WGS84.Direct(*site, AZIMUTH_DEG, range_m)
    return {"latitude": reached["lat2"], "longitude": reached["lon2"]}


def track_of(number, thing, site, start, step_s):
    for look in thing.looks:
        range_m = thing.range_m(look)
        cell = round((range_m - FIRST_M) / CELL_M)
        rate_mps = thing.rate_mps if thing.stated_rate_mps is None else thing.stated_rate_mps
        yield {
            "contact": number,
            "recording": thing.recordings[look // 100],
            "time_s": (look % 100 + 0.5) * step_s,
            "step_s": step_s,
            "utc": start and start + timedelta(seconds=(look + 0.5) * step_s),
            "cell": cell,
            "first_cell": cell - thing.half_width,
            "last_cell": cell + thing.half_width,
            **({"range_m": range_m, "azimuth_deg": AZIMUTH_DEG, "range_rate_mps": rate_mps} if thing.has_range else {}),
            **(position_at(site, range_m) if site and thing.has_range else {}),
        }


def contact_of(thing, track, archive_factor):
    first, best, last = track[0], track[len(track) // 2], track[-1]
    half_s = first["step_s"] / 2
    return best | {
        "motion": "moving" if thing.rate_mps else "floating",
        "expected_false": thing.expected_false,
        "expected_false_in_archive": thing.expected_false * archive_factor,
        "first_recording": first["recording"],
        "last_recording": last["recording"],
        "start_s": first["time_s"] - half_s,
        "end_s": last["time_s"] + half_s,
        "start_utc": first["utc"] and first["utc"] - timedelta(seconds=half_s),
        "duration_s": len(track) * first["step_s"],
        "start_range_m": first.get("range_m"),
        "end_range_m": last.get("range_m"),
        "length_m": CELL_M * (2 * thing.half_width + 1) if thing.has_range else None,
    }


def made_scan(path, things, recordings=None, *, site=HALIFAX, start=START, step_s=STEP_S):
    """Things are numbered in the order given. Row groups are short, so that tracks run from one into the next."""
    folder = ScanFolder(locate(path))
    for part in (COMMITS, PLOTS):
        (folder.path / part).mkdir(parents=True)
    position = site and {"latitude": site[0], "longitude": site[1]}
    manifest = {"format": FORMAT, "format_version": 2, "position": position}
    publish(folder.path / MANIFEST, json.dumps(manifest).encode())
    names = sorted({name for thing in things for name in thing.recordings} or {"a.npy"})
    recordings = recordings or [recording(name) for name in names]
    for row in recordings:
        write_table(folder.file(COMMITS, row["recording"]), pa.Table.from_pylist([row], schemas.RECORDINGS))
        if row["status"] == "ok":
            write_table(folder.file(PLOTS, row["recording"]), schemas.PLOTS.empty_table())
    tracks = [list(track_of(number, thing, site, start, step_s)) for number, thing in enumerate(things, 1)]
    scanned = sum(row["status"] == "ok" for row in recordings)
    contacts = [contact_of(thing, track, scanned) for thing, track in zip(things, tracks, strict=True)]
    write_table(folder.path / CONTACTS, pa.Table.from_pylist(contacts, schemas.CONTACTS).sort_by("expected_false"))
    rows = pa.Table.from_pylist([row for track in tracks for row in track], schemas.TRACKS)
    with (folder.path / TRACKS).open("wb") as file:
        pq.write_table(rows, file, row_group_size=37)
    return folder


def metres_between(latitude, longitude, position):
    return Geodesic.WGS84.Inverse(latitude, longitude, position["latitude"], position["longitude"])["s12"]


def farthest_m(vertices, thing, site):
    """Of (longitude, latitude) for each look, from where the thing was."""
    truth = [position_at(site, thing.range_m(look)) for look in thing.looks]
    return np.max([metres_between(lat, lon, true) for (lon, lat), true in zip(vertices, truth, strict=True)])
