"""The routes of archive scans."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.responses import HTMLResponse

from clutterlib.scanning.settings import DEFAULT_MODEL, DEFAULT_PFA
from clutterlib.service.backend import WithBackend
from clutterlib.service.messages import EventPage, Scan, ScanOptions
from clutterlib.service.wording import Caller, WithCaller

ScanId = Annotated[str, Path(description="The `id` of a scan, from POST or GET /v1/scans")]
_WHOLE_ARCHIVE = {"path": "", "model": DEFAULT_MODEL, "pfa": DEFAULT_PFA}

router = APIRouter(prefix="/v1/scans", tags=["Archive scans"])


def _worded(scan: Scan, caller: Caller) -> Scan:
    if not scan.error:
        return scan
    wording = caller.for_scans.about(scan.options.path, scan.error_recording)
    return scan.model_copy(update={"error": wording(scan.error)})


@router.post("", status_code=202, response_model=Scan)
async def start_scan(options: Annotated[ScanOptions, Body(examples=[_WHOLE_ARCHIVE])], backend: WithBackend) -> Any:
    """Queues a scan of the archive, or of a path within it."""
    return await backend.scans("start", options)


@router.get("")
async def list_scans(backend: WithBackend, caller: WithCaller) -> list[Scan]:
    """The newest first."""
    return [_worded(scan, caller) for scan in await backend.scans("listing")]


@router.get("/{id}")
async def follow_scan(id: ScanId, backend: WithBackend, caller: WithCaller) -> Scan:
    return _worded(await backend.scans("status", id), caller)


@router.delete("/{id}")
async def cancel_scan(id: ScanId, backend: WithBackend, caller: WithCaller) -> Scan:
    """What it has finished is kept, and is in its report."""
    return _worded(await backend.scans("cancel", id), caller)


@router.get("/{id}/events", response_model=EventPage)
async def scan_events(
    id: ScanId,
    backend: WithBackend,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """Of the recordings that are finished so far."""
    return await backend.scans("events", id, offset, limit)


@router.get("/{id}/report/{name:path}", include_in_schema=False)
async def scan_report(id: ScanId, name: str, backend: WithBackend) -> Response:
    """A report is read in a browser, so its advice names the page's fields."""
    return HTMLResponse(await backend.scans("page", id, name, Caller(is_page=True).for_scans))
