"""The `.raw` files of a Simrad EK60 or EK80, which echopype parses whole. It is in the extra `simrad`."""

import logging
import os
import warnings
from importlib.util import find_spec

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.simrad.recording import simrad_recording
from clutterlib.readers.variables import named_failures, unpacked_variables
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place

SUFFIXES = ()
SHARED_SUFFIXES = (".raw",)
_SOUNDERS = {b"CON0": "EK60", b"XML0": "EK80"}  # by the type of the first datagram, which follows its length


def recognises(path: Place, start: bytes) -> bool:
    return start[4:8] in _SOUNDERS


def read(path: Place, name: str, hints: Hints) -> Recording:
    if not find_spec("echopype"):
        raise UsageError(
            f"{name}: a Simrad .raw file is read by echopype, which is not installed. "
            "Run `pip install 'clutterlib[simrad]'`, or give the netCDF or Zarr that echopype has converted it to."
        )
    if path.suffix.lower() != ".raw":
        raise RecordingError(f"{name}: it is a Simrad file, which echopype reads only as .raw. Give that file.")
    with named_failures(name):
        variables = unpacked_variables(path, _unpack)
    notes = [] if _ends_whole(path) else ["It ends within a datagram, so it may be cut short."]
    return simrad_recording(name, "simrad raw", variables, path, hints, notes)


def _ends_whole(path: Place) -> bool:
    """Each datagram has its length before it and after it."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(size - 4)
        length = file.read(4)
        file.seek(max(size - 8 - int.from_bytes(length, "little"), 0))
        return any(length) and file.read(4) == length


def _unpack(path: Place) -> dict[str, np.ndarray]:
    """The arrays by their paths in a converted file."""
    with path.open("rb") as file:
        sounder = _SOUNDERS[file.read(8)[4:]]
    disabled = logging.root.manager.disable
    with warnings.catch_warnings(action="ignore"):
        try:
            import echopype

            logging.disable(logging.WARNING)
            parsed = echopype.open_raw(os.fspath(path.absolute()), sonar_model=sounder)
        finally:
            logging.disable(disabled)  # importing echopype sets this for the whole process
    return {
        f"{group}/{key}": held.to_numpy().astype(np.float32) if key.startswith("backscatter") else held.to_numpy()
        for group in parsed.group_paths
        if group.startswith(("Sonar", "Environment", "Vendor"))
        for key, held in parsed[group].variables.items()
        if not key.startswith("angle_a")
    }
