"""A stand-in for PondEx, whose physics is not the training model's. It tests the procedure, and says nothing of a pond.

The cylinder rings, as an elastic one does. The water is colder, the rail lower, and the bounce weakens with frequency.
A rock keeps its highlights from ping to ping. The sonar moves along the rail, which changes range and aspect.
"""

import io

import numpy as np
from scipy.io import savemat

from clutterlib.errors import UsageError
from clutterlib.readers import pondex
from clutterlib.readers.named_pings import PONDEX_VARIABLE
from clutterlib.simulate.sonar.echoes import Echoes, energy_of
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.storage.locations import Place, files_under, publish

ORIENTATIONS_DEG = range(-80, 81, 20)  # 0° is broadside
RAIL_M = 20.0
PINGS = (16, 1600)
TRUE_POND = Setup.model_validate({"preset": "pond", "sound_speed": 1482.0, "height_m": 3.6, "k_shape": 5})
RESONANCES = ((7_500, 14), (12_000, 18), (16_500, 20), (21_500, 24), (26_000, 26))  # Hz, and Q
ROCK_HIGHLIGHTS, ROCK_SIZES_M = 12, (0.7, 0.45)
TCR_DB = 3.0  # of an object's mean echo over the rail's middle


def write_stand_in(folder: Place, *, seed: int, pings: int) -> Place:
    """Writes the stand-in under `folder`, and returns its TARGET_DATA folder."""
    if not PINGS[0] <= pings <= PINGS[1] or seed < 0:
        raise UsageError(f"--pings or --seed is out of range. Give {PINGS[0]} to {PINGS[1]}, and 0 or more.")
    if (root := folder / "TARGET_DATA").exists() and any(files_under(root)):
        raise UsageError(f"{root}: already holds files. Give another --out.")
    echoes = Echoes(TRUE_POND, TRUE_POND.record_samples)
    rail_m = np.linspace(-RAIL_M / 2, RAIL_M / 2, pings)
    range_m = np.hypot(TRUE_POND.range_m[0], rail_m)
    slant_m = np.hypot(range_m, TRUE_POND.height_m)
    bearing_deg = np.degrees(np.arcsin(rail_m / range_m))
    delay_s = TRUE_POND.records.duration_s / 4 + 2 * (slant_m - slant_m.min()) / TRUE_POND.sound_speed
    bounce = (echoes.paths(range_m, (1, 0)) - 1) * np.linspace(0.85, 0.45, len(echoes.hz))
    channel = echoes.weighting * (1 + bounce) ** 2 * echoes.delay(delay_s)
    for number, name in enumerate((pondex.CYLINDER, *pondex.ROCKS)):
        rng = np.random.default_rng([seed, number])
        rock = rng.uniform(-0.5, 0.5, (2, ROCK_HIGHLIGHTS)) * ROCK_SIZES_M[number - 1], rng.normal(size=ROCK_HIGHLIGHTS)
        (root / name / pondex.PLACEMENT).mkdir(parents=True, exist_ok=True)
        for orientation in ORIENTATIONS_DEG:
            rotation_deg = 90 - orientation - bearing_deg
            echo = channel * (_rock(echoes, *rock, rotation_deg) if number else _ringing(echoes, rotation_deg, range_m))
            level = np.sqrt(energy_of(echo)[np.abs(rail_m) < RAIL_M / 4].mean() / len(echoes.hz) / 10 ** (TCR_DB / 10))
            samples = echoes.waveforms(echo + level * echoes.seabed(rng, np.full(pings, TRUE_POND.k_shape[0])))
            savemat(file := io.BytesIO(), {PONDEX_VARIABLE: (samples / np.abs(samples).max()).astype(np.float32)})
            publish(root / name / pondex.PLACEMENT / f"stand_in_{orientation:+03d}deg_norm.mat", file.getvalue())
    return root


def _ringing(echoes: Echoes, rotation_deg: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    """The rigid echo, and damped modes that rise in frequency and fade away from broadside."""
    rigid = echoes.cylinder(rotation_deg, range_m)
    along = np.cos(np.radians(rotation_deg))[:, None] ** 2
    modes = sum(1 / (1 + 2j * quality * (echoes.hz / (hz * (1 + 0.15 * along)) - 1)) for hz, quality in RESONANCES)
    return rigid + np.sqrt(energy_of(rigid) / len(echoes.hz)) * (1.5 - along) * modes


def _rock(echoes: Echoes, places_m: np.ndarray, strengths: np.ndarray, rotation_deg: np.ndarray) -> np.ndarray:
    """Highlights at `places_m`, (2, highlights), of which those that face the sonar are the brighter."""
    turn = np.radians(rotation_deg)[:, None]
    depth_m = places_m[0] * np.cos(turn) + places_m[1] * np.sin(turn)
    lit = strengths * np.exp(-4 * depth_m)
    delays_s = 2 * depth_m / echoes.setup.sound_speed
    return sum(weight[:, None] * echoes.delay(delay_s) for weight, delay_s in zip(lit.T, delays_s.T, strict=True))  # type: ignore[return-value]
