"""What a radar sees that is not a target: the sea, land, rain and its own noise.

The sea is compound-Gaussian: speckle whose level and Doppler ride on the waves, plus spikes."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from clutterlib.simulate.radar.processes import (
    NEPERS_A_DB,
    Radar,
    coloured,
    fading,
    line_shape,
    log_uniform,
    speckle,
    wander,
    white,
)
from clutterlib.units import SPEED_OF_LIGHT, amplitude_of

GRAVITY = 9.81  # m/s²
SURFACE_TENSION = 7.4e-5  # over density, m³/s²
PUMP_MPS, PUMP_SWING_MPS, PUMP_BEAT_HZ = -3.0, 0.1, 2.5
SEA_STATES = {"calm": (0.0, 0.2), "moderate": (0.3, 0.65), "rough": (0.65, 1.0)}  # ranges of roughness
POWER_LAW_SHARE = 0.4  # of the seas of one line
RIPPLE_HARMONICS = 5  # of a receiver's noise floor, across its band


@dataclass(frozen=True)
class Scatterers:
    """One population of scatterers: a Bragg line, or the faster broken water."""

    share: float  # of the sea's power, spikes aside
    centre_mps: float
    width_mps: float
    skirt: float
    swell_db: float  # deviation of the level that follows the waves
    patch_db: float  # deviation of the level that doesn't
    patch_s: float
    jitter_mps: float  # deviation of the centre, beyond the waves' orbital velocity
    falloff: float | None = None  # the power of velocity that the far skirts sink as


@dataclass(frozen=True)
class Sea:
    """One day's sea, as one radar sees it. Velocities are positive towards the radar."""

    scatterers: tuple[Scatterers, ...]
    swell_period_s: float
    swell_heading_cos: float
    orbital_mps: float
    spikes_per_s: float  # in one cell
    spike_db: float  # typical peak over the mean sea
    spike_mps: float
    spike_width_mps: float


def bragg_velocity(carrier: float) -> float:
    """Phase speed in m/s of the ripples half a radar wavelength long: 0.23 at X band."""
    wavenumber = 4 * np.pi * carrier / SPEED_OF_LIGHT
    return float(np.sqrt(GRAVITY / wavenumber + SURFACE_TENSION * wavenumber))


def draw_sea(rng: np.random.Generator, roughness: float, carrier: float) -> Sea:
    """A random sea, from `roughness` 0 (narrow Bragg lines) to 1 (broad, spiky and fast)."""

    def between(calm: float, rough: float) -> float:
        return calm + roughness * (rough - calm)

    wind_cos = float(np.cos(rng.uniform(0, np.pi)))
    drift = wind_cos * between(0.1, 0.9) * rng.uniform(0.2, 1.4) + rng.normal(0, 0.15)
    bragg = np.copysign(bragg_velocity(carrier), wind_cos)
    width = between(0.075, 0.48) * log_uniform(rng, 0.65, 1.5)
    broken = drift + wind_cos * between(0.4, 1.8) * rng.uniform(0.3, 1.5)
    levels_db = np.array([0, rng.uniform(-14, 0), between(-14, -1) + rng.uniform(-6, 6)])
    shares = 10 ** (levels_db / 10) / np.sum(10 ** (levels_db / 10))
    swell_db = between(3.0, 6.0) * rng.uniform(0.3, 1.3)
    populations = [
        (drift + bragg, width, 1.0, (0.3, 3.0)),
        (drift - bragg, width * rng.uniform(0.8, 1.25), 1.0, (0.3, 3.0)),
        (broken, width * rng.uniform(1.0, 2.2), 1.4, (0.1, 1.0)),
    ]
    scatterers = tuple(
        Scatterers(
            share=float(share),
            centre_mps=float(centre),
            width_mps=spread,
            skirt=rng.uniform(1.1, 2.0),
            swell_db=swell_db * burstiness,
            patch_db=rng.uniform(0.5, 3.5) * burstiness,
            patch_s=log_uniform(rng, *patch_s),
            jitter_mps=spread * rng.uniform(0.1, 0.5),
        )
        for share, (centre, spread, burstiness, patch_s) in zip(shares, populations, strict=True)
    )
    return Sea(
        scatterers=scatterers,
        swell_period_s=rng.uniform(between(2.5, 5), between(8, 12)),
        swell_heading_cos=wind_cos,
        orbital_mps=between(0.05, 0.35) * rng.uniform(0.4, 1.3),
        spikes_per_s=between(0.02, 0.2) * log_uniform(rng, 0.4, 2.0),
        spike_db=between(2, 8) + rng.uniform(-4, 4),
        spike_mps=float(broken + np.copysign(between(0.1, 0.6), wind_cos)),
        spike_width_mps=between(0.12, 0.4),
    )


def draw_single_line_sea(rng: np.random.Generator) -> Sea:
    """A random sea whose spectrum is one steady line, as light wind along the beam gives. Most are narrow."""
    width_mps = log_uniform(rng, 0.07, 0.28) if rng.random() < 0.75 else rng.uniform(0.28, 0.9)
    centre_mps = rng.normal(0, 0.25 + width_mps)
    skirt, falloff = min(rng.uniform(1.2, 2.6), 2.0), None
    if rng.random() < POWER_LAW_SHARE:
        skirt, falloff = rng.uniform(2, 4), rng.uniform(3.8, 7)
        away = np.linspace(0, 50, 500)
        deviation = np.sqrt(np.average(away**2, weights=line_shape(away, skirt, falloff)))
        width_mps /= float(deviation)
    unrest = rng.random()
    line = Scatterers(
        share=1.0,
        centre_mps=centre_mps,
        width_mps=width_mps,
        skirt=skirt,
        falloff=falloff,
        swell_db=4 * unrest * rng.random(),
        patch_db=4 * unrest * rng.random(),
        patch_s=log_uniform(rng, 0.3, 3.0),
        jitter_mps=0.3 * unrest * width_mps,
    )
    return Sea(
        scatterers=(line,),
        swell_period_s=rng.uniform(3, 10),
        swell_heading_cos=1.0,
        orbital_mps=unrest * rng.uniform(0, 0.25),
        spikes_per_s=0.0,
        spike_db=0.0,
        spike_mps=centre_mps,
        spike_width_mps=width_mps,
    )


def wave_field(rng: np.random.Generator, sea: Sea, radar: Radar) -> np.ndarray:
    """Deep-water waves as an analytic signal, (cells, slow steps); the real part has unit variance."""
    trains = 8
    omega = 2 * np.pi / sea.swell_period_s * np.exp(rng.normal(0.05, 0.2, trains))
    wavenumber = omega**2 / GRAVITY * sea.swell_heading_cos
    in_range = np.exp(1j * (np.outer(radar.range_m, wavenumber) + rng.uniform(0, 2 * np.pi, trains)))
    return in_range @ np.exp(1j * np.outer(omega, radar.slow_time_s)) * np.sqrt(2 / trains)


def sea_echo(
    rng: np.random.Generator, sea: Sea, radar: Radar, waves: np.ndarray, spike_gain_db: float = 0.0
) -> np.ndarray:
    """One polarisation of the sea, complex64 (cells, pulses), of about unit power.

    Polarisations of one scene share `waves` and nothing else.
    """
    echo = np.zeros((radar.cells, radar.pulses), np.complex64)
    # The brightest part of a wave is its front face, which leads the crest.
    orbital = sea.orbital_mps * (waves * np.exp(1j * np.pi / 4)).real
    for kind in sea.scatterers:
        patches, jitter = wander(rng, radar, 2 * radar.cells, kind.patch_s).reshape(2, radar.cells, -1)
        level_db = kind.swell_db * waves.real + kind.patch_db * patches
        amplitude = np.sqrt(kind.share) * fading(level_db, float(np.hypot(kind.swell_db, kind.patch_db)))
        motion = radar.echo_phasor(kind.centre_mps + orbital + kind.jitter_mps * jitter)
        grain = speckle(rng, radar, radar.cells, kind.width_mps, kind.skirt, kind.falloff)
        motion *= radar.at_pulses(amplitude)
        motion *= grain
        echo += motion
    _add_spikes(rng, sea, radar, waves, spike_gain_db, echo)
    return echo


def _add_spikes(
    rng: np.random.Generator, sea: Sea, radar: Radar, waves: np.ndarray, gain_db: float, echo: np.ndarray
) -> None:
    """Breaking crests: bright, brief and slowing down. Some are nearly coherent, like a target."""
    count = rng.poisson(sea.spikes_per_s * radar.duration_s * radar.cells)
    if not count:
        return
    crests = np.exp(waves.real).ravel()
    for place in rng.choice(crests.size, count, p=crests / crests.sum()):
        cell, step = divmod(int(place), waves.shape[1])
        width = sea.spike_width_mps * log_uniform(rng, 0.25, 2.5)
        # Broad spikes are whitecaps and linger; narrow ones are specular flashes.
        life_s = log_uniform(rng, 0.05, 0.5 if width > sea.spike_width_mps else 0.25)
        burst = Radar(pulses=int(6 * life_s * radar.prf) + 1, cells=1, prf=radar.prf, carrier=radar.carrier)
        age_s = burst.slow_time_s - 3 * life_s
        velocity = sea.spike_mps * rng.uniform(0.6, 1.4) * (1 - rng.uniform(0, 0.5) * age_s)
        envelope = np.exp(-0.5 * (age_s / life_s) ** 2) - np.exp(-4.5)
        spike = burst.at_pulses(envelope) * burst.echo_phasor(velocity) * speckle(rng, burst, 1, width)[0]
        spike *= amplitude_of(sea.spike_db + gain_db + rng.normal(0, 4))
        first = int((radar.slow_time_s[step] - 3 * life_s) * radar.prf)
        start = max(first, 0)
        seen = spike[start - first : max(radar.pulses - first, 0)]
        for neighbour in range(max(cell - 1, 0), min(cell + 2, radar.cells)):
            echo[neighbour, start : start + len(seen)] += seen * (1.0 if neighbour == cell else 0.4)


def land_echo(rng: np.random.Generator, radar: Radar, cells: int) -> np.ndarray:
    """Fixed ground with a little wind-blown vegetation, (cells, pulses), of about unit power."""
    ground = fading(rng.normal(0, 4, (cells, 1)), 4) * np.exp(2j * np.pi * rng.random((cells, 1)))
    return (ground * (1 + 0.15 * speckle(rng, radar, cells, 0.03, skirt=1.0))).astype(np.complex64)


def pump_echo(rng: np.random.Generator, radar: Radar) -> np.ndarray:
    """A machine's line, (pulses,), of unit power. It is the same machine in every scene, at nearly the same speed."""
    beat = np.sin(2 * np.pi * (PUMP_BEAT_HZ * radar.slow_time_s + rng.random()))
    return radar.echo_phasor(rng.uniform(0.98, 1.02) * (PUMP_MPS + PUMP_SWING_MPS * beat))


def draw_rain_velocity(rng: np.random.Generator) -> tuple[float, float]:
    """Centre and width in m/s of a shower's spectrum: the wind along the beam, and its turbulence."""
    return rng.normal(0, 2.5), log_uniform(rng, 0.3, 1.5)


def rain_echo(rng: np.random.Generator, radar: Radar, cells: int, centre_mps: float, width_mps: float) -> np.ndarray:
    """Rain, (cells, pulses), of unit power: Gaussian, with slow gusts."""
    level, gusts = wander(rng, radar, 2 * cells, 4.0).reshape(2, cells, -1)
    motion = radar.echo_phasor(centre_mps + 0.3 * width_mps * gusts)
    return radar.at_pulses(fading(1.5 * level, 1.5)) * motion * speckle(rng, radar, cells, width_mps)


def ac_coupled(rng: np.random.Generator, radar: Radar, echo: np.ndarray) -> np.ndarray:
    """`echo`, (pulses,), through an amplifier that blocks DC. It may roll off at the top, and add 1/f noise."""
    length = fft.next_fast_len(radar.pulses)
    hz = np.maximum(np.abs(fft.fftfreq(length, 1 / radar.prf)), 1e-3)
    corner_hz = log_uniform(rng, 1.5, radar.prf / 4)
    gain = 1 / (1 + (corner_hz / hz) ** (2 * rng.choice([1, 2, 4])))
    if rng.random() < 0.5:
        gain /= 1 + (hz / (radar.prf * rng.uniform(0.1, 0.5))) ** (2 * rng.choice([1, 2, 4]))
    if rng.random() < 0.4:
        gain *= 1 + log_uniform(rng, 10, 1000) / hz
    return coloured(fft.fft(echo, length, norm="ortho"), gain)[: radar.pulses]


def low_passed(rng: np.random.Generator, radar: Radar, echo: np.ndarray) -> np.ndarray:
    """`echo`, (pulses,), with little or nothing beyond some Doppler, as decimating or oversampling leaves it."""
    length = fft.next_fast_len(radar.pulses)
    hz = np.abs(fft.fftfreq(length, 1 / radar.prf))
    edge_hz = radar.prf * rng.uniform(0.15, 0.48)
    roll_off_hz = edge_hz * log_uniform(rng, 0.002, 0.1)
    gain = special.expit((edge_hz - hz) / roll_off_hz) + 10 ** rng.uniform(-9, -2)
    return fft.ifft(fft.fft(echo, length) * np.sqrt(gain).astype(np.float32))[: radar.pulses]


def receiver_noise(rng: np.random.Generator, radar: Radar) -> np.ndarray:
    """Unit-power noise, (cells, pulses), whose floor ripples by a dB or so, as real receivers' do."""
    length = fft.next_fast_len(radar.pulses)
    phases = np.exp(2j * np.pi * rng.random(RIPPLE_HARMONICS))
    harmonics_db = rng.normal(0, rng.uniform(0, 0.9), RIPPLE_HARMONICS) * phases
    ripple_db = fft.ifft(np.append(0, harmonics_db).astype(np.complex64), length, norm="forward").real
    return coloured(white(rng, (radar.cells, length)), np.exp(2 * NEPERS_A_DB * ripple_db))[:, : radar.pulses]
