"""The deployment that keeps archive scans. One runs at a time, and one that a restart cut short goes on."""

import asyncio
import glob
import logging
from contextlib import suppress
from typing import Any

import pyarrow as pa
import ray

from clutterlib.errors import ClutterError
from clutterlib.report.ranking import RANKING_COLUMNS, ranked_events
from clutterlib.service.config import Config
from clutterlib.service.ledger import Ledger
from clutterlib.service.messages import EventPage, RefusedError, Scan, ScanOptions, no_such_model
from clutterlib.service.wording import Wording
from clutterlib.storage.locations import Place
from clutterlib.storage.scan_folder import COMMITS, PAGES, REPORT, ScanFolder, file_name

UNFINISHED = ("queued", "running")
MOST_DRIVERS = 3  # that one scan may lose in a row


class ScanDriver:
    """An actor for one scan. Killing it ends the scan's workers too."""

    def __init__(self) -> None:
        self.told = ("Starting", 0.0)

    def progress(self) -> tuple[str, float]:
        return self.told

    def run(self, config: Config, options: ScanOptions, path: Place, archive: Place, out: Place) -> dict[str, Any]:
        # Imported here, so that torch is loaded only while a scan runs.
        from clutterlib.detectors.bundle import MANIFEST, copy_bundle, load_scanner
        from clutterlib.pipelines.scan.archive import Resources, scan_archive
        from clutterlib.readers.opening import hints_from
        from clutterlib.scanning.request import Request

        def tell(what: str, done: int, total: int | None) -> None:
            self.told = what, done / total if total else 0.0

        try:
            hints = hints_from(
                options.prf, options.carrier, options.variable, config.radar, options.sample_rate, config.pulse
            )
            # A copy, so that the scan can go on after its model has been replaced.
            if not ((model := out.parent / "model" / options.model) / MANIFEST).exists():
                copy_bundle(config.bundles[options.model], model)
            settings = options.settings(load_scanner(model).manifest.kind)
            request = Request([path], out, model, settings, hints, within=archive, in_background=True)
            outcome = scan_archive(request, Resources(workers=config.scan_workers), tell)
        except (ClutterError, OSError) as error:
            return {"state": "failed", "error": str(error)}
        counts = {"complete": len(outcome.named) - len(outcome.failures), "failed": len(outcome.failures)}
        if counts["complete"]:
            return {"state": "finished", **counts}
        name, failure = next(iter(outcome.failures.items()))
        return {"state": "failed", "error": str(failure), "error_recording": name, **counts}


def _committed_counts(out: Place) -> dict[str, int]:
    statuses = [row["status"] for row in ScanFolder(out).recordings(["recording", "status"])]
    return {"complete": statuses.count("ok"), "failed": len(statuses) - statuses.count("ok")}


def _report_page(scan: Scan, out: Place, name: str, wording: Wording) -> bytes:
    """A scan writes its index at its end. Until then, or if it never gets there, one is made for each request."""
    if name == REPORT and not (out / REPORT).exists():
        from clutterlib.report.index import partial_report  # it loads torch

        cause = wording.about(scan.options.path, scan.error_recording)(scan.error or "")
        warnings = {"cancelled": "This scan was cancelled.", "failed": f"This scan failed: {cause}"}
        return partial_report(out, warnings.get(scan.state, "This scan has not finished yet."))
    with suppress(FileNotFoundError):
        if name == REPORT or name.removeprefix(f"{PAGES}/") in ScanFolder(out).names_in(PAGES):
            return (out / name).read_bytes()
    raise RefusedError(404, "the report has no such page.")


class Scans:
    def __init__(self, config: Config) -> None:
        self.config, self.ledger, self._waiting = config, Ledger(config), asyncio.Event()
        self._ranking: tuple[object, pa.Table] | None = None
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
        if options.model not in self.config.bundles:
            raise no_such_model(options.model, self.config.bundles)
        try:
            path = self.ledger.input_of(options)
            is_there = glob.has_magic(options.path) or await asyncio.to_thread(path.exists)
        except OSError:  # a name too long for the file system
            is_there = False
        if not is_there:
            raise RefusedError(404, "path: the archive has no such file or folder.")
        if sum(scan.state in UNFINISHED for scan in self.ledger.scans.values()) >= self.config.limits.queued_scans:
            raise RefusedError(429, "too many scans are waiting. Cancel one, or try again later.")
        self._waiting.set()
        return self.ledger.add(options)

    async def listing(self) -> list[Scan]:
        return list(reversed(self.ledger.scans.values()))

    async def status(self, id: str) -> Scan:
        return self.ledger[id]

    async def cancel(self, id: str) -> Scan:
        if self.ledger[id].state in UNFINISHED:
            self._change(id, state="cancelled", doing="")
        return self.ledger[id]

    async def events(self, id: str, offset: int, limit: int) -> EventPage:
        ranked = await asyncio.to_thread(self._ranked, ScanFolder(self.ledger.output_of(id)))
        events = ranked[offset : offset + limit].to_pylist()
        for event in events:
            event["page"] = f"{PAGES}/{file_name(PAGES, event['recording'])}#event-{event['rank']}"
        return EventPage.model_validate({"total": len(ranked), "offset": offset, "events": events})

    async def page(self, id: str, name: str, wording: Wording) -> str:
        page = await asyncio.to_thread(_report_page, self.ledger[id], self.ledger.output_of(id), name, wording)
        return wording.in_report(page.decode())

    def _ranked(self, folder: ScanFolder) -> pa.Table:
        key, held = (folder.path, len(folder.names_in(COMMITS))), self._ranking
        if not held or held[0] != key:
            scanned = [row for row in folder.recordings(RANKING_COLUMNS) if row["status"] == "ok"]
            held = self._ranking = key, ranked_events(folder, scanned)
        return held[1]

    def _change(self, id: str, **changes: Any) -> None:
        self.ledger.save(self.ledger[id].model_copy(update=changes))

    async def _run_all(self) -> None:
        while True:
            self._waiting.clear()
            if not (scan := next((s for s in self.ledger.scans.values() if s.state in UNFINISHED), None)):
                await self._waiting.wait()
                continue
            try:
                await self._run(scan)
            except Exception as error:  # the scans behind it must still run
                logging.getLogger("ray.serve").exception("The scan %s failed", scan.id)
                failed = self.ledger.scans[scan.id] = scan.model_copy(update={"state": "failed", "error": str(error)})
                with suppress(ClutterError):
                    self.ledger.save(failed)

    async def _run(self, scan: Scan) -> None:
        self._change(scan.id, state="running")
        places = self.ledger.input_of(scan.options), self.ledger.archive, self.ledger.output_of(scan.id)
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        ended: dict[str, Any] = {"state": "failed", "error": "its driver was lost again and again."}
        for _ in range(MOST_DRIVERS):
            driver: Any = ray.remote(ScanDriver).options(num_cpus=0, max_concurrency=2, label_selector=here).remote()
            try:
                running = asyncio.ensure_future(driver.run.remote(self.config, scan.options, *places))
                while (now := self.ledger[scan.id]).state == "running" and not running.done():
                    now.doing, now.progress = await driver.progress.remote()
                    await asyncio.wait([running], timeout=0.5)
                if not running.done():
                    running.cancel()
                    break
                ended = running.result()
                break
            except ray.exceptions.RayActorError:
                continue
            finally:
                ray.kill(driver)
        if "complete" not in ended:
            self._change(scan.id, **await asyncio.to_thread(_committed_counts, self.ledger.output_of(scan.id)))
        if self.ledger[scan.id].state == "running":
            self._change(scan.id, doing="", progress=float(ended["state"] == "finished"), **ended)
