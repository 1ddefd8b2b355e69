"""The process that scores streams. A stream has state, so it stays with one worker from its first frame to its last."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import clutterlib
from clutterlib.errors import ClutterError
from clutterlib.readers.machine_faults import machine_fault
from clutterlib.service.live import wire
from clutterlib.service.messages import RefusedError
from clutterlib.service.prometheus import WindowMetrics
from clutterlib.service.wording import Caller

if TYPE_CHECKING:  # the gateway imports this module, and has no use for torch
    from clutterlib.scanning.stream import Stream, StreamUpdate

_WORDING = Caller(is_page=False).for_uploads


class News(NamedTuple):
    """The tables that the gateway needs for chart plotters."""

    contacts: pa.Table
    tracks: pa.Table


class Progress(NamedTuple):
    """What some frames gave."""

    text: str  # the update for the client, finished here so that the gateway spends no time on it
    news: News | None = None  # unless the update is empty
    refusal: RefusedError | None = None  # of a frame, which has ended the stream


class StreamWorker:
    """A Ray actor with one thread. Each stream has one call waiting at most, so the streams take turns."""

    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)
        self.streams: dict[str, tuple[Stream, wire.Opening]] = {}
        self.metrics = WindowMetrics()

    def open(self, id: str, opening: wire.Opening, bundle: str) -> RefusedError | None:
        options = opening.model_dump(include={"prf", "carrier", "pfa", "integrate", "start_utc", "name"})
        if opening.sweeps and opening.radar and (axis := opening.radar.range):
            options |= {"prf": None, "range_m": axis.first_m + axis.step_m * np.arange(opening.cells)}
        try:
            self.streams[id] = clutterlib.Stream(model=bundle, radar=opening.radar, **options), opening
        except ClutterError as error:
            return RefusedError.of(error, lambda cause: _WORDING(cause.replace(bundle, opening.model)))
        return None

    def advance(self, id: str, frames: Sequence[wire.Frame], taken_bytes: int, is_last: bool) -> Progress:
        """Pushes the frames, and closes the stream after its last frame or a bad one."""
        stream, opening = self.streams[id]
        updates = []
        refusal = None
        try:
            for frame in frames:
                if len(frame.iq):
                    updates.append(_pushed(stream, frame))
            if is_last:
                updates.append(stream.close())
        except ClutterError as error:
            refusal = RefusedError.of(error, _WORDING.about(opening.name))
        except Exception as error:
            if not (fault := machine_fault("scoring", error)):
                raise
            return _progress([], opening, taken_bytes)._replace(refusal=RefusedError.of(fault, _WORDING))
        if refusal:
            with suppress(ClutterError):  # the first cause is the one to tell
                updates.append(stream.close())
        for update in updates:
            self._count(update.scores, opening)
        return _progress(updates, opening, taken_bytes)._replace(refusal=refusal)

    def forget(self, id: str) -> None:
        self.streams.pop(id, None)

    def _count(self, scores: pa.Table, opening: wire.Opening) -> None:
        if not len(scores):
            return
        decided = scores.filter(pc.is_valid(scores["detected"]))
        counts = decided.group_by("threshold_source", use_threads=False).aggregate(
            [("detected", "sum"), ([], "count_all")]
        )
        for row in counts.to_pylist():
            self.metrics.count(
                opening.model, row["threshold_source"], row["count_all"], row["detected_sum"], opening.pfa
            )


def _pushed(stream: "Stream", frame: wire.Frame) -> "StreamUpdate":
    if not frame.iq.dtype.names:
        return stream.push(frame.iq, first_pulse=frame.first_pulse)
    logs = {name: frame.iq[name] for name in wire.SPOKE_LOGS if not np.isnan(frame.iq[name]).all()}
    return stream.push(frame.iq["video"], None, **logs)


def _progress(updates: Sequence["StreamUpdate"], opening: wire.Opening, taken_bytes: int) -> Progress:
    names = ("scores", "contacts", "tracks", "unscored")
    if not (news := [update for update in updates if any(len(getattr(update, name)) for name in names)]):
        return Progress(
            wire.message("update", taken_bytes=taken_bytes, scores=None, contacts=[], tracks=[], unscored=[])
        )
    tables = {name: pa.concat_tables(getattr(update, name) for update in news) for name in names}
    decided = tables.pop("scores")
    scores = None if opening.sweeps else wire.as_matrices(decided, opening.cells)  # a turn's would take megabytes
    rows = {name: table.to_pylist() for name, table in tables.items()}
    text = wire.message("update", taken_bytes=taken_bytes, scores=scores, **rows)
    return Progress(text, News(tables["contacts"], tables["tracks"]))
