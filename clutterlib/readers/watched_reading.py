"""Reading a recording inside a sandbox, where each call to its reader is timed and whatever it raises is its own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NoReturn

import numpy as np

from clutterlib.errors import ClutterError
from clutterlib.readers.machine_faults import machine_fault
from clutterlib.readers.opening import Source, Version, as_failure, version_of
from clutterlib.readers.sandbox import watched
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.sweeps.turns import Turns


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        with watched():
            yield
    except ClutterError:
        raise  # with its own cause, which may be a fault of the machine
    except (Exception, SystemExit) as error:
        raise as_failure(name, error) from error


def open_watched(source: Source, hints: Hints) -> tuple[Recording, Version]:
    with reading(source.name):
        recording = source.open(hints)
        version = version_of(source, recording)

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> tuple[np.ndarray, np.ndarray]:
        with reading(source.name):
            in_phase, quadrature = recording.read_parts(pol, cells, pulses)
            return np.array(in_phase), np.array(quadrature)  # a mapped file is read only when it is touched

    read_azimuth = recording.read_azimuth and reading(source.name)(recording.read_azimuth)
    if sweeps := recording.sweeps:
        recording = replace(recording, sweeps=replace(sweeps, read_spokes=reading(source.name)(sweeps.read_spokes)))
    return replace(recording, name=source.name, read_parts=read_parts, read_azimuth=read_azimuth), version


def open_before_choice(source: Source, hints: Hints) -> Recording:
    """For choosing a model by the recording. A file that can be either a radar's or a sonar's is a radar's."""
    with suppress(ClutterError):
        return open_watched(source, replace(hints, model_kind="radar"))[0]
    return open_watched(source, hints)[0]


def read_header(source: Source, hints: Hints) -> tuple[Recording, Version]:
    """The recording without its samples, for a process that must outlive its reader."""
    try:
        recording, version = open_watched(source, hints)
    except ClutterError as error:
        raise machine_fault(source.name, error) or error from None
    return hollow(recording), version


def hollow(recording: Recording) -> Recording:
    """Without its readers, so that it can leave a sandbox."""
    sweeps = recording.sweeps and replace(recording.sweeps, read_spokes=_no_samples)
    if sweeps and isinstance(turns := sweeps.turns, Turns):
        sweeps = replace(sweeps, turns=Turns(hollow(turns.spokes), turns.rotation, turns.grid))
    return replace(recording, read_parts=_no_samples, read_azimuth=None, sweeps=sweeps)


def _no_samples(*_: object) -> NoReturn:
    raise NotImplementedError("a header holds no samples")
