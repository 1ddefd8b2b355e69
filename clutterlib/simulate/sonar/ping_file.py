"""Writing a survey line in any of the formats that pings are read from, with its truth table beside it."""

import io
from typing import Any

import h5py
import numpy as np
from scipy.io import savemat, wavfile

from clutterlib.errors import UsageError
from clutterlib.readers.ping_arrays import OBJECTS
from clutterlib.sensors.recording import Sighting
from clutterlib.sensors.sonar.pings import truth_of
from clutterlib.simulate.sonar.echoes import lfm_pulse
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line
from clutterlib.simulate.truth_file import check_replaceable, write_truth
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place

CONTAINERS, BARE = (".h5", ".hdf5", ".npz", ".mat"), (".npy", ".wav")
_MOST_WAV_CHANNELS = 2**14 - 1


def pulse_path(path: Place) -> Place:
    """For raw pings in a format that holds nothing else. The dot hides it from a scan of the folder."""
    return path.with_name(f".{path.stem}.pulse.npy")


def check_line_file(line: SurveyLine, path: Place) -> None:
    suffix, rate = path.suffix.lower(), line.setup.sample_rate
    if suffix not in (*CONTAINERS, *BARE):
        raise UsageError(f"{path}: give --out a name that ends in {', '.join((*CONTAINERS, *BARE))}; or a folder's.")
    if suffix == ".wav" and (line.pings > _MOST_WAV_CHANNELS or rate % 1 or 4 * rate * line.pings >= 2**32):
        raise UsageError(f"{path}: WAV can't hold {line.pings:,} pings at {rate:g} Hz as its channels. Use .h5.")
    check_replaceable(path)


def write_line(line: SurveyLine, path: Place) -> list[Sighting]:
    check_line_file(line, path)
    setup, (pings, objects) = line.setup, simulate_line(line)
    stated: dict[str, Any] = {
        "pings": pings,
        "sample_rate": setup.sample_rate,
        "band_hz": np.array(setup.sweep_hz),
        "sound_speed": setup.sound_speed,
        "raw": int(line.raw),
        OBJECTS: np.reshape(np.array(objects, int), (-1, len(Sighting._fields))),
    }
    stated |= {"pulse": lfm_pulse(setup)} if line.raw else {}
    stated |= {"first_range_m": line.first_range_m} if line.first_range_m >= 0 else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    publish(path, _encoded(path.suffix.lower(), stated))
    if line.raw and path.suffix.lower() in BARE:
        publish(pulse_path(path), _encoded(".npy", {"pings": stated["pulse"]}))
    starts = setup.records.starts(line.samples, setup.sample_rate)
    write_truth(path, truth_of(objects, starts, setup.record_samples, ping_rate=1).labels)
    return objects


def _encoded(suffix: str, stated: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, stated["pings"])
    elif suffix == ".wav":
        wavfile.write(file, round(stated["sample_rate"]), stated["pings"].T / np.abs(stated["pings"]).max())
    elif suffix == ".npz":
        np.savez(file, **stated)
    elif suffix == ".mat":
        savemat(file, stated)
    else:
        with h5py.File(file, "w") as hdf5:
            hdf5.update(stated)
    return file.getvalue()
