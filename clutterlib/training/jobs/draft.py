"""A job's keys as they were given, the changes made to them, and the checks that turn them into a `Job`."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from clutterlib.detectors.bundle import (
    MANIFEST,
    Bundle,
    as_begun,
    bundle_folder,
    load_bundle,
    retired_bundles,
    shipped_names,
)
from clutterlib.detectors.interface import Learner, Network, Statistic
from clutterlib.errors import UsageError
from clutterlib.plugins import DetectorChoice, FeaturesChoice
from clutterlib.sensors.windows import WindowSpec
from clutterlib.storage.yaml_files import complaint_about
from clutterlib.training.jobs.job import Data, Job
from clutterlib.training.labelled_data import table_of, tested_on
from clutterlib.training.splits import SPLITS

DEFAULT_FEATURES = {"radar": ("velocity", "velocity"), "sonar": ("band-cwt", "spectrum")}  # a network's, a learner's
DEFAULT_PAIRS, FINE_TUNING_PAIRS = 30_000, 5_000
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
    inherits_features: bool = False  # they were chosen before the detector was, which may take none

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
                elif parent == "sonar" and isinstance(section.get(parent), str):
                    section[parent] = {"preset": section[parent]}
                elif parent in NAMED and parent not in section:
                    default = Draft(self.origin, fields).job().model_dump(mode="json")[parent]
                    section[parent] = default or {"name": DEFAULT_FEATURES["radar"][0]}
                section = section.setdefault(parent, {})
                if not isinstance(section, dict):
                    raise UsageError(
                        f"{origin or self.origin}: {key} can't be set, as {parent} has no keys. Correct it."
                    )
            if value is None and "." not in key:
                section.pop(last, None)
            else:
                section[last] = value if last in NAMED else _merged(section.get(last), value)
        inherits_features = "features" not in changes and ("detector" in changes or self.inherits_features)
        return Draft(origin or self.origin, fields, inherits_features)

    def job(self) -> Job:
        fields = {key: value for key, value in self.fields.items() if value is not None}
        if isinstance(fields.get("split"), str):
            fields["split"] = {"name": fields["split"]}
        retired_model = fields.pop("retired_model", None)
        if isinstance(fields.get("model"), str):
            model = self._model(fields, retired_model and str(retired_model))
            fields = _starting_from(model, fields)
            if model.sha256 != starting_model(fields["model"]).sha256:
                fields["retired_model"] = model.sha256
        job = self._validated(fields)
        if job.transfer and not job.sonar:
            raise UsageError(f"{self.origin}: transfer: it needs a `sonar`. Add one, such as `sonar: pond`.")
        if job.sonar and job.simulation.train_seas:
            raise UsageError(f"{self.origin}: simulation.train_seas: it is a radar's. Set seabed.train_pairs instead.")
        if job.seabed.train_pairs and not job.sonar:
            raise UsageError(f"{self.origin}: seabed: it needs a `sonar`. Add one, such as `sonar: sea`.")
        source = tested_on(job)
        defaults = _defaults_for(job, source)
        if job.seabed.train_pairs is None:
            fields["seabed"] = {key: value for key, value in fields.get("seabed", {}).items() if key != "train_pairs"}
        if (job := self._validated(_merged(defaults, fields))).split.name not in SPLITS[source]:
            raise UsageError(f"split: {job.split.name} doesn't suit {source}. Choose from {', '.join(SPLITS[source])}.")
        if job.sonar and (job.window.length_s, job.window.hop_s) != (job.sonar.records.duration_s,) * 2:
            if "window" in self.fields:
                raise UsageError(f"{self.origin}: window: a sonar's is one record. Set sonar.record_samples instead.")
            job = job.model_copy(update={"window": WindowSpec(**defaults["window"])})
        features = None if source == "table" else _features_for(job)
        if job.features and not features and not self.inherits_features:
            raise UsageError(f"{self.origin}: features: {job.detector.name} takes none here. Leave them out.")
        return job.model_copy(update={"features": features})

    def _model(self, fields: dict[str, Any], retired_model: str | None) -> Bundle:
        """A job that spells out the detector and features of an earlier release's model means that model."""

        def fits(model: Bundle) -> bool:
            job = self._validated(_starting_from(model, fields))
            return (job.detector, job.features) == (model.manifest.detector, model.manifest.features)

        model = starting_model(fields["model"], retired_model)
        if retired_model or not fields.keys() & {"detector", "features"} or fits(model):
            return model
        return next(filter(fits, reversed(retired_bundles(fields["model"]))), model)

    def _validated(self, fields: dict[str, Any]) -> Job:
        try:
            return Job.model_validate(fields)
        except ValidationError as error:
            raise UsageError(f"{self.origin}: {complaint_about(Job, error)}. Correct the job or --set.") from error


def job_for(data: Data, kind: str, *, trains: bool) -> Draft:
    """What stands in for a job that was not given. Training fine-tunes the shipped model of the data's kind."""
    fields: dict[str, Any] = {"sonar": {}} if kind == "sonar" else {}
    if trains and any("+" in pol for pol in data.pols):  # the shipped model has no channel for a second polarisation
        fields |= {"simulation": {"targets": 8}, "training": {"keep": "best", "max_windows": 30_000}}
    elif trains and data.paths and kind != "table":
        fields["model"] = kind
    return Draft("the job", fields)


def _starting_from(model: Bundle, fields: dict[str, Any]) -> dict[str, Any]:
    design = model.manifest.model_dump(mode="json")
    fields = {key: design[key] for key in ("detector", "features")} | fields
    defaults: dict[str, Any] = FINE_TUNING | {"window": design["window"]}
    if mix := design["job"].get("simulation", {}).get("mix"):
        defaults = _merged(defaults, {"simulation": {"mix": mix}})
    if design["kind"] == "sonar":
        seabed = {"cases": design["job"]["seabed"]["cases"], "train_pairs": FINE_TUNING_PAIRS}
        defaults = _merged(defaults, {"simulation": {"train_seas": 0}})
        defaults |= {"sonar": design["job"]["sonar"], "seabed": seabed}
    return _merged(defaults, fields)


def _defaults_for(job: Job, source: str) -> dict[str, Any]:
    """Those that depend on what it trains on."""
    if source == "table":
        return {"detector": "logistic", "split": {"name": "blocks" if table_of(job.data).is_test is None else "given"}}
    if not job.sonar:
        return {}
    record_s = job.sonar.records.duration_s
    return {
        "detector": "highlight-net",
        "window": {"length_s": record_s, "hop_s": record_s},
        "split": {"name": SPLITS[source][0]},
        "seabed": {"train_pairs": 0 if job.data.paths else DEFAULT_PAIRS},
    }


def _features_for(job: Job) -> FeaturesChoice | None:
    """A statistic measures a radar's windows itself. At a sonar, one that learns takes features as a network does."""
    plugin, kind = job.detector.create(), "sonar" if job.sonar else "radar"
    is_statistic = isinstance(plugin, Statistic) and not (job.sonar and isinstance(plugin, Learner))
    if is_statistic or not isinstance(plugin, Network | Learner):
        return None
    default = DEFAULT_FEATURES[kind][not isinstance(plugin, Network)]
    return job.features or FeaturesChoice(name=getattr(plugin, "features", default))


def starting_model(model: str, retired_model: str | None = None) -> Bundle:
    """Read once for each version of it: a search or an evaluation asks for it again and again."""
    manifest = bundle_folder(model) / MANIFEST
    return _cached_bundle(model, retired_model, manifest.read_bytes() if manifest.is_file() else None)


@cache
def _cached_bundle(model: str, retired_model: str | None, manifest: bytes | None) -> Bundle:
    bundle = load_bundle(model)
    if retired_model and model in shipped_names():
        bundle = as_begun(bundle, retired_model)
        if bundle.sha256 != retired_model:
            raise UsageError(f"retired_model: no release's `{model}` has the hash {retired_model}. Leave the key out.")
    return bundle


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)) or "name" in over or "preset" in over:
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
