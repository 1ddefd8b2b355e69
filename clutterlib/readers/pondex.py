"""The folders of the PondEx experiments (APL, University of Washington), as public loaders describe them.

TARGET_DATA/OBJECT/PROUD_10m/*_norm*.mat holds one orientation, as `new_data`: pings along a 20 m rail × samples.
"""

import re

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.opening import Source
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.sonar.pings import read_records
from clutterlib.storage.locations import Place, files_under

CYLINDER, ROCKS = "SOLID_AL_CYLINDER", ("ROCK1", "ROCK2")
PLACEMENT = "PROUD_10m"
KEPT_SHARE = 0.25  # of the pings: those within 2.5 m of the rail's middle


def open_object(folder: Place, name: str, hints: Hints) -> list[Recording]:
    """The recording of each orientation of an object, in order of name. `folder` is TARGET_DATA, or any above it."""
    pattern = re.compile(rf"(?i)(^|/){re.escape(name)}/{PLACEMENT}/[^/.][^/]*_norm[^/]*\.mat$")
    if not (files := sorted(file for file, _ in files_under(folder) if pattern.search(file))):
        raise UsageError(f"{folder}: it holds no {name}/{PLACEMENT}/*_norm*.mat. Give PondEx's TARGET_DATA folder.")
    try:
        return [Source(folder / file, file).open(hints) for file in files]
    except RecordingError as error:  # a result on less than was asked for would be a wrong one
        raise UsageError(str(error)) from error


def middle_pings(recording: Recording) -> np.ndarray:
    """The middle pings' strongest record at baseband, (pings, bins), without pings that are dead or not finite."""
    first = round(recording.pulses * (1 - KEPT_SHARE) / 2)
    read = read_records(recording, slice(None), slice(first, recording.pulses - first))
    cell = np.sum(np.abs(read.baseband) ** 2, axis=(1, 2)).argmax()
    return read.baseband[cell][~read.not_finite[cell] & (read.flat_share[cell] < 1)]
