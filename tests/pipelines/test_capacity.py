import pytest

from clutterlib.pipelines.capacity import Node, share_out

MIXED = [(16, 0), (2, 1), (32, 2)]


@pytest.mark.parametrize(
    ("live", "addable", "caps", "expected"),
    [
        ([(0, 0), (8, 0), (4, 0)], [], {}, (12, 12, 0)),
        ([(0, 0), (8, 0), (4, 0)], [], {"workers": 5, "gpus": 2}, (5, 5, 0)),
        (MIXED, [], {}, (10, 10, 0.25)),
        (MIXED, [], {"gpus": 1}, (4, 4, 0.25)),
        (MIXED, [], {"gpus": 0}, (50, 50, 0)),
        ([(8, 0.2)], [], {}, (8, 8, 0)),
        ([(0, 1), (8, 0)], [], {}, (8, 8, 0)),
        ([(8, 0)], [(4, 1), (4, 1)], {}, (0, 8, 0.25)),
    ],
)
def test_a_scans_room_now_and_at_most(live, addable, caps, expected):
    assert share_out([Node(*node) for node in live], [Node(*node) for node in addable], **caps) == expected
