"""WaMoS files, and the runs of them that make recordings."""

import bz2
import gzip
import lzma
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import clutterlib
from clutterlib.pipelines.scan.rows import roots_of, source_in, source_row
from clutterlib.pipelines.scan.watch.gathering import Gathering
from clutterlib.readers.finding import Lister, find_sources
from clutterlib.readers.opening import version_of
from clutterlib.readers.sweeps import pol_file, runs
from clutterlib.scanning import resume
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.site import Hints
from clutterlib.storage.scan_folder import file_name

START = datetime(2022, 3, 28, 23, 59, 50, tzinfo=UTC)
TURN_S, CELLS = 1.5, 24
PACKERS = {
    "": bytes,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lambda content: lzma.compress(content, preset=0),
}


def video(sweep):
    return np.random.default_rng(sweep).integers(4096, size=(500 + sweep % 7, CELLS), dtype=np.uint16)


def content(*sweeps, rate_mhz=40, has_counter=True):
    """A ship that goes south at 2 m/s and turns through north at 1° a second, with late stamps."""
    lines = ["CC *** PARAMETER WRITTEN BY WAMOS ***", "SDRNG 180 CC [m]", f"SFREQ {rate_mhz}", f"FIFO {CELLS} CC n"]
    lines += ["BO2RA 3 CC [deg]", "HDGDL 4 CC [deg]", "RPT 1.50 CC [sec]"]
    frames = b""
    for number, sweep in enumerate(sweeps, 1):
        stamp = START + timedelta(seconds=sweep * TURN_S + 0.2 * (sweep % 3 - 1) / 2)
        lines.append(
            f"F{number:04}  {stamp:%m-%d-%Y  %H:%M:%S.%f} {(355 + sweep * TURN_S) % 360:06.2f} 003.90  1.500   "
            f"021°{30 + sweep * TURN_S * 2 / 1852:06.3f} S  142°39.290 W 180.00"
        )
        words = video(sweep)
        degree = np.arange(len(words), dtype=np.uint32) * 360 // len(words)
        words[:, 0] |= (degree % 2 << 13).astype(np.uint16)
        words[:, 18:21] |= ((degree[:, None] >> [8, 4, 0] & 15) << 12).astype(np.uint16) * has_counter
        frames += b"%10d" % words.nbytes + words.astype("<u2").tobytes()
    return "\r\n".join([*lines, "EOH   CC END", ""]).encode("latin-1") + frames


def path_of(folder, sweep, packing=""):
    return folder / f"{START + timedelta(seconds=sweep * TURN_S):%Y%m%d%H%M%S}abc.pol{packing}"


def written(folder, sweeps, packing=""):
    for sweep in sweeps:
        path_of(folder, sweep, packing).write_bytes(PACKERS[packing](content(sweep)))
    return [path_of(folder, sweep, packing) for sweep in sweeps]


def assert_holds(recording, sweeps):
    time_s = np.concatenate([(own + np.arange(len(video(own))) / len(video(own))) * TURN_S for own in sweeps])
    spokes = recording.sweeps.read_spokes(slice(None))
    read_s = spokes.time_s + (recording.start_utc - START).total_seconds()
    np.testing.assert_allclose(read_s, time_s, atol=0.04 if len(sweeps) == max(sweeps) + 1 else 0.11)
    error_deg = (spokes.azimuth_deg - (time_s / TURN_S * 360 + 355 + time_s + 7) + 180) % 360 - 180
    assert np.abs(error_deg).max() < 0.55
    assert error_deg.std() < 0.1
    np.testing.assert_allclose((spokes.latitude + 21.5) * 60 * 1852, -2 * time_s, atol=0.9)
    whole = np.concatenate(list(map(video, sweeps)))
    for rows in (slice(None), slice(490, 1100), slice(3, 3)):
        np.testing.assert_array_equal(recording.read_parts(None, slice(2, 22), rows)[0], whole[rows, 2:22])
        np.testing.assert_array_equal(recording.sweeps.read_spokes(rows).time_s, spokes.time_s[rows])


@pytest.mark.parametrize("packing", PACKERS)
def test_a_folder_a_glob_a_list_and_one_file_of_many_frames_give_the_same(tmp_path, monkeypatch, packing):
    files = written(tmp_path, range(12), packing)
    for given in (tmp_path, str(tmp_path / "*abc.pol*"), files[::-1]):
        assert_holds(recording := clutterlib.open(given), range(12))
        assert (recording.name, recording.notes) == (files[0].name, ())
    assert recording.position == pytest.approx((-21.5, -142.654833), abs=1e-5)
    np.testing.assert_allclose(recording.range_m[:2], [180, 183.747], atol=1e-3)
    monkeypatch.setattr(pol_file, "LONGEST_HEADER_BYTES", 2**16)  # so that later frames are not read from the start
    (tmp_path / "all.pol").write_bytes(PACKERS[packing](content(*range(12), has_counter=False)))
    assert_holds(clutterlib.open(tmp_path / "all.pol"), range(12))


def test_one_file_is_one_sweep_and_says_so(tmp_path):
    recording = clutterlib.open(written(tmp_path, range(3))[1])
    assert recording.pulses == len(video(1))
    assert "one sweep" in recording.notes[0]


def test_bad_files_and_missing_ones_are_named_gaps(tmp_path):
    files = written(tmp_path, range(12), ".zst")
    files[0].write_bytes(b"")
    files[5].write_bytes(files[5].read_bytes()[:9000])
    written(tmp_path, [7])  # unpacked, beside the original
    [source] = find_sources([tmp_path])
    assert_holds(recording := source.open(Hints()), [1, 2, 3, 4, *range(6, 12)])
    assert [files[0].name in recording.notes[0], files[5].name in recording.notes[1]] == [True, True]
    files[3].unlink()
    assert clutterlib.open(files[1:3] + files[4:5]).notes == (f"Gap: 1.4 s after a sweep of {files[2].name}.",)


def test_a_change_of_range_is_resampled(tmp_path):
    files = written(tmp_path, range(3))
    files[2].write_bytes(content(2, rate_mhz=20))
    recording = clutterlib.open(files)
    values = recording.read_parts(None, slice(None), slice(None))[0]
    np.testing.assert_array_equal(values[-502:, ::2], video(2))
    np.testing.assert_array_equal(values[:500, :CELLS], video(0))
    assert np.isnan(values[:500, CELLS:]).all()
    assert "range changes" in recording.notes[0]


@pytest.mark.parametrize("seed", range(60))
def test_cut_reordered_or_oversized_files_give_an_error_or_a_named_gap(tmp_path, seed):
    rng = np.random.default_rng(seed)
    packing = list(PACKERS)[seed % 3]
    files = written(tmp_path, range(4), packing)
    victim = int(rng.integers(4))
    plain, packed = content(victim), files[victim].read_bytes()
    length = b"%10d" % video(victim).nbytes
    damaged = [
        packed[: rng.integers(len(packed))],
        PACKERS[packing](plain[: rng.integers(len(plain))]),
        PACKERS[packing](plain.replace(length, b"%10d" % rng.integers(30_000, 10**10))),
        PACKERS[packing](plain.replace(b"FIFO 24", b"FIFO %d" % rng.integers(10**4, 10**9))),
        PACKERS[packing](plain.replace(b"EOH", b"CC " * 2**19)),
        rng.bytes(5000),
    ][seed // 3 % 6]
    files[victim].write_bytes(damaged)
    with pytest.raises(clutterlib.RecordingError, match=f"^{files[victim].name}: "):
        clutterlib.open(files[victim])
    shuffled = [file.read_bytes() for file in files]
    for file, index in zip(files, order := rng.permutation(4), strict=True):
        file.write_bytes(shuffled[index])
    recording = clutterlib.open(tmp_path)
    assert files[list(order).index(victim)].name in recording.notes[0]
    kept = np.concatenate([video(sweep) for sweep in range(4) if sweep != victim])
    np.testing.assert_array_equal(recording.read_parts(None, slice(None), slice(None))[0], kept)


def test_garbled_headers_never_crash(tmp_path):
    rng = np.random.default_rng(0)
    sound = content(0, 1)
    opened = 0
    for number in range(300):
        garbled = bytearray(sound)
        for place in rng.integers(sound.index(b"EOH") + 24, size=2):
            garbled[place] = rng.choice(list(b"09 -.\n\0\xff"))
        (file := tmp_path / f"{number}.pol").write_bytes(garbled)
        try:
            spokes = clutterlib.open(file).sweeps.read_spokes(slice(None))
        except clutterlib.RecordingError:
            continue
        opened += 1
        assert np.all(np.diff(spokes.time_s) >= 0)
        assert np.isfinite(spokes.azimuth_deg).all()
    assert 100 < opened < 300


def sizes(sources):
    return [1 + len(source.later) for source in sources]


def test_runs_end_at_pauses_and_at_their_limit_and_never_mix_radars(tmp_path):
    for sweep in [*range(300), *range(400, 540)]:
        path_of(tmp_path, sweep).touch()
    for sweep in range(5):
        (tmp_path / path_of(tmp_path, sweep).name.replace("abc", "xyz")).touch()
        (tmp_path / f"renamed{8 + sweep}.pol.gz").write_bytes(gzip.compress(content(sweep)))
    (tmp_path / "Registry.pol").write_text("another kind of file")
    sources = find_sources([tmp_path])
    assert sizes(sources) == [128, 128, 44, 140, 5, 5]
    assert [own.name for own in sources[3:]] == [
        path_of(tmp_path, 400).name,
        "20220328235950xyz.pol",
        "renamed8.pol.gz",
    ]
    assert source_in(source_row(sources[0]), roots_of(sources)) == sources[0]
    with pytest.raises(clutterlib.UsageError, match="another radar"):
        clutterlib.open(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_each_sweep_is_in_one_result_however_files_come_and_go(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(runs, "RUN_FILES", 8)
    monkeypatch.setattr(runs, "FEWEST_FILES", 3)
    monkeypatch.setattr(resume, "has_stale_thresholds", lambda *_: False)
    rng = np.random.default_rng(seed)
    rows = {}
    folder = SimpleNamespace(
        path=tmp_path,
        recordings=lambda *_: list(rows.values()),
        names_in=lambda part: {file_name(part, name) for name in rows},
    )
    coming = list(np.argsort(np.arange(80) + rng.exponential(1.5, 80)))  # a few come late
    seen = []
    while coming:
        for sweep in coming[: (count := rng.integers(1, 14))]:
            seen.append(path_of(tmp_path, int(sweep)))
            seen[-1].touch()
        del coming[:count]
        for task in resume.Backlog(folder, find_sources([tmp_path]), Settings()).tasks:
            source = task.source
            files = version_of(source, SimpleNamespace(files=source.later))
            rows[source.name] = {"recording": source.name, "status": "ok", "path": str(source.path), "files": files}
        scanned = [file["name"] or name for name, row in rows.items() for file in row["files"]]
        assert sorted(scanned) == sorted(file.name for file in seen)
        for old in seen[: -rng.integers(1, 30)]:
            old.unlink(missing_ok=True)
        assert not resume.Backlog(folder, find_sources([tmp_path]), Settings()).tasks


def test_a_file_that_comes_late_and_alone_joins_the_run_that_lacked_it(tmp_path):
    files = [path_of(tmp_path, sweep) for sweep in range(5)]
    for file in files:
        file.touch()
    found = runs.owners([files[2]], {"first": [*files[:2], *files[3:]]})
    assert [(run.name, run.files) for run in runs.runs_of([files[2]], found)] == [("first", files)]


def test_a_watch_gathers_sweeps_until_they_are_enough_or_stop_coming(tmp_path):
    for sweep in range(40):
        path_of(tmp_path, sweep).touch()
    files = find_sources([tmp_path], lister=Lister())
    clock = SimpleNamespace(now=0)
    gathering = Gathering(lambda: clock.now)
    assert [len(gathering.ready([file])) for file in files[:35]] == [0] * 31 + [32, 0, 0, 0]
    clock.now = 11
    assert gathering.ready([]) == files[32:35]
    gathering.take_back(find_sources([file.path for file in files[32:35]])[0], None)  # as too short
    clock.now = 1000
    assert gathering.ready([]) == gathering.ready(files[35:]) == []
    clock.now = 1011
    assert gathering.ready([]) == files[32:]


def test_the_real_files_are_one_recording(samples):
    recording = clutterlib.open(samples.parent / "sweeps")
    spokes = recording.sweeps.read_spokes(slice(None))
    assert (recording.pulses, recording.cells, recording.notes) == (4935, 752, ())
    np.testing.assert_allclose(np.diff(spokes.time_s), 1 / 588, rtol=0.01)  # though the stamps jitter
    level = recording.read_parts(None, slice(30, 100), slice(None))[0].mean(axis=1)
    from_bow = (spokes.azimuth_deg - 230.4) % 360
    assert level[(from_bow > 150) & (from_bow < 210)].mean() < 0.7 * level[from_bow < 140].mean()
