"""The picture that a network sees: a window's log-power scalogram."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import nn

from clutterlib.features.banks import Bank, paper_bank, velocity_bank
from clutterlib.features.cwt import Cwt
from clutterlib.features.level import log_level, power_of, unit_power
from clutterlib.features.lines import ACCELERATIONS, Lines

# `thin` keeps evenly spaced columns, as the paper does. The others pool the power of all the pulses.
Reduction = Literal["thin", "mean", "max"]


@dataclass(frozen=True)
class Columns:
    """How a picture is reduced in time."""

    fits_float16: ClassVar[bool] = True

    columns: int = 128
    reduction: Reduction = "thin"

    def __post_init__(self) -> None:
        if not 1 <= self.columns <= 4096:
            raise ValueError(f"columns must lie between 1 and 4096, not {self.columns}")

    def computed(self, pulses: int) -> int:
        """How many columns `reduce` needs."""
        return self.columns * (1 if self.reduction == "thin" else -(-pulses // self.columns))

    def reduce(self, power: torch.Tensor) -> torch.Tensor:
        if self.reduction == "thin":
            return power
        groups = power.unflatten(-1, (self.columns, -1))
        return groups.mean(-1) if self.reduction == "mean" else groups.amax(-1)


@dataclass(frozen=True)
class ScalogramSpec(Columns):
    """`velocity` gives one 61-row image; `paper` gives one image for each sign of Doppler."""

    kind: ClassVar[str] = "radar"

    columns: int = 32
    bank: Literal["velocity", "paper"] = "velocity"
    lines: bool = False  # adds an image of each row's strongest coherent line, with a column for each acceleration

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lines and (self.bank != "velocity" or self.columns % len(ACCELERATIONS)):
            raise ValueError(f"lines need the velocity bank, and a multiple of {len(ACCELERATIONS)} columns")

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        if self.bank == "paper":
            return Scalogram(paper_bank(pulses, prf), self, images=2, samples=pulses, sample_rate=prf)
        bank = velocity_bank(carrier)
        lines = Lines(bank.centres_hz, pulses=pulses, prf=prf, carrier=carrier) if self.lines else None
        return Scalogram(bank, self, images=1, samples=pulses, sample_rate=prf, lines=lines)


PAPER_CWT = ScalogramSpec(bank="paper", columns=128)
VELOCITY_LINES = ScalogramSpec(lines=True)


class Scalogram(nn.Module):
    """Maps complex64 (batch, polarisations, pulses) to float32 (batch, polarisations × images, rows, columns).

    Each window is scaled to unit power first, so the picture is the same at any receiver gain.
    """

    def __init__(
        self, bank: Bank, time: Columns, *, images: int, samples: int, sample_rate: float, lines: Lines | None = None
    ) -> None:
        super().__init__()
        self.time, self.images, self.lines = time, images, lines
        self.cwt = Cwt(bank, samples=samples, sample_rate=sample_rate, columns=time.computed(samples))

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        iq, columns = unit_power(iq), self.time.columns
        picture = log_level(self.time.reduce(power_of(self.cwt(iq))))
        picture = picture.reshape(len(iq), iq.shape[1] * self.images, -1, columns)
        if self.lines is None:
            return picture
        return torch.cat([picture, self.lines(iq).repeat_interleave(columns // len(ACCELERATIONS), -1)], 1)
