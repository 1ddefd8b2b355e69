"""Reading and writing job files, and the settings that --set gives."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clutterlib.detectors.bundle import MANIFEST, shipped_names
from clutterlib.errors import UsageError
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.storage.locations import Place, is_uri, locate
from clutterlib.storage.yaml_files import dump_yaml, parse_yaml, read_keys
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.job import Job

DATA_LISTS = ("paths", "empty")  # the keys of `data` that name recordings
DATA_FILES = ("labels", "radar", "pulse")  # the keys of `data` that each name one small file
_LEAD_TO_MODELS = ("model", "evaluate", "detectors", "grid", "search", "space")


def parse_setting(setting: str) -> tuple[str, Any]:
    """The key and value of `--set training.epochs=1`."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise UsageError(f"--set {setting}: it has no value. Write it as key=value, such as training.epochs=1.")
    return key.strip(), parse_yaml(f"--set {setting}", value)


def settings_in(given: Mapping[str, Any] | Sequence[str] | None) -> list[tuple[str, Any]]:
    """The keys and values of a dictionary, or of texts as --set takes them."""
    if isinstance(given, Mapping):
        return list(as_plain(given).items())
    return [parse_setting(str(text)) for text in ([given] if isinstance(given, str) else given or ())]


def as_plain(value: Any) -> Any:
    """A Python caller's value, as a job's file would hold it."""
    if isinstance(value, Mapping):
        return {key: as_plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(as_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, os.PathLike) else value


def read_job(path: Place) -> Draft:
    """Reads a job's file. Relative paths in it count from the file's folder.

    Args:
        path: A YAML file, on a disk or in a bucket.

    Returns:
        Its keys, unchecked. `read_job(Path("jobs/default-model.yaml")).job()` checks them and fills in the defaults.
    """
    fields = read_keys(path, "job")
    if isinstance(data := fields.get("data"), dict):
        data |= {key: _under(path.parent, data[key]) for key in (*DATA_LISTS, *DATA_FILES) if key in data}
    return Draft(str(path), _with_models_under(path.parent, fields))


def read_setup(
    job: str | None, preset: str | None, settings: Mapping[str, Any] | Sequence[str] | None, k_shape: float | None
) -> Setup:
    """A job's `sonar`, or a preset, changed by settings such as `length_m=8`."""
    draft = read_job(locate(job)) if job else Draft("the sonar", {})
    if preset or not (draft.fields.get("sonar") or draft.fields.get("model")):
        draft = draft.changed({"sonar": {"preset": preset or "sea"}})
    for key, value in [*settings_in(settings), *([] if k_shape is None else [("k_shape", k_shape)])]:
        draft = draft.changed({f"sonar.{key.removeprefix('sonar.')}": value})
    if not (setup := draft.job().sonar):
        raise UsageError(f"{job}: its model describes no sonar to simulate. Give a job with a `sonar`.")
    return setup


def _under(folder: Place, given: Any) -> Any:
    """A path, or a list of them, counted from `folder`."""
    if isinstance(given, list):
        return [_under(folder, one) for one in given]
    if not isinstance(given, str) or is_uri(given):
        return given
    path = Path(given).expanduser()
    return str(path if path.is_absolute() else folder / given)


def _with_models_under(folder: Place, given: Any) -> Any:
    """The keys, with each bundle that they name counted from `folder`."""
    if isinstance(given, list):
        return [_with_models_under(folder, one) for one in given]
    if isinstance(given, dict):
        return given | {key: _with_models_under(folder, given[key]) for key in _LEAD_TO_MODELS if key in given}
    is_bundle = isinstance(given, str) and ("/" in given or (folder / given / MANIFEST).exists())
    return _under(folder, given) if is_bundle and given not in shipped_names() else given


def job_file(job: Job) -> bytes:
    """The job in full, with paths that hold wherever the file is put."""
    fields = job.as_trained()
    data = fields["data"]
    data |= {key: [str(locate(path).absolute()) for path in data[key]] for key in DATA_LISTS}
    data |= {key: data[key] and str(locate(data[key]).resolve()) for key in DATA_FILES}
    if job.model and job.model not in shipped_names():
        fields["model"] = str(locate(job.model).resolve())
    return dump_yaml(fields).encode()
