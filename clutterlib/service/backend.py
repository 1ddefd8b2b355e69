"""The gateway's calls to the other deployments, within a request's time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import ray
from fastapi import Depends, Request, Response
from ray.serve.handle import DeploymentHandle, DeploymentResponse

from clutterlib.service.config import Config
from clutterlib.service.messages import Answer, ModelInfo, RefusedError, no_such_model, out_of_time

READY_WITHIN_S = 10.0
MOST_REPLICAS = 3  # that one request may lose, so that a request which kills them can't kill all for ever


class Backend:
    def __init__(self, config: Config, detectors: DeploymentHandle, scans: DeploymentHandle | None) -> None:
        self.config = config
        self.limits = config.limits
        self._detectors = detectors
        self._scans = scans

    async def models(self) -> list[ModelInfo]:
        return list(await self._call(lambda _: self._detectors.listing.remote()))

    async def has_replicas(self) -> bool:
        with suppress(TimeoutError, RefusedError):
            return bool(await asyncio.wait_for(self.models(), READY_WITHIN_S))
        return False

    async def model(self, name: str) -> ModelInfo:
        models = {model.name: model for model in await self.models()}
        if name not in models:
            raise no_such_model(name, models)
        return models[name]

    async def score(self, method: str, *arguments: Any) -> Response:
        return as_response(await self._call(lambda left: getattr(self._detectors, method).remote(*arguments, left)))

    async def scans(self, method: str, *arguments: Any) -> Any:
        if (scans := self._scans) is None:
            raise RefusedError(404, "this service has no archive. Its operator can start it with one.")
        return await self._call(lambda _: scans.call.remote(method, *arguments), tries=1)

    async def _call(self, send: Callable[[float], Any], tries: int = MOST_REPLICAS) -> Any:
        deadline = time.monotonic() + self.limits.seconds
        for _ in range(tries):
            pending: DeploymentResponse = send(left := deadline - time.monotonic())
            try:
                async with asyncio.timeout(left):
                    value = await pending
            except TimeoutError:
                raise out_of_time(self.limits.seconds) from None
            except ray.exceptions.RayActorError:
                continue
            finally:
                pending.cancel()
            if isinstance(value, RefusedError):
                raise value
            return value
        raise RefusedError(429, "the replica that had this request was lost. Try again shortly.")


def as_response(answer: Answer) -> Response:
    return Response(answer.body, headers=answer.headers)


async def _backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


WithBackend = Annotated[Backend, Depends(_backend_of)]
