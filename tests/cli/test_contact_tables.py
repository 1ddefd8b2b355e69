"""The contacts that `clutter scan` and `clutter report` print."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from clutterlib.cli.contact_tables import show_contacts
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
       2  moving      89  1425-519  51.2-112.6  -15.0      22    < 1e-6
       1  floating    30       525   0.0-102.4   +0.0       8     3e-05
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
def test_a_folder_with_no_contacts_says_why(clutter, command):
    shutil.copytree(SCANS / "cells", "old")
    status, said, errors = clutter(*command.split())
    assert status == (0 if "report" in command else 2)
    assert "old: its contacts have not been linked" in (said + errors).splitlines()[0]
    assert "found" not in said + errors


def test_the_contacts_of_a_scan_that_has_not_ended_are_not_offered_as_whole(clutter):
    folder = made_scan("scan", [BUOY])
    folder.begin({"settings": {}})
    status, _, errors = clutter("export", "scan", "--out", "a.csv")
    assert (status, "still runs or was stopped" in errors, Path("a.csv").exists()) == (2, True, False)
