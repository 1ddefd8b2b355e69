"""Floating targets and moving boats."""

from dataclasses import dataclass

import numpy as np

from clutterlib.simulate.radar.processes import SLOW_RATE_HZ, Radar, fading, log_uniform, speckle, wander

FASTEST_BOAT_MPS = 25.0
MOST_SURGE_MPS2 = 4.5
CROSSING_S = (0.18, 0.8)  # how long a fast boat takes over a short cell


@dataclass(frozen=True)
class Motion:
    """How one target moves and fades; each array is (slow steps,)."""

    velocity_mps: np.ndarray  # positive towards the radar
    amplitude: np.ndarray  # of unit mean power


def _bobbing(rng: np.random.Generator, radar: Radar, scale: float) -> np.ndarray:
    """Velocity in m/s from riding the swell and the chop, both a little irregular."""
    velocity = np.zeros_like(radar.slow_time_s)
    for most_mps, period_s in ((0.45, rng.uniform(2, 8)), (0.13, rng.uniform(1, 3))):
        early, larger = wander(rng, radar, 2, 2 * period_s)
        phase = 2 * np.pi * (radar.slow_time_s / period_s + rng.random()) + early
        velocity += scale * rng.uniform(0, most_mps) * (1 + 0.3 * larger) * np.sin(phase)
    return velocity


def _glinting(rng: np.random.Generator, radar: Radar, most_db: float) -> np.ndarray:
    spread_db = rng.uniform(0, most_db)
    return fading(spread_db * wander(rng, radar, 1, log_uniform(rng, 0.3, 3))[0], spread_db)


def floating(rng: np.random.Generator, radar: Radar) -> Motion:
    """A buoy, a swimmer or debris: it drifts slowly and rides the waves."""
    return Motion(rng.uniform(-0.13, 0.13) + _bobbing(rng, radar, 1.0), _glinting(rng, radar, 5.0))


def tossed(rng: np.random.Generator, radar: Radar) -> Motion:
    """A float light enough to follow the short waves, which hide it and wash over it."""
    period_s = rng.uniform(1.2, 3.0)
    spread_db = rng.uniform(3, 9)
    early, larger = wander(rng, radar, 2, period_s)
    chop = (1 + 0.4 * larger) * np.sin(2 * np.pi * (radar.slow_time_s / period_s + rng.random()) + early)
    velocity = rng.uniform(-0.08, 0.08) + _bobbing(rng, radar, 0.4) + rng.uniform(0.08, 0.35) * chop
    return Motion(velocity, fading(spread_db * wander(rng, radar, 1, log_uniform(rng, 0.25, 1.0))[0], spread_db))


def boat(rng: np.random.Generator, radar: Radar, speed_mps: float) -> Motion:
    """A boat that closes at `speed_mps`. Larger hulls bob less, some not at all."""
    return Motion(speed_mps + _bobbing(rng, radar, rng.random() ** 2), _glinting(rng, radar, 3.0))


def surging_boat(rng: np.random.Generator, radar: Radar, speed_mps: float) -> Motion:
    """A small boat that each wave it meets slows down and speeds up again."""
    period_s = log_uniform(rng, 0.8, 6.0)
    swing_mps = rng.uniform(0.3, MOST_SURGE_MPS2) * period_s / (2 * np.pi)
    early = rng.random() * wander(rng, radar, 1, 2 * period_s)[0]
    surge = swing_mps * np.sin(2 * np.pi * (radar.slow_time_s / period_s + rng.random()) + early)
    return Motion(speed_mps + surge, _glinting(rng, radar, 3.0))


def passages(rng: np.random.Generator, radar: Radar, example_pulses: int) -> np.ndarray:
    """The amplitude, (pulses,), of a boat that is through a short cell in a moment. Each example has one passage."""
    examples = -(-radar.pulses // example_pulses)
    time_s = (np.arange(example_pulses) - example_pulses / 2) / radar.prf
    crossing_s = log_uniform(rng, *CROSSING_S)
    nearest_s = rng.uniform(-1, 1, (examples, 1)) * (time_s[-1] + crossing_s / 4)
    half_cells_away = 2 * (time_s - nearest_s) / crossing_s
    # The power is halved at the cell's edges.
    return (0.5 ** (half_cells_away**2 / 2)).astype(np.float32).ravel()[: radar.pulses]


def target_echo(rng: np.random.Generator, radar: Radar, motion: Motion) -> np.ndarray:
    """The echo at the target's own range, complex64 (pulses,), of unit mean power."""
    start = np.complex64(np.exp(2j * np.pi * rng.random()))
    return start * radar.at_pulses(motion.amplitude) * radar.echo_phasor(motion.velocity_mps)


def partly_diffuse(rng: np.random.Generator, radar: Radar, echo: np.ndarray) -> np.ndarray:
    """Spreads a share of the power of `echo` around its line, as rolling and reflections off the water do."""
    share = rng.uniform(0.1, 0.9)
    scatter = speckle(rng, radar, 1, log_uniform(rng, 0.02, 0.12), skirt=1.5)[0]
    return echo * ((1 - share) ** 0.5 + share**0.5 * scatter)


def track_in_cells(radar: Radar, motion: Motion, middle_cell: float) -> np.ndarray:
    """Where a boat is, (slow steps,), if it passes `middle_cell` halfway through the recording."""
    travelled = np.cumsum(motion.velocity_mps) / SLOW_RATE_HZ / radar.cell_m
    return middle_cell - (travelled - travelled[len(travelled) // 2])


def spill(cells_away: np.ndarray) -> np.ndarray:
    """Amplitude response of a pulse two cells long: −6 dB in the next cell, nothing two cells away."""
    return np.maximum(1 - np.abs(cells_away) / 2, 0)
