"""The detector that shows a window's features to a network."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import Detector, Features, Heads, Needs, RecordFeatures
from clutterlib.errors import RecordingError
from clutterlib.sensors.tile import Tile, WindowSpec

# On a CPU a batch should stay in cache; a GPU wants enough work to fill it.
BATCH_PULSES = {"cpu": 2**14, "cuda": 2**21}
JUDGED_AT_ONCE = 128
MOST_WAVEFORMS = 8  # whose feature maps are kept


def best_device() -> str:
    """ "cuda" if torch can compute on a GPU, else "cpu".

    It tries a sum, because torch also lists a GPU that is full, or that it has no kernels for.
    """
    try:
        return "cuda" if torch.cuda.is_available() and torch.ones(1, device="cuda").sum().item() else "cpu"
    except (RuntimeError, AssertionError):
        return "cpu"


def laid_out(module: nn.Module, device: torch.device) -> nn.Module:
    """Moves a module to `device`, with image kernels in the memory order that convolves fastest."""
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def half_type(device: torch.device) -> torch.dtype:
    """The 16-bit type that is faster than float32 here; float32 if there is none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    flags = torch.cpu.get_capabilities()
    return torch.bfloat16 if any(flags.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else torch.float32


def sent_to(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copies a tensor to `device`.

    From pinned memory, a copy to a GPU doesn't hold up the work that is queued there.
    """
    is_upload = device.type == "cuda" and not values.is_cuda
    return values.pin_memory().to(device, non_blocking=True) if is_upload else values.to(device)


def as_input(examples: torch.Tensor, device: torch.device, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    layout = torch.channels_last if examples.ndim == 4 else torch.contiguous_format
    return sent_to(examples, device).to(dtype, memory_format=layout).contiguous(memory_format=layout)


@contextmanager
def inference() -> Iterator[None]:
    # TF32, the default for convolutions on a GPU, would move scores by far more than 1e-4.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def margins(
    network: nn.Module, batches: Iterator[torch.Tensor], device: torch.device, dtype: torch.dtype = torch.float32
) -> np.ndarray:
    """The target logit minus the clutter logit, for every window in the examples of `batches`."""
    with inference():
        return torch.cat([margin(network(as_input(batch, device, dtype))) for batch in batches]).cpu().numpy()


def margin(logits: torch.Tensor | Heads) -> torch.Tensor:
    """Each window's score, from a network's output."""
    return logits.window if isinstance(logits, Heads) else logits[:, 1].float() - logits[:, 0].float()


def judged(
    network: nn.Module, examples: np.ndarray, device: torch.device, dtype: torch.dtype = torch.float32
) -> np.ndarray:
    """The network's score of each window in examples, (n, ...)."""
    return margins(network, iter(torch.tensor(examples).split(JUDGED_AT_ONCE)), device, dtype)


def for_scanning(network: Any) -> nn.Module:
    """The network in evaluation mode, folded if it can be."""
    return (network.folded() if hasattr(network, "folded") else network).eval()


class Transform:
    """Turns a tile's windows into features. The feature map is built once for each waveform."""

    def __init__(self, features: Features | RecordFeatures, window: WindowSpec, device: torch.device) -> None:
        self.features = features
        self.window = window
        self.device = device
        self._maps: dict[Hashable, nn.Module] = {}

    def _build_map(self, tile: Tile) -> nn.Module:
        return tile.feature_map(self.features, self.window)

    def map_for(self, tile: Tile) -> nn.Module:
        """The feature map for the tile's waveform."""
        if (built := self._maps.get(tile.waveform)) is None:
            built = self._build_map(tile).to(self.device).eval()
            self._maps = dict([*self._maps.items(), (tile.waveform, built)][-MOST_WAVEFORMS:])  # drops the oldest
        return built

    @torch.no_grad()
    def batches(self, tile: Tile, wanted: np.ndarray | None = None) -> Iterator[torch.Tensor]:
        """Cell by cell, the windows that `wanted`, (cells to score, windows), marks; by default all."""
        windows = tile.windows(self.window)
        transform = self.map_for(tile)
        own = tile.iq[:, tile.cells_to_score]
        iq = sent_to(own if isinstance(own, torch.Tensor) else torch.tensor(own), self.device)
        grid = iq.unfold(-1, windows.length, windows.hop).permute(1, 2, 0, 3)  # (cells, windows, pols, pulses)
        places = torch.tensor(np.argwhere(np.ones(grid.shape[:2]) if wanted is None else wanted), device=self.device)
        for chosen in places.split(max(BATCH_PULSES[self.device.type] // windows.length, 1)):
            yield transform(grid[chosen[:, 0], chosen[:, 1]])


class NetworkDetector(Detector):
    """Scores a window by the network's logit margin. `shape` is that of the examples it was trained on.

    With `half`, a network on pictures runs in 16 bits where that is faster. The transform never does.
    """

    def __init__(
        self,
        network: nn.Module,
        features: Features | RecordFeatures,
        needs: Needs,
        shape: tuple[int, ...],
        device: str,
        *,
        half: bool = False,
    ) -> None:
        super().__init__(needs)
        self.shape = shape
        self.device = torch.device(device)
        self.dtype = half_type(self.device) if half and len(shape) == 3 else torch.float32
        self.network = laid_out(for_scanning(network), self.device).to(self.dtype)
        self.transform = Transform(features, self.window, self.device)

    def score(self, tile: Tile) -> np.ndarray:
        batches = (as_trained(batch, self.shape, tile) for batch in self.transform.batches(tile))
        return margins(self.network, batches, self.device, self.dtype).reshape(tile.score_shape(self.window))

    def judge(self, examples: np.ndarray) -> np.ndarray:
        return judged(self.network, examples, self.device, self.dtype)


def as_trained(examples: Any, trained_on: tuple[int, ...], tile: Tile) -> Any:
    """The examples of a tile, an array or a tensor, if each has the shape that the model was trained on."""
    if (shape := tuple(examples.shape[1:])) != trained_on:
        raise RecordingError(
            f"at {tile.sample_rate:g} Hz this model's features have the shape {shape}, and it was trained on "
            f"{trained_on}. Train it at this pulse rate, or with `features: velocity`, which suits any."
        )
    return examples
