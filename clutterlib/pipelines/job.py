"""Training jobs: YAML files, checked in full before Ray starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from clutterlib.detectors.repvgg import SIZES, RepVggSize
from clutterlib.errors import MissingFileError, UsageError, first_complaint
from clutterlib.features.scalogram import ScalogramSpec
from clutterlib.features.windows import WindowSpec
from clutterlib.recordings.recording import CARRIER_LIMITS_HZ, PRF_LIMITS_HZ
from clutterlib.simulate.clips import Mix
from clutterlib.units import IPIX_CARRIER_HZ


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SimulatedRadar(Section):
    prf: float = Field(default=1000.0, ge=PRF_LIMITS_HZ[0], le=PRF_LIMITS_HZ[1])
    carrier: float = Field(default=IPIX_CARRIER_HZ, ge=CARRIER_LIMITS_HZ[0], le=CARRIER_LIMITS_HZ[1])
    weight: PositiveFloat = 1.0


class Simulation(Section):
    """Three sets of seas that share no seed: to train on, to set the threshold, and to report on."""

    train_seas: PositiveInt = 32_000
    calibration_seas: PositiveInt = 480
    test_seas: PositiveInt = 4_000
    hardest_share: float = Field(default=1 / 3, gt=0, le=1)
    radars: tuple[SimulatedRadar, ...] = Field(default=(SimulatedRadar(),), min_length=1)
    mix: Mix = Mix()


class ClassWeights(Section):
    target: PositiveFloat = 1.0
    clutter: PositiveFloat = 1.0


class Training(Section):
    epochs: PositiveInt = 3
    batch_size: int = Field(default=256, ge=2)  # over all workers
    learning_rate: PositiveFloat = 1e-2
    weight_decay: float = Field(default=0.05, ge=0)
    class_weights: ClassWeights = ClassWeights()
    workers: PositiveInt = 1


class Job(Section):
    format_version: Literal[1] = 1
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    pfa: float = Field(default=1e-3, gt=0, le=0.5)
    window: WindowSpec = WindowSpec()
    features: ScalogramSpec = ScalogramSpec()
    network: RepVggSize = SIZES["small"]
    simulation: Simulation = Simulation()
    training: Training = Training()

    @field_validator("network", mode="before")
    @classmethod
    def _size_by_name(cls, network: Any) -> Any:
        if isinstance(network, str) and network not in SIZES:
            raise ValueError(f"no size is named {network!r}; there are {', '.join(SIZES)}")
        return SIZES[network] if isinstance(network, str) else network


def load_job(path: Path, overrides: Sequence[str] = ()) -> Job:
    """Reads a job, then applies `overrides` such as `training.epochs=1`."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such job file. Check the path.")
    try:
        fields = yaml.safe_load(path.read_bytes())
        if not isinstance(fields, dict):
            raise UsageError(f"{path}: not a job, as it holds no keys. Start from jobs/default-model.yaml.")
        for override in overrides:
            _apply(override, fields)
        return Job.model_validate(fields)
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not valid YAML ({' '.join(str(error).split())}). Correct it.") from error
    except ValidationError as error:
        raise UsageError(f"{path}: {first_complaint(error)}. Correct the job or --set.") from error


def _apply(override: str, fields: dict[str, Any]) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise UsageError(f"--set {override}: it has no value. Write it as key=value, such as training.epochs=1.")
    *parents, last = key.split(".")
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise UsageError(f"--set {override}: {parent} has no keys in this job. Set {parent} as a whole.")
    fields[last] = yaml.safe_load(value)
