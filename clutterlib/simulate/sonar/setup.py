"""A sonar, its geometry, the object that it looks for, and the cases to train on. See docs/sonar-objects.md."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from clutterlib.sensors.sonar.records import Records
from clutterlib.storage.yaml_files import Section

FEWEST_BINS = 64  # in a record, for a network to find a cylinder's highlights in it

PRESETS: dict[str, dict[str, Any]] = {
    "sea": {},
    "pond": {
        "sample_rate": 100_000,
        "sweep_hz": (1_000, 30_000),
        "band_hz": (5_000, 27_500),
        "pulse_s": 0.006,
        "record_samples": 2000,
        "depth_m": 14,
        "height_m": 3.8,
        "range_m": 10,
        "length_m": 0.61,
        "radius_m": 0.1525,
        "rock_size_m": (0.2, 0.8),
        "jitter_s": 0.002,
    },
}


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"it must run from low to high, not from {span[0]:g} to {span[1]:g}")
    return span


# One number stands for both ends.
OneOrBoth = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else (given, given))
Rising = AfterValidator(_rising)
Span = Annotated[tuple[PositiveFloat, PositiveFloat], OneOrBoth, Rising]
Coefficient = Annotated[float, Field(ge=-1, le=1)]
Shape = Annotated[float, Field(ge=0.05, le=1e6)]
Shapes = Annotated[tuple[Shape, Shape], OneOrBoth, Rising]


class Setup(Section):
    """The defaults are the sea scene of the sonar paper."""

    preset: Literal["sea", "pond"] = "sea"
    sample_rate: float = Field(default=40_000.0, ge=100, le=1e8)
    sweep_hz: Span = (6_000.0, 20_000.0)
    band_hz: Span = (6_000.0, 20_000.0)  # that the detector looks at; by default, the sweep
    pulse_s: PositiveFloat = 0.01
    record_samples: int = 1501
    sound_speed: float = Field(default=1500.0, ge=300, le=2000)
    depth_m: PositiveFloat = 100.0
    height_m: PositiveFloat = 90.0  # of the sonar, over the seabed
    range_m: Span = (500.0, 800.0)  # horizontal
    length_m: PositiveFloat = 20.0
    radius_m: PositiveFloat = 1.0
    reflection: Annotated[tuple[Coefficient, Coefficient], OneOrBoth] = (0.6, 0.6)  # weights of paths 2 and 3
    k_shape: Shapes = (1.0, 1.0)
    rock_size_m: Span = (2.0, 20.0)
    jitter_s: NonNegativeFloat = 0.004  # of an echo, about the middle of its record

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"preset": given, **PRESETS.get(given, {})} if isinstance(given, str) else given
        follows = {"band_hz": given["sweep_hz"]} if "sweep_hz" in given else {}
        return PRESETS.get(str(given.get("preset")), {}) | follows | given

    @model_validator(mode="after")
    def _can_exist(self) -> "Setup":
        record_m = self.record_samples / self.sample_rate * self.sound_speed / 2
        low, high = self.sweep_hz
        faults = {
            f"height_m is {self.height_m:g}, which is above the surface at depth_m {self.depth_m:g}": (
                self.height_m > self.depth_m
            ),
            f"radius_m is {self.radius_m:g}, so the cylinder reaches the sonar's height_m of {self.height_m:g}": (
                2 * self.radius_m >= self.height_m
            ),
            f"range_m starts at {self.range_m[0]:g}, within a cylinder whose length_m is {self.length_m:g}": (
                self.range_m[0] <= self.length_m / 2 + self.radius_m
            ),
            f"range_m starts at {self.range_m[0]:g}, within a rock whose rock_size_m is {self.rock_size_m[1]:g}": (
                self.range_m[0] <= self.rock_size_m[1] / 2
            ),
            f"sweep_hz must rise to at most half the sample_rate of {self.sample_rate:g}, not from {low:g} "
            f"to {high:g}": not low < high <= self.sample_rate / 2,
            f"band_hz, {self.band_hz[0]:g} to {self.band_hz[1]:g}, is not within sweep_hz, {low:g} to {high:g}": (
                self.band_hz[0] < low or self.band_hz[1] > high
            ),
            f"pulse_s is {self.pulse_s:g}, and must last from two samples up to record_samples": not (
                2 <= self.pulse_s * self.sample_rate <= self.record_samples
            ),
            f"length_m is {self.length_m:g} and radius_m {self.radius_m:g}, too large for the {record_m:.3g} m that "
            "record_samples spans": self.length_m + 2 * self.radius_m > record_m,
            f"rock_size_m reaches {self.rock_size_m[1]:g}, more than the {record_m:.3g} m that record_samples spans": (
                self.rock_size_m[1] > record_m
            ),
            f"jitter_s is {self.jitter_s:g}, over half of the record": (
                self.jitter_s * self.sample_rate > self.record_samples / 2
            ),
        }
        for fault in (fault for fault, holds in faults.items() if holds):
            raise ValueError(fault)
        if (bins := len(self.records.bins)) < FEWEST_BINS:
            raise ValueError(
                f"record_samples must give {FEWEST_BINS} or more bins in the band; {self.record_samples:,} give {bins}"
            )
        return self

    @property
    def shift_s(self) -> float:
        """The jitter, or less where an echo would leave its record."""
        longest_m = max(self.length_m + 2 * self.radius_m, self.rock_size_m[1])
        return min(self.jitter_s, self.records.duration_s / 2 - longest_m / self.sound_speed)

    @property
    def records(self) -> Records:
        return Records(self.sample_rate, self.record_samples, self.band_hz)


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
