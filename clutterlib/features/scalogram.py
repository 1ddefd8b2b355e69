"""The time-frequency pictures that a network sees: a window's log-power scalogram, or its spectrogram (STFT)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import nn

from clutterlib.features.cwt import Bank, Cwt, paper_bank, velocity_bank
from clutterlib.features.doppler_lines import ACCELERATIONS, Lines
from clutterlib.features.level import log_level, power_of, unit_power
from clutterlib.features.options import option

MOST_COLUMNS = 4096
# `thin` keeps evenly spaced columns, as the paper does. The others pool the power of all the pulses.
Reduction = Literal["thin", "mean", "max"]


@dataclass(frozen=True)
class TimeReduction:
    """The options that reduce a picture to a number of columns in time."""

    fits_float16: ClassVar[bool] = True

    columns: int = option(128, ge=1, le=MOST_COLUMNS)
    reduction: Reduction = "thin"

    def computed(self, pulses: int) -> int:
        """How many columns must be computed, for `reduce` to pool."""
        return self.columns * (1 if self.reduction == "thin" else -(-pulses // self.columns))

    def reduce(self, power: torch.Tensor) -> torch.Tensor:
        if self.reduction == "thin":
            return power
        groups = power.unflatten(-1, (self.columns, -1))
        return groups.mean(-1) if self.reduction == "mean" else groups.amax(-1)


@dataclass(frozen=True)
class ScalogramSpec(TimeReduction):
    """A radar's scalogram. The `velocity` bank gives one image of 61 rows, and `paper` one for each sign of Doppler."""

    kind: ClassVar[str] = "radar"

    columns: int = option(32, ge=1, le=MOST_COLUMNS)
    bank: Literal["velocity", "paper"] = "velocity"
    lines: bool = False  # adds an image of each row's strongest coherent line, with a column for each acceleration

    def __post_init__(self) -> None:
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
        self,
        bank: Bank,
        time: TimeReduction,
        *,
        images: int,
        samples: int,
        sample_rate: float,
        lines: Lines | None = None,
    ) -> None:
        super().__init__()
        self.time = time
        self.images = images
        self.lines = lines
        self.cwt = Cwt(bank, samples=samples, sample_rate=sample_rate, columns=time.computed(samples))

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        iq = unit_power(iq)
        picture = log_level(self.time.reduce(power_of(self.cwt(iq))))
        picture = picture.reshape(len(iq), iq.shape[1] * self.images, -1, self.time.columns)
        if self.lines is None:
            return picture
        return torch.cat([picture, self.lines(iq).repeat_interleave(self.time.columns // len(ACCELERATIONS), -1)], 1)


@dataclass(frozen=True)
class StftSpec(TimeReduction):
    """A spectrogram. The paper gives the frame and the frequencies; the Hamming taper and the columns are assumed."""

    kind: ClassVar[str] = "radar"

    frame: int = 128  # pulses
    frequencies: int = 128

    def __post_init__(self) -> None:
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
        taper = torch.hamming_window(spec.frame)
        columns = spec.computed(pulses)
        self.register_buffer("taper", taper / taper.norm(), persistent=False)
        self.register_buffer("centres", torch.arange(columns) * pulses // columns, persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        frame = self.spec.frame
        padded = nn.functional.pad(unit_power(iq), (frame // 2, frame - frame // 2))
        frames = padded.unfold(-1, frame, 1)[..., self.centres, :] * self.taper
        power = torch.fft.fftshift(power_of(torch.fft.fft(frames, n=self.spec.frequencies)), dim=-1)
        return log_level(self.spec.reduce(power.mT))
