"""A staring radar's pulses on their way into a stream: their checks, their gaps, and their waveform."""

import operator
from collections.abc import Callable, Iterable

import numpy as np

from clutterlib.detectors.interface import Detector
from clutterlib.errors import RecordingError, TooLargeError, UsageError
from clutterlib.readers.iq_arrays import Samples, array_recording
from clutterlib.scanning.live.samples import LOST
from clutterlib.scanning.live.spell import LONGEST_BRIDGED_S, Found, Spell
from clutterlib.scanning.live.waveform import LiveWaveform
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.pool import ModelPool, Pool
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints

MOST_CELLS = 8192
_ENDLESS = 2**53  # pulses


class PulseFeed:
    def __init__(
        self,
        name: str,
        hints: Hints,
        detector: Detector,
        model: ModelPool,
        settings: Settings,
        reference: Pool | None,
        next_number: Callable[[], int],
    ) -> None:
        assert hints.site is not None
        self._name = name
        self._hints = hints
        self._site = site = hints.site
        self._detector = detector
        self._model = model
        self._settings = settings
        self._reference = reference
        self._next_number = next_number
        if site.pulse_times:
            raise UsageError("pulse_times: a stream has no array of times. Give `pulse_intervals_s` in the site file.")
        if site.replica and not site.replica.i:
            raise UsageError("replica: it has no samples. Give its i and q, or its file in a site file.")
        self._radar = self._raw(cells=1)
        if not site.describes_waveform:
            site.applied_to(self._radar)  # so that what is wrong with it is said at once
        self._waveform: LiveWaveform | None = None
        self._spell: Spell | None = None
        self._origin = 0  # the caller's number for pulse 0
        self._received = 0  # pulses so far, lost ones included
        self._pulses = 0  # of those, that have been scanned
        self._columns: int | None = None  # of every piece

    def accept(self, iq: np.ndarray, first_pulse: int | None) -> Callable[[Found], None]:
        """Refuses a bad piece, or returns the step that takes it."""
        iq = self._as_pulses(iq)
        lost = self._lost_before(first_pulse)

        def step(found: Found) -> None:
            if not len(iq):
                return
            if not self._columns:
                self._origin = first_pulse or 0
            if not self._columns or lost > LONGEST_BRIDGED_S * self._radar.prf:
                self._resume(iq.shape[1], self._received + lost, found)
            elif lost:
                self._receive(np.broadcast_to(LOST, (lost, iq.shape[1])), found)
            self._receive(iq, found)

        return step

    def end(self, found: Found) -> None:
        if self._waveform:
            self._take_pieces(self._waveform.close(), found)
        if self._spell:
            self._spell.end("closing", found)
            if self._pulses < self._spell.windows.length <= self._radar.cells:
                raise RecordingError(
                    f"{self._name}: it ended after {self._pulses:,} pulses of {self._radar.cells:,} cells, too few for "
                    "one window. If its axes are swapped, transpose each piece."
                )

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
        parts = self._detector, self._model, self._settings, self._reference, self._next_number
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
