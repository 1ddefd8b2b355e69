"""A detector on disk: `bundle.json` and `weights.safetensors`. Nothing in a bundle is code."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector, State
from clutterlib.detectors.network import best_device
from clutterlib.errors import MissingFileError, UsageError, first_complaint, other_format_version
from clutterlib.storage.locations import Place, Remote, locate, publish

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
RETIRED = Path(__file__).parent / "retired"  # NAME/NUMBER/: the bundles that earlier releases shipped as NAME
MANIFEST, WEIGHTS = "bundle.json", "weights.safetensors"
CLUTTER_SCORES, LONG_CLUTTER_SCORES = "clutter_scores", "long_clutter_scores"
MIN_CLUTTER_SCORES = 8


Stretch = tuple[int, float, float]  # a cell, and a start and an end as shares of the recording's length


class Seen(BaseModel):
    """How much of a recording a model was trained and validated on, so that no later figure is measured there."""

    sha256: str  # of the file
    # Of its length, which in seconds would change with the pulse rate that it is said to have.
    trained_share: float
    validated_share: float
    # A model that was trained on marks has seen only these stretches of that time.
    trained: tuple[Stretch, ...] | None = None
    validated: tuple[Stretch, ...] | None = None


class Manifest(Design):
    """The contents of `bundle.json`."""

    format_version: int
    radars: tuple[tuple[PositiveFloat, PositiveFloat], ...]  # each pulse rate and carrier trained on, in Hz
    seed: int
    job: dict[str, Any]
    seen: tuple[Seen, ...]
    seen_rows: str = Field(default="", pattern="^([0-9a-f]{16})*$")  # the hash of each training row of a table
    weights_sha256: str

    @property
    def row_hashes(self) -> np.ndarray:
        return np.frombuffer(bytes.fromhex(self.seen_rows), "<u8")


@dataclass(frozen=True)
class Bundle:
    """A trained detector with the clutter scores that set its own threshold."""

    name: str
    sha256: str  # of the manifest, which holds the hash of the weights
    manifest: Manifest
    state: State  # as trained, so that training can go on from it
    clutter_scores: np.ndarray  # float32 (series, consecutive windows), never trained on; NaN in gaps
    folder: Place  # that it was read from
    long_clutter_scores: np.ndarray | None = None  # the long head's, for the same windows

    def detector(self, device: str | None = None, *, half: bool = False) -> Detector:
        """Builds the detector, with its network folded for scanning.

        Args:
            device: A torch device. By default a GPU if one works, else the CPU.
            half: Run the network in 16 bits, where that is faster.

        Returns:
            A detector, whose `score` maps a tile to float32 (cells, windows).
        """
        return self.manifest.build(self.state, device or best_device(), half=half)


def shipped_names() -> list[str]:
    return sorted(path.name for path in SHIPPED.iterdir())


def save_bundle(
    folder: Place,
    design: Design,
    state: State,
    clutter_scores: np.ndarray,
    long_clutter_scores: np.ndarray | None = None,
    /,
    **fields: Any,
) -> None:
    """Writes the weights and then the manifest. `fields` are the rest of the manifest, less its version and hash."""
    arrays = state | {CLUTTER_SCORES: clutter_scores}
    if long_clutter_scores is not None and np.isfinite(long_clutter_scores).any():
        arrays[LONG_CLUTTER_SCORES] = long_clutter_scores
    weights = safetensors.numpy.save({name: np.asarray(value, order="C") for name, value in arrays.items()})
    digest = hashlib.sha256(weights).hexdigest()
    manifest = Manifest(format_version=FORMAT_VERSION, weights_sha256=digest, **dict(design), **fields)
    folder.mkdir(parents=True, exist_ok=True)
    publish(folder / WEIGHTS, weights)
    publish(folder / MANIFEST, manifest.model_dump_json(indent=2).encode() + b"\n")


def copy_bundle(model: str | Place, target: Place) -> None:
    """Copies a bundle, after checking that it is whole. The manifest is written last."""
    files = {name: (bundle_folder(model) / name).read_bytes() for name in (WEIGHTS, MANIFEST)}
    load_bundle(model)
    target.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        publish(target / name, content)


def read_clutter_scores(folder: Place) -> np.ndarray:
    """The clutter scores of a bundle that was just written, without loading its weights."""
    with safetensors.safe_open(folder / WEIGHTS, "numpy") as stored:
        return stored.get_tensor(CLUTTER_SCORES)


def bundle_folder(model: str | os.PathLike[str]) -> Place:
    return SHIPPED / str(model) if model in shipped_names() else locate(model)


def bundle_version(model: str | os.PathLike[str]) -> bytes | None:
    """The manifest, which holds the hash of the weights, as a key for caches. None if there is none."""
    manifest = bundle_folder(model) / MANIFEST
    return manifest.read_bytes() if manifest.is_file() else None


def load_bundle(model: str | os.PathLike[str]) -> Bundle:
    """Opens a trained model, and checks that it is whole.

    Args:
        model: The name of a shipped model, such as `radar`, or the folder or URI of a bundle.

    Returns:
        The bundle: its `manifest`, its weights as `state`, and `detector()`, which builds the detector.

    Raises:
        UsageError: If the bundle is missing or damaged, or needs a plug-in that is not installed.

    Example:
        >>> load_bundle("radar").manifest.detector.name
        'sliding'
    """
    folder = bundle_folder(model)
    model = str(folder if isinstance(folder, Remote) else model)  # without credentials
    if not (folder / MANIFEST).is_file():
        raise MissingFileError(
            f"{model}: not a model, as there is no {folder / MANIFEST}. "
            f"Give the bundle folder that `clutter train` wrote, or one of: {', '.join(shipped_names())}."
        )
    try:
        return _read(folder, model)
    except UsageError:
        raise
    except ValidationError as error:
        if error.errors()[0]["loc"] in (("detector",), ("features",)):
            raise UsageError(f"{model}: {first_complaint(error)}. Install the package that provides it.") from error
        cause = f"{MANIFEST}: {first_complaint(error)}"
    except KeyError as error:
        cause = f"{WEIGHTS} lacks {error}"
    except (OSError, ValueError, IndexError, safetensors.SafetensorError) as error:
        cause = str(error)
    raise UsageError(f"{model}: the bundle is damaged ({cause}). Copy it again, or train it again.")


def retired_bundles(model: str | os.PathLike[str]) -> list[Bundle]:
    """The bundles that a shipped model's name stood for in earlier releases. A bundle's folder has none."""
    if model not in shipped_names():
        return []
    return [replace(load_bundle(folder), name=str(model)) for folder in sorted(RETIRED.glob(f"{model}/*"))]


def as_begun(bundle: Bundle, sha256: str) -> Bundle:
    """The retired bundle of the same name that has this hash, or else `bundle`.

    Work that was begun with a shipped model goes on with that model after a release has replaced it.
    """
    if bundle.sha256 == sha256:
        return bundle
    return next((retired for retired in retired_bundles(bundle.name) if retired.sha256 == sha256), bundle)


def load_scanner(model: str | os.PathLike[str]) -> Bundle:
    """Loads a bundle that can scan recordings, which a model of a table's rows cannot."""
    if (bundle := load_bundle(model)).manifest.kind == "table":
        raise UsageError(
            f"{bundle.name}: it is a model of a table's rows, and scans nothing. Give a radar or sonar one."
        )
    return bundle


def _read(folder: Place, name: str) -> Bundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from error
    if isinstance(fields, dict) and fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise other_format_version(name, repr(fields["format_version"]), FORMAT_VERSION)
    manifest = Manifest.model_validate(fields)
    weights = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    state = safetensors.numpy.load(weights)
    clutter_scores = state.pop(CLUTTER_SCORES, np.empty(0))
    long_scores = state.pop(LONG_CLUTTER_SCORES, None)
    if long_scores is not None and (long_scores.shape != clutter_scores.shape or np.isinf(long_scores).any()):
        raise ValueError(f"{WEIGHTS} has long clutter scores that don't fit the others")
    if np.isinf(clutter_scores).any() or not all(np.isfinite(value).all() for value in state.values()):
        raise ValueError(f"{WEIGHTS} holds values that are not finite")
    if clutter_scores.ndim != 2 or np.isfinite(clutter_scores).sum() < MIN_CLUTTER_SCORES:
        raise ValueError(f"{WEIGHTS} lacks its clutter scores")
    detector = manifest.build(state, "cpu")  # arrays that don't fit fail here, not in the middle of a scan
    if manifest.learns and not manifest.is_network:
        detector.judge(np.ones((1, *manifest.example_shape)))
    sha256 = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    return Bundle(name, sha256, manifest, state, clutter_scores, folder, long_scores)
