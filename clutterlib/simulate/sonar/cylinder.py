"""Backscatter from a rigid, finite cylinder in the far field, by the Kirchhoff approximation (after Ye)."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, special

_SERIES_FROM = 40.0


def form_function(
    frequency_hz: ArrayLike, aspect_deg: ArrayLike, *, length_m: float, radius_m: float, sound_speed: float
) -> np.ndarray:
    """The scattering amplitude F in metres, broadcast over frequency and aspect θ: 0° end-on, 90° broadside.

        x = 2ka sin θ        u = kL |cos θ|
        F_body = j kaL sin θ / 2π · sin(u)/u · (2 − π H₁(x) + jπ J₁(x))
        F_end  = j ka² |cos θ| / 2 · 2 J₁(x)/x · exp(ju)

    H₁ is Struve's function. Only the lit end counts, the origin is the centre, and a delay τ is exp(−j2πfτ).
    """
    wavenumber, aspect = 2 * np.pi * np.asarray(frequency_hz) / sound_speed, np.radians(aspect_deg)
    x = np.maximum(2 * wavenumber * radius_m * np.abs(np.sin(aspect)), 1e-12)
    u = np.maximum(wavenumber * length_m * np.abs(np.cos(aspect)), 1e-12)
    bessel, turn = special.j1(x), np.exp(1j * u)
    body = length_m * x / (4 * np.pi) * turn.imag / u * (2 - np.pi * _struve(x) + 1j * np.pi * bessel)
    end = radius_m**2 * u / length_m * bessel / x * turn
    return 1j * (body + end)


def target_strength_db(form: np.ndarray) -> np.ndarray:
    """In dB re 1 m²."""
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
