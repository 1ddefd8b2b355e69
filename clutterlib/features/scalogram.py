"""The picture that a network sees: a window's log-power scalogram."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from clutterlib.features.banks import paper_bank, velocity_bank
from clutterlib.features.cwt import Cwt

FLOOR = 1e-5  # of a unit-power window; a picture shows nothing fainter


@dataclass(frozen=True)
class ScalogramSpec:
    """`velocity` gives one 61-row image; `paper` gives one image for each sign of Doppler."""

    bank: Literal["velocity", "paper"] = "velocity"
    columns: int = 32

    def __post_init__(self) -> None:
        if not 1 <= self.columns <= 4096:
            raise ValueError(f"columns must lie between 1 and 4096, not {self.columns}")

    @property
    def channels(self) -> int:
        """Images for each polarisation."""
        return 2 if self.bank == "paper" else 1


class Scalogram(nn.Module):
    """Maps complex64 (batch, polarisations, pulses) to float32 (batch, channels, rows, columns).

    Each window is scaled to unit power first, so the picture is the same at any receiver gain.
    """

    def __init__(self, spec: ScalogramSpec, *, pulses: int, prf: float, carrier: float) -> None:
        super().__init__()
        bank = paper_bank(pulses, prf) if spec.bank == "paper" else velocity_bank(carrier)
        self.spec = spec
        self.cwt = Cwt(bank, pulses=pulses, prf=prf, columns=spec.columns)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        parts = torch.view_as_real(iq)
        # In float64, where no float32 input can overflow or vanish when squared.
        norm = torch.linalg.vector_norm(parts, dim=(-2, -1), keepdim=True, dtype=torch.float64)
        rms = (norm / iq.shape[-1] ** 0.5).float().clamp_min(torch.finfo(torch.float32).tiny)
        coefficients = self.cwt(torch.view_as_complex(parts / rms))
        power = coefficients.real.square() + coefficients.imag.square()
        picture = power.add_(FLOOR).log10_().add_(1)
        return picture.reshape(len(iq), iq.shape[1] * self.spec.channels, -1, self.spec.columns)
