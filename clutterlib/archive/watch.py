"""Knowing how long a reader has been silent, and telling its failures from those of the output."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from clutterlib.recordings.formats import Source, as_failure
from clutterlib.recordings.recording import Hints, Polarisation, Recording


class Watch:
    """One thread reads through it, and another may ask."""

    def __init__(self) -> None:
        self._since: float | None = None

    @property
    def silent_s(self) -> float:
        since = self._since
        return 0.0 if since is None else time.monotonic() - since

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        self._since = time.monotonic()
        try:
            yield
        except (Exception, SystemExit) as error:
            raise as_failure(name, error) from error
        finally:
            self._since = None

    def open(self, source: Source, hints: Hints) -> Recording:
        with self.reading(source.name):
            recording = source.open(hints)

        def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> tuple[np.ndarray, np.ndarray]:
            with self.reading(source.name):
                in_phase, quadrature = recording.read_parts(pol, cells, pulses)
                return np.array(in_phase), np.array(quadrature)  # a mapped file is read only when it is touched

        read_azimuth = recording.read_azimuth and self.reading(source.name)(recording.read_azimuth)
        return replace(recording, name=source.name, read_parts=read_parts, read_azimuth=read_azimuth)
