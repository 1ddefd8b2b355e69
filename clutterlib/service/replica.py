"""The deployment that holds the models and scores requests.

Each request runs in a thread of its own. The tiles of all requests meet in one batch, which one more thread scores.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from ray import serve

from clutterlib.detectors.interface import Detector
from clutterlib.detectors.network import NetworkDetector
from clutterlib.errors import ClutterError
from clutterlib.pipelines.gpus import own_device
from clutterlib.readers.machine_faults import machine_fault
from clutterlib.scanning.choice import model_for
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.tile import Tile
from clutterlib.service import answers, protocol
from clutterlib.service.config import Limits, ServiceConfig
from clutterlib.service.live.replay import replay, simulated
from clutterlib.service.messages import Answer, DetectOptions, ModelInfo, RefusedError, Upload, out_of_time
from clutterlib.service.models import HostedModels, Model
from clutterlib.service.prometheus import WindowMetrics
from clutterlib.service.uploads import FILES_AT_ONCE, UploadReader
from clutterlib.service.wording import FOR_TENSORS, Wording

REQUESTS_AT_ONCE = 8

# Gives the last arguments of a function in `answers`, once the request's model is known.
ScorerOf = Callable[[Model], tuple[Model, Detector, Limits, answers.Count]]


@dataclass(frozen=True)
class _BatchedDetector:
    """Stands in for a detector, but its `score_heads` sends the tile to the replica's batch."""

    detector: Detector
    score_heads: Callable[[Tile], np.ndarray]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.detector, name)


class Detectors:
    """The deployment. A refusal is returned, as Serve would log one that is raised as a fault."""

    def __init__(self, config: ServiceConfig) -> None:
        self.limits = config.limits
        self.models = HostedModels(config.bundles, own_device())
        self.uploads = UploadReader(config.limits)
        self.metrics = WindowMetrics()
        self._files = asyncio.Semaphore(FILES_AT_ONCE)
        self._request_threads = ThreadPoolExecutor(REQUESTS_AT_ONCE, initializer=torch.set_num_threads, initargs=(1,))
        self._scoring_thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))

    async def listing(self) -> list[ModelInfo]:
        return [model.info for model in self.models.by_name.values()]

    async def infer(self, name: str, version: str | None, body: protocol.Body, seconds: float) -> Answer | RefusedError:
        def work(scorer_of: ScorerOf) -> Answer:
            return answers.infer(version, body, *scorer_of(self.models[name]))

        return await self._answer(seconds, work, FOR_TENSORS, threading.Event())

    async def detect(
        self,
        files: Sequence[Upload],
        site_files: dict[str, Upload],
        options: DetectOptions,
        wording: Wording,
        seconds: float,
    ) -> Answer | RefusedError:
        def work(scorer_of: ScorerOf) -> Answer:
            model = self.models[options.model] if options.model else None
            recording = self.uploads.read(files, site_files, options, model.manifest if model else None, abandoned)
            if not model or recording.sweeps:
                model = model or self.models[model_for(recording)]
                recording = for_model(recording, model.manifest.kind, model.manifest.records)
            return answers.detect(recording, files, site_files, options, wording, *scorer_of(model))

        abandoned = threading.Event()
        async with self._files:
            return await self._answer(seconds, work, wording, abandoned)

    async def replay(
        self,
        files: Sequence[Upload],
        site_files: dict[str, Upload],
        options: DetectOptions,
        wording: Wording,
        seconds: float,
    ) -> Answer | RefusedError:
        def work(_: ScorerOf) -> Answer:
            recording = self.uploads.read(files, site_files, options, None, abandoned)
            return replay(recording, next(iter(options.pol), None), self.limits.body_bytes, wording)

        abandoned = threading.Event()
        async with self._files:
            return await self._answer(seconds, work, wording, abandoned)

    async def replay_example(self, seed: int, seconds: float) -> Answer | RefusedError:
        def work(_: ScorerOf) -> Answer:
            return replay(simulated(seed), None, self.limits.body_bytes, FOR_TENSORS)

        async with self._files:
            return await self._answer(seconds, work, FOR_TENSORS, threading.Event())

    async def _answer(
        self, seconds: float, work: Callable[[ScorerOf], Answer], wording: Wording, abandoned: threading.Event
    ) -> Answer | RefusedError:
        """Runs `work` in a thread, which gives up at its next tile once the caller has left or the time is up."""
        loop = asyncio.get_running_loop()
        deadline = time.monotonic() + seconds

        def score(model: Model, tile: Tile) -> np.ndarray:
            if abandoned.is_set() or time.monotonic() > deadline:
                raise out_of_time(self.limits.seconds)
            scores = asyncio.run_coroutine_threadsafe(self._score((model.detector, tile)), loop).result()
            if isinstance(scores, Exception):
                raise scores
            return np.asarray(scores)

        def scorer_of(model: Model) -> tuple[Model, Any, Limits, answers.Count]:
            detector = _BatchedDetector(model.detector, partial(score, model))
            return model, detector, self.limits, partial(self.metrics.count, model.info.name)

        def run() -> Answer | RefusedError:
            try:
                return work(scorer_of)
            except ClutterError as error:
                return RefusedError.of(error, wording)
            except RefusedError as error:
                return RefusedError(error.status_code, error.detail)  # without its traceback, which holds the samples

        try:
            return await loop.run_in_executor(self._request_threads, run)
        finally:
            abandoned.set()

    # There is no wait: a batch is whatever came while the one before was scored.
    @serve.batch(max_batch_size=REQUESTS_AT_ONCE, batch_wait_timeout_s=0)
    async def _score(self, jobs: list[tuple[Detector, Tile]]) -> list[np.ndarray | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self._scoring_thread, score_together, jobs)


def score_together(jobs: Sequence[tuple[Detector, Tile]]) -> list[np.ndarray | Exception]:
    """Each tile's scores (heads, cells, windows), or its error.

    A network sees each cell alone, so tiles of one length and waveform are stacked as if they were cells of one tile.
    """
    groups = defaultdict[object, list[int]](list)
    for index, (detector, tile) in enumerate(jobs):
        stacks = isinstance(detector, NetworkDetector)
        groups[(id(detector), tile.waveform, tile.iq.shape[2]) if stacks else index].append(index)
    scores = dict[int, np.ndarray | Exception]()
    for members in groups.values():
        detector, stacked = jobs[members[0]]
        tiles = [jobs[index][1] for index in members]
        parts = [tile.iq[:, tile.cells_to_score] for tile in tiles] if tiles[1:] else []  # one of sweeps has no `iq`
        try:
            if parts:
                joined = torch.cat(parts, 1) if isinstance(parts[0], torch.Tensor) else np.concatenate(parts, 1)
                stacked = replace(stacked, iq=joined, cells_to_score=slice(None))
            edges = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
            scores.update(zip(members, np.split(detector.score_heads(stacked), edges, axis=1), strict=True))
        except Exception as error:  # it comes of what the tiles have in common, so each would meet it alone
            scores.update(dict.fromkeys(members, machine_fault("scoring", error) or error))
    return [scores[index] for index in range(len(jobs))]
