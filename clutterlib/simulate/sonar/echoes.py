"""A sonar's echoes after the matched filter: the spectra of a cylinder, a rock and the seabed, and records of them.

The cylinder is rigid and finite, and its far-field backscatter follows the Kirchhoff approximation (after Ye).
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, special

from clutterlib.sensors.sonar.records import bins_within
from clutterlib.simulate.sonar.setup import Case, Level, Setup

_SERIES_FROM = 40.0

MOST_HIGHLIGHTS = 6  # of a rock, which has at least two


def form_function(
    frequency_hz: ArrayLike,
    aspect_deg: ArrayLike,
    *,
    length_m: float | np.ndarray,
    radius_m: float | np.ndarray,
    sound_speed: float,
) -> np.ndarray:
    """The scattering amplitude F in metres, broadcast over frequency and aspect θ: 0° end-on, 90° broadside.

        x = 2ka sin θ        u = kL |cos θ|
        F_body = j kaL sin θ / 2π · sin(u)/u · (2 − π H₁(x) + jπ J₁(x))
        F_end  = j ka² |cos θ| / 2 · 2 J₁(x)/x · exp(ju)

    H₁ is Struve's function. Only the lit end counts, the origin is the centre, and a delay τ is exp(−j2πfτ).
    """
    wavenumber = 2 * np.pi * np.asarray(frequency_hz) / sound_speed
    aspect = np.radians(aspect_deg)
    x = np.maximum(2 * wavenumber * radius_m * np.abs(np.sin(aspect)), 1e-12)
    u = np.maximum(wavenumber * length_m * np.abs(np.cos(aspect)), 1e-12)
    bessel = special.j1(x)
    turn = np.exp(1j * u)
    body = length_m * x / (4 * np.pi) * turn.imag / u * (2 - np.pi * _struve(x) + 1j * np.pi * bessel)
    end = radius_m**2 * u / length_m * bessel / x * turn
    return 1j * (body + end)


def target_strength_db(form: np.ndarray) -> np.ndarray:
    """The target strength of a scattering amplitude, in dB re 1 m²."""
    return 20 * np.log10(np.abs(form))


def _struve(x: np.ndarray) -> np.ndarray:
    """H₁ to 1e-9. SciPy's own takes a hundred times as long, and would be most of a simulation's time."""
    far = np.maximum(x, _SERIES_FROM)
    inverse = far**-2
    values = np.array(special.y1(far) + 2 / np.pi * (1 + inverse * (1 - inverse * (3 - 45 * inverse))))
    values[x < _SERIES_FROM] = _near_struve()(x[x < _SERIES_FROM])
    return values


@cache
def _near_struve() -> interpolate.BSpline:
    knots = np.linspace(0, _SERIES_FROM, 801)
    return interpolate.make_interp_spline(knots, special.struve(1, knots), k=5)


def lfm_pulse(setup: Setup) -> np.ndarray:
    """cos(2π(f₀t + Bt²/2T)), without a taper: (samples,)."""
    time_s = np.arange(round(setup.pulse_s * setup.sample_rate)) / setup.sample_rate
    low, high = setup.sweep_hz
    return np.cos(2 * np.pi * (low + (high - low) * time_s / (2 * setup.pulse_s)) * time_s)


def grazing_deg(setup: Setup, range_m: ArrayLike) -> np.ndarray:
    return np.degrees(np.arctan2(setup.height_m - setup.radius_m, range_m))


def aspect_deg(rotation_deg: ArrayLike, grazing: ArrayLike) -> np.ndarray:
    """The angle between a cylinder's axis and the line of sight. A rotation of 0° on the seabed is end-on."""
    return np.degrees(np.arccos(np.cos(np.radians(grazing)) * np.cos(np.radians(rotation_deg))))


def k_cells(rng: np.random.Generator, shape: ArrayLike, size: tuple[int, ...]) -> np.ndarray:
    """Independent complex samples √G·n with a K-distributed envelope: G ~ Gamma(shape, 1), so the power is `shape`."""
    speckle = rng.standard_normal((*size, 2)).view(complex)[..., 0]
    return np.sqrt(rng.gamma(np.asarray(shape), size=size) / 2) * speckle


def energy_of(spectra: np.ndarray) -> np.ndarray:
    """The energy of each spectrum, (..., 1)."""
    return np.sum(spectra.real**2 + spectra.imag**2, axis=-1, keepdims=True)


def delay_phases(hz: np.ndarray, delay_s: ArrayLike) -> np.ndarray:
    """exp(−j2πfτ), complex64 (..., frequencies), for delays (...)."""
    cycles = np.asarray(delay_s)[..., None] * hz
    phase = (2 * np.pi * (np.rint(cycles) - cycles)).astype(np.float32)
    return np.cos(phase) + np.complex64(1j) * np.sin(phase)


def point_highlights(
    rng: np.random.Generator, hz: np.ndarray, reach_s: np.ndarray, *, fewest: int, most: int
) -> np.ndarray:
    """Spectra (n, frequencies) of points with Gaussian amplitudes, whose delays lie within ± `reach_s`, (n, 1)."""
    count = len(reach_s)
    amplitudes = rng.standard_normal((count, most, 2), np.float32).view(np.complex64)
    amplitudes[np.arange(most) >= rng.integers(fewest, most + 1, (count, 1))] = 0
    return np.sum(amplitudes * delay_phases(hz, reach_s * rng.uniform(-1, 1, (count, most))), axis=1)


class Echoes:
    """Makes spectra, (n, bins), over the swept bins of a ping of `samples`. The arguments of its methods are (n,)."""

    def __init__(self, setup: Setup, samples: int) -> None:
        self.setup = setup
        self.samples = samples
        self.bins = bins_within(setup.sweep_hz, samples, setup.sample_rate)
        self.hz = np.array(self.bins) * setup.sample_rate / samples
        spectrum = np.fft.rfft(lfm_pulse(setup), samples)[self.bins.start : self.bins.stop]
        self.pulse = spectrum / np.sqrt(np.mean(np.abs(spectrum) ** 2))  # S(f)
        self.weighting = np.abs(self.pulse) ** 2  # the matched filter's W(f), with a mean of 1

    def delay(self, delay_s: ArrayLike) -> np.ndarray:
        return delay_phases(self.hz, delay_s)

    def paths(self, range_m: np.ndarray, reflection: ArrayLike | None = None) -> np.ndarray:
        """M = 1 + (c₂ + c₃) z + c₂c₃ z², where z is one bounce on the seabed beside the direct path.

        `reflection` is c₂ and c₃, (2,) or (n, 2); by default the setup's.
        """
        setup = self.setup
        direct, bounced = (np.hypot(range_m, setup.height_m + side * setup.radius_m) for side in (-1, 1))
        bounce = (direct / bounced)[:, None] * self.delay((bounced - direct) / setup.sound_speed)
        second, third = np.atleast_2d(setup.reflection if reflection is None else reflection).T[..., None]
        return (1 + second * bounce) * (1 + third * bounce)

    def cylinder(self, rotation_deg: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """The cylinder's scattering amplitude F(f), in free water."""
        setup = self.setup
        aspect = aspect_deg(rotation_deg, grazing_deg(setup, range_m))[:, None]
        return form_function(
            self.hz, aspect, length_m=setup.length_m, radius_m=setup.radius_m, sound_speed=setup.sound_speed
        )

    def rocks(self, rng: np.random.Generator, count: int, *, tilted: bool) -> np.ndarray:
        """Point highlights, at any level. A tilt is (f / mid-band)^γ, with γ within ±1."""
        reach_s = rng.uniform(*self.setup.rock_size_m, (count, 1)) / self.setup.sound_speed
        spectra = point_highlights(rng, self.hz, reach_s, fewest=2, most=MOST_HIGHLIGHTS)
        return spectra * (self.hz / np.mean(self.setup.sweep_hz)) ** (tilted * rng.uniform(-1, 1, (count, 1)))

    def received(self, scattered: np.ndarray, range_m: np.ndarray, delay_s: np.ndarray) -> np.ndarray:
        """Y = W · F · M · exp(−j2πf t₀). The spreading that all paths share is left out."""
        return self.weighting * scattered * self.paths(range_m) * self.delay(delay_s)

    def seabed(self, rng: np.random.Generator, k_shape: np.ndarray) -> np.ndarray:
        """One K-distributed cell for each bin, through the matched filter, with a mean bin power near 1.

        The cells are shifted off the sample grid, or a detector could know clutter by its being on it.
        """
        cells = k_cells(rng, k_shape[:, None], (len(k_shape), len(self.bins))) / np.sqrt(k_shape[:, None])
        shift_s = rng.random(len(k_shape)) * self.samples / self.setup.sample_rate
        return self.weighting * np.fft.fft(cells, norm="ortho") * self.delay(shift_s)

    def waveforms(self, spectra: np.ndarray) -> np.ndarray:
        """The real waveforms, (..., samples), of spectra (..., bins)."""
        padding = [(0, 0)] * (spectra.ndim - 1) + [(self.bins.start, 0)]
        return np.fft.irfft(np.pad(spectra, padding), self.samples)


def log_uniform_shapes(rng: np.random.Generator, span: tuple[float, float], count: int) -> np.ndarray:
    return np.exp(rng.uniform(np.log(span[0]), np.log(span[1]), count))


def paired_records(
    rng: np.random.Generator, setup: Setup, case: Case, rotation_deg: np.ndarray, tcr_db: np.ndarray, level: Level
) -> np.ndarray:
    """Real (2, n, record samples): the negatives, then the cylinders, for rotations and TCRs (n,).

    TCR is the echo's energy over the clutter's, in the band and in one record.
    """
    count = len(rotation_deg)
    length = setup.record_samples
    span = 2 if case.off_centre else 1
    echoes = Echoes(setup, span * length)
    range_m = rng.uniform(*setup.range_m, count)
    shapes = log_uniform_shapes(rng, case.k_shape or setup.k_shape, count)
    reach_s = setup.records.duration_s / 4 if case.off_centre else setup.shift_s
    delay_s = span * setup.records.duration_s / 2 + rng.uniform(-reach_s, reach_s, count)
    echo = echoes.received(echoes.cylinder(rotation_deg, range_m), range_m, delay_s)
    ratio = 10 ** (tcr_db[:, None] / 10) / span
    clutter_energy = np.full((count, 1), len(echoes.bins)) if level == "unit" else energy_of(echo) / ratio

    def scaled(spectra: np.ndarray, share: np.ndarray | float) -> np.ndarray:
        return spectra * np.sqrt(share * clutter_energy / energy_of(spectra))

    positives, negatives = scaled(echoes.seabed(rng, shapes), 1) + scaled(echo, ratio), echoes.seabed(rng, shapes)
    if case.negatives == "clutter":
        negatives = scaled(negatives, 1 + ratio)
    elif case.negatives == "paper":
        negatives = scaled(negatives, 1) + scaled(echoes.seabed(rng, shapes), ratio)
    else:
        rocks = echoes.rocks(rng, count, tilted=case.negatives == "tilted-rocks")
        negatives = scaled(negatives, 1) + scaled(echoes.received(rocks, range_m, delay_s), ratio)
    first = (span - 1) * length // 2
    return span * echoes.waveforms(np.stack([negatives, positives]))[..., first : first + length]


def echo_records(rng: np.random.Generator, setup: Setup, count: int) -> np.ndarray:
    """Cylinders alone, at any rotation and anywhere in the middle half of a record: real (count, record samples)."""
    length = setup.record_samples
    echoes = Echoes(setup, 2 * length)
    range_m = rng.uniform(*setup.range_m, count)
    delay_s = rng.uniform(0.75, 1.25, count) * setup.records.duration_s
    spectra = echoes.received(echoes.cylinder(rng.uniform(0, 90, count), range_m), range_m, delay_s)
    return echoes.waveforms(spectra)[:, length // 2 : length // 2 + length]
