"""Sites with a false echo that recurs in every recording, on a sea that is not the product's simulator.

Each recording has another sea, and its false echo has another level and runs at a slightly different speed.
"""

from typing import NamedTuple

import numpy as np

from benchmarks import other_sea
from benchmarks.other_sea import WAVELENGTH_M, echo_at, surge

CELLS = 40
CELL_M = 7.5
LAND_CELL, BUOY_CELL, FALSE_CELL = 1, 10, 20


def _phasor(hz):
    return np.exp(2j * np.pi * np.cumsum(hz) / other_sea.PRF)


def pump(rng, time_s):
    """A line far from the sea's, whose frequency swings twice a second."""
    return _phasor(170 + 7 * np.sin(2 * np.pi * (2.1 * time_s + rng.random())))


def turbine(rng, time_s):
    """A hub, and three blades that sweep through the Doppler band and flash when they stand square to the beam."""
    angle = 2 * np.pi * (0.4 * time_s + rng.random() + np.arange(3)[:, None] / 3)
    radii_m = np.linspace(0.2, 2.0, 12)[:, None, None]
    return 4 + np.exp(4j * np.pi * radii_m * np.sin(angle) / WAVELENGTH_M).sum(axis=(0, 1))


def fan(rng, time_s):
    """A fixed housing, with a comb of lines 31 Hz apart from the fan in it."""
    return np.exp(1.6j * np.sin(2 * np.pi * (31 * time_s + rng.random())))


def interferer(rng, time_s):
    """Another transmitter's slow sweep, which is on for 12 s in every 20."""
    is_on = (time_s + rng.uniform(0, 20)) % 20 < 12
    return is_on * _phasor(-260 + 90 * ((time_s / 1.7 + rng.random()) % 1))


def spur(rng, time_s):
    """A steady line, which only its frequency tells from a boat."""
    return _phasor(np.full_like(time_s, -205.0))


def mooring(rng, time_s):
    """A slack line among the sea's Doppler that jerks taut once a second: the most like a float."""
    return _phasor(14 * np.sin(2 * np.pi * (1.1 * time_s + rng.random()))) * (1.2 + np.sin(2 * np.pi * 6 * time_s))


FALSE_ECHOES = {echo.__name__: echo for echo in (pump, turbine, fan, interferer, spur, mooring)}


class Site(NamedTuple):
    iq: np.ndarray  # complex64 (pulses, cells)
    time_s: np.ndarray
    places: dict[str, np.ndarray]  # each object's cell at each pulse, with `false` for the false echo


def recording_at_site(kind, seed, seconds=40.0):
    """Land, a buoy and a boat, and the false echo of this kind. Every third boat passes through the false echo."""
    iq, time_s = other_sea.sea(seed, seconds, CELLS)
    rng = np.random.default_rng([seed, 1])
    speed_mps = rng.choice([-1, 1]) * rng.uniform(1.0, 2.2)
    middle_cell = FALSE_CELL if seed % 3 == 0 else FALSE_CELL + 11
    ranges_m = {
        "land": np.full_like(time_s, LAND_CELL * CELL_M),
        "buoy": BUOY_CELL * CELL_M + surge(time_s, rng.uniform(0.2, 0.5), rng.uniform(5, 8)),
        "boat": middle_cell * CELL_M + speed_mps * (time_s - seconds / 2) + surge(time_s, 0.1, rng.uniform(2, 4)),
    }
    for name, scr_db in (("land", 20), ("buoy", rng.uniform(-6, 0)), ("boat", rng.uniform(-3, 5))):
        iq += echo_at(ranges_m[name], scr_db, CELLS)
    ranges_m["false"] = np.full_like(time_s, (FALSE_CELL + 0.2) * CELL_M)
    echo = FALSE_ECHOES[kind](rng, time_s * rng.uniform(0.96, 1.04))
    iq += echo_at(ranges_m["false"], rng.uniform(-3, 8), CELLS) * (echo / np.sqrt(np.mean(np.abs(echo) ** 2)))[:, None]
    return Site(iq.astype(np.complex64), time_s, {name: own / CELL_M for name, own in ranges_m.items()})
