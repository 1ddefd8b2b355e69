from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import clutterlib
from benchmarks.echoes.pings import BANDS, Water
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.sonar import baseband
from clutterlib.sensors.sonar.baseband import cut_into_gates, gates_of, power_db, read_gates
from clutterlib.sensors.sonar.transmit import scorable_samples

COMPLEX = BANDS["38 kHz, complex"]


def matched(water):
    """The envelope, by SciPy alone."""
    raw, pulse = water.arrays()
    filtered = signal.correlate(raw[0], pulse)[len(pulse) - 1 :]
    return raw, pulse, np.abs(filtered if water.is_complex else signal.hilbert(filtered)) / np.linalg.norm(pulse)


def gated(water, raw, pulse):
    carrier = water.carrier if water.is_complex else None
    recording = cut_into_gates(clutterlib.from_array(raw, sample_rate=water.sample_rate, pulse=pulse, carrier=carrier))
    return read_gates(recording, None, range(1)), gates_of(recording).duration_s * water.sample_rate


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_peak_has_the_place_and_height_of_scipys_matched_filter(band, seed):
    water = Water(*BANDS[band], pings=1, resolutions=400, transmit_db=None, seed=seed)
    water.add(0, water.rng.uniform(50, 300), 60)
    raw, pulse, envelope = matched(water)
    read, gate_samples = gated(water, raw, pulse)
    gate = np.abs(read.iq[0]).max(axis=1).argmax()
    assert (gate + read.peak[0, gate]) * gate_samples == pytest.approx(envelope.argmax(), abs=0.5)
    assert np.abs(read.iq).max() == pytest.approx(envelope.max(), rel=0.12)  # a peak may lie between two samples


def test_a_long_ping_gives_the_same_gates_in_pieces(monkeypatch):
    water = Water(*COMPLEX, pings=1, resolutions=2000, transmit_db=40)
    raw, pulse = water.arrays()
    whole, _ = gated(water, raw, pulse)
    monkeypatch.setattr(baseband, "SAMPLES_AT_ONCE", 500)
    pieces, _ = gated(water, raw, pulse)
    np.testing.assert_allclose(power_db(pieces.iq), power_db(whole.iq), atol=0.1)
    np.testing.assert_array_equal(pieces.unscored, whole.unscored)


def test_longer_gates_keep_a_peaks_height_and_place(monkeypatch):
    monkeypatch.setattr(baseband, "MOST_GATES", 50)
    water = Water(*COMPLEX, pings=1, resolutions=2000, transmit_db=None)
    water.add(0, 777, 60)
    raw, pulse, envelope = matched(water)
    read, gate_samples = gated(water, raw, pulse)
    gate = power_db(read.iq).argmax()
    assert read.iq.shape == (1, 50, 8)
    assert (gate + read.peak[0, gate]) * gate_samples == pytest.approx(envelope.argmax(), abs=0.5)
    assert np.abs(read.iq).max() == pytest.approx(envelope.max(), rel=0.12)


def test_a_transmit_pulse_140_db_up_leaks_no_further_than_its_length():
    quiet, loud = (Water(*COMPLEX, pings=1, fall_db=0, transmit_db=db) for db in (None, 140))
    without, beside = (power_db(gated(water, *water.arrays())[0].iq)[0] for water in (quiet, loud))
    np.testing.assert_allclose(beside[24:-4], without[24:-4], atol=1.5)


def test_faults_are_named():
    water = Water(*COMPLEX, pings=1, transmit_db=None)
    raw, pulse = water.arrays()
    raw[0, 500] = np.nan
    raw[0, 1000:1200] = 0
    read, gate_samples = gated(water, raw, pulse)
    codes = read.unscored[0]
    assert np.flatnonzero(codes == Unscored.NOT_FINITE) * gate_samples == pytest.approx([490], abs=gate_samples)
    assert np.sum(codes == Unscored.DEAD) * gate_samples == pytest.approx(200, abs=2 * gate_samples)
    assert codes[-1] == Unscored.ROLL_OFF
    assert np.isfinite(read.iq).all()


@pytest.mark.parametrize(
    ("delay", "quiet_before", "first_range_m", "is_blanked"),
    [
        (0, False, None, True),
        (40, False, None, True),  # a separate transmitter, two pulses away
        (100, True, None, True),  # the recorder starts early
        (100, False, None, False),  # an object
        (0, False, 200.0, False),  # the ping starts far out
    ],
)
def test_only_what_can_be_the_transmit_pulse_is_blanked(delay, quiet_before, first_range_m, is_blanked):
    water = Water(*COMPLEX, pings=3, transmit_db=None)
    water.add(range(3), delay, 70)
    if quiet_before:
        water.scatterers[:, : round(delay * water.step) - 1] = 0
    first = scorable_samples(water.recording(first_range_m=first_range_m)).start / water.step
    assert delay + 19 <= first <= delay + 70 if is_blanked else first == 0


def test_a_ping_too_short_for_its_band_is_refused():
    recording = Water(*COMPLEX, pings=2, resolutions=40).recording()
    narrow = replace(recording, sonar=replace(recording.sonar, band_hz=(37_500, 38_500)))
    with pytest.raises(clutterlib.RecordingError, match=r"a ping lasts 4 ms.*Give pings of 8 ms"):
        cut_into_gates(narrow)
