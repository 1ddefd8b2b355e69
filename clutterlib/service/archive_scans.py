"""The deployment that runs the archive's scans, one at a time. A scan that a restart cut short goes on after it.

Each scan has a folder under `--results`, with its record, a copy of its model, and its output.
"""

import asyncio
import glob
import json
import logging
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import ray
from pydantic import ValidationError

from clutterlib.errors import ClutterError, other_format_version
from clutterlib.pipelines.scan.scan_sandbox import SERVER
from clutterlib.report.pages import RANKING_COLUMNS, partial_report, ranked_events
from clutterlib.service import scan_contacts
from clutterlib.service.config import ServiceConfig
from clutterlib.service.messages import (
    ContactPage,
    EventPage,
    RefusedError,
    Scan,
    ScanOptions,
    TrackPage,
    no_such_model,
)
from clutterlib.service.wording import Wording
from clutterlib.storage.locations import Place, folders_in, is_within, locate, publish, resolved
from clutterlib.storage.scan_folder import COMMITS, PAGES, REPORT, ScanFolder, file_name

FORMAT_VERSION = 1
RECORD = "request.json"
UNFINISHED = ("queued", "running")
DRIVER_RESTARTS = 2  # for one scan, which resumes after each


class ScanRecords:
    """The records of one archive's scans, oldest first."""

    def __init__(self, config: ServiceConfig) -> None:
        self.archive = resolved(locate(str(config.archive)))
        self.folder = locate(config.results)
        self.scans: dict[str, Scan] = {}
        for name in sorted(filter(re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}").fullmatch, folders_in(self.folder))):
            with suppress(FileNotFoundError, json.JSONDecodeError, KeyError, ValidationError):  # one record of many
                record = json.loads((file := self.folder / name / RECORD).read_bytes())
                if record["format_version"] != FORMAT_VERSION:
                    raise other_format_version(file, record["format_version"], FORMAT_VERSION)
                if record["archive"] == str(self.archive):  # another archive's paths would mean other files
                    self.scans[name] = Scan.model_validate(record["scan"])

    def __getitem__(self, id: str) -> Scan:
        if id not in self.scans:
            raise RefusedError(404, f"{id[:64]}: no such scan.")
        return self.scans[id]

    def unfinished(self) -> list[Scan]:
        return [scan for scan in self.scans.values() if scan.state in UNFINISHED]

    def output_of(self, id: str) -> Place:
        return self.folder / self[id].id / "out"

    def input_of(self, options: ScanOptions) -> Place:
        """The file, folder or glob to scan, which must lie in the archive."""
        path = PurePosixPath(options.path)
        leaves = path.is_absolute() or ".." in path.parts or "://" in options.path or re.search(r"\?\w+=", options.path)
        if leaves or not is_within(self.archive / str(path), self.archive):
            raise RefusedError(403, "path: it leads outside the archive. Give one within it.")
        return self.archive / str(path)

    def add(self, options: ScanOptions) -> Scan:
        now = datetime.now(UTC)
        id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        return self._save(Scan(id=id, state="queued", options=options, created=now))

    def update(self, id: str, **changes: Any) -> Scan:
        """Changes a scan's fields. The change holds until a restart even if it can't be written."""
        self.scans[id] = self[id].model_copy(update=changes)
        return self._save(self.scans[id])

    def _save(self, scan: Scan) -> Scan:
        record = {"format_version": FORMAT_VERSION, "archive": str(self.archive), "scan": scan.model_dump(mode="json")}
        try:
            (self.folder / scan.id).mkdir(parents=True, exist_ok=True)
            publish(self.folder / scan.id / RECORD, json.dumps(record, indent=2).encode())
        except OSError as error:
            raise ClutterError(f"the service's results folder can't be written ({error.strerror or error}).") from error
        return self.scans.setdefault(scan.id, scan)


class ScanDriver:
    """An actor that drives one scan. Killing it ends the scan's workers too."""

    _progress = ("Starting", 0.0)

    def progress(self) -> tuple[str, float]:
        """What the scan is doing, and the share of it that is done."""
        return self._progress

    def run(self, config: ServiceConfig, options: ScanOptions, path: Place, archive: Place, out: Place) -> Any:
        """Returns the fields of `Scan` that say how it ended."""
        SERVER.prepare()  # it imports torch while this process does
        # Imported here, so that torch is loaded only while a scan runs.
        from clutterlib.detectors.bundle import MANIFEST, copy_bundle, load_scanner
        from clutterlib.pipelines.scan.archive_scan import Resources, scan_archive
        from clutterlib.pipelines.scan.model_choice import model_for_archive
        from clutterlib.readers.finding import find_sources
        from clutterlib.readers.opening import hints_from
        from clutterlib.scanning.request import Request

        def on_progress(what: str, done: int, total: int | None) -> None:
            self._progress = what, done / total if total else 0.0

        try:
            hints = hints_from(
                options.prf, options.carrier, options.variable, config.radar, options.sample_rate, config.pulse
            )
            request = Request([path], out, hints=hints, within=archive, in_background=True)
            # A copy, so that the scan can go on after its model has been replaced.
            copies = out.parent / "model"
            name = options.model or min(folders_in(copies), default=None)
            name = name or model_for_archive(find_sources([path], hints, archive), request)
            if not ((model := copies / name) / MANIFEST).exists():
                copy_bundle(config.bundles[name], model)
            options = options.model_copy(update={"model": name})
            settings = options.settings(load_scanner(model).manifest.kind)
            request = replace(request, model=model, settings=settings)
            outcome = scan_archive(request, Resources(workers=config.scan_workers), on_progress)
        except (ClutterError, OSError) as error:
            return {"state": "failed", "error": str(error), "options": options}
        counts = {"complete": len(outcome.named) - len(outcome.failures), "failed": len(outcome.failures)}
        ending = {"options": options, **counts}
        if counts["complete"]:
            return {"state": "finished", "found": scan_contacts.count_found(ScanFolder(out).contacts()), **ending}
        name, failure = next(iter(outcome.failures.items()))
        return {"state": "failed", "error": str(failure), "error_recording": name, **ending}


class Scans:
    """The deployment. The gateway reaches its methods through `call`."""

    def __init__(self, config: ServiceConfig) -> None:
        self.config = config
        self.records = ScanRecords(config)
        self._was_added = asyncio.Event()
        self._last_ranking: tuple[object, pa.Table] | None = None
        self._runner = asyncio.get_running_loop().create_task(self._run_all())

    async def call(self, method: str, *arguments: Any) -> Any:
        """A refusal is returned, as Serve would log one that is raised as a fault."""
        try:
            return await getattr(self, method)(*arguments)
        except RefusedError as error:
            return error
        except ClutterError as error:
            return RefusedError(409, str(error))

    async def start(self, options: ScanOptions) -> Scan:
        if options.model and options.model not in self.config.bundles:
            raise no_such_model(options.model, self.config.bundles)
        try:
            path = self.records.input_of(options)
            is_there = glob.has_magic(options.path) or await asyncio.to_thread(path.exists)
        except OSError:  # a name too long for the file system
            is_there = False
        if not is_there:
            raise RefusedError(404, "path: the archive has no such file or folder.")
        if len(self.records.unfinished()) >= self.config.limits.queued_scans:
            raise RefusedError(429, "too many scans are waiting. Cancel one, or try again later.")
        self._was_added.set()
        return self.records.add(options)

    async def listing(self) -> list[Scan]:
        return list(reversed(self.records.scans.values()))

    async def status(self, id: str) -> Scan:
        return self.records[id]

    async def cancel(self, id: str) -> Scan:
        scan = self.records[id]
        return self.records.update(id, state="cancelled", doing="") if scan.state in UNFINISHED else scan

    async def contacts(self, id: str, offset: int, limit: int) -> ContactPage:
        return await asyncio.to_thread(scan_contacts.contact_page, self._folder_of(id), offset, limit)

    async def tracks(self, id: str, contact: int | None, offset: int, limit: int) -> TrackPage:
        return await asyncio.to_thread(scan_contacts.track_page, self._folder_of(id), contact, offset, limit)

    async def view(self, id: str) -> str:
        """As JSON, so that the gateway spends no time on it."""
        return await asyncio.to_thread(lambda: json.dumps(scan_contacts.contact_view(self._folder_of(id))))

    async def events(self, id: str, offset: int, limit: int) -> EventPage:
        ranked = await asyncio.to_thread(self._ranked_events, self._folder_of(id))
        events = [
            event | {"page": f"{PAGES}/{file_name(PAGES, event['recording'])}#event-{event['rank']}"}
            for event in ranked[offset : offset + limit].to_pylist()
        ]
        return EventPage.model_validate({"total": len(ranked), "offset": offset, "events": events})

    async def page(self, id: str, name: str, wording: Wording) -> str:
        page = await asyncio.to_thread(_report_page, self.records[id], self.records.output_of(id), name, wording)
        return wording.in_report(page.decode())

    def _folder_of(self, id: str) -> ScanFolder:
        return ScanFolder(self.records.output_of(id))

    def _ranked_events(self, folder: ScanFolder) -> pa.Table:
        """The last ranking is kept until another recording is committed, as callers page through it."""
        key = (folder.path, len(folder.names_in(COMMITS)))
        if not (ranking := self._last_ranking) or ranking[0] != key:
            scanned = [row for row in folder.recordings(RANKING_COLUMNS) if row["status"] == "ok"]
            ranking = self._last_ranking = key, ranked_events(folder, scanned)
        return ranking[1]

    async def _run_all(self) -> None:
        while True:
            self._was_added.clear()
            while waiting := self.records.unfinished():
                try:
                    await self._run(waiting[0])
                except Exception as error:  # the scans behind it must still run
                    logging.getLogger("ray.serve").exception("The scan %s failed", waiting[0].id)
                    with suppress(ClutterError):
                        self.records.update(waiting[0].id, state="failed", doing="", error=str(error))
            await self._was_added.wait()

    async def _run(self, scan: Scan) -> None:
        self.records.update(scan.id, state="running")
        ending = await self._drive(scan)
        if "complete" not in ending:
            self.records.update(scan.id, **await asyncio.to_thread(_committed_counts, self.records.output_of(scan.id)))
        if self.records[scan.id].state == "running":
            self.records.update(scan.id, doing="", progress=float(ending["state"] == "finished"), **ending)

    async def _drive(self, scan: Scan) -> Any:
        """Follows a driver until the scan ends or is cancelled, and returns the fields that say how it ended."""
        places = self.records.input_of(scan.options), self.records.archive, self.records.output_of(scan.id)
        actor = ray.remote(num_cpus=0, max_restarts=DRIVER_RESTARTS, max_task_retries=-1)(ScanDriver)
        this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        driver: Any = actor.options(max_concurrency=2, label_selector=this_node).remote()
        running = asyncio.ensure_future(driver.run.remote(self.config, scan.options, *places))
        try:
            while (current := self.records[scan.id]).state == "running" and not running.done():
                current.doing, current.progress = await driver.progress.remote()
                await asyncio.wait([running], timeout=0.5)
            return running.result() if running.done() else {}
        except ray.exceptions.RayActorError:
            return {"state": "failed", "error": "its driver was lost again and again."}
        finally:
            running.cancel()
            ray.kill(driver)


def _committed_counts(out: Place) -> dict[str, int]:
    statuses = [row["status"] for row in ScanFolder(out).recordings(["recording", "status"])]
    return {"complete": statuses.count("ok"), "failed": len(statuses) - statuses.count("ok")}


def _report_page(scan: Scan, out: Place, name: str, wording: Wording) -> bytes:
    """A scan writes its index at its end. Until then, or if it never gets there, one is made for each request."""
    if name == REPORT and not (out / REPORT).exists():
        cause = wording.in_scan(scan).error
        warnings = {"cancelled": "This scan was cancelled.", "failed": f"This scan failed: {cause}"}
        return partial_report(out, warnings.get(scan.state, "This scan has not finished yet."))
    with suppress(FileNotFoundError):
        if name == REPORT or name.removeprefix(f"{PAGES}/") in ScanFolder(out).names_in(PAGES):
            return (out / name).read_bytes()
    raise RefusedError(404, "the report has no such page.")
