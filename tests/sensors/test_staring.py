"""What only has the shape of staring I/Q is refused with its cause, and all that is staring I/Q goes through."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io
from scipy.ndimage import gaussian_filter1d

import clutterlib
from clutterlib import RecordingError
from clutterlib.sensors.radar.staring_check import check_staring_iq
from tests.helpers import noise, scene_iq, tone, write_sdrdsp


def sea(seed, pulses, cells, *, doppler_hz=60, memory=3.0):
    """(pulses, cells), 20 dB over the noise. Its speckle lasts `memory` pulses, and each cell has its own level."""
    speckle = gaussian_filter1d(noise(seed, pulses, cells), memory, axis=0)
    levels = np.exp(0.4 * np.random.default_rng(seed).normal(size=cells))
    return 10 * levels * speckle / speckle.std() * tone(doppler_hz, pulses)[:, None] + noise(seed + 99, pulses, cells)


def random_phase(pulses):
    return np.exp(2j * np.pi * np.random.default_rng(7).random((pulses, 1)))


def oversampled(iq):
    return gaussian_filter1d(iq, 2, axis=1)


def counts(iq, gain):
    return np.clip(np.round(gain * np.stack([iq.real, iq.imag], axis=-1) + 128), 0, 255)


def pairs(first, second):
    return np.column_stack([first, second])


CELL = sea(0, 3000, 1)[:, 0]
SECONDS = np.arange(3000) / 1000
WALK = np.random.default_rng(0).normal(size=(3000, 2)).cumsum(axis=0)
NOT_STARING_IQ = {
    "transposed": (lambda: sea(1, 2000, 520).T, "axes are swapped"),
    "transposed, at no Doppler": (lambda: sea(1, 600, 900, doppler_hz=0).T, "axes are swapped"),
    "transposed and oversampled": (lambda: oversampled(sea(1, 1500, 520)).T, "axes are swapped"),
    "transposed, with sea near by": (
        lambda: np.hstack([sea(1, 1500, 50), noise(2, 1500, 500)]).T,
        "axes are swapped",
    ),
    "transposed, a target in noise": (
        lambda: (noise(2, 1500, 520) + 8 * np.outer(tone(30, 1500), np.arange(520) == 77)).T,
        "axes are swapped",
    ),
    "magnetron": (lambda: sea(2, 3000, 12) * random_phase(3000), "magnetron"),
    "magnetron, one cell of counts": (lambda: counts(sea(2, 600, 1) * random_phase(600), 2), "magnetron"),
    "magnetron, land": (lambda: (noise(2, 600, 4) + np.array([0, 40, 0, 0])) * random_phase(600), "magnetron"),
    "radians": (lambda: pairs(abs(CELL), np.angle(CELL)), "magnitudes and angles"),
    "degrees, decibels": (lambda: pairs(np.angle(CELL, deg=True) % 360, 20 * np.log10(abs(CELL))), "and angles"),
    "unwrapped": (lambda: pairs(abs(CELL), np.unwrap(np.angle(CELL / tone(60, 3000)))), "magnitude and an angle"),
    "time": (lambda: pairs(1.7e9 + SECONDS, abs(CELL)), "a time or a count"),
    "track": (lambda: [44.6, -63.4] + 1e-4 * WALK, "latitudes and longitudes"),
    "real as complex": (lambda: sea(3, 600, 4).real + 0j, "one real quantity"),
    "amplitude as complex": (lambda: abs(CELL) + 0j, "one real quantity"),
    "I copied to Q": (lambda: counts(sea(3, 600, 4).real * (1 + 1j), 2), "one real quantity"),
    "cube": (lambda: sea(3, 600, 24).reshape(600, 6, 4), "radar cube of 600 × 6 × 4"),
}
STARING_IQ = {
    "noise": noise,
    "sea": sea,
    "fast, wide sea": lambda *shape: sea(*shape, doppler_hz=400, memory=0.4),
    "oversampled noise": lambda *shape: oversampled(noise(*shape)),
    "oversampled wide sea": lambda *shape: oversampled(sea(*shape, doppler_hz=400, memory=0.3)),
    "land": lambda *shape: noise(*shape) + 300 * np.exp(1j * np.arange(shape[2])),
    "hum": lambda *shape: oversampled(noise(*shape)) + 3 * tone(250, shape[1]).real[:, None],
    "aliasing boat": lambda *shape: noise(*shape) + 50 * np.exp(0.01j * np.arange(shape[1])[:, None] ** 2),
    "pure tone": lambda seed, pulses, cells: np.pi * np.outer(tone(37, pulses), np.ones(cells)),
    "spikes": lambda *shape: noise(*shape) * np.exp(8 * gaussian_filter1d(noise(9, *shape[1:]).real, 10, axis=0)),
    "half a count": lambda *shape: counts(noise(*shape), 0.7),
    "clipped": lambda *shape: counts(noise(*shape), 400),
    "lost pulses": lambda *shape: np.where(random_phase(shape[1]).real > 0.8, np.nan, sea(*shape)),
}


@pytest.mark.parametrize("kind", NOT_STARING_IQ)
def test_other_data_is_refused_with_its_cause(kind):
    make, cause = NOT_STARING_IQ[kind]
    with pytest.raises(RecordingError, match=cause):
        clutterlib.scan(clutterlib.from_array(make(), prf=1000))


@pytest.mark.parametrize("kind", STARING_IQ)
def test_staring_iq_is_never_refused(kind):
    refused = []
    for seed, shape in enumerate([(512, 1), (5000, 1), (600, 3), (3000, 14), (520, 530)]):
        try:
            check_staring_iq(clutterlib.from_array(STARING_IQ[kind](seed, *shape), prf=1000))
        except RecordingError as error:
            refused.append((shape, str(error)))
    assert not refused


def test_a_simulated_scene_passes_until_its_phase_is_random():
    iq = scene_iq(cells=6, pulses=4096)[0].T
    check_staring_iq(clutterlib.from_array(iq, prf=1000))
    with pytest.raises(RecordingError, match="not coherent"):
        check_staring_iq(clutterlib.from_array((iq - iq.mean()) * random_phase(4096), prf=1000))


def test_every_real_sample_passes(samples):
    files = [path for path in samples.iterdir() if path.suffix in (".mat", ".npy")]
    assert files
    for path in files:
        check_staring_iq(clutterlib.open(path, prf=1000))


def test_little_of_a_huge_recording_is_read():
    read = []

    def read_parts(pol, cells, pulses):
        iq = noise(0, pulses.stop - pulses.start, cells.stop - cells.start)
        read.append(iq.size)
        return iq.real, iq.imag

    small = clutterlib.from_array(CELL, prf=1000)
    check_staring_iq(replace(small, pulses=10**8, cells=50_000, read_parts=read_parts))
    assert 0 < sum(read) < 2**20


def test_the_command_refuses_too(clutter):
    np.savetxt("polar.csv", pairs(abs(CELL), np.angle(CELL)), delimiter=",")
    status, _, errors = clutter("scan", "polar.csv", "--prf", "1000", "--out", "out", "--dry-run")
    assert (status, "magnitudes and angles" in errors) == (1, True)


ECHO = sea(4, 3000, 4)
TURNING_DEG = 144 * SECONDS % 360


def save_hdf5(path, arrays, units=None):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        for key, unit in (units or {}).items():
            file[key].attrs["units"] = unit


@pytest.mark.parametrize(
    "azimuth",
    [
        {"azimuth_deg": TURNING_DEG},
        {"antenna/Az": np.radians(TURNING_DEG)[:, None]},
        {"bearing": np.radians(144 * SECONDS)},
        {"azimuthAngle": 144 * SECONDS[::100] % 360},
        {"theta": TURNING_DEG},
        {"azimuth": 1 + 0.5 * np.abs(SECONDS % 2 - 1)},  # a sector scan, in radians
    ],
    ids=lambda arrays: next(iter(arrays)),
)
def test_a_turning_antenna_is_not_scanned(tmp_path, azimuth):
    save_hdf5(tmp_path / "a.h5", {"iq": ECHO} | azimuth)
    with pytest.raises(RecordingError, match="antenna turning"):
        clutterlib.scan(clutterlib.open(tmp_path / "a.h5", prf=1000))


def test_an_azimuth_is_found_in_text_matlab_and_a_yantai_header(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.c_[CELL.real, CELL.imag, np.radians(TURNING_DEG)], header="I Q azimuth_rad")
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"iq": ECHO, "az": TURNING_DEG}})
    yantai = scipy.io.loadmat(write_sdrdsp(tmp_path / "b.mat", ECHO, ECHO))
    yantai["amplitude_complex_info"][:, 8] = TURNING_DEG
    scipy.io.savemat(
        tmp_path / "b.mat", {key: yantai[key] for key in ("amplitude_complex_info", "amplitude_complex_T1")}
    )
    for name in ("a.csv", "a.mat", "b.mat"):
        azimuth = clutterlib.open(tmp_path / name, prf=1000).read_azimuth(slice(None))
        np.testing.assert_allclose(azimuth, TURNING_DEG, atol=1e-9)


def test_an_antenna_is_scanned_while_it_stares(tmp_path):
    save_hdf5(tmp_path / "a.h5", {"iq": ECHO, "az": 2 + np.maximum(SECONDS - 2, 0)}, units={"az": "radians"})
    recording = clutterlib.open(tmp_path / "a.h5", prf=1000)
    assert recording.read_azimuth(slice(1))[0] == pytest.approx(114.59, abs=0.01)
    summary = clutterlib.scan(recording).summary
    assert summary["windows"] > summary["unscored_windows"] > 0
    assert summary["unscored"].startswith("antenna turning")
    (tmp_path / "site.yaml").write_text("beamwidth_deg: 40")
    assert clutterlib.open(tmp_path / "a.h5", prf=1000, radar=tmp_path / "site.yaml").beamwidth_deg == 40


def test_other_angles_are_no_azimuth(tmp_path):
    others = {"angle": np.angle(tone(60, 3000)), "wind_bearing": TURNING_DEG, "ax": WALK[:, 0], "az": WALK[:, 1]}
    save_hdf5(tmp_path / "a.h5", {"iq": ECHO} | others)
    assert clutterlib.open(tmp_path / "a.h5", prf=1000).read_azimuth is None


@pytest.mark.parametrize(
    "aside",
    [
        {"latlon": [44.6, -63.4] + 1e-4 * WALK},
        {"p": 3 * WALK},
        {"wind": np.diff(WALK, axis=0)},
        {"log": pairs(SECONDS, abs(CELL))},
    ],
    ids=lambda arrays: next(iter(arrays)),
)
def test_a_table_beside_the_echo_is_never_taken_for_it(tmp_path, aside):
    def opened(echo, **options):
        np.savez(tmp_path / "a.npz", z=echo, **aside)
        return clutterlib.open(tmp_path / "a.npz", prf=1000, **options)

    np.testing.assert_array_equal(opened(ECHO).read(), ECHO.T)
    with pytest.raises(RecordingError, match="z is a radar cube of 3,000 × 2 × 2"):
        opened(ECHO.reshape(-1, 2, 2))
    with pytest.raises(RecordingError, match="no I/Q, only z"):
        opened(abs(ECHO))
    assert opened(ECHO, variable=next(iter(aside))).cells == 1


def test_a_reference_pulse_beside_a_cube_is_not_the_echo_but_a_matrix_is(tmp_path):
    cube = noise(0, 600, 8, 4)
    np.savez(tmp_path / "a.npz", frames=cube, chirp=tone(100, 1024))
    with pytest.raises(RecordingError, match=r"frames is a radar cube.*If chirp is the echo"):
        clutterlib.open(tmp_path / "a.npz", prf=1000)
    np.savez(tmp_path / "a.npz", maps=cube, z=ECHO)
    assert clutterlib.open(tmp_path / "a.npz", prf=1000).cells == 4
