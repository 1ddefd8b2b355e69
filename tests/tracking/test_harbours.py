"""Contacts on small simulated harbours, with Stone Soup as the judge and as the rival."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.harbours import FIRST_RANGE_M, harbour
from benchmarks.harbours_gospa import LOOK_S, TUNED, Trial, trial_of
from benchmarks.other_sea import PRF, SEA_POWER, WAVELENGTH_M, sea

SECONDS, CELLS = 30, 48
LOOKS_S = LOOK_S * np.arange(40)


def line(first_m, speed_mps, looks=slice(None)):
    return LOOKS_S[looks], first_m + speed_mps * LOOKS_S[looks]


def test_the_judge_charges_for_offsets_misses_and_false_tracks_only_while_they_last():
    trial = Trial(LOOKS_S, [line(600, 5, slice(0, 30)), line(900, 0, slice(0, 10))], [], pd.DataFrame())
    errors = trial.errors([line(604, 5, slice(0, 30)), line(1200, 0, slice(10, 30))])
    assert errors["localisation"] == pytest.approx(4**2 * 30 / 40)
    assert errors["missed"] == pytest.approx(30**2 / 2 * 10 / 40)
    assert errors["false"] == pytest.approx(30**2 / 2 * 20 / 40)
    assert errors["distance"] == pytest.approx(np.sqrt(4**2 + 30**2 / 2) * 30 / 40)


def test_the_rival_is_charged_neither_for_confirming_a_track_nor_for_coasting():
    time_s, range_m = line(600, 6, slice(3, 33))
    plots = pd.DataFrame({"time_s": time_s, "range_m": range_m, "strength": 30.0}).drop([24, 25])
    errors = Trial(LOOKS_S, [(time_s, range_m)], [], plots).rival_errors(TUNED)
    assert errors["missed"] == errors["false"] == 0
    assert errors["distance"] < 0.5


def test_a_harbours_echoes_have_the_level_and_the_doppler_of_its_truth():
    scene = harbour(1000, SECONDS, CELLS)
    echoes = scene.iq - sea(1000, SECONDS, CELLS)[0]
    boat = max((truth for truth in scene.objects if truth.name == "boat"), key=lambda truth: truth.scr_db)
    cell = np.rint((boat.range_m[boat.present] - FIRST_RANGE_M) / scene.cell_m).astype(int)
    along_path = echoes[boat.present, cell]
    # Medians, as it passes other objects. Glint and the cell's edges each take under 1.5 dB from the median power.
    assert -3 < 10 * np.log10(np.median(np.abs(along_path) ** 2) / SEA_POWER) - boat.scr_db < 0.5
    turn = np.exp(-4j * np.pi * boat.range_rate_mps / PRF / WAVELENGTH_M)  # from one pulse to the next
    assert abs(np.median(np.angle(along_path[1:] / along_path[:-1] / turn))) < 0.1


def test_contacts_are_nearer_to_the_truth_than_the_rivals_tracks():
    trials = [trial_of(harbour(seed, SECONDS, CELLS)) for seed in (1002, 1003)]
    ours = sum(trial.errors(trial.contact_paths).distance for trial in trials)
    theirs = sum(trial.rival_errors(TUNED).distance for trial in trials)
    nothing = sum(trial.errors([]).distance for trial in trials)
    assert ours < theirs < nothing
