"""The detector that shows a window's features to a network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import Features, Needing, Needs, Tile
from clutterlib.errors import RecordingError
from clutterlib.features.windows import WindowSpec

# On a CPU a batch should stay in cache; a GPU wants enough work to fill it.
BATCH_PULSES = {"cpu": 2**15, "cuda": 2**21}
JUDGED_AT_ONCE = 128
MOST_RADARS = 7  # whose transforms are kept beside the latest


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def laid_out(module: nn.Module, device: torch.device) -> nn.Module:
    """On `device`, with image kernels in the order that convolves fastest."""
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def as_input(examples: torch.Tensor, device: torch.device) -> torch.Tensor:
    layout = torch.channels_last if examples.ndim == 4 else torch.contiguous_format
    return examples.to(device, torch.float32).contiguous(memory_format=layout)


def margins(network: nn.Module, batches: Iterator[torch.Tensor], device: torch.device) -> np.ndarray:
    """The target logit minus the clutter logit, for every example of `batches`."""
    # TF32, the default for convolutions on a GPU, would move scores by far more than 1e-4.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        logits = torch.cat([network(as_input(batch, device)) for batch in batches])
    return (logits[:, 1] - logits[:, 0]).cpu().numpy()


def judged(network: nn.Module, examples: np.ndarray, device: torch.device) -> np.ndarray:
    return margins(network, iter(torch.tensor(examples).split(JUDGED_AT_ONCE)), device)


def for_scanning(network: Any) -> nn.Module:
    return (network.folded() if hasattr(network, "folded") else network).eval()


class Transform:
    """A tile's windows as features. The transform is built once for each radar."""

    def __init__(self, features: Features, window: WindowSpec, device: torch.device) -> None:
        self.features, self.window, self.device = features, window, device
        self._built: dict[tuple[float, float], nn.Module] = {}

    @torch.no_grad()
    def batches(self, tile: Tile, wanted: np.ndarray | None = None) -> Iterator[torch.Tensor]:
        """Cell by cell, the windows that `wanted`, (cells to score, windows), marks; by default all."""
        windows, radar = self.window.at(tile.prf), (tile.prf, tile.carrier)
        if radar not in self._built:
            built = self.features.build(pulses=windows.length, prf=tile.prf, carrier=tile.carrier)
            self._built = dict(list(self._built.items())[-MOST_RADARS:]) | {radar: built.to(self.device).eval()}
        iq = torch.tensor(tile.iq[:, tile.cells_to_score], device=self.device)
        grid = iq.unfold(-1, windows.length, windows.hop).permute(1, 2, 0, 3)  # (cells, windows, pols, pulses)
        places = torch.tensor(np.argwhere(np.ones(grid.shape[:2]) if wanted is None else wanted), device=self.device)
        for chosen in places.split(max(BATCH_PULSES[self.device.type] // windows.length, 1)):
            yield self._built[radar](grid[chosen[:, 0], chosen[:, 1]])


class NetworkDetector(Needing):
    """Scores a window by the network's logit margin. `shape` is that of the examples it was trained on."""

    def __init__(
        self, network: nn.Module, features: Features, needs: Needs, shape: tuple[int, ...], device: str
    ) -> None:
        super().__init__(needs)
        self.shape, self.device = shape, torch.device(device)
        self.network = laid_out(for_scanning(network), self.device)
        self.transform = Transform(features, self.window, self.device)

    def score(self, tile: Tile) -> np.ndarray:
        batches = (self._as_trained(batch, tile.prf) for batch in self.transform.batches(tile))
        return margins(self.network, batches, self.device).reshape(-1, self.window.at(tile.prf).count(tile.iq.shape[2]))

    def judge(self, examples: np.ndarray) -> np.ndarray:
        return judged(self.network, examples, self.device)

    def _as_trained(self, batch: torch.Tensor, prf: float) -> torch.Tensor:
        check_shape(tuple(batch.shape[1:]), self.shape, prf)
        return batch


def check_shape(shape: tuple[int, ...], trained_on: tuple[int, ...], prf: float) -> None:
    if shape != trained_on:
        raise RecordingError(
            f"at {prf:g} Hz this model's features have the shape {shape}, and it was trained on "
            f"{trained_on}. Train it at this pulse rate, or with `features: velocity`, which suits any."
        )
