"""Fitting a run's detector to its examples. It knows nothing of Ray or of files.

The same code runs in one process and on each of several data-parallel workers. The caller stores the checkpoints.
"""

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
from clutterlib.training.checkpoint import CHECKPOINT, Checkpoint, Curve, Position
from clutterlib.training.examples.sources import IS_SIMULATED, Batch, labelled_windows
from clutterlib.training.gradient_descent import GradientDescent, learning_rate, on_first_worker, rank_and_world
from clutterlib.training.roc import auc, roc_pd
from clutterlib.training.run import TrainingRun

CHECKPOINT_EVERY_S = 60.0
REPORT_EVERY_S = 2.0
SHUFFLE_BYTES = 2**29  # of examples, held by each worker
LEAST_GAIN = 1e-4  # in validation AUC, for a later epoch to count as better

# Makes one pass over some examples, in batches of at most the given number of rows.
BatchSource = Callable[[int], Iterable[Batch]]


@dataclass(frozen=True)
class FitData:
    """The examples that one worker fits and validates on."""

    training: BatchSource  # this worker's share of an epoch, with as many rows as every other worker's
    windows: int  # about how many an epoch has, over all workers
    validation: BatchSource | None


@dataclass(frozen=True)
class FitProgress:
    """What a progress bar, a learning curve or a search needs to know of a fit."""

    curve: Curve
    share: float  # of the fit that is done; 1 only when it is finished
    loss: float | None = None  # the mean so far in the unfinished epoch


# All workers report at the same steps. Only the first one's reports hold checkpoints.
FitReports = Iterator[tuple[FitProgress, Checkpoint | None]]


def fit(run: TrainingRun, data: FitData, saved: Checkpoint | None, device: torch.device) -> FitReports:
    """Fits the detector, and reports every few seconds and after each epoch.

    Args:
        run: The detector and its settings.
        data: This worker's examples.
        saved: The checkpoint to go on from, or None to start afresh.
        device: Where to compute.

    Yields:
        The progress, with a checkpoint after each epoch and each minute. A checkpoint shares memory with the fit, so
        save it before asking for the next report. The last checkpoint is finished, and holds the weights to keep.
    """
    if run.design.is_network and run.trains:
        yield from NetworkFit(run, data, saved, device).reports()
        return
    started = time.perf_counter()
    state = run.start.state if run.start else {}
    windows = 0
    if run.trains:
        vectors, labels = _joined(data.training(2**16), "train")
        windows = len(labels)
        order = np.random.default_rng(run.job.seed).permutation(windows)
        state = run.design.detector.create().fit(vectors[order].reshape(windows, -1).astype(float), labels[order] == 1)
    row = {"epoch": 1, "windows": windows, "seconds": time.perf_counter() - started}
    row |= _validation_figures(run, data, run.design.build(state, device.type).judge)
    yield FitProgress([row], 1), Checkpoint(Position([row], epoch=1, finished=True), state)


class NetworkFit:
    """One worker's part in training a network. The first worker also validates, and makes the checkpoints."""

    def __init__(self, run: TrainingRun, data: FitData, saved: Checkpoint | None, device: torch.device) -> None:
        self.run = run
        self.data = data
        self.settings = run.job.training
        self.rank, self.world = rank_and_world()
        example_windows = run.design.example_windows
        self.batch_examples = max(round(self.settings.batch_size / self.world / example_windows), 2)  # for each worker
        self.epoch_steps = max(round(data.windows / (self.world * self.batch_examples * example_windows)), 1)
        torch.manual_seed(run.job.seed)
        network = run.design.network(saved.weights if saved else run.start.state if run.start else None)
        mixed = device.type == "cuda" if run.job.compute.mixed_precision is None else run.job.compute.mixed_precision
        teacher = run.design.network(run.start.state) if run.start and run.distils else None
        self.descent = GradientDescent(network, self.settings, device, mixed_precision=mixed, teacher=teacher)
        self.descent.restore_optimiser(saved.optimiser if saved else {})
        self.position = saved.position if saved else Position()
        self.best = saved.best if saved else {}
        self.is_resumed = saved is not None
        self.saved_at = self.reported_at = time.monotonic()

    def reports(self) -> FitReports:
        if not self.is_resumed:
            if self.run.start:  # the model as it came may stay the best
                self.position.curve.append(on_first_worker(self._validated, {"epoch": 0}))
            yield self._progress(), self._checkpoint(state_of(self.descent.network))
        while self.position.epoch < self.settings.epochs:
            yield from self._train_epoch()
            sums = self.position
            if not sums.steps:
                raise UsageError(
                    "split: no training window can be scored, as all are dead or saturated. Check the data."
                )
            row = {"epoch": sums.epoch + 1, "windows": sums.windows, "seconds": sums.seconds}
            row |= {"loss": sums.loss / sums.steps, "learning_rate": self.descent.optimiser.param_groups[0]["lr"]}
            curve = [*sums.curve, on_first_worker(self._validated, row)]
            self.position = Position(curve, sums.epoch + 1, finished=sums.epoch + 1 == self.settings.epochs)
            yield self._progress(), self._checkpoint(state_of(self.descent.network))

    def _train_epoch(self) -> FitReports:
        position = self.position
        clock = time.monotonic()
        for examples, labels, is_simulated in islice(self._batches(), position.steps, None):
            # Seeded by the position, so that dropout is the same after a resumption.
            torch.manual_seed(hash((self.run.job.seed, position.epoch, position.steps, self.rank)))
            reports = on_first_worker(lambda: time.monotonic() - self.reported_at > REPORT_EVERY_S)
            saves = reports and self.rank == 0 and time.monotonic() - self.saved_at > CHECKPOINT_EVERY_S
            # The weights are copied before this batch moves the norms, and saved once they have given a finite loss.
            weights = state_of(self.descent.network) if saves else None
            loss = self.descent.gradients(examples, labels, is_simulated)
            if not math.isfinite(loss):
                raise self._diverged(f"the loss was {loss}")
            if reports:
                yield self._progress(), self._checkpoint(weights) if weights and _is_finite(weights) else None
                self.reported_at = time.monotonic()
            self.descent.step(learning_rate(self.settings, position.epoch, position.steps, self.epoch_steps))
            position.steps += 1
            position.windows += self.world * labels.numel()
            position.loss += loss
            position.seconds += time.monotonic() - clock
            clock = time.monotonic()

    def _batches(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        """Each batch's examples and labels, and which of them are simulated."""
        rng = np.random.default_rng([self.run.job.seed, self.position.epoch, self.rank])
        size = self.batch_examples
        for chunk in self.data.training(max(_rows_held(self.run) // size, 1) * size):
            rows = len(chunk["label"])
            columns = chunk["example"], chunk["label"], chunk.get(IS_SIMULATED, np.zeros(rows, bool))
            # Nearly equal batches use every row. Batch norm needs two in each.
            count = min(max(round(rows / size), 1), rows // 2)
            for chosen in np.array_split(rng.permutation(rows), count) if count else ():
                examples, labels, is_simulated = (torch.from_numpy(column[chosen]) for column in columns)
                yield examples, labels.long(), is_simulated

    def _validated(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row with its validation figures. The weights are remembered if they are the best so far."""
        weights = state_of(self.descent.network)
        if not _is_finite(weights):
            raise self._diverged("the weights were not finite")
        row |= _validation_figures(self.run, self.data, self._score)
        self.descent.set_training()
        record = max((earlier["validation_auc"] for earlier in self.position.curve if earlier.get("best")), default=0)
        if self.settings.keep == "best" and row.get("validation_auc", 0) >= record + LEAST_GAIN:
            self.best = weights
            row["best"] = True
        return row

    def _score(self, examples: np.ndarray) -> np.ndarray:
        scores = judged(self.descent.network.eval(), examples, self.descent.device)
        if not np.isfinite(scores).all():
            raise self._diverged("the validation scores were not finite")
        return scores

    def _progress(self) -> FitProgress:
        position = self.position
        epochs = position.epoch + min(position.steps / self.epoch_steps, 0.99)
        loss = position.loss / position.steps if position.steps else None
        return FitProgress(position.curve, epochs / self.settings.epochs, loss)

    def _checkpoint(self, weights: State) -> Checkpoint | None:
        self.saved_at = time.monotonic()
        if self.rank > 0:
            return None
        if self.position.finished:
            return Checkpoint(self.position, self.best or weights)
        return Checkpoint(self.position, weights, self.descent.optimiser_state(), self.best)

    def _diverged(self, symptom: str) -> UsageError:
        return UsageError(
            f"training: {symptom} in epoch {self.position.epoch + 1}, after {self.position.steps} steps. The last good "
            f"checkpoint is kept in the run's folder, as {CHECKPOINT}. Lower training.learning_rate."
        )


def _is_finite(weights: State) -> bool:
    return all(np.isfinite(value).all() for value in weights.values())


def _rows_held(run: TrainingRun) -> int:
    return max(SHUFFLE_BYTES // (math.prod(run.design.example_shape) * run.design.example_type.itemsize), 1)


def _joined(batches: Iterable[Batch], part: str) -> tuple[np.ndarray, np.ndarray]:
    """All the examples and labels of a part, which must hold both classes."""
    held = list(batches)
    labels = np.concatenate([np.empty(0, int), *(batch["label"] for batch in held)])
    if len(np.unique(labels)) < 2:
        raise UsageError(f"split: a whole class of the {part} part is dead or saturated. Check the data and labels.")
    return np.concatenate([batch["example"] for batch in held]), labels


def _validation_figures(run: TrainingRun, data: FitData, score: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
    """AUC, Pd and a network's loss on the validation part. A table's training rows stand in, scored out of fold."""
    if held_out := run.source.cross_validated(run.design, None):
        scored: Iterable[Batch] = [held_out | {"example": held_out["score"]}]
    elif data.validation:
        batches = data.validation(max(_rows_held(run) // 8, 1))
        scored = (labelled_windows({"example": score(batch["example"]), "label": batch["label"]}) for batch in batches)
    else:
        return {}
    scores, labels = _joined(scored, "validation")
    target, clutter = (scores[labels == label].astype(float) for label in (1, 0))
    figures = {"validation_auc": auc(target, clutter), "validation_pd": roc_pd(target, clutter, run.held_out_job.pfa)}
    if run.design.is_network:
        weights = run.job.training.class_weights
        loss = weights.target * np.logaddexp(0, -target).sum() + weights.clutter * np.logaddexp(0, clutter).sum()
        figures["validation_loss"] = float(loss / (weights.target * len(target) + weights.clutter * len(clutter)))
    return figures
