import numpy as np
import pytest
import torch
from scipy import fft, signal

from clutterlib.plugins import FeaturesChoice
from clutterlib.simulate.sonar.setup import Setup
from tests.helpers import noise

RECORDS = Setup().records
WAVES = np.random.default_rng(0).normal(size=(4, 1501))


def features(choice, baseband):
    built = FeaturesChoice.model_validate(choice).create().build_for_records(RECORDS)
    return built(torch.tensor(baseband, dtype=torch.complex64)[:, None]).numpy()


def test_a_large_offset_leaves_the_baseband_as_it_is():
    counts = np.rint(3 * WAVES)
    expected = fft.ifft(fft.rfft(counts)[:, 226:])
    np.testing.assert_allclose(RECORDS.baseband((counts + 32_768).astype(np.float32)), expected, atol=2e-5)


def test_the_spectrum_and_the_cepstrum_are_scipys():
    magnitude, baseband = np.abs(fft.rfft(WAVES))[:, 226:], RECORDS.baseband(WAVES)
    np.testing.assert_allclose(features({"name": "spectrum", "normalise": False}, baseband), magnitude, atol=1e-3)
    terms, found = fft.dct(np.log(magnitude**2), norm="ortho"), features("cepstrum", baseband)
    np.testing.assert_allclose(found[:, :20], terms[:, 1:21], atol=2e-3)
    np.testing.assert_allclose(found[:, 20:], np.abs(terms[:, 21:]).reshape(4, 21, 24).max(axis=2), atol=2e-3)


def spikes(heights):
    """At 100, 250 and 300 of a record's 525 cells."""
    baseband = 0.02 * noise(0, 1, 525)
    baseband[0, [100, 250, 300]] += heights
    return baseband


def test_highlights_and_peaks_are_found_in_order_with_their_delays():
    expected = np.array([-150, 50]) / 525
    np.testing.assert_allclose(features("highlights", spikes([2, 3, 1]))[0, 1:3, -5], expected, atol=1e-3)
    envelope = features("envelope", spikes([2, 3, 1]))
    assert envelope.shape == (1, 73)
    np.testing.assert_allclose(envelope[0, :3] / envelope[0, 2], [3, 2, 1], atol=0.1)
    np.testing.assert_allclose(envelope[0, 6:8], expected, atol=1e-3)


def test_the_band_scalogram_shows_a_burst_at_its_frequency_and_time():
    time_s = np.arange(1501) / 4e4
    bursts = np.stack([signal.gausspulse(time_s - 0.01, hz, 0.1) for hz in (7e3, 17e3)])
    picture = features("band-cwt", RECORDS.baseband(bursts))[:, 0]
    places = [np.unravel_index(one.argmax(), one.shape) for one in picture]
    assert [row for row, _ in places] == [0, 7]
    assert [column for _, column in places] == pytest.approx([0.01 / RECORDS.duration_s * 256] * 2, abs=1.5)
