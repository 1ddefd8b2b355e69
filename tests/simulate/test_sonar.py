"""Against closed forms, published tables and SciPy."""

import numpy as np
import pytest
from scipy import signal, special

import clutterlib
from benchmarks.sonar import jech_errors_db
from clutterlib.simulate.sonar.echoes import (
    Echoes,
    _struve,
    aspect_deg,
    form_function,
    grazing_deg,
    k_cells,
    lfm_pulse,
    paired_records,
    target_strength_db,
)
from clutterlib.simulate.sonar.setup import Case, Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line

SEA = Setup()
LARGE = {"length_m": 20, "radius_m": 1, "sound_speed": 1500}


def test_target_strength_matches_both_of_jechs_tables(samples):
    errors = jech_errors_db()
    assert len(errors) == 241
    assert np.abs(errors).max() < 0.01


def test_target_strength_has_its_known_values_and_phase():
    small = form_function(38e3, [0, 30, 60, 90], length_m=0.07, radius_m=0.01, sound_speed=1477.3)
    np.testing.assert_allclose(target_strength_db(small), [-41.85, -45.42, -48.35, -31.06], atol=0.01)
    wavenumber = 2 * np.pi * 13e3 / 1500
    closed_forms = [wavenumber / 2, np.sqrt(wavenumber * 400 / (4 * np.pi))]
    np.testing.assert_allclose(np.abs(form_function(13e3, [0, 90], **LARGE)), closed_forms, rtol=5e-3)
    assert form_function(13e3, 45, **LARGE) == pytest.approx(0.026745 - 0.042987j, abs=1e-6)


def test_the_fast_struve_function_is_scipys():
    x = np.random.default_rng(0).uniform(0, 15, 2000) ** 2
    np.testing.assert_allclose(_struve(x), special.struve(1, x), atol=2e-8)


def test_the_geometry_and_the_four_paths():
    np.testing.assert_allclose(grazing_deg(SEA, [500, 800]), [10.1, 6.35], atol=0.01)
    np.testing.assert_allclose(aspect_deg([0, 90], 10), [10, 90])
    echoes = Echoes(SEA, 4000)
    assert echoes.paths(np.array([500.0]))[0, echoes.hz == 13e3] == pytest.approx(2.3098 - 0.7938j, abs=1e-4)
    assert (SEA.records.bins, Setup(preset="pond").records.bins) == (range(226, 751), range(100, 551))


def test_the_pulse_is_scipys_chirp():
    np.testing.assert_allclose(lfm_pulse(SEA), signal.chirp(np.arange(400) / 40e3, 6e3, 0.01, 20e3), atol=1e-9)


@pytest.mark.parametrize("shape", [0.5, 1, 5])
def test_cells_follow_the_k_law(shape):
    amplitude = np.abs(k_cells(np.random.default_rng(0), shape, (400_000,)))
    assert np.mean(amplitude**2) == pytest.approx(shape, rel=0.02)
    for level in (1, 2, 4):
        tail = 2 / special.gamma(shape) * level**shape * special.kv(shape, 2 * level)
        assert np.mean(amplitude > level) == pytest.approx(tail, abs=4 * np.sqrt(tail / len(amplitude)))


@pytest.mark.parametrize("negatives", ["paper", "clutter", "rocks", "tilted-rocks"])
def test_energy_says_nothing_of_the_label(negatives):
    rng = np.random.default_rng(1)
    records = paired_records(rng, SEA, Case(negatives=negatives), rng.uniform(0, 90, 200), np.full(200, 3), "unit")
    power = np.abs(np.fft.rfft(records)) ** 2
    np.testing.assert_allclose(power[..., 226:].mean(axis=(1, 2)), 1 + 10**0.3, rtol=0.01)
    assert power[..., :226].max() < 1e-20


def test_an_object_has_its_tcr_and_lies_where_the_truth_says():
    (pings, (seen,)), (empty, _) = (simulate_line(SurveyLine(SEA, 3, 8, targets=n, tcr_db=6)) for n in (1, 0))
    echo = (pings - empty).astype(float) ** 2
    np.testing.assert_allclose(np.mean(empty**2, axis=1), 1, rtol=1e-3)
    np.testing.assert_allclose(echo.sum(axis=1)[seen.first_ping : seen.stop_ping] / 1501, 10**0.6, rtol=1e-3)
    assert echo[seen.first_ping : seen.stop_ping, seen.first_sample : seen.stop_sample].sum() > 0.99 * echo.sum()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--set height_m=120", "height_m is 120.*depth_m 100"),
        ("--set radius_m=50", "radius_m is 50"),
        ("--set length_m=-1", "length_m"),
        ("--set length_m=40", "length_m is 40.*record_samples"),
        ("--set range_m=[800,500]", "range_m: it must run from low to high"),
        ("--set range_m=5", "range_m starts at 5"),
        ("--set sample_rate=30000", "sweep_hz.*30000.*20000"),
        ("--set pulse_s=1", "pulse_s is 1"),
        ("--set reflection=1.5", "reflection"),
        ("--set lenght_m=3", "the nearest is sonar.length_m"),
        ("--preset lake", "preset"),
        ("--k-shape 0", "k_shape"),
        ("--samples 100", "--samples 100"),
        ("--pings 1000000", "--files"),
        ("--targets 300", "each object needs a ping"),
    ],
)
def test_what_cannot_exist_is_refused_with_its_setting(clutter, tmp_path, arguments, cause):
    status, _, errors = clutter("simulate", "sonar", "--out", "a.h5", *arguments.split())
    assert (status, list(tmp_path.iterdir())) == (2, [])
    with pytest.raises(clutterlib.UsageError, match=cause):
        raise clutterlib.UsageError(errors)


def test_only_a_simulated_file_is_replaced(clutter, tmp_path):
    np.savez("mine.npz", pings=np.ones((2, 2000)), sample_rate=4e4)
    statuses = [clutter("simulate", "sonar", "--pings=4", "--out", name)[0] for name in ("a.npz", "a.npz", "mine.npz")]
    assert (statuses, np.load("mine.npz")["pings"].shape) == ([0, 0, 2], (2, 2000))
