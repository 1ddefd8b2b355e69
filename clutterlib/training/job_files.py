"""Jobs and settings as YAML."""

from pathlib import Path
from typing import Any

import yaml

from clutterlib.detectors.bundle import MANIFEST, shipped_names
from clutterlib.errors import MissingFileError, UsageError
from clutterlib.training.draft import Draft
from clutterlib.training.job import Job

LARGEST_BYTES = 2**20
_LEAD_TO_MODELS = ("model", "evaluate", "detectors", "grid", "search", "space")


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


def read_job(path: Path) -> Draft:
    """Paths in a job's file count from that file."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such job file. Check the path.")
    fields = _parse(str(path), path.read_bytes()) if path.stat().st_size <= LARGEST_BYTES else None
    if not isinstance(fields, dict):
        raise UsageError(f"{path}: not a job, which is YAML keys in under 1 MB. Start from a file in jobs/.")
    if isinstance(data := fields.get("data"), dict):
        data |= {key: _under(path.parent, data[key]) for key in ("paths", "labels") if key in data}
    return Draft(str(path), _with_models_under(path.parent, fields))


def _under(folder: Path, given: Any) -> Any:
    if isinstance(given, list):
        return [_under(folder, one) for one in given]
    return str(folder / Path(given).expanduser()) if isinstance(given, str) else given


def _with_models_under(folder: Path, given: Any) -> Any:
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
    data["paths"] = [str(Path(path).absolute()) for path in data["paths"]]
    data["labels"] = data["labels"] and str(Path(data["labels"]).resolve())
    if job.model and job.model not in shipped_names():
        fields["model"] = str(Path(job.model).resolve())
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100).encode()
