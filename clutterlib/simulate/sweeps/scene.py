"""A scene under a rotating radar: its settings, drawing them at random, and the recording that it gives."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.sweep_arrays import as_video, spokes_recording
from clutterlib.sensors.geodesy import on_globe
from clutterlib.sensors.recording import Position, Recording
from clutterlib.sensors.sweeps.spokes import Spokes, Sweeps, TrueTrack
from clutterlib.simulate.sweeps.echoes import Echoes, Turn
from clutterlib.simulate.sweeps.objects import Path, Vessel, draw_small_vessel
from clutterlib.simulate.sweeps.radar import TurningRadar
from clutterlib.simulate.sweeps.sea import Sea, Waves, bearing, unit
from clutterlib.simulate.sweeps.surroundings import Coast, Rain

TRUTH_STEP_S = 0.5
PLACING_TRIES = 200


@dataclass(frozen=True)
class SweepScene:
    """All that these settings leave open is drawn from the seed. The clutter is the same with or without vessels."""

    seed: int = 0
    sweeps: int = 6
    radar: TurningRadar = field(default_factory=TurningRadar)
    sea: Sea = field(default_factory=Sea)
    vessels: tuple[Vessel, ...] = ()
    land: bool = False
    rain: bool = False
    platform: Path = field(default_factory=Path)
    position: Position = Position(44.5, -63.4)  # noqa: RUF009 (a tuple); where the platform starts

    @classmethod
    def drawn(
        cls,
        rng: np.random.Generator,
        *,
        sweeps: int = 6,
        cells: int = 256,
        objects: int = 0,
        scr_db: tuple[float, float] = (0.0, 15.0),
        **overrides: Any,
    ) -> "SweepScene":
        """A radar, a sea and a platform drawn widely, with small boats and floats that stay in view.

        Args:
            rng: What it is drawn from.
            sweeps: How many turns of the antenna.
            cells: In a spoke.
            objects: How many small vessels.
            scr_db: Each one's is drawn evenly between these.
            overrides: Any fields of the scene, of its `TurningRadar` or of its `Sea`, such as `land=True, bits=1`.
        """

        def overridden(part: Any) -> Any:
            return replace(part, **{f.name: overrides.pop(f.name) for f in fields(part) if f.name in overrides})

        under_way = Path(0, 0, rng.uniform(0, 8), rng.uniform(0, 360), rng.normal(0, 0.5))
        scene = cls(
            seed=int(rng.integers(2**63)),
            sweeps=sweeps,
            radar=overridden(TurningRadar.drawn(rng, cells)),
            sea=overridden(Sea.drawn(rng)),
            rain=bool(rng.random() < 0.1),
            platform=under_way if rng.random() < 0.3 else Path(),
        )
        scene = replace(scene, **overrides)
        small = [
            scene.placed(rng, lambda place: draw_small_vessel(rng, place, rng.uniform(*scr_db))) for _ in range(objects)
        ]
        return replace(scene, vessels=(*scene.vessels, *small))

    def placed(self, rng: np.random.Generator, vessel_at: Callable[[complex], Vessel], margin: float = 0) -> Vessel:
        """A vessel from `vessel_at(east + j north)` that stays at sea and in view, or else the one that best does.

        It keeps this share of the ranges, or three resolutions, from each of their ends.
        """
        radar = self.radar
        time_s = np.linspace(0, self.duration_s, int(np.clip(self.sweeps, 3, 64)))
        own_m, heading_deg = self.platform.at(time_s), self.platform.course_at(time_s)
        span_m = radar.cells * radar.cell_m
        margin_m = np.clip(3 * radar.resolution_m, margin * span_m, span_m / 4)
        nearest_m, farthest_m = radar.range_m[0] + margin_m, radar.range_m[-1] - margin_m
        tried = []
        for _ in range(PLACING_TRIES):
            vessel = vessel_at(complex(rng.uniform(nearest_m, farthest_m) * unit(rng.uniform(0, 360))))
            place = vessel.path.at(time_s)
            range_m = np.abs(place - own_m)
            seen = (range_m >= nearest_m) & (range_m <= farthest_m)
            seen &= radar.transmits(bearing(place - own_m) - heading_deg)
            if self.coast:
                seen &= self.coast.inland_m(place.real, place.imag) < -0.08 * self.coast.reach_m - vessel.length_m
            if seen.all():
                return vessel
            tried.append((seen.sum(), vessel))
        return max(tried, key=lambda pair: pair[0])[1]

    def __post_init__(self) -> None:
        radar = self.radar
        if self.sweeps < 1 or radar.spokes < 64 or radar.cells < 16 or not 1 <= radar.bits <= 16:
            raise UsageError(
                f"{self.sweeps:,} sweeps of {radar.spokes:,} spokes × {radar.cells:,} cells in {radar.bits} bits: that "
                "can't be simulated. Ask for at least 1 sweep, 64 spokes and 16 cells, in 1 to 16 bits."
            )

    def _stream(self, *name: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *name])

    @cached_property
    def coast(self) -> Coast | None:
        return Coast(self._stream(0), float(self.radar.range_m[-1])) if self.land else None

    @cached_property
    def first_spokes(self) -> np.ndarray:
        """Of each sweep, and then the number of all spokes."""
        lengths = self.radar.spokes * (1 + self.radar.spokes_spread * self._stream(1).standard_normal(self.sweeps))
        return np.concatenate([[0], np.rint(lengths).astype(int).cumsum()])

    @property
    def duration_s(self) -> float:
        return float(self.first_spokes[-1] / self.radar.spokes_a_second)

    def turn(self, sweep: int) -> Turn:
        first, stop = self.first_spokes[sweep : sweep + 2].tolist()
        return Turn(sweep, first, stop - first, self.radar.spokes_a_second, self.platform)

    def spokes(self, sweep: int) -> Spokes:
        look = self.turn(sweep).looks()
        latitude, longitude = (np.full(len(look.time_s), degrees) for degrees in self.position)
        if self.platform.speed_mps:
            latitude, longitude = on_globe(self.position, bearing(look.radar_m), np.abs(look.radar_m))
        return Spokes(look.time_s, look.azimuth_deg % 360, latitude, longitude)

    def video(self) -> Iterator[np.ndarray]:
        """Each sweep's counts in turn, (spokes, cells). Memory doesn't grow with their number."""
        rain = Rain(self._stream(2), float(self.radar.range_m[-1]), self.sea.wind_from_deg) if self.rain else None
        waves = Waves(self._stream(3), self.sea, self.radar)
        echoes = Echoes(waves, self.coast, rain, self.vessels, lambda *name: self._stream(4, *name))
        return (echoes.video(self.turn(sweep)) for sweep in range(self.sweeps))

    def true_tracks(self) -> tuple[TrueTrack, ...]:
        """One for each of `vessels`, in their order."""
        time_s = np.linspace(0, self.duration_s, math.ceil(self.duration_s / TRUTH_STEP_S) + 1)
        places = (vessel.path.at(time_s) for vessel in self.vessels)
        return tuple(TrueTrack(time_s, place.real, place.imag) for place in places)

    def recording(self) -> Recording:
        """The whole scene in memory, with its truth."""
        video = np.concatenate(list(self.video()))
        spokes = Spokes(*map(np.concatenate, zip(*map(self.spokes, range(self.sweeps)), strict=True)))
        recording = spokes_recording(
            f"sweeps-{self.seed}",
            "simulated sweeps",
            len(video),
            self.radar.range_m,
            spokes.part,
            lambda _, cells, pulses: as_video(video[pulses, cells]),
        )
        return replace(recording, sweeps=Sweeps(spokes.part, self.true_tracks()))
