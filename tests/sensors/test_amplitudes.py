"""Radars without phase, on a sea that the shipped model's simulator had no part in, and on real cells."""

from dataclasses import replace

import numpy as np
import pytest

import clutterlib
from benchmarks import other_sea, twins
from benchmarks.other_sea import PRF, noise
from benchmarks.twins import opened
from clutterlib import RecordingError, UsageError
from clutterlib.report.pages import pictures_of
from clutterlib.sensors import interface
from clutterlib.training.amplitude_model import train_amplitude_model

AMPLITUDE = {"prf": PRF, "samples": "amplitude"}
VIDEO = np.abs(noise(np.random.default_rng(0), 3000, 20))


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        ({}, VIDEO),
        ({}, VIDEO.astype(complex)),
        ({"samples": "power"}, VIDEO**2),
        ({"samples": "db"}, 20 * np.log10(VIDEO)),
        ({"samples": "db", "db_per_count": 0.25}, 80 * np.log10(VIDEO)),
    ],
)
def test_each_form_gives_the_amplitude(tmp_path, keys, stored):
    beside = {"time": np.arange(3000) / PRF, "range": np.arange(20.0), "azimuth": np.full(3000, 120.0)}
    recording = opened(tmp_path, AMPLITUDE | keys, video=stored, **beside)
    assert recording.kind == "radar"
    np.testing.assert_allclose(recording.read().T, VIDEO, rtol=1e-4)


def test_a_magnetrons_dc_is_taken_out_before_its_phase(tmp_path):
    iq = 5 * np.exp(2j * np.pi * np.random.default_rng(1).random((2048, 1))) + 130 + 120j
    amplitude = opened(tmp_path, {"prf": PRF, "samples": "random_phase"}, iq=iq).read()
    np.testing.assert_allclose(amplitude, 5, rtol=0.1)


def test_a_float_and_a_boat_are_contacts_without_doppler(tmp_path):
    sea, time_s = other_sea.sea(2, 24, 32)
    sea[:, 4] += 15 * twins.float_echo(np.random.default_rng(0), time_s)
    sea += other_sea.echo_at(100 + 5 * time_s, 12, 32)
    turned = sea * np.exp(2j * np.pi * np.random.default_rng(2).random((len(sea), 1))) + twins.DC
    with pytest.raises(RecordingError, match="Give `samples: random_phase`"):
        clutterlib.scan(opened(tmp_path, {"prf": PRF}, iq=turned))
    keys = {"prf": PRF, "samples": "random_phase", "carrier": None, "range": {"first_m": 0, "step_m": 7.5}}
    recording = opened(tmp_path, keys, iq=turned)
    result = clutterlib.scan(recording)
    contacts = result.contacts.to_pandas()
    still, boat = contacts[contacts.expected_false < 0.01].sort_values("cell").itertuples()
    assert (still.cell, still.range_rate_mps) == (4, 0)
    assert still.motion not in ("fixed", "moving")  # only Doppler tells a float from land
    assert (boat.motion, boat.range_rate_mps) == ("moving", pytest.approx(5, rel=0.1))
    assert result.events["doppler_hz"].null_count == len(result.events) > 0
    assert result.plots["doppler_hz"].null_count == len(result.plots)
    assert not result.summary["notes"]
    _, pictured = pictures_of(result.summary, [result.scores], result.events, result.excerpts)
    assert "Amplitude (dB)" in pictured[0][1]
    with pytest.raises(UsageError, match="no phase to use"):
        clutterlib.scan(recording, model="radar")


def test_the_rate_asked_is_the_rate_given(tmp_path):
    video = np.abs(other_sea.sea(3, 32, 32)[0])
    result = clutterlib.scan(opened(tmp_path, AMPLITUDE, video=video), pfa=0.01, integrate=0)
    assert 0.005 < result.scores["detected"].to_numpy().mean() < 0.02
    assert not (result.contacts["expected_false"].to_numpy() < 0.01).any()


def test_scores_depend_on_neither_the_gain_nor_the_tiles(tmp_path, monkeypatch):
    expected = clutterlib.scan(opened(tmp_path, AMPLITUDE, video=VIDEO)).scores["score"].to_numpy()
    monkeypatch.setattr(interface, "TILE_SAMPLES", 2**12)
    for gain in (1e-22, 1e22):
        scores = clutterlib.scan(opened(tmp_path, AMPLITUDE, video=gain * VIDEO)).scores["score"].to_numpy()
        np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_faults_are_unscored_and_a_ship_at_the_videos_limit_is_found(tmp_path):
    video = np.rint(20 * np.abs(noise(np.random.default_rng(4), 12_000, 24)))
    video[:, 3] = 17
    video[:, 12] = 255
    video[2000:3000, 20] = np.nan
    video[5000:5500] = 0
    video[8000:9000] = np.minimum(20 * video[8000:9000], 255)
    video[10_000:11_000:100, 16] = 255
    result = clutterlib.scan(opened(tmp_path, AMPLITUDE, video=video))

    def reasons(cell, time_s):
        stretches = result.summary["unscored_stretches"]
        own = (row for row in stretches if row["first_cell"] <= cell <= row["last_cell"])
        return {row["reason"] for row in own if row["start_s"] < time_s < row["end_s"]}

    assert reasons(3, 1) == reasons(7, 5.2) == {"dead"}
    assert reasons(20, 2.5) == {"NaN samples"}
    assert reasons(7, 8.5) == {"saturated"}
    assert not reasons(12, 1) | reasons(16, 10.5)
    contacts = result.contacts.to_pandas()
    assert set(contacts.cell[contacts.expected_false < 0.01]) == {12}


@pytest.mark.parametrize(
    ("form", "stored", "cause"),
    [
        ("amplitude", noise(np.random.default_rng(5), 600, 4), "it holds I and Q"),
        ("power", 20 * np.log10(VIDEO), "negative values"),
        ("amplitude", np.abs(other_sea.sea(0, 1, 100)[0].T), "axes are swapped"),
        ("db", np.rint(100 * VIDEO), "Give `db_per_count`"),
    ],
)
def test_samples_of_another_form_are_refused(tmp_path, form, stored, cause):
    with pytest.raises(RecordingError, match=cause):
        opened(tmp_path, AMPLITUDE | {"samples": form}, video=stored)


def test_log_video_that_is_said_to_be_linear_gets_a_note(tmp_path):
    assert "logarithmic" in opened(tmp_path, AMPLITUDE, video=np.rint(40 * np.log10(VIDEO) + 150)).notes[0]
    assert not opened(tmp_path, AMPLITUDE, video=VIDEO).notes


def test_the_real_float_is_found_without_its_phase(tmp_path, real):
    shares = {}
    for name in ("ipix-30-cell07", "ipix-30-cell14", "ipix-17-cell07"):
        iq = real(name)
        result = clutterlib.scan(opened(tmp_path, AMPLITUDE, video=np.abs(iq - iq.mean())))
        shares[name] = result.scores["detected"].to_numpy().mean()
    assert shares.pop("ipix-30-cell07") > 0.3
    assert max(shares.values()) < 0.005


def test_training_gives_a_model_that_prefers_a_target(tmp_path):
    train_amplitude_model(str(tmp_path / "model"), scenes=12, calibration_scenes=1)
    video = VIDEO.copy()
    video[:, 10] = np.abs(video[:, 10] + 5)
    recording = replace(opened(tmp_path, AMPLITUDE, video=video), name="video")
    scores = clutterlib.scan(recording, model=tmp_path / "model").scores.to_pandas()
    assert scores.groupby("cell").score.mean().idxmax() == 10
