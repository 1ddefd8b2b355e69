"""The numbers of contacts that are linked again, and the order of their tracks."""

import numpy as np
import pyarrow as pa
import pytest

from clutterlib.storage import schemas
from clutterlib.tracking.archive import _merged
from clutterlib.tracking.numbering import Numbering
from tests.tracking.made_scans import START, STEP_S, Thing, track_of

NAMES = ("a.npy", "b.npy", "c.npy")


def thing(cell, first, stop, **facts):
    return Thing(cell, range(first, stop), recordings=NAMES, **facts)


def numbers_of(earlier, later, highest=0):
    rows = [row for number, one in earlier.items() for row in track_of(number, one, None, START, STEP_S)]
    pieces = [pa.Table.from_pylist(rows[first : first + 70], schemas.TRACKS) for first in range(0, len(rows), 70)]
    tracks = [list(track_of(0, one, None, START, STEP_S)) for one in later]
    return list(Numbering(pieces, highest).numbers(NAMES, pa.array(tracks, pa.list_(pa.struct(schemas.TRACKS)))))


@pytest.mark.parametrize(
    ("earlier", "later", "numbers"),
    [
        ({4: thing(20, 100, 200)}, [thing(60, 0, 300), thing(20, 0, 300)], [5, 4]),
        ({4: thing(20, 0, 100)}, [thing(20, 100, 200)], [5]),
        ({2: thing(20, 0, 100), 3: thing(21, 0, 100)}, [thing(21, 0, 200), thing(20, 0, 200)], [3, 2]),
        ({7: thing(20, 0, 100), 3: thing(20, 200, 300)}, [thing(20, 0, 300)], [3]),
        ({1: thing(20, 0, 300)}, [thing(20, 0, 80), thing(20, 120, 300)], [2, 1]),
        ({1: thing(20, 0, 100, rate_mps=5)}, [thing(80, 0, 100, rate_mps=-5)], [2]),
    ],
    ids=["extended", "later", "side by side", "joined", "split", "crossing"],
)
def test_a_number_follows_its_track(earlier, later, numbers):
    assert numbers_of(dict(sorted(earlier.items())), later) == numbers


def test_the_number_of_a_contact_that_was_dropped_is_not_given_again():
    assert numbers_of({}, [thing(20, 0, 100)], highest=9) == [10]


@pytest.mark.parametrize("seed", range(20))
def test_carried_and_new_tracks_are_merged_in_order(seed):
    rng = np.random.default_rng(seed)
    is_carried = rng.random(12) < seed / 19
    rows = pa.table({"contact": np.repeat(np.arange(12), 3), "row": np.arange(36)})
    carried = rows.filter(is_carried.repeat(3))
    pieces = [carried[first : first + 4] for first in range(0, len(carried) + 4, 4)]
    others = (rows[3 * number : 3 * number + 3] for number in np.flatnonzero(~is_carried))
    assert pa.concat_tables(_merged(pieces, others)) == rows
