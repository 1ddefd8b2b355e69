"""Fitting a run's detector. It is the same code in a Ray Train worker, in a task and in a notebook."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from clutterlib.detectors.design import state_of
from clutterlib.detectors.interface import State
from clutterlib.detectors.network import judged
from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place
from clutterlib.training.checkpoint import CHECKPOINT, Checkpoint, Position, read_checkpoint
from clutterlib.training.examples.sources import Batch
from clutterlib.training.gradient_descent import GradientDescent, from_first_worker, learning_rate, rank_and_world
from clutterlib.training.roc import auc, roc_pd
from clutterlib.training.run import TrainingRun

CHECKPOINT_EVERY_S = 60.0
REPORT_EVERY_S = 0.5
SHUFFLE_BYTES = 2**29  # of examples, held by each worker
LEAST_GAIN = 1e-4  # in validation AUC, for a later epoch to count as better

# A row of the learning curve; or, with the key `step`, only how far the fit has come.
Report = dict[str, Any]
# The most rows to hand over at once, to the batches.
Stream = Callable[[int], Iterable[Batch]]


@dataclass(frozen=True)
class Feed:
    training: Stream  # this worker's share of an epoch; as many rows as every other worker's
    windows: int  # about how many an epoch has, over all workers
    validation: Stream | None


def fit(run: TrainingRun, feed: Feed, folder: Place, device: torch.device) -> Iterator[Report]:
    """Goes on from the checkpoint in `folder`, if there is one, and leaves a finished one there."""
    if run.design.is_network and run.trains:
        yield from NetworkFit(run, feed, folder, device).reports()
        return
    state, windows, started = run.start.state if run.start else {}, 0, time.perf_counter()
    if run.trains:
        vectors, labels = _joined(feed.training(2**16))
        _need_both_classes(labels, "train")
        order, windows = np.random.default_rng(run.job.seed).permutation(len(labels)), len(labels)
        state = run.design.detector.create().fit(vectors[order].reshape(windows, -1).astype(float), labels[order] == 1)
    row = {"epoch": 1, "windows": windows, "seconds": time.perf_counter() - started}
    if held_out := run.source.cross_validated(run.design, None):
        row |= _figures(held_out["score"], held_out["label"], run)
    else:
        row |= _validated(run.design.build(state, device.type).judge, run, feed)
    Checkpoint(Position([row], epoch=1, finished=True), state).save(folder)
    yield row


class NetworkFit:
    def __init__(self, run: TrainingRun, feed: Feed, folder: Place, device: torch.device) -> None:
        self.run, self.feed, self.folder, self.settings = run, feed, folder, run.job.training
        self.rank, self.world = rank_and_world()
        saved = read_checkpoint(folder)
        torch.manual_seed(run.job.seed)
        network = run.design.network(saved.weights if saved else run.start.state if run.start else None)
        mixed = run.job.compute.mixed_precision
        self.descent = GradientDescent(
            network, self.settings, device, mixed_precision=device.type == "cuda" if mixed is None else mixed
        )
        self.position, self.best = (saved.position, saved.best) if saved else (Position(), {})
        self.steps = max(round(feed.windows / self.settings.batch_size), 1)
        self.resumed = saved is not None
        if saved:
            self.descent.restore_optimiser(saved.optimiser)
        self._saved_at = self._reported_at = time.monotonic()

    def reports(self) -> Iterator[Report]:
        if not self.resumed:
            self._take_stock({"epoch": 0} if self.run.start else None)  # the model as it came may be the best
        while self.position.epoch < self.settings.epochs:
            yield from self._epoch()
            done = self.position
            if not done.steps:
                raise UsageError(
                    "split: no training window can be scored, as all are dead or saturated. Check the data."
                )
            row = {"epoch": done.epoch + 1, "windows": done.windows, "seconds": done.seconds}
            row |= {"loss": done.loss / done.steps, "learning_rate": self.descent.optimiser.param_groups[0]["lr"]}
            self._take_stock(row)
            yield row

    def _epoch(self) -> Iterator[Report]:
        position, clock = self.position, time.monotonic()
        for examples, labels in islice(self._batches(), position.steps, None):
            # By place, not from a running state, so that dropout is the same after a resumption.
            torch.manual_seed(hash((self.run.job.seed, position.epoch, position.steps, self.rank)))
            is_due = self.rank == 0 and time.monotonic() - self._saved_at > CHECKPOINT_EVERY_S
            weights = state_of(self.descent.network) if is_due else None  # before this batch moves the norms
            loss = self.descent.gradients(examples, labels)
            if not math.isfinite(loss):
                raise self._diverged(f"the loss was {loss}")
            if weights:  # they have just given a finite loss
                self._save(weights)
            now = time.monotonic()
            self.descent.step(learning_rate(self.settings, position.epoch, position.steps, self.steps))
            position.steps, position.windows = position.steps + 1, position.windows + self.world * len(labels)
            position.loss, position.seconds, clock = position.loss + loss, position.seconds + now - clock, now
            if now - self._reported_at > REPORT_EVERY_S:
                self._reported_at, step = now, position.epoch * self.steps + min(position.steps, self.steps)
                yield {"step": step, "steps": self.settings.epochs * self.steps, "loss": position.loss / position.steps}

    def _batches(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        rng = np.random.default_rng([self.run.job.seed, self.position.epoch, self.rank])
        size = self.settings.batch_size // self.world
        for chunk in self.feed.training(max(_rows_held(self.run) // size, 1) * size):
            examples, labels = chunk["example"], chunk["label"]
            # Nearly equal batches use every row. Batch norm needs two in each.
            count = min(max(round(len(labels) / size), 1), len(labels) // 2)
            for chosen in np.array_split(rng.permutation(len(labels)), count) if count else ():
                yield torch.from_numpy(examples[chosen]), torch.from_numpy(labels[chosen]).long()

    def _take_stock(self, row: Report | None) -> None:
        """Between epochs, the first worker validates and saves. If that fails, every worker must stop."""
        ended, failure = self.position, None
        epoch = row["epoch"] if row else 0
        try:
            if self.rank == 0 and row:
                self._validate(row)
            self.position = Position(ended.curve, epoch, finished=epoch == self.settings.epochs)
            if self.rank == 0 and not self._save(state_of(self.descent.network)):
                self.position = ended
                raise self._diverged("the weights were not finite")
        except UsageError as error:
            failure = str(error)
        if failure := from_first_worker(failure):
            raise UsageError(failure)

    def _validate(self, row: Report) -> None:
        """Completes the row, and adds it to the curve."""
        network, curve = self.descent.network.eval(), self.position.curve

        def judge(examples: np.ndarray) -> np.ndarray:
            scores = judged(network, examples, self.descent.device)
            if not np.isfinite(scores).all():
                raise self._diverged("the validation scores were not finite")
            return scores

        row |= _validated(judge, self.run, self.feed)
        record = max((earlier["validation_auc"] for earlier in curve if earlier.get("best")), default=0)
        if self.settings.keep == "best" and row.get("validation_auc", 0) >= record + LEAST_GAIN:
            self.best, row["best"] = state_of(network), True
        curve.append(row)
        self.descent.set_training()

    def _save(self, weights: State) -> bool:
        """Weights that are not finite never replace a good checkpoint."""
        if not all(np.isfinite(value).all() for value in weights.values()):
            return False
        if self.position.finished:
            Checkpoint(self.position, self.best or weights).save(self.folder)
        else:
            Checkpoint(self.position, weights, self.descent.optimiser_state(), self.best).save(self.folder)
        self._saved_at = time.monotonic()
        return True

    def _diverged(self, symptom: str) -> UsageError:
        return UsageError(
            f"training: {symptom} in epoch {self.position.epoch + 1}, after {self.position.steps} steps. The last good "
            f"checkpoint is kept as {self.folder / CHECKPOINT}. Lower training.learning_rate."
        )


def _rows_held(run: TrainingRun) -> int:
    return max(SHUFFLE_BYTES // (math.prod(run.design.example_shape) * run.design.example_type.itemsize), 1)


def _joined(batches: Iterable[Batch]) -> tuple[np.ndarray, np.ndarray]:
    held = list(batches) or [{"example": np.empty(0), "label": np.empty(0)}]
    return np.concatenate([batch["example"] for batch in held]), np.concatenate([batch["label"] for batch in held])


def _need_both_classes(labels: np.ndarray, part: str) -> None:
    if len(np.unique(labels)) < 2:
        raise UsageError(f"split: a whole class of the {part} part is dead or saturated. Check the data and labels.")


def _validated(judge: Callable[[np.ndarray], np.ndarray], run: TrainingRun, feed: Feed) -> dict[str, float]:
    if not feed.validation:
        return {}
    batches = feed.validation(max(_rows_held(run) // 8, 1))
    scores, labels = _joined(batch | {"example": judge(batch["example"])} for batch in batches)
    return _figures(scores, labels, run)


def _figures(scores: np.ndarray, labels: np.ndarray, run: TrainingRun) -> dict[str, float]:
    _need_both_classes(labels, "validation")
    target, clutter = scores[labels == 1].astype(float), scores[labels == 0].astype(float)
    figures = {"validation_auc": auc(target, clutter), "validation_pd": roc_pd(target, clutter, run.held_out_job.pfa)}
    if run.design.is_network:
        weights = run.job.training.class_weights
        loss = weights.target * np.logaddexp(0, -target).sum() + weights.clutter * np.logaddexp(0, clutter).sum()
        figures["validation_loss"] = float(loss / (weights.target * len(target) + weights.clutter * len(clutter)))
    return figures
