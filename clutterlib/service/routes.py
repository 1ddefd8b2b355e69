"""The HTTP routes: the plain API and the archive's scans under /v1, and the Open Inference Protocol under /v2.

A route's docstring is its description on the /docs page.
"""

import asyncio
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import fastapi
import numpy as np
import ray
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ValidationError
from ray.serve.handle import DeploymentHandle
from starlette.datastructures import UploadFile

from clutterlib import __version__
from clutterlib.errors import first_complaint
from clutterlib.scanning.settings import DEFAULT_MODEL, DEFAULT_PFA
from clutterlib.service import protocol
from clutterlib.service.config import ServiceConfig
from clutterlib.service.messages import (
    ContactPage,
    Detection,
    DetectOptions,
    EventPage,
    ModelInfo,
    RefusedError,
    Scan,
    ScanOptions,
    ServiceInfo,
    TrackPage,
    Upload,
    no_such_model,
    out_of_time,
    shareable,
)
from clutterlib.service.own_files import as_uploads, reading_own_files, service_info
from clutterlib.service.wording import Caller, WithCaller, Wording

READY_WITHIN_S = 10.0
MOST_LOST_REPLICAS = 3  # for one request, so that a request which kills replicas can't go on doing so
EXAMPLE_SEEDS = 10

MOST_FILES = 256  # in a form, as each sweep of WaMoS is a file
_EXAMPLE_NAMES = {"radar": "simulated.cdf", "sweeps": "simulated.h5", "sonar": "simulated.h5"}
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "required": ["file"], "properties": {"file": _FILE, "radar": _FILE, "pulse": _FILE}}
_DETECT_BODY = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}
_NOISE = np.random.default_rng(0).normal(scale=30, size=(1024, 1, 2)).round()  # a second of one cell, in counts
_INFER_BODY = {
    "application/json": {
        "schema": {"type": "object", "required": ["inputs"]},
        "example": {
            "parameters": {"prf": 1000, "carrier": 9.39e9, "pfa": 0.01},
            "inputs": [{"name": "iq", "datatype": "FP32", "shape": [*_NOISE.shape], "data": _NOISE.ravel().tolist()}],
        },
    }
}


@dataclass(frozen=True)
class Backend:
    """Calls the other deployments for a route, within a request's time limit."""

    config: ServiceConfig
    detectors: DeploymentHandle
    archive_scans: DeploymentHandle | None

    async def models(self) -> Any:
        return await self._call(lambda _: self.detectors.listing.remote())

    async def model(self, name: str, request: Request) -> ModelInfo:
        """The model with this name, and with the version that the request's path may name."""
        models: dict[str, ModelInfo] = {model.name: model for model in await self.models()}
        if name not in models:
            raise no_such_model(name, models)
        protocol.check_version(models[name], request.path_params.get("version"))
        return models[name]

    async def score(self, method: str, *arguments: Any) -> Response:
        answer = await self._call(lambda seconds: getattr(self.detectors, method).remote(*arguments, seconds))
        return Response(answer.body, headers=answer.headers)

    async def scans(self, method: str, *arguments: Any) -> Any:
        if (scans := self.archive_scans) is None:
            raise RefusedError(404, "this service has no archive. Its operator can start it with one.")
        return await self._call(lambda _: scans.call.remote(method, *arguments), tries=1)

    async def _call(self, send: Callable[[float], Any], tries: int = MOST_LOST_REPLICAS) -> Any:
        """`send` is given the seconds that are left. Serve itself doesn't repeat a call whose replica has died."""
        deadline = time.monotonic() + self.config.limits.seconds
        for _ in range(tries):
            pending = send(seconds_left := deadline - time.monotonic())
            try:
                async with asyncio.timeout(seconds_left):
                    value = await pending
            except TimeoutError:
                raise out_of_time(self.config.limits.seconds) from None
            except ray.exceptions.RayActorError:
                continue
            finally:
                pending.cancel()
            if isinstance(value, RefusedError):
                raise value
            return value
        raise RefusedError(429, "the replica that had this request was lost. Try again shortly.")


async def _backend_of(request: Request) -> Any:
    return request.app.state.backend


WithBackend = Annotated[Backend, Depends(_backend_of)]


plain_api = APIRouter(prefix="/v1", tags=["Plain API"])


@plain_api.get("/models", response_model=list[ModelInfo])
async def list_models(backend: WithBackend) -> Any:
    return await backend.models()


@plain_api.get("/service")
async def describe_service(backend: WithBackend) -> ServiceInfo:
    """Whether it has an archive, and the site file and pulse that it reads recordings with."""
    return await reading_own_files(service_info, backend.config)


@plain_api.post(
    "/detect", response_model=Detection, openapi_extra={"requestBody": {"required": True, "content": _DETECT_BODY}}
)
async def detect(
    options: Annotated[DetectOptions, Query()], request: Request, backend: WithBackend, caller: WithCaller
) -> Response:
    """A recording's contacts, and then its events. Send it as the body, or as a form's `file`: twice for SigMF.

    A form may also hold `radar` or `sonar`, the YAML that describes it; `pulse`, for raw pings; and any parameter.
    Many WaMoS files make one recording. For a file to try, download one from /v1/example, and set `site` to false.
    """
    return await backend.score("detect", *await uploaded(options, request, backend, caller))


async def uploaded(
    options: DetectOptions, request: Request, backend: Backend, caller: Caller
) -> tuple[list[Upload], dict[str, Upload], DetectOptions, Wording]:
    """A request's recording, its site file and pulse, its options, and the wording of messages about them."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        files, site_files, options = await _read_form(request, options)
    else:
        files = [Upload.sent_as(options.name, await request.body())]
        site_files = {}
    if options.site:
        site_files = await reading_own_files(as_uploads, backend.config) | site_files
    wording = caller.for_uploads.about(*(upload.name for upload in (*files, *site_files.values())))
    return files, site_files, options, wording


async def _read_form(request: Request, options: DetectOptions) -> tuple[list[Upload], dict[str, Upload], DetectOptions]:
    """The recording's files, its site file and pulse, and the options with the form's fields added."""
    files = []
    site_files = {}
    fields = options.model_dump(exclude_unset=True)
    async with request.form(max_files=MOST_FILES, max_fields=20) as form:
        for key, value in form.multi_items():
            if not (value.filename or value.size if isinstance(value, UploadFile) else value):
                continue  # browsers and /docs send a form's unused fields too
            if key in ("radar", "sonar", "pulse"):
                site_files["pulse" if key == "pulse" else "radar"] = await _as_upload(value, key)
            elif isinstance(value, UploadFile):
                files.append(await _as_upload(value, options.name))
            else:
                fields[key] = [*fields.get(key, []), value] if key == "pol" else value
    try:
        return files, site_files, DetectOptions.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(422, f"{first_complaint(error)}.") from error


async def _as_upload(value: UploadFile | str, name: str) -> Upload:
    if isinstance(value, str):
        return Upload(name, value.encode())
    return Upload.sent_as(value.filename or name, await value.read())


@plain_api.get("/example", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
async def example(
    seed: Annotated[int, Query(ge=0, lt=EXAMPLE_SEEDS)] = 0, kind: Literal["radar", "sweeps", "sonar"] = "radar"
) -> Response:
    """A simulated IPIX file with a floating target, or an HDF5 file: of sweeps with boats, or of sonar pings."""
    headers = {"content-disposition": f'attachment; filename="{_EXAMPLE_NAMES[kind]}"'}
    return Response(await asyncio.to_thread(_simulated_file, seed, kind), 200, headers, "application/octet-stream")


@lru_cache(maxsize=EXAMPLE_SEEDS)
def _simulated_file(seed: int, kind: str) -> bytes:
    from clutterlib.api.simulating import simulate_sweeps
    from clutterlib.simulate.radar.processes import Radar
    from clutterlib.simulate.radar.scene import Scene, write_scene
    from clutterlib.simulate.sonar.setup import Setup
    from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line

    writers: dict[str, Callable[[Path], object]] = {
        "radar": lambda file: write_scene(Scene(seed, Radar(pulses=20_000, cells=12), scr_db=-3), file),
        "sweeps": lambda file: simulate_sweeps(file, seed=seed, seconds=40, spokes=720, cells=256),
        "sonar": lambda file: write_line(SurveyLine(Setup(), seed, pings=64, targets=2, rocks=2), file),
    }
    with tempfile.TemporaryDirectory() as folder:
        writers[kind](file := Path(folder, _EXAMPLE_NAMES[kind]))
        return file.read_bytes()


scans_api = APIRouter(prefix="/v1/scans", tags=["Archive scans"])
ScanId = Annotated[str, fastapi.Path(description="The `id` of a scan, from POST or GET /v1/scans")]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]


@scans_api.post("", status_code=202, response_model=Scan)
async def start_scan(
    options: Annotated[ScanOptions, Body(examples=[{"path": "", "pfa": DEFAULT_PFA}])],
    backend: WithBackend,
) -> Any:
    """Queues a scan of the archive, or of a path within it."""
    return await backend.scans("start", options)


@scans_api.get("")
async def list_scans(backend: WithBackend, caller: WithCaller) -> list[Scan]:
    """The newest first."""
    return [caller.for_scans.in_scan(scan) for scan in await backend.scans("listing")]


@scans_api.get("/{id}")
async def follow_scan(id: ScanId, backend: WithBackend, caller: WithCaller) -> Scan:
    return caller.for_scans.in_scan(await backend.scans("status", id))


@scans_api.delete("/{id}")
async def cancel_scan(id: ScanId, backend: WithBackend, caller: WithCaller) -> Scan:
    """What it has finished is kept, and is in its report."""
    return caller.for_scans.in_scan(await backend.scans("cancel", id))


@scans_api.get("/{id}/contacts", response_model=ContactPage)
async def scan_contacts(id: ScanId, backend: WithBackend, offset: Offset = 0, limit: Limit = 100) -> Any:
    """One row for each object, the least likely to be false first. A scan links its contacts as it ends."""
    return await backend.scans("contacts", id, offset, limit)


@scans_api.get("/{id}/tracks", response_model=TrackPage)
async def scan_tracks(
    id: ScanId,
    backend: WithBackend,
    contact: Annotated[int | None, Query(ge=1, lt=2**31, description="Default: all")] = None,
    offset: Offset = 0,
    limit: Limit = 1000,
) -> Any:
    """Where a contact is, about once a second."""
    return await backend.scans("tracks", id, contact, offset, limit)


@scans_api.get("/{id}/view", include_in_schema=False)
async def scan_view(id: ScanId, backend: WithBackend) -> Response:
    """What the page draws of a scan's contacts."""
    return Response(await backend.scans("view", id), media_type="application/json")


@scans_api.get("/{id}/events", response_model=EventPage)
async def scan_events(id: ScanId, backend: WithBackend, offset: Offset = 0, limit: Limit = 100) -> Any:
    """The events of the recordings that are finished so far."""
    return await backend.scans("events", id, offset, limit)


@scans_api.get("/{id}/report/{name:path}", include_in_schema=False)
async def scan_report(id: ScanId, name: str, backend: WithBackend) -> Response:
    """A report is read in a browser, so its advice names the page's fields."""
    return HTMLResponse(await backend.scans("page", id, name, Caller(is_page=True).for_scans))


inference_api = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
HostedName = Annotated[
    str,
    fastapi.Path(description="One that /v1/models lists", openapi_examples={DEFAULT_MODEL: {"value": DEFAULT_MODEL}}),
]


@inference_api.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "clutterlib", "version": __version__, "extensions": ["binary_tensor_data"]}


@inference_api.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@inference_api.get("/health/ready")
async def ready(backend: WithBackend) -> dict[str, bool]:
    """Answers 400, as the protocol asks, while no replica holds the models."""
    with suppress(TimeoutError, RefusedError):
        return {"ready": bool(await asyncio.wait_for(backend.models(), READY_WITHIN_S))}
    raise RefusedError(400, "no replica holds the models.")


@inference_api.get("/models/{name}")
@inference_api.get("/models/{name}/versions/{version}", include_in_schema=False)
async def model_metadata(name: HostedName, request: Request, backend: WithBackend) -> dict[str, Any]:
    return protocol.metadata(await backend.model(name, request))


@inference_api.get("/models/{name}/ready")
@inference_api.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
async def model_ready(name: HostedName, request: Request, backend: WithBackend) -> dict[str, Any]:
    return {"name": (await backend.model(name, request)).name, "ready": True}


@inference_api.post("/models/{name}/infer", openapi_extra={"requestBody": {"required": True, "content": _INFER_BODY}})
@inference_api.post("/models/{name}/versions/{version}/infer", include_in_schema=False)
async def infer(name: HostedName, request: Request, backend: WithBackend) -> Response:
    """Input `iq`, FP32, pulses × cells × 2. Parameters `prf`, `carrier`, `pfa` and `integrate`.
    A sonar model takes `pings`, FP32, pings × samples, with `sample_rate`. Complex pings have a last axis of I and Q,
    and need `carrier`. Raw pings need a second input, `pulse`: samples, or samples × 2.

    Outputs `score`, `threshold`, `detected` and `score_integrated`, each windows × cells. By default, all four.
    """
    encoding = request.headers.get("content-encoding", "identity").lower()
    body = protocol.Body(shareable(await request.body()), request.headers.get(protocol.HEADER_LENGTH), encoding)
    return await backend.score("infer", name, request.path_params.get("version"), body)
