"""Labelled records in pairs: a cylinder in clutter, and a negative of the same energy."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from clutterlib.simulate.sonar.echoes import Echoes, energy_of
from clutterlib.simulate.sonar.setup import OneOrBoth, Rising, Setup, Shapes
from clutterlib.storage.yaml_files import Section

Tcr = Annotated[int, Field(ge=-60, le=60)]
Level = Literal["unit", "physical"]  # whether the clutter's mean bin power is 1, or the echo is as physics gives it


class Case(Section):
    """One kind of pair. The negative of `paper` is the sum of two clutter signals, and that of `clutter` is one."""

    negatives: Literal["paper", "clutter", "rocks", "tilted-rocks"] = "paper"
    tcr_db: Annotated[tuple[Tcr, Tcr], OneOrBoth, Rising] = (-5, 5)
    k_shape: Shapes | None = None  # by default, the setup's
    off_centre: bool = False  # anywhere in the middle half of a record that is cut from a longer ping
    weight: PositiveFloat = 1.0

    @property
    def name(self) -> str:
        shape = ", K {:g} to {:g}".format(*self.k_shape) if self.k_shape else ""
        return "{}, {} to {} dB".format(self.negatives, *self.tcr_db) + shape + ", off centre" * self.off_centre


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
