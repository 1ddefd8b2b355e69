"""What each Ray Train worker runs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray.data
import ray.train
import ray.train.torch
import safetensors.torch
import torch

from clutterlib.detectors.repvgg import RepVgg
from clutterlib.pipelines.datasets import WINDOWS_A_SEA
from clutterlib.pipelines.job import Job

CHECKPOINT_FILE = "network.safetensors"
BATCHES_A_SHUFFLE = 32
STEPS_A_REPORT = 20
WARM_UP = 0.05  # of all steps


def steps_an_epoch(job: Job) -> int:
    """Fixed in advance: ranks that take unequal numbers of steps wait on each other for ever."""
    return job.simulation.train_seas * WINDOWS_A_SEA // job.training.batch_size


def train_worker(config: dict[str, Any]) -> None:
    """Trains with AdamW and weighted cross-entropy; the rate warms up, then falls in a line to zero."""
    job: Job = config["job"]
    settings, rank = job.training, ray.train.get_context().get_world_rank()
    torch.manual_seed(job.seed)
    network = RepVgg(job.network, job.features.channels).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model = ray.train.torch.prepare_model(network, parallel_strategy_kwargs={"broadcast_buffers": False})
    device = ray.train.torch.get_device()
    weights = torch.tensor([settings.class_weights.clutter, settings.class_weights.target], device=device)
    optimiser = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    total = settings.epochs * steps_an_epoch(job)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * total), (1 - step / total) / (1 - WARM_UP), 1)
    )
    shard, done = ray.train.get_dataset_shard("train"), 0
    for _ in range(settings.epochs):
        for pictures, labels in _batches(shard, settings.batch_size // settings.workers, steps_an_epoch(job)):
            logits = model(pictures.to(device, torch.float32, memory_format=torch.channels_last))
            # A fixed divisor, not this batch's weights, so that the mean over ranks is the whole batch's loss.
            loss = torch.nn.functional.cross_entropy(logits, labels.to(device), weights, reduction="sum")
            loss = loss / (len(labels) * weights.mean())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            done += 1
            if rank == 0 and (done % STEPS_A_REPORT == 0 or done == total):
                config["progress"].put((done, loss.item()))
    with tempfile.TemporaryDirectory() as folder:
        state = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
        safetensors.torch.save_file(state, Path(folder) / CHECKPOINT_FILE)
        ray.train.report({}, checkpoint=ray.train.Checkpoint.from_directory(folder) if rank == 0 else None)


def _batches(shard: ray.data.DataIterator, size: int, steps: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    # The shard is always read to its end, which is how Ray learns that the epoch is over.
    for chunk in shard.iter_batches(batch_size=size * BATCHES_A_SHUFFLE):
        pictures, labels = torch.tensor(chunk["picture"]), torch.tensor(chunk["label"])
        for chosen in torch.randperm(len(labels)).split(size):
            if steps > 0 and len(chosen) == size:
                steps -= 1
                yield pictures[chosen], labels[chosen]
