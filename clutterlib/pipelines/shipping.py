"""Copying the small local files that a command names, so that they go to the cluster with it."""

import json
import shutil
from pathlib import Path
from typing import Any

from clutterlib.detectors.bundle import MANIFEST, copy_bundle, shipped_names
from clutterlib.errors import MissingFileError
from clutterlib.plugins import registered
from clutterlib.storage.locations import is_uri
from clutterlib.storage.yaml_files import dump_yaml
from clutterlib.training.jobs.files import DATA_FILES, parse_setting, read_job

_LEFT_IN_PLACE = {"paths", "data", "reference", "out"}  # too large to send, or written by the job
_MAY_BE_BUNDLES = {"model", "detectors"}


class Parcel:
    """A folder that becomes the job's working folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._copies = folder, dict[Path, str]()

    def rewritten(self, key: str, given: Any) -> Any:
        """An option's or a job key's value, as the cluster must be given it."""
        key = key.rpartition(".")[2]
        if isinstance(given, dict):
            return {own: self.rewritten(str(own), value) for own, value in given.items()}
        if isinstance(given, list | tuple):
            return [self.rewritten(key, one) for one in given]
        if not isinstance(given, str) or is_uri(given):
            return given
        path = Path(given)
        if key in _LEFT_IN_PLACE:
            return str(path.absolute())
        if key in DATA_FILES and path.is_file():
            return self._copy(path)
        if key in DATA_FILES and not path.is_absolute():
            raise MissingFileError(f"{given}: no such file. Check the path.")
        return self._copy(path) if key in _MAY_BE_BUNDLES and _is_bundle(given) else given

    def job(self, given: str) -> str:
        if is_uri(given) or (Path(given).is_absolute() and not Path(given).exists()):
            return given
        # A job's paths count from its own folder, so it lies above the copies.
        name, fields = f"{Path(given).stem}.yaml", read_job(Path(given)).fields
        (self.folder / name).write_text(dump_yaml(self.rewritten("", fields)), encoding="utf-8")
        return f"./{name}"

    def setting(self, given: str) -> str:
        key, value = parse_setting(given)
        return given if (sent := self.rewritten(key, value)) == value else f"{key}={json.dumps(sent)}"

    def _copy(self, path: Path) -> str:
        if (path := path.resolve()) not in self._copies:
            self._copies[path] = name = f"sent/{len(self._copies)}/{path.name}"
            (self.folder / name).parent.mkdir(parents=True)
            (copy_bundle if path.is_dir() else shutil.copyfile)(path, self.folder / name)
        return self._copies[path]


def _is_bundle(given: str) -> bool:
    return (Path(given) / MANIFEST).is_file() and given not in (*shipped_names(), *registered("detectors"))
