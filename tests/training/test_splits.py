import numpy as np
import pytest

from clutterlib.sensors.tile import Windows
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part, Split, null_classes


def pulses_used(parts, windows, part):
    return {
        pulse
        for first in np.flatnonzero((parts == part).any(axis=0))
        for pulse in range(first * windows.hop, first * windows.hop + windows.length)
    }


@pytest.mark.parametrize("seed", range(20))
def test_parts_in_time_are_in_order_and_a_window_or_more_apart(seed):
    rng = np.random.default_rng(seed)
    windows, pulses = (
        Windows(*rng.integers(20, 300, 2).tolist(), rng.uniform(200, 3000)),
        int(rng.integers(9000, 20_000)),
    )
    split = Split("time", rng.uniform(0.1, 0.3), rng.uniform(0.1, 0.4), rng.choice([None, 0]))
    spans = split.spans_s(pulses / windows.prf, windows.length_s, tested_whole=False)
    parts = split.parts(np.zeros((3, windows.count(pulses))), windows, spans, rng)
    train, validation, test = (pulses_used(parts, windows, part) for part in (Part.TRAIN, Part.VALIDATION, Part.TEST))
    assert min(validation) - max(train) >= windows.length
    assert min(test) - max(validation) >= windows.length
    assert 0 <= min(test) - (1 - split.test) * pulses <= windows.hop
    assert (parts == parts[0]).all()


def test_the_papers_split_is_70_to_30_and_trains_on_nearly_every_test_pulse():
    windows, classes = Windows(512, 128, 1000.0), np.repeat([[TARGET], [CLUTTER], [NEITHER]], 1000, axis=1)
    parts = Split("paper").parts(classes, windows, {}, np.random.default_rng(0))
    assert (parts == Part.TEST).sum(axis=1).tolist() == [300, 300, 0]
    assert (parts == Part.TRAIN).sum(axis=1).tolist() == [700, 700, 0]
    train, test = (pulses_used(parts[:1], windows, part) for part in (Part.TRAIN, Part.TEST))
    assert len(test & train) > 0.97 * len(test)


@pytest.mark.parametrize(("names", "tested"), [("ab", "b"), ("jihgfedcba", "hij"), ("a", "")])
def test_the_last_recordings_by_name_are_held_out(names, tested):
    assert Split("recording").tested(list(names)) == set(tested)


def test_null_labels_are_fair_tosses_on_blocks_of_clutter():
    windows, classes = Windows(500, 250, 1000.0), np.zeros((101, 512), np.int8)
    classes[0] = TARGET
    tossed = null_classes(classes, windows, np.random.default_rng(0))
    assert (tossed[0] == NEITHER).all()
    blocks = tossed[1:].reshape(100, 32, 16)
    assert (blocks[..., :15] == blocks[..., :1]).all()
    assert (blocks[..., 15] == NEITHER).all()  # it lies across two
    assert blocks[..., 0].mean() == pytest.approx(0.5, abs=0.03)
