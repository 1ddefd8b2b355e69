"""Records of complex pings, of several channels, and of pings that begin with the transmit pulse."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import clutterlib
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.sonar.pings import cut_into_records, read_records, transmit_samples
from clutterlib.sensors.sonar.records import Records
from clutterlib.simulate.sonar.echoes import lfm_pulse
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line
from tests.training.turntable import IN_AIR

RATE = 800e3
RECORDS = Records(RATE, 1600, (150e3, 190e3))
ALL = slice(None)
TIME_S = np.arange(8000) / RATE
PULSE = signal.chirp(TIME_S[:400], 140e3, TIME_S[400], 200e3) * signal.windows.tukey(400, 0.2)


def raw_pings(seed=0):
    """Real (3, 8000): echoes from random ranges."""
    highlights = np.random.default_rng(seed).normal(size=(3, 8000))
    return signal.oaconvolve(highlights, PULSE[None], axes=1)[:, :8000]


def mixed_down(waveforms, carrier, step):
    shifted = signal.hilbert(waveforms) * np.exp(-2j * np.pi * carrier * TIME_S[: waveforms.shape[-1]])
    return shifted[..., ::step]


def spectra(recording, channel=None):
    return np.abs(np.fft.fft(read_records(cut_into_records(recording, RECORDS), ALL, ALL, channel).baseband))


@pytest.mark.parametrize("carrier", [170e3, 163.3e3])
def test_complex_pings_give_the_records_of_the_waveforms_that_they_were_mixed_down_from(carrier):
    real = spectra(clutterlib.from_array(raw_pings(), sample_rate=RATE, pulse=PULSE))
    pings, pulse = (mixed_down(one, carrier, 8) for one in (raw_pings(), PULSE))
    found = spectra(clutterlib.from_array(pings, sample_rate=RATE / 8, pulse=pulse, carrier=carrier))
    assert np.corrcoef(real.ravel(), found.ravel())[0, 1] > 0.99


def test_a_tone_has_the_same_level_in_either_form():
    real = np.cos(2 * np.pi * 160e3 * TIME_S[:1600])
    found = RECORDS.baseband_of_complex(mixed_down(real, 170e3, 8), RATE / 8, 170e3)
    np.testing.assert_allclose(found, RECORDS.baseband(real), atol=1e-3)


def test_each_channel_is_read_alone_and_one_in_another_band_is_left_out_and_named():
    pings = np.stack([mixed_down(raw_pings(seed), 170e3, 8) for seed in range(3)])
    options = {"sample_rate": RATE / 8, "pulse": mixed_down(PULSE, 170e3, 8)}
    recording = clutterlib.from_array(pings, carrier=[70e3, 170e3, 170e3], channels=["low", "a", "b"], **options)
    cut = cut_into_records(recording, RECORDS)
    assert cut.polarisations == ("a", "b")
    assert "low" in cut.notes[-1]
    alone = clutterlib.from_array(pings[2], carrier=170e3, **options)
    np.testing.assert_allclose(spectra(recording, "b"), spectra(alone), rtol=1e-5)


def test_envelopes_are_refused():
    recording = clutterlib.from_array(raw_pings(), sample_rate=RATE)
    with pytest.raises(clutterlib.UsageError, match=r"envelopes.*`echo` model"):
        cut_into_records(replace(recording, sonar=replace(recording.sonar, is_envelope=True)), RECORDS)


def test_a_record_that_the_direct_path_fills_is_unscored_and_none_holds_any_of_it(tmp_path):
    recording = clutterlib.open(IN_AIR.save(tmp_path / "a.npz", seed=0, pings=9))
    read = read_records(cut_into_records(recording, Records(1e5, 400, recording.sonar.band_hz)), ALL, ALL)
    assert read.unscored[:, 0].tolist() == [Unscored.TRANSMIT, Unscored.NO, Unscored.NO, Unscored.NO]
    peaks = np.abs(read.baseband).max(axis=(1, 2))
    assert peaks[0] < 3 * peaks[1:].max()  # the direct path is a hundred times as strong as any echo


@pytest.mark.parametrize("changes", [{}, {"raw": True}, {"ping_samples": 1501}, {"tcr_db": 30, "targets": 1}])
def test_a_simulated_line_has_no_transmit_pulse_even_if_its_ranges_are_not_known(changes):
    setup = Setup()
    pings, _ = simulate_line(SurveyLine(setup, pings=16, **changes))
    pulse = lfm_pulse(setup) if "raw" in changes else None
    assert transmit_samples(clutterlib.from_array(pings, sample_rate=setup.sample_rate, pulse=pulse), None) == 0
