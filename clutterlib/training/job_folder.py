"""The output folder of a training, a search or an evaluation: its lock, and the record of which job it holds."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clutterlib import __version__
from clutterlib.detectors.bundle import retired_bundles, shipped_names
from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place, publish
from clutterlib.storage.lock import own_manifest, sole_writer
from clutterlib.storage.yaml_files import flattened
from clutterlib.training.jobs.draft import Draft

FORMAT = "clutterlib run"
FORMAT_VERSION = 1
MANIFEST = "run.json"


def write_json(path: Place, value: Any) -> None:
    publish(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


@contextmanager
def claim(
    out: Place, command: str, recipe: dict[str, Any], *, writes: Sequence[str], mixes: bool = False
) -> Iterator[str]:
    """Locks `out` for this process, and records the job in it.

    Args:
        out: The output folder. It is refused if it holds files of `writes` that this command did not write.
        command: `train`, `tune` or `evaluate`.
        recipe: All that decides the job's results.
        writes: The names that the command writes under `out`.
        mixes: Whether the command can safely reuse a folder that holds another job. If not, such a folder is refused.

    Yields:
        How the folder's earlier job differs from this one, or an empty string.
    """
    _earlier(out, command, writes)  # before anything is made in it
    with sole_writer(out):
        earlier = _earlier(out, command, writes)
        difference = _difference(earlier["recipe"], json.loads(json.dumps(recipe))) if earlier else ""
        if difference and not mixes and any((out / name).exists() for name in writes):
            raise UsageError(
                f"{out}: it holds another job, in which {difference}. Give another --out, or that job to resume it."
            )
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "product_version": __version__}
        write_json(out / MANIFEST, header | {"command": command, "recipe": recipe})
        yield difference


def as_begun_in(out: Place, draft: Draft) -> Draft:
    """The job of a training or a search, with the shipped model that `out` was begun with.

    A release may have replaced that model since. The folder's recipe has the hash of each model that it starts from.
    """
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, ()) or {"recipe": {}}
    begun_with = [value for key, value in flattened(manifest["recipe"]) if key.rpartition(".")[2] == "model"]
    if any(begun_with) and (model := draft.fields.get("model")) in shipped_names():
        for retired in retired_bundles(model):
            if retired.sha256 in begun_with:
                return with_retired_model(draft, retired.sha256)
    return draft


def with_retired_model(draft: Draft, sha256: str) -> Draft:
    return draft if draft.fields.get("retired_model") else draft.changed({"retired_model": sha256})


def _earlier(out: Place, command: str, writes: Sequence[str]) -> dict[str, Any] | None:
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, writes)
    if manifest and manifest["command"] != command:
        raise UsageError(f"{out}: it holds the results of `clutter {manifest['command']}`. Give another --out.")
    return manifest


def _difference(earlier: dict[str, Any], now: dict[str, Any]) -> str:
    old, new = (dict(flattened(recipe)) for recipe in (earlier, now))
    for key in old | new:
        if old.get(key) != new.get(key):
            if key.startswith("data"):
                return f"the recordings or their labels differ ({key})"
            return f"{key} is {json.dumps(old.get(key))} and not {json.dumps(new.get(key))}"
    return ""
