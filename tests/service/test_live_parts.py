"""The parts of the service's streams, without a cluster. test_running.py has the real clients."""

import asyncio
import json
import struct
from dataclasses import replace
from datetime import UTC, datetime
from unittest import mock

import numpy as np
import pytest

import clutterlib
from clutterlib.sensors.gaps import with_gaps
from clutterlib.service.live import tickets, wire
from clutterlib.service.live.history import KEPT_CHARACTERS, KEPT_UPDATES, Followed, History, StreamInfo
from clutterlib.service.live.inbox import MOST_WAITING_FRAMES, TURN_S, Inbox
from clutterlib.service.live.replay import replay
from clutterlib.service.live.worker import StreamWorker
from clutterlib.service.messages import RefusedError
from clutterlib.service.wording import FOR_TENSORS
from clutterlib.simulate.sweeps.objects import Path, Vessel
from clutterlib.simulate.sweeps.radar import TurningRadar
from clutterlib.simulate.sweeps.scene import SweepScene
from tests.helpers import noise
from tests.test_layout import loaded_by

TOKEN = "0123456789abcdef"
OPENING = wire.Opening(cells=2, sample_type="int16")


def frame(pulses, first_pulse=0, read_bytes=0):
    """Each sample holds its pulse's number."""
    numbers = (first_pulse + np.arange(pulses)) % 2**15
    return struct.pack("<QQ", first_pulse, read_bytes) + numbers.astype("<i2").repeat(4).tobytes()


def turns_of(inbox):
    async def take_all():
        turns = [await inbox.take(1000)]
        while not inbox.is_finished:
            turns.append(await inbox.take(1000))
        return turns

    return asyncio.run(take_all())


@pytest.mark.parametrize("seed", range(5))
def test_frames_of_any_size_are_taken_whole_in_short_turns(seed):
    rng = np.random.default_rng(seed)
    inbox = Inbox(OPENING, 2**24, idle_seconds=60)
    sent = []
    first = 0
    for pulses in rng.choice([0, 1, 100, 2048, 9000], 40).tolist():
        first += int(rng.choice([0, 0, 0, 50_000]))
        inbox.put(frame(pulses, first))
        sent += range(first, first := first + pulses)
    inbox.put('{"type": "end"}')
    turns = turns_of(inbox)
    frames = [own for turn in turns for own in turn]
    assert [own.first_pulse + index for own in frames for index in range(len(own.iq))] == sent
    np.testing.assert_array_equal(np.concatenate([own.iq[:, 1, 1] for own in frames]), np.array(sent) % 2**15)
    assert max(sum(len(own.iq) for own in turn) for turn in turns) <= 1000 * TURN_S
    assert (inbox.taken_bytes, inbox.refusal) == (40 * 16 + 8 * len(sent), None)


@pytest.mark.parametrize(
    ("bad", "status", "cause"),
    [
        (b"", 400, "16 of header"),
        (frame(3)[:-2], 400, "8 for each pulse of 2 cells in int16"),
        (frame(200), 413, "limit is 1,000"),
        (frame(100), 429, "ahead of the updates"),
        (frame(1, read_bytes=1), 400, "no update has given"),
        ('{"type": "stop"}', 400, "binary frames"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_message_ends_the_stream_after_the_frames_before_it(bad, status, cause):
    inbox = Inbox(OPENING, 1000, idle_seconds=60)
    for content in (frame(50), bad, frame(1, 50)):
        inbox.put(content)
    assert [len(own.iq) for turn in turns_of(inbox) for own in turn] == [50]
    assert (inbox.refusal.status_code, cause in inbox.refusal.detail) == (status, True)


def test_a_client_that_floods_on_is_closed_without_waiting_for_its_frames():
    inbox = Inbox(OPENING, 1000, idle_seconds=60)
    for index in range(6):
        inbox.put(frame(50, 50 * index))
    assert (inbox.is_finished, inbox.refusal.status_code, inbox.taken_bytes) == (True, 429, 0)


@pytest.mark.parametrize(("step", "status"), [(1, None), (2, 429)])
def test_frames_of_one_pulse_are_joined_unless_gaps_part_them(step, status):
    inbox = Inbox(OPENING, 2**24, idle_seconds=60)
    for index in range(MOST_WAITING_FRAMES + 1):
        inbox.put(frame(1, step * index))
    assert (inbox.refusal and inbox.refusal.status_code) == status


def test_the_gateway_loads_no_torch():
    assert "torch" not in loaded_by("import clutterlib.service.gateway")


def test_only_a_client_that_reads_may_go_on_sending():
    async def refusal_after(reads):
        inbox = Inbox(OPENING, 1000, idle_seconds=0.01)
        for index in range(10):
            inbox.put(frame(50, 50 * index, inbox.taken_bytes if reads else 0))
            await inbox.take(1000)
        await inbox.take(1000)
        return inbox.refusal.status_code, inbox.taken_bytes

    assert [asyncio.run(refusal_after(reads)) for reads in (True, False)] == [(408, 10 * 416), (429, 2 * 416)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "JSON text"),
        (" " * 100_000, "JSON text"),
        ("[" * 9000, "JSON"),
        ("{}", "cells"),
        ('{"cells": true}', "cells"),
        ('{"cells": 4, "pfaa": 0.1}', "the nearest is pfa"),
        ('{"cells": 4, "prf": 1}', "prf"),
        ('{"cells": 4, "radar": "/etc/hostname"}', "radar"),
        ('{"cells": 4, "start_utc": "2026-05-01T12:00:00"}', "timezone"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_opening_message_gets_its_cause(text, cause):
    with pytest.raises(RefusedError, match=cause):
        wire.opening_in(text)


def test_a_ticket_holds_for_a_moment_and_for_its_own_token(monkeypatch):
    ticket = tickets.new_ticket(TOKEN)
    kind, expiry, signature = ticket.split(".")
    assert TOKEN not in ticket
    assert tickets.holds_ticket(["clutterlib", ticket], TOKEN)
    assert not tickets.holds_ticket([ticket], TOKEN[::-1])
    assert not tickets.holds_ticket([f"{kind}.{int(expiry) + 1}.{signature}", "é", TOKEN], TOKEN)
    monkeypatch.setattr("time.time", lambda: int(expiry) + 1)
    assert not tickets.holds_ticket([ticket], TOKEN)


@pytest.mark.parametrize(("padding", "kept"), [(0, KEPT_UPDATES), (KEPT_CHARACTERS // 3, 2), (KEPT_CHARACTERS, 1)])
def test_a_follower_gets_the_updates_that_are_kept_and_a_count_of_the_others(padding, kept):
    known = {"id": "a", "name": "[]}", "model": "radar", "cells": 1, "prf": 1000, "pfa": 0.1, "range": None}
    history = History(StreamInfo(opened=datetime.now(UTC), nmea=False, **known))
    for number in range(70):
        history.add(json.dumps({"number": number}) + " " * padding)
    for after in (0, 68, 70, 99):
        followed = Followed.model_validate_json(history.after(after))
        first = max(after, 70 - kept)
        assert [update["number"] for update in followed.updates] == list(range(first, 70))
        assert (followed.missed, followed.next) == (first - after, 70)


def test_a_replay_holds_the_recordings_samples_gaps_and_site_as_far_as_the_limit():
    iq = noise(0, 3, 3000).T.astype(np.complex64)
    packed = replace(clutterlib.from_array(iq, prf=1000, carrier=9e9), range_m=np.array([100.0, 110, 120]))
    recording = with_gaps(packed, (range(1000), range(5000, 7000)))
    line, _, samples = replay(recording, None, 2000 * 3 * 8, FOR_TENSORS).body.partition(b"\n")
    told = json.loads(line)
    opening = wire.opening_in(json.dumps(told["opening"]))
    assert (opening.cells, opening.carrier, opening.radar.range.step_m) == (3, 9e9, 10)
    assert (told["stretches"], told["notes"]) == ([[0, 1000], [5000, 2000]], ["Only its first 2 s are replayed."])
    np.testing.assert_array_equal(np.frombuffer(samples, "<c8").reshape(-1, 3), iq[:2000])


def test_spokes_in_frames_give_a_boats_speed_and_course(monkeypatch):
    monkeypatch.setattr("clutterlib.service.live.worker.WindowMetrics", mock.Mock())
    boat = Vessel(Path(300, 400, speed_mps=8, course_deg=120), scr_db=25)
    radar = TurningRadar(beamwidth_deg=2, spokes=480, cells=112)
    recording = SweepScene(sweeps=10, radar=radar, vessels=(boat,)).recording()
    spokes = recording.sweeps.read_spokes(slice(None))
    logs = np.column_stack([*spokes, np.full(recording.pulses, np.nan)]).astype("<f8")
    records = np.hstack([logs.view("u1"), recording.read_parts(None, slice(None), slice(None))[0]])
    site = {"range": {"first_m": 60, "step_m": 7.5}}
    opening = wire.Opening(sweeps=True, cells=112, sample_type="uint8", radar=site)
    worker = StreamWorker()
    assert worker.open("a", opening, "sweeps") is None
    frames = [wire.frame_in(bytes(16) + piece.tobytes(), opening) for piece in np.array_split(records, 37)]
    update = json.loads(worker.advance("a", frames, 0, is_last=True).text)
    best = min(update["contacts"], key=lambda contact: contact["expected_false"])
    assert (best["speed_mps"], best["course_deg"]) == pytest.approx((8, 120), rel=0.15)
    assert best["latitude"] == pytest.approx(44.503, abs=0.002)
    with pytest.raises(RefusedError, match="152 for each spoke"):
        wire.frame_in(bytes(16 + 112), opening)
