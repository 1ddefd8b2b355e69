"""A job's keys as they were given, the changes made to them, and the checks that turn them into a `Job`."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from clutterlib.detectors.bundle import MANIFEST, Bundle, load_bundle
from clutterlib.detectors.interface import Network
from clutterlib.documents import complaint_about
from clutterlib.errors import UsageError
from clutterlib.places import locate
from clutterlib.plugins import DetectorChoice, FeaturesChoice
from clutterlib.training.job import Job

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


@dataclass(frozen=True)
class Draft:
    """`origin` names it in messages. Paths in `fields` count from the working folder."""

    origin: str
    fields: dict[str, Any]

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
                    default = Draft(self.origin, fields).job().model_dump(mode="json")[parent]
                    section[parent] = default or {"name": DEFAULT_FEATURES}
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
            raise UsageError(f"{self.origin}: {complaint_about(Job, error)}. Correct the job or --set.") from error
        plugin = job.detector.create()
        if not isinstance(plugin, Network):
            return job.model_copy(update={"features": None})
        default = FeaturesChoice(name=getattr(plugin, "features", DEFAULT_FEATURES))
        return job.model_copy(update={"features": job.features or default})


def starting_model(model: str) -> Bundle:
    """Read once for each version of it: a search or an evaluation asks for it again and again."""
    manifest = locate(model) / MANIFEST
    return _cached_bundle(model, manifest.read_bytes() if manifest.is_file() else None)


@cache
def _cached_bundle(model: str, manifest: bytes | None) -> Bundle:
    return load_bundle(model)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)) or "name" in over:
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
