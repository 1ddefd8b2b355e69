"""The detector that slides a network along each cell, so that overlapping windows share their work."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from clutterlib.detectors.interface import LONG_WINDOWS, Heads, Needs
from clutterlib.detectors.network import NetworkDetector, Transform, as_input, inference, sent_to
from clutterlib.features.spectrogram import HOPS_A_WINDOW, Spectrogram, SpectrogramSpec
from clutterlib.sensors.tile import RadarTile, Tile, WindowSpec

# On a CPU, enough to pay for the calls and few enough to stay in cache.
BATCH_WINDOWS = {"cpu": 1100, "cuda": 2**17}
TRANSFORMED_PULSES = {"cpu": 2**17, "cuda": 2**24}


def in_runs(values: np.ndarray, fill: object) -> np.ndarray:
    """(cells, windows) as (cells, runs, 13). A last run that is short is completed with `fill`."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % LONG_WINDOWS)), constant_values=fill)  # type: ignore[call-overload]
    return padded.reshape(len(values), -1, LONG_WINDOWS)


def long_score(heads: Heads) -> torch.Tensor:
    """The score of each run of 13 windows, (batch, windows − 12).

    The two heads together are more sensitive than either, above all in seas that are new to them.
    """
    return (heads.long + heads.window.unfold(1, LONG_WINDOWS, 1).mean(dim=-1)) / 2


class SlidingTransform(Transform):
    """Turns a tile's cells into spectrograms. Windows share their frames if the hop is a quarter of their length."""

    def __init__(self, features: SpectrogramSpec, window: WindowSpec, device: torch.device) -> None:
        super().__init__(features, window, device)
        self.shares_frames = math.isclose(window.length_s, HOPS_A_WINDOW * window.hop_s)

    def _build_map(self, tile: Tile) -> nn.Module:
        assert isinstance(tile, RadarTile)
        return Spectrogram(tile.windows(self.window), tile.carrier) if self.shares_frames else super()._build_map(tile)

    @torch.no_grad()
    def pictures(self, tile: Tile, iq: torch.Tensor) -> torch.Tensor:
        """From some of the tile's samples, (series, polarisations, pulses), to (series, channels, windows, rows)."""
        spectrogram = self.map_for(tile)
        if self.shares_frames:
            return spectrogram(iq)
        windows = tile.windows(self.window)
        alone = iq.unfold(-1, windows.length, windows.hop).transpose(1, 2)
        return spectrogram(alone.flatten(0, 1))[:, :, 0].unflatten(0, alone.shape[:2]).transpose(1, 2)

    def along_cells(self, tile: Tile) -> Iterator[torch.Tensor]:
        """The pictures of whole cells, a few at a time."""
        iq = self._cells_of(tile)
        cells, windows = tile.score_shape(self.window)
        batches = math.ceil(cells * windows / BATCH_WINDOWS[self.device.type])
        at_once = max(TRANSFORMED_PULSES[self.device.type] // iq.shape[-1], 1)
        for batch in iq.chunk(max(batches, 1)):
            parts = [self.pictures(tile, part) for part in batch.split(at_once)]
            yield torch.cat(parts) if parts[1:] else parts[0]

    def batches(self, tile: Tile, wanted: np.ndarray | None = None) -> Iterator[torch.Tensor]:
        """Examples: cell by cell, each run of 13 windows in which `wanted` marks any. Past the tile's end are zeros."""
        windows = tile.windows(self.window)
        runs = in_runs(np.ones(tile.score_shape(self.window), bool) if wanted is None else wanted, False).any(axis=-1)
        length = windows.pulses_of(0, LONG_WINDOWS).stop
        iq = self._cells_of(tile)
        missing = windows.pulses_of(0, runs.shape[1] * LONG_WINDOWS).stop - iq.shape[-1]
        grid = nn.functional.pad(iq, (0, missing)).unfold(-1, length, LONG_WINDOWS * windows.hop).transpose(1, 2)
        for chosen in torch.tensor(np.argwhere(runs)).split(max(TRANSFORMED_PULSES[self.device.type] // length, 1)):
            yield self.pictures(tile, grid[chosen[:, 0], chosen[:, 1]])

    def _cells_of(self, tile: Tile) -> torch.Tensor:
        """Complex64 (cells to score, polarisations, pulses)."""
        return sent_to(torch.as_tensor(tile.iq[:, tile.cells_to_score]), self.device).transpose(0, 1)


class SlidingDetector(NetworkDetector):
    has_long_head = True
    transform: SlidingTransform

    def __init__(
        self,
        network: nn.Module,
        features: SpectrogramSpec,
        needs: Needs,
        shape: tuple[int, ...],
        device: str,
        *,
        half: bool = False,
    ) -> None:
        super().__init__(network, features, needs, shape, device, half=half)
        self.transform = SlidingTransform(features, self.window, self.device)

    def score(self, tile: Tile) -> np.ndarray:
        return self.score_heads(tile)[0]

    def score_heads(self, tile: Tile) -> np.ndarray:
        with inference():
            heads = [self.network(as_input(part, self.device, self.dtype)) for part in self.transform.along_cells(tile)]
        window, long = map(torch.cat, zip(*heads, strict=True))
        if long.numel():
            long = long_score(Heads(window, long))
        long = nn.functional.pad(long, (0, window.shape[1] - long.shape[1]), value=math.nan)
        return torch.stack([window, long]).cpu().numpy()
