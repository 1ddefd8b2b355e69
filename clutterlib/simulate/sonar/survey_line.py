"""A survey line, on which a sonar passes one object after another, and writing its pings in any format."""

import io
import math
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from scipy.io import savemat, wavfile

from clutterlib.errors import UsageError
from clutterlib.readers.ping_arrays import OBJECTS
from clutterlib.sensors.recording import Sighting
from clutterlib.sensors.sonar.pings import truth_of
from clutterlib.simulate.sonar.echoes import Echoes, energy_of, lfm_pulse, log_uniform_shapes
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.truth_file import check_replaceable, write_truth
from clutterlib.storage.locations import Place, publish

MOST_SAMPLES, MOST_PING_SAMPLES = 2**26, 2**21  # a line is made in memory
_SAMPLES_AT_ONCE = 2**18

SAMPLES_ONLY_SUFFIXES = (".npy", ".wav")
SUFFIXES = (".h5", ".hdf5", ".npz", ".mat", *SAMPLES_ONLY_SUFFIXES)
_MOST_WAV_CHANNELS = 2**14 - 1


@dataclass(frozen=True)
class SurveyLine:
    """The settings of a simulated line. All that they leave open is drawn from the seed."""

    setup: Setup
    seed: int = 0
    pings: int = 256
    ping_samples: int | None = None  # by default, enough to cover the setup's ranges
    targets: int = 4
    rocks: int = 0
    tcr_db: float = 0.0  # of each object, over the clutter of one record
    raw: bool = False  # before the matched filter

    def __post_init__(self) -> None:
        if not self.setup.record_samples <= self.samples <= MOST_PING_SAMPLES:
            raise UsageError(
                f"--samples {self.samples}: out of range. "
                f"Give from one record, {self.setup.record_samples:,}, up to {MOST_PING_SAMPLES:,}."
            )
        if not 0 < self.pings * self.samples <= MOST_SAMPLES:
            raise UsageError(
                f"--pings {self.pings}: a file holds 1 to {MOST_SAMPLES // self.samples:,} pings of {self.samples:,} "
                "samples. For more, add --files."
            )
        if min(self.targets, self.rocks) < 0 or self.targets + self.rocks > self.pings:
            raise UsageError(
                f"--targets and --rocks: each object needs a ping, and there are {self.pings}. Add --pings."
            )
        if not (-60 <= self.tcr_db <= 60 and self.seed >= 0):
            raise UsageError("--tcr-db or --seed is out of range. Give −60 to 60, and 0 or more.")

    @property
    def slant_m(self) -> np.ndarray:
        """The slant ranges of the nearest and the farthest object."""
        return np.hypot(self.setup.range_m, self.setup.height_m - self.setup.radius_m)

    @property
    def sample_m(self) -> float:
        return self.setup.sound_speed / 2 / self.setup.sample_rate

    @property
    def samples(self) -> int:
        spanned = math.ceil(np.ptp(self.slant_m) / self.sample_m)
        return self.setup.record_samples + spanned if self.ping_samples is None else self.ping_samples

    @property
    def first_range_m(self) -> float:
        """The range of a ping's first sample. NaN where each ping is one record, cut about its object at any range."""
        is_gated = self.samples == self.setup.record_samples and np.ptp(self.slant_m) > 0
        return np.nan if is_gated else float(self.slant_m[0] - self.setup.record_samples / 2 * self.sample_m)


def simulate_line(line: SurveyLine) -> tuple[np.ndarray, list[Sighting]]:
    """Float32 (pings, samples), with clutter of unit power; and each object's place.

    Each object has an equal share of the pings, and shows in the middle half of that. Meanwhile its aspect turns
    through 90°. The seabed is the same with or without objects.
    """
    setup = line.setup
    echoes = Echoes(setup, line.samples)
    objects = []
    seabed, placing = (np.random.default_rng([line.seed, stream]) for stream in range(2))
    shape = log_uniform_shapes(seabed, setup.k_shape, 1)
    step = max(_SAMPLES_AT_ONCE // line.samples, 1)
    pings = np.zeros((line.pings, line.samples), np.float32)

    def add(first: int, spectra: np.ndarray, energy: float) -> None:
        spectra = spectra * np.sqrt(energy / 2 * line.samples / energy_of(spectra))
        pings[first : first + len(spectra)] += echoes.waveforms(spectra / echoes.pulse.conj() if line.raw else spectra)

    for first in range(0, line.pings, step):
        add(first, echoes.seabed(seabed, shape.repeat(min(step, line.pings - first))), line.samples)
    kinds = placing.permutation([1] * line.targets + [0] * line.rocks).tolist()
    edges = np.linspace(0, line.pings, len(kinds) + 1).astype(int).tolist()
    for is_cylinder, start, stop in zip(kinds, edges, edges[1:], strict=False):
        first, stop = start + (stop - start) // 4, stop - (stop - start) // 4
        range_m, middle = _place(placing, line)
        rotations = placing.uniform(0, 180) + np.linspace(0, 90, stop - first, endpoint=False)
        for ping in range(first, stop, step):
            turned = rotations[ping - first :][:step]
            scattered = (
                echoes.cylinder(turned, range_m) if is_cylinder else echoes.rocks(placing, len(turned), tilted=True)
            )
            echo = echoes.received(scattered, range_m, np.array([middle / setup.sample_rate]))
            add(ping, echo, 10 ** (line.tcr_db / 10) * setup.record_samples)
        size_m = setup.length_m + 2 * setup.radius_m if is_cylinder else setup.rock_size_m[1]
        reach = math.ceil(size_m / 2 / line.sample_m)
        objects.append(Sighting(first, stop, middle - reach, middle + reach, is_cylinder))
    return pings, objects


def _place(rng: np.random.Generator, line: SurveyLine) -> tuple[np.ndarray, int]:
    """An object's horizontal range, (1,), and the sample of its middle."""
    setup = line.setup
    spare = line.samples - setup.record_samples
    if not spare:
        jitter = rng.uniform(-1, 1) * setup.shift_s * setup.sample_rate
        return rng.uniform(*setup.range_m, 1), round(line.samples / 2 + jitter)
    beyond = rng.uniform(0, min(spare, np.ptp(line.slant_m) / line.sample_m))
    slant_m = line.slant_m[0] + beyond * line.sample_m
    drop_m = setup.height_m - setup.radius_m
    return np.sqrt([slant_m**2 - drop_m**2]), round(setup.record_samples / 2 + beyond)


def numbered_line(folder: Place, number: int) -> Place:
    return folder / f"line-{number:06d}.h5"


def line_path(out: Place) -> Place:
    """The file that is named, or the first in the folder that is."""
    return out if out.suffix and not out.is_dir() else numbered_line(out, 0)


def pulse_path(path: Place) -> Place:
    """Where the pulse goes, for raw pings in a format that holds only samples. The dot hides it from a scan."""
    return path.with_name(f".{path.stem}.pulse.npy")


def check_line_file(line: SurveyLine, path: Place) -> None:
    suffix = path.suffix.lower()
    rate = line.setup.sample_rate
    if suffix not in SUFFIXES:
        raise UsageError(f"{path}: give --out a name that ends in {', '.join(SUFFIXES)}; or a folder's.")
    if suffix == ".wav" and (line.pings > _MOST_WAV_CHANNELS or rate % 1 or 4 * rate * line.pings >= 2**32):
        raise UsageError(f"{path}: WAV can't hold {line.pings:,} pings at {rate:g} Hz as its channels. Use .h5.")
    check_replaceable(path)


def write_line(line: SurveyLine, path: Place) -> list[Sighting]:
    """Simulates `line` into `path` and its truth table, and returns the objects."""
    check_line_file(line, path)
    setup = line.setup
    pings, objects = simulate_line(line)
    stated: dict[str, Any] = {
        "pings": pings,
        "sample_rate": setup.sample_rate,
        "band_hz": np.array(setup.sweep_hz),
        "raw": int(line.raw),
        OBJECTS: np.reshape(np.array(objects, int), (-1, len(Sighting._fields))),
    }
    stated |= {"pulse": lfm_pulse(setup)} if line.raw else {}
    if np.isfinite(line.first_range_m):  # a speed alone would say that the pings start at range 0
        stated |= {"first_range_m": line.first_range_m, "sound_speed": setup.sound_speed}
    path.parent.mkdir(parents=True, exist_ok=True)
    publish(path, _encoded(path.suffix.lower(), stated))
    if line.raw and path.suffix.lower() in SAMPLES_ONLY_SUFFIXES:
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
