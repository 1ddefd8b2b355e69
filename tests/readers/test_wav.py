"""WAV's variants, against SciPy's reader, and files too long to load."""

import struct
import tracemalloc

import numpy as np
import pytest
from scipy.io import wavfile

import clutterlib
from clutterlib.storage.locations import locate, publish

GUID_TAIL = {"<": bytes.fromhex("00001000800000aa00389b71"), ">": bytes.fromhex("00000010800000aa00389b71")}


def header(mark, width, channels, size, *, encoding=1, is_extensible=False):
    order = ">" if mark == b"RIFX" else "<"
    frame = width * channels
    tag = 0xFFFE if is_extensible else encoding
    form = struct.pack(f"{order}HHIIHH", tag, channels, 48_000, 48_000 * frame, frame, 8 * width)
    form += (struct.pack(f"{order}HHII", 22, 8 * width, 0, encoding) + GUID_TAIL[order]) * is_extensible
    chunks = struct.pack(f"{order}4sI", b"fmt ", len(form)) + form + struct.pack(f"{order}4sI4s", b"LIST", 3, b"abc")
    total = len(chunks) + 12 + size
    if mark == b"RF64":
        chunks = struct.pack("<4sIQQQI", b"ds64", 28, total + 36, size, 0, 0) + chunks
        size = total = 2**32 - 1
    return (
        struct.pack(f"{order}4sI4s", mark, total % 2**32, b"WAVE")
        + chunks
        + struct.pack(f"{order}4sI", b"data", size % 2**32)
    )


def open_as_pings(path, folder, ping_samples):
    (folder / "s.yaml").write_text(f"ping_samples: {ping_samples}")
    return clutterlib.open(path, radar=folder / "s.yaml")


@pytest.mark.parametrize("mark", [b"RIFF", b"RIFX", b"RF64"])
@pytest.mark.parametrize(("width", "encoding"), [(1, 1), (2, 1), (3, 1), (4, 1), (4, 3), (8, 3)])
def test_samples_are_those_that_scipy_reads(tmp_path, mark, width, encoding):
    rng = np.random.default_rng(width)
    floats = rng.normal(size=3 * 400).astype(f"{'>' if mark == b'RIFX' else '<'}f{max(width, 4)}")
    samples = floats.tobytes() if encoding == 3 else rng.bytes(3 * 400 * width)
    path = tmp_path / "a.wav"
    path.write_bytes(header(mark, width, 3, len(samples), encoding=encoding, is_extensible=width > 2) + samples)
    expected = wavfile.read(path)[1].T
    np.testing.assert_array_equal(clutterlib.open(path).read_pings(), expected)
    recording = open_as_pings(path, tmp_path, 100)
    for pings, samples in ((slice(None), slice(None)), (slice(1, 4, 2), slice(10, 90)), (slice(1, 4), slice(95, 200))):
        found = recording.read_pings("ch2", pings=pings, samples=samples)
        np.testing.assert_array_equal(found, expected[2].reshape(4, 100)[pings, samples])


@pytest.mark.parametrize(("mark", "is_streamed"), [(b"RF64", False), (b"RIFF", False), (b"RIFF", True)])
def test_a_file_of_6_gb_is_read_to_its_end_in_little_memory(tmp_path, mark, is_streamed):
    size, last = 6 * 10**9, np.arange(20_000, dtype="<i2")
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(header(mark, 2, 1, 0xFFFFFFFF if is_streamed else size))
        file.seek(size - last.nbytes, 1)  # a hole, which takes no room
        file.write(last.tobytes())
    tracemalloc.start()
    recording = open_as_pings(tmp_path / "a.wav", tmp_path, 20_000)
    pings = recording.read_pings(pings=slice(-100, None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (recording.pulses, peak < 2**25) == (150_000, True)
    np.testing.assert_array_equal(pings[-1], last)


def test_two_real_channels_stay_real_beside_a_carrier_that_they_hold(tmp_path):
    time_s = np.arange(4000) / 48_000
    tone = np.sin(2 * np.pi * 12e3 * time_s) * np.exp(-(((time_s - 0.04) / 0.001) ** 2))
    wavfile.write(tmp_path / "a.wav", 48_000, np.column_stack([tone, tone]))
    recording = clutterlib.open(tmp_path / "a.wav", carrier=12e3)
    assert (recording.pulses, recording.sonar.baseband_hz) == (2, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (header(b"RIFF", 1, 1, 100, encoding=7) + bytes(100), "compressed"),
        (header(b"RIFF", 2, 0, 100) + bytes(100), "0 channels"),
        (header(b"RF64", 2, 1, 1000) + bytes(100), "truncated.*claims 1,000 bytes"),
        (header(b"RIFF", 2, 1, 100)[:40], "truncated"),
    ],
)
def test_a_damaged_file_names_its_fault(tmp_path, content, cause):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(clutterlib.RecordingError, match=cause):
        clutterlib.open(tmp_path / "a.wav")


def test_pings_are_read_from_a_bucket(tmp_path, bucket):
    samples = np.random.default_rng(0).bytes(6 * 400)
    (tmp_path / "a.wav").write_bytes(content := header(b"RIFF", 3, 2, len(samples)) + samples)
    publish(locate(f"{bucket}/a.wav"), content)
    found = open_as_pings(f"{bucket}/a.wav", tmp_path, 100).read_pings("ch1")
    np.testing.assert_array_equal(found.ravel(), wavfile.read(tmp_path / "a.wav")[1][:, 1])
