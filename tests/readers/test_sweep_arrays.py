"""Sweeps in arrays, as users save them."""

from datetime import UTC, datetime

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io

import clutterlib
from clutterlib.readers.sweeps import logged_spokes

SWEEPS, SPOKES, CELLS, TURN_S = 5, 360, 40, 2.5
TIME_S = np.arange(SWEEPS * SPOKES) * TURN_S / SPOKES
AZIMUTH = np.tile(np.arange(SPOKES) + 0.25, SWEEPS)
RANGE_M = 100 + 7.5 * np.arange(CELLS)
VIDEO = np.random.default_rng(0).integers(256, size=(len(TIME_S), CELLS), dtype=np.uint8)
CLEAN = {"video": VIDEO, "azimuth_deg": AZIMUTH, "time_s": TIME_S, "range_m": RANGE_M}
CUBE = VIDEO.reshape(SWEEPS, SPOKES, CELLS)
START = datetime(2024, 5, 1, 12, tzinfo=UTC)


def holed(values, every):
    return np.where(np.arange(len(values)) % every, np.nan, values)


def saved(folder, form, arrays):
    path = folder / f"sweeps.{form.removesuffix('73')}"
    if form == "npz":
        np.savez_compressed(path, **arrays)
    elif form == "mat":
        scipy.io.savemat(path, arrays, oned_as="column")
    elif form == "nc":
        with netCDF4.Dataset(path, "w") as file:
            for key, array in arrays.items():
                axes = [file.createDimension(f"{key}{axis}", n).name for axis, n in enumerate(np.shape(array))]
                file.createVariable(key, np.asarray(array).dtype, axes)[...] = array
    else:
        with h5py.File(path, "w", userblock_size=512 * (form == "mat73")) as file:
            file.update({key: np.atleast_2d(own).T if form == "mat73" else own for key, own in arrays.items()})
        if form == "mat73":
            with path.open("r+b") as file:
                file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def assert_clean(recording):
    spokes = recording.sweeps.read_spokes(slice(None))
    assert (recording.kind, recording.remarks) == ("sweeps", [])
    assert recording.prf == pytest.approx(SPOKES / TURN_S, rel=1e-3)
    np.testing.assert_allclose(spokes.time_s, TIME_S, atol=0.01)
    np.testing.assert_allclose(spokes.azimuth_deg, AZIMUTH, atol=1e-3)
    np.testing.assert_allclose(recording.range_m, RANGE_M, atol=0.5)
    for rows in (slice(None), slice(350, 800), slice(400, 410), slice(5, 5)):
        video, quadrature = recording.read_parts(None, slice(3, 30), rows)
        np.testing.assert_array_equal(video, VIDEO[rows, 3:30])
        assert quadrature.shape == (len(video), 0)


VARIANTS = {
    "clean": {},
    "transposed": {"video": VIDEO.T},
    "columns": {key: CLEAN[key][:, None] for key in ("azimuth_deg", "time_s", "range_m")},
    "cube": {"video": CUBE, "azimuth_deg": AZIMUTH.reshape(SWEEPS, -1), "time_s": TIME_S.reshape(SWEEPS, -1)},
    "cube by rows": {"video": CUBE, "azimuth_deg": AZIMUTH[:SPOKES], "time_s": TIME_S[::SPOKES]},
    "pages": {"video": CUBE.transpose(1, 2, 0), "azimuth_deg": AZIMUTH.reshape(SWEEPS, -1).T},
    "floats": {"video": VIDEO.astype(np.float32)},
    "a stamp a sweep": {"time_s": np.repeat(TIME_S[::SPOKES], SPOKES)},
    "whole seconds": {"time_s": np.floor(TIME_S + 77.5).astype(np.int32)},
    "holes": {"time_s": holed(TIME_S, 100), "azimuth_deg": holed(AZIMUTH, 7)},
    "midnight": {"time_s": (TIME_S + 86395) % 86400},
    "signed": {"azimuth_deg": (AZIMUTH + 180) % 360 - 180},
    "unwrapped": {"azimuth_deg": np.unwrap(AZIMUTH, period=360)},
    "from the bow": {
        "azimuth_deg": (AZIMUTH - 355 - TIME_S) % 360,
        "heading_deg": np.nan_to_num(holed((355 + TIME_S) % 360, 50), nan=-999),
    },
    "far to near": {"video": VIDEO[:, ::-1], "range_m": RANGE_M[::-1]},
    "rounded ranges": {"range_m": RANGE_M.round().astype(np.int32)},
    "edges": {"range_m": 96.25 + 7.5 * np.arange(CELLS + 1)},
}


@pytest.mark.parametrize("form", ["h5", "nc", "npz", "mat", "mat73"])
def test_each_way_to_save_sweeps_gives_the_clean_recording(tmp_path, form):
    for number, changes in enumerate(VARIANTS.values()):
        (folder := tmp_path / str(number)).mkdir()
        assert_clean(clutterlib.open(saved(folder, form, CLEAN | changes)))


@pytest.mark.parametrize("variant", VARIANTS)
def test_blocks_join_without_a_seam(monkeypatch, variant):
    monkeypatch.setattr(logged_spokes, "BLOCK_SPOKES", 500)
    monkeypatch.setattr(logged_spokes, "MARGIN_SPOKES", 1100)
    assert_clean(clutterlib.from_sweeps(**CLEAN | VARIANTS[variant]))


def test_dates_give_the_start(tmp_path):
    dates = np.datetime64("2024-05-01T12:00") + (TIME_S * 1e9).astype("m8[ns]")
    with netCDF4.Dataset(path := saved(tmp_path, "nc", CLEAN | {"time_s": 1e3 * (TIME_S + 3600)}), "a") as file:
        file["time_s"].units = "milliseconds since 2024-05-01 13:00:00 +02:00"
    for recording in (
        clutterlib.open(path),
        clutterlib.open(saved(tmp_path, "npz", CLEAN | {"time_s": dates})),
        clutterlib.from_sweeps(**CLEAN | {"time_s": START.timestamp() + TIME_S}),
        clutterlib.from_sweeps(**CLEAN, start_utc="2024-05-01T12:00Z"),
    ):
        assert_clean(recording)
        assert recording.start_utc == START


def test_a_gap_and_a_missing_sector_keep_their_time_between_coarse_stamps():
    kept = (AZIMUTH < 100) | (AZIMUTH > 300)
    true_s = TIME_S + 60 * (TIME_S >= 2 * TURN_S)
    stamps = np.repeat(true_s[::SPOKES], SPOKES)
    recording = clutterlib.from_sweeps(VIDEO[kept], azimuth_deg=AZIMUTH[kept], time_s=stamps[kept], range_m=RANGE_M)
    np.testing.assert_allclose(recording.sweeps.read_spokes(slice(None)).time_s, true_s[kept], atol=0.01)


def test_fixes_once_a_second_give_each_spoke_its_place_across_the_date_line():
    latitude, longitude = 50 + 1e-5 * TIME_S, (179.9995 + 1e-4 * TIME_S + 180) % 360 - 180
    held = np.arange(len(TIME_S)) // 144 * 144
    logged = np.where((TIME_S >= 4) & (TIME_S < 7), 0, [latitude[held], longitude[held]])  # the fix is lost
    recording = clutterlib.from_sweeps(**CLEAN, latitude=logged[0], longitude=logged[1])
    np.testing.assert_allclose(recording.sweeps.read_spokes(slice(None))[2:], [latitude, longitude], atol=1e-7, rtol=0)
    assert recording.position == (50, 179.9995)


def test_a_site_file_supplies_what_the_file_lacks(tmp_path):
    (site := tmp_path / "site.yaml").write_text(
        "range: {first_m: 100, step_m: 7.5}\nposition: {latitude: 1, longitude: 2}\nstart: 2024-05-01T12:00:00Z\n"
        "masks: [{azimuth_deg: [10, 20]}]"
    )
    lacking = {"video": VIDEO.T, "azimuth_deg": AZIMUTH, "time_s": TIME_S}
    assert_clean(recording := clutterlib.open(path := saved(tmp_path, "h5", lacking), radar=site))
    assert (recording.position, recording.start_utc) == ((1, 2), START)
    placed = saved(tmp_path, "mat", CLEAN | {"latitude": 3.0, "longitude": 4.0})
    assert clutterlib.open(placed, radar=site).position == (3, 4)
    with pytest.raises(clutterlib.UsageError, match="no range_m"):
        clutterlib.open(path)


def test_uneven_ranges_are_resampled():
    range_m = np.concatenate([np.arange(20) * 5, 100 + np.arange(20) * 15])
    recording = clutterlib.from_sweeps(**CLEAN | {"range_m": range_m})
    np.testing.assert_allclose(recording.range_m, np.arange(0, 386, 5))
    np.testing.assert_array_equal(recording.read_parts(None, slice(None), slice(None))[0][:, range_m // 5], VIDEO)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"azimuth_deg": np.radians(AZIMUTH)}, "radians"),
        ({"azimuth_deg": np.radians(np.unwrap(AZIMUTH, period=360))}, "azimuth_deg in degrees"),
        ({"azimuth_deg": np.round(AZIMUTH / 360 * 4096)}, "encoder"),
        ({"azimuth_deg": np.full(len(AZIMUTH), 45)}, "doesn't turn"),
        ({"time_s": TIME_S * 1e3}, "time_s in seconds"),
        ({"time_s": TIME_S % TURN_S}, "goes back"),
        ({"time_s": (TIME_S + 1.7e9).astype(np.float32)}, "never advances"),
        ({"time_s": None}, "no time_s"),
        ({"azimuth_deg": None}, "no azimuth_deg"),
        ({"azimuth_deg": AZIMUTH[1:]}, "don't fit"),
        ({"latitude": 50.0}, "only one of"),
        ({"heading_deg": np.full(len(AZIMUTH), np.nan)}, "heading_deg is missing"),
        ({"range_m": RANGE_M % 200}, "doesn't rise"),
    ],
)
def test_a_wrong_file_is_told_its_cause(tmp_path, changes, cause):
    arrays = {key: own for key, own in (CLEAN | changes).items() if own is not None}
    with pytest.raises(clutterlib.RecordingError, match=f"^sweeps.npz: .*{cause}"):
        clutterlib.open(saved(tmp_path, "npz", arrays))


def test_iq_is_sweeps_only_if_its_antenna_turns(tmp_path):
    iq = (VIDEO - 1j * VIDEO[::-1]).astype(np.complex64)
    arrays = {"iq": iq, "azimuth_deg": AZIMUTH, "time_s": TIME_S, "range_m": RANGE_M}
    turning = clutterlib.open(saved(tmp_path, "h5", arrays))
    assert turning.kind == "sweeps"
    np.testing.assert_array_equal(turning.read(), iq.T)
    staring = arrays | {"azimuth_deg": AZIMUTH / 1e4 + 50, "video": VIDEO}
    assert clutterlib.open(saved(tmp_path, "npz", staring), prf=1000).kind == "radar"


def test_the_solent_file_is_read_as_h5py_reads_it(samples):
    recording = clutterlib.open(path := samples.parent / "sweeps/solent.h5")
    with h5py.File(path, locking=False) as file:
        np.testing.assert_array_equal(
            recording.read_parts(None, slice(None), slice(700, 900))[0], file["video"][700:900]
        )
        spokes = recording.sweeps.read_spokes(slice(None))
        np.testing.assert_allclose(spokes.time_s, file["time_s"], atol=0.05)
        np.testing.assert_allclose(spokes.latitude, file["latitude"], atol=2e-4, rtol=0)
