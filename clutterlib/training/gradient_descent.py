"""One step of gradient descent, on one worker or on several at once."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from clutterlib.detectors.interface import Heads, State
from clutterlib.detectors.network import as_input, for_scanning, half_type, laid_out, sent_to
from clutterlib.errors import UsageError
from clutterlib.training.muon import Muon
from clutterlib.training.splits import NEITHER, TARGET

if TYPE_CHECKING:  # a bare GPU machine has no pydantic
    from clutterlib.training.jobs.job import Training

WARM_UP = 0.05  # of all steps
TEMPERATURE = 2.0  # of distillation; it makes the low scores of clutter count
OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "muon": Muon,
}


def rank_and_world() -> tuple[int, int]:
    """This worker's number, from 0, and how many workers there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def on_first_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` on the first worker alone. Every worker must come here, and gets its result or its refusal."""
    rank, world = rank_and_world()
    try:
        outcome = [function(*arguments) if rank == 0 else None]
    except UsageError as error:
        outcome = [error]
    if world > 1:
        dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], UsageError):
        raise outcome[0]
    return outcome[0]


def learning_rate(settings: "Training", epoch: int, step: int, steps: int) -> float:
    """The rate at `step` of an epoch of `steps`.

    With `decay` it is multiplied by that each epoch, as in the radar paper. Otherwise it warms up briefly, and then
    falls in a line to zero.
    """
    if settings.decay:
        return settings.learning_rate * settings.decay**epoch
    done = epoch * steps + min(step, steps - 1)
    total = settings.epochs * steps
    return settings.learning_rate * min((done + 1) / (WARM_UP * total), (1 - done / total) / (1 - WARM_UP), 1)


def _by_output(heads: Heads | torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Logits, (outputs, 2), and labels, (outputs,), in which the long head counts as much as all its windows.

    A run of windows holds a target if any of them does, and is clutter if all are. `labels` is (batch, windows).
    """
    if not isinstance(heads, Heads):
        return heads.float(), labels
    has_target = (labels == TARGET).any(dim=1, keepdim=True)
    long_label = torch.where(has_target, TARGET, labels.amin(dim=1, keepdim=True))
    margins = torch.cat([heads.window, heads.long.expand_as(heads.window)]).flatten()
    logits = torch.stack([torch.zeros_like(margins), margins], dim=1)
    return logits.float(), torch.cat([labels, long_label.expand_as(labels)]).flatten()


def _divergence(logits: torch.Tensor, taught: torch.Tensor) -> torch.Tensor:
    """The distillation loss of Hinton et al. (2015), summed over outputs. Both are (outputs, 2)."""
    own, wanted = (torch.log_softmax(values / TEMPERATURE, dim=1) for values in (logits, taught))
    return nn.functional.kl_div(own, wanted, reduction="sum", log_target=True) * TEMPERATURE**2


class GradientDescent:
    """Descent on class-weighted cross-entropy. In a process group, each worker brings a share of the batch.

    With a `teacher`, the network learns that network's scores of simulated examples, in place of their labels.
    """

    def __init__(
        self,
        network: nn.Module,
        settings: "Training",
        device: torch.device,
        *,
        mixed_precision: bool,
        teacher: nn.Module | None = None,
    ) -> None:
        self.network = laid_out(network, device)
        self.settings = settings
        self.teacher = laid_out(for_scanning(teacher), device) if teacher else None
        self.device = device
        self.world = rank_and_world()[1]
        # Each worker keeps its own batch-norm statistics; the first one's are saved.
        shared = self.world > 1
        self.model = nn.parallel.DistributedDataParallel(network, broadcast_buffers=False) if shared else network
        self.weights = torch.tensor([settings.class_weights.clutter, settings.class_weights.target], device=device)
        self.optimiser = OPTIMISERS[settings.optimiser](network.parameters(), weight_decay=settings.weight_decay)
        self.half = half_type(device) if mixed_precision and half_type(device) != torch.float32 else None
        self.scaler = torch.GradScaler(device.type, enabled=self.half == torch.float16)
        self.set_training()

    def set_training(self) -> None:
        """Puts the network in training mode, except for batch norms that the job freezes."""
        for module in self.network.train().modules():
            if self.settings.freeze_norm and isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()

    def gradients(
        self, examples: torch.Tensor, labels: torch.Tensor, is_simulated: torch.Tensor | None = None
    ) -> float:
        """Leaves the whole batch's gradients in the network, and returns the whole batch's loss."""
        labels = sent_to(labels, self.device)
        inputs = as_input(examples, self.device)
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            outputs = self.model(inputs)
        distilled: torch.Tensor | float = 0.0
        taught = 0
        if self.teacher and is_simulated is not None and is_simulated.any():
            rows = sent_to(is_simulated, self.device)
            with torch.no_grad():
                wanted, _ = _by_output(self.teacher(inputs[rows]), labels[rows])
            chosen = Heads(*(head[rows] for head in outputs)) if isinstance(outputs, Heads) else outputs[rows]
            distilled = self.settings.distillation * _divergence(_by_output(chosen, labels[rows])[0], wanted)
            taught = len(wanted)
            labels = labels.index_fill(0, rows.nonzero()[:, 0], NEITHER)
        logits, labels = _by_output(outputs, labels)
        own = distilled + nn.functional.cross_entropy(
            logits, labels, self.weights, ignore_index=NEITHER, reduction="sum"
        )
        # The divisor is the weight of all workers' labels. Each one's own would overrate a shard of mostly clutter.
        totals = torch.stack([own.detach(), taught + (self.weights[labels] * (labels != NEITHER)).sum()])
        if self.world > 1:
            dist.all_reduce(totals)
        self.optimiser.zero_grad()
        self.scaler.scale(own * self.world / totals[1]).backward()
        return float(totals[0] / totals[1])

    def step(self, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate
        self.scaler.step(self.optimiser)
        self.scaler.update()

    def optimiser_state(self) -> State:
        moments = self.optimiser.state_dict()["state"]
        return {f"{index}.{name}": value.cpu().numpy() for index, of in moments.items() for name, value in of.items()}

    def restore_optimiser(self, state: State) -> None:
        parameters = list(self.network.parameters())
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in state.items():
            index, _, name = key.partition(".")
            stored = torch.tensor(np.asarray(value))
            # The fused step takes each moment to lie in memory as its parameter does.
            laid = torch.empty_like(parameters[int(index)]).copy_(stored) if name != "step" else stored
            moments.setdefault(int(index), {})[name] = laid
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
