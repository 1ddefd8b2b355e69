"""The two places where a fit runs: on Ray Train's workers, or in one Ray task. Either restarts it if it is killed."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
import ray.data
import ray.train
import ray.train.torch
import torch
from ray.train.v2.api.config import FailureConfig
from ray.util.queue import Empty, Queue

from clutterlib.errors import UsageError
from clutterlib.pipelines.capacity import gets_gpus
from clutterlib.pipelines.cluster import ray_storage
from clutterlib.pipelines.gpus import own_device
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.storage.locations import Place, remove_folder
from clutterlib.training.examples.sources import Batch
from clutterlib.training.fit import Feed, Report, Stream, fit
from clutterlib.training.gradient_descent import from_first_worker, rank_and_world
from clutterlib.training.run import TrainingRun

PLACEMENT_TRIES = 10  # of a minute each, for a group of workers that can't start


@dataclass(frozen=True)
class Work:
    run: TrainingRun
    folder: Place  # absolute, and the same on every node
    windows: int
    validation: ray.data.Dataset | None

    def reports(
        self, training: ray.data.Dataset | ray.data.DataIterator | None, device: torch.device
    ) -> Iterator[Report]:
        validation = _stream(self.validation) if self.validation is not None else None
        threads = torch.get_num_threads()
        torch.set_num_threads(self.run.job.compute.threads)
        try:
            yield from fit(self.run, Feed(_stream(training), self.windows, validation), self.folder, device)
        finally:
            torch.set_num_threads(threads)


def _stream(source: Any) -> Stream:
    whole: list[Batch] = []

    def batches(rows: int) -> Iterator[Batch]:
        """What comes in one batch is kept, as a small epoch takes less time than Ray Data needs to start."""
        if whole:
            yield from whole
            return
        for number, batch in enumerate(source.iter_batches(batch_size=rows)):
            whole[:] = [batch] if number == 0 and len(batch["label"]) < rows else []
            yield batch

    return batches


def in_task(work: Work, training: ray.data.Dataset | None) -> Generator[Report, None, None]:
    """For one worker. A task reuses a warm process, where Ray Train starts several new ones for each fit."""
    compute = work.run.job.compute
    # Not retried by Ray, which would take a resumed fit's reports for repeats and drop them.
    task = ray.remote(num_cpus=compute.threads, num_gpus=int(gets_gpus(work.run.on_gpu)), max_retries=0)(_fit)
    for failures in range(compute.max_failures + 1):
        # DEFAULT takes it out of a trial's placement group, which has no CPU.
        reports: Any = task.options(name="fit", scheduling_strategy="DEFAULT").remote(work, training)
        try:
            for report in reports:
                yield ray.get(report)
            return
        except GeneratorExit:
            ray.cancel(reports)
            raise
        except ray.exceptions.RayError as error:
            if isinstance(error, ray.exceptions.RayTaskError) or failures == compute.max_failures:
                raise as_clutter_error(error) from error


def _fit(work: Work, training: ray.data.Dataset | None) -> Iterator[Report]:
    yield from work.reports(training, torch.device(own_device()))


def on_workers(work: Work, training: ray.data.Dataset) -> Generator[Report, None, None]:
    """Data-parallel, with Ray Train. The workers wait after each epoch, and stop cleanly if this is closed there."""
    compute, storage = work.run.job.compute, work.folder / ".ray"
    on_gpu = gets_gpus(compute.gpu)
    reports, replies = (Queue(actor_options={"num_cpus": 0}) for _ in range(2))
    remove_folder(storage)  # a checkpoint is ours to keep, so Ray has nothing to resume
    trainer = ray.train.torch.TorchTrainer(
        _worker,
        train_loop_config={"work": work, "reports": reports, "replies": replies},
        datasets={"train": training},
        dataset_config=ray.train.DataConfig(
            execution_options=ray.data.ExecutionOptions(preserve_order=True), enable_shard_locality=False
        ),
        scaling_config=ray.train.ScalingConfig(
            num_workers=compute.workers,
            use_gpu=on_gpu,
            resources_per_worker={"CPU": compute.threads} | ({"GPU": 1} if on_gpu else {}),
        ),
        run_config=ray.train.RunConfig(
            name="fit",
            **ray_storage(storage),
            failure_config=FailureConfig(max_failures=compute.max_failures, controller_failure_limit=PLACEMENT_TRIES),
        ),
    )
    outcome: Future[BaseException | None] = Future()

    def train() -> None:
        try:
            trainer.fit()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_result(as_clutter_error(error))

    # Off the main thread, where Ray would take over Ctrl-C; a daemon, so that exit never waits for it.
    threading.Thread(target=train, daemon=True).start()
    try:
        while not (outcome.done() and reports.empty()):
            with suppress(Empty):
                report = reports.get(timeout=0.2)
                if "error" in report:
                    outcome.result()
                    raise UsageError(report["error"])
                go_on = False
                try:
                    yield report
                    go_on = True
                finally:
                    if "step" not in report and ray.is_initialized():
                        replies.put(go_on)
                        if not go_on:
                            outcome.result()  # only then are the workers' CPUs free for the next trial
        if error := outcome.result():
            raise error
    finally:
        remove_folder(storage)


def _worker(config: dict[str, Any]) -> None:
    is_first = rank_and_world()[0] == 0
    try:
        for report in config["work"].reports(ray.train.get_dataset_shard("train"), ray.train.torch.get_device()):
            if is_first:
                config["reports"].put(report)
            if "step" not in report:
                ray.train.report(report)
                if not from_first_worker(config["replies"].get() if is_first else None):
                    return
    except UsageError as error:  # raised on every worker; a restart would only meet it again
        if is_first:
            config["reports"].put({"error": str(error)})
