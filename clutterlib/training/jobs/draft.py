"""A job's keys as they were given, the changes made to them, and the checks that turn them into a `Job`."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from clutterlib.detectors.bundle import (
    Bundle,
    as_begun,
    bundle_version,
    load_bundle,
    retired_bundles,
    shipped_names,
)
from clutterlib.errors import UsageError
from clutterlib.plugins import DetectorChoice
from clutterlib.storage.yaml_files import complaint_about
from clutterlib.training.jobs.defaults import DEFAULTS, Defaults
from clutterlib.training.jobs.job import Data, Job
from clutterlib.training.labelled_data import examples_kind, tested_on
from clutterlib.training.splits import SPLITS

NAMED = ("detector", "features", "split")  # sections that may be given by their name alone
_SHORT_FORMS = dict.fromkeys(NAMED, "name") | {"sonar": "preset"}  # the key that such a single word stands for


@dataclass(frozen=True)
class Draft:
    """A job before its defaults are filled in, so that options and searches can still change its keys.

    Example:
        >>> Draft("my job", {"detector": "svm"}).changed({"training.max_windows": 500}).job().training.max_windows
        500
    """

    origin: str  # names it in messages
    fields: dict[str, Any]  # the keys that were given; paths count from the working folder
    inherits_features: bool = False  # they were chosen before the detector was, which may take none

    def changed(self, changes: Mapping[str, Any], origin: str | None = None) -> "Draft":
        """A copy with these dotted keys set. A section is merged unless it has a name, and None restores a default."""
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
                if parent in _SHORT_FORMS and isinstance(section.get(parent), str):
                    section[parent] = {_SHORT_FORMS[parent]: section[parent]}
                elif parent in NAMED and parent not in section:
                    default = Draft(self.origin, fields).job().model_dump(mode="json")[parent]
                    section[parent] = default or {"name": Defaults.network_features}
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
        """The job with all its defaults. A wrong key or value raises a `UsageError` that names it."""
        fields = {key: value for key, value in self.fields.items() if value is not None}
        if isinstance(fields.get("split"), str):
            fields["split"] = {"name": fields["split"]}
        retired_model = fields.pop("retired_model", None)
        given = fields
        if isinstance(fields.get("model"), str):
            model = self._model(fields, retired_model and str(retired_model))
            fields = _starting_from(model, fields)
            if model.sha256 != starting_model(fields["model"]).sha256:
                fields["retired_model"] = model.sha256
        if self._validated(fields).data.empty:
            fields = {"object": {}} | fields
        job = self._validated(fields)
        defaults = DEFAULTS[examples_kind(job)]
        if tested_on(job) == "marks":
            fields = _merged(_merged(fields, defaults.of_marks()), given)
        if fields.get("seabed", {}).get("train_pairs", 0) is None:  # a written job's null stands for the default
            fields["seabed"] = {key: value for key, value in fields["seabed"].items() if key != "train_pairs"}
        job = self._validated(_merged(defaults.of_job(job), fields))
        if fault := defaults.fault(job):
            raise UsageError(f"{self.origin}: {fault}")
        if job.split.name not in SPLITS[source := tested_on(job)]:
            raise UsageError(f"split: {job.split.name} doesn't suit {source}. Choose from {', '.join(SPLITS[source])}.")
        features = defaults.features(job)
        if job.features and not features and not self.inherits_features:
            raise UsageError(f"{self.origin}: features: {job.detector.name} takes none here. Leave them out.")
        return job.model_copy(update={"features": features})

    def inputs(self) -> Job:
        """A job of its `data` alone, which is enough to open the recordings and see what kind they are."""
        return self._validated({"data": self.fields.get("data") or {}})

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


def default_job(data: Data, kind: str, *, trains: bool) -> Draft:
    """The job of a command that was given none. Training fine-tunes the shipped model of the data's kind, if any."""
    if kind == "sweeps":
        raise not_for_sweeps("--data")
    fields = DEFAULTS[kind].without_job()
    if (
        trains and kind != "object" and any("+" in pol for pol in data.pols)
    ):  # the shipped model has no channel for a second polarisation
        fields |= {"simulation": {"targets": 8}, "training": {"keep": "best", "max_windows": 30_000}}
    elif trains and data.paths and kind in shipped_names():
        fields["model"] = kind
    return Draft("the job", fields)


def not_for_sweeps(name: str) -> UsageError:
    return UsageError(
        f"{name}: a rotating radar's sweeps are neither trained on nor evaluated here. "
        "Scan them with `clutter scan`, whose `sweeps` model takes its thresholds from their own clutter."
    )


def _starting_from(model: Bundle, fields: dict[str, Any]) -> dict[str, Any]:
    manifest = model.manifest.model_dump(mode="json")
    design = {key: manifest[key] for key in ("detector", "features")}
    kind = "object" if manifest["job"].get("object") else manifest["kind"]
    return _merged(DEFAULTS[kind].of_model(manifest), design | fields)


def starting_model(model: str, retired_model: str | None = None) -> Bundle:
    """The bundle that a job starts from. Each version of it is read once, as a search asks for it in every trial."""
    return _cached_bundle(model, retired_model, bundle_version(model))


@cache
def _cached_bundle(model: str, retired_model: str | None, manifest: bytes | None) -> Bundle:
    bundle = load_bundle(model)
    if bundle.manifest.kind == "sweeps":
        raise not_for_sweeps(model)
    if bundle.manifest.kind == "sonar" and not bundle.manifest.records:
        raise UsageError(
            f"{model}: this model is for any band, and is neither trained further nor compared here. Leave it out: "
            "--empty or --labels then gives a detector for your own object."
        )
    if retired_model and model in shipped_names():
        bundle = as_begun(bundle, retired_model)
        if bundle.sha256 != retired_model:
            raise UsageError(f"retired_model: no release's `{model}` has the hash {retired_model}. Leave the key out.")
    return bundle


def _merged(under: Any, over: Any) -> Any:
    """`over` laid on `under`, section by section. A section that has a name or a preset replaces the other whole."""
    if not (isinstance(under, dict) and isinstance(over, dict)) or "name" in over or "preset" in over:
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
