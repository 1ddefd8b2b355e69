import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from scipy.spatial import ConvexHull, Delaunay
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from clutterlib.detectors.classical import feature_based
from clutterlib.detectors.classical.cfar import Anmf, CellAveraging, DopplerBank, OrderedStatistic, anmf, tyler
from clutterlib.detectors.classical.feature_based import Hull, Hurst, Knn, Svm
from clutterlib.sensors.tile import RadarTile, Windows
from tests.helpers import noise, tone


def measured(statistic, iq, length):
    """Disjoint windows of (cells, pulses)."""
    return statistic.measure(
        RadarTile(iq[None].astype(np.complex64), slice(None), 1000.0, 9.39e9), Windows(length, length, 1000.0)
    )


def assert_rate(exceeds, pfa):
    assert exceeds.mean() == pytest.approx(pfa, abs=4 * np.sqrt(pfa / exceeds.size))


@pytest.mark.parametrize(("statistic", "threshold"), [(CellAveraging(), 10.97), (OrderedStatistic(), 11.09)])
def test_one_pulse_cfar_has_its_closed_form_rate_at_the_ends_too(statistic, threshold):
    exceeds = measured(statistic, noise(0, 14, 200_000), 1) > np.log(threshold)
    assert_rate(exceeds, 1e-3)
    assert_rate(exceeds[[0, -1]], 1e-3)


def test_cell_averaging_over_pulses_follows_the_f_distribution():
    assert_rate(measured(CellAveraging(), noise(1, 14, 160_000), 16) > np.log(stats.f.isf(1e-2, 32, 256)), 1e-2)


def test_the_ordered_statistic_bears_two_strong_references():
    iq = noise(2, 14, 6400)
    iq[[1, 10]] *= 100
    assert abs(measured(OrderedStatistic(), iq, 64)[6].mean()) < 0.3
    assert measured(CellAveraging(), iq, 64)[6].mean() < -5


def test_an_untapered_doppler_bank_is_cfar_in_each_of_its_bins():
    each = 1 - (1 - 1e-2) ** (1 / 16)
    assert_rate(
        measured(DopplerBank(taper="boxcar"), noise(3, 14, 160_000), 16) > np.log(8 * (each ** (-1 / 8) - 1)), 1e-2
    )


def test_anmf_with_tylers_estimate_has_its_closed_form_rate_in_spiky_coloured_clutter():
    size, count, trials, rng = 8, 32, 12_000, np.random.default_rng(4)
    effective = count * size / (size + 1)
    a, b = effective - size + 2, effective + 2

    def pfa(level):
        return (1 - level) ** (a - 1) * special.hyp2f1(a, a - 1, b - 1, level)

    assert pfa(0.705) == pytest.approx(1e-3, rel=0.02)
    lags = np.subtract.outer(np.arange(size), np.arange(size))
    colour = np.linalg.cholesky(0.9 ** np.abs(lags) * np.exp(0.5j * lags))
    samples = torch.tensor(
        noise(5, trials, count + 1, size) @ colour.T * np.sqrt(rng.gamma(0.5, size=(trials, count + 1, 1)))
    )
    statistic = anmf(samples[:, :1], tyler(samples[:, 1:]), torch.tensor(tone(200, size))[None]).numpy()
    assert_rate(statistic > optimize.brentq(lambda level: pfa(level) - 0.03, 0.1, 0.9), 0.03)


@pytest.mark.parametrize("statistic", [DopplerBank(), Anmf()])
def test_a_doppler_detector_finds_a_faint_boat_beside_strong_slow_clutter(statistic):
    iq = 10 * np.fft.ifft(np.fft.fft(noise(6, 14, 5120)) * np.exp(-((np.fft.fftfreq(5120) / 0.03) ** 2))) + noise(
        7, 14, 5120
    )
    iq[6] += tone(-250, 5120)
    scores = measured(statistic, iq, 512)
    assert scores[6].min() > np.delete(scores, 6, axis=0).max()


def test_hurst_is_a_half_for_a_random_walk_none_for_noise_and_one_for_a_ramp():
    walk = 1e4 + np.cumsum(np.random.default_rng(8).normal(size=(40, 4096)), axis=1)
    assert measured(Hurst(), walk, 4096).mean() == pytest.approx(0.5, abs=0.04)
    assert measured(Hurst(), noise(9, 40, 512), 512).mean() == pytest.approx(0, abs=0.01)
    assert measured(Hurst(), np.arange(512.0)[None], 512) == pytest.approx(1)
    assert measured(Hurst(reference_cells=4), np.vstack([walk[:1], noise(10, 13, 4096)]), 4096)[0] > 20


def test_the_hand_made_features_equal_their_slow_forms():
    iq = noise(11, 3, 512) + [[0], [1], [3]] * tone(40, 512)
    amplitude, height, entropy = feature_based.tri_features(iq, 1000.0)
    for row, window in enumerate(iq):
        spectrum = np.abs(np.fft.fft(window))
        around = np.roll(spectrum, -spectrum.argmax())
        assert height[row] == pytest.approx(around[0] / np.r_[around[3:27], around[-26:-2]].mean())
        assert entropy[row] == pytest.approx(stats.entropy(spectrum))
        counts = np.histogram(np.abs(window), 32, (0, np.abs(window).max()))[0]
        assert feature_based.amplitude_entropy(iq)[row] == pytest.approx(stats.entropy(counts))
    assert (np.diff(amplitude) > 0).all()
    ridge, regions, largest = feature_based.spectrogram_features(iq)
    assert (regions[2], largest[2]) == (1, 34)  # 2% of 13 × 128 points, in one line
    assert regions[0] > 10
    assert ridge[2] > 10 * ridge[0]


def test_the_hull_is_positive_exactly_outside_the_clutter():
    rng = np.random.default_rng(12)
    clutter, probes = rng.normal(size=(500, 3)) * [1, 10, 0.1], rng.normal(size=(2000, 3)) * [2, 20, 0.2]
    hull = Hull(peel=0)
    state = hull.fit(np.vstack([clutter, probes]), np.arange(2500) >= 500)
    np.testing.assert_array_equal(hull.scorer(state)(probes) > 0, Delaunay(clutter).find_simplex(probes) < 0)


def test_peeling_takes_out_the_points_that_cost_most_volume():
    points = np.random.default_rng(13).normal(size=(100, 3))
    hull, left = Hull(peel=0.03), list(range(100))
    for _ in range(3):
        left.remove(min(left, key=lambda lost: ConvexHull(points[[i for i in left if i != lost]]).volume))
    outside = hull.scorer(hull.fit(points, np.zeros(100, bool)))(points) > 1e-9
    assert np.flatnonzero(~outside).tolist() == left


@pytest.fixture
def two_classes():
    rng, is_target = np.random.default_rng(14), np.arange(600) < 200
    return (
        (rng.normal(size=(600, 3)) + is_target[:, None] * [2, 1, 0]) * [1, 50, 3],
        is_target,
        rng.normal(size=(1500, 3)) * 3,
    )


def test_the_svms_arrays_score_as_scikit_learn_does(two_classes):
    vectors, is_target, probes = two_classes
    theirs = make_pipeline(StandardScaler(), SVC(gamma=1 / 3, class_weight="balanced")).fit(vectors, is_target)
    np.testing.assert_allclose(
        Svm().scorer(Svm().fit(vectors, is_target))(probes), theirs.decision_function(probes), atol=5e-3
    )


def test_knn_votes_as_a_brute_force_search_does(two_classes):
    vectors, is_target, probes = two_classes
    state = Knn().fit(vectors, is_target)
    searches = (
        NearestNeighbors(n_neighbors=30, algorithm="brute").fit(vectors[kind] * state["weights"])
        for kind in (is_target, ~is_target)
    )
    target, clutter = ((1 / search.kneighbors(probes * state["weights"])[0]).sum(axis=1) for search in searches)
    np.testing.assert_allclose(Knn().scorer(state)(probes), np.log(target / clutter), atol=1e-3)
    assert (np.diff(state["weights"] * vectors.std(axis=0)) < 0).all()  # the feature that parts them best counts most
