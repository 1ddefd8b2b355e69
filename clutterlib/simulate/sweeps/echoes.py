"""One sweep's video, from everything that the beam passes over."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.simulate.radar.processes import white
from clutterlib.simulate.sweeps.objects import Path, Points, Vessel
from clutterlib.simulate.sweeps.sea import SPIKE_LIFE_S, Spikes, Waves, bearing, unit
from clutterlib.simulate.sweeps.surroundings import Coast, Rain

BEAM_REACH = 2.3  # beamwidths to each side over which clutter is summed: as far as the first sidelobe
STEPS_A_TURN = 64
FAINTEST = 0.01  # a power, over the noise, under which a vessel's sidelobe is left out
_CLUTTER, _SPIKES, _FADING = range(3)  # random streams


class Looks(NamedTuple):
    """Each is (spokes,)."""

    time_s: np.ndarray
    bow_deg: np.ndarray  # from the bow
    azimuth_deg: np.ndarray  # from north; it doesn't wrap
    radar_m: np.ndarray  # east + j north


class Turn(NamedTuple):
    """One turn of the antenna, from the bow."""

    number: int
    first_spoke: int
    spokes: int
    spokes_a_second: float
    platform: Path

    def looks(self, margin: int = 0) -> Looks:
        """With `margin` more spokes at each end."""
        spoke = np.arange(-margin, self.spokes + margin)
        time_s, bow_deg = (self.first_spoke + spoke) / self.spokes_a_second, spoke * (360 / self.spokes)
        return Looks(time_s, bow_deg, bow_deg + self.platform.course_at(time_s), self.platform.at(time_s))


class Echoes:
    """Clutter is compound: a mean power that the beam and the pulse have smoothed, times Gaussian speckle."""

    def __init__(
        self,
        waves: Waves,
        coast: Coast | None,
        rain: Rain | None,
        vessels: Sequence[Vessel],
        stream: Callable[..., np.random.Generator],
    ) -> None:
        self.waves, self.coast, self.rain, self.stream = waves, coast, rain, stream
        self.radar, self.sea = radar, sea = waves.radar, waves.sea
        self.points = Points.of(vessels, radar.resolution_m)
        self.margin = math.ceil(BEAM_REACH * radar.spokes_a_beam)
        beams = np.arange(-self.margin, self.margin + 1) / radar.spokes_a_beam
        self.beam = radar.beam(beams * radar.beamwidth_deg)  # amplitudes, as are the next two
        self.pulse = radar.pulse(radar.pulse_cells * radar.cell_m)
        self.speckle = np.exp(-4 * math.log(2) * np.square(beams / sea.speckle_beams))
        self.speckle = self.speckle[self.speckle > 0.01]
        self._born_in = lru_cache(maxsize=16)(self._spikes_born_in)

    def video(self, turn: Turn) -> np.ndarray:
        """Counts, (spokes, cells)."""
        radar, rng = self.radar, self.stream(_CLUTTER, turn.number)
        wide, inner = turn.looks(self.margin), slice(self.margin, -self.margin)
        range_m = radar.range_m.astype(np.float32)
        radar_m, along = (
            wide.radar_m[:, None].astype(np.complex64),
            unit(wide.azimuth_deg[:, None]).astype(np.complex64),
        )
        east_m, north_m = radar_m.real + along.real * range_m, radar_m.imag + along.imag * range_m

        mean_sea = self.sea.mean_power(radar, range_m, wide.azimuth_deg[:, None])
        texture = self.waves.texture(east_m, north_m, wide.time_s)
        self._add_spikes(texture, turn, wide)
        clutter = mean_sea * texture
        if self.coast:
            land = self.coast.power(east_m, north_m)
            clutter = np.where(land > 0, 0.1 * land, clutter)  # a tenth of the land's echo moves, as trees do
        if self.rain:
            clutter += self.rain.power(east_m, north_m, wide.time_s[:, None])

        echo = _correlated(_correlated(white(rng, clutter.shape), self.speckle, 0)[inner], self.pulse, 1)
        echo *= np.sqrt(self._smoothed(clutter)[inner])
        if self.coast:
            echo += np.sqrt(self._smoothed(land)[inner])
        self._add_vessels(echo, turn)
        echo[~radar.transmits(wide.bow_deg[inner])] = 0

        # The mean of several looks keeps the noise's power, and has less of its fluctuation.
        echo += _correlated(white(rng, echo.shape), self.pulse, 1) * radar.looks**-0.5
        power = np.square(echo.real) + np.square(echo.imag) + (1 - 1 / radar.looks)
        radar.interfere(rng, power)
        return radar.video(power, mean_sea[inner])

    def _smoothed(self, power: np.ndarray) -> np.ndarray:
        for axis, amplitude in enumerate((self.beam, self.pulse)):
            power = scipy.ndimage.correlate1d(power, amplitude**2 / np.sum(amplitude**2), axis)
        return power

    def _spikes_born_in(self, slot: int, platform: Path) -> Spikes:
        """Slots are a mean turn long. Those before the scene starts are negative, and a seed can't be."""
        start_s = slot * self.radar.turn_s
        return self.waves.spikes(self.stream(_SPIKES, slot % 2**32), start_s, complex(platform.at(np.array(start_s))))

    def _add_spikes(self, texture: np.ndarray, turn: Turn, wide: Looks) -> None:
        """Each goes into the sample where the beam meets it, so strong that its own strength is left once smoothed."""
        radar, (first_s, last_s) = self.radar, wide.time_s[[0, -1]]
        slots = range(math.floor((first_s - SPIKE_LIFE_S[1]) / radar.turn_s), math.floor(last_s / radar.turn_s) + 1)
        spikes = Spikes(*map(np.concatenate, zip(*(self._born_in(slot, turn.platform) for slot in slots), strict=True)))
        spoke = np.full(len(spikes.born_s), len(texture) // 2)
        for _ in range(3):  # its bearing says when the beam meets it, and that time gives a better bearing
            age_s = wide.time_s[spoke] - spikes.born_s
            away_m = spikes.place_m + spikes.velocity_mps * age_s - wide.radar_m[spoke]
            bow_deg = (bearing(away_m) - turn.platform.course_at(wide.time_s[spoke])) % 360
            spoke = self.margin + np.rint(bow_deg * turn.spokes / 360).astype(int)
        cell = np.rint((np.abs(away_m) - radar.first_range_m) / radar.cell_m).astype(int)
        seen = (age_s > 0) & (age_s < spikes.life_s) & (cell >= 0) & (cell < radar.cells)
        power = spikes.strength * np.sin(np.pi * age_s / spikes.life_s) * np.sum(self.beam**2) * np.sum(self.pulse**2)
        np.add.at(texture, (spoke[seen], cell[seen]), power[seen])

    def _add_vessels(self, echo: np.ndarray, turn: Turn) -> None:
        """Each point is seen through the whole pattern, and the points' powers add."""
        radar, looks, points = self.radar, turn.looks(), self.points
        fading = self.stream(_FADING, turn.number).gamma(points.fading) / points.fading
        # Nothing moves far in one step, so places are found for each step and not for each spoke.
        hold = max(turn.spokes // STEPS_A_TURN, 1)
        step = np.arange(turn.spokes) // hold
        time_s = looks.time_s[::hold] + (hold - 1) / 2 / turn.spokes_a_second
        away_m = points.at(time_s) - turn.platform.at(time_s)
        range_m, azimuth_deg = np.abs(away_m), bearing(away_m)  # (points, steps)
        strength = (points.scr * fading[points.vessel])[:, None] * (
            1 + self.sea.mean_power(radar, range_m, azimuth_deg)
        )

        off_deg = azimuth_deg.astype(np.float32)[:, step] - (looks.azimuth_deg % 360).astype(np.float32)
        peak = np.square(radar.beam(off_deg - 360 * np.rint(off_deg / 360))) * strength.astype(np.float32)[:, step]
        point, spoke = (index[:, None] for index in np.nonzero(peak > FAINTEST))
        beyond_m = range_m[point, step[spoke]] - radar.first_range_m
        cell = np.rint(beyond_m / radar.cell_m).astype(int) + radar.pulse_cells
        inside = (cell >= 0) & (cell < radar.cells)
        power = peak[point, spoke] * np.square(radar.pulse(cell * radar.cell_m - beyond_m))
        summed = np.zeros(echo.size, np.float32)
        np.add.at(summed, (spoke * radar.cells + cell)[inside], power[inside].astype(np.float32))
        echo += np.sqrt(summed).reshape(echo.shape)  # the clutter's phase is random, so the vessels need none


def _correlated(noise: np.ndarray, amplitude: np.ndarray, axis: int) -> np.ndarray:
    """Filters complex white noise along an axis, and keeps its power."""
    pairs = noise.view(np.float32).reshape(*noise.shape, 2)
    filtered = scipy.ndimage.correlate1d(pairs, amplitude / np.linalg.norm(amplitude), axis, mode="wrap")
    return np.asarray(filtered.view(np.complex64)[..., 0])
