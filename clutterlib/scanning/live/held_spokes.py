"""The latest spokes of a stream of sweeps."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from clutterlib.errors import RecordingError
from clutterlib.sensors.recording import Parts, Polarisation
from clutterlib.sensors.sweeps.spokes import Spokes
from clutterlib.sensors.sweeps.video import is_live


class HeldSpokes:
    """Spokes are numbered from the stream's first, and timed from it too."""

    def __init__(self, name: str, cells: int) -> None:
        self.count = 0
        self.first_time_s = 0.0  # on the caller's clock
        self._name = name
        self._cells = cells
        self._pieces = deque[tuple[int, np.ndarray, np.ndarray]]()  # its first spoke, its video, and (4, spokes)
        self._last_s = -np.inf

    def add(self, video: ArrayLike, logs: dict[str, ArrayLike | None]) -> Spokes:
        """Copies a piece, and returns its spokes. `logs` are the arguments of `Stream.push`. A bad one is not taken."""
        video = np.atleast_2d(
            np.ma.filled(np.ma.asarray(video, np.float32), np.nan) if np.ma.is_masked(video) else video
        )
        if video.dtype.kind not in "biufc" or video.shape[1:] != (self._cells,):
            raise RecordingError(
                f"{self._name}: a piece is {video.dtype} {video.shape}. Give (spokes, {self._cells}), as range_m has."
            )
        own = {name: self._by_spoke(name, values, len(video)) for name, values in logs.items()}
        time_s = own["time_s"]
        azimuth_deg = own["azimuth_deg"] + (0 if logs["heading_deg"] is None else own["heading_deg"])
        if not np.isfinite(time_s + azimuth_deg).all():
            raise RecordingError(f"{self._name}: a spoke has no time or bearing. Give time_s and azimuth_deg for each.")
        if (np.diff(time_s, prepend=self._last_s) < 0).any():
            raise RecordingError(f"{self._name}: its time_s goes back. Give spokes in order, and drop late ones.")
        if len(video) > 16 and not np.ptp(time_s):
            raise RecordingError(f"{self._name}: a piece's spokes all have one time. Give each spoke's own time_s.")
        if len(video):
            self.first_time_s = self.first_time_s if np.isfinite(self._last_s) else float(time_s[0])
            self._last_s = time_s[-1]
        columns = np.stack([time_s - self.first_time_s, azimuth_deg % 360, own["latitude"], own["longitude"]])
        if not self.count:  # nothing can be measured until the radar transmits
            first = int(np.argmax(np.append(is_live(np.abs(video)), True)))
            video, columns = video[first:], columns[:, first:]
        if len(video):
            self._pieces.append((self.count, np.array(video), columns))
        self.count += len(video)
        return Spokes(*columns)

    @property
    def samples(self) -> int:
        """That it holds."""
        return (self.count - self._pieces[0][0]) * self._cells if self._pieces else 0

    def forget_before(self, spoke: int) -> None:
        while len(self._pieces) > 1 and self._pieces[1][0] <= spoke:
            self._pieces.popleft()
        first, video, columns = self._pieces[0]
        if spoke > first:
            self._pieces[0] = spoke, video[spoke - first :], columns[:, spoke - first :]

    def read_spokes(self, spokes: slice) -> Spokes:
        return Spokes(*np.hstack([columns[:, own] for _, columns, own in self._overlapping(spokes)]))

    def read_parts(self, pol: Polarisation, cells: slice, spokes: slice) -> Parts:
        """As a `Recording` reads them."""
        video = np.vstack([video[own, cells] for video, _, own in self._overlapping(spokes)])
        return (video.real, video.imag) if np.iscomplexobj(video) else (video, video[:, :0])

    def _overlapping(self, spokes: slice) -> list[tuple[np.ndarray, np.ndarray, slice]]:
        return [
            (video, columns, slice(max(spokes.start - first, 0), spokes.stop - first))
            for first, video, columns in self._pieces
            if first < spokes.stop and spokes.start < first + len(video)
        ]

    def _by_spoke(self, name: str, values: ArrayLike | None, count: int) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(np.nan if values is None else values, float), count)
        except (TypeError, ValueError):
            raise RecordingError(
                f"{self._name}: its {name} doesn't fit. Give a number for each of {count} spokes."
            ) from None
