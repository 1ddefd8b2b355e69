"""The contacts that `clutter scan` and `clutter report` print."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from clutterlib.cli.contact_tables import show_contacts
from clutterlib.storage.scan_folder import read_pieces
from tests.released.scan_inputs import SCANS
from tests.tracking.made_scans import Thing, failed, made_scan, recording

BUOY = Thing(30)
BOAT = Thing(150, range(50, 110), -15.0, expected_false=1e-8, recordings=("a.npy", "b.npy"), half_width=1)


@pytest.fixture
def shown(tmp_path, capsys):
    def show(*given, **options):
        folder = made_scan(tmp_path / "scan", *given, **options)
        show_contacts(folder.path, folder.recordings())
        return capsys.readouterr().out

    return show


def test_an_archives_contacts_stand_under_the_recording_in_which_they_begin(shown):
    things = [BUOY, BOAT, Thing(80, range(3), expected_false=0.007, recordings=("[b]\x1b.npy",))]
    assert (
        shown(things)
        == """\
2 contacts found in 3 recordings, and 1 doubtful (expected false over 0.01)
 contact  motion    cell     range        time   rate  length  expected
                                 m           s    m/s       m     false
 a.npy, from 2024-05-01 23:59:00 UTC
       1  floating    30       525   0.0-102.4   +0.0       8     3e-05
       2  moving      89  1425-519  51.2-112.6  -15.0      22    < 1e-6
 [b]\\x1b.npy, from 2024-05-01 23:59:00 UTC
       3  floating    80       900     0.0-3.1   +0.0       8     0.021
"""
    )


def test_what_is_not_known_has_no_column_and_pings_are_not_called_seconds(shown):
    row = recording("a.npy", kind="sonar", assumed=["prf_hz"])
    assert (
        shown([Thing(4, range(7, 10), has_range=False)], [row], start=None, step_s=1.0)
        == """\
1 contact found
 contact  motion    cell          when  expected
                                           false
       1  floating     4  pings 7 to 9     1e-05
"""
    )


def test_a_long_list_is_cut_short_and_fits_80_columns(shown):
    far = Thing(12_000, range(99, 100), -15.0, recordings=("x" * 50,), half_width=20)
    lines = shown([far] * 25 + [replace(far, expected_false=0.5)] * 8, step_s=860.0).splitlines()
    assert lines[0].startswith("25 contacts found, and 8 doubtful")
    assert (len(lines), lines[-1]) == (28, " and 10 more, in contacts.parquet")
    assert max(len(line) for line in lines if "xxx" not in line) <= 80


@pytest.mark.parametrize(
    ("recordings", "words"),
    [
        ([recording("a.npy")], "0 contacts found\n"),
        ([recording("a.npy"), failed("b.npy")], "0 contacts found in 1 of 2 recordings\n"),
        ([failed("b.npy")], "No recording has results, so there is no list of contacts.\n"),
    ],
)
def test_nothing_found_is_said_only_of_what_was_scanned(shown, recordings, words):
    assert shown([], recordings) == words


@pytest.mark.parametrize("command", ["report old", "export old --out a.csv", "compare old old"])
@pytest.mark.parametrize(("version", "words"), [(1, "an earlier release scanned it"), (2, "still runs or was stopped")])
def test_a_folder_with_no_contacts_says_why(clutter, command, version, words):
    shutil.copytree(SCANS / "cells", "old")
    manifest = Path("old/scan.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": version}))
    status, said, errors = clutter(*command.split())
    assert status == (0 if "report" in command else 2)
    assert words in (said + errors).splitlines()[0]
    assert "found" not in said + errors


@pytest.mark.parametrize("command", ["export scan --out a.nmea", "compare scan scan"])
def test_contacts_are_never_joined_to_the_tracks_of_a_later_scan(clutter, monkeypatch, command):
    made_scan("scan", [BUOY])

    def read_while_a_scan_commits(*given):
        Path("scan/contacts.parquet").unlink(missing_ok=True)
        return read_pieces(*given)

    monkeypatch.setattr("clutterlib.tracking.finished_scan.read_pieces", read_while_a_scan_commits)
    status, said, errors = clutter(*command.split())
    assert (status, said, "changed it while it was read" in errors, Path("a.nmea").exists()) == (2, "", True, False)
