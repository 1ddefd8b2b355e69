"""The checkpoint of a fit: its weights, its optimiser's state and its position, in one safetensors file.

A run's folder holds one such file. While Ray Train runs the fit, newer ones lie under `ray-train/`.
"""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from clutterlib.detectors.interface import State
from clutterlib.errors import UsageError, other_format_version
from clutterlib.storage.locations import Place, files_under, publish, remove_folder

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
RAY_TRAIN = "ray-train"
_GROUPS = ("weights", "optimiser", "best")

# A row of figures for each finished epoch. A fine-tune also has one for epoch 0, the model that it starts from.
Curve = list[dict[str, Any]]


@dataclass
class Position:
    """How far a fit has come. `steps`, `windows`, `loss` and `seconds` are sums over the unfinished epoch."""

    curve: Curve = field(default_factory=list)
    epoch: int = 0  # how many are finished
    steps: int = 0
    windows: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    finished: bool = False  # then the checkpoint's `weights` are those to keep

    def folder_name(self) -> str:
        """A new name for a checkpoint at this position. Later positions sort last."""
        return f"epoch-{self.epoch:05d}-step-{self.steps:09d}-{secrets.token_hex(4)}"


@dataclass
class Checkpoint:
    """All that a fit needs to go on exactly as if it had not been stopped."""

    position: Position
    weights: State
    optimiser: State = field(default_factory=dict)
    best: State = field(default_factory=dict)  # the weights of the best epoch, if the job keeps those

    def save(self, folder: Place) -> None:
        """Writes the file atomically, so that a process that is killed leaves no partial checkpoint."""
        arrays = {
            f"{group}/{name}": np.asarray(value, order="C")
            for group in _GROUPS
            for name, value in getattr(self, group).items()
        }
        header = {"format_version": str(FORMAT_VERSION), "position": json.dumps(vars(self.position))}
        folder.mkdir(parents=True, exist_ok=True)
        publish(folder / CHECKPOINT, safetensors.numpy.save(arrays, header))


def read_checkpoint(folder: Place) -> Checkpoint | None:
    """The latest checkpoint in a run's folder, or None if there is none."""
    return read_checkpoint_file(_latest_of_ray_train(folder) or folder / CHECKPOINT)


def read_checkpoint_file(file: Place) -> Checkpoint | None:
    if not file.exists():
        return None
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            header = stored.metadata() or {}
            arrays = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UsageError(f"{file}: damaged ({error}). Delete it to train from the start.") from error
    if header.get("format_version") != str(FORMAT_VERSION):
        raise other_format_version(file, header.get("format_version"), FORMAT_VERSION)
    groups = {
        group: {key.partition("/")[2]: value for key, value in arrays.items() if key.startswith(f"{group}/")}
        for group in _GROUPS
    }
    return Checkpoint(Position(**json.loads(header["position"])), **groups)


def collect_checkpoint(folder: Place) -> None:
    """Makes Ray Train's latest checkpoint the run's own file, and removes the rest of Ray Train's folder."""
    if latest := _latest_of_ray_train(folder):
        publish(folder / CHECKPOINT, latest.read_bytes())
    remove_folder(folder / RAY_TRAIN)


def _latest_of_ray_train(folder: Place) -> Place | None:
    names = [name for name, _ in files_under(folder / RAY_TRAIN) if name.endswith(f"/{CHECKPOINT}")]
    return folder / RAY_TRAIN / max(names) if names else None
