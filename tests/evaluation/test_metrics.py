import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from sklearn.metrics import roc_auc_score, roc_curve

from clutterlib.evaluation import published
from clutterlib.evaluation.metrics import RunScores, WindowMetrics, ascr_table, windows_needed
from clutterlib.scanning.thresholds.false_alarm_control import Threshold, paper_threshold
from clutterlib.sensors.tile import WindowSpec
from clutterlib.training.roc import roc_pd

LEVEL = stats.norm.isf(0.1)


def scored(scores, seed=0, recording="a", threshold=LEVEL):
    """From (cells, windows), of which the first cell is the target."""
    cell, window = np.indices(scores.shape).reshape(2, -1)
    columns = {"recording": recording, "pol": "HH", "cell": cell, "time_s": 0.128 * window, "is_target": cell == 0}
    return RunScores(
        seed, pd.DataFrame(columns).assign(scr_db=0.0, score=scores.ravel()), [Threshold(threshold, False)]
    )


def overall(*runs, pfa=0.1):
    (row,) = WindowMetrics(runs, [pfa], WindowSpec()).rows(["all"])
    return row


def normal(seed, cells=4, windows=600, separation=1.5):
    return np.random.default_rng(seed).normal(size=(cells, windows)) + separation * (np.arange(cells) == 0)[:, None]


def test_the_figures_are_scikit_learns_ties_included():
    scores = np.round(normal(0), 1)
    run = scored(scores)
    row, (false, true, _) = overall(run), roc_curve(run.windows["is_target"], scores.ravel(), drop_intermediate=False)
    assert row["auc"] == pytest.approx(roc_auc_score(run.windows["is_target"], scores.ravel()))
    assert row["pd_roc"] == pytest.approx(true[false <= 0.1].max()) == roc_pd(scores[0], scores[1:].ravel(), 0.1)
    assert (row["pd"], row["pfa_realised"]) == pytest.approx(((scores[0] > LEVEL).mean(), (scores[1:] > LEVEL).mean()))
    for point in WindowMetrics([run], [0.1], WindowSpec()).roc():
        assert point["pd"] == pytest.approx(true[false <= point["pfa"]].max())


def test_detectors_on_unlike_scales_are_pooled_by_rank_and_listed_by_file():
    first, second = normal(1), normal(2, separation=3)
    apart = overall(scored(first)), overall(scored(second))
    runs = scored(first), scored(100 + 7 * second, recording="b", threshold=100 + 7 * LEVEL)
    files = list(WindowMetrics(runs, [0.1], WindowSpec()).rows(["file"]))
    for name in ("auc", "pd", "pd_roc", "pfa_realised"):
        assert overall(*runs)[name] == pytest.approx((apart[0][name] + apart[1][name]) / 2)
        assert [row[name] for row in files] == pytest.approx([row[name] for row in apart])


def test_intervals_cover_the_truth_when_scores_are_linked_in_time_and_across_cells():
    truth = {"pd": stats.norm.sf(LEVEL - 1.5), "pfa_realised": 0.1, "auc": stats.norm.cdf(1.5 / np.sqrt(2))}
    covered = []
    for seed in range(100):
        white = normal(seed, cells=5, windows=700, separation=0)
        linked = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], white)[:, 100:]
        scores = np.vstack([linked[0] + 1.5, (linked[1:4] + linked[4]) / np.sqrt(2)])
        row = overall(scored(scores))
        covered.append([row[f"{name}_low"] <= value <= row[f"{name}_high"] for name, value in truth.items()])
        assert row["pd_high"] - row["pd_low"] < 0.6
    assert np.mean(covered, axis=0).min() >= 0.85


def test_more_seeds_add_spread_but_no_evidence():
    one, three = overall(scored(normal(3))), overall(*(scored(normal(3, separation=s), seed=s) for s in (1, 2, 3)))
    assert (three["independent_clutter"], one["pd_sd"]) == (one["independent_clutter"], None)
    assert three["pd_sd"] > 0.2
    assert three["pd_high"] - three["pd_low"] > 2 * (one["pd_high"] - one["pd_low"])


def test_no_false_alarm_in_short_clutter_proves_little():
    row = overall(scored(normal(4, separation=99), threshold=50), pfa=1e-3)
    assert (row["pd"], row["pfa_realised"], row["independent_clutter"], row["supported"]) == (1, 0, 450, False)
    assert row["pfa_realised_high"] == pytest.approx(stats.binomtest(0, 450).proportion_ci().high)
    assert row["pd_low"] == pytest.approx(stats.binomtest(150, 150).proportion_ci().low)
    assert [windows_needed(pfa) for pfa in (1e-3, 1e-4)] == [2995, 29_956]


def test_the_papers_threshold_is_the_kth_largest():
    assert [paper_threshold(np.arange(1000.0), pfa).value for pfa in (1e-2, 1e-4)] == [990, 999]


def test_a_target_in_a_file_of_its_own_is_set_against_the_others_clutter():
    rows = [("a", "target", 11), ("a", "clutter", 1), ("b", "clutter", 3), ("b", "target", 2), ("c", "target", 4)]
    scores = pd.DataFrame(rows, columns=["recording", "label", "power"]).assign(pol="HH")
    ratios = ascr_table(scores.assign(power_db=10 * np.log10(scores["power"])))
    assert ratios.tolist() == pytest.approx([10, -np.inf, 0], abs=1e-9)


def test_the_published_values_have_the_papers_means():
    means = [
        published.published_pd(model, (512, 128), list(published.POLS), grid=False)
        for model in list(published.TEN_FILES)[:4]
    ]
    assert means == pytest.approx([0.949, 0.593, 0.913, 0.612], abs=5e-4)
    assert published.published_pd(("repvgg-a0", "cwt"), (512, 128), ["HH"], grid=True) == 0.938
    assert published.published_pd(("repvgg-a0", "cwt"), (512, 128), [""], grid=False) == pytest.approx(0.949)
    assert published.published_pd(("alexnet", "cwt"), (512, 128), ["HH"], grid=False) is None
