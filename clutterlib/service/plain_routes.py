"""The routes of the plain API."""

import asyncio
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from clutterlib.errors import first_complaint
from clutterlib.service.backend import WithBackend
from clutterlib.service.messages import Detection, DetectOptions, ModelInfo, RefusedError, ServiceInfo, Upload
from clutterlib.service.site_files import service_info, site_files
from clutterlib.service.wording import WithCaller

EXAMPLES = 10
_EXAMPLE_NAMES = {"radar": "simulated.cdf", "sonar": "simulated.h5"}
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


@router.get("/service")
async def describe_service(backend: WithBackend) -> ServiceInfo:
    """Whether it has an archive, and the site file and pulse that it reads recordings with."""
    return await asyncio.to_thread(service_info, backend.config)


@router.post("/detect", response_model=Detection, openapi_extra={"requestBody": _BODY})
async def detect(
    options: Annotated[DetectOptions, Query()], request: Request, backend: WithBackend, caller: WithCaller
) -> Response:
    """A recording's events. Send it as the body, or as a form's `file`: twice for SigMF.

    A form may also hold `radar` or `sonar`, the YAML that describes it; `pulse`, for raw pings; and any parameter.
    For a file to try, download one from /v1/example, and set `site` to false.
    """
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        files, beside, options = await _from_form(request, options)
    else:
        files, beside = [Upload.sent_as(options.name, await request.body())], {}
    if options.site:
        beside = await asyncio.to_thread(site_files, backend.config) | beside
    wording = caller.for_uploads.about(*(upload.name for upload in (*files, *beside.values())))
    return await backend.score("detect", files, beside, options, wording)


async def _from_form(request: Request, options: DetectOptions) -> tuple[list[Upload], dict[str, Upload], DetectOptions]:
    files, beside, fields = list[Upload](), dict[str, Upload](), options.model_dump(exclude_unset=True)
    async with request.form(max_files=4, max_fields=20) as form:
        for key, value in form.multi_items():
            if _is_left_empty(value):
                continue
            if key in ("radar", "sonar", "pulse"):
                if isinstance(value, UploadFile):
                    upload = Upload.sent_as(value.filename or key, await value.read())
                else:
                    upload = Upload(key, value.encode())
                beside["pulse" if key == "pulse" else "radar"] = upload
            elif isinstance(value, UploadFile):
                files.append(Upload.sent_as(value.filename or options.name, await value.read()))
            else:
                fields[key] = [*fields.get(key, []), value] if key == "pol" else value
    try:
        return files, beside, DetectOptions.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(422, f"{first_complaint(error)}.") from error


def _is_left_empty(value: UploadFile | str) -> bool:
    """Browsers and /docs send a form's unused fields too."""
    return not (value.filename or value.size) if isinstance(value, UploadFile) else not value


@router.get("/example", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
async def example(
    seed: Annotated[int, Query(ge=0, lt=EXAMPLES)] = 0, kind: Literal["radar", "sonar"] = "radar"
) -> Response:
    """A simulated IPIX file with a floating target, or an HDF5 file of pings with two cylinders and two rocks."""
    headers = {"content-disposition": f'attachment; filename="{_EXAMPLE_NAMES[kind]}"'}
    return Response(await asyncio.to_thread(_simulated, seed, kind), 200, headers, "application/octet-stream")


@lru_cache(maxsize=EXAMPLES)
def _simulated(seed: int, kind: str) -> bytes:
    from clutterlib.simulate.radar.ipix_file import write_scene
    from clutterlib.simulate.radar.processes import Radar
    from clutterlib.simulate.radar.scene import Scene
    from clutterlib.simulate.sonar.ping_file import write_line
    from clutterlib.simulate.sonar.setup import Setup
    from clutterlib.simulate.sonar.survey_line import SurveyLine

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, _EXAMPLE_NAMES[kind])
        if kind == "sonar":
            write_line(SurveyLine(Setup(), seed, pings=64, targets=2, rocks=2), file)
        else:
            write_scene(Scene(seed, Radar(pulses=20_000, cells=12), scr_db=-3), file)
        return file.read_bytes()
