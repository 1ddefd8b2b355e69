"""What a job may say. docs/reference/jobs.md explains each key."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from clutterlib.plugins import DetectorChoice, FeaturesChoice
from clutterlib.readers import pondex
from clutterlib.scanning.settings import PFA_LIMITS
from clutterlib.sensors.recording import POLARISATIONS
from clutterlib.sensors.site import Carrier, EitherCarrier, Prf, SampleRate
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import WindowSpec
from clutterlib.simulate.radar.clips import Mix
from clutterlib.simulate.sonar.setup import Case, Level, Setup, Span
from clutterlib.storage.locations import without_credentials
from clutterlib.storage.yaml_files import Section
from clutterlib.training.identity import added_defaults
from clutterlib.training.splits import Split
from clutterlib.units import IPIX_CARRIER_HZ

MOST_RUNS = 10_000  # trials of a search, or runs of an evaluation
MOST_EPOCHS = 10_000

Pfa = Annotated[float, Field(ge=PFA_LIMITS[0], le=PFA_LIMITS[1])]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


def are_polarisations(pol: str) -> bool:
    return set(pol.upper().split("+")) <= set(POLARISATIONS)


class Data(Section):
    """The recordings or the table, and what their files may not say themselves."""

    paths: Annotated[tuple[str, ...], OneOrMore] = ()
    empty: Annotated[tuple[str, ...], OneOrMore] = ()  # a sonar's recordings without the object that the others hold
    labels: str | None = None
    pols: Annotated[tuple[str, ...], OneOrMore] = ()  # none: each that a file has
    radar: str | None = None
    prf: Prf | None = None
    carrier: EitherCarrier | None = None
    sample_rate: SampleRate | None = None
    pulse: str | None = None
    variable: str | dict[str, str] | None = None  # for every recording, or by recording

    @field_validator("pols")
    @classmethod
    def _known(cls, pols: tuple[str, ...]) -> tuple[str, ...]:
        """A radar's polarisations may be in any case. A sonar names its own channels."""
        return tuple(dict.fromkeys(pol.upper() if are_polarisations(pol) else pol for pol in pols))


class SimulatedRadar(Section):
    """A radar whose seas are simulated. `weight` is its share of them, relative to the other radars."""

    prf: Prf = 1000.0
    carrier: Carrier = IPIX_CARRIER_HZ
    weight: PositiveFloat = 1.0


class Simulation(Section):
    """A radar job's simulated seas and targets.

    No two sets of seas share a seed. A job with recordings uses only the training seas, unless its labels are marks.
    """

    targets: int = Field(default=0, ge=0, le=64)  # added to each window of the recordings' clutter
    train_seas: NonNegativeInt = 0
    validation_seas: PositiveInt = 200
    calibration_seas: PositiveInt = 480
    test_seas: PositiveInt = 4_000
    hardest_share: float = Field(default=1 / 3, gt=0, le=1)
    radars: tuple[SimulatedRadar, ...] = ()  # none: the recordings', or else IPIX
    mix: Mix = Mix()
    echoes: int = Field(default=2_000, ge=0, le=10**5)  # of a job on an `object`, that its selector screens


class MeasuredObject(Section):
    """The records of a job on a user's own object. What is not given is taken from the pings."""

    band_hz: Span | None = None
    sample_rate: PositiveFloat | None = None  # at which `record_samples` are counted
    record_samples: PositiveInt | None = None

    @classmethod
    def of_records(cls, records: Records) -> "MeasuredObject":
        return cls(band_hz=records.band_hz, sample_rate=records.sample_rate, record_samples=records.samples)


class Seabed(Section):
    """A sonar job's simulated records. They come in pairs: a cylinder, and a negative."""

    seed: NonNegativeInt = 0
    cases: Annotated[tuple[Case, ...], OneOrMore, Field(min_length=1)] = (
        Case(negatives="tilted-rocks", tcr_db=(-5, 15), off_centre=True),
        Case(negatives="clutter", tcr_db=(-17, 5), off_centre=True),
    )
    level: Level = "unit"
    rotation_step_deg: float | None = Field(default=None, ge=0.01, le=90)  # None: drawn freely
    train_pairs: int | None = Field(default=None, ge=0, le=10**9)  # None: 30,000, or none beside recordings
    validation_pairs: int = Field(default=1_000, ge=16, le=10**7)  # of each case
    test_pairs: int = Field(default=1_980, ge=16, le=10**7)  # of each case
    calibration_seabeds: PositiveInt = 48

    @field_validator("cases")
    @classmethod
    def _distinct(cls, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        if len({case.name for case in cases}) < len(cases):
            raise ValueError("two are alike but for their weights")
        return cases


class Transfer(Section):
    """The sonar paper's procedure for a pond."""

    trials: int = Field(default=1_000, ge=1, le=MOST_RUNS)
    rotation_step_deg: float = Field(default=0.1, ge=0.05, le=45)
    cylinder: str = pondex.CYLINDER
    rocks: tuple[str, str] = pondex.ROCKS  # to train on, and to test on
    train_on_test_rock: bool = False  # as one sentence of the paper has it; it leaks


class ClassWeights(Section):
    """The weight of each class in the loss."""

    target: PositiveFloat = 1.0
    clutter: PositiveFloat = 1.0


class Training(Section):
    """How a detector is fitted. All but `max_windows` apply to networks alone."""

    epochs: int = Field(default=10, ge=0, le=MOST_EPOCHS)
    batch_size: int = Field(default=128, ge=2)  # windows, over all workers
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    decay: float | None = Field(default=None, gt=0, le=1)  # of the rate, each epoch; else a line to zero
    weight_decay: float = Field(default=0.05, ge=0)
    class_weights: ClassWeights = ClassWeights()
    distillation: float = Field(default=0, ge=0)  # its weight; 0 trains on the labels of simulated examples
    freeze_norm: bool = False
    keep: Literal["last", "best"] = "last"
    max_windows: int | None = Field(default=None, ge=16)  # of each kind, in an epoch


class Compute(Section):
    """Where a job runs. It may change between a stop and its resumption."""

    workers: PositiveInt = 1
    gpu: bool = False
    threads: PositiveInt = 1  # CPUs for each worker
    mixed_precision: bool | None = None  # by default, on a GPU
    concurrent: PositiveInt | None = None  # trials or runs; by default, as many as fit
    max_failures: NonNegativeInt = 3


class Search(Section):
    """What `clutter tune` varies, and how Ray Tune chooses and stops the trials."""

    space: dict[str, Any] = Field(default_factory=dict)
    trials: int = Field(default=8, ge=1, le=MOST_RUNS)
    metric: Literal["auc", "pd"] = "auc"
    searcher: Literal["random", "optuna"] = "random"
    scheduler: Literal["asha", "median", "none"] = "asha"
    grace_epochs: PositiveInt = 1
    reduction: int = Field(default=2, ge=2)


class Evaluation(Section):
    """What `clutter evaluate` compares."""

    detectors: Annotated[tuple[Any, ...], OneOrMore] = ()
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    each: Annotated[tuple[Literal["recording", "pol"], ...], OneOrMore] = ()
    pfas: Annotated[tuple[Pfa, ...], OneOrMore] = ()  # none: 1e-2 and the job's
    splits: Annotated[tuple[str, ...], OneOrMore] = ()  # beside the job's own
    seeds: int = Field(default=1, ge=1, le=100)
    null_test: bool = False


class Job(Section):
    """A job with every default filled in. `Draft.job` makes one."""

    format_version: Literal[1] = 1
    seed: int = Field(default=0, ge=0, lt=2**62)
    pfa: Pfa = 1e-3
    data: Data = Data()
    split: Split = Split()
    model: str | None = None  # to start from
    retired_model: str | None = None  # the hash of the earlier release's bundle that a shipped `model` stands for
    window: WindowSpec = WindowSpec()
    detector: DetectorChoice = DetectorChoice(name="repvgg-small")
    features: FeaturesChoice | None = None
    simulation: Simulation = Simulation()
    sonar: Setup | None = None  # makes it a sonar job
    object: MeasuredObject | None = None  # makes it a sonar job that learns a measured object, and needs no `sonar`
    seabed: Seabed = Seabed()
    transfer: Transfer | None = None
    training: Training = Training()
    compute: Compute = Compute()
    search: Search = Search()
    evaluate: Evaluation = Evaluation()

    @property
    def pfas(self) -> list[float]:
        """The rates that an evaluation reports at, the highest first."""
        return sorted(set(self.evaluate.pfas or (1e-2, self.pfa)), reverse=True)

    @property
    def main_pfa(self) -> float:
        """The rate of an evaluation's summary."""
        return self.pfa if self.pfa in self.pfas else self.pfas[-1]

    @property
    def trains_on_simulation(self) -> bool:
        return bool(self.seabed.train_pairs if self.sonar else self.simulation.train_seas)

    def identity(self, keys: Iterable[str]) -> dict[str, Any]:
        """These keys, in the form that a stored run is recognised by."""
        return self.model_dump(mode="json", include=set(keys), exclude=added_defaults(self))

    def as_trained(self) -> dict[str, Any]:
        """The keys that `clutter train` reads. They are stored in bundles, which are shared."""
        unused = {"search", "evaluate"} | (set() if self.sonar else {"sonar", "seabed", "transfer"})
        unused |= {key for key in ("retired_model", "object") if not getattr(self, key)}
        return dict(json.loads(without_credentials(self.model_dump_json(exclude=unused))))
