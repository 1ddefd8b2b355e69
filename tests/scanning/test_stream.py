import gc
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import clutterlib
from benchmarks import other_sea
from benchmarks.stream import RADAR, final_contacts, in_pieces, pulses_of, side_by_side, streamed
from clutterlib.scanning.live.samples import PulseRing
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.simulate.radar.scene import Scene
from clutterlib.tracking import live


@pytest.fixture(scope="module")
def scene():
    return pulses_of(Scene(7, radar=Radar(pulses=40_000, cells=10), scr_db=-3, faults=tuple(Fault)))


@pytest.fixture(scope="module")
def iq(scene):
    return scene[0]


def test_a_stream_gives_what_the_scan_of_its_pulses_does(scene):
    windows, counts, delay_s = side_by_side(*scene, seed=0)
    shares = windows.groupby("label")[["detected", "detected_live"]].mean()
    assert shares.loc["target", "detected_live"] == pytest.approx(shares.loc["target", "detected"], abs=0.05)
    assert 0.5 < shares.loc["clutter", "detected_live"] / shares.loc["clutter", "detected"] < 2
    assert windows.score.corr(windows.score_live) > 0.98
    assert windows.score_integrated.corr(windows.score_integrated_live) > 0.99
    assert counts[:3].tolist() == [1, 1, 1]
    assert len(set(counts[3:])) == 1
    assert delay_s <= 3.5


def test_the_size_of_the_pieces_changes_nothing(iq):
    single, whole = (streamed(in_pieces(iq[:12_000, :6], size))[0] for size in (1, 10_000))
    for name in ("scores", "contacts", "tracks"):
        pd.testing.assert_frame_equal(single[name], whole[name], check_exact=True)


def test_it_warms_up_and_then_uses_only_the_past(iq):
    later = iq[:16_000].copy()
    later[14_000:] *= 30
    scores, changed = (streamed([own])[0]["scores"] for own in (iq[:16_000], later))
    assert scores.time_s[scores.detected.isna()].max() < 6.2 < scores.time_s[scores.detected.notna()].max()
    assert scores.threshold.isna().equals(scores.detected.isna())
    pd.testing.assert_frame_equal(scores[scores.time_s < 12.2], changed[changed.time_s < 12.2])


def test_a_reference_needs_no_warm_up(iq):
    sea, _ = pulses_of(Scene(7, radar=Radar(pulses=10_000, cells=10), floating=0))
    scores = streamed([iq[:5000]], reference=clutterlib.from_array(sea, **RADAR))[0]["scores"]
    assert set(scores.threshold_source) == {"reference"}


def test_empty_updates_keep_their_columns(iq):
    stream = clutterlib.Stream(**RADAR)
    empty, full, closed = stream.push(iq[:10]), stream.push(iq[10:12_000]), clutterlib.Stream(**RADAR).close()
    for name in ("scores", "contacts", "tracks", "unscored"):
        assert getattr(empty, name).schema == getattr(full, name).schema == getattr(closed, name).schema
    assert (len(empty.scores), len(full.contacts) > 0) == (0, True)


def updates_of(pieces, **options):
    stream = clutterlib.Stream(**RADAR | options)
    updates = [*(stream.push(*piece) for piece in pieces), stream.close()]
    return {name: pd.concat([getattr(own, name).to_pandas() for own in updates]) for name in vars(updates[0])}


def test_lost_pulses_are_named_and_end_no_contact(iq):
    told = updates_of([(iq[:12_000], 500), (iq[12_010:15_000], 12_510), (iq[20_000:30_000], 20_500)])
    assert told["contacts"].contact.unique().tolist() == [1]
    assert told["contacts"].state.tolist() == ["confirmed", *["updated"] * (len(told["contacts"]) - 2), "ended"]
    assert (told["unscored"].start_s.min(), told["unscored"].end_s.max()) == pytest.approx((14.6, 20.4), abs=0.15)
    assert not told["scores"].time_s.between(14.6, 19.9).any()
    assert told["tracks"].time_s.is_monotonic_increasing


def test_a_long_gap_ends_the_contacts_aloud_and_keeps_the_clock(iq, tmp_path):
    (site := tmp_path / "site.yaml").write_text(
        "range: {first_m: 1000, step_m: 15}\nazimuth_deg: 0\nposition: {latitude: 0, longitude: 0}"
    )
    start = datetime(2027, 1, 1, tzinfo=UTC)
    told = updates_of([(iq[:12_000], 0), (iq[12_000:24_000], 3_600_001)], radar=site, start_utc=start)
    ends = told["contacts"].query("state == 'ended'")
    assert list(zip(ends.contact, ends.ended_by, strict=True)) == [(1, "gap"), (2, "closing")]
    assert (ends.start_utc.iloc[1] - start).total_seconds() == pytest.approx(3600, abs=3)
    assert ends.latitude.iloc[0] == pytest.approx(ends.start_range_m.iloc[0] / 110_574, rel=1e-3)
    assert told["unscored"][["start_s", "end_s"]].to_numpy().tolist() == [[12, 3600.001]]
    assert np.allclose(told["scores"].time_s / 0.128, np.rint(told["scores"].time_s / 0.128))


def test_a_boat_that_has_gone_ends_by_fading_and_a_float_outlasts_the_memory(monkeypatch):
    monkeypatch.setattr(live, "MEMORY_LOOKS", 70)
    iq, time_s = other_sea.sea(1, 100, 10)
    iq += other_sea.echo_at(15 + other_sea.surge(time_s, 0.4, 6), 5, 10)
    iq += other_sea.echo_at(35 + 4 * time_s, 15, 10)
    contacts = streamed([iq], carrier=other_sea.CARRIER)[0]["contacts"]
    last = final_contacts(contacts).set_index("motion")
    assert last.ended_by.to_dict() == {"moving": "fading", "floating": "closing"}
    assert last.loc["moving", "range_rate_mps"] == pytest.approx(4, abs=0.2)
    assert last.loc["floating", "duration_s"] > 95
    assert last.loc["floating", "plots"] > 85


def test_memory_does_not_grow(iq, monkeypatch):
    monkeypatch.setattr(live, "MEMORY_LOOKS", 16)
    monkeypatch.setattr(live, "COUNTED_LOOKS", (8, 16))
    monkeypatch.setattr("clutterlib.sensors.radar.sensor.THRESHOLD_BLOCK_S", 8.192)
    stream = clutterlib.Stream(**RADAR)
    stream.push(piece := iq[:32_768, :1])
    tracemalloc.start()
    held = []
    for _ in range(2):
        stream.push(piece)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        held.append(sum(trace.size for trace in arrays.traces))
    tracemalloc.stop()
    assert held[1] < 1.1 * held[0]


def test_bad_pieces_are_refused_and_lose_nothing(iq):
    stream = clutterlib.Stream(**RADAR)
    stream.push(iq[:2000], first_pulse=0)
    for piece, first, cause in (
        (iq[:9, :3], None, "pulses, 10"),
        (iq[:9].real, None, "complex"),
        (iq[:9], 7, "in order"),
    ):
        with pytest.raises(clutterlib.RecordingError, match=cause):
            stream.push(piece, first)
    stream.push(np.stack([iq[2000:3000].real, iq[2000:3000].imag], axis=-1).astype(np.int16))
    assert stream.close().scores.to_pandas().equals(streamed([iq[:3000]])[0]["scores"].astype({"detected": object}))
    with pytest.raises(clutterlib.UsageError, match="closed"):
        stream.push(iq[:10])


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "pulse rate"), (RADAR | {"model": "echo"}, "of a radar"), (RADAR | {"pfa": 2}, "pfa"), ({"prf": 1}, "prf")],
)
def test_wrong_settings_are_refused_at_once(options, cause):
    with pytest.raises(clutterlib.UsageError, match=cause):
        clutterlib.Stream(**options)


def test_amplitudes_are_not_taken_for_an_empty_sea(iq):
    with pytest.raises(clutterlib.RecordingError, match="one real quantity"):
        streamed([np.abs(iq[:5000]).astype(complex)])


@pytest.mark.parametrize("seed", range(5))
def test_the_ring_reads_what_was_added(seed):
    rng = np.random.default_rng(seed)
    added = rng.normal(size=(300, 3, 2)).astype(np.float32).view(np.complex64)[..., 0]
    ring = PulseRing(cells=3, capacity=50, first=1000)
    for piece in in_pieces(added, 50, seed):
        ring.add(piece)
        pulses = np.arange(start := ring.held.stop - rng.integers(70), start + rng.integers(1, 70))
        is_held = (pulses >= max(ring.held.stop - 50, 1000)) & (pulses < ring.held.stop)
        expected = np.where(is_held[:, None], added.take(pulses - 1000, axis=0, mode="clip")[:, 1:].imag, np.nan)
        np.testing.assert_array_equal(ring.read_parts(None, slice(1, 3), slice(pulses[0], pulses[-1] + 1))[1], expected)


def test_hum_that_switches_on_is_soon_taken_out():
    iq, time_s = other_sea.sea(3, 30, 12)
    iq += (10 * np.exp(2j * np.pi * 50 * time_s) * (time_s > 21))[:, None]
    scores = streamed([iq], pfa=1e-2)[0]["scores"]
    assert scores.detected[scores.time_s > 22].mean() < 0.1


def test_a_corrupt_packet_costs_a_scan_and_a_stream_no_other_windows():
    rng = np.random.default_rng(0)
    iq = rng.standard_normal((12_000, 8, 2), np.float32).view(np.complex64)[..., 0]
    iq[:, 3] += 2 * np.exp(0.1j * np.arange(len(iq)))
    iq[5000:5010] = np.frombuffer(rng.bytes(640), np.complex64).reshape(10, 8)
    iq[500, 5] = 1e12
    result = clutterlib.scan(clutterlib.from_array(iq, prf=1000, carrier=9.39e9))
    assert result.summary["unscored_windows"] <= 8 * 5
    assert result.contacts["cell"][0].as_py() == 3
    assert all(row["end_s"] < 6 for row in clutterlib.Stream(prf=1000).push(iq).unscored.to_pylist())


def test_pieces_of_the_wrong_type_or_layout_are_refused():
    iq = np.random.default_rng(0).standard_normal((4000, 8, 2)).view(complex)[..., 0]
    with pytest.raises(clutterlib.RecordingError, match="type and byte order"):
        clutterlib.Stream(prf=1000).push(iq.view(np.complex64))
    stream = clutterlib.Stream(radar={"prf": 1000}, start_utc="2026-05-01T12:00:00Z")
    stream.push(iq.T)
    with pytest.raises(clutterlib.RecordingError, match="transpose"):
        stream.close()
