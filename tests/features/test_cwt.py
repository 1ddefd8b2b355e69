import numpy as np
import pytest
import torch
from scipy import signal

from clutterlib.features.cwt import MORSE_PEAK, Cwt, paper_bank, velocity_bank
from clutterlib.features.scalogram import PAPER_CWT, ScalogramSpec
from tests.helpers import noise, tone


def transform(bank, iq, columns, prf=1000.0):
    return Cwt(bank, samples=iq.shape[-1], sample_rate=prf, columns=columns)(
        torch.tensor(iq, dtype=torch.complex64)
    ).numpy()


def picture(iq, prf=1000.0, carrier=9.39e9, spec=None):
    scalogram = (spec or ScalogramSpec()).build(pulses=len(iq), prf=prf, carrier=carrier)
    return scalogram(torch.tensor(iq, dtype=torch.complex64)[None, None])[0].numpy()


@pytest.mark.parametrize(
    ("pulses", "prf", "columns"), [(512, 1000, 32), (128, 1000, 128), (819, 1600, 32), (101, 200, 7), (400, 8000, 4)]
)
@pytest.mark.parametrize("paper", [True, False])
def test_equals_the_inner_products_with_each_wavelet(pulses, prf, columns, paper):
    iq = noise(0, pulses)
    bank = paper_bank(pulses, prf) if paper else velocity_bank(9.39e9)
    padded = np.concatenate([iq, iq[::-1] if paper else 0 * iq])
    hz = np.fft.fftfreq(2 * pulses, 1 / prf)
    slow = []
    for column in range(columns):
        lag_s = ((column + 0.5) * pulses / columns - 0.5 - np.arange(2 * pulses)) / prf
        slow.append(bank.response(hz) @ (np.exp(2j * np.pi * np.outer(hz, lag_s)) @ padded) / (2 * pulses))
    np.testing.assert_allclose(transform(bank, iq, columns, prf), np.transpose(slow), atol=2e-5)


def test_the_papers_bank_agrees_with_ssqueezepy_on_both_sides():
    import ssqueezepy

    iq, bank = noise(1, 512), paper_bank(512, 1000)
    scales = MORSE_PEAK * 1000 / (2 * np.pi * bank.centres_hz[:60:-1])
    wavelet = ("gmw", {"gamma": 3, "beta": 20, "norm": "bandpass", "dtype": "float64"})
    of_i, of_q = (ssqueezepy.cwt(part, wavelet, scales=scales, padtype="symmetric")[0] for part in (iq.real, iq.imag))
    ours = transform(bank, iq, 512)
    # The transform is linear, and a real signal's negative side is the conjugate of its positive one.
    np.testing.assert_allclose(ours[:60:-1], of_i + 1j * of_q, atol=1e-4)
    np.testing.assert_allclose(ours[:61], of_i.conj() + 1j * of_q.conj(), atol=1e-4)


def test_the_papers_bank_has_matlabs_rows():
    assert [len(paper_bank(pulses, 1).centres_hz) // 2 for pulses in (128, 256, 512, 1024)] == [
        41,
        51,
        61,
        71,
    ]
    centres = paper_bank(1000, 1).centres_hz
    assert centres.max() == pytest.approx(0.4341, abs=1e-4)
    assert np.abs(centres).min() == pytest.approx(0.0033, abs=1e-4)
    assert picture(noise(2, 512), spec=PAPER_CWT).shape == (2, 61, 128)


@pytest.mark.parametrize("hz", [-200, -10, 0, 5, 100])
def test_a_tone_lands_in_its_own_row_and_not_its_mirror(hz):
    row = picture(tone(hz, 512))[0].mean(axis=1).argmax()
    assert velocity_bank(9.39e9).centres_hz[row] == pytest.approx(hz)


def test_a_boat_beyond_the_last_row_still_shows_in_it():
    assert picture(tone(-900, 1024, 2000), prf=2000)[0].mean(axis=1).argmax() == 0


def test_the_picture_is_the_same_at_any_gain_and_pulse_rate():
    iq = signal.resample(noise(3, 600), 1024)
    expected = 10 ** picture(iq[256:768])
    for gain in (1e-25, 1e25):
        np.testing.assert_allclose(10 ** picture(gain * iq[256:768]), expected, rtol=1e-3)
    doubled = 10 ** picture(signal.resample(iq, 2048)[512:1536], prf=2000)
    assert np.abs(doubled - expected).mean() < 0.02 * expected.mean()


def test_a_velocity_has_one_row_at_any_carrier():
    rows = {
        picture(tone(2 * 1.6 * carrier / 3e8, 512), carrier=carrier)[0].mean(axis=1).argmax()
        for carrier in (3e9, 9.39e9, 17e9)
    }
    assert rows == {50}


def test_a_batch_equals_its_windows_one_by_one():
    iq, bank = noise(4, 2, 3, 512), velocity_bank(9.39e9)
    np.testing.assert_allclose(transform(bank, iq, 32)[1, 2], transform(bank, iq[1, 2], 32), atol=1e-5)


def test_it_runs_wholly_on_the_device_it_is_moved_to():
    scalogram = ScalogramSpec().build(pulses=819, prf=1600, carrier=9.39e9).to("meta")
    assert scalogram(torch.empty(5, 1, 819, dtype=torch.complex64, device="meta")).shape == (5, 1, 61, 32)
