"""Whole scenes: every cell and polarisation of a staring radar, with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.recording import POLARISATIONS
from clutterlib.sensors.truth import Label
from clutterlib.simulate.radar import targets
from clutterlib.simulate.radar.land_rain_noise import draw_rain_velocity, land_echo, rain_echo, receiver_noise
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.receiver import Fault, digitise
from clutterlib.simulate.radar.sea import SEA_STATES, draw_sea, sea_echo, wave_field
from clutterlib.units import amplitude_of

MAX_SAMPLES = 2**25  # pulses × cells; a scene is made in memory, at about 200 bytes a sample
LAND_DB, RAIN_DB = 20.0, 5.0  # over the sea
TARGET_SPACING = 3  # cells, so that two targets' spill doesn't overlap
# For each scattering channel: its level, and its spikes' level relative to that, in dB.
_CHANNELS = {"HH": (0.0, 2.0), "VV": (2.0, -4.0), "cross": (-9.0, -2.0)}


@dataclass(frozen=True)
class Scene:
    """What to simulate. The seed draws all the rest."""

    seed: int = 0
    radar: Radar = field(default_factory=Radar)
    sea: str = "moderate"
    floating: int = 1
    boats: int = 0
    scr_db: float = 0.0  # each target over the mean sea and noise in its cell
    land_cells: int = 0  # the nearest ones
    rain_cells: int = 0  # the farthest ones
    faults: tuple[Fault, ...] = ()

    def __post_init__(self) -> None:
        cells, pulses = self.radar.cells, self.radar.pulses
        if self.sea not in SEA_STATES:
            raise UsageError(f"--sea {self.sea}: no such sea. Choose from {', '.join(SEA_STATES)}.")
        if cells < 1 or pulses < 16 or cells * pulses > MAX_SAMPLES:
            raise UsageError(
                f"--seconds and --cells: {pulses:,} pulses × {cells:,} cells is out of range. "
                f"Ask for 16 pulses or more, and at most {MAX_SAMPLES:,} samples."
            )
        if not (0 <= self.land_cells <= cells and 0 <= self.rain_cells <= cells):
            raise UsageError(f"--land and --rain: each counts cells. Give a number from 0 to {cells}.")
        room = (cells - self.land_cells + TARGET_SPACING - 1) // TARGET_SPACING
        if not 0 <= self.floating <= room:
            raise UsageError(f"--targets {self.floating}: this sea has room for 0 to {room}. Add --cells.")
        if not (0 <= self.boats <= 100 and -60 <= self.scr_db <= 60 and self.seed >= 0):
            raise UsageError("--boats, --scr-db or --seed is out of range. Give 0 to 100, −60 to 60, and 0 or more.")


def simulate_scene(
    scene: Scene, polarisations: Sequence[str] = POLARISATIONS
) -> tuple[dict[str, np.ndarray], tuple[Label, ...]]:
    """ADC counts for each polarisation, uint8 (cells, pulses, 2), and the truth.

    A polarisation comes out the same whichever others are asked for, and the sea is the same with
    or without targets.
    """
    radar = scene.radar

    def stream(*name: int) -> np.random.Generator:
        return np.random.default_rng([scene.seed, *name])

    rng = stream(0)
    sea = draw_sea(rng, rng.uniform(*SEA_STATES[scene.sea]), radar.carrier)
    waves = wave_field(rng, sea, radar)
    rain_velocity = draw_rain_velocity(rng)
    falling = ((radar.range_m / radar.range_m[0]) ** -1.5).astype(np.float32)[:, None]  # power as range⁻³
    noise = amplitude_of(-rng.uniform(12, 35))
    placed = _place_targets(stream(1), scene)

    def scattered(channel: str) -> np.ndarray:
        rng = stream(2, list(_CHANNELS).index(channel))
        level_db, spike_db = _CHANNELS[channel]
        echo = sea_echo(rng, sea, radar, waves, spike_db)
        sea_level = amplitude_of(level_db) * falling
        echo *= sea_level / np.sqrt(np.mean(np.abs(echo) ** 2))
        if cells := scene.land_cells:
            echo[:cells] += amplitude_of(LAND_DB) * sea_level[:cells] * land_echo(rng, radar, cells)
        if cells := scene.rain_cells:
            echo[-cells:] += amplitude_of(RAIN_DB) * sea_level[-cells:] * rain_echo(rng, radar, cells, *rain_velocity)
        strength = amplitude_of(scene.scr_db) * np.hypot(sea_level, noise)
        for _, motion, track in placed:
            weights = radar.at_pulses(targets.spill(np.arange(radar.cells)[:, None] - track))
            echo += strength * weights * targets.target_echo(rng, radar, motion)
        return echo

    # HV and VH are one echo, by reciprocity, through two receivers.
    channel_of = {pol: pol if pol in _CHANNELS else "cross" for pol in polarisations}
    echoes = {channel: scattered(channel) for channel in set(channel_of.values())}
    counts = {}
    for pol, channel in channel_of.items():
        rng = stream(3, POLARISATIONS.index(pol))
        counts[pol] = digitise(rng, echoes[channel] + noise * receiver_noise(rng, radar), radar.prf, scene.faults)
    land = [Label(cell, 0.0, radar.duration_s, "ignore", "land") for cell in range(scene.land_cells)]
    return counts, (*(label for what, _, track in placed for label in _labels(radar, what, track)), *land)


def _place_targets(rng: np.random.Generator, scene: Scene) -> list[tuple[str, targets.Motion, np.ndarray]]:
    """Each target's name, its motion, and its place in cells, (slow steps,)."""
    radar = scene.radar
    slack = radar.cells - scene.land_cells - (TARGET_SPACING - 1) * max(scene.floating - 1, 0)
    cells = np.sort(rng.choice(slack, scene.floating, replace=False))
    cells += scene.land_cells + (TARGET_SPACING - 1) * np.arange(scene.floating)
    placed = [
        (f"floating {number}", targets.floating(rng, radar), np.full_like(radar.slow_time_s, cell))
        for number, cell in enumerate(cells)
    ]
    for number in range(scene.boats):
        motion = targets.boat(rng, radar, rng.choice([-1, 1]) * rng.uniform(1.0, 7.0))
        middle = rng.uniform(min(scene.land_cells, radar.cells - 1), radar.cells - 1)
        placed.append((f"boat {number}", motion, targets.track_in_cells(radar, motion, middle)))
    return placed


def _labels(radar: Radar, what: str, track: np.ndarray) -> list[Label]:
    away = np.abs(np.arange(radar.cells)[:, None] - track)
    times = np.minimum(np.append(radar.slow_time_s, np.inf), radar.duration_s).tolist()
    return [
        Label(int(cell), times[start], times[stop], "target" if primary else "ignore", name)
        for primary, name, mask in (
            (True, what, away <= 0.5),
            (False, f"spill of {what}", (away > 0.5) & (away < 2)),
        )
        for cell, start, stop in zip(*runs(mask), strict=True)
        if times[start] < times[stop]
    ]
