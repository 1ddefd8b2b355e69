"""How far a fit has come: one safetensors file, which is replaced whole."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from clutterlib.detectors.interface import State
from clutterlib.errors import UsageError, other_format_version
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
_GROUPS = ("weights", "optimiser", "best")


@dataclass
class Position:
    curve: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    epoch: int = 0  # how many are finished
    # Sums over the epoch in hand.
    steps: int = 0
    windows: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    finished: bool = False  # then `weights` are those to keep


@dataclass
class Checkpoint:
    position: Position
    weights: State
    optimiser: State = field(default_factory=dict)
    best: State = field(default_factory=dict)  # the weights of the best epoch, where that is kept

    def save(self, folder: Place) -> None:
        arrays = {
            f"{group}/{name}": np.asarray(value, order="C")
            for group in _GROUPS
            for name, value in getattr(self, group).items()
        }
        header = {"format_version": str(FORMAT_VERSION), "position": json.dumps(vars(self.position))}
        folder.mkdir(parents=True, exist_ok=True)
        publish(folder / CHECKPOINT, safetensors.numpy.save(arrays, header))


def read_position(folder: Place) -> Position | None:
    """Reads the header only. None if there is no checkpoint."""
    file = folder / CHECKPOINT
    if not file.exists():
        return None
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            header = stored.metadata() or {}
    except safetensors.SafetensorError as error:
        raise UsageError(f"{file}: damaged ({error}). Delete it to train from the start.") from error
    if header.get("format_version") != str(FORMAT_VERSION):
        raise other_format_version(file, header.get("format_version"), FORMAT_VERSION)
    return Position(**json.loads(header["position"]))


def read_checkpoint(folder: Place) -> Checkpoint | None:
    if not (position := read_position(folder)):
        return None
    groups: dict[str, State] = {group: {} for group in _GROUPS}
    for key, value in safetensors.numpy.load_file(folder / CHECKPOINT).items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    return Checkpoint(position, **groups)
