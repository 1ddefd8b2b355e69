"""A detector on disk: `bundle.json` and `weights.safetensors`. Nothing in a bundle is code."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import NetworkDetector, best_device
from clutterlib.detectors.repvgg import RepVgg, RepVggSize
from clutterlib.errors import MissingFileError, UsageError, first_complaint
from clutterlib.features.scalogram import ScalogramSpec
from clutterlib.features.windows import WindowSpec

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
MANIFEST, WEIGHTS = "bundle.json", "weights.safetensors"
CLUTTER_SCORES = "clutter_scores"
MIN_CLUTTER_SCORES = 100


class Manifest(BaseModel):
    """The contents of `bundle.json`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int
    kind: Literal["radar"]
    detector: Literal["repvgg"]
    window: WindowSpec
    features: ScalogramSpec
    network: RepVggSize
    prf_range: tuple[float, float]  # Hz, of the training data
    seed: int
    job: dict[str, Any]
    weights_sha256: str


@dataclass(frozen=True)
class Bundle:
    """A trained detector with the clutter scores that set its own threshold."""

    name: str
    sha256: str  # of the manifest, which holds the hash of the weights
    manifest: Manifest
    network: RepVgg  # as trained, so that training can go on from it
    clutter_scores: np.ndarray  # float32 (series, consecutive windows), from clutter never trained on

    def detector(self, device: str | None = None) -> Detector:
        """The folded detector, on a GPU if there is one and `device` names no other."""
        manifest = self.manifest
        return NetworkDetector(self.network, manifest.window, manifest.features, device or best_device())


def save_bundle(folder: Path, network: RepVgg, clutter_scores: np.ndarray, /, **fields: Any) -> None:
    """Writes a new bundle. `fields` are the manifest's, less its version and hash."""
    tensors = network.state_dict() | {CLUTTER_SCORES: torch.from_numpy(clutter_scores)}
    weights = safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
    digest = hashlib.sha256(weights).hexdigest()
    manifest = Manifest(format_version=FORMAT_VERSION, weights_sha256=digest, **fields)
    folder.mkdir(parents=True)
    (folder / WEIGHTS).write_bytes(weights)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_bundle(model: str | os.PathLike[str]) -> Bundle:
    """Opens a shipped model by its name, or a bundle by its folder."""
    shipped = sorted(path.name for path in SHIPPED.iterdir())
    folder = SHIPPED / str(model) if model in shipped else Path(model)
    if not (folder / MANIFEST).is_file():
        raise MissingFileError(
            f"{model}: not a model, as there is no {folder / MANIFEST}. "
            f"Give the bundle folder that `clutter train` wrote, or one of: {', '.join(shipped)}."
        )
    try:
        return _read(folder, os.fspath(model))
    except UsageError:
        raise
    except ValidationError as error:
        cause = f"{MANIFEST}: {first_complaint(error)}"
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        cause = str(error)
    raise UsageError(f"{model}: the bundle is damaged ({cause}). Copy it again, or train it again.")


def _read(folder: Path, name: str) -> Bundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from error
    if isinstance(fields, dict) and fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise UsageError(
            f"{name}: the bundle has format version {fields['format_version']!r} and this clutterlib "
            f"reads version {FORMAT_VERSION}. Upgrade clutterlib."
        )
    manifest = Manifest.model_validate(fields)
    weights = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    tensors = safetensors.torch.load(weights)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"{WEIGHTS} holds values that are not finite")
    clutter_scores = tensors.pop(CLUTTER_SCORES, torch.empty(0))
    if clutter_scores.ndim != 2 or clutter_scores.numel() < MIN_CLUTTER_SCORES:
        raise ValueError(f"{WEIGHTS} lacks its clutter scores")
    with torch.device("meta"):  # a manifest that claims a huge network allocates nothing
        network = RepVgg(manifest.network, manifest.features.channels)
    try:
        network.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise ValueError(f"{WEIGHTS} does not fit the network in {MANIFEST}") from error
    sha256 = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    return Bundle(name, sha256, manifest, network.eval(), clutter_scores.numpy())
