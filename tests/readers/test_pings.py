"""Pings as other programs write them."""

import wave

import h5py
import numpy as np
import pytest
from scipy import signal
from scipy.io import savemat, wavfile

import clutterlib
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.sonar.pings import read_records
from clutterlib.sensors.sonar.records import Records
from clutterlib.simulate.sonar.echoes import lfm_pulse
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line

SEA = Setup()
PINGS = simulate_line(SurveyLine(SEA, pings=4, ping_samples=4000, targets=1))[0]
NARROW = simulate_line(SurveyLine(Setup(sweep_hz=(1e4, 1.6e4)), pings=2, ping_samples=4000, targets=0))[0]


def baseband(recording):
    return read_records(for_model(recording, "sonar", SEA.records), slice(None), slice(None)).baseband


def assert_alike(recording, pings=PINGS, within=1e-3):
    found, expected = (baseband(one) for one in (recording, clutterlib.from_array(pings, sample_rate=4e4)))
    found, expected = (values / np.linalg.norm(values) for values in (found, expected))
    assert np.linalg.norm(found - expected) < within


def write_24_bits(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((4, 3, 40_000, 0, "NONE", ""))
        file.writeframes((PINGS.T * 2**19).astype("<i4", order="C").view("u1").reshape(-1, 4)[:, :3].tobytes())


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["survey/data"], file["survey/time"], file["position"] = PINGS, np.arange(4000), np.zeros((100, 2))
        file["survey"].attrs["sampling_rate"] = 40_000


WRITERS = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(PINGS.astype(">f8"))),
    "a.npz": lambda path: np.savez_compressed(path, echo=PINGS),
    "a.mat": lambda path: savemat(path, {"x": PINGS, "Fs": 40_000, "t": np.arange(4000)}),
    "a.h5": write_hdf5,
    "float.wav": lambda path: wavfile.write(path, 40_000, PINGS.T),
    "16.wav": lambda path: wavfile.write(path, 40_000, np.rint(PINGS.T * 2000).astype(np.int16)),
    "24.wav": write_24_bits,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_records(tmp_path, name):
    WRITERS[name](tmp_path / name)
    recording = clutterlib.open(tmp_path / name, sample_rate=40_000)
    assert (recording.kind, recording.pulses, recording.sonar.samples) == ("sonar", 4, 4000)
    assert_alike(recording)


def test_pings_stored_as_columns_are_told_by_their_band():
    pings = simulate_line(SurveyLine(SEA, pings=1600, ping_samples=2000, targets=0))[0]
    assert clutterlib.from_array(pings, sample_rate=4e4).pulses == 1600
    with pytest.raises(clutterlib.RecordingError, match="Transpose it"):
        clutterlib.from_array(pings.T, sample_rate=4e4)


@pytest.mark.parametrize(
    "beside",
    [{"nav": np.ones((3, 2000))}, {"nav": np.ones((200, 2))}, {"gain": np.ones(100, complex)}, {"truth": np.ones(7)}],
)
def test_other_arrays_do_not_displace_a_ping(tmp_path, beside):
    np.savez(tmp_path / "a.npz", pings=PINGS[0, :, None], fs=4e4, **beside)
    assert_alike(clutterlib.open(tmp_path / "a.npz"), PINGS[:1])


def test_a_files_own_pulse_may_have_its_own_rate_and_a_row_for_each_ping(tmp_path):
    raw = np.random.default_rng(0).normal(size=(3, 4000))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["pulse"] = raw, np.tile(signal.chirp(np.arange(2000) / 2e5, 6e3, 0.01, 20e3), (3, 1))
        file.attrs.update(fs=4e4, raw=1, first_range_m=-2.0)
        file["pulse"].attrs["fs"] = 2e5
    recording = clutterlib.open(tmp_path / "a.h5")
    assert_alike(recording, np.array([np.correlate(ping, lfm_pulse(SEA), "full")[399:] for ping in raw]), 0.15)
    assert recording.sonar.first_range_m == -2


def test_a_band_may_be_an_attribute(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = PINGS
        file.attrs.update(fs=4e4, band_hz=[12e3, 14e3])
    assert clutterlib.open(tmp_path / "a.h5").sonar.band_hz == (12e3, 14e3)


def test_a_continuous_recording_is_cut_into_pings_and_placed_in_range(tmp_path):
    wavfile.write(tmp_path / "a.wav", 40_000, np.append(PINGS, np.zeros(7, np.float32)))
    (tmp_path / "s.yaml").write_text("ping_samples: 4000\nrange: {first_m: 100, step_m: 0.02}")
    recording = clutterlib.open(tmp_path / "a.wav", radar=tmp_path / "s.yaml")
    assert_alike(recording)
    assert (recording.prf, "last 7 samples" in recording.notes[0]) == (10, True)
    assert for_model(recording, "sonar", SEA.records).range_m[0] == pytest.approx(100 + 0.02 * 750.5)
    wavfile.write(tmp_path / "a.wav", 40_000, PINGS.reshape(2, -1).T)
    recording = clutterlib.open(tmp_path / "a.wav", radar=tmp_path / "s.yaml")
    assert recording.polarisations == ("ch0", "ch1")
    np.testing.assert_array_equal(recording.read_pings("ch1"), PINGS[2:])


@pytest.mark.parametrize("pulse_rate", [40_000, 1_000_000])
def test_raw_pings_are_filtered_with_their_pulse_at_any_rate(tmp_path, pulse_rate):
    raw = np.random.default_rng(0).normal(size=(3, 4000))
    np.save(tmp_path / "raw.npy", raw)
    pulse = signal.chirp(np.arange(pulse_rate // 100) / pulse_rate, 6e3, 0.01, 20e3)
    np.savez(tmp_path / "pulse.npz", volts=pulse, sample_rate_hz=pulse_rate)
    expected = np.array([np.correlate(ping, lfm_pulse(SEA), "full")[399:] for ping in raw])
    recording = clutterlib.open(tmp_path / "raw.npy", sample_rate=4e4, pulse=tmp_path / "pulse.npz")
    assert_alike(recording, expected, 1e-5 if pulse_rate == 40_000 else 0.15)


def test_the_ponds_measured_chirp_is_a_pulse_for_the_pond(samples, tmp_path):
    np.save(tmp_path / "raw.npy", np.random.default_rng(0).normal(size=(2, 3000)))
    recording = clutterlib.open(tmp_path / "raw.npy", sample_rate=1e5, pulse=samples.parent / "sonar/pond_chirp.npz")
    assert (len(recording.sonar.pulse), for_model(recording, "sonar", Setup(preset="pond").records).cells) == (660, 2)
    np.testing.assert_allclose(recording.sonar.band_hz, (1e3, 3e4), atol=2500)


def test_a_higher_sample_rate_gives_the_same_records():
    pings = PINGS[:, :1501]
    assert_alike(clutterlib.from_array(signal.resample(pings, 3602, axis=1), sample_rate=96_000), pings)


@pytest.mark.parametrize("seed", range(20))
def test_records_cover_a_ping_and_overlap_by_about_a_half_or_more(seed):
    rng = np.random.default_rng(seed)
    records = Records(4e4, int(rng.integers(400, 3000)), (6e3, 2e4))
    samples = records.samples + int(rng.integers(0, 10) ** 5)
    starts = records.starts(samples, 4e4)
    assert (starts[0], starts[-1] + records.samples) == (0, samples) or samples < 1.02 * records.samples
    assert all(0 < step <= 0.52 * records.samples for step in np.diff(starts))


@pytest.mark.parametrize(
    ("pings", "options", "cause"),
    [
        (PINGS, {"sample_rate": 32_000}, "sample rate is 32000 Hz.*6000 to 20000 Hz"),
        (PINGS, {"sample_rate": 80_000}, r"band is 1\d{4} to 40000 Hz.*6000 to 20000 Hz"),
        (
            PINGS,
            {"sample_rate": 40_000, "pulse": signal.chirp(np.arange(400), 0.15, 400, 0.3)},
            r"band is \d+ to 12\d{3}",
        ),
        (signal.resample(NARROW, 100_000, axis=1), {"sample_rate": 1e6}, r"band is (99|100)\d\d to 1(59|60)\d\d"),
        (np.abs(signal.hilbert(PINGS)), {"sample_rate": 40_000}, "an envelope"),
        (PINGS.T, {"sample_rate": 40_000}, "Transpose it"),
        (PINGS, {"sample_rate": 40_000, "pulse": signal.hilbert(lfm_pulse(SEA))}, "not one real waveform"),
        (PINGS[:, :1000], {"sample_rate": 40_000}, "1,000 samples.*takes 1,501"),
        (np.ones((600, 2), complex), {"prf": 1000}, "radar recording.*sonar model"),
    ],
)
def test_pings_that_do_not_cover_the_model_are_refused_with_both_values(pings, options, cause):
    with pytest.raises(clutterlib.ClutterError, match=cause):
        clutterlib.scan(clutterlib.from_array(pings, **options), model="sonar")


def test_a_wrong_file_or_call_names_its_cause(clutter, scene_file):
    np.save("a.npy", PINGS)
    np.save("iq.npy", np.ones((600, 2), complex))
    np.savez("two.npz", port=PINGS, starboard=PINGS, fs=4e4)
    wavfile.write("a.wav", 40_000, PINGS.T)
    with open("a.wav", "rb") as whole, open("cut.wav", "wb") as cut:  # noqa: PTH123
        cut.write(whole.read(20_058))
    for command, status, cause in (
        ("a.npy --model sonar", 2, "--sample-rate HZ"),
        ("a.wav --model radar", 2, "sonar recording, and the model is a radar model"),
        (f"{scene_file} --model sonar", 2, "radar recording, and the model is a sonar model"),
        ("iq.npy --model sonar --sample-rate 4e4", 2, "radar recording, and the model is a sonar model"),
        ("two.npz --model sonar", 2, "port (4 × 4,000), starboard"),
        ("a.wav --model sonar --pulse a.npy", 2, "not one real waveform"),
        ("cut.wav --model sonar", 1, "truncated"),
    ):
        found, _, errors = clutter("scan", *command.split(), "--out", "out", "--dry-run")
        assert (found, cause in errors) == (status, True), errors
