import numpy as np
import pytest
from scipy import ndimage, stats

from clutterlib.scanning.thresholds.clutter_runs import ClutterRuns
from clutterlib.scanning.thresholds.false_alarm_control import threshold_from
from clutterlib.scanning.thresholds.integration import integrate, moving_means
from clutterlib.scanning.thresholds.pool import Pool, bridged


def test_with_enough_scores_the_threshold_is_the_order_statistic():
    scores = np.random.default_rng(0).permutation(999).astype(float)
    assert threshold_from(scores, 0.01, dependence=1) == (pytest.approx(989), False)


@pytest.mark.parametrize(("count", "pfa", "extrapolated"), [(500, 1e-2, False), (500, 1e-3, True), (200, 1e-4, True)])
def test_the_mean_realised_rate_is_the_one_asked_for(count, pfa, extrapolated):
    rng = np.random.default_rng(1)
    thresholds = [threshold_from(rng.exponential(size=count), pfa, dependence=1) for _ in range(2000)]
    assert {threshold.extrapolated for threshold in thresholds} == {extrapolated}
    assert stats.expon.sf([threshold.value for threshold in thresholds]).mean() == pytest.approx(pfa, rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_lower_rate_never_lowers_the_threshold(seed):
    scores = np.random.default_rng(seed).standard_t(2, 300)
    levels = [threshold_from(scores, pfa, dependence=4).value for pfa in np.geomspace(0.5, 1e-9, 200)]
    assert (np.diff(levels) >= 0).all()


@pytest.mark.parametrize("length", [1, 4, 13, 80])
def test_integration_equals_the_obvious_loop(length):
    rng = np.random.default_rng(length)
    scores = np.where(rng.random((3, 60)) < 0.06, np.nan, rng.normal(size=(3, 60)))
    means, lengths = integrate(scores, length)
    for row, mean, counts in zip(scores, means, lengths, strict=True):
        assert np.isnan(mean[np.isnan(row)]).all()
        for run in np.ma.clump_unmasked(np.ma.masked_invalid(row)):
            count = min(length, run.stop - run.start)
            for index in range(run.start, run.stop):
                first = min(max(index - count // 2, run.start), run.stop - count)
                assert (mean[index], counts[index]) == (
                    pytest.approx(row[first : first + count].mean()),
                    count,
                )


def test_no_pooled_average_reaches_across_a_gap():
    np.testing.assert_array_equal(moving_means(np.array([[1, 3, np.nan, 5, 9]]), 2), [[2, np.nan, np.nan, 7]])


def test_gaps_of_three_are_bridged_and_four_are_not():
    def mask(text):
        return np.array([[letter == "#" for letter in text]])

    np.testing.assert_array_equal(bridged(mask(".#...#....##.#..")), mask(".#####....####.."))


def test_overlapping_windows_count_as_fewer():
    def pool(windows):
        return Pool(np.random.default_rng(2).normal(size=(1, windows)), overlap=4)

    assert pool(61).supports(1)  # 16 windows that share no pulse
    assert not pool(60).supports(1)
    assert not pool(61).supports(100)
    assert not pool(1021).threshold(1e-2).extrapolated
    assert pool(1021).threshold(1e-2, 13).extrapolated


@pytest.mark.parametrize("shape", [0.1, 0.3, 0.45])
@pytest.mark.parametrize("count", [12, 60])
def test_a_few_runs_never_make_the_next_look_rarer_than_it_is(shape, count):
    """Over many small pools, the area that is given a share of 1e-3 is passed about that often, or less."""
    rng, law = np.random.default_rng(count), stats.genpareto(shape)
    areas, true_shares = np.geomspace(1, 1e4, 80), []
    for _ in range(60):
        runs = ClutterRuns(0.0, np.sort(law.rvs(count, random_state=rng))[::-1], 0.04, longest=1000)
        shares = np.array([runs.share_above(area) for area in areas])
        assert (np.diff(shares) <= 0).all()
        true_shares.append(law.sf(areas[np.argmax(shares < 1e-3)]))
    assert 3e-5 < np.mean(true_shares) < 2.5e-3


def test_a_pool_says_nothing_of_runs_longer_than_its_own_series():
    runs = ClutterRuns(0.0, np.linspace(9, 1, 50), 0.04, longest=100)
    assert runs.share_above(500, windows=1000) == runs.share_above(50, windows=100)


def test_part_of_a_pool_is_the_pool_of_those_rows():
    rng = np.random.default_rng(5)
    series, long_series = rng.normal(size=(2, 9, 400)).astype(np.float32)
    series[rng.random(series.shape) < 0.01] = np.nan
    rows = np.array([7, 0, 3])
    part, alone = Pool(series, 4, long_series).of_rows(rows), Pool(series[rows], 4, long_series[rows])
    for length in (1, 5, 13, 28):
        assert part.threshold(1e-2, length) == alone.threshold(1e-2, length)


def test_a_pools_runs_are_those_that_scipy_labels():
    series = np.random.default_rng(6).normal(size=(5, 300))
    found = Pool(series, 4).clutter_runs
    labels, count = ndimage.label(bridged(series >= found.level), [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    areas = ndimage.sum_labels(np.fmax(series - found.level, 0), labels, range(1, count + 1))
    assert found.level == pytest.approx(np.quantile(series, 0.9))
    np.testing.assert_allclose(found.areas, np.sort(areas)[::-1])


def test_a_threshold_for_the_long_head_is_never_one_for_a_mean_of_scores():
    series = np.random.default_rng(7).normal(size=(1, 300))
    pool, short = (Pool(series[:, :count], 4, series[:, :count] + 100) for count in (300, 100))
    assert (pool.uses_long_head(400), short.uses_long_head(13), pool.uses_long_head(12)) == (True, False, False)
    assert pool.threshold(0.1, 400).value > 99
    assert max(short.threshold(0.1, 13).value, pool.threshold(0.1, 12).value) < 3


def test_a_tail_of_known_shape_is_extrapolated_at_about_the_rate_asked():
    rng, law = np.random.default_rng(8), stats.genpareto(0.15)
    samples = law.rvs((2000, 200), random_state=rng)
    known, ignored = (
        law.sf([threshold_from(own, 1e-4, dependence=1, shape=shape).value for own in samples]).mean()
        for shape in (0.15, 0)
    )
    assert known == pytest.approx(1e-4, rel=0.4)
    assert ignored > 3e-4
