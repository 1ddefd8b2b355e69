"""The frames that a client has sent and no worker has taken yet, and the rule that bounds them.

Serve's proxy reads a socket as fast as it can and queues what is sent to it, so TCP holds nobody back. Instead each
update says how many bytes were taken, and each frame repeats the last such count that the client has read. A client
may be only so far ahead of that count, which bounds both its waiting frames and its unread updates.
"""

import asyncio
from collections import deque

from clutterlib.service.live import wire
from clutterlib.service.messages import RefusedError

TURN_S = 2.048  # of signal, that a worker takes of one stream before another has its turn
SHORT_FRAME_BYTES = 2**14  # shorter ones are joined as they wait, or their objects would outweigh their samples
MOST_WAITING_FRAMES = 10_000  # which only short frames with gaps between them can reach


class Inbox:
    """One stream's waiting frames, and whether more may come."""

    def __init__(self, opening: wire.Opening, ahead_bytes: int, idle_seconds: float) -> None:
        self.opening = opening
        self.ahead_bytes = ahead_bytes
        self.idle_seconds = idle_seconds
        self.received_bytes = 0
        self.taken_bytes = 0
        self.has_ended = False
        self.refusal: RefusedError | None = None  # why it has ended, unless the client asked
        self._ignored_bytes = 0  # that came after the end
        self._frames = deque[wire.Frame]()
        self._changed = asyncio.Event()

    @property
    def is_finished(self) -> bool:
        return self.has_ended and not self._frames

    def put(self, content: bytes | str) -> None:
        """Takes any message after the first. A bad one ends the stream, after the frames before it."""
        if self.has_ended:
            self._ignored_bytes += len(content)
            if self.refusal and self._ignored_bytes > self.ahead_bytes:
                self.end(at_once=True)  # only closing stops a flood, which the other streams pay for
            return
        try:
            if isinstance(content, str):
                wire.check_ending(content)
                self.end()
            else:
                self._add(wire.frame_in(content, self.opening))
        except RefusedError as refusal:
            self.end(refusal)

    def end(self, refusal: RefusedError | None = None, *, at_once: bool = False) -> None:
        """The first cause stands. `at_once` drops the frames that wait."""
        if not self.has_ended or (at_once and self._frames and not self.refusal):
            self.refusal = refusal
        self.has_ended = True
        if at_once:
            self._frames.clear()
        self._changed.set()

    async def take(self, prf: float) -> list[wire.Frame]:
        """The next turn's frames, or none once it has ended. A client is idle only while the service waits for it."""
        if not (self._frames or self.has_ended):
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), self.idle_seconds)
            except TimeoutError:
                self.end(too_idle(self.idle_seconds))
        frames: list[wire.Frame] = []
        room = round(TURN_S * prf)
        while self._frames and room:
            frame = self._frames.popleft()
            if len(frame.iq) > room:
                frame, rest = frame.split(room)
                self._frames.appendleft(rest)
            follows_gap = bool(frames) and not frames[-1].leads_into(frame)
            room = 0 if follows_gap else room - len(frame.iq)  # lost pulses take time too
            frames.append(frame)
            self.taken_bytes += frame.size
        return frames

    def _add(self, frame: wire.Frame) -> None:
        limit = self.ahead_bytes
        if frame.size > limit:
            raise RefusedError(413, f"a frame has {frame.size:,} bytes, and the limit is {limit:,}. Send fewer pulses.")
        if frame.read_bytes > self.taken_bytes:
            raise RefusedError(400, f"a frame repeats taken_bytes {frame.read_bytes:,}, which no update has given.")
        if self.received_bytes + frame.size - frame.read_bytes > limit:
            raise RefusedError(
                429,
                f"the frames are more than the limit of {limit:,} bytes ahead of the updates that were read. "
                "Read the updates, and repeat the last one's taken_bytes in each frame.",
            )
        if len(self._frames) >= MOST_WAITING_FRAMES:
            raise RefusedError(429, f"{MOST_WAITING_FRAMES:,} frames wait with gaps between them. Check first_pulse.")
        self.received_bytes += frame.size
        last = self._frames[-1] if self._frames else None
        if last and last.size < SHORT_FRAME_BYTES and last.leads_into(frame):
            frame = self._frames.pop().joined(frame)
        self._frames.append(frame)
        self._changed.set()


def too_idle(seconds: float) -> RefusedError:
    return RefusedError(
        408, f"nothing came for the limit of {seconds:g} s. A frame with no pulses keeps a stream open."
    )
