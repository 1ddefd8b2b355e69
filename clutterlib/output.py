"""A scan's folder: what may be written where, and in what order."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib import __version__
from clutterlib.errors import UsageError, other_format_version
from clutterlib.files import publish
from clutterlib.schemas import FORMAT_VERSION, RECORDINGS

FORMAT = "clutterlib scan"
MANIFEST, REPORT, PAGES, COMMITS = "scan.json", "report.html", "pages", "recordings"
TABLES = ("scores", "events", "excerpts")
REPORT_MARK = b'<meta name="generator" content="clutterlib">'


def file_stem(recording: str) -> str:
    """A recording's fixed name on disk: readable, safe on any file system and in a link, and its own."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", recording).strip("-")[-60:].lstrip("-")
    return f"{readable or 'recording'}-{hashlib.sha256(recording.encode()).hexdigest()[:12]}"


class ScanFolder:
    """A recording has one file in each table. Its `recordings/` file comes last, and is the commit."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> dict[str, Any]:
        file = self.path / MANIFEST
        try:
            manifest = json.loads(file.read_bytes())
        except (OSError, ValueError):
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UsageError(
                f"{self.path}: not a scan's folder, as it has no readable {MANIFEST} of one. Check the path."
            )
        if manifest.get("format_version") != FORMAT_VERSION:
            raise other_format_version(file, repr(manifest.get("format_version")), FORMAT_VERSION)
        return manifest

    def recordings(self) -> list[dict[str, Any]]:
        """The row of each committed recording, by name."""
        rows = [row for file in (self.path / COMMITS).glob("*.parquet") for row in _read(file).to_pylist()]
        return sorted(rows, key=lambda row: row["recording"])

    def table(self, table: str, recording: str) -> pa.Table:
        return _read(self._file(table, recording))

    def check_report(self) -> None:
        """Refuses a `report.html` that is someone else's."""
        file = self.path / REPORT
        if file.is_symlink() or file.exists():
            if file.is_file():
                with file.open("rb") as page:
                    if REPORT_MARK in page.read(1024):
                        return
            raise _not_ours(file)

    def check(self, description: dict[str, Any], inputs: Mapping[str, Path]) -> None:
        """Refuses a scan that would overwrite another's files, or mix its results with unlike ones.

        `description` holds the model and the settings, and `inputs` the recordings that can be scanned.
        """
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path}: not a folder. Give another --out.")
        self.check_report()
        if not self._is_ours():
            for name in (MANIFEST, PAGES, COMMITS, *TABLES):
                if (self.path / name).is_symlink() or (self.path / name).exists():
                    raise _not_ours(self.path / name)
            return
        done = {row["recording"]: Path(row["path"]) for row in self.recordings() if row["status"] == "ok"}
        if done and (changed := self._changes(description)):
            raise UsageError(
                f"{self.path}: it holds results with another {' and '.join(sorted(changed))}. Give another --out."
            )
        for name in done.keys() & inputs.keys():
            if done[name].exists() and not done[name].samefile(inputs[name]):
                raise UsageError(
                    f"{name}: {self.path} holds the results of another file with this name, {done[name]}. "
                    "Give another --out."
                )

    def begin(self, description: dict[str, Any]) -> None:
        """Claims the folder for a scan that passed `check`."""
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "product_version": __version__,
            **description,
        }
        publish(self.path / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n")
        for table in (*TABLES, COMMITS):
            (self.path / table).mkdir(exist_ok=True)

    def commit(self, row: dict[str, Any], tables: Mapping[str, pa.Table] | None = None) -> None:
        """Replaces all that the folder holds of one recording. A failed one has a row and no tables."""
        self._withdraw(row["recording"])
        for name, table in {**(tables or {}), COMMITS: pa.Table.from_pylist([row], RECORDINGS)}.items():
            sink = pa.BufferOutputStream()
            pq.write_table(table, sink, compression="zstd")
            publish(self._file(name, row["recording"]), sink.getvalue().to_pybytes())

    def has_results(self, recording: str) -> bool:
        return self._file(COMMITS, recording).exists() and self._file(TABLES[0], recording).exists()

    def _withdraw(self, recording: str) -> None:
        for table in (COMMITS, *TABLES):
            self._file(table, recording).unlink(missing_ok=True)

    def _file(self, table: str, recording: str) -> Path:
        return self.path / table / f"{file_stem(recording)}.parquet"

    def _is_ours(self) -> bool:
        file = self.path / MANIFEST
        return file.is_file() and f'"format": "{FORMAT}"'.encode() in file.read_bytes()

    def _changes(self, description: dict[str, Any]) -> set[str]:
        before = self.manifest()
        changed = {key for key, value in description["settings"].items() if before["settings"].get(key) != value}
        if before["settings"].get("prf") is None:  # then no result rests on it
            changed -= {"prf"}
        return changed | ({"model"} if before["model"]["sha256"] != description["model"]["sha256"] else set())


def _read(file: Path) -> pa.Table:
    try:
        with file.open("rb") as source:
            return pq.ParquetFile(source).read()
    except (OSError, pa.ArrowException) as error:
        raise UsageError(f"{file}: missing or damaged. Scan again, with another --out.") from error


def _not_ours(file: Path) -> UsageError:
    return UsageError(f"{file}: already exists, and no scan wrote it. Move it, or give another --out.")
