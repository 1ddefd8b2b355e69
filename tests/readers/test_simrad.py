"""Simrad files, which are written here as `.raw` and converted by echopype."""

import shutil
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import zarr

import clutterlib
from benchmarks.simrad_files import SOUND_SPEED, START, Channel, write_ek60, write_ek80
from clutterlib.readers.finding import find_sources
from clutterlib.readers.formats import simrad_raw
from clutterlib.readers.opening import Source, is_unchanged, version_of
from clutterlib.readers.simrad.ping_times import on_one_clock
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import files_under, locate, publish

echopype = pytest.importorskip("echopype", reason="the extra `simrad` is not installed")
pytestmark = pytest.mark.filterwarnings("ignore:::zarr", "ignore:::echopype", "ignore:::xarray")

POWER = {"form": "power", "decimations": (96, 4), "samples": 300, "target_m": 20.0}
EK80 = {
    "38kHz": Channel(38, "CW", decimations=(16, 4), samples=400, target_m=7.0),
    "70kHz": Channel(70, "FM", (55e3, 90e3), decimations=(8, 3), samples=900, quadrants=3, target_m=6.0),
    "120kHz": Channel(120, "FM", (90e3, 170e3), changes={2: {"samples": 1000}}),
}
EK60 = {
    "38kHz": Channel(38, **POWER),
    "120kHz": Channel(120, **POWER | {"samples": 150}, times_s=(0.25, 0.75, 1.25), changes={1: {"samples": 200}}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simrad")
    for name, write, channels in (("EK80", write_ek80, EK80), ("EK60", write_ek60, EK60)):
        write(folder / f"{name}.raw", list(channels.values()))
        parsed = echopype.open_raw(folder / f"{name}.raw", name)
        parsed.to_netcdf(folder / f"{name}.nc")
        parsed.to_zarr(folder / f"{name}.zarr")
    return folder


def filtered(recording, channel):
    pulse = recording.sonar.of_channel(channel).pulse
    pings = np.nan_to_num(recording.read_pings(channel))
    return np.array([np.correlate(ping, pulse, "full")[len(pulse) - 1 :] for ping in pings])


def echo_start_m(recording, channel):
    """In each ping, or NaN."""
    sonar = recording.sonar.of_channel(channel)
    pings = recording.read_pings(channel)
    sample = (pings > 1e-3).argmax(axis=1) if sonar.is_envelope else np.abs(filtered(recording, channel)).argmax(axis=1)
    return np.where(np.isfinite(pings).any(axis=1), sonar.range_m(sample), np.nan)


@pytest.mark.parametrize("suffix", [".raw", ".nc", ".zarr"])
def test_an_ek80s_channels_have_their_own_bands_and_the_targets_ranges(folder, suffix):
    recording = clutterlib.open(folder / f"EK80{suffix}")
    assert (recording.polarisations, recording.pulses, recording.prf) == (tuple(EK80), 4, 2)
    assert (recording.start_utc, recording.remarks) == (START, [])
    for name, channel in EK80.items():
        sonar = recording.sonar.of_channel(name)
        assert (sonar.samples, sonar.sample_rate) == (channel.samples, pytest.approx(1 / channel.interval_s))
        np.testing.assert_allclose(sonar.band_hz, channel.band_hz, atol=0.51 / channel.pulse_s)
        np.testing.assert_allclose(echo_start_m(recording, name), channel.target_m, atol=sonar.range_m(1))
        power = np.abs(np.fft.fft(recording.read_pings(name)[0])) ** 2
        hz = sonar.baseband_hz + np.fft.fftfreq(len(power), channel.interval_s)
        assert power[(sonar.band_hz[0] <= hz) & (hz <= sonar.band_hz[1])].sum() > 0.7 * power.sum()
    assert np.isfinite(recording.read_pings("120kHz")).sum(axis=1).tolist() == [1500, 1500, 1000, 1500]


def test_pulse_compression_is_echopypes(folder):
    from echopype.calibrate import ek80_complex

    parsed = echopype.open_converted(folder / "EK80.nc")
    beam, vendor = parsed["Sonar/Beam_group1"].load(), parsed["Vendor_specific"].load()
    chirps, _ = ek80_complex.get_transmit_signal(
        beam, ek80_complex.get_filter_coeff(vendor), "BB", vendor["receiver_sampling_frequency"]
    )
    theirs = ek80_complex.compress_pulse(beam["backscatter_r"] + 1j * beam["backscatter_i"], chirps).mean("beam")
    recording = clutterlib.open(folder / "EK80.nc")
    for name in ("70kHz", "120kHz"):
        channel = EK80[name]
        expected = np.abs(theirs.sel(channel=channel.id).fillna(0).to_numpy()[:, : channel.samples])
        expected /= np.linalg.norm(chirps[channel.id])
        # The first sample is real, and echopype takes an imaginary part of 0 for a missing one.
        np.testing.assert_allclose(
            np.abs(filtered(recording, name))[:, 1:], expected[:, 1:], atol=1e-5 * expected.max()
        )


@pytest.mark.parametrize("suffix", [".raw", ".nc", ".zarr"])
def test_an_ek60s_channels_ping_in_turn_and_give_amplitudes(folder, suffix):
    recording = clutterlib.open(folder / f"EK60{suffix}")
    assert (recording.polarisations, recording.pulses, recording.prf, recording.remarks) == (tuple(EK60), 4, 2, [])
    sonar = recording.sonar.of_channel("120kHz")
    assert (sonar.is_envelope, sonar.pulse, sonar.samples, sonar.sound_speed) == (True, None, 200, SOUND_SPEED)
    assert np.diff(sonar.band_hz) == pytest.approx(1 / 0.001024)
    np.testing.assert_allclose(echo_start_m(recording, "120kHz"), [20, 20, 20, np.nan], atol=sonar.range_m(1))
    assert recording.read_pings("38kHz").max() ** 2 == pytest.approx(1e-5, rel=0.01)
    alone = clutterlib.open(folder / f"EK60{suffix}", variable="120khz")
    assert (alone.polarisations, alone.pulses, alone.start_utc) == (("120kHz",), 3, START + timedelta(seconds=0.25))


@pytest.mark.parametrize("name", ["EK80.nc", "EK60.zarr"])
def test_any_part_of_a_channel_is_that_part_of_the_whole(folder, name):
    recording = clutterlib.open(folder / name)
    whole = recording.read_pings("120kHz")
    for pings, samples in ((slice(1, 3), slice(37, 180)), (slice(0, 4, 3), slice(100, 10**4)), (slice(3, 4), slice(5))):
        np.testing.assert_array_equal(
            recording.read_pings("120kHz", pings=pings, samples=samples), whole[pings, samples]
        )


def test_settings_that_change_make_channels_whose_ranges_are_right(tmp_path):
    longer = {"pulse_s": 0.002048, "decimations": (96, 8)}
    channels = [Channel(38, **POWER, changes={2: longer, 3: longer}), Channel(120, **POWER, offset=40)]
    write_ek60(tmp_path / "a.raw", channels, sound_speed=lambda time_s: SOUND_SPEED + 30 * (time_s > 1.2))
    recording = clutterlib.open(tmp_path / "a.raw")
    expected = {"38kHz": [20, 20, np.nan, np.nan], "38kHz.2": [np.nan, np.nan, 20, 20], "120kHz": [20] * 4}
    assert recording.polarisations == tuple(expected)
    for name, ranges in expected.items():
        np.testing.assert_allclose(echo_start_m(recording, name), ranges, atol=0.38)
    assert "other settings are the channel 38kHz.2" in recording.notes[0]
    assert "off by up to 2.0%" in recording.notes[1]
    alone = clutterlib.open(tmp_path / "a.raw", variable="120kHz")
    assert alone.sonar.first_range_m == pytest.approx(40 * 256e-6 * SOUND_SPEED / 2)


def test_three_beam_groups_are_read_and_one_that_echopype_did_not_save_is_named(tmp_path):
    write_ek80(tmp_path / "a.raw", [EK80["38kHz"], EK80["70kHz"], Channel(18, **POWER)])
    recording = clutterlib.open(tmp_path / "a.raw")
    assert [recording.sonar.of_channel(name).is_envelope for name in recording.polarisations] == [True, False, False]
    echopype.open_raw(tmp_path / "a.raw", "EK80").to_netcdf(tmp_path / "a.nc")
    converted = clutterlib.open(tmp_path / "a.nc")
    assert ("18kHz" in converted.polarisations) != any("channels are missing" in note for note in converted.notes)


@pytest.mark.parametrize("seed", range(20))
def test_every_ping_gets_its_own_number_within_a_round_of_its_time(seed):
    rng = np.random.default_rng(seed)
    delays = np.arange(3) / 3 * (seed % 2)  # in turn, or together
    times_s = [(np.arange(50) + delay + rng.normal(0, 0.002, 50))[rng.random(50) > 0.05] for delay in delays]
    clock, numbers = on_one_clock(times_s)
    assert 48 <= len(clock) <= 51
    for own, numbered in zip(times_s, numbers, strict=True):
        assert np.all(np.diff(numbered) > 0)
        assert np.abs(own - clock[numbered]).max() < 1


def test_converted_files_open_without_echopype(folder):
    paths = [str(folder / name) for name in ("EK80.nc", "EK60.zarr")]
    code = f"import sys, clutterlib; [clutterlib.open(path).read_pings() for path in {paths}]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"echopype", "xarray", "dask"} & set(loaded.stdout.split())
    assert not loaded.stderr


def test_a_raw_file_that_can_not_be_read_says_why(folder, tmp_path, monkeypatch):
    content = (folder / "EK60.raw").read_bytes()
    (tmp_path / "cut.raw").write_bytes(content[:-100])
    (tmp_path / "head.raw").write_bytes(content[:300])
    assert "cut short" in clutterlib.open(tmp_path / "cut.raw").notes[0]
    with pytest.raises(clutterlib.RecordingError, match="truncated or damaged"):
        clutterlib.open(tmp_path / "head.raw")
    with pytest.raises(clutterlib.UsageError, match="no channel named 200kHz, only 38kHz, 120kHz"):
        clutterlib.open(folder / "EK60.raw", variable="200kHz")
    monkeypatch.setattr(simrad_raw, "find_spec", lambda name: None)
    with pytest.raises(clutterlib.UsageError, match=r"pip install 'clutterlib\[simrad\]'"):
        clutterlib.open(folder / "EK60.raw")


def test_a_store_is_found_and_versioned_as_one_recording(folder, tmp_path):
    store = shutil.copytree(folder / "EK60.zarr", tmp_path / "day/a.zarr")
    shutil.copy(folder / "EK60.raw", tmp_path)
    (tmp_path / "photo.raw").write_bytes(bytes(100))
    for given, names in (
        ("", ["EK60.raw", "day/a.zarr"]),
        ("day/a.zarr/", ["a.zarr"]),
        ("day/*", ["a.zarr"]),
        ("**/*.zarr", ["day/a.zarr"]),
    ):
        assert [source.name for source in find_sources([f"{tmp_path}/{given}"])] == names
    source = Source(store, "a.zarr")
    version = version_of(source, source.open(Hints()))
    assert source.size == sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    assert (len(version), is_unchanged(source, version)) == (1, True)
    (store / "Sonar/Beam_group1/backscatter_r/c/0/0/0").unlink()
    assert not is_unchanged(source, version)


def test_a_store_leads_nowhere_outside_its_folder(folder, tmp_path):
    store = shutil.copytree(folder / "EK60.zarr", tmp_path / "a.zarr", ignore=shutil.ignore_patterns("Sonar"))
    (store / "Sonar").symlink_to(folder / "EK60.zarr/Sonar")
    assert Source(store, "a.zarr").open(Hints()).pulses == 4
    with pytest.raises(clutterlib.RecordingError, match="outside its folder"):
        Source(store, "a.zarr", within=tmp_path).open(Hints())


def test_each_form_is_read_from_a_bucket(folder, tmp_path, bucket):
    """The store is a small one, as each of echopype's hundred files would be uploaded alone."""
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"fs": 4e4})
    group.create_array("pings", data=np.random.default_rng(0).normal(size=(2, 100)))
    for name in ("EK60.nc", "EK60.raw"):
        shutil.copy(folder / name, tmp_path)
    for name, _ in files_under(tmp_path):
        publish(locate(bucket) / name, (tmp_path / name).read_bytes())
    sources = find_sources([bucket])
    assert [source.name for source in sources] == ["EK60.nc", "EK60.raw", "a.zarr"]
    for source in sources:
        recording = source.open(Hints())
        np.testing.assert_array_equal(recording.read_pings(), clutterlib.open(tmp_path / source.name).read_pings())
        assert is_unchanged(source, version_of(source, recording))
