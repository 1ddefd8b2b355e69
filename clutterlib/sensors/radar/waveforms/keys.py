"""The sections of a site file that describe what a radar transmits. docs/waveforms.md has each key."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from clutterlib.sensors.recording import MAX_CELLS
from clutterlib.storage.yaml_files import Section

FEWEST_PULSE_SAMPLES = 2
MOST_REPLICA_SAMPLES = 2**14
MOST_INTERVALS = 1024

AdcRate = Annotated[float, Field(ge=1e3, le=1e11)]  # Hz
SampleForm = Literal["iq", "random_phase", "amplitude", "power", "db"]
REAL_FORMS = ("amplitude", "power", "db")


class LinearSweep(Section):
    bandwidth: float = Field(ge=1e4, le=1e11)  # Hz
    duration_s: PositiveFloat
    direction: Literal["up", "down"] = "up"
    sample_rate: AdcRate

    @property
    def length(self) -> int:
        """In samples."""
        return round(self.duration_s * self.sample_rate)

    @property
    def hz_per_s(self) -> float:
        return self.bandwidth / self.duration_s * (1 if self.direction == "up" else -1)

    @model_validator(mode="after")
    def _has_a_length(self) -> "LinearSweep":
        if not FEWEST_PULSE_SAMPLES <= (samples := self.duration_s * self.sample_rate) <= MAX_CELLS:
            raise ValueError(
                f"duration_s × sample_rate is {samples:g} samples, and must be {FEWEST_PULSE_SAMPLES} to "
                f"{MAX_CELLS:,}; give seconds and Hz"
            )
        return self


class Chirp(LinearSweep):
    @model_validator(mode="after")
    def _is_sampled_fast_enough(self) -> "Chirp":
        if self.bandwidth > self.sample_rate:
            raise ValueError("sample_rate is under the bandwidth; if the samples are a beat signal, use fmcw")
        return self

    @property
    def waveform(self) -> np.ndarray:
        """At baseband, complex (samples,)."""
        time_s = np.arange(self.length) / self.sample_rate - self.duration_s / 2
        return np.exp(1j * np.pi * self.hz_per_s * time_s**2)


class Fmcw(LinearSweep):
    beat: Literal["positive", "negative"] | None = None  # the sign of an echo's frequency in complex samples


class Replica(Section):
    """A file is read when the site file is, and its samples take its place."""

    sample_rate: AdcRate
    file: str | None = Field(default=None, pattern=r"^[^/\\]+$")  # beside the site file
    i: tuple[float, ...] = Field(default=(), max_length=MOST_REPLICA_SAMPLES)
    q: tuple[float, ...] = Field(default=(), max_length=MOST_REPLICA_SAMPLES)

    @model_validator(mode="after")
    def _is_one_waveform(self) -> "Replica":
        if self.file and self.i:
            raise ValueError("give file, or i and q, not both")
        if len(self.q) not in (0, len(self.i)):
            raise ValueError("i and q must be equally long")
        if self.i and np.count_nonzero(self.waveform) < FEWEST_PULSE_SAMPLES:
            raise ValueError(f"it needs {FEWEST_PULSE_SAMPLES} samples that are not zero")
        return self

    @property
    def waveform(self) -> np.ndarray:
        """At baseband, complex (samples,), without zeros at its end."""
        return np.asarray(np.trim_zeros(np.array(self.i) + 1j * np.array(self.q or 0.0), "b"))
