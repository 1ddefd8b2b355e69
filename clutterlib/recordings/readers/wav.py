"""WAV files, of integers or floats. Each channel is a ping."""

import warnings

import numpy as np
from scipy.io import wavfile

from clutterlib.places import Place
from clutterlib.recordings.pings import holds_pings, ping_recording
from clutterlib.recordings.readers.unpacked import UnreadableError, check_size, named_failures, unpacked_variables
from clutterlib.recordings.recording import Hints, Recording

SUFFIXES = (".wav",)


def recognises(path: Place, start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE"


def read(path: Place, name: str, hints: Hints) -> Recording:
    with named_failures(name):
        held = unpacked_variables(path, _unpack)
        if not holds_pings(held["pings"]):
            raise UnreadableError(f"it holds only {held['pings'].shape[-1]} samples. Record it again.")
    return ping_recording(name, "wav", held["pings"], hints, {"sample_rate": float(held["rate"].whole())})


def _unpack(path: Place) -> dict[str, np.ndarray]:
    check_size(path.stat().st_size)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        warnings.filterwarnings("error", "Reached EOF")  # the others are for chunks of metadata
        rate, samples = wavfile.read(file)
    return {"pings": np.atleast_2d(samples.T), "rate": np.array(rate)}
