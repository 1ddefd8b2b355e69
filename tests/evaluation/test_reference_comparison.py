import numpy as np
import pandas as pd
import pytest
from scipy import stats

from clutterlib.evaluation.model_check import NO_TARGET, compare_with_reference

STRENGTHS = (1.0, 2.0, 3.0, 6.0)


def scores(seed, *, gain=1.0, clutter=4000, blocks=16):
    """Unit Gaussian scores, to which a target adds its strength; times `gain`, for the trained model."""
    rng = np.random.default_rng(seed)
    strength = np.concatenate([np.zeros(clutter), np.repeat(STRENGTHS, 400)])
    block = rng.integers(blocks, size=len(strength))
    return pd.DataFrame(
        {
            "target": np.where(strength > 0, "floats", NO_TARGET),
            "strength_db": strength,
            "block": block,
            "stretch": 10 * block + rng.integers(10, size=len(strength)),
            "trained": rng.normal(gain * strength),
            "reference": rng.normal(strength),
        }
    )


def test_pd_is_the_closed_forms_at_the_same_pfa_whatever_each_models_scale():
    table = scores(0, gain=0.5, clutter=40_000)
    compared = compare_with_reference(table.assign(trained=100 * table["trained"] + 50))
    floats = compared["clutter"]["held_out"]["targets"]["floats"]
    for model, gain in (("trained", 0.5), ("reference", 1)):
        expected = stats.norm.sf(stats.norm.isf(0.01) - gain * np.array(STRENGTHS))
        assert floats[f"{model}_pd"] == pytest.approx(expected, abs=0.06)
    assert (compared["worse_at"], compared["is_blind"]) == (["floats"], False)


@pytest.mark.parametrize(("clutter", "blocks"), [(60, 4), (1000, 8)])
def test_sampling_error_does_not_fail_an_equal_model(clutter, blocks):
    assert not any(
        compare_with_reference(scores(seed, clutter=clutter, blocks=blocks))["worse_at"] for seed in range(15)
    )


def test_a_gain_on_weak_targets_does_not_excuse_missing_strong_ones():
    table = scores(0, gain=3)
    table.loc[(table["strength_db"] == 6) & (table.index % 2 == 0), "trained"] = np.nan
    assert compare_with_reference(table)["worse_at"] == ["floats"]


def test_a_target_that_the_labels_miss_does_not_hide_the_model_that_overlooks_it():
    table = scores(0, gain=0.5)
    table.loc[table["stretch"] % 10 == 0, "reference"] += 10
    clutter = compare_with_reference(table)["clutter"]
    assert [clutter[name]["targets"]["floats"]["is_worse"] for name in ("held_out", "quiet")] == [False, True]


@pytest.mark.parametrize(("clutter", "blocks"), [(60, 2), (4000, 16)])
def test_a_model_is_blind_without_a_reference_too_however_short_the_clutter(clutter, blocks):
    for gain, is_blind in ((0, True), (1, False)):
        table = scores(0, gain=gain, clutter=clutter, blocks=blocks)
        assert compare_with_reference(table.drop(columns="reference"))["is_blind"] == is_blind
