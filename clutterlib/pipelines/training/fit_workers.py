"""Running a fit on Ray Train's workers, or in one Ray task, and following it from outside.

Ray restarts a fit whose worker dies, and the fit goes on from its checkpoint. The fit keeps its progress in a small
file of the run's folder, which the command or the Tune trial that waits for it reads.
"""

import json
import math
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

import ray
import ray.data
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device

from clutterlib.detectors.design import Design
from clutterlib.errors import UsageError
from clutterlib.pipelines.capacity import gets_gpus
from clutterlib.pipelines.cluster import is_embedded, ray_storage
from clutterlib.pipelines.gpus import own_device
from clutterlib.pipelines.ray_errors import as_clutter_error
from clutterlib.storage.locations import Place, publish
from clutterlib.training.checkpoint import (
    CHECKPOINT,
    RAY_TRAIN,
    Checkpoint,
    collect_checkpoint,
    read_checkpoint,
    read_checkpoint_file,
)
from clutterlib.training.examples.recorded import Surveys, examples_of
from clutterlib.training.examples.sources import Batch, Shards
from clutterlib.training.fit import BatchSource, FitData, FitProgress, FitReports, fit
from clutterlib.training.gradient_descent import on_first_worker
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part

PLACEMENT_TRIES = 30  # of a minute each, for workers that have no room yet; an autoscaler's new node takes several
POLL_S = 0.25
KEPT_SHARE = 0.5  # of the object store, for the examples of all the fits that run at once
_PROGRESS = ".progress.json"
_STOP = ".stop"  # a file that asks Ray Train's workers to end


@dataclass(frozen=True)
class FitInputs:
    """What the workers of one fit are given."""

    run: TrainingRun
    folder: Place  # absolute, and the same on every node
    windows: int  # about how many an epoch has
    training: ray.data.Dataset | None
    validation: ray.data.Dataset | None


# A future that is done when the fit has ended, and a function that asks it to end early.
StartedFit = tuple[Future[Any], Callable[[], None]]


def follow_fit(
    run: TrainingRun, surveys: Surveys, folder: Place, *, concurrent: int = 1, ray_train: bool = False
) -> Generator[FitProgress, None, None]:
    """Fits the run's detector, going on from the checkpoint in `folder`, and leaves a finished checkpoint there.

    Args:
        run: What to fit.
        surveys: Those of the run's recordings.
        folder: The run's folder.
        concurrent: How many fits share the cluster's object store.
        ray_train: Whether a network with one worker uses Ray Train, as one with several always does. A task starts
            sooner, as it reuses a warm process where Ray Train starts several new ones.

    Yields:
        The progress, a few times a second. That of an earlier attempt comes before anything is started, and the last
        has a `share` of 1. Closing the generator stops the fit, and waits until its CPUs are free.
    """
    saved = read_checkpoint(folder)
    if not (saved and saved.position.finished):
        if saved:
            yield FitProgress(saved.position.curve, saved.position.epoch / run.epochs)
        shards = examples_of(run, Part.TRAIN, surveys)
        training = example_dataset(shards, run.design, concurrent) if run.trains else None
        validation = None
        if run.calibration_part == Part.VALIDATION and run.source.has_validation_part:
            validation = example_dataset(examples_of(run, Part.VALIDATION, surveys), run.design, concurrent)
        folder.mkdir(parents=True, exist_ok=True)
        uses_train = run.trains and run.design.is_network and (ray_train or run.job.compute.workers > 1)
        inputs = FitInputs(run, folder.resolve(), shards.windows, training, validation)
        yield from _run_and_follow(_start_ray_train if uses_train else _start_task, inputs)
    collect_checkpoint(folder)
    if finished := read_checkpoint(folder):
        yield FitProgress(finished.position.curve, 1)


def example_dataset(shards: Shards, design: Design, concurrent: int) -> ray.data.Dataset:
    """Rows of `example` and `label`. They are kept in the object store if they fit, or else made for each epoch."""
    makers = ray.put(shards.makers)

    def make_examples(shard_numbers: Batch) -> Iterator[Batch]:
        all_makers = ray.get(makers)
        made = (all_makers[number]() for number in shard_numbers["id"])
        yield from (batch for batch in made if len(batch["label"]))

    count = len(shards.makers)
    dataset = ray.data.range(count, override_num_blocks=count).map_batches(make_examples, batch_size=None)
    size = shards.windows / design.example_windows * math.prod(design.example_shape) * design.example_type.itemsize
    fits = size * concurrent < KEPT_SHARE * ray.cluster_resources().get("object_store_memory", 0)
    return dataset.materialize() if fits else dataset


def _run_and_follow(start: Callable[[FitInputs], StartedFit], inputs: FitInputs) -> Iterator[FitProgress]:
    file = inputs.folder / _PROGRESS
    file.unlink(missing_ok=True)
    ended, stop = start(inputs)
    try:
        while wait([ended], POLL_S).not_done:
            with suppress(OSError, ValueError):  # it is not there yet, or a bucket replaced it during the read
                if (progress := FitProgress(**json.loads(file.read_bytes()))).share < 1:
                    yield progress
    except GeneratorExit:
        if ray.is_initialized():
            stop()
            wait([ended])
        raise
    file.unlink(missing_ok=True)
    if error := ended.exception():
        collect_checkpoint(inputs.folder)
        raise as_clutter_error(error) from error


def _batch_source(dataset: ray.data.Dataset | ray.data.DataIterator) -> BatchSource:
    """A dataset that comes in one batch is kept, as a small epoch takes less time than Ray Data needs to start."""
    whole: list[Batch] = []

    def batches(rows: int) -> Iterator[Batch]:
        source: Any = list(whole) or dataset.iter_batches(batch_size=rows)
        for number, batch in enumerate(source):
            whole[:] = [batch] if number == 0 and len(batch["label"]) < rows else []
            yield batch

    return batches


def _fit_reports(inputs: FitInputs, shard: Any, saved: Checkpoint | None, device: torch.device) -> FitReports:
    """On a worker: fits `shard`, a dataset or this worker's part of one, and publishes the progress."""
    data = FitData(
        _batch_source(shard), inputs.windows, None if inputs.validation is None else _batch_source(inputs.validation)
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(inputs.run.job.compute.threads)
    try:
        for progress, checkpoint in fit(inputs.run, data, saved, device):
            yield progress, checkpoint
            on_first_worker(publish, inputs.folder / _PROGRESS, json.dumps(vars(progress)).encode())
    finally:
        torch.set_num_threads(threads)  # the process goes on to run other tasks


def _start_task(inputs: FitInputs) -> StartedFit:
    collect_checkpoint(inputs.folder)  # an earlier attempt may have had several workers
    task = fit_in_task.options(
        num_cpus=inputs.run.job.compute.threads,
        num_gpus=int(gets_gpus(inputs.run.on_gpu)),
        max_retries=inputs.run.job.compute.max_failures,
        scheduling_strategy="DEFAULT",  # outside a trial's placement group, which has no CPU
    ).remote(inputs)
    return task.future(), lambda: ray.cancel(task)


@ray.remote
def fit_in_task(inputs: FitInputs) -> None:
    saved = read_checkpoint(inputs.folder)
    for _, checkpoint in _fit_reports(inputs, inputs.training, saved, torch.device(own_device())):
        if checkpoint:
            checkpoint.save(inputs.folder)


def _start_ray_train(inputs: FitInputs) -> StartedFit:
    """Ray Train restores the run in the folder's `ray-train/`, if a command that was killed left one."""
    compute = inputs.run.job.compute
    storage = ray_storage(inputs.folder)
    try:
        ray.train.Result.from_path(f"{storage['storage_path']}/{RAY_TRAIN}", storage.get("storage_filesystem"))
    except Exception:  # Ray's index of checkpoints is missing, cut short by a kill, or from another version of Ray
        collect_checkpoint(inputs.folder)
    # A report waits until the controller has taken the one before, which by default it does every 2 s.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(POLL_S))
    if is_embedded():  # no node can be taken back, so the process that would watch for that need not start
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    on_gpu = gets_gpus(compute.gpu)
    trainer: Any = TorchTrainer(
        lambda: train_loop_per_worker(inputs),  # type: ignore[arg-type]
        datasets={"train": inputs.training},  # type: ignore[dict-item]
        dataset_config=ray.train.DataConfig(
            execution_options=ray.data.ExecutionOptions(preserve_order=True), enable_shard_locality=False
        ),
        scaling_config=ray.train.ScalingConfig(
            num_workers=compute.workers,
            use_gpu=on_gpu,
            resources_per_worker={"CPU": compute.threads} | ({"GPU": 1} if on_gpu else {}),
        ),
        run_config=ray.train.RunConfig(
            name=RAY_TRAIN,
            **storage,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(compute.max_failures, controller_failure_limit=PLACEMENT_TRIES),  # type: ignore[call-arg]
        ),
    )
    ended: Future[None] = Future()

    def train() -> None:
        try:
            if refusal := trainer.fit().return_value:
                raise refusal
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)

    (inputs.folder / _STOP).unlink(missing_ok=True)
    # Off the main thread, where Ray would take over Ctrl-C. It is a daemon, so that the exit never waits for it.
    Thread(target=train, daemon=True).start()
    # The workers are asked to end. If they were killed, Ray would free their CPUs only where it runs its dashboard.
    return ended, lambda: publish(inputs.folder / _STOP, b"")


def train_loop_per_worker(inputs: FitInputs) -> UsageError | None:
    """Returns a refusal, such as a loss that is not finite. If it were raised, Ray would restart the fit in vain."""
    try:
        if restored := ray.train.get_checkpoint():
            with restored.as_directory() as directory:
                saved = read_checkpoint_file(Path(directory, CHECKPOINT))
        else:  # a task or an earlier release may have begun this fit
            saved = read_checkpoint_file(inputs.folder / CHECKPOINT)
        for progress, checkpoint in _fit_reports(inputs, ray.train.get_dataset_shard("train"), saved, get_device()):
            ray.train.report(
                (progress.curve[-1] if progress.curve else {}) | {"share_done": progress.share},
                checkpoint=_stored(checkpoint, inputs.folder) if checkpoint else None,
                checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD,
            )
            if on_first_worker((inputs.folder / _STOP).exists):
                break
    except UsageError as error:
        return error
    return None


def _stored(checkpoint: Checkpoint, folder: Place) -> ray.train.Checkpoint:
    """Writes a checkpoint straight into Ray Train's folder, because Ray's own upload is not atomic."""
    place = folder / RAY_TRAIN / checkpoint.position.folder_name()
    checkpoint.save(place)
    storage = ray_storage(place)
    return ray.train.Checkpoint(storage["storage_path"], storage.get("storage_filesystem"))
