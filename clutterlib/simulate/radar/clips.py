"""Single cells of many different seas: what a detector is trained and calibrated on."""

from dataclasses import dataclass

import numpy as np

from clutterlib.simulate.radar import targets
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.sea import draw_sea, sea_echo, wave_field
from clutterlib.simulate.radar.surroundings import draw_rain_velocity, rain_echo, receiver_noise
from clutterlib.units import amplitude_of

Span = tuple[float, float]


@dataclass(frozen=True)
class Mix:
    """The spread of seas and targets. A span is drawn from uniformly; a share is a probability."""

    roughness: Span = (0.0, 1.0)
    clutter_to_noise_db: Span = (-3.0, 40.0)
    rain_share: float = 0.2
    clipped_share: float = 0.05
    boat_share: float = 0.22
    tossed_share: float = 0.5  # of the floating targets
    diffuse_share: float = 0.6  # of the floating targets
    strong_share: float = 0.08
    floating_scr_db: Span = (-17.0, 6.0)
    boat_scr_db: Span = (-5.0, 20.0)
    strong_scr_db: Span = (5.0, 45.0)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_share") and not 0 <= value <= 1:
                raise ValueError(f"{name} must lie between 0 and 1, not {value}")
            if isinstance(value, tuple) and not value[0] <= value[1]:
                raise ValueError(f"{name} must run from low to high, not {value}")
            if name.endswith("_db") and max(map(abs, value)) > 200:
                raise ValueError(f"{name} must lie within ±200 dB, not {value}")
        if self.roughness[0] < 0 or self.roughness[1] > 1:
            raise ValueError(f"roughness must lie between 0 and 1, not {self.roughness}")


def clutter_clip(rng: np.random.Generator, radar: Radar, mix: Mix) -> np.ndarray:
    """One cell of a new random sea with noise and perhaps rain: (pulses,), of about unit power."""
    sea = draw_sea(rng, rng.uniform(*mix.roughness), radar.carrier)
    echo = sea_echo(rng, sea, radar, wave_field(rng, sea, radar))
    noise = amplitude_of(-rng.uniform(*mix.clutter_to_noise_db))
    echo += noise * receiver_noise(rng, radar)
    rain = amplitude_of(rng.uniform(-12, 15)) if rng.random() < mix.rain_share else 0.0
    if rain:
        echo += rain * rain_echo(rng, radar, 1, *draw_rain_velocity(rng))
    return echo[0] / np.float32(np.sqrt(1 + noise**2 + rain**2))


def target_clip(rng: np.random.Generator, radar: Radar, mix: Mix) -> np.ndarray:
    """A random target's echo, (pulses,), scaled for adding to clutter of unit power."""
    if rng.random() < mix.boat_share:
        motion = targets.boat(rng, radar, rng.uniform(-1, 1) * radar.nyquist_mps)
        echo, scr_db = targets.target_echo(rng, radar, motion), mix.boat_scr_db
    else:
        floats = targets.tossed if rng.random() < mix.tossed_share else targets.floating
        echo, scr_db = targets.target_echo(rng, radar, floats(rng, radar)), mix.floating_scr_db
        if rng.random() < mix.diffuse_share:
            echo = targets.partly_diffuse(rng, radar, echo)
    if rng.random() < mix.strong_share:
        scr_db = mix.strong_scr_db
    return amplitude_of(rng.uniform(*scr_db)) * echo


def as_received(rng: np.random.Generator, echo: np.ndarray, mix: Mix) -> np.ndarray:
    """Adds what correction leaves behind: a trace of DC, a faint mirror image and, now and then, clipping."""
    leftover_dc = np.complex64(amplitude_of(rng.uniform(-60, -30)) * np.exp(2j * np.pi * rng.random()))
    echo = echo + leftover_dc + amplitude_of(rng.uniform(-60, -32)) * echo.conj()
    if rng.random() < mix.clipped_share:
        parts = echo.view(np.float32)
        rail = np.quantile(np.abs(parts), rng.uniform(0.9, 0.999))
        np.clip(parts, -rail, rail, out=parts)
    return echo
