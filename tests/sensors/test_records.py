"""Records of complex pings, of several channels, and of pings that begin with the transmit pulse."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import clutterlib
from clutterlib.sensors.sonar.pings import cut_into_records, read_records
from clutterlib.sensors.sonar.records import Records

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
