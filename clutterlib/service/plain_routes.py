"""The routes of the plain API."""

import asyncio
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from clutterlib.errors import first_complaint
from clutterlib.service.backend import WithBackend, as_response
from clutterlib.service.messages import (
    Detection,
    DetectOptions,
    EventPage,
    ModelInfo,
    RefusedError,
    Scan,
    ScanOptions,
    Upload,
)

EXAMPLES = 10
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "required": ["file"], "properties": {"file": _FILE, "radar": _FILE, "pulse": _FILE}}
_BODY = {
    "required": True,
    "content": {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}},
}

router = APIRouter(prefix="/v1", tags=["Plain API"])


@router.get("/models")
async def list_models(backend: WithBackend) -> list[ModelInfo]:
    return await backend.models()


@router.post("/detect", response_model=Detection, openapi_extra={"requestBody": _BODY})
async def detect(options: Annotated[DetectOptions, Query()], request: Request, backend: WithBackend) -> Response:
    """A recording's events. Send it as the body, or as a form's `file`: twice for SigMF.

    A form may also hold `radar` or `sonar`, the YAML that describes it; `pulse`, for raw pings; and any parameter.
    """
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        files, beside, options = await _from_form(request, options)
    else:
        files, beside = [Upload(options.name, await request.body())], {}
    return await backend.score("detect", files, beside, options)


async def _from_form(request: Request, options: DetectOptions) -> tuple[list[Upload], dict[str, Upload], DetectOptions]:
    files, beside, fields = list[Upload](), dict[str, Upload](), options.model_dump(exclude_unset=True)
    async with request.form(max_files=4, max_fields=20) as form:
        for key, value in form.multi_items():
            if key in ("radar", "sonar", "pulse"):
                content = await value.read() if isinstance(value, UploadFile) else value.encode()
                beside["pulse" if key == "pulse" else "radar"] = Upload(key, content)
            elif isinstance(value, UploadFile):
                files.append(Upload(value.filename or options.name, await value.read()))
            elif value:
                fields[key] = [*fields.get(key, []), value] if key == "pol" else value
    try:
        return files, beside, DetectOptions.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(422, f"{first_complaint(error)}.") from error


@router.get("/example", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
async def example(
    seed: Annotated[int, Query(ge=0, lt=EXAMPLES)] = 0, kind: Literal["radar", "sonar"] = "radar"
) -> Response:
    """A simulated IPIX file with a floating target, or an HDF5 file of pings with two cylinders and two rocks."""
    return Response(await asyncio.to_thread(_simulated, seed, kind), media_type="application/octet-stream")


@lru_cache(maxsize=EXAMPLES)
def _simulated(seed: int, kind: str) -> bytes:
    from clutterlib.simulate.radar.ipix_file import write_scene
    from clutterlib.simulate.radar.processes import Radar
    from clutterlib.simulate.radar.scene import Scene
    from clutterlib.simulate.sonar.ping_file import write_line
    from clutterlib.simulate.sonar.setup import Setup
    from clutterlib.simulate.sonar.survey_line import SurveyLine

    with tempfile.TemporaryDirectory() as folder:
        if kind == "sonar":
            write_line(SurveyLine(Setup(), seed, pings=64, targets=2, rocks=2), file := Path(folder, "simulated.h5"))
        else:
            write_scene(Scene(seed, Radar(pulses=20_000, cells=12), scr_db=-3), file := Path(folder, "simulated.cdf"))
        return file.read_bytes()


@router.post("/scans", status_code=202, response_model=Scan)
async def start_scan(options: ScanOptions, backend: WithBackend) -> Any:
    """Queues a scan of the archive, or of a path within it."""
    return await backend.scans("start", options)


@router.get("/scans", response_model=list[Scan])
async def list_scans(backend: WithBackend) -> Any:
    """The newest first."""
    return await backend.scans("listing")


@router.get("/scans/{id}", response_model=Scan)
async def follow_scan(id: str, backend: WithBackend) -> Any:
    return await backend.scans("status", id)


@router.delete("/scans/{id}", response_model=Scan)
async def cancel_scan(id: str, backend: WithBackend) -> Any:
    """What it has finished is kept."""
    return await backend.scans("cancel", id)


@router.get("/scans/{id}/events", response_model=EventPage)
async def scan_events(
    id: str,
    backend: WithBackend,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """Of the recordings that are finished so far."""
    return await backend.scans("events", id, offset, limit)


@router.get("/scans/{id}/report/{name:path}", include_in_schema=False)
async def scan_report(id: str, name: str, backend: WithBackend) -> Response:
    return as_response(await backend.scans("page", id, name))
