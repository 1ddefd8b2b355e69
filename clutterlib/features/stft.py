"""The short-time Fourier transform, which the paper sets beside its CWT."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from clutterlib.features.level import log_level, power_of, unit_power
from clutterlib.features.scalogram import Columns


@dataclass(frozen=True)
class StftSpec(Columns):
    """The paper gives the frame and the frequencies. The Hamming taper and the columns are assumed."""

    kind: ClassVar[str] = "radar"

    frame: int = 128  # pulses
    frequencies: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= self.frame <= self.frequencies <= 4096:
            raise ValueError(f"need 2 <= frame <= frequencies <= 4096, not {self.frame} and {self.frequencies}")

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return Stft(self, pulses)


class Stft(nn.Module):
    """Maps complex64 (batch, polarisations, pulses) to log power (batch, polarisations, frequencies, columns).

    Rows rise from −prf/2. Column `j`'s frame is centred on pulse `j * pulses // columns`, with zeros beyond the window.
    """

    taper: torch.Tensor
    centres: torch.Tensor

    def __init__(self, spec: StftSpec, pulses: int) -> None:
        super().__init__()
        self.spec = spec
        taper, columns = torch.hamming_window(spec.frame), spec.computed(pulses)
        self.register_buffer("taper", taper / taper.norm(), persistent=False)
        self.register_buffer("centres", torch.arange(columns) * pulses // columns, persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        frame = self.spec.frame
        padded = nn.functional.pad(unit_power(iq), (frame // 2, frame - frame // 2))
        frames = padded.unfold(-1, frame, 1)[..., self.centres, :] * self.taper
        power = torch.fft.fftshift(power_of(torch.fft.fft(frames, n=self.spec.frequencies)), dim=-1)
        return log_level(self.spec.reduce(power.mT))
