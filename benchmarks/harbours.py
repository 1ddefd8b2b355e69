"""Simulated harbours whose objects are known: piers, buoys, boats and ships on the sea of `other_sea`.

They share no code with the product's simulator. The radar stares along one beam, so a speed is a range rate.
"""

from dataclasses import dataclass, replace

import numpy as np

import clutterlib
from benchmarks import other_sea
from benchmarks.other_sea import CARRIER, PRF, SEA_POWER, WAVELENGTH_M

FIRST_RANGE_M = 500.0
FEWEST_OBJECTS, MOST_OBJECTS = 3, 7
MAIN_LOBE_CELLS = 1.374  # from the peak to the first null, as in `other_sea.echo_at`
SIDELOBE_CELLS = 12  # the length of the pulse before compression
SHIP_SCATTERER_M = 12  # the mean distance between a ship's scatterers
FADE_DB = -30


@dataclass(frozen=True)
class Truth:
    """One object. Its arrays are (pulses,)."""

    name: str  # pier, buoy, boat or ship
    kind: str  # fixed, floating or moving
    range_m: np.ndarray  # of its centre
    present: np.ndarray  # whether its centre is in the beam and in the cells. A buoy that has faded is present
    length_m: float  # along the beam; 0 for a point
    scr_db: float  # its brightest scatterer's mean power, outside fades, over the sea's

    @property
    def range_rate_mps(self):
        """The mean while it is present, positive going away."""
        range_m = self.range_m[self.present]
        return float(range_m[-1] - range_m[0]) / len(range_m) * PRF


@dataclass(frozen=True)
class Harbour:
    iq: np.ndarray  # complex (pulses, cells)
    time_s: np.ndarray  # (pulses,)
    cell_m: float
    sidelobe_db: float
    objects: list[Truth]

    def recording(self):
        range_m = FIRST_RANGE_M + self.cell_m * np.arange(self.iq.shape[1])
        return replace(clutterlib.from_array(self.iq, prf=PRF, carrier=CARRIER, name="harbour"), range_m=range_m)


@dataclass(frozen=True)
class _Scatterers:
    """An object's echo. Both arrays are (pulses, scatterers)."""

    range_m: np.ndarray
    amplitude: np.ndarray  # complex, with a mean power of 1 for the brightest


class _Shipyard:
    """Makes objects at random. Each method gives a `Truth` and its `_Scatterers`."""

    def __init__(self, rng, time_s, span_m):
        self.rng = rng
        self.time_s = time_s
        self.seconds = len(time_s) / PRF
        self.span_m = span_m
        self.always = np.ones(len(time_s), bool)
        # Piers and buoys each get a place of their own, as no tracker can part two that never leave one cell.
        places = np.arange(1, MOST_OBJECTS + 1) + rng.uniform(-0.2, 0.2, MOST_OBJECTS)
        self.free_places_m = list(FIRST_RANGE_M + rng.permutation(places) * span_m / (MOST_OBJECTS + 1))

    def pier(self):
        range_m = np.full(len(self.time_s), self.free_places_m.pop())
        length_m = self.rng.uniform(0, 12)
        amplitude = self._glint(2, diffuse_share=self.rng.uniform(0.001, 0.02)) * [1, self.rng.uniform(0.3, 1)]
        truth = Truth("pier", "fixed", range_m, self.always, length_m, self.rng.uniform(5, 40))
        return truth, _Scatterers(range_m[:, None] + [-length_m / 2, length_m / 2], amplitude)

    def buoy(self):
        range_m = self.free_places_m.pop() + self._bob(self.rng.uniform(0.15, 0.6))
        amplitude = self._glint(1, diffuse_share=self.rng.uniform(0.05, 0.4))
        if self.rng.random() < 0.7:
            fade_s = self.rng.uniform(2, min(10, self.seconds / 3))
            start_s = self.rng.uniform(0, self.seconds - fade_s)
            amplitude *= 10 ** (FADE_DB / 20 * self._gate(start_s, start_s + fade_s))[:, None]
        truth = Truth("buoy", "floating", range_m, self.always, 0.0, self.rng.uniform(-12, 10))
        return truth, _Scatterers(range_m[:, None], amplitude)

    def boat(self):
        rng = self.rng
        speed_mps = np.full(len(self.time_s), rng.uniform(1, 18))
        if rng.random() < 0.4:
            change_mps = np.clip(speed_mps[0] + rng.uniform(-6, 6), 1, 18) - speed_mps[0]
            change_s = abs(change_mps) / rng.uniform(0.2, 1)  # at 0.2 to 1 m/s²
            start_s = rng.uniform(0.2, 0.7) * self.seconds
            speed_mps += np.interp(self.time_s, [start_s, start_s + change_s], [0, change_mps])
        travelled_m = rng.choice([-1, 1]) * np.cumsum(speed_mps) / PRF

        enters_s = rng.uniform(0.1, 0.35) * self.seconds if rng.random() < 0.3 else -1
        leaves_s = rng.uniform(0.65, 0.9) * self.seconds if rng.random() < 0.3 else self.seconds + 1
        in_beam = self._gate(enters_s, leaves_s)
        midway_m = np.interp((enters_s + leaves_s) / 2, self.time_s, travelled_m)
        range_m = FIRST_RANGE_M + rng.uniform(0.2, 0.8) * self.span_m + travelled_m - midway_m
        range_m += self._bob(rng.uniform(0.05, 0.3))
        in_cells = (range_m >= FIRST_RANGE_M) & (range_m <= FIRST_RANGE_M + self.span_m)

        amplitude = self._glint(1, diffuse_share=rng.uniform(0.1, 0.7)) * in_beam[:, None]
        truth = Truth("boat", "moving", range_m, in_cells & (in_beam > 0.5), 0.0, rng.uniform(-12, 25))
        return truth, _Scatterers(range_m[:, None], amplitude)

    def ship(self):
        """It stays wholly in the cells, as the centre of a ship that is partly outside can't be known."""
        rng = self.rng
        length_m = min(rng.uniform(30, 120), self.span_m / 3)
        room_m = self.span_m - length_m
        speed_mps = min(rng.uniform(1, 7), room_m / self.seconds)
        nearest_m = FIRST_RANGE_M + length_m / 2 + rng.random() * (room_m - speed_mps * self.seconds)
        range_m = nearest_m + speed_mps * self.time_s[:: rng.choice([-1, 1])]

        count = round(length_m / SHIP_SCATTERER_M) + 1
        along_m = np.linspace(-length_m / 2, length_m / 2, count)
        along_m[1:-1] += rng.uniform(-0.4, 0.4, count - 2) * SHIP_SCATTERER_M
        pitch_m = self._bob(0.1)[:, None] * rng.random(count)  # the higher a scatterer, the more it sways
        level_db = rng.uniform(-15, 0, count)
        amplitude = self._glint(count, diffuse_share=rng.uniform(0.1, 0.5)) * 10 ** ((level_db - level_db.max()) / 20)
        truth = Truth("ship", "moving", range_m, self.always, length_m, rng.uniform(15, 40))
        return truth, _Scatterers(range_m[:, None] + along_m + pitch_m, amplitude)

    def _bob(self, metres):
        """A surge on a swell, with a smaller one on the wind's waves."""
        swell = other_sea.surge(self.time_s + self.rng.uniform(0, 10), metres, self.rng.uniform(5, 10))
        return swell + other_sea.surge(self.time_s + self.rng.uniform(0, 4), metres / 5, self.rng.uniform(2, 4))

    def _glint(self, scatterers, diffuse_share):
        """Rician amplitudes of unit power, (pulses, scatterers)."""
        diffuse = other_sea.speckle(self.rng, len(self.time_s), scatterers, 0, self.rng.uniform(1, 4))
        return np.sqrt(1 - diffuse_share) + np.sqrt(diffuse_share) * diffuse

    def _gate(self, start_s, end_s):
        """1 between the two times and 0 outside them, with edges that last a second."""
        return np.interp(self.time_s, [start_s - 0.5, start_s + 0.5, end_s - 0.5, end_s + 0.5], [0, 1, 1, 0])


def _compressed_pulse(away_cells, sidelobe_db):
    """The amplitude at a distance from a point. Sidelobes fall from `sidelobe_db` to nothing at the pulse's end."""
    lobes = np.abs(away_cells) / MAIN_LOBE_CELLS
    taper = np.clip((SIDELOBE_CELLS - np.abs(away_cells)) / (SIDELOBE_CELLS - 1.5 * MAIN_LOBE_CELLS), 0, 1)
    sidelobes = 10 ** (sidelobe_db / 20) * taper * np.sin(np.pi * lobes)
    return np.where(lobes < 1, np.cos(np.pi / 2 * lobes) ** 2, sidelobes)


def _add_echo(iq, scatterers, scr_db, cell_m, sidelobe_db):
    """A second at a time, and only in the cells that the echo reaches in that second."""
    phase = np.exp(-4j * np.pi * scatterers.range_m / WAVELENGTH_M)
    echo = (np.sqrt(SEA_POWER) * 10 ** (scr_db / 20) * scatterers.amplitude * phase).astype(np.complex64)
    place = ((scatterers.range_m - FIRST_RANGE_M) / cell_m).astype(np.float32)
    for start in range(0, len(iq), int(PRF)):
        pulses = slice(start, start + int(PRF))
        reach = [place[pulses].min() - SIDELOBE_CELLS, place[pulses].max() + SIDELOBE_CELLS + 1]
        first, stop = np.clip(reach, 0, iq.shape[1]).astype(int)
        away_cells = np.arange(first, stop, dtype=np.float32) - place[pulses, :, None]
        iq[pulses, first:stop] += np.einsum("ps,psc->pc", echo[pulses], _compressed_pulse(away_cells, sidelobe_db))


def harbour(seed, seconds=60, cells=96):
    """The harbour that `seed` chooses. It has at least a buoy and a boat."""
    iq, time_s = other_sea.sea(seed, seconds, cells)
    rng = np.random.default_rng([seed, 1])  # not the sea's stream
    cell_m = float(rng.choice([5, 7.5, 15], p=[0.15, 0.7, 0.15]))
    sidelobe_db = rng.uniform(-45, -30)
    yard = _Shipyard(rng, time_s, span_m=(cells - 1) * cell_m)
    count = rng.integers(FEWEST_OBJECTS, MOST_OBJECTS + 1)
    others = rng.choice([yard.pier, yard.buoy, yard.boat, yard.ship], count - 2, p=[0.2, 0.25, 0.35, 0.2])
    objects = []
    for make in (yard.buoy, yard.boat, *others):
        truth, scatterers = make()
        _add_echo(iq, scatterers, truth.scr_db, cell_m, sidelobe_db)
        objects.append(truth)
    return Harbour(iq.astype(np.complex64), time_s, cell_m, sidelobe_db, objects)
