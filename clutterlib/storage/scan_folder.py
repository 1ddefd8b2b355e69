"""A scan's folder: what lies where, and the order of writing that makes a recording appear whole or not at all."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib import __version__
from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place, Remote, files_under, publish, remove_folder
from clutterlib.storage.lock import LOCK, not_ours, own_manifest
from clutterlib.storage.schemas import FORMAT_VERSION, RECORDINGS, THRESHOLDS_VERSION, Summary

FORMAT = "clutterlib scan"
MANIFEST = "scan.json"
REPORT = "report.html"
REFERENCE = "reference.scores"
WORK = ".work"
SCORES, EVENTS, EXCERPTS, SURVEYS = TABLES = ("scores", "events", "excerpts", "surveys")
PLOTS = "plots"
LINKED = "linked"  # the contacts of each chain of consecutive recordings, kept so that only new chains are linked
CONTACTS = "contacts.parquet"
TRACKS = "tracks.parquet"  # in the order of contacts, and then of time
PIECES = f"{WORK}/pieces"
STAGED = f"{WORK}/staged"
PAGES = "pages"
COMMITS = "recordings"
REPORT_MARK = b'<meta name="generator" content="clutterlib">'
BUCKET_THREADS = 16
THRESHOLD_COLUMNS = ("pfa", "integrate_asked_s", "thresholds_version")  # of `recordings/`
_WRITTEN = (REFERENCE, WORK, PAGES, COMMITS, *TABLES, PLOTS, LINKED, CONTACTS, TRACKS)
OWN_NAMES = (MANIFEST, REPORT, LOCK, *_WRITTEN)  # all that a scan puts in its folder
_LIVE = ".live"  # marks the staging folder of the one scan whose workers may write


def file_stem(recording: str) -> str:
    """A recording's fixed name on disk: readable, safe on any file system and in a link, and its own."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", recording).strip("-")[-60:].lstrip("-")
    return f"{readable or 'recording'}-{hashlib.sha256(recording.encode()).hexdigest()[:12]}"


def file_name(part: str, recording: str) -> str:
    return f"{file_stem(recording)}.{'html' if part == PAGES else 'parquet'}"


def has_stale_thresholds(row: Summary, pfa: float, integrate_s: float | None) -> bool:
    """Whether a recording's thresholds were set for another rate or integration, or by another release's rules."""
    return [row.get(column) for column in THRESHOLD_COLUMNS] != [pfa, integrate_s, THRESHOLDS_VERSION]


def write_table(file: Place, table: pa.Table) -> None:
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd", use_dictionary=False)
    publish(file, sink.getvalue().to_pybytes())


@contextmanager
def whole_table(file: Place) -> Iterator[None]:
    """For a block that parses it."""
    try:
        yield
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise UsageError(f"{file}: missing or damaged. Delete it, and run the scan again.") from error


def read_table(file: Place, columns: Sequence[str] | None = None) -> pa.Table:
    with whole_table(file):
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(columns, use_threads=False)


def read_pieces(file: Place, columns: Sequence[str]) -> Iterator[pa.Table]:
    """For a table that may be larger than memory."""
    with whole_table(file), file.open("rb") as source:
        table = pq.ParquetFile(source)
        for group in range(table.num_row_groups):
            yield table.read_row_group(group, columns, use_threads=False)


@dataclass(frozen=True)
class StagedResult:
    """One attempt at a recording's files, out of readers' sight. Its row comes last, and says that it is whole."""

    folder: Place
    recording: str
    attempt: str = field(default_factory=lambda: secrets.token_hex(8))

    def file(self, part: str) -> Place:
        return self.folder / f"{self.attempt}.{part}"

    def seal(self, row: Summary) -> None:
        write_table(self.file(COMMITS), pa.Table.from_pylist([row], RECORDINGS))


@dataclass(frozen=True)
class ScanFolder:
    """A recording has one file in each table, and a page. Its `recordings/` file comes last, and is the commit."""

    path: Place

    keeps_contacts: ClassVar = False  # while they lack the latest recordings

    @property
    def threads(self) -> int:
        """Worth using on many small files."""
        return BUCKET_THREADS if isinstance(self.path, Remote) else 2

    def file(self, part: str, recording: str) -> Place:
        return self.path / part / file_name(part, recording)

    def earlier(self) -> dict[str, Any] | None:
        """The manifest, if a scan has been here. Refuses a folder in which a scan would overwrite another's files."""
        self.check_report()
        manifest = own_manifest(self.path, MANIFEST, FORMAT, FORMAT_VERSION, _WRITTEN)
        if manifest and manifest["format_version"] == 1:  # in which these names were free for the user's own files
            for own in (self.path / name for name in (PLOTS, LINKED, CONTACTS, TRACKS)):
                if own.exists():
                    raise not_ours(own)
        return manifest

    def manifest(self) -> dict[str, Any]:
        if not (manifest := own_manifest(self.path, MANIFEST, FORMAT, FORMAT_VERSION, ())):
            raise UsageError(f"{self.path}: not a scan's folder, as it has no {MANIFEST}. Check the path.")
        return manifest

    def check_report(self) -> None:
        file = self.path / REPORT
        if file.is_file():
            with file.open("rb") as page:
                if REPORT_MARK in page.read(1024):
                    return
        if file.is_symlink() or file.exists():
            raise not_ours(file)

    def names_in(self, part: str) -> set[str]:
        return {name for name, _ in files_under(self.path / part) if not name.startswith(".")}

    def recordings(self, columns: Sequence[str] | None = None, among: Iterable[str] | None = None) -> list[Summary]:
        """The row of each committed recording, or of those `among` these, by name. A damaged row is no commit."""

        def row_in(name: str) -> list[Summary]:
            with suppress(FileNotFoundError):  # withdrawn since the listing
                content = pa.BufferReader((self.path / COMMITS / name).read_bytes())
                with suppress(OSError, pa.ArrowException):
                    return pq.ParquetFile(content).read(columns, use_threads=False).to_pylist()
            return []

        files = self.names_in(COMMITS) if among is None else [file_name(COMMITS, name) for name in among]
        with ThreadPoolExecutor(self.threads) as pool:
            rows = [row for found in pool.map(row_in, files) for row in found]
        return sorted(rows, key=lambda row: row["recording"])

    def row(self, recording: str) -> Summary:
        return read_table(self.file(COMMITS, recording)).to_pylist()[0]

    def contacts(self) -> pa.Table | None:
        """None from a plain scan's commit of new plots until it has ended, and in a folder of format version 1."""
        return read_table(file) if (file := self.path / CONTACTS).exists() else None

    def begin(self, description: dict[str, Any]) -> tuple[dict[str, Any], Place]:
        """Returns the manifest, and a new folder to stage results in. Only the folder's sole writer may call it."""
        if (earlier := self.earlier()) and earlier["format_version"] < FORMAT_VERSION:
            self._migrate()
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "product_version": __version__}
        content = json.dumps(header | description, indent=2).encode() + b"\n"
        publish_if_new(self.path / MANIFEST, content)
        staging = self.path.absolute() / STAGED / secrets.token_hex(8)
        for folder in (staging, *(self.path / part for part in (*TABLES, PLOTS, PAGES, COMMITS))):
            folder.mkdir(parents=True, exist_ok=True)
        publish(staging / _LIVE, b"")
        return header | description, staging

    def _migrate(self) -> None:
        """Gives every row today's columns, as readers take a folder's columns from its first file alone."""
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(self.amend, (row["recording"] for row in self.recordings(["recording"]))))

    def commit(self, staged: StagedResult) -> None:
        """Moves what was staged into place. If this is cut short, `recover` completes it."""
        self.file(COMMITS, staged.recording).unlink(missing_ok=True)
        # The contacts are now behind, and must not pass for the answer.
        if not self.keeps_contacts and staged.file(PLOTS).exists():
            (self.path / CONTACTS).unlink(missing_ok=True)
        for part in (PAGES, *TABLES, PLOTS, COMMITS):
            if staged.file(part).exists():
                staged.file(part).replace(self.file(part, staged.recording))

    def recover(self) -> None:
        """Commits all that a stopped scan's workers had finished, and shuts out any that still run."""
        staged = self.path / STAGED
        names = {name for name, _ in files_under(staged)}
        for name in sorted(names):
            writer, _, file = name.partition("/")
            if file.endswith(f".{COMMITS}") and f"{writer}/{_LIVE}" in names:
                (row,) = read_table(staged / name, ["recording"]).to_pylist()
                self.commit(StagedResult(staged / writer, row["recording"], file.removesuffix(f".{COMMITS}")))
        remove_folder(staged)

    def amend(self, recording: str, **changes: Any) -> None:
        write_table(
            self.file(COMMITS, recording), pa.Table.from_pylist([{**self.row(recording), **changes}], RECORDINGS)
        )

    def commit_failure(self, recording: str, path: str, error: str) -> None:
        self.withdraw(recording)
        row = {"recording": recording, "path": path, "status": "failed", "error": error, "windows": 0}
        write_table(self.file(COMMITS, recording), pa.Table.from_pylist([row], RECORDINGS))

    def withdraw(self, recording: str) -> None:
        for part in (COMMITS, *TABLES, PLOTS, PAGES):
            self.file(part, recording).unlink(missing_ok=True)


def is_live(staging: Place) -> bool:
    return (staging / _LIVE).exists()


def publish_if_new(file: Place, content: bytes) -> None:
    if not (file.exists() and file.read_bytes() == content):
        publish(file, content)
