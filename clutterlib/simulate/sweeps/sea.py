"""The sea under a turning beam: travelling waves, how they modulate the echo, and the spikes of those that break."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from clutterlib.simulate.radar.processes import log_uniform, white
from clutterlib.simulate.sweeps.fields import SIDE, Field, wavenumbers
from clutterlib.simulate.sweeps.radar import TurningRadar

GRAVITY = 9.81
SPIKE_LIFE_S = (1.0, 4.0)
SNAPSHOTS = 4  # of the waves in a turn; between them, every wave is advanced at the mean frequency


@dataclass(frozen=True)
class Sea:
    wave_height_m: float = 1.5  # significant
    period_s: float = 7.0  # of the wind sea's peak
    wind_from_deg: float = 250.0
    spreading: float = 6.0  # s in cos(θ/2)^2s; more gives longer crests
    swell_share: float = 0.25  # of the waves' energy
    swell_period_s: float = 11.0
    swell_from_deg: float = 200.0
    tilt_db: float = 3.5  # the echo's rise for one deviation of the slope towards the radar
    shadow_db: float = 15.0  # its fall deep in a crest's shadow
    gusts_db: float = 0.7  # the deviation of broad patches that drift with the wind
    cnr_db: float = 10.0  # the mean echo over the noise, upwind at the middle of the ranges
    falloff: float = 3.2  # the mean echo falls as this power of range
    crosswind_db: float = -5.0  # relative to upwind, as is the next
    downwind_db: float = -4.0
    speckle_beams: float = 0.7  # how far the beam turns before the speckle is new, in beamwidths
    spike_share: float = 1e-3  # of resolution cells that hold a spike at any moment
    spike_db: float = 10.0  # a typical spike over the mean echo

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Sea":
        period_s = rng.uniform(3.5, 11)
        return cls(
            wave_height_m=rng.uniform(0.012, 0.04) * GRAVITY * period_s**2 / (2 * np.pi),  # by steepness
            period_s=period_s,
            wind_from_deg=rng.uniform(0, 360),
            spreading=log_uniform(rng, 2, 20),
            swell_share=rng.uniform(0, 0.6),
            swell_period_s=period_s * rng.uniform(1.2, 2),
            swell_from_deg=rng.uniform(0, 360),
            tilt_db=rng.uniform(1, 6),
            shadow_db=rng.uniform(3, 25),
            gusts_db=rng.uniform(0, 2),
            cnr_db=rng.uniform(-5, 25),
            falloff=rng.uniform(2.5, 4.5),
            crosswind_db=rng.uniform(-10, -2),
            downwind_db=rng.uniform(-10, -1),
            speckle_beams=rng.uniform(0.2, 1.2),
            spike_share=log_uniform(rng, 1e-4, 1e-2),
            spike_db=rng.uniform(5, 15),
        )

    @property
    def crest_speed_mps(self) -> float:
        return GRAVITY * self.period_s / (2 * np.pi)

    def mean_power(self, radar: TurningRadar, range_m: np.ndarray, azimuth_deg: np.ndarray) -> np.ndarray:
        """Over the noise, as float32. The ranges and the azimuths broadcast."""
        off_wind = np.radians(azimuth_deg - self.wind_from_deg)
        wind_db = self.downwind_db * (1 - np.cos(off_wind)) / 2
        wind_db += (self.crosswind_db - self.downwind_db / 2) * np.square(np.sin(off_wind))
        # Close in, the sea lies under the beam, and its echo stops growing.
        nearest_m = 8 * radar.height_m
        fall = (np.hypot(range_m, nearest_m) / np.hypot(radar.range_m.mean(), nearest_m)) ** -self.falloff
        return np.asarray(np.float32(10 ** ((self.cnr_db + wind_db) / 10)) * np.float32(fall))


class Spikes(NamedTuple):
    """Each is (spikes,). A place is east + j north."""

    born_s: np.ndarray
    life_s: np.ndarray
    place_m: np.ndarray  # at birth
    velocity_mps: np.ndarray
    strength: np.ndarray  # at its peak, over the mean echo


class Waves:
    """A linear sea in deep water, ω² = gk, with a JONSWAP spectrum for the wind sea and another for the swell."""

    def __init__(self, rng: np.random.Generator, sea: Sea, radar: TurningRadar) -> None:
        self.sea, self.radar = sea, radar
        wavelength_m = sea.crest_speed_mps * sea.period_s
        self.step_m = float(np.clip(radar.resolution_m / 2, wavelength_m / 24, wavelength_m / 6))
        east, north = wavenumbers(self.step_m)
        k = np.maximum(np.hypot(east, north), 1e-4)
        self.omega = np.sqrt(GRAVITY * k)
        comes_from = np.arctan2(-east, -north)

        def spectrum(period_s: float, from_deg: float, spreading: float) -> np.ndarray:
            ratio = self.omega * (period_s / (2 * np.pi))
            peak = 3.3 ** np.exp(-np.square((ratio - 1) / 0.08) / 2)
            lobe = np.abs(np.cos((comes_from - math.radians(from_deg)) / 2)) ** (2 * spreading)
            density = ratio**-5 * np.exp(-1.25 * ratio**-4) * peak * lobe / (self.omega * k)  # per area of wavenumber
            return np.asarray(density / density.sum())

        density = (1 - sea.swell_share) * spectrum(sea.period_s, sea.wind_from_deg, sea.spreading)
        density += sea.swell_share * spectrum(sea.swell_period_s, sea.swell_from_deg, 3 * sea.spreading)
        self.amplitudes = (white(rng, (SIDE, SIDE)) * np.sqrt(2 * density)).astype(np.complex64)
        self.mean_omega = float((density * self.omega).sum())
        self.gusts = Field.patches(rng, log_uniform(rng, 150, 800))

    def snapshot(self, time_s: float) -> Field:
        """Complex. Its real part is the height, in deviations."""
        phase = self.omega * np.float32(-time_s)
        turned = np.empty_like(self.amplitudes)
        turned.real, turned.imag = np.cos(phase), np.sin(phase)
        turned *= self.amplitudes
        return Field(scipy.fft.ifft2(turned, norm="forward", overwrite_x=True), self.step_m)

    def height(self, east_m: np.ndarray, north_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """In deviations, (spokes, cells), with each spoke at its own time."""
        height = np.empty(east_m.shape, np.float32)
        for spokes in np.array_split(np.arange(len(time_s)), SNAPSHOTS):
            part, middle_s = slice(spokes[0], spokes[-1] + 1), time_s[spokes].mean()
            advance = np.exp(-1j * self.mean_omega * (time_s[part, None] - middle_s)).astype(np.complex64)
            height[part] = (self.snapshot(middle_s).at(east_m[part], north_m[part]) * advance).real
        return height

    def texture(self, east_m: np.ndarray, north_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """The echo's power over its mean, (spokes, cells): high on faces that tilt to the radar, and low in shadow."""
        sea, radar = self.sea, self.radar
        height = self.height(east_m, north_m, time_s)
        slope = np.gradient(height, axis=1)
        level_db = np.minimum(slope / slope.std(), 2.5) * sea.tilt_db

        deviation_m, range_m = sea.wave_height_m / 4, np.maximum(radar.range_m, 1).astype(np.float32)
        elevation = (height - radar.height_m / deviation_m) / range_m
        depth = (np.maximum.accumulate(elevation, axis=1) - elevation) * range_m  # under the line of sight
        level_db -= sea.shadow_db * depth / (depth + 0.5)  # diffraction softens the shadow's edge

        texture = np.exp(level_db * (math.log(10) / 10))
        # The mean level is a setting, so what tilt and shadow do to it is taken out, by range and then by bearing.
        texture /= scipy.ndimage.uniform_filter1d(texture.mean(axis=0), 33)
        texture /= scipy.ndimage.uniform_filter1d(texture.mean(axis=1), len(texture) // 12)[:, None]

        drift = (-0.8 * sea.crest_speed_mps * unit(sea.wind_from_deg) * time_s[:, None]).astype(np.complex64)
        spread = sea.gusts_db * math.log(10) / 10
        texture *= np.exp(spread * self.gusts.at(east_m - drift.real, north_m - drift.imag) - spread**2 / 2)
        return np.asarray(texture)

    def spikes(self, rng: np.random.Generator, start_s: float, radar_m: complex) -> Spikes:
        """Those born in the turn's time from `start_s`, on the highest sixth of the sea around the radar's place."""
        sea, radar = self.sea, self.radar
        resolved = 360 / radar.beamwidth_deg * radar.cells * radar.cell_m / radar.resolution_m
        tried = rng.poisson(6.3 * sea.spike_share * resolved * radar.turn_s / np.mean(SPIKE_LIFE_S))
        place = radar_m + rng.uniform(radar.range_m[0], radar.range_m[-1], tried) * unit(rng.uniform(0, 360, tried))
        since_s = rng.uniform(-0.5, 0.5, tried) * radar.turn_s
        middle_s = start_s + radar.turn_s / 2
        height = self.snapshot(middle_s).at(place.real, place.imag) * np.exp(-1j * self.mean_omega * since_s)
        breaks = height.real > 1
        count = int(breaks.sum())
        heading = unit(sea.wind_from_deg + 180 + rng.normal(0, 50 / math.sqrt(sea.spreading), count))
        return Spikes(
            middle_s + since_s[breaks],
            rng.uniform(*SPIKE_LIFE_S, count),
            place[breaks],
            sea.crest_speed_mps * rng.uniform(0.5, 1, count) * heading,  # waves shorter than the peak's break too
            10 ** (rng.normal(sea.spike_db, 3, count) / 10),
        )


def unit(bearing_deg: float | np.ndarray) -> np.ndarray:
    """East + j north of one step along a bearing."""
    return np.asarray(1j * np.exp(-1j * np.radians(bearing_deg)))


def bearing(place: np.ndarray) -> np.ndarray:
    """Of east + j north, in degrees from −180 to 180."""
    return np.asarray(np.degrees(np.arctan2(place.real, place.imag)))
