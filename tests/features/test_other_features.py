import numpy as np
import pytest
import pywt
import torch
from scipy import signal, special

from clutterlib.features.cwt import Cwt, wavelet_bank
from clutterlib.features.level import FLOOR
from clutterlib.plugins import FeaturesChoice
from tests.helpers import noise, tone


def features_of(iq, name, **options):
    """From (polarisations, pulses)."""
    module = FeaturesChoice(name=name, **options).create().build(pulses=iq.shape[-1], prf=1000.0, carrier=9.39e9)
    return module(torch.tensor(iq, dtype=torch.complex64)[None])[0].numpy()


def power_in(picture):
    return 10 ** (picture.astype(float) - 1) - FLOOR


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("velocity", (2, 61, 32)),
        ("cwt", (4, 61, 128)),
        ("stft", (2, 128, 128)),
        ("wavelet", (4, 61, 128)),
        ("sequences", (6, 512)),
    ],
)
def test_polarisations_are_stacked_and_gain_does_not_matter(name, shape):
    iq = noise(0, 2, 512)
    both = features_of(iq, name)
    assert both.shape == shape
    np.testing.assert_allclose(features_of(1e9 * iq[1:], name), both[shape[0] // 2 :], atol=2e-3)
    assert np.isfinite(features_of(0 * iq, name)).all()


def test_the_stft_is_scipys():
    iq, taper = noise(1, 512), signal.get_window("hamming", 128)
    transform = signal.ShortTimeFFT(taper / np.linalg.norm(taper), hop=4, fs=1000, fft_mode="centered")
    expected = transform.spectrogram(iq / np.sqrt(np.mean(np.abs(iq) ** 2)), p0=0, p1=128)
    np.testing.assert_allclose(power_in(features_of(iq[None], "stft")[0]), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["cwt", "stft"])
@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_pooling_keeps_the_columns_that_thinning_drops(name, reduction):
    iq = noise(2, 1, 512)
    every = power_in(features_of(iq, name, columns=512))
    groups = every.reshape(*every.shape[:2], 128, 4)
    if name == "stft":  # a CWT's thinned columns lie between pulses, where test_cwt.py checks them
        np.testing.assert_allclose(power_in(features_of(iq, name)), groups[..., 0], rtol=1e-3, atol=1e-5)
    pooled = power_in(features_of(iq, name, reduction=reduction))
    np.testing.assert_allclose(pooled, getattr(groups, reduction)(axis=-1), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["cmor1.5-1.0", "morl", "mexh", "gaus3"])
def test_a_wavelets_rows_are_proportional_to_pywavelets(name):
    spectrum = np.fft.fft(noise(3, 512))
    iq = np.fft.ifft(np.where(np.abs(np.fft.fftfreq(512) - 0.05) < 0.045, spectrum, 0))  # closing Doppler alone
    bank, row = wavelet_bank(name, 512, 1000.0), 87
    ours = Cwt(bank, samples=512, sample_rate=1000.0, columns=512)(torch.tensor(iq, dtype=torch.complex64)).numpy()[row]
    psi, x = pywt.ContinuousWavelet(name).wavefun(level=12)
    cycles = np.linspace(0.01, 2, 2000)
    peak = cycles[np.abs(np.exp(-2j * np.pi * np.outer(cycles, x)) @ psi).argmax()]
    theirs = pywt.cwt(iq, peak * 1000 / bank.centres_hz[row], name)[0][0]
    ours, theirs = ours[128:384], theirs[128:384]
    assert abs(np.vdot(ours, theirs)) / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.995


@pytest.mark.parametrize("name", ["db4", "sym8", "haar", "bior3.5", "cgau2", "fbsp2-1.0-1.0"])
def test_any_wavelet_puts_a_tone_on_its_own_side_and_near_its_row(name):
    centres = wavelet_bank(name, 512, 1000.0).centres_hz
    for row in (30, 91):
        power = power_in(features_of(tone(centres[row], 512)[None], "wavelet", wavelet=name)).reshape(122, -1)
        assert power[row, 64] == pytest.approx(4, rel=0.1)
        assert power[121 - row, 64] < 0.02


def test_the_sequences_are_phase_entropy_and_the_marginal_spectrum():
    iq = tone(125, 512) + 0.1 * noise(4, 512)
    phase, entropy, marginal = features_of(iq[None], "sequences")
    magnitude = np.abs(np.fft.fft(iq))
    np.testing.assert_allclose(np.exp(1j * np.pi * phase), iq / np.abs(iq), atol=1e-5)
    assert entropy.mean() * np.log(513) == pytest.approx(special.entr(magnitude / magnitude.sum()).sum(), rel=1e-4)
    assert marginal.argmax() == 256 + 64
