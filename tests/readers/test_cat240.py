"""ASTERIX CAT240, against pycatzao and against the standard's layout."""

from datetime import UTC, datetime

import numpy as np
import pycatzao
import pytest

import clutterlib
from benchmarks.sweeps.asterix_files import block, ethernet, packets, pcap, pcapng, record
from clutterlib.readers.asterix import spoke_index, survey

SPOKES, CELLS, RATE_HZ = 600, 96, 256
TIME_S = np.arange(SPOKES) / RATE_HZ
AZIMUTH = np.arange(SPOKES) * 360 / 256 % 360
MIDNIGHT = datetime(2025, 1, 2, tzinfo=UTC).timestamp()
PLOTS = block(b"\xf0\x00\x09\xe7 of a radar", category=48)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that these short files are cut into pieces and batches too."""
    monkeypatch.setattr(survey, "PIECE_BYTES", 30_000)
    monkeypatch.setattr(survey, "BATCH_MESSAGES", 401)
    monkeypatch.setattr(spoke_index, "BATCH_MESSAGES", 333)


def video(bits=8):
    levels = np.random.default_rng(bits).rayleigh(2**bits / 5, (SPOKES, CELLS))
    return np.minimum(levels.round(), 2**bits - 1).astype(f"u{max(bits // 8, 1)}")


def encoded(values, *, parts=1, compress=False, sic=42, first_s=100.0, cell_m=7.5):
    """pycatzao's messages, with each spoke in `parts`."""
    messages = []
    for spoke, cells in enumerate(values):
        for part, own in enumerate(np.split(cells, parts)):
            offset_m = (4 + part * len(own)) * cell_m
            azimuth = {"start_az": AZIMUTH[spoke] - 0.5, "end_az": AZIMUTH[spoke] + 0.5}
            header = pycatzao.make_video_header(**azimuth, cell_offset=offset_m, cell_width=cell_m)
            counter = (2**32 - 200 + len(messages)) % 2**32
            message = pycatzao.make_video_message(own, msg_index=counter, header=header, compress=compress)
            messages.append(pycatzao.encode(message, sac=7, sic=sic, tod=(first_s + TIME_S[spoke]) % 86400))
    return messages


@pytest.fixture(scope="module")
def halves():
    return encoded(video(), parts=2, first_s=86399.0)


def opened(folder, content, name="video.bin", **options):
    (folder / name).write_bytes(content)
    return clutterlib.open(folder / name, **options)


def all_video(recording):
    return recording.read_parts(None, slice(None), slice(None))[0]


def assert_holds(recording, values):
    spokes = recording.sweeps.read_spokes(slice(None))
    assert (recording.kind, recording.remarks) == ("sweeps", [])
    np.testing.assert_array_equal(all_video(recording), values)
    np.testing.assert_array_equal(recording.read_parts(None, slice(40, 60), slice(99, 333))[0], values[99:333, 40:60])
    np.testing.assert_allclose((spokes.azimuth_deg - AZIMUTH + 180) % 360, 180, atol=0.01)
    np.testing.assert_allclose(spokes.time_s, TIME_S, atol=1.1 / 128)


@pytest.mark.parametrize(("bits", "compress", "cell_m"), [(8, 0, 7.5), (8, 1, 600), (16, 0, 3), (16, 1, 3), (32, 0, 3)])
def test_it_reads_what_pycatzao_writes_as_pycatzao_does(tmp_path, bits, compress, cell_m):
    summary = pycatzao.encode(pycatzao.make_summary("a radar"), sac=7, sic=42, tod=100)
    content = summary + b"".join(encoded(video(bits), compress=compress, cell_m=cell_m))
    assert_holds(recording := opened(tmp_path, content), video(bits))
    theirs = pycatzao.decode(content)[0][300]
    cells = np.flatnonzero(video(bits)[299])  # it leaves out zeros
    np.testing.assert_allclose(recording.range_m[cells], theirs["r"], rtol=1e-6)
    np.testing.assert_array_equal(all_video(recording)[299, cells], theirs["amp"])


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16, 32])
def test_each_resolution_of_the_standard_is_read_among_other_categories(tmp_path, bits):
    values = video(bits)[:, :93]
    records = [record(values[n], bits, n, AZIMUTH[n], 5 + TIME_S[n]) for n in range(SPOKES)]
    content = b"".join(PLOTS + block(*records[n : n + 3]) for n in range(0, SPOKES, 3)) + PLOTS
    assert_holds(recording := opened(tmp_path, content), values)
    assert recording.range_m[1] == pytest.approx(7.4948, abs=1e-4)


@pytest.mark.parametrize(
    ("container", "order", "link", "version"),
    [(pcap, "<", 1, 4), (pcap, ">", 113, 4), (pcapng, "<", 1, 6), (pcapng, ">", 101, 4)],
)
def test_a_capture_with_fragments_copies_and_late_packets_is_read_across_midnight(
    tmp_path, halves, container, order, link, version
):
    wrap = {1: lambda packet: ethernet(packet, vlans=2), 113: lambda packet: bytes(16) + packet, 101: bytes}[link]
    sent = [*enumerate(halves), *[(number, PLOTS) for number in range(2000, 2020)]]
    frames = [
        (MIDNIGHT - 0.9 + number % 1200 / 2 / RATE_HZ, wrap(packet))
        for number, payload in sent
        for packet in packets(payload, number, mtu=48 if number % 2 else 1480, version=version)
    ]
    frames += frames[100:140]
    frames.sort(key=lambda frame, rng=np.random.default_rng(0): frame[0] + rng.uniform(0, 0.05))  # noqa: B008
    assert_holds(recording := opened(tmp_path, container(frames, order, link)), video())
    assert recording.start_utc.timestamp() == pytest.approx(MIDNIGHT - 1, abs=1e-3)


def test_without_a_time_of_day_the_capture_or_the_user_gives_the_time(tmp_path):
    timeless = [
        b"\xf0" + (len(own) - 3).to_bytes(2) + own[3:4] + bytes([own[4] & ~8]) + own[5:-3] for own in encoded(video())
    ]
    frames = [(MIDNIGHT + TIME_S[n], ethernet(*packets(own, n))) for n, own in enumerate(timeless)]
    assert_holds(opened(tmp_path, pcap(frames), "a.pcap"), video())
    assert_holds(opened(tmp_path, b"".join(timeless), prf=RATE_HZ), video())
    with pytest.raises(clutterlib.UsageError, match=r"no time of day.*--prf"):
        clutterlib.open(tmp_path / "video.bin")


def test_one_of_several_sources_is_chosen(tmp_path):
    pairs = zip(encoded(video()), encoded(video()[::-1], sic=9), strict=True)
    assert_holds(opened(tmp_path, b"".join(map(b"".join, pairs)), variable="7/9"), video()[::-1])
    with pytest.raises(clutterlib.UsageError, match=r"several sources.*7/9 \(600 messages\), 7/42"):
        clutterlib.open(tmp_path / "video.bin")


def test_missing_messages_are_a_named_gap_that_keeps_its_time(tmp_path, halves):
    recording = opened(tmp_path, b"".join(halves[:400] + halves[801:]))
    assert recording.notes == ("Gap: 401 messages are missing after number 199.",)
    expected = np.delete(video(), slice(200, 400), axis=0)
    expected[200, : CELLS // 2] = 0
    np.testing.assert_array_equal(all_video(recording), expected)
    time_s = recording.sweeps.read_spokes(slice(None)).time_s
    np.testing.assert_allclose(time_s, np.delete(TIME_S, slice(200, 400)), atol=1.1 / 128)


def test_a_change_of_range_is_resampled(tmp_path):
    content = b"".join(encoded(video())[:400] + encoded(video(), cell_m=15)[400:])
    recording = opened(tmp_path, content)
    np.testing.assert_allclose(recording.range_m, np.arange(30, 1486, 7.5), rtol=1e-6)
    np.testing.assert_array_equal(all_video(recording)[:400, :CELLS], video()[:400])
    np.testing.assert_array_equal(all_video(recording)[400:, 4::2], video()[400:])
    assert "200 spokes are resampled" in recording.notes[0]


def test_other_compression_and_other_traffic_are_refused(tmp_path):
    content = b"".join(own[:32] + b"\xff" + own[33:] for own in encoded(video()[:50], compress=True))
    with pytest.raises(clutterlib.RecordingError, match="vendor's own way"):
        opened(tmp_path, content)
    with pytest.raises(clutterlib.RecordingError, match="no ASTERIX CAT240 video in UDP"):
        opened(tmp_path, pcap([(0, ethernet(*packets(PLOTS, 0)))]), "plots.pcap")


@pytest.mark.parametrize("seed", range(96))
def test_cut_reordered_or_oversized_input_gives_an_error_or_a_named_gap(tmp_path, halves, seed):
    rng = np.random.default_rng(seed)
    messages = list(halves)
    fault, container = seed % 6, [None, None, pcap, pcapng][seed // 6 % 4]
    at = int(rng.integers(2, len(messages) - 400))
    if fault == 0:
        messages[at] = messages[at][: rng.integers(1, len(messages[at]))]
    elif fault == 1:
        messages = messages[at:] + messages[:at] if at > 300 else list(rng.permutation(np.array(messages, object)))
    elif fault == 2:  # the block's length, the first cell, the number of cells or of video blocks
        place = rng.choice([1, 16, 28, 31])
        messages[at] = messages[at][:place] + b"\xff" + messages[at][place + 1 :]
    content = b"".join(messages)
    if container:
        content = container([(MIDNIGHT + n / 512, ethernet(*packets(own, n))) for n, own in enumerate(messages)])
    if fault == 3:
        content = content[: rng.integers(1, len(content)) | 1]
    elif fault == 4:
        content = content[: 50 * at] + content[50 * at + rng.integers(300, 9000) :]
    elif fault == 5:
        garbled = np.frombuffer(content, np.uint8).copy()
        garbled[rng.integers(len(content), size=200)] = rng.integers(256, size=200)
        content = garbled.tobytes()
    try:
        recording = opened(tmp_path, content)
    except clutterlib.ClutterError as error:
        assert str(error).startswith("video.bin: ")  # noqa: PT017
        assert fault not in (0, 2)  # one bad message costs no more than itself
        return
    assert recording.notes[0].startswith("Gap: ")
    assert all_video(recording).shape == (recording.pulses, recording.cells)
    assert np.all(np.diff(recording.sweeps.read_spokes(slice(None)).time_s) >= 0)
    if fault in (0, 2):
        assert (recording.pulses, recording.duration_s) == (SPOKES, pytest.approx(SPOKES / RATE_HZ, abs=0.02))
        assert np.count_nonzero((all_video(recording) != video()).any(axis=1)) <= 2
