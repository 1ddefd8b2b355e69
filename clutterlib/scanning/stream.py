"""The live driver: it takes a staring radar's pulses as they come, through the stages of a scan."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

import numpy as np
import pyarrow as pa

from clutterlib.errors import RecordingError, TooLargeError, UsageError
from clutterlib.readers.iq_arrays import Samples, array_recording
from clutterlib.readers.opening import site_with_replica
from clutterlib.scanning.live.samples import LOST
from clutterlib.scanning.live.spell import Found, Spell
from clutterlib.scanning.live.waveform import LiveWaveform
from clutterlib.scanning.scan import load_model, score_reference
from clutterlib.scanning.settings import DEFAULT_PFA, Settings, staring_model_for
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints, Site
from clutterlib.storage.schemas import LIVE_CONTACTS, SCORES, TRACKS, UNSCORED

MOST_CELLS = 8192
LONGEST_BRIDGED_S = 60.0  # a longer gap ends the contacts, and the stream warms up again
_ENDLESS = 2**53  # pulses


@dataclass(frozen=True)
class StreamUpdate:
    """What is new. Each table keeps its columns when it is empty; docs/live.md lists them."""

    scores: pa.Table  # a row for each window that has been decided
    contacts: pa.Table  # a row for each contact that was confirmed, updated or ended
    tracks: pa.Table  # a row for each contact, about once a second
    unscored: pa.Table  # a row for each stretch of windows that has no score


_NOTHING = StreamUpdate(*(schema.empty_table() for schema in (SCORES, LIVE_CONTACTS, TRACKS, UNSCORED)))


class Stream:
    """Finds targets in a staring radar's pulses as they come, from the past alone.

    Args:
        prf: The pulse rate in Hz, unless `radar` gives it.
        carrier: In Hz. By default 9.39e9.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds of data that each decision rests on; 0 is one window. By default 2.
        model: A shipped radar model's name, or a bundle's folder or URI. By default `radar`, or `amplitude` if the
            site file says that there is no phase.
        radar: A site file, with the range axis, azimuth, position, masks and waveform.
        start_utc: The time of the first pulse. Without it or a `start` in the site file, times in UTC are null.
        reference: Clutter alone, from the same radar, to set the threshold from. There is then no warm-up.
        half: Run the network in 16 bits, on a device where that is faster.
        name: What the `recording` column holds.

    Raises:
        UsageError: An argument or the model is wrong.

    Example:
        >>> stream = clutterlib.Stream(prf=1000, carrier=9.39e9, pfa=1e-3)
        >>> for iq in pieces:  # complex (pulses, cells)
        ...     print(stream.push(iq).contacts.to_pylist())
        >>> last = stream.close()
    """

    def __init__(
        self,
        prf: float | None = None,
        carrier: float | None = None,
        *,
        pfa: float = DEFAULT_PFA,
        integrate: float | None = None,
        model: str | os.PathLike[str] | None = None,
        radar: str | os.PathLike[str] | Site | None = None,
        start_utc: datetime | None = None,
        reference: Recording | None = None,
        half: bool = False,
        name: str = "stream",
    ) -> None:
        site = radar if isinstance(radar, Site) else Site() if radar is None else site_with_replica(radar)
        if site.pulse_times:
            raise UsageError("pulse_times: a stream has no array of times. Give `pulse_intervals_s` in the site file.")
        if site.replica and not site.replica.i:
            raise UsageError("replica: it has no samples. Give its i and q, or its file in a site file.")
        model = staring_model_for(site) if model is None else model
        if start_utc and not start_utc.tzinfo:
            raise UsageError(f"start_utc {start_utc}: it has no time zone. Give one, as datetime.now(UTC) does.")
        start = start_utc.astimezone(UTC) if start_utc else site.start
        site = site.model_copy(update={"start": start, "start_from_name": None})
        prf = site.mean_prf if prf is None or site.pulse_intervals_s else prf
        self._site = site
        self._hints = Hints(prf, site.carrier if carrier is None else carrier, site=site)
        self._name = name
        _, self._detector, self._model = load_model(os.fspath(model), half=half)
        if self._model.manifest.kind != "radar" or self._model.manifest.polarisations:
            raise UsageError(f"{model}: a stream is one polarisation of a radar. Give a model for that, such as radar.")
        self._settings = Settings(pfa, self._model.sensor.integration_s(integrate))
        self._radar = self._raw(cells=1)
        if not site.describes_waveform:
            site.applied_to(self._radar)  # so that what is wrong with it is said at once
        if site.samples != "iq" and self._detector.needs_phase:
            raise UsageError(f"{model}: it needs the phase that `samples: {site.samples}` lacks. Give amplitude.")
        self._waveform: LiveWaveform | None = None
        self._reference = None
        if reference:
            clutter = score_reference(reference, self._detector, self._model, self._settings)
            self._reference = clutter.pool_for((None,), name)
        self._numbers = count(1)
        self._spell: Spell | None = None
        self._origin = 0  # the caller's number for pulse 0
        self._received = 0  # pulses so far, lost ones included
        self._pulses = 0  # of those, that have been scanned
        self._columns: int | None = None  # of every piece
        self._is_closed = False

    def push(self, iq: np.ndarray, first_pulse: int | None = None) -> StreamUpdate:
        """Takes the next pulses. They are copied, so the array may be used again.

        Args:
            iq: Complex (pulses, cells), or real (pulses, cells, 2). NaN marks a lost sample. Amplitudes, and a
                real beat signal, may be real (pulses, cells).
            first_pulse: The radar's own count at the first of them. If it has jumped, the pulses between are lost.

        Returns:
            The `scores`, `contacts`, `tracks` and `unscored` that are new. Most calls have none.

        Raises:
            RecordingError: If the pulses are no I/Q, or don't follow the last. They are then not taken.
        """
        if self._is_closed:
            raise UsageError(f"{self._name}: it is closed. Make a new Stream.")
        iq = self._as_pulses(iq)
        lost = self._lost_before(first_pulse)
        if not len(iq):
            return _NOTHING
        found = Found([], [], [], [])
        try:
            if not self._columns:
                self._origin = first_pulse or 0
            if not self._columns or lost > LONGEST_BRIDGED_S * self._radar.prf:
                self._resume(iq.shape[1], self._received + lost, found)
            elif lost:
                self._receive(np.broadcast_to(LOST, (lost, iq.shape[1])), found)
            self._receive(iq, found)
        except BaseException:
            self._is_closed = True  # a step was cut short, so nothing after it could be trusted
            raise
        return _update_of(found)

    def close(self) -> StreamUpdate:
        """Decides the windows that are left, and ends every contact. A second call gives nothing."""
        found = Found([], [], [], [])
        was_closed, self._is_closed = self._is_closed, True
        if self._waveform and not was_closed:
            self._take_pieces(self._waveform.close(), found)
        if self._spell and not was_closed:
            self._spell.end("closing", found)
        self._spell = None
        return _update_of(found)

    def _raw(self, cells: int) -> Recording:
        samples = Samples(_ENDLESS, cells, "complex64", lambda *_: (np.empty(0), np.empty(0)))
        return array_recording(self._name, "stream", {None: samples}, self._hints)

    def _as_pulses(self, iq: np.ndarray) -> np.ndarray:
        if np.ma.isMaskedArray(iq):
            iq = np.ma.filled(iq.astype(np.result_type(iq, np.float32)), np.nan)
        iq = np.asarray(iq)
        cells = self._columns
        if iq.dtype.kind in "iuf" and iq.ndim in (1, 2) and self._site.takes_real_samples:
            iq = iq.astype(np.complex64)
        if iq.dtype.kind in "iuf" and iq.ndim == 3 and iq.shape[2] == 2:
            iq = np.ascontiguousarray(iq, np.float32).view(np.complex64)[..., 0]
        elif iq.dtype.kind == "c" and iq.ndim == 1 and cells in (None, 1):
            iq = iq[:, None]
        if iq.dtype.kind != "c" or iq.ndim != 2 or not iq.shape[1] or cells not in (None, iq.shape[1]):
            raise RecordingError(
                f"{self._name}: a piece is {iq.dtype} {iq.shape}. "
                f"Give complex (pulses, {cells or 'cells'}), or real with a last axis of I and Q."
            )
        self._check_cells(iq.shape[1])
        return iq

    def _check_cells(self, cells: int) -> None:
        if not self._detector.fewest_cells <= cells <= MOST_CELLS:
            raise (TooLargeError if cells > MOST_CELLS else RecordingError)(
                f"{self._name}: it has {cells:,} cells. "
                f"With this model a stream takes {self._detector.fewest_cells} to {MOST_CELLS:,}."
            )

    def _lost_before(self, first_pulse: int | None) -> int:
        if first_pulse is None or not self._columns:
            return 0
        expected = self._origin + self._received
        if not 0 <= (lost := operator.index(first_pulse) - expected) < _ENDLESS // 2 - self._received:
            raise RecordingError(
                f"{self._name}: a piece begins at pulse {first_pulse:,}, where {expected:,} comes next. "
                "Give pieces in order, and drop one that comes late."
            )
        return lost

    def _resume(self, columns: int, first_pulse: int, found: Found) -> None:
        """At the first pulse, or after a long gap."""
        if self._waveform:
            self._take_pieces(self._waveform.close(), found)
        self._columns, self._received = columns, first_pulse
        if self._site.describes_waveform:
            self._waveform = LiveWaveform(self._raw(columns), self._site, first_pulse)
        else:
            self._radar = self._site.applied_to(self._raw(columns))
            self._begin(first_pulse, found)

    def _receive(self, iq: np.ndarray, found: Found) -> None:
        self._received += len(iq)
        self._take_pieces(self._waveform.push(iq) if self._waveform else [iq], found)

    def _take_pieces(self, pieces: Iterable[np.ndarray], found: Found) -> None:
        for iq in pieces:
            if (waveform := self._waveform) and waveform.radar and waveform.radar is not self._radar:
                self._radar = waveform.radar  # its first block has shown what its cells are
                self._check_cells(self._radar.cells)
                self._begin(waveform.first_pulse, found)
            self._take(iq, found)

    def _begin(self, first_pulse: int, found: Found) -> None:
        """Windows stay on the grid that began with the stream."""
        if self._spell:
            self._spell.end("gap", found)
            times = {"start_s": self._pulses / self._radar.prf, "end_s": first_pulse / self._radar.prf}
            cells = {"first_cell": 0, "last_cell": self._radar.cells - 1}
            found.unscored.append({"reason": Unscored.DROPPED.reason} | cells | times)
        hop = self._model.sensor.windows(self._radar, self._detector.window).hop
        parts = self._detector, self._model, self._settings, self._reference, self._numbers.__next__
        self._spell = Spell(self._radar, -(-first_pulse // hop), *parts)
        self._pulses = first_pulse

    def _take(self, iq: np.ndarray, found: Found) -> None:
        assert self._spell is not None
        spell = self._spell
        before_grid = max(spell.ring.held.stop - self._pulses, 0)
        self._pulses += len(iq)
        iq = iq[before_grid:]
        while len(iq) >= (needed := spell.next_step_at - spell.ring.held.stop):
            spell.ring.add(iq[:needed])
            spell.step(found)
            iq = iq[needed:]
        spell.ring.add(iq)


def _update_of(found: Found) -> StreamUpdate:
    if not any(found):
        return _NOTHING
    return StreamUpdate(
        pa.concat_tables([_NOTHING.scores, *found.scores]),
        pa.Table.from_pylist(found.contacts, LIVE_CONTACTS),
        pa.concat_tables([_NOTHING.tracks, *found.tracks]),
        pa.Table.from_pylist(found.unscored, UNSCORED),
    )
