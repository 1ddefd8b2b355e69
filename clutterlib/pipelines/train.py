"""Training on simulation with Ray Train, then calibrating and measuring on other seas."""

import json
import math
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import ray
import ray.train
import safetensors.torch
from ray.train.torch import TorchTrainer
from ray.util.queue import Empty, Queue

from clutterlib.detection.fac import threshold_from
from clutterlib.detectors.bundle import save_bundle
from clutterlib.detectors.network import NetworkDetector
from clutterlib.detectors.repvgg import RepVgg
from clutterlib.errors import UsageError
from clutterlib.evaluation.metrics import auc
from clutterlib.pipelines import datasets
from clutterlib.pipelines.cluster import Progress, cluster
from clutterlib.pipelines.job import Job
from clutterlib.pipelines.train_loop import CHECKPOINT_FILE, steps_an_epoch, train_worker


def train(job: Job, out: Path, *, address: str | None, progress: Progress) -> dict[str, Any]:
    """Writes `out/bundle/` and `out/metrics.json`, and returns the metrics."""
    _check(job, out)
    out.mkdir(parents=True, exist_ok=True)
    progress("Starting Ray", 0, None)
    with (
        tempfile.TemporaryDirectory(prefix=".train-", dir=out.resolve()) as storage,
        cluster(address, min_workers=job.training.workers),
    ):
        cpus = ray.cluster_resources().get("CPU", 0)
        if cpus < job.training.workers + 1:
            raise UsageError(
                f"training.workers: {job.training.workers} workers and their data need "
                f"{job.training.workers + 1} CPUs, and the cluster has {cpus:g}. Ask for fewer workers."
            )
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        network = _fit(job, storage, progress)
        progress("Scoring held-out seas", 0, None)
        detector = NetworkDetector(network, job.window, job.features, "cpu")
        series = np.stack([row["scores"] for row in datasets.calibration_scores(job, detector).iter_rows()])
        test = datasets.held_out_scores(job, detector).to_pandas()
    clutter_scores = _hardest(series, job.simulation.hardest_share)
    rates = [radar.prf for radar in job.simulation.radars]
    save_bundle(
        out / "bundle",
        network,
        clutter_scores,
        kind="radar",
        detector="repvgg",
        window=job.window,
        features=job.features,
        network=job.network,
        prf_range=(min(rates), max(rates)),
        seed=job.seed,
        job=job.model_dump(mode="json"),
    )
    metrics = _measure(job, clutter_scores, test["score"].to_numpy(), test["label"].to_numpy() == 1)
    (out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
    return metrics


def _check(job: Job, out: Path) -> None:
    for name in ("bundle", "metrics.json"):
        if (out / name).exists():
            raise UsageError(f"{out / name}: already exists, and training never overwrites. Give another --out.")
    batch_size, workers = job.training.batch_size, job.training.workers
    if batch_size % workers or batch_size < 2 * workers:
        raise UsageError(
            f"training.batch_size: {batch_size} can't be shared evenly by {workers} workers, with two "
            "windows or more for each. Make it a larger multiple of training.workers."
        )
    if not steps_an_epoch(job):
        raise UsageError(
            f"simulation.train_seas: {job.simulation.train_seas} seas don't fill a batch of {batch_size}. "
            f"Each gives {datasets.WINDOWS_A_SEA} windows; ask for more."
        )


def _fit(job: Job, storage: str, progress: Progress) -> RepVgg:
    progress(f"Simulating {job.simulation.train_seas:,} seas", 0, None)
    windows = datasets.training_windows(job).materialize()
    progress("Starting the workers", 0, None)
    updates = Queue(actor_options={"num_cpus": 0})
    trainer = TorchTrainer(
        train_worker,
        train_loop_config={"job": job, "progress": updates},
        datasets={"train": windows},
        scaling_config=ray.train.ScalingConfig(num_workers=job.training.workers),
        run_config=ray.train.RunConfig(name="run", storage_path=storage),
    )
    outcome: Future[ray.train.Result] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    # Off the main thread, where Ray would take over Ctrl-C; a daemon, so that exit never waits for it.
    threading.Thread(target=fit, daemon=True).start()
    while not outcome.done():
        with suppress(Empty):
            step, loss = updates.get(timeout=0.5)
            if not math.isfinite(loss):
                raise UsageError(f"training: the loss was {loss} by step {step}. Lower training.learning_rate.")
            progress(f"Training, loss {loss:.3f}", step, job.training.epochs * steps_an_epoch(job))
    checkpoint = outcome.result().checkpoint
    assert checkpoint is not None
    network = RepVgg(job.network, job.features.channels)
    with checkpoint.as_directory() as folder:
        network.load_state_dict(safetensors.torch.load_file(Path(folder) / CHECKPOINT_FILE))
    return network.eval()


def _hardest(series: np.ndarray, share: float) -> np.ndarray:
    """The seas with the highest scores, so that their threshold errs on the safe side for the rest."""
    order = np.argsort(-np.quantile(series, 0.99, axis=1), kind="stable")
    return series[order[: math.ceil(share * len(series))]]


def _measure(job: Job, clutter_scores: np.ndarray, scores: np.ndarray, is_target: np.ndarray) -> dict[str, Any]:
    overlap = job.window.length_s / job.window.hop_s
    threshold = threshold_from(clutter_scores.ravel(), job.pfa, dependence=overlap)
    return {
        "format_version": 1,
        "split": "sea",
        "window_s": job.window.length_s,
        "auc": auc(scores[is_target], scores[~is_target]),
        "pfa": job.pfa,
        "pfa_realised": float(np.mean(scores[~is_target] > threshold.value)),
        "pd": float(np.mean(scores[is_target] > threshold.value)),
        "threshold": threshold.value,
        "extrapolated": threshold.extrapolated,
        "test_windows": len(scores),
    }
