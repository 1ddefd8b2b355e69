"""A job as it was written, the changes made to it, and the checks that turn it into a `Job`."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from clutterlib.detectors.bundle import MANIFEST, Bundle, load_bundle, shipped_names
from clutterlib.detectors.interface import Network
from clutterlib.errors import MissingFileError, UsageError, first_complaint, nearest
from clutterlib.plugins import DetectorChoice, FeaturesChoice
from clutterlib.training.job import Job, SimulatedRadar

LARGEST_BYTES = 2**20
DEFAULT_FEATURES = "velocity"
NAMED = ("detector", "features", "split")  # sections that may be given by their name alone
# The defaults of a job that starts from a `model`. Simulated seas keep it from forgetting other seas.
FINE_TUNING = {
    "simulation": {"targets": 8, "train_seas": 600},
    "training": {
        "epochs": 4,
        "learning_rate": 5e-4,
        "class_weights": {"target": 1, "clutter": 3},
        "freeze_norm": True,
        "keep": "best",
        "max_windows": 30_000,
    },
}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:  # YAML itself would keep the last without a word
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(subject: str, text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UsageError(f"{subject}: not valid YAML ({' '.join(str(error).split())}). Correct it.") from error


def parse_setting(setting: str) -> tuple[str, Any]:
    """The key and value of `--set training.epochs=1`."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise UsageError(f"--set {setting}: it has no value. Write it as key=value, such as training.epochs=1.")
    return key.strip(), _parse(f"--set {setting}", value)


@dataclass(frozen=True)
class Draft:
    """`origin` names it in messages. Paths in `fields` count from the working folder."""

    origin: str
    fields: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Draft":
        """Paths in a job's file count from that file."""
        if not path.is_file():
            raise MissingFileError(f"{path}: no such job file. Check the path.")
        fields = _parse(str(path), path.read_bytes()) if path.stat().st_size <= LARGEST_BYTES else None
        if not isinstance(fields, dict):
            raise UsageError(f"{path}: not a job, which is YAML keys in under 1 MB. Start from a file in jobs/.")

        def placed(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(placed, given))
            return str(path.parent / Path(given).expanduser()) if isinstance(given, str) else given

        def placed_model(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(placed_model, given))
            if isinstance(given, dict):
                return given | {
                    key: placed_model(given[key]) for key in ("model", "detectors", "grid", "space") if key in given
                }
            is_folder = isinstance(given, str) and ("/" in given or (path.parent / given / MANIFEST).exists())
            return placed(given) if is_folder and given not in shipped_names() else given

        if isinstance(data := fields.get("data"), dict):
            data |= {key: placed(data[key]) for key in ("paths", "labels") if key in data}
        fields |= {key: placed_model(fields[key]) for key in ("model", "evaluate", "search") if key in fields}
        return cls(str(path), fields)

    def changed(self, changes: Mapping[str, Any], origin: str | None = None) -> "Draft":
        """Keys are dotted. A section is merged, unless it has a name; None restores a default."""
        fields = copy.deepcopy(self.fields)
        if changes.keys() & {"detector", "features"}:  # the old model's weights would not fit
            fields.pop("model", None)
        with suppress(ValidationError):  # which `job` reports
            if hasattr(DetectorChoice.model_validate(changes.get("detector")).create(), "features"):
                fields.pop("features", None)  # chosen for another network, where this one has its own
        if changes.get("model"):
            fields = {key: value for key, value in fields.items() if key not in ("detector", "features")}
        for key, value in changes.items():
            *parents, last = str(key).split(".")
            section = fields
            for parent in parents:
                if parent in NAMED and isinstance(section.get(parent), str):
                    section[parent] = {"name": section[parent]}
                elif parent in NAMED and parent not in section:
                    section[parent] = Draft(self.origin, fields).job().model_dump(mode="json")[parent] or {
                        "name": DEFAULT_FEATURES
                    }
                section = section.setdefault(parent, {})
                if not isinstance(section, dict):
                    raise UsageError(
                        f"{origin or self.origin}: {key} can't be set, as {parent} has no keys. Correct it."
                    )
            if value is None and "." not in key:
                section.pop(last, None)
            else:
                section[last] = value if last in NAMED else _merged(section.get(last), value)
        return Draft(origin or self.origin, fields)

    def job(self) -> Job:
        fields = {key: value for key, value in self.fields.items() if value is not None}
        if isinstance(fields.get("split"), str):
            fields["split"] = {"name": fields["split"]}
        if isinstance(fields.get("model"), str):
            design = starting_model(fields["model"]).manifest.model_dump(mode="json")
            fields = {key: design[key] for key in ("detector", "features")} | fields
            fields = _merged(FINE_TUNING | {"window": design["window"]}, fields)
        try:
            job = Job.model_validate(fields)
        except ValidationError as error:
            raise UsageError(f"{self.origin}: {_complaint(error)}. Correct the job or --set.") from error
        plugin = job.detector.create()
        if not isinstance(plugin, Network):
            return job.model_copy(update={"features": None})
        default = FeaturesChoice(name=getattr(plugin, "features", DEFAULT_FEATURES))
        return job.model_copy(update={"features": job.features or default})


def job_file(job: Job) -> bytes:
    """The job in full, with paths that hold wherever the file is put."""
    fields = job.as_trained()
    data = fields["data"]
    data["paths"] = [str(Path(path).absolute()) for path in data["paths"]]
    data["labels"] = data["labels"] and str(Path(data["labels"]).resolve())
    if job.model and job.model not in shipped_names():
        fields["model"] = str(Path(job.model).resolve())
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100).encode()


def starting_model(model: str) -> Bundle:
    """Read once for each version of it: a search or an evaluation asks for it again and again."""
    manifest = Path(model) / MANIFEST
    return _cached_bundle(model, manifest.read_bytes() if manifest.is_file() else None)


@cache
def _cached_bundle(model: str, manifest: bytes | None) -> Bundle:
    return load_bundle(model)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)) or "name" in over:
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its value; a section comes after its own keys."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        yield f"{prefix}{key}", value


def _complaint(error: ValidationError) -> str:
    complaint = first_complaint(error)
    if not complaint.endswith("unknown key"):
        return f"{complaint}, not {error.errors()[0]['input']!r}" if "Input should" in complaint else complaint
    *parents, last = (str(part) for part in error.errors()[0]["loc"] if not str(part).isdigit())
    blank = Job().model_dump()
    blank["simulation"]["radars"] = SimulatedRadar().model_dump()
    keys = [key.split(".") for key, _ in flattened(blank)]
    # Its own section comes first, so that it wins a tie.
    ends = {key[-1]: key for key in keys if key[:-1] == parents}
    ends |= {key[-1]: key for key in keys if key[-1] not in ends and (key[-1] == last or not parents)}
    return f"{complaint}; the nearest is {'.'.join(ends[nearest(last, ends)])}" if ends else complaint
