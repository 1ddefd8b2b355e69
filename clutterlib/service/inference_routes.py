"""The routes of the Open Inference Protocol."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Request, Response

from clutterlib import __version__
from clutterlib.scanning.settings import DEFAULT_MODEL
from clutterlib.service import protocol
from clutterlib.service.backend import Backend, WithBackend
from clutterlib.service.messages import ModelInfo, RefusedError

ModelName = Annotated[
    str, Path(description="One that /v1/models lists", openapi_examples={DEFAULT_MODEL: {"value": DEFAULT_MODEL}})
]

_NOISE = np.random.default_rng(0).normal(scale=30, size=(1024, 1, 2)).round()  # a second of one cell, in counts
_EXAMPLE = {
    "parameters": {"prf": 1000, "carrier": 9.39e9, "pfa": 0.01},
    "inputs": [{"name": "iq", "datatype": "FP32", "shape": list(_NOISE.shape), "data": _NOISE.ravel().tolist()}],
}
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"type": "object", "required": ["inputs"]}, "example": _EXAMPLE}},
}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "clutterlib", "version": __version__, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def ready(backend: WithBackend) -> dict[str, bool]:
    """A 400, as the protocol asks, while no replica holds the models."""
    if not await backend.has_replicas():
        raise RefusedError(400, "no replica holds the models.")
    return {"ready": True}


async def _model(backend: Backend, name: str, request: Request) -> ModelInfo:
    model = await backend.model(name)
    protocol.check_version(model, request.path_params.get("version"))
    return model


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}", include_in_schema=False)
async def model_metadata(name: ModelName, request: Request, backend: WithBackend) -> dict[str, Any]:
    return protocol.metadata(await _model(backend, name, request))


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
async def model_ready(name: ModelName, request: Request, backend: WithBackend) -> dict[str, Any]:
    return {"name": (await _model(backend, name, request)).name, "ready": True}


@router.post("/models/{name}/infer", openapi_extra={"requestBody": _BODY})
@router.post("/models/{name}/versions/{version}/infer", include_in_schema=False)
async def infer(name: ModelName, request: Request, backend: WithBackend) -> Response:
    """Input `iq`, FP32, pulses × cells × 2. Parameters `prf`, `carrier`, `pfa` and `integrate`.
    A sonar model takes `pings`, FP32, pings × samples and matched-filtered, with `sample_rate`.

    Outputs `score`, `threshold`, `detected` and `score_integrated`, each windows × cells. By default, all four.
    """
    encoding = request.headers.get("content-encoding", "identity").lower()
    body = protocol.Body(await request.body(), request.headers.get(protocol.HEADER_LENGTH), encoding)
    return await backend.score("infer", name, request.path_params.get("version"), body)
