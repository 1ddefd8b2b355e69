"""Land and rain."""

import math

import numpy as np

from clutterlib.simulate.sweeps.fields import Field
from clutterlib.simulate.sweeps.sea import unit


class Coast:
    """A ragged shore to one side of the radar, a little over half of `reach_m` away."""

    def __init__(self, rng: np.random.Generator, reach_m: float) -> None:
        self.reach_m = reach_m
        self.towards = complex(unit(rng.uniform(0, 360)))
        self.distance_m = rng.uniform(0.55, 0.7) * reach_m
        self.outline = Field.patches(rng, reach_m / 3)
        self.cover = Field.patches(rng, 60.0)

    def inland_m(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        """About how far from the shore; negative at sea."""
        along_m = east_m * self.towards.real + north_m * self.towards.imag
        return along_m - self.distance_m + 0.08 * self.reach_m * self.outline.at(east_m, north_m)

    def power(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        """Over the noise, and 0 at sea. It is patchy, and the shore hides more and more of what lies behind it."""
        inland_m = self.inland_m(east_m, north_m)
        level_db = 32 + 6 * self.cover.at(east_m, north_m) - 18 * np.clip(inland_m / (0.2 * self.reach_m), 0, 1)
        return np.exp(level_db * (math.log(10) / 10)) * (inland_m > 0)


class Rain:
    """Showers that drift with the wind, over about a third of the picture."""

    def __init__(self, rng: np.random.Generator, reach_m: float, wind_from_deg: float) -> None:
        self.showers = Field.patches(rng, reach_m / 2)
        self.velocity_mps = -rng.uniform(4, 15) * unit(wind_from_deg)
        self.strength = 10 ** (rng.uniform(8, 20) / 10)

    def power(self, east_m: np.ndarray, north_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """Over the noise. The places and the times broadcast."""
        drift = (self.velocity_mps * time_s).astype(np.complex64)
        return self.strength * np.square(
            np.maximum(self.showers.at(east_m - drift.real, north_m - drift.imag) - 0.4, 0)
        )
