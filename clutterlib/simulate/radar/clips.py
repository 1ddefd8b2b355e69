"""Clips: single cells of many different seas and targets, on which a radar detector is trained and calibrated."""

from dataclasses import dataclass

import numpy as np

from clutterlib.simulate.radar import targets
from clutterlib.simulate.radar.clutter import (
    ac_coupled,
    draw_rain_velocity,
    draw_sea,
    draw_single_line_sea,
    land_echo,
    low_passed,
    rain_echo,
    receiver_noise,
    sea_echo,
    wave_field,
)
from clutterlib.simulate.radar.processes import Radar
from clutterlib.units import amplitude_of, nyquist_mps

Span = tuple[float, float]

SLOW_BOAT_SHARE = 0.3  # or so fast that they alias to that speed
SEA_DOPPLER_MPS = 2.5
FIXED_SCR_DB = (-10.0, 40.0)
NEAR_MIDDLE_GAIN = 0.9  # of a boat's amplitude, in the middle half of the cell
NOISELESS_DB = 35.0  # without such seas, a network takes any deep spectrum for a strong target's


@dataclass(frozen=True)
class Mix:
    """The spread of seas and targets. A span is drawn from uniformly, and a share is a probability."""

    roughness: Span = (0.0, 1.0)
    clutter_to_noise_db: Span = (-3.0, 40.0)
    noiseless_share: float = 0.15  # whose noise is lower still, by up to NOISELESS_DB
    single_line_share: float = 0.2
    rain_share: float = 0.2
    clipped_share: float = 0.05
    ac_coupled_share: float = 0.06
    filtered_share: float = 0.0  # whose band ends short of the Nyquist frequency
    fixed_share: float = 0.0  # of the targets: land, or a pier
    boat_share: float = 0.22
    surging_share: float = 0.5  # of the boats
    passing_share: float = 0.3  # of the boats: those that cross the cell within a second
    tossed_share: float = 0.5  # of the floating targets
    diffuse_share: float = 0.6  # of the floating targets
    strong_share: float = 0.08
    floating_scr_db: Span = (-17.0, 6.0)
    boat_scr_db: Span = (-5.0, 20.0)
    passing_scr_db: Span = (3.0, 25.0)  # at the middle of the cell; a fainter passage is just like a sea spike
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
    if rng.random() < mix.single_line_share:
        sea = draw_single_line_sea(rng)
    else:
        sea = draw_sea(rng, rng.uniform(*mix.roughness), radar.carrier)
    echo = sea_echo(rng, sea, radar, wave_field(rng, sea, radar))
    noise = amplitude_of(-rng.uniform(*mix.clutter_to_noise_db))
    if rng.random() < mix.noiseless_share:
        noise = amplitude_of(-mix.clutter_to_noise_db[1] - rng.uniform(0, NOISELESS_DB))
    echo += noise * receiver_noise(rng, radar)
    rain = amplitude_of(rng.uniform(-12, 15)) if rng.random() < mix.rain_share else 0.0
    if rain:
        echo += rain * rain_echo(rng, radar, 1, *draw_rain_velocity(rng))
    clip = echo[0] / np.float32(np.sqrt(1 + noise**2 + rain**2))
    if mix.filtered_share and rng.random() < mix.filtered_share:
        return low_passed(rng, radar, clip)
    if rng.random() < mix.ac_coupled_share:
        # Such receivers belong to small radars, which often see nothing but their own noise.
        return ac_coupled(rng, radar, clip if rng.random() < 0.3 else receiver_noise(rng, radar)[0])
    return clip


def target_clip(rng: np.random.Generator, radar: Radar, mix: Mix) -> np.ndarray:
    """The echo, (pulses,), of a random target that stays in the cell, scaled for adding to clutter of unit power."""
    return staying_or_passing(rng, radar, mix, None)[0]


def staying_or_passing(
    rng: np.random.Generator, radar: Radar, mix: Mix, example_pulses: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """A target's echo as in `target_clip`, and whether it is in the cell at each pulse.

    If the clip will be cut into examples of `example_pulses`, a boat may pass through the cell in each.
    """
    is_there = np.ones(radar.pulses, bool)
    if mix.fixed_share and rng.random() < mix.fixed_share:
        return amplitude_of(rng.uniform(*FIXED_SCR_DB)) * _fixed_echo(rng, radar), is_there
    if rng.random() < mix.boat_share:
        moves = targets.surging_boat if rng.random() < mix.surging_share else targets.boat
        echo = targets.target_echo(rng, radar, moves(rng, radar, _boat_speed_mps(rng, radar)))
        scr_db = mix.boat_scr_db
        if example_pulses and rng.random() < mix.passing_share:
            gain = targets.passages(rng, radar, example_pulses)
            echo *= gain
            is_there = gain > NEAR_MIDDLE_GAIN
            scr_db = mix.passing_scr_db
    else:
        floats = targets.tossed if rng.random() < mix.tossed_share else targets.floating
        echo = targets.target_echo(rng, radar, floats(rng, radar))
        scr_db = mix.floating_scr_db
        if rng.random() < mix.diffuse_share:
            echo = targets.partly_diffuse(rng, radar, echo)
    if rng.random() < mix.strong_share:
        scr_db = mix.strong_scr_db
    return amplitude_of(rng.uniform(*scr_db)) * echo, is_there


def _fixed_echo(rng: np.random.Generator, radar: Radar) -> np.ndarray:
    """Of unit power: land with its vegetation, or a bare structure."""
    echo = land_echo(rng, radar, 1)[0]
    if rng.random() < 0.5:
        echo = np.full_like(echo, echo.mean())
    return echo / np.sqrt(np.mean(np.abs(echo) ** 2))


def _boat_speed_mps(rng: np.random.Generator, radar: Radar) -> float:
    """A speed at any Doppler that the radar can show. Some lie among the sea's, where boats are hardest to see."""
    if rng.random() < SLOW_BOAT_SHARE:
        return rng.uniform(-SEA_DOPPLER_MPS, SEA_DOPPLER_MPS)
    return rng.uniform(-1, 1) * max(nyquist_mps(radar.prf, radar.carrier), targets.FASTEST_BOAT_MPS)


def as_received(rng: np.random.Generator, echo: np.ndarray, mix: Mix) -> np.ndarray:
    """Adds what correction leaves behind: a trace of DC, a faint mirror image and, now and then, clipping."""
    leftover_dc = np.complex64(amplitude_of(rng.uniform(-60, -30)) * np.exp(2j * np.pi * rng.random()))
    echo = echo + leftover_dc + amplitude_of(rng.uniform(-60, -32)) * echo.conj()
    if rng.random() < mix.clipped_share:
        parts = echo.view(np.float32)
        rail = np.quantile(np.abs(parts), rng.uniform(0.9, 0.999))
        np.clip(parts, -rail, rail, out=parts)
    return echo
