"""The folder of a training, a search or an evaluation: whose it is, and for which job."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from clutterlib import __version__
from clutterlib.documents import flattened
from clutterlib.errors import UsageError, other_format_version
from clutterlib.files import publish

FORMAT, FORMAT_VERSION = "clutterlib run", 1
MANIFEST, LOCK = "run.json", ".lock"


def write_json(path: Path, value: Any) -> None:
    publish(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


@contextmanager
def claim(
    out: Path, command: str, recipe: dict[str, Any], *, writes: Sequence[str], mixes: bool = False
) -> Iterator[str]:
    """Holds `out` for this process alone, and yields how an earlier job in it differs, if one does.

    It refuses a folder where any of `writes` is someone else's and, unless the command `mixes` jobs
    safely, one that holds another job.
    """
    _earlier(out, command, writes)  # before anything is made in it
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(out / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UsageError(f"{out}: another process is writing here. Wait for it, or give another --out.") from error
    with held:
        earlier = _earlier(out, command, writes)
        difference = _difference(earlier["recipe"], json.loads(json.dumps(recipe))) if earlier else ""
        if difference and not mixes and any((out / name).exists() for name in writes):
            raise UsageError(
                f"{out}: it holds another job, in which {difference}. Give another --out, or that job to resume it."
            )
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "product_version": __version__}
        write_json(out / MANIFEST, header | {"command": command, "recipe": recipe})
        yield difference


def _earlier(out: Path, command: str, writes: Sequence[str]) -> dict[str, Any] | None:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        for name in (name for name in (MANIFEST, *writes) if (out / name).exists()):
            raise UsageError(
                f"{out / name}: already exists, and is not this command's to overwrite. Give another --out."
            )
        return None
    if manifest["format_version"] != FORMAT_VERSION:
        raise other_format_version(out / MANIFEST, repr(manifest["format_version"]), FORMAT_VERSION)
    if manifest["command"] != command:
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
