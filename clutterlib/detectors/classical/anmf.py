"""The adaptive normalised matched filter, with Tyler's estimate of the clutter's covariance."""

from dataclasses import dataclass

import numpy as np
import torch

from clutterlib.detectors.classical.cfar import WithReferenceCells
from clutterlib.features.level import power_of
from clutterlib.features.options import option
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows

TYLER_ROUNDS = 15
LOADING = 1e-9  # on the diagonal, so that too few live references can still be inverted


@dataclass(frozen=True)
class Anmf(WithReferenceCells):
    """The statistic is averaged over a window's blocks, and the score is the logit of its largest over Doppler."""

    block: int = option(16, ge=2, le=128)  # pulses
    frequencies: int = option(64, ge=1, le=4096)
    reference_blocks: int = option(16, ge=1)  # at most, from each reference cell

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        count = windows.length // self.block
        if not count:
            raise ValueError(f"a window of {windows.length} pulses is shorter than a block of {self.block}")
        cut = windows.cut(tile.iq)[..., : count * self.block]
        blocks = cut.reshape(*cut.shape[:-1], count, self.block)  # (pols, cells, windows, blocks, pulses)
        spread = blocks[..., :: -(-count // self.reference_blocks), :]
        cycles = torch.outer(torch.arange(self.frequencies) / self.frequencies, torch.arange(self.block)).double()
        steering = torch.exp(2j * torch.pi * cycles)
        rows = []
        for cell in range(tile.iq.shape[1])[tile.cells_to_score]:
            references = torch.tensor(spread[:, self.references_of(cell, tile.iq.shape[1])], dtype=torch.complex128)
            covariance = tyler(references.transpose(1, 2).flatten(2, 3))
            matched = anmf(torch.tensor(blocks[:, cell], dtype=torch.complex128), covariance, steering)
            rows.append(matched.nanmean(dim=(0, 2)).amax(dim=-1).logit(eps=1e-12))
        return torch.stack(rows).numpy()


def _inverse(covariance: torch.Tensor) -> torch.Tensor:
    return torch.linalg.inv_ex(covariance + LOADING * torch.eye(covariance.shape[-1])).inverse


def tyler(samples: torch.Tensor) -> torch.Tensor:
    """The fixed point of M ∝ Σ c cᴴ / (cᴴ M⁻¹ c) with trace m, (..., m, m), from samples c, (..., K, m).

    Samples of zeros count for nothing. With no others, M is NaN.
    """
    size = samples.shape[-1]
    conjugates = samples.conj().resolve_conj()
    covariance = torch.eye(size, dtype=samples.dtype).expand(*samples.shape[:-2], size, size)
    for _ in range(TYLER_ROUNDS):
        texture = ((conjugates @ _inverse(covariance)) * samples).sum(-1, keepdim=True).real
        covariance = (samples * torch.where(texture > 0, 1 / texture, 0)).mT @ conjugates
        covariance = covariance * (size / covariance.diagonal(dim1=-2, dim2=-1).real.sum(-1))[..., None, None]
    return covariance


def anmf(blocks: torch.Tensor, covariance: torch.Tensor, steering: torch.Tensor) -> torch.Tensor:
    """|vᴴ R y|² / (vᴴ R v · yᴴ R y) with R = M⁻¹: (..., blocks, F), for y (..., blocks, m) and v (F, m)."""
    inverse = _inverse(covariance)
    whitened = blocks.conj() @ inverse
    own = (whitened * blocks).sum(-1).real
    steered = ((steering.conj() @ inverse) * steering).sum(-1).real
    return power_of(whitened @ steering.T) / (own[..., None] * steered[..., None, :])
