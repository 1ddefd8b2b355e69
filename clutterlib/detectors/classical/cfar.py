"""Constant false-alarm rate (CFAR) detectors, which learn nothing: each judges an echo by the clutter around it.

They are cell averaging, the ordered statistic, a Doppler filter bank, the adaptive normalised matched filter (ANMF)
and, for sonar, the peak over the RMS. Each score is the natural logarithm of the textbook's ratio.
"""

from dataclasses import dataclass

import numpy as np
import scipy
import torch

from clutterlib.features.level import power_of, unit_power
from clutterlib.features.options import option
from clutterlib.features.sonar import ENVELOPE_OVERSAMPLING, fine_envelope
from clutterlib.sensors.tile import Tile, Windows

TYLER_ROUNDS = 15
LOADING = 1e-9  # on the diagonal, so that too few live references can still be inverted


@dataclass(frozen=True)
class WithReferenceCells:
    """A detector that compares a cell with the reference cells beyond its guard cells.

    Both counts are for each side. A dead reference cell is left out. Near the first or last cell, the other side
    makes up the number, so that every cell has the same false-alarm rate.
    """

    guard_cells: int = option(2, ge=0, le=64)
    reference_cells: int = option(4, ge=1, le=64)

    @property
    def neighbour_cells(self) -> int:
        return self.guard_cells + 2 * self.reference_cells if self.reference_cells else 0

    @property
    def fewest_cells(self) -> int:
        """The fewest cells in which even the middle one has a reference cell."""
        return 2 * self.guard_cells + 2

    def references_of(self, cell: int, cells: int) -> np.ndarray:
        away = np.abs(np.arange(cells) - cell)
        nearest_first = np.argsort(away, kind="stable")
        return np.sort(nearest_first[away[nearest_first] > self.guard_cells][: 2 * self.reference_cells])

    def around(self, values: np.ndarray, tile: Tile) -> np.ndarray:
        """From (cells, ...), each scored cell's references: (cells to score, references, ...), padded with NaN."""
        scored = range(len(values))[tile.cells_to_score]
        gathered = np.full((len(scored), 2 * self.reference_cells, *values.shape[1:]), np.nan, values.dtype)
        for row, cell in enumerate(scored):
            references = self.references_of(cell, len(values))
            gathered[row, : len(references)] = values[references]
        return gathered

    def mean_around(self, values: np.ndarray, tile: Tile) -> np.ndarray:
        """From (cells, ...), the mean over each scored cell's references that are not NaN."""
        scored = range(len(values))[tile.cells_to_score]
        is_live = np.isfinite(values)
        zeroed = np.where(np.isnan(values), 0, values)
        chosen = (self.references_of(cell, len(values)) for cell in scored)
        return np.stack([zeroed[own].sum(axis=0) / is_live[own].sum(axis=0, dtype=np.uint8) for own in chosen])


def live_mean(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis, without NaNs. It is NaN, with no warning, where all values are."""
    return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def squared(values: np.ndarray) -> np.ndarray:
    """The squared magnitude of complex values, which it overwrites."""
    parts = values.view(values.real.dtype)
    np.square(parts, out=parts)
    return parts[..., ::2] + parts[..., 1::2]


def dead_as_nan(level: np.ndarray) -> np.ndarray:
    return np.where(level > 0, level, np.nan)


def _power(tile: Tile, windows: Windows) -> np.ndarray:
    """The mean power of each window, (cells, windows)."""
    return dead_as_nan(windows.cut(np.mean(np.abs(tile.iq).astype(float) ** 2, axis=0)).mean(axis=-1))


@dataclass(frozen=True)
class CellAveraging(WithReferenceCells):
    """CA-CFAR: a window's power over the mean power of its reference cells."""

    needs_phase = False

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        power = _power(tile, windows)
        return np.log(power[tile.cells_to_score] / self.mean_around(power, tile))


@dataclass(frozen=True)
class OrderedStatistic(WithReferenceCells):
    """OS-CFAR: a window's power over the k-th smallest power of its P reference cells, with k = ⌈rank × P⌉."""

    rank: float = option(0.75, gt=0, le=1)

    needs_phase = False

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        power = _power(tile, windows)
        ordered = np.sort(self.around(power, tile), axis=1)  # NaN comes last
        rank = np.ceil(self.rank * np.isfinite(ordered).sum(axis=1, keepdims=True)).astype(int)
        return np.log(power[tile.cells_to_score] / np.take_along_axis(ordered, rank - 1, axis=1)[:, 0])


@dataclass(frozen=True)
class DopplerBank(WithReferenceCells):
    """The largest ratio of a Doppler bin's power to its mean over the references. Zero Doppler is kept."""

    taper: str = "hann"  # any that scipy.signal.get_window knows by name alone

    def __post_init__(self) -> None:
        scipy.signal.get_window(self.taper, 2)

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        taper = scipy.signal.get_window(self.taper, windows.length).astype(complex)
        cells = windows.cut(tile.iq.astype(complex)).swapaxes(0, 1)  # one at a time, to stay in cache
        spectra = np.stack(
            [dead_as_nan(squared(scipy.fft.fft(cell * taper, overwrite_x=True)).mean(axis=0)) for cell in cells]
        )
        return np.log(np.fmax.reduce(spectra[tile.cells_to_score] / self.mean_around(spectra, tile), axis=-1))


@dataclass(frozen=True)
class Anmf(WithReferenceCells):
    """The adaptive normalised matched filter, with Tyler's estimate of the clutter's covariance.

    The statistic is averaged over a window's blocks, and the score is the logit of its largest over Doppler.
    """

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


@dataclass(frozen=True)
class PeakOverRms:
    """The logarithm of the envelope's peak over its RMS: the baseline for other sonar detectors."""

    kind = "sonar"

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        records = unit_power(torch.tensor(windows.cut(tile.iq[0, tile.cells_to_score])))
        return power_of(fine_envelope(records, ENVELOPE_OVERSAMPLING)).amax(-1).log().numpy() / 2
