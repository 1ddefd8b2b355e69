"""Contacts across the files of an archive."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import clutterlib
from benchmarks.other_sea import CARRIER, echo_at, sea, surge
from clutterlib.errors import UsageError
from clutterlib.sensors.site import Hints, Site
from clutterlib.storage.scan_folder import CONTACTS, LINKED, PLOTS, TRACKS, ScanFolder
from clutterlib.tracking.chains import LONGEST_CHAIN_S, chains_of

SITE = {"prf": 1000, "carrier": CARRIER, "range": {"first_m": 0, "step_m": 7.5}, "azimuth_deg": 90}
NAMED = {"start_from_name": "%Y%m%d-%H%M%S"}
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def scene():
    iq, t = sea(1, 24, 24)
    return (iq + echo_at(30 + surge(t, 0.4, 6), 0, 24) + echo_at(165 - 4 * t, 5, 24)).astype(np.complex64)


@pytest.fixture
def cut(scene, tmp_path, scan):
    def run(names, parts=None, pfa=1e-3, **site):
        (folder := tmp_path / "cut").mkdir(exist_ok=True)
        for name, part in zip(names, np.split(scene, 3) if parts is None else parts, strict=False):
            if not (folder / f"{name}.npy").exists():
                np.save(folder / f"{name}.npy", part)
        assert scan(folder, hints=Hints(prf=1000, carrier=CARRIER, site=Site(**SITE | site)), pfa=pfa).exit_status == 0
        contacts = pd.read_parquet(tmp_path / "out" / CONTACTS)
        return contacts[contacts.expected_false < 0.01].sort_values(["first_recording", "start_range_m"])

    return run


def at(*seconds):
    return [f"20270102-1200{second:02}" for second in seconds]


def test_objects_that_cross_files_are_one_contact_each(cut, tmp_path):
    contacts = cut(at(0, 8, 16), **NAMED)
    assert list(contacts.motion) == ["floating", "moving"]
    assert list(contacts.range_rate_mps) == pytest.approx([0, -4], abs=0.1)
    assert set(contacts.last_recording) == {"20270102-120016.npy"}
    assert list(contacts.duration_s) == pytest.approx([24, 24], abs=2.5)
    tracks = pd.read_parquet(tmp_path / "out" / TRACKS)
    boat = tracks[tracks.contact == contacts.contact.iloc[1]]
    assert (boat.range_m - 165 + 4 * (boat.utc - NOON).dt.total_seconds()).abs().max() < 4
    assert boat.time_s.between(0, 8).all()


def test_files_that_overlap_keep_their_own_times(cut, scene, tmp_path):
    contacts = cut(at(0, 6, 12, 18), [scene[start : start + 8000] for start in range(0, 18_001, 6000)], **NAMED)
    assert list(contacts.range_rate_mps) == pytest.approx([0, -4], abs=0.1)
    assert list(contacts.duration_s) == pytest.approx([24, 24], abs=2.5)
    tracks = pd.read_parquet(tmp_path / "out" / TRACKS)
    stated_s = tracks.recording.str[-6:-4].astype(int) + tracks.time_s
    assert list((tracks.utc - NOON).dt.total_seconds()) == pytest.approx(list(stated_s))


def test_files_without_times_are_joined_only_where_their_samples_run_on(cut, scene):
    first, second, third = np.split(scene, 3)
    contacts = cut(["part9", "part10", "part11", "part12"], [first, second, first, third])
    spans = contacts[contacts.motion == "floating"][["first_recording", "last_recording"]].to_numpy().tolist()
    assert spans == [["part11.npy"] * 2, ["part12.npy"] * 2, ["part9.npy", "part10.npy"]]


def test_only_a_new_chain_is_linked_and_a_new_rate_or_position_scores_nothing(cut, scan, tmp_path):
    before = cut(at(0, 8), **NAMED)
    later = cut([*at(0, 8), "20270102-130000"], **NAMED)
    assert (scan.steps, len(later)) == (["all_stages", "link"], 4)
    assert list(later.expected_false[:2]) == list(before.expected_false)
    assert list(later.expected_false_in_archive[:2]) == pytest.approx(list(1.5 * before.expected_false), rel=0.01)
    assert cut([], pfa=1e-2, **NAMED).equals(later)
    assert scan.steps == ["decide_again"] * 3
    placed = cut([], pfa=1e-2, position={"latitude": 0, "longitude": 0}, **NAMED)
    assert (scan.steps, later.longitude.isna().all(), (placed.longitude > 0).all()) == (["link"] * 2, True, True)
    assert len(list((tmp_path / "out" / LINKED).iterdir())) == 2


def test_lost_plots_links_or_contacts_are_made_again_without_scoring(cut, scan, tmp_path):
    whole = cut(at(0, 8, 16), **NAMED)
    out = tmp_path / "out"
    for lost in (out / CONTACTS, out / TRACKS, next((out / LINKED).iterdir()), next((out / PLOTS).iterdir())):
        lost.unlink()
        assert cut([], **NAMED).equals(whole)
        assert (lost.exists(), "all_stages" in scan.steps) == (True, False)


def test_a_scan_that_stops_leaves_no_contacts_that_lack_its_recordings(cut, tmp_path, monkeypatch):
    cut(at(0, 8), **NAMED)
    with monkeypatch.context() as patch:
        patch.setattr("clutterlib.pipelines.scan.archive_scan.link_chains", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cut(at(0, 8, 16), **NAMED)
    assert ScanFolder(tmp_path / "out").contacts() is None
    assert cut([], **NAMED).duration_s.min() > 21


def test_a_users_own_file_in_a_released_folder_is_not_overwritten(scan, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "scan.json").write_text('{"format": "clutterlib scan", "format_version": 1}')
    (out / CONTACTS).write_text("mine")
    with pytest.raises(UsageError, match=CONTACTS):
        scan()
    assert (out / CONTACTS).read_text() == "mine"


def test_the_library_gives_a_files_contacts(cut, scene, tmp_path):
    cut(["whole"], [scene])
    (site := tmp_path / "site.yaml").write_text(Site(**SITE).model_dump_json(exclude_none=True))
    result = clutterlib.scan(clutterlib.open(tmp_path / "cut" / "whole.npy", radar=site))
    for table, file in ((result.contacts, CONTACTS), (result.tracks, TRACKS)):
        pd.testing.assert_frame_equal(table.to_pandas(), pd.read_parquet(tmp_path / "out" / file), rtol=1e-3)


@pytest.fixture(scope="module")
def row(scene):
    return clutterlib.scan(clutterlib.from_array(scene[:2000], prf=1000)).summary | {"pulses": 60_000, "edges": None}


@pytest.mark.parametrize(
    ("change", "pause_s", "chains"),
    [
        ({}, 0, 1),
        ({}, -1, 1),
        ({}, 50, 1),
        ({"recording": "2027/01/03/a.npy"}, 0, 1),
        ({}, -30, 2),
        ({}, 90, 2),
        ({"azimuth_deg": 20.0}, 0, 2),
        ({"cell_m": 15.0}, 0, 2),
        ({"recording": "north/b.npy"}, 0, 2),
    ],
)
def test_a_chain_is_of_one_radar_and_beam_without_a_long_pause(row, change, pause_s, chains):
    first = row | {"recording": "2027/01/02/a.npy", "start_utc": NOON, "azimuth_deg": 10.0}
    second = first | {"recording": "2027/01/02/b.npy", "start_utc": NOON + timedelta(seconds=60 + pause_s)} | change
    assert len(chains_of([second, first])) == chains


@pytest.mark.parametrize("between", ["/", "_"])
def test_radars_that_record_at_once_keep_their_own_chains_of_a_day_at_most(row, between):
    rows = [
        row | {"recording": f"radar{radar}{between}{minute:05}.npy", "start_utc": NOON + timedelta(minutes=minute)}
        for radar in (1, 2)
        for minute in range(1500)
    ]
    chains = chains_of(rows)
    assert [len(chain.rows) for chain in chains] == [LONGEST_CHAIN_S / 60] * 2 + [60] * 2
    assert all(len({row["recording"][:6] for row in chain.rows}) == 1 for chain in chains)
