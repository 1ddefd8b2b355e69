"""The detector that shows scalograms to a folded network."""

import numpy as np
import torch

from clutterlib.detectors.interface import Tile
from clutterlib.detectors.repvgg import RepVgg
from clutterlib.features.scalogram import Scalogram, ScalogramSpec
from clutterlib.features.windows import WindowSpec

# On a CPU a batch should stay in cache; a GPU wants enough work to fill it.
BATCH_PULSES = {"cpu": 2**15, "cuda": 2**21}


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class NetworkDetector:
    """Scores a window by the network's logit margin, target minus clutter."""

    polarisations: tuple[str, ...] | None = None
    neighbour_cells = 0

    def __init__(self, network: RepVgg, window: WindowSpec, features: ScalogramSpec, device: str) -> None:
        self.window, self.features, self.device = window, features, torch.device(device)
        self.network = network.folded().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._radar: tuple[float, float] | None = None

    def score(self, tile: Tile) -> np.ndarray:
        windows = self.window.at(tile.prf)
        if self._radar != (tile.prf, tile.carrier):
            scalogram = Scalogram(self.features, pulses=windows.length, prf=tile.prf, carrier=tile.carrier)
            self._radar, self._scalogram = (tile.prf, tile.carrier), scalogram.to(self.device)
        iq = torch.tensor(tile.iq[:, tile.cells_to_score], device=self.device)
        grid = iq.unfold(-1, windows.length, windows.hop).permute(1, 2, 0, 3)  # (cells, windows, pols, pulses)
        cells, count = grid.shape[:2]
        batch = max(BATCH_PULSES.get(self.device.type, BATCH_PULSES["cpu"]) // windows.length, 1)
        margins = []
        # TF32, the default for convolutions on a GPU, would move scores by far more than 1e-4.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for chosen in torch.arange(cells * count, device=self.device).split(batch):
                pictures = self._scalogram(grid[chosen // count, chosen % count])
                logits = self.network(pictures.contiguous(memory_format=torch.channels_last))
                margins.append(logits[:, 1] - logits[:, 0])
        return torch.cat(margins).reshape(cells, count).cpu().numpy()
