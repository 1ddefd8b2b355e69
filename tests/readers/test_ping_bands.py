import numpy as np
import pytest
from scipy import signal

import clutterlib

RATE, CARRIER = 100e3, 20e3


def sweep(width_hz, length_s, is_complex):
    time_s = np.arange(round(length_s * RATE)) / RATE
    baseband = np.exp(1j * np.pi * width_hz * (time_s**2 / length_s - time_s))
    return baseband if is_complex else (baseband * np.exp(2j * np.pi * CARRIER * time_s)).real


def white(rng, shape, is_complex):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)


def filtered_pings(pulse, pings=4, samples=20_000, seed=0):
    """Reverberation that falls by 60 dB into the noise, after a transmit pulse that clips."""
    rng, is_complex = np.random.default_rng(seed), np.iscomplexobj(pulse)
    bottom = white(rng, (pings, samples), is_complex) * np.logspace(0, -3, samples)
    raw = signal.fftconvolve(bottom, pulse[None] / np.linalg.norm(pulse))[:, :samples]
    raw += 3e-3 * white(rng, raw.shape, is_complex)
    raw[:, : len(pulse)] = 1e3 * (np.sign(pulse.real) + (1j * np.sign(pulse.imag) if is_complex else 0))
    return signal.fftconvolve(raw, pulse[None, ::-1].conj() / np.linalg.norm(pulse))[:, len(pulse) - 1 :]


def band_of(pings, **options):
    return clutterlib.from_array(pings, sample_rate=RATE, carrier=CARRIER, **options).sonar.band_hz


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("pings", [1, 8])
@pytest.mark.parametrize(("width_hz", "length_s"), [(20e3, 0.01), (4e3, 0.02), (1e3, 0.04)])
def test_a_sweeps_band_is_found_whatever_the_level_does(width_hz, length_s, pings, is_complex):
    band = band_of(filtered_pings(sweep(width_hz, length_s, is_complex), pings))
    np.testing.assert_allclose(band, (CARRIER - width_hz / 2, CARRIER + width_hz / 2), atol=0.25 * width_hz)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("length_s", [0.0005, 0.002, 0.01])
def test_a_cw_pulses_band_is_about_one_over_its_length(length_s, is_complex):
    pulse = sweep(0, length_s, is_complex)
    pings = filtered_pings(pulse)
    for (low, high), within in ((band_of(pings, pulse=pulse), 1.15), (band_of(pings), 1.7)):
        assert 1 / within < (high - low) * length_s < within
        assert (low + high) / 2 == pytest.approx(CARRIER, abs=0.2 / length_s)


def test_a_phase_codes_band_is_about_one_over_its_chip():
    barker = np.repeat([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1], 20)
    low, high = band_of(np.ones(1000, complex), pulse=barker)
    assert high - low == pytest.approx(RATE / 20, rel=0.2)


@pytest.mark.parametrize("slope_db", [0, 10, 20, 25])
def test_a_band_that_slopes_keeps_its_weak_end(slope_db):
    hz = np.fft.rfftfreq(8000, 1 / RATE)
    gain = 10 ** (np.interp(hz, (10e3, 30e3), (0, -slope_db), -200, -200) / 20)
    pings = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).normal(size=(8, 8000))) * gain)
    np.testing.assert_allclose(band_of(pings), (10e3, 30e3), atol=500)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("shape", [(1, 400), (1, 30_000), (300, 400)])
def test_white_noise_fills_the_band(shape, is_complex):
    for seed in range(5):
        assert np.ptp(band_of(white(np.random.default_rng(seed), shape, is_complex))) > 0.49 * RATE * (1 + is_complex)


def test_a_tone_in_white_noise_is_no_band():
    pings = white(np.random.default_rng(0), (4, 4000), False) + 0.5 * np.sin(np.arange(4000))
    assert band_of(pings) == (0, RATE / 2)


@pytest.mark.parametrize("disturbance", ["tone", "offset", "noise", "silence"])
def test_a_disturbance_is_not_taken_for_the_band(disturbance):
    rng = np.random.default_rng(0)
    pings = filtered_pings(sweep(10e3, 0.01, False))
    if disturbance == "silence":
        pings[:, 14_000:] = 0
    else:
        tone = 0.3 * np.sin(2 * np.pi * 37e3 / RATE * np.arange(pings.shape[1]))
        pings += {"tone": tone, "offset": 50, "noise": 0.1 * rng.normal(size=pings.shape)}[disturbance]
    np.testing.assert_allclose(band_of(pings), (15e3, 25e3), atol=1500)


@pytest.mark.parametrize(
    ("name", "sweep_hz"),
    [("airsas-20k-empty", (10e3, 30e3)), ("ek80-sphere", (90e3, 170e3)), ("ek80-fish", (92e3, 158e3))],
)
def test_real_pings_give_their_sweep_whether_raw_or_filtered(samples, name, sweep_hz):
    recording = clutterlib.open(samples.parent / f"sonar/{name}.npz")
    sonar = recording.sonar
    assert sonar.first_range_m == 0
    pings = signal.fftconvolve(recording.read_pings(), sonar.pulse[None, ::-1].conj())[:, len(sonar.pulse) - 1 :]
    filtered = clutterlib.from_array(pings, sample_rate=sonar.sample_rate, carrier=sonar.baseband_hz)
    np.testing.assert_allclose([sonar.band_hz, filtered.sonar.band_hz], [sweep_hz] * 2, atol=0.16 * np.ptp(sweep_hz))
