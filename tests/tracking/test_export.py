"""Each format is read back by an outside library."""

import json
import subprocess
import sys
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import duckdb
import geopandas
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pynmeagps
import pytest

from clutterlib.storage.locations import locate
from clutterlib.storage.schemas import CONTACTS
from clutterlib.tracking.export import geojson, shapes
from clutterlib.tracking.export.exporting import FORMATS
from tests.tracking.made_scans import (
    HALIFAX,
    START,
    STEP_S,
    Thing,
    failed,
    farthest_m,
    made_scan,
    position_at,
    recording,
)

BUOY = Thing(30)
BOAT = Thing(5, range(20, 140), 3.0, expected_false=1e-8, recordings=("a.npy", "b.npy"))
SPIKE = Thing(80, range(40, 44), expected_false=0.2)
FAST_BOAT = Thing(150, range(50, 90), -15.0)
THINGS = [BUOY, BOAT, SPIKE, FAST_BOAT]
# Each hemisphere; then tracks across the equator and the prime meridian, and across the antimeridian.
SITES = [HALIFAX, (-33.9, 151.2), (0.001, -0.006), (-16.8, 179.994)]
READ_MAP = {".geojson": geopandas.read_file, ".parquet": geopandas.read_parquet}


def sentences_in(file):
    """pynmeagps checks each checksum."""
    with Path(file).open("rb") as stream:
        read = list(pynmeagps.NMEAReader(stream, quitonerror=pynmeagps.ERR_RAISE))
    assert b"".join(raw for raw, _ in read) == Path(file).read_bytes()
    assert all(len(raw) <= 82 and raw.endswith(b"\r\n") and message.msgID == "TLL" for raw, message in read)
    return [message for _, message in read]


def signed(message):
    return (
        abs(message.targetlon) * (-1 if message.targetlonEW == "W" else 1),
        abs(message.targetlat) * (-1 if message.targetlatNS == "S" else 1),
    )


def by_name(messages):
    tracks = defaultdict(list)
    for message in messages:
        tracks[message.targetname].append(message)
    return tracks


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("suffix", READ_MAP)
def test_a_map_has_a_point_or_a_line_for_each_contact(clutter, monkeypatch, suffix, site):
    monkeypatch.setattr(shapes, "BATCH_CONTACTS", 3)
    made_scan("scan", THINGS, site=site)
    status, said, _ = clutter("export", "scan", "--out", f"new/map{suffix}")
    assert (status, said) == (0, f"new/map{suffix}: 3 contacts found, and 1 doubtful.\n")
    frame = READ_MAP[suffix](f"new/map{suffix}")
    assert frame.crs.equals("EPSG:4326", ignore_axis_order=True)
    assert list(frame.columns) == [*CONTACTS.names, "geometry"]
    assert list(frame["contact"]) == [1, 2, 3, 4]
    assert list(frame.geom_type) == ["Point", "LineString", "Point", "LineString"]
    assert not frame.has_z.any()
    assert frame["start_utc"][0] == START
    for thing, shape in zip(THINGS, frame.geometry, strict=True):
        vertices = list(shape.coords) * (1 if thing.rate_mps else len(thing.looks))
        assert farthest_m(vertices, thing, site) < 0.02
        assert shape.length < 0.01  # degrees: none goes round the world


def test_geoparquet_states_its_geometry_to_other_readers(clutter):
    made_scan("scan", THINGS)
    clutter("export", "scan", "--out", "map.parquet")
    ((geo,),) = duckdb.sql("select value from parquet_kv_metadata('map.parquet') where key = 'geo'").fetchall()
    assert json.loads(geo)["columns"] == {"geometry": {"encoding": "WKB", "geometry_types": ["LineString", "Point"]}}
    assert duckdb.sql("select contact from 'map.parquet' where motion = 'moving'").fetchall() == [(2,), (4,)]
    assert pq.read_table("map.parquet", columns=CONTACTS.names).schema.equals(CONTACTS)


def test_geojson_is_strict_json_and_a_boat_seen_once_is_a_point(clutter):
    made_scan("scan", [Thing(9, range(1), 5.0, stated_rate_mps=np.nan, recordings=('é "\n.npy',))])
    clutter("export", "scan", "--out", "map.GeoJSON")
    (feature,) = json.loads(Path("map.GeoJSON").read_bytes(), parse_constant=pytest.fail)["features"]
    assert feature["geometry"]["type"] == "Point"
    assert (feature["properties"]["range_rate_mps"], feature["properties"]["recording"]) == (None, 'é "\n.npy')


def test_csv_holds_the_table_and_no_formula(clutter):
    names = ["=1+1.npy", "-2.npy", " @x.npy", "\tb.npy", 'a,"b"\n.npy', "é-1.npy"]
    folder = made_scan("scan", [Thing(5, rate_mps=-0.1, recordings=(name,)) for name in names])
    assert clutter("export", "scan", "--out", "list.csv")[0] == 0
    frame = pd.read_csv("list.csv", parse_dates=["start_utc"])
    stored = folder.contacts().to_pandas()
    for column in ("recording", "first_recording", "last_recording"):
        assert list(frame[column]) == [f"'{name}" for name in names[:4]] + names[4:]
    for column in ("contact", "latitude", "longitude", "range_rate_mps", "expected_false"):
        assert list(frame[column]) == pytest.approx(list(stored[column]), rel=1e-12)
    assert list(frame["start_utc"]) == list(stored["start_utc"])


@pytest.mark.parametrize("site", SITES)
def test_tll_follows_each_track_in_time_and_ends_it(clutter, site):
    made_scan("scan", THINGS, site=site)
    assert clutter("export", "scan", "--out", "log.nmea")[0] == 0
    messages = sentences_in("log.nmea")
    tracks = by_name(messages)
    for number, thing in enumerate(THINGS, 1):
        *track, end = tracks[f"contact {number}"]
        assert {(one.targetnum, one.status) for one in track} == {(number, "Q" if thing is SPIKE else "T")}
        assert (end.targetnum, end.status, signed(end)) == (number, "L", signed(track[-1]))
        assert farthest_m(map(signed, track), thing, site) < 0.15
    looks = sorted(look for thing in THINGS for look in (*thing.looks, thing.looks[-1]))
    times = [(START + timedelta(seconds=round((look + 0.5) * STEP_S, 2))).time() for look in looks]
    assert [message.time for message in messages] == times  # through midnight


def test_minutes_that_round_up_carry_into_the_degrees(clutter):
    reached = position_at(HALIFAX, BUOY.range_m(0))
    site = (HALIFAX[0] + 45 - 1e-8 - reached["latitude"], HALIFAX[1])
    for _ in range(3):
        reached = position_at(site, BUOY.range_m(0))
        site = (site[0] + 45 - 1e-8 - reached["latitude"], site[1] - 64 + 1e-8 - reached["longitude"])
    made_scan("scan", [BUOY], site=site)
    clutter("export", "scan", "--out", "log.nmea")
    assert Path("log.nmea").read_text().startswith("$RATLL,01,4500.0000,N,06400.0000,W,contact 1,235900.51,T,*")


@pytest.mark.parametrize(("looks", "highest"), [(3, 99), (60, 149)])
def test_no_two_contacts_hold_one_target_number_at_once(clutter, looks, highest):
    made_scan("scan", [Thing(index % 7, range(index // 10, index // 10 + looks)) for index in range(150)])
    clutter("export", "scan", "--out", "log.nmea")
    holders = {}
    messages = sentences_in("log.nmea")
    for message in messages:
        assert holders.setdefault(message.targetnum, message.targetname) == message.targetname
        if message.status == "L":
            del holders[message.targetnum]
    assert not holders
    assert len({(message.targetname, message.targetnum) for message in messages}) == 150
    assert max(message.targetnum for message in messages) == highest


def test_with_no_start_time_tll_states_none_and_goes_recording_by_recording(clutter):
    things = [Thing(5, range(1, 3), recordings=(name,)) for name in ("a,*.npy", "a,*.npy", "b.npy")]
    made_scan("scan", things, start=None)
    clutter("export", "scan", "--out", "log.nmea")
    messages = sentences_in("log.nmea")
    assert {message.time for message in messages} == {""}
    assert " ".join(f"{one.targetnum}{one.status}" for one in messages) == "1T 2T 1T 2T 1L 2L 3T 3T 3L"


def count_in(file):
    readers = READ_MAP | {".csv": pd.read_csv, ".nmea": lambda file: by_name(sentences_in(file))}
    return len(readers[Path(file).suffix](file))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_limit_counts_the_archive_and_may_leave_a_valid_empty_file(clutter, suffix):
    made_scan("scan", THINGS, [recording("a.npy"), recording("b.npy"), failed("c.npy")])
    for limit, count in (("0.4", 4), ("0.3", 3), ("0", 0), ("1e-6", 1)):  # each replaces the export before it
        status, said, _ = clutter("export", "scan", "--out", f"out{suffix}", "--max-expected-false", limit)
        assert (status, count_in(f"out{suffix}")) == (0, count)
        assert (f"Left out: {4 - count} over" in said) == (count < 4)
        assert "1 of 3 recordings failed" in said


@pytest.mark.parametrize("suffix", FORMATS)
def test_contacts_with_no_position_are_counted_or_the_remedy_is_named(clutter, suffix):
    blind = Thing(3, rate_mps=1.0, has_range=False)
    made_scan("some", [blind, FAST_BOAT])
    made_scan("unplaced", [BUOY], site=None)
    made_scan("blind", [blind])
    made_scan("empty", [], site=None)
    (_, some, _), (status, _, unplaced), (_, _, no_range), _ = (
        clutter("export", name, "--out", f"{name}{suffix}") for name in ("some", "unplaced", "blind", "empty")
    )
    assert count_in(f"empty{suffix}") == 0
    if suffix == ".csv":
        assert [count_in(f"{name}.csv") for name in ("some", "unplaced", "blind")] == [2, 1, 1]
        return
    assert (count_in(f"some{suffix}"), "Left out: 1 with no range or azimuth" in some) == (1, True)
    assert (status, Path(f"unplaced{suffix}").exists()) == (2, False)
    assert "Add `position: {latitude: 44.6, longitude: -63.4}` to the site file" in unplaced
    assert "scores nothing" in unplaced
    assert "Add `range` and `azimuth_deg` to the site file" in no_range
    assert "scores nothing" not in no_range


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("scan --out scan/contacts.parquet", "belongs to the scan"),
        ("scan --out scan/events/../tracks.parquet", "belongs to the scan"),
        ("scan --out other/events/new.parquet", "belongs to the scan"),
        ("scan --out link/new.csv", "belongs to the scan"),
        *((f"scan --out mine{suffix}", "not this command's to overwrite") for suffix in FORMATS),
        ("scan --out copy.parquet", "not this command's to overwrite"),
        ("scan --out folder.csv", "not this command's to overwrite"),
        ("scan --out mine.csv/out.csv", "mine.csv/out.csv: not written"),
        ("scan --out out.kml", ".geojson, .parquet, .csv, .nmea"),
        ("scan --out out.csv --max-expected-false nan", "out of range"),
        ("gone --out out.csv", "gone: not a folder"),
        ("folder.csv --out out.csv", "not a scan's folder"),
        ("other --out out.nmea", "tracks.parquet: missing or damaged"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(clutter, arguments, words):
    made_scan("scan", [SPIKE])
    made_scan("other", [SPIKE])
    Path("other/tracks.parquet").write_bytes(b"PAR1")
    Path("link").symlink_to("scan/recordings")
    Path("folder.csv").mkdir()
    Path("copy.parquet").write_bytes(Path("scan/contacts.parquet").read_bytes())
    for suffix in FORMATS:
        Path(f"mine{suffix}").write_text("$RATLL,01,5603.370,N,01859.976,E,ALPHA,015200.36,T,*75\r\n")
    before = contents()
    status, _, errors = clutter("export", *arguments.split())
    (line,) = errors.splitlines()
    assert (status, contents()) == (2, before)
    assert words in line


def test_a_write_that_fails_leaves_the_earlier_export(clutter, monkeypatch):
    made_scan("scan", THINGS)
    clutter("export", "scan", "--out", "scan/map.geojson")
    before = contents()

    def fill_the_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(geojson, "to_json", fill_the_disk)
    status, _, errors = clutter("export", "scan", "--out", "scan/map.geojson")
    assert (status, "No space left" in errors, contents()) == (2, True, before)


def test_a_bucket_gives_the_same_files(clutter, bucket):
    made_scan("scan", THINGS)
    made_scan(f"{bucket}/scan", THINGS)
    for suffix in FORMATS:
        clutter("export", "scan", "--out", f"out{suffix}")
        for _ in range(2):
            assert clutter("export", f"{bucket}/scan", "--out", f"{bucket}/out{suffix}")[0] == 0
        assert locate(f"{bucket}/out{suffix}").read_bytes() == Path(f"out{suffix}").read_bytes()
    assert "belongs to the scan" in clutter("export", "scan", "--out", f"{bucket}/scan/tracks.parquet")[2]
    assert "0 lost, 0 gained and 3 kept" in clutter("compare", "scan", f"{bucket}/scan")[1]


def test_export_and_compare_load_neither_torch_nor_ray(tmp_path):
    made_scan(tmp_path / "scan", [BUOY])
    code = """
import sys
from clutterlib.cli.commands import app
app(["export", "scan", "--out", "log.nmea"], standalone_mode=False)
app(["compare", "scan", "scan"], standalone_mode=False)
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"torch", "ray"} & set(done.stdout.split())
