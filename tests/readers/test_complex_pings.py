"""Pings at baseband, several channels, and telling them from a radar's I/Q."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from scipy import signal
from scipy.io import savemat, wavfile

import clutterlib
from clutterlib import RecordingError, UsageError
from clutterlib.readers.opening import hints_from, source_of
from clutterlib.sensors.site import Hints, Site

RATE, CARRIER = 50_000, 120_000
TIME_S = np.arange(100) / RATE
PULSE = np.exp(1j * np.pi * (1e7 * TIME_S**2 - 2e4 * TIME_S))  # 20 kHz in 2 ms
PINGS = (np.random.default_rng(0).integers(-99, 99, (3, 500, 2)) @ [1, 1j]).astype(np.complex64)
PAIRS = np.stack([PINGS.real, PINGS.imag], axis=-1).astype(np.int16)
STATED = {"sample_rate": RATE, "carrier": CARRIER, "raw": 1}
CUBE = np.random.default_rng(1).normal(size=(2, 3, 500))


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({"run/data": PINGS, "run/pulse": PULSE, "run/time": np.arange(500), "nav": np.ones((90, 2))})
        file.attrs.update(STATED)


def write_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        for name, length in (("ping", 3), ("sample", 500), ("tap", 100)):
            file.createDimension(name, length)
        for part in ("real", "imag"):
            file.createVariable(f"echo_{part}", "f4", ("ping", "sample"))[:] = getattr(PINGS, part)
            file.createVariable(f"pulse_{part}", "f8", ("tap",))[:] = getattr(PULSE, part)
        file.setncatts(STATED)


def write_zarr(path, version=3):
    group = zarr.create_group(path, attributes=STATED, zarr_format=version)
    group.create_array("pings", data=PINGS, chunks=(2, 200))
    group.create_array("pulse", data=PULSE)


def write_sigmf(path, captures=({},), datatype="ci16_le"):
    captures = [{"core:sample_start": 0} | capture for capture in captures]
    whole = {"core:datatype": datatype, "core:sample_rate": RATE}
    path.write_text(json.dumps({"global": whole, "captures": captures}))
    PAIRS.tofile(path.with_suffix(".sigmf-data"))


SELF_DESCRIBED = {
    "a.npz": lambda path: np.savez(path, x=PINGS, pulse=PULSE, **STATED),
    "pairs.npz": lambda path: np.savez(path, x=PAIRS, pulse=np.column_stack([PULSE.real, PULSE.imag]), **STATED),
    "a.mat": lambda path: savemat(path, {"I": PINGS.real, "Q": PINGS.imag, "pulse": PULSE, **STATED}),
    "a.h5": write_hdf5,
    "a.nc": write_netcdf,
    "a.zarr": write_zarr,
    "v2.zarr": lambda path: write_zarr(path, 2),
}
BARE = {
    "a.npy": lambda path: np.save(path, PINGS),
    "pairs.npy": lambda path: np.save(path, PAIRS),
    "stream.npy": lambda path: np.save(path, PINGS.ravel()),
    "a.wav": lambda path: wavfile.write(path, RATE, PAIRS.reshape(-1, 2)),
    "a.sigmf-meta": write_sigmf,
}


def assert_is_the_pings(recording):
    sonar = recording.sonar
    assert (recording.carrier, sonar.baseband_hz, sonar.sample_rate) == (CARRIER, CARRIER, RATE)
    np.testing.assert_array_equal(recording.read_pings(), PINGS)
    np.testing.assert_array_equal(recording.read_pings(pings=slice(1, 3), samples=slice(7, 20)), PINGS[1:, 7:20])
    np.testing.assert_allclose(sonar.pulse, PULSE / 10)
    np.testing.assert_allclose(sonar.band_hz, (110e3, 130e3), atol=2500)


@pytest.mark.parametrize("name", SELF_DESCRIBED)
def test_a_file_that_describes_its_pings_needs_no_options_and_is_never_a_radars(tmp_path, name):
    SELF_DESCRIBED[name](tmp_path / name)
    assert_is_the_pings(clutterlib.open(tmp_path / name))
    with pytest.raises(UsageError, match="it is a sonar recording"):
        source_of(tmp_path / name).open(Hints(model_kind="radar"))


@pytest.mark.parametrize("name", BARE)
def test_bare_samples_are_pings_given_a_sample_rate_and_carrier(tmp_path, name):
    BARE[name](tmp_path / name)
    np.save(tmp_path / "pulse.npy", PULSE)
    (tmp_path / "s.yaml").write_text(f"ping_samples: 500\ncarrier: {CARRIER}\nsound_speed: 1470\nfirst_range_m: 2")
    recording = clutterlib.open(
        tmp_path / name, sample_rate=RATE, pulse=tmp_path / "pulse.npy", radar=tmp_path / "s.yaml"
    )
    assert_is_the_pings(recording)
    assert (recording.sonar.range_m(RATE), recording.prf, recording.assumed) == (2 + 735, 100, {})


def test_sigmf_captures_with_gaps_between_them_are_pings(tmp_path):
    captures = [
        {"core:sample_start": 500 * ping, "core:frequency": CARRIER, "core:datetime": f"2024-01-01T00:00:0{2 * ping}Z"}
        for ping in range(3)
    ]
    write_sigmf(tmp_path / "a.sigmf-meta", captures)
    recording = clutterlib.open(tmp_path / "a.sigmf-meta")
    assert (recording.prf, recording.start_utc.year, recording.carrier) == (0.5, 2024, CARRIER)
    np.testing.assert_array_equal(recording.read_pings(), PINGS)
    captures[2]["core:sample_start"] = 900
    write_sigmf(tmp_path / "a.sigmf-meta", captures)
    with pytest.raises(RecordingError, match="not whole pings"):
        clutterlib.open(tmp_path / "a.sigmf-meta")


def test_real_sigmf_samples_are_pings(tmp_path):
    write_sigmf(tmp_path / "a.sigmf-meta", datatype="ri16_le")
    recording = clutterlib.open(tmp_path / "a.sigmf-meta", sample_rate=RATE)
    np.testing.assert_array_equal(recording.read_pings()[0], PAIRS.ravel())


def test_unsigned_pairs_are_centred():
    recording = clutterlib.from_array((PAIRS + 128).astype(np.uint8), sample_rate=RATE, carrier=CARRIER)
    np.testing.assert_array_equal(recording.read_pings(), PINGS + 0.5 + 0.5j)


def test_a_real_replica_is_brought_to_baseband(tmp_path):
    np.save(tmp_path / "a.npy", PINGS)
    volts = signal.chirp(np.arange(2000) / 1e6, 110e3, 0.002, 130e3)
    np.savez(tmp_path / "pulse.npz", volts=volts, fs=1e6)
    options = {"sample_rate": RATE, "pulse": tmp_path / "pulse.npz"}
    replica = clutterlib.open(tmp_path / "a.npy", carrier=CARRIER, **options).sonar.pulse
    assert abs(np.vdot(replica, PULSE / 10)) > 0.99
    with pytest.raises(UsageError, match="--carrier HZ"):
        clutterlib.open(tmp_path / "a.npy", **options)
    with pytest.raises(RecordingError, match=r"its pulse is real, from 10.* about 300000 Hz"):
        clutterlib.open(tmp_path / "a.npy", carrier=3e5, **options)
    shape = clutterlib.from_array(PINGS, sample_rate=RATE, carrier=CARRIER, pulse=np.ones(4)).sonar.pulse
    np.testing.assert_array_equal(shape, np.full(4, 0.5 + 0j), strict=True)


def test_without_a_carrier_the_bands_width_is_known_and_the_cylinder_model_refuses():
    recording = clutterlib.from_array(PINGS, sample_rate=RATE, pulse=PULSE)
    assert np.diff(recording.sonar.band_hz) == pytest.approx(20e3, rel=0.25)
    assert list(recording.assumed) == ["prf_hz", "range_m", "sound_speed", "carrier_hz"]
    with pytest.raises(UsageError, match="--carrier HZ"):
        clutterlib.scan(recording, model="sonar")


@pytest.mark.parametrize("band_hz", [(110e3, 130e3), (-10e3, 10e3)])
def test_a_stated_band_may_be_about_the_carrier(tmp_path, band_hz):
    np.savez(tmp_path / "a.npz", pings=PINGS, fs=RATE, carrier=CARRIER, band_hz=band_hz)
    assert clutterlib.open(tmp_path / "a.npz").sonar.band_hz == (110e3, 130e3)


@pytest.mark.parametrize("model_kind", [None, "radar", "sonar"])
@pytest.mark.parametrize(
    ("stated", "options"),
    [
        ({"prf": 1000, "fs": 6e7}, {}),
        ({"prf": 1000, "fs": 1000, "carrier": 9390}, {"sample_rate": 4e4}),
        ({"fs": 1000, "carrier": 9.39e9}, {"prf": 1000, "sample_rate": 4e4}),
        ({"fs": 6e7, "carrier": 9390}, {"prf": 1000}),
        ({"fs": 1000, "ping": np.arange(600)}, {"prf": 1000}),
        ({}, {"prf": 1000, "sample_rate": 4e4}),
    ],
)
def test_a_radars_iq_is_never_taken_for_pings(tmp_path, stated, options, model_kind):
    np.savez(tmp_path / "a.npz", iq=np.ones((600, 64), complex), **stated)
    source, hints = source_of(tmp_path / "a.npz"), Hints(**options, model_kind=model_kind)
    if model_kind == "sonar":
        with pytest.raises(UsageError, match="it is a radar recording"):
            source.open(hints)
    else:
        assert source.open(hints).kind == "radar"


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"x": PINGS, "fs": RATE}, {}, "--prf HZ. If it holds a sonar's complex pings"),
        ({"x": PINGS, "fs": RATE, "carrier": CARRIER}, {"prf": 1000}, "is a sonar's, and --prf is for a radar"),
        ({"x": PINGS.T, "prf": 1000}, {"carrier": 9390}, "--carrier 9390: out of range for a radar"),
        ({"x": PINGS.T, "prf": 1000}, {"carrier": 5e8}, "out of range"),
        ({"pings": PINGS.T, "fs": RATE}, {}, "Transpose it to pings × samples"),
        ({"pings": PAIRS, "fs": RATE}, {}, "If they are I and Q, give --carrier"),
        ({"pings": PINGS, "carrier": CARRIER}, {}, "--sample-rate HZ"),
        ({"pings": PINGS, "fs": RATE, "carrier": CARRIER, "band_hz": [1e4, 2e4]}, {}, "not about its carrier"),
        ({"x": CUBE, "fs": RATE}, {}, "radar cube.*need --sample-rate"),
        ({"pings": CUBE.T[..., :1], "fs": RATE}, {}, "Transpose it to channels × pings × samples"),
        ({"pings": np.ones((40, 3, 100)), "fs": RATE}, {}, "40 channels × 3 pings.*another order"),
        ({"pings": CUBE + 0j, "fs": RATE, "carrier": [1e4, 2e4, 3e4]}, {}, "3 values of its carrier, for 2"),
        ({"pings": CUBE, "fs": RATE, "raw": 1, "pulse": CUBE[0]}, {}, "nor a row for each of its 2 channels"),
        ({"pings": CUBE, "fs": RATE}, {"variable": "ch2"}, "no channel named ch2, only ch0, ch1"),
        ({"pings": CUBE[0], "fs": RATE}, {"variable": "ch0"}, "no pings named ch0"),
    ],
)
def test_what_is_doubtful_is_refused_with_the_remedy(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(clutterlib.ClutterError, match=cause):
        clutterlib.open(tmp_path / "a.npz", **options)


def test_each_channel_may_have_its_own_pulse_and_carrier(tmp_path):
    pulses = np.stack([PULSE, np.where(np.arange(100) < 25, 1, np.nan)])
    pings = np.stack([PINGS, 2 * PINGS])
    np.savez(tmp_path / "a.npz", pings=pings, pulse=pulses, **STATED | {"carrier": [CARRIER, 200e3]})
    in_memory = clutterlib.from_array(pings, sample_rate=RATE, carrier=[CARRIER, 200e3], pulse=pulses)
    for recording in (clutterlib.open(tmp_path / "a.npz"), in_memory):
        assert_is_the_pings(recording)
        second = recording.sonar.of_channel("ch1")
        assert (recording.polarisations, second.baseband_hz, len(second.pulse)) == (("ch0", "ch1"), 200e3, 25)
        np.testing.assert_allclose(second.band_hz, (199e3, 201e3), atol=150)
    for variable in ("ch1", "pings/ch1"):
        alone = clutterlib.open(tmp_path / "a.npz", variable=variable)
        assert (alone.polarisations, alone.carrier, alone.sonar.unlike_channels) == (("ch1",), 200e3, {})
        np.testing.assert_array_equal(alone.read_pings(), 2 * PINGS)
        assert alone.details["variable"] == "pings/ch1"


def test_naming_the_channels_settles_the_order_of_the_axes():
    names = [f"beam{number}" for number in range(12)]
    recording = clutterlib.from_array(np.ones((12, 1, 100)), sample_rate=RATE, pulse=PULSE.real, channels=names)
    assert (recording.polarisations, recording.pulses, recording.sonar.unlike_channels) == (tuple(names), 1, {})
    for wrong, cause in ((["a", "A"], "different names"), (["a/b", "c"], "pattern"), (["a"], "2 channel.*1 are named")):
        with pytest.raises(UsageError, match=cause):
            clutterlib.from_array(CUBE, sample_rate=RATE, channels=wrong)


@pytest.mark.parametrize(
    ("stated", "site", "first_m", "speed", "assumed"),
    [
        ({}, "", np.nan, 1500, []),
        ({"raw": 1, "pulse": PULSE.real}, "", 0, 1500, ["range_m", "sound_speed"]),
        ({"sound_speed": 343}, "", 0, 343, ["range_m"]),
        ({"sound_speed": 343}, "sound_speed: 1500\nfirst_range_m: 3", 3, 343, []),
        ({"sound_speed": 343}, "range: {first_m: 5, step_m: 0.01}", 5, 1000, []),
        ({"first_range_m": 7}, "sound_speed: 1480\nfirst_range_m: 3", 7, 1480, []),
    ],
)
def test_the_range_comes_from_the_file_then_the_site_then_an_assumption(
    tmp_path, stated, site, first_m, speed, assumed
):
    np.savez(tmp_path / "a.npz", pings=CUBE[0], fs=RATE, ping_rate=2, **stated)
    (tmp_path / "s.yaml").write_text(site or "{}")
    recording = source_of(tmp_path / "a.npz").open(hints_from(radar=tmp_path / "s.yaml"))
    np.testing.assert_equal((recording.sonar.first_range_m, recording.sonar.sound_speed), (first_m, speed))
    assert list(recording.assumed) == assumed


def test_a_site_stores_its_sonar_keys_only_if_they_are_given():
    assert Site(sound_speed=1480).model_dump().keys() - Site().model_dump().keys() == {"sound_speed"}


def test_a_pickled_array_in_a_store_is_never_loaded(tmp_path):
    write_zarr(store := tmp_path / "a.zarr", 2)
    description = json.loads((store / "pulse/.zarray").read_text())
    (store / "pulse/.zarray").write_text(json.dumps(description | {"compressor": {"id": "pickle", "protocol": 4}}))
    with pytest.raises(RecordingError, match="pickle"):
        clutterlib.open(store)


def test_info_shows_each_channels_form(clutter):
    np.savez("one.npz", pings=PINGS, fs=RATE, raw=1, pulse=PULSE, sound_speed=1480)
    np.savez("two.npz", pings=CUBE + 1j, fs=RATE, carrier=[38e3, 70e3], band_hz=[37e3, 39e3, 60e3, 80e3])
    one, two = (clutter("info", name)[1] for name in ("one.npz", "two.npz"))
    assert "from 0 to 7.4 m (assumed)" in one
    assert "complex about 50000 Hz (assumed)\nsound speed    1480 m/s" in one
    assert "ch1            matched-filtered; 500 samples at 50000 Hz; 60000 to 80000 Hz" in two
    assert json.loads(clutter("info", "two.npz", "--json")[1])["channels"]["ch0"]["baseband_hz"] == 38e3
