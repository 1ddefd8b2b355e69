"""The folder of a training, a search or an evaluation: whose it is, and for which job."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clutterlib import __version__
from clutterlib.errors import UsageError
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place
from clutterlib.storage.lock import own_manifest, sole_writer
from clutterlib.storage.yaml_files import flattened

FORMAT, FORMAT_VERSION = "clutterlib run", 1
MANIFEST = "run.json"


def write_json(path: Place, value: Any) -> None:
    publish(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


@contextmanager
def claim(
    out: Place, command: str, recipe: dict[str, Any], *, writes: Sequence[str], mixes: bool = False
) -> Iterator[str]:
    """Holds `out` for this process alone, and yields how an earlier job in it differs, if one does.

    It refuses a folder where any of `writes` is someone else's and, unless the command `mixes` jobs
    safely, one that holds another job.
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


def stored_recipe(out: Place) -> dict[str, Any]:
    """Of the job that `out` holds; empty if it holds none."""
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, ())
    return manifest["recipe"] if manifest else {}


def _earlier(out: Place, command: str, writes: Sequence[str]) -> dict[str, Any] | None:
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, writes)
    if manifest and manifest["command"] != command:
        raise UsageError(f"{out}: it holds the results of `clutter {manifest['command']}`. Give another --out.")
    return manifest


def _difference(earlier: dict[str, Any], now: dict[str, Any]) -> str:
    old, new = dict(flattened(earlier)), dict(flattened(now))
    for key in old | new:
        if old.get(key) != new.get(key):
            if key.startswith("data"):
                return f"the recordings or their labels differ ({key})"
            return f"{key} is {json.dumps(old.get(key))} and not {json.dumps(new.get(key))}"
    return ""
