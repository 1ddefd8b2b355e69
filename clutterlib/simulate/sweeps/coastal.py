"""The scene of `clutter simulate sweeps`, from its options."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.simulate.sweeps.objects import STEADY, SWERLING_3, Path, Vessel
from clutterlib.simulate.sweeps.radar import TurningRadar
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.simulate.sweeps.sea import Sea

SEAS = {
    "calm": Sea(wave_height_m=0.5, period_s=4, swell_period_s=7, cnr_db=-3, spike_share=2e-4),
    "moderate": Sea(),
    "rough": Sea(wave_height_m=4, period_s=9.5, swell_period_s=14, cnr_db=18, tilt_db=4.5, spike_share=4e-3),
}
SHIP_DB = 38.0  # over the sea and noise
BLANK_DEG = (150.0, 210.0)
MOST_SAMPLES_A_SWEEP = 2**24  # one is made in memory, at about 100 bytes a sample
LIMITS = {
    "seed": (0, 2**63),
    "seconds": (0.5, 86_400),
    "targets": (0, 200),
    "boats": (0, 200),
    "ships": (0, 20),
    "scr_db": (-60, 60),
    "spokes": (64, 16_384),
    "cells": (16, 16_384),
    "turn_s": (0.5, 30),
    "bits": (1, 16),
    "interference": (0, 1000),
    "own_speed": (0, 30),
}


@dataclass(frozen=True)
class CoastalOptions:
    """As `clutterlib.simulate_sweeps` describes them."""

    seed: int
    seconds: float
    sea: str
    targets: int
    boats: int
    ships: int
    scr_db: float
    empty: bool
    land: bool | None
    rain: bool
    spokes: int
    cells: int
    turn_s: float
    bits: int
    linear: bool
    blank: bool
    interference: float
    own_speed: float

    def __post_init__(self) -> None:
        if self.sea not in SEAS:
            raise UsageError(f"--sea {self.sea}: no such sea. Choose from {', '.join(SEAS)}.")
        for name, (low, high) in LIMITS.items():
            if not low <= getattr(self, name) <= high:
                option = f"--{name.replace('_', '-')} {getattr(self, name)}"
                raise UsageError(f"{option}: that is out of range. Give a number from {low:,} to {high:,}.")
        if self.spokes * self.cells > MOST_SAMPLES_A_SWEEP:
            raise UsageError(
                f"--spokes and --cells: {self.spokes:,} × {self.cells:,} is too large a sweep. "
                f"Ask for at most {MOST_SAMPLES_A_SWEEP:,} samples."
            )

    def scene(self) -> SweepScene:
        """The first boat turns, and the first ship lies at anchor."""
        rng = np.random.default_rng(self.seed)
        radar = TurningRadar(
            beamwidth_deg=max(TurningRadar.beamwidth_deg, 2 * 360 / self.spokes),
            spokes=self.spokes,
            spokes_spread=0.004,
            turn_s=self.turn_s,
            cells=self.cells,
            blank_deg=BLANK_DEG if self.blank else None,
            interference=self.interference,
            bits=self.bits,
            logarithmic=not self.linear,
            full_scale_db=min(40, 6 * self.bits - 3) if self.linear else 60,
            stc=float(self.linear),
        )
        wind_from_deg, swell_off_deg = rng.uniform(0, 360), rng.uniform(-60, 60)
        sea = replace(SEAS[self.sea], wind_from_deg=wind_from_deg, swell_from_deg=wind_from_deg + swell_off_deg)
        # The platform circles within a quarter of the radar's reach, which keeps it off the land.
        turn_deg_s = math.degrees(8 * self.own_speed / radar.range_m[-1])
        platform = Path(0, 0, self.own_speed, rng.uniform(0, 360), turn_deg_s) if self.own_speed else Path()
        land = not self.empty if self.land is None else self.land
        sweeps = max(round(self.seconds / self.turn_s), 1)
        scene = SweepScene(self.seed, sweeps, radar, sea, (), land, self.rain, platform)
        if self.empty:
            return scene

        def vessel(place: complex, kind: str, number: int) -> Vessel:
            still = Path(place.real, place.imag, 0, rng.uniform(0, 360))
            if kind == "float":
                return Vessel(still._replace(speed_mps=rng.uniform(0, 0.3)), self.scr_db, STEADY)
            if kind == "ship" and number == 0:
                return Vessel(still, SHIP_DB - 10, STEADY, 70)
            speed_mps = rng.uniform(3, 10)
            # On a straight course it would leave a long scene, so there it goes round a wide circle.
            leaves = speed_mps * self.seconds > radar.range_m[-1]
            turn_deg_s = math.degrees(6 * speed_mps / radar.range_m[-1]) * leaves
            if kind == "boat" and number == 0:
                turn_deg_s = max(turn_deg_s, 2.0)
            path = still._replace(speed_mps=speed_mps, turn_deg_s=turn_deg_s * rng.choice([-1, 1]))
            return Vessel(path, SHIP_DB, SWERLING_3, 120) if kind == "ship" else Vessel(path, self.scr_db, STEADY)

        counts = {"boat": self.boats, "float": self.targets, "ship": self.ships}
        makers = (partial(vessel, kind=kind, number=number) for kind in counts for number in range(counts[kind]))
        return replace(scene, vessels=tuple(scene.placed(rng, make, margin=0.18) for make in makers))
