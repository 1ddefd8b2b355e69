import numpy as np
import pytest

from clutterlib.tracking.false_contacts import MEAN_EXCESS, TRACKS_A_LOOK, ClutterTracks, tempered
from clutterlib.tracking.linking import CONFIRMING


@pytest.mark.parametrize(("looks", "roughness"), [(2_000, 1.0), (300_000, 1.0), (300_000, 2.0)])
def test_clutter_gives_as_many_false_contacts_as_are_expected(looks, roughness):
    """A rough clutter forms more tracks, and better ones, than is believed before it is seen."""
    rng = np.random.default_rng(0)
    rarest = []
    for _ in range(200):
        count = rng.poisson(looks * TRACKS_A_LOOK * roughness) + 1
        merits = CONFIRMING + rng.exponential(MEAN_EXCESS * roughness, count)
        rarest.append(ClutterTracks(merits, looks).expected_false(merits.max()))
    assert np.mean(np.less(rarest, 0.01)) <= 0.025
    assert 0.1 < np.mean(np.less(rarest, 0.3)) < 0.4  # 1 − e^−0.3 is 0.26


def test_many_objects_do_not_hide_each_other():
    clutter = CONFIRMING + np.random.default_rng(1).exponential(MEAN_EXCESS, 20)
    objects = np.geomspace(22, 900, 30)
    judged = ClutterTracks(np.concatenate([clutter, objects]), 10_000)
    assert max(map(judged.expected_false, objects)) < 0.01 < min(map(judged.expected_false, clutter))


def test_a_brief_track_counts_for_less_than_a_long_one():
    assert CONFIRMING < tempered(20, 1) < tempered(20, 3) < tempered(20, 100) == pytest.approx(20, abs=0.1)
