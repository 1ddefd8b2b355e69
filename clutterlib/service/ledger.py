"""Archive scans as they are kept under `--results`: a record of each, beside its output."""

import json
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath

from pydantic import ValidationError

from clutterlib.errors import ClutterError, other_format_version
from clutterlib.service.config import Config
from clutterlib.service.messages import RefusedError, Scan, ScanOptions
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place, folders_in, is_within, locate, resolved

FORMAT_VERSION = 1
RECORD, OUTPUT = "request.json", "out"
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


class Ledger:
    def __init__(self, config: Config) -> None:
        assert config.archive is not None
        self.archive, self.folder = resolved(locate(config.archive)), locate(config.results)
        self.scans: dict[str, Scan] = {}
        for name in sorted(filter(_ID.fullmatch, folders_in(self.folder))):
            with suppress(FileNotFoundError, json.JSONDecodeError, KeyError, ValidationError):  # one record of many
                record = json.loads((file := self.folder / name / RECORD).read_bytes())
                if record["format_version"] != FORMAT_VERSION:
                    raise other_format_version(file, record["format_version"], FORMAT_VERSION)
                if record["archive"] == str(self.archive):  # another's paths would mean other files
                    self.scans[name] = Scan.model_validate(record["scan"])

    def __getitem__(self, id: str) -> Scan:
        if id not in self.scans:
            raise RefusedError(404, f"{id[:64]}: no such scan.")
        return self.scans[id]

    def output_of(self, id: str) -> Place:
        return self.folder / self[id].id / OUTPUT

    def input_of(self, options: ScanOptions) -> Place:
        """The file, folder or glob, which must lie in the archive."""
        path = PurePosixPath(options.path)
        leaves = path.is_absolute() or ".." in path.parts or "://" in options.path or re.search(r"\?\w+=", options.path)
        if leaves or not is_within(self.archive / str(path), self.archive):
            raise RefusedError(403, "path: it leads outside the archive. Give one within it.")
        return self.archive / str(path)

    def add(self, options: ScanOptions) -> Scan:
        now = datetime.now(UTC)
        scan = Scan(id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", state="queued", options=options, created=now)
        self.save(scan)
        return scan

    def save(self, scan: Scan) -> None:
        record = {"format_version": FORMAT_VERSION, "archive": str(self.archive), "scan": scan.model_dump(mode="json")}
        try:
            (self.folder / scan.id).mkdir(parents=True, exist_ok=True)
            publish(self.folder / scan.id / RECORD, json.dumps(record, indent=2).encode())
        except OSError as error:
            raise ClutterError(f"the service's results folder can't be written ({error.strerror or error}).") from error
        self.scans[scan.id] = scan
