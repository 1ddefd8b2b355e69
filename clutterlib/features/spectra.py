"""A sonar record's spectrum: the magnitudes that the sonar paper uses, its cepstrum, and its scalogram."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from clutterlib.features.banks import Bank, morse
from clutterlib.features.level import power_of, unit_power
from clutterlib.features.scalogram import Columns, Reduction, Scalogram
from clutterlib.sensors.sonar.records import Records


@dataclass(frozen=True)
class SpectrumSpec:
    kind: ClassVar[str] = "sonar"

    normalise: bool = True  # to a mean bin power of 1. Without it, as in the paper, scores depend on the gain

    def build_for_records(self, records: Records) -> nn.Module:
        return Spectrum(self.normalise)


class Spectrum(nn.Module):
    """Maps complex64 (batch, 1, bins) to the DFT's in-band magnitudes, float32 (batch, bins)."""

    def __init__(self, normalise: bool) -> None:
        super().__init__()
        self.normalise = normalise

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        return (torch.fft.fft(unit_power(iq), norm="ortho") if self.normalise else torch.fft.fft(iq)).abs()[:, 0]


@dataclass(frozen=True)
class CepstrumSpec:
    kind: ClassVar[str] = "sonar"

    terms: int = 20  # that are kept as they are, after the first, which is only the level
    blocks: int = 21  # of the later terms, each giving its largest magnitude

    def __post_init__(self) -> None:
        if not (1 <= self.terms <= 4096 and 1 <= self.blocks <= 4096):
            raise ValueError("terms and blocks must lie between 1 and 4096")

    def build_for_records(self, records: Records) -> nn.Module:
        return Cepstrum(self)


class Cepstrum(nn.Module):
    """Maps complex64 (batch, 1, bins) to float32 (batch, terms + blocks), by the orthonormal DCT of log power."""

    def __init__(self, spec: CepstrumSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        level, bins = (power_of(torch.fft.fft(unit_power(iq), norm="ortho")) + 1e-6).log(), iq.shape[-1]
        half_step = torch.exp(-0.5j * math.pi * torch.arange(bins, device=iq.device) / bins)
        terms = (torch.fft.rfft(level, 2 * bins)[..., :bins] * half_step).real * math.sqrt(2 / bins)
        first, later = terms[..., 1 : 1 + self.spec.terms], terms[..., 1 + self.spec.terms :]
        return torch.cat([first, nn.functional.adaptive_max_pool1d(later.abs(), self.spec.blocks)], -1)[:, 0]


def band_bank(lowest_hz: float, width_hz: float, rows: int) -> Bank:
    """Morse wavelets that peak across a band, for records whose baseband runs from `lowest_hz` upwards."""
    centres = np.geomspace(lowest_hz, lowest_hz + width_hz, rows + 2)[1:-1]
    return Bank(centres, lambda hz: morse((lowest_hz + hz % width_hz) / centres[:, None]), mirror_edges=False)


@dataclass(frozen=True)
class BandScalogramSpec(Columns):
    """The product's Morse CWT, over a sonar's band."""

    kind: ClassVar[str] = "sonar"

    columns: int = 256
    reduction: Reduction = "max"
    rows: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.rows <= 256:
            raise ValueError(f"rows must lie between 1 and 256, not {self.rows}")

    def build_for_records(self, records: Records) -> nn.Module:
        bank = band_bank(records.lowest_hz, records.baseband_rate, self.rows)
        return Scalogram(bank, self, images=1, samples=len(records.bins), sample_rate=records.baseband_rate)
