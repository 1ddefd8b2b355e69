from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from clutterlib.storage.scan_folder import PLOTS
from clutterlib.tracking.compare.comparing import compare_scans
from clutterlib.tracking.compare.matching import TRACK_ROW, Matcher
from tests.tracking.made_scans import Thing, failed, made_scan, recording

BUOY = Thing(30)
PIER = Thing(8, half_width=3)
BOAT = Thing(10, rate_mps=3.0)  # it leaves the pier, and passes the buoy half way
SHIP = Thing(34, range(30, 90), -1.0, half_width=5)  # it covers the buoy for all of its track


def part(thing, looks, **changes):
    cell = thing.cell + (thing.range_m(looks.start) - thing.range_m(thing.looks.start)) / 7.5
    return replace(thing, cell=cell, looks=looks, **changes)


def changes(tmp_path, before, after, first=None, second=None, **options):
    """The numbers of the contacts lost and gained, which the other order must give too; and the comparison."""
    made_scan(tmp_path / "before", before, first, site=None)
    made_scan(tmp_path / "after", after, second, site=None, **options)
    comparison = compare_scans(tmp_path / "before", tmp_path / "after")
    backwards = compare_scans(tmp_path / "after", tmp_path / "before")
    assert (backwards.second, backwards.first) == (comparison.first, comparison.second)
    lost, gained = (sorted(fates.missed["contact"].to_pylist()) for fates in (comparison.first, comparison.second))
    return lost, gained, comparison


@pytest.mark.parametrize(
    ("before", "after", "lost", "gained"),
    [
        pytest.param([BUOY, PIER, BOAT], [BOAT, BUOY, PIER], [], [], id="other numbers"),
        pytest.param([BUOY, PIER], [PIER, Thing(90)], [1], [2], id="one for another"),
        pytest.param([BUOY], [Thing(31)], [], [], id="a cell away"),
        pytest.param([BUOY, Thing(32, half_width=1)], [replace(BUOY, half_width=1)], [2], [], id="two cells away"),
        pytest.param([BOAT], [part(BOAT, range(40)), part(BOAT, range(55, 100))], [], [], id="split in time"),
        pytest.param([SHIP], [replace(SHIP, cell=cell, half_width=1) for cell in (30, 38)], [], [], id="in range"),
        pytest.param([BOAT], [part(BOAT, range(70, 74))], [], [], id="shortened"),
        pytest.param([part(BUOY, range(55))], [part(BUOY, range(40, 100))], [], [], id="overlapping at their ends"),
        pytest.param([part(BUOY, range(40))], [part(BUOY, range(60, 100))], [1], [1], id="at another time"),
        pytest.param([BOAT], [replace(BOAT, stated_rate_mps=19.0)], [], [], id="aliased"),
        pytest.param([BUOY], [BOAT], [1], [1], id="a boat is not the buoy"),
        pytest.param([BUOY], [part(BOAT, range(46, 53))], [1], [1], id="nor is a glimpse of it there"),
        pytest.param([BUOY], [Thing(27, rate_mps=0.5)], [1], [1], id="nor one that drifts past"),
        pytest.param([BUOY], [replace(BOAT, has_range=False)], [1], [1], id="nor one with no rate"),
        pytest.param([BUOY, SHIP], [SHIP], [1], [], id="nor a ship that covers it"),
        pytest.param([], [BUOY], [], [1], id="from none"),
        pytest.param([], [], [], [], id="none in either"),
        pytest.param([replace(BUOY, expected_false=0.3)], [], [], [], id="never found"),
    ],
)
def test_contacts_are_matched_by_their_tracks(tmp_path, before, after, lost, gained):
    assert changes(tmp_path, before, after)[:2] == (lost, gained)


def test_the_same_cells_of_another_recording_are_another_object(tmp_path):
    rows = [recording("a.npy"), recording("b.npy")]
    across = Thing(60, range(50, 150), recordings=("a.npy", "b.npy"))
    after = [replace(BUOY, recordings=("b.npy",)), replace(across, looks=range(110, 140))]
    assert changes(tmp_path, [BUOY, across], after, rows, rows)[:2] == ([1], [1])


def test_a_contact_that_is_only_doubtful_in_the_other_scan_is_listed_with_both_figures(clutter):
    made_scan("old", [BUOY, PIER, BOAT], start=None)
    made_scan("new", [PIER, replace(BUOY, expected_false=0.3), Thing(150, range(50, 90), -15.0)], start=None)
    assert clutter("compare", "old", "new") == (
        0,
        """\
Contacts: 2 lost, 1 gained and 1 kept, in 1 recording.
Lost: found in old, and absent or doubtful in new
 contact  motion    cell    range       time  rate  expected  in the
                                m          s   m/s     false   other
       1  floating    30      525  0.0-102.4  +0.0     1e-05     0.3
       3  moving      30  375-679  0.0-102.4  +3.0     1e-05  absent
Gained: found in new, and absent or doubtful in old
 contact  motion  cell     range       time   rate  expected  in the
                               m          s    m/s     false   other
       3  moving   109  1425-826  51.2-92.2  -15.0     1e-05  absent
""",
        "",
    )


def test_what_only_one_scan_has_results_of_is_not_lost(clutter):
    names = ["a.npy", "only.npy", "failed.npy", "changed.npy"]
    made_scan("old", [replace(BUOY, recordings=(name,)) for name in names])
    rows = [recording("a.npy"), failed("failed.npy"), recording("changed.npy", pulses=99_000), recording("new.npy")]
    made_scan("new", [BUOY, replace(BOAT, recordings=("new.npy",))], rows)
    assert clutter("compare", "old", "new")[1].splitlines() == [
        "Contacts: 0 lost, 0 gained and 1 kept, in 1 recording.",
        "Not compared:",
        " 1 recording that only old holds",
        " 3 contacts found in old, in recordings, cells or times that new didn't score",
        " 1 recording that only new holds",
        " 1 recording that failed in new",
        " 1 contact found in new, in recordings, cells or times that old didn't score",
        " 1 recording with the same name and other samples",
    ]


def stretch(pol, first_cell):
    return {"pol": pol, "first_cell": first_cell, "last_cell": first_cell + 5, "start_s": 0, "end_s": 103}


@pytest.mark.parametrize(
    ("trial", "lost"),
    [
        ({"first_cell": 20, "last_cell": 40}, [1]),
        ({"last_window": 240}, [2]),
        ({"first_window": 320}, [1]),
        ({"unscored_windows": 1, "unscored_stretches": [stretch(None, 28)]}, [2]),
        (
            {
                "pols": ["HH", "VV"],
                "unscored_windows": 1,
                "unscored_stretches": [stretch("HH", 28), stretch("HH", 90), stretch("VV", 90)],
            },
            [1],
        ),
    ],
)
def test_only_what_the_other_scan_scored_can_be_lost(tmp_path, trial, lost):
    *listed, comparison = changes(tmp_path, [BUOY, Thing(90, range(25))], [], second=[recording("a.npy", **trial)])
    assert (listed, comparison.first.unscored) == ([lost, []], 1)


def test_a_long_contact_is_lost_if_it_is_missing_from_a_whole_recording(tmp_path):
    pier = replace(PIER, looks=range(400), recordings=tuple(f"{name}.npy" for name in "abcd"))
    assert changes(tmp_path, [pier], [])[:2] == ([1], [])


def test_a_larger_archive_does_not_make_a_contact_doubtful(tmp_path):
    faint = replace(BUOY, expected_false=0.005)
    rows = [recording(f"{name}.npy") for name in "abcd"]
    *listed, comparison = changes(tmp_path, [faint], [faint], second=rows)
    assert (listed, comparison.first.kept) == ([[], []], 1)


def test_a_recording_is_known_by_its_path_and_else_by_its_name(tmp_path):
    first = [recording("a.npy"), recording("b/a.npy"), recording("moved.npy")]
    second = [recording("a.npy", path="/in/b/a.npy"), recording("moved.npy", path="/elsewhere/moved.npy")]
    moved = replace(BOAT, recordings=("moved.npy",))
    before = [PIER, replace(BUOY, recordings=("b/a.npy",)), moved]
    *listed, comparison = changes(tmp_path, before, [BUOY, moved], first, second)
    assert (listed, comparison.first.kept, comparison.pairing.only_in) == ([[], []], 2, (1, 0))


def test_another_ping_rate_and_record_length_change_nothing(tmp_path):
    other = recording("a.npy", prf_hz=100.0, hop_s=1.28, window_s=5.12, cells=99, last_cell=98)
    before = [Thing(121, range(60, 70)), Thing(61, range(60, 70))]
    assert changes(tmp_path, before, [Thing(60, range(60, 70))], second=[other], step_s=10.24)[:2] == ([2], [])


def test_scans_with_nothing_to_compare_are_refused(clutter):
    made_scan("old", [BUOY])
    made_scan("other", [replace(BUOY, recordings=("b.npy",))])
    assert clutter("compare", "old", "other")[::2] == (
        2,
        "error: old and other: no recording has results in both. Give two scans of the same files.\n",
    )
    Path("other/contacts.parquet").unlink()
    status, said, errors = clutter("compare", "old", "other")
    assert (status, said, "other: its contacts are not linked yet" in errors) == (2, "", True)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_meetings_that_trying_every_pair_does(seed):
    rng = np.random.default_rng(seed)
    sides = np.zeros((2, 120), TRACK_ROW)
    sides["contact"] = np.repeat(np.arange(1, 13), 10)
    sides["time_s"] = np.tile(np.arange(10), 12) + np.repeat(rng.integers(8, size=(2, 12)), 10, axis=1)
    sides["step_s"] = 1
    sides["cell"] = rng.integers(20, size=sides.shape)
    sides["first_cell"] = sides["cell"] - rng.integers(5, size=sides.shape)
    sides["last_cell"] = sides["cell"] + rng.integers(5, size=sides.shape)
    expected = {}
    for one, other in product(*sides):
        holds = any(a["first_cell"] <= b["cell"] <= a["last_cell"] for a, b in ((one, other), (other, one)))
        if one["time_s"] == other["time_s"] and (holds or abs(one["cell"] - other["cell"]) <= 1):
            pair = (one["contact"], other["contact"])
            expected[pair] = expected.get(pair, 0) + 1
    matcher = Matcher()
    matcher.add(0, *sides)
    assert {pair: meeting.looks for pair, meeting in matcher.meetings.items()} == expected


def test_tracks_whose_rows_lie_half_a_step_apart_meet_in_every_look():
    sides = np.zeros((2, 20), TRACK_ROW)
    sides["contact"] = 1
    sides["step_s"] = 1
    sides["time_s"] = 0.1 * np.add.outer([3, 8], np.arange(0, 200, 10))  # every tenth ping, from the track's own first
    matcher = Matcher()
    matcher.add(0, *sides)
    assert (matcher.meetings[1, 1].looks, list(matcher.matches())) == (19, [(1, 1)])


def test_a_recording_that_was_never_given_plots_loses_nothing(tmp_path):
    things = [BUOY, replace(BUOY, recordings=("b.npy",))]
    made_scan(tmp_path / "before", things)
    made_scan(tmp_path / "after", things[:1], [recording("a.npy"), recording("b.npy")]).file(PLOTS, "b.npy").unlink()
    comparison = compare_scans(tmp_path / "before", tmp_path / "after")
    assert (len(comparison.first.missed), comparison.first.unscored, comparison.pairing.failed_in) == (0, 1, (0, 1))
