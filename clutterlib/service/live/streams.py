"""The gateway's side of the streams: each one's life from its opening message to its close code."""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from starlette.websockets import WebSocket, WebSocketDisconnect

from clutterlib.scanning.settings import staring_model_for
from clutterlib.sensors.site import Site
from clutterlib.service.config import ServiceConfig
from clutterlib.service.live import wire
from clutterlib.service.live.history import History, StreamInfo
from clutterlib.service.live.inbox import Inbox, too_idle
from clutterlib.service.live.tickets import SUBPROTOCOL
from clutterlib.service.live.worker import Progress
from clutterlib.service.live.worker_pool import Worker, WorkerPool
from clutterlib.service.messages import RefusedError, cause_of, no_such_model
from clutterlib.service.own_files import reading_own_files, site_for_streams
from clutterlib.service.prometheus import StreamMetrics
from clutterlib.tracking.export.nmea_server import UNPLACED, NmeaServer

KEPT_ENDED = 4  # streams, so that their followers learn how they ended
LONGEST_REASON_BYTES = 123  # of a close frame
SPOKES_A_SECOND = 1000.0  # that sweeps count for when streams take turns; their own times say the true rate
CLIENT_LEFT = 499
NORMAL_CLOSURE = 1000
REFUSAL_CODES = 4000  # a refusal's close code is this plus its HTTP status


class Streams:
    """All the streams of one gateway."""

    def __init__(self, config: ServiceConfig) -> None:
        self.config = config
        self.limits = config.limits
        self.pool = WorkerPool(config.stream_workers, config.limits)
        self.plotters = None if config.nmea_port is None else NmeaServer(config.nmea_port, config.nmea_host)
        self.connections = 0
        self.is_stopping = False
        self.open: dict[str, tuple[Inbox, History]] = {}
        self.ended = deque[History](maxlen=KEPT_ENDED)
        self.metrics = StreamMetrics(lambda: len(self.open), self._waiting_bytes)

    @property
    def histories(self) -> list[History]:
        """Those of the open streams, and then those of the last that ended."""
        return [*(history for _, history in self.open.values()), *reversed(self.ended)]

    async def serve(self, socket: WebSocket) -> None:
        """Runs one connection, whose caller is already checked."""
        await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
        self.connections += 1
        try:
            await self._run(socket)
            refusal = None
        except RefusedError as error:
            refusal = error
        finally:
            self.connections -= 1
        self.metrics.count(refusal.status_code if refusal else 200)
        await _close(socket, refusal)

    async def stop(self) -> None:
        """Ends every stream with its last update, as the service is about to stop."""
        self.is_stopping = True
        for inbox, _ in self.open.values():
            inbox.end(_stopping(), at_once=True)
        while self.open:
            await asyncio.sleep(0.05)

    async def _run(self, socket: WebSocket) -> None:
        if self.connections > self.limits.streams:
            raise RefusedError(429, f"the limit of {self.limits.streams:,} streams is reached. Try again later.")
        opening = await self._opening(socket)
        inbox = Inbox(opening, self.limits.stream_bytes, self.limits.idle_seconds)
        reading = asyncio.create_task(_read(socket, inbox))  # at once, as Serve would queue messages without limit
        try:
            await self._score(socket, inbox, await self._completed(opening))
        except RefusedError:
            raise
        except Exception as error:
            logging.getLogger("ray.serve").exception("A stream failed")
            raise RefusedError(500, "the service failed on this stream. Its log says why.") from error
        finally:
            reading.cancel()

    async def _opening(self, socket: WebSocket) -> wire.Opening:
        try:
            first = await asyncio.wait_for(socket.receive(), self.limits.idle_seconds)
        except TimeoutError:
            raise too_idle(self.limits.idle_seconds) from None
        if first["type"] == "websocket.disconnect":
            raise _left()
        return wire.opening_in(first.get("text"))

    async def _completed(self, opening: wire.Opening) -> wire.Opening:
        """The opening with its site and pulse rate filled in."""
        if opening.model not in self.config.bundles:
            raise no_such_model(opening.model, self.config.bundles)
        site = opening.radar
        if not site and opening.site and self.config.radar:
            site = await reading_own_files(site_for_streams, self.config)
        if opening.sweeps:
            if not (site and site.range):
                raise RefusedError(422, "radar.range: it is missing. Give a rotating radar's first_m and step_m.")
            model = opening.model if "model" in opening.model_fields_set else "sweeps"
            return opening.model_copy(update={"radar": site, "prf": SPOKES_A_SECOND, "model": model})
        if not (prf := opening.prf or (site and site.mean_prf)):
            raise RefusedError(422, "prf: it is missing. Give the pulse rate in Hz.")
        model = opening.model if "model" in opening.model_fields_set else staring_model_for(site)
        return opening.model_copy(update={"radar": site, "prf": prf, "model": model})

    async def _score(self, socket: WebSocket, inbox: Inbox, opening: wire.Opening) -> None:
        site = opening.radar or Site()
        is_for_plotters = bool(self.plotters) and opening.nmea
        is_placed = opening.sweeps or bool(site.position and site.range and site.azimuth_deg is not None)
        info = StreamInfo(
            id=secrets.token_hex(6),
            opened=datetime.now(UTC),
            range=site.range,
            nmea=is_for_plotters and is_placed,
            **opening.model_dump(include={"name", "model", "cells", "prf", "pfa", "sweeps"}),
        )
        notes = [UNPLACED] if is_for_plotters and not is_placed else []
        async with self.pool.opened(info, opening, self.config.bundles[opening.model]) as worker:
            with self._listed(inbox, info) as history:
                await _send(
                    socket, wire.message("ready", stream=info, ahead_bytes=self.limits.stream_bytes, notes=notes)
                )
                await self._relay(socket, inbox, worker, history)

    async def _relay(self, socket: WebSocket, inbox: Inbox, worker: Worker, history: History) -> None:
        """Takes frames to the worker and its updates to the client, until the last."""
        is_last = False
        while not is_last:
            frames = await inbox.take(history.info.prf)
            is_last = inbox.is_finished
            progress: Progress = await worker.call("advance", history.info.id, frames, inbox.taken_bytes, is_last)
            if progress.news:
                history.add(progress.text)
                if self.plotters and history.info.nmea:
                    self.plotters.send(progress.news, history.info.id)
            await _send(socket, progress.text)
            if progress.refusal:
                raise progress.refusal
        if inbox.refusal:
            raise inbox.refusal

    @contextmanager
    def _listed(self, inbox: Inbox, info: StreamInfo) -> Iterator[History]:
        """However a stream ends, its followers learn why, and no plotter is left with its contacts."""
        if self.is_stopping:
            raise _stopping()
        history = History(info)
        self.open[info.id] = inbox, history
        try:
            yield history
            info.ended = "its client ended it."
        except RefusedError as refusal:
            info.ended = cause_of(refusal)
            raise
        finally:
            info.ended = info.ended or "the service failed."
            del self.open[info.id]
            self.ended.append(history)
            if self.plotters:
                self.plotters.lose(info.id)

    def _waiting_bytes(self) -> int:
        return sum(inbox.received_bytes - inbox.taken_bytes for inbox, _ in list(self.open.values()))


def _left() -> RefusedError:
    return RefusedError(CLIENT_LEFT, "its client has left.")


def _stopping() -> RefusedError:
    return RefusedError(503, "the service is stopping. Open the stream again once it is back.")


async def _read(socket: WebSocket, inbox: Inbox) -> None:
    try:
        while (message := await socket.receive())["type"] == "websocket.receive":
            inbox.put(message["text"] if message.get("bytes") is None else message["bytes"])
    finally:
        inbox.end(_left(), at_once=True)


async def _send(socket: WebSocket, text: str) -> None:
    """It never waits for the client. That one has left is noticed where its messages are read."""
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.send_text(text)


async def _close(socket: WebSocket, refusal: RefusedError | None) -> None:
    """A close frame has little room, so a refusal's whole cause goes before it."""
    if refusal and refusal.status_code == CLIENT_LEFT:
        return
    with suppress(WebSocketDisconnect, RuntimeError):
        if not refusal:
            return await socket.close(NORMAL_CLOSURE)
        await socket.send_text(wire.message("error", status=refusal.status_code, error=cause_of(refusal)))
        reason = cause_of(refusal).encode()[:LONGEST_REASON_BYTES].decode(errors="ignore")
        await socket.close(REFUSAL_CODES + refusal.status_code, reason)
