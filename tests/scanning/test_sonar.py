"""The shipped sonar model, from a simulated file to events."""

from dataclasses import replace

import numpy as np
import pytest

import clutterlib
from benchmarks.sonar import measured_rocks, scanned, seabed
from clutterlib.detectors.bundle import load_bundle
from clutterlib.simulate.sonar.echoes import paired_records
from clutterlib.simulate.sonar.setup import Case, Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line, write_line
from clutterlib.training.jobs.files import read_job
from clutterlib.training.jobs.job import Job
from clutterlib.training.roc import auc
from tests.helpers import JOBS, column

SEA = Setup()
LINE = SurveyLine(SEA, seed=1, pings=96)


def scan(pings, **options):
    return clutterlib.scan(clutterlib.from_array(pings, sample_rate=4e4), model="sonar", pfa=1e-2, **options)


def test_the_shipped_model_is_that_of_its_job():
    stored = Job.model_validate(load_bundle("sonar").manifest.job)  # keys that were added since get their defaults
    assert stored.as_trained() == read_job(JOBS / "sonar-model.yaml").job().as_trained()


@pytest.mark.parametrize(
    ("case", "least"), [(Case(negatives="tilted-rocks"), 0.99), (Case(negatives="paper", tcr_db=(-17, -7)), 0.86)]
)
def test_it_tells_cylinders_at_unseen_angles_from_rocks_and_clutter(case, least):
    rng = np.random.default_rng(0)
    rotations, tcrs = rng.choice(np.arange(5.0, 90, 10), 600), rng.integers(*case.tcr_db, 600, endpoint=True)
    negatives, cylinders = (
        column(scan(own), "score") for own in paired_records(rng, SEA, case, rotations, tcrs, "physical")
    )
    assert auc(cylinders, negatives) > least


@pytest.mark.parametrize("changes", [{}, {"raw": True}, {"ping_samples": 1501, "pings": 600}])
def test_a_simulated_line_is_found_at_about_the_rate_asked(changes):
    pd, pfa = scanned(replace(LINE, **changes))
    assert pd > 0.9
    assert pfa < 0.025


@pytest.mark.parametrize("k_shape", [0.5, 50])
def test_a_reference_of_the_same_seabed_gives_the_rate_asked(k_shape):
    result = clutterlib.scan(seabed(k_shape, 1, 2500), model="sonar", pfa=2e-2, reference=seabed(k_shape, 2, 2500))
    assert 1e-2 < column(result, "detected").mean() < 4e-2
    assert set(column(result, "threshold_source")) == {"reference"}


def test_the_first_events_are_the_cylinders_at_their_ranges(tmp_path):
    line = replace(LINE, targets=2, rocks=2, tcr_db=5)
    cylinders = [seen for seen in write_line(line, tmp_path / "a.mat") if seen.is_cylinder]
    result = clutterlib.scan(clutterlib.open(tmp_path / "a.mat"), model="sonar")
    events = sorted(result.events.to_pylist()[:2], key=lambda event: event["start_s"])
    for event, seen in zip(events, cylinders, strict=True):
        range_m = line.first_range_m + (seen.first_sample + seen.stop_sample) / 2 * 1500 / 2 / 40_000
        assert event["range_m"] == pytest.approx(range_m, abs=15)
        assert (event["start_s"], event["end_s"]) == pytest.approx((seen.first_ping, seen.stop_ping), abs=4)
        assert (event["pol"], event["doppler_hz"], event["expected_false"] < 0.01) == (None, None, True)
    np.testing.assert_array_equal(column(result, "score"), column(result, "score_integrated"))


def test_scores_depend_on_neither_the_gain_the_phase_nor_the_tiles(monkeypatch):
    pings = simulate_line(replace(LINE, pings=6, ping_samples=5000))[0].astype(float)
    expected = column(scan(pings), "score")
    monkeypatch.setattr("clutterlib.sensors.interface.TILE_SAMPLES", 4000)
    np.testing.assert_allclose(column(scan(-1e-7 * pings + 1e-6), "score"), expected, atol=1e-3)


def test_lost_padded_and_saturated_records_are_left_unscored():
    pings = simulate_line(replace(LINE, pings=5, ping_samples=4501, targets=0))[0]
    pings[0, 10], pings[1, 3900:], pings[2] = np.nan, 0, pings[2].clip(-0.3, 0.3)
    summary = scan(pings).summary
    assert summary["unscored"] == "NaN samples: 1 of 25 windows; dead: 1 of 25 windows; saturated: 5 of 25 windows"


def test_a_threshold_on_one_measured_rock_holds_on_that_rock(samples):
    assert [row["own"] for row in measured_rocks(train_pairs=500)] == pytest.approx([0.01, 0.01], abs=0.003)
