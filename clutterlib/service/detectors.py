"""The deployment that holds the models. Each request has a thread, and all their tiles meet in one batch."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import ray
import torch
from ray import serve

from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import best_device
from clutterlib.errors import ClutterError
from clutterlib.sensors.tile import Tile
from clutterlib.service import answers
from clutterlib.service.batching import score_together
from clutterlib.service.config import Config
from clutterlib.service.messages import Answer, DetectOptions, ModelInfo, RefusedError, Upload, out_of_time
from clutterlib.service.meters import WindowMeters
from clutterlib.service.models import Model, Models
from clutterlib.service.protocol import Body
from clutterlib.service.uploads import FILES_AT_ONCE, Uploads
from clutterlib.service.wording import FOR_TENSORS, Wording

REQUESTS_AT_ONCE = 8


class _Relay:
    """A detector whose tiles are scored elsewhere."""

    def __init__(self, detector: Detector, score: Callable[[Tile], np.ndarray]) -> None:
        self.detector, self.score = detector, score

    def __getattr__(self, name: str) -> Any:
        return getattr(self.detector, name)


class Detectors:
    def __init__(self, config: Config) -> None:
        self.limits, self.models = config.limits, Models(config, best_device() if ray.get_gpu_ids() else "cpu")
        self.uploads, self.meters = Uploads(config.limits), WindowMeters()
        self._files = asyncio.Semaphore(FILES_AT_ONCE)
        one_core = partial(ThreadPoolExecutor, initializer=torch.set_num_threads, initargs=(1,))
        self._requests, self._scorer = one_core(REQUESTS_AT_ONCE), one_core(1)

    async def listing(self) -> list[ModelInfo]:
        return [model.info for model in self.models.held.values()]

    async def infer(self, name: str, version: str | None, body: Body, seconds: float) -> Answer | RefusedError:
        return await self._answer(name, seconds, partial(answers.infer, version, body), FOR_TENSORS, threading.Event())

    async def detect(
        self,
        files: Sequence[Upload],
        beside: dict[str, Upload],
        options: DetectOptions,
        wording: Wording,
        seconds: float,
    ) -> Answer | RefusedError:
        def work(model: Model, *rest: Any) -> Answer:
            recording = self.uploads.read(
                files, beside, options, model.manifest.kind, model.manifest.records, abandoned
            )
            return answers.detect(recording, beside, options, wording, model, *rest)

        abandoned = threading.Event()
        async with self._files:
            return await self._answer(options.model, seconds, work, wording, abandoned)

    async def _answer(
        self, name: str, seconds: float, work: Callable[..., Answer], wording: Wording, abandoned: threading.Event
    ) -> Answer | RefusedError:
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + seconds

        def score(model: Model, tile: Tile) -> np.ndarray:
            if abandoned.is_set() or time.monotonic() > deadline:
                raise out_of_time(self.limits.seconds)
            scores = asyncio.run_coroutine_threadsafe(self._score((model.detector, tile)), loop).result()
            if isinstance(scores, Exception):
                raise scores
            return np.asarray(scores)

        def run() -> Answer | RefusedError:
            try:
                model = self.models[name]
                relay = _Relay(model.detector, partial(score, model))
                return work(model, relay, self.limits, partial(self.meters.decided, name))
            except ClutterError as error:
                return RefusedError.of(error, wording)
            except RefusedError as error:
                return RefusedError(error.status, error.cause)  # without its traceback, which holds the samples

        try:
            return await loop.run_in_executor(self._requests, run)
        finally:
            abandoned.set()

    # No wait: a batch is whatever came while the one before was scored.
    @serve.batch(max_batch_size=REQUESTS_AT_ONCE, batch_wait_timeout_s=0)
    async def _score(self, jobs: list[tuple[Detector, Tile]]) -> list[np.ndarray | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self._scorer, score_together, jobs)
