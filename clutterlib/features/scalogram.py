"""The time-frequency pictures that a network sees: a window's log-power scalogram, or its spectrogram (STFT)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import nn

from clutterlib.features.cwt import Bank, Cwt, paper_bank, velocity_bank, wavelet_bank, wavelet_spectrum
from clutterlib.features.level import FLOOR, FeatureMap, log_level, power_of, unit_power
from clutterlib.features.options import option
from clutterlib.units import hz_per_mps

MOST_COLUMNS = 4096
# `thin` keeps evenly spaced columns, as the paper does. The others pool the power of all the pulses.
Reduction = Literal["thin", "mean", "max"]

ACCELERATIONS = (-0.95, -0.6, -0.32, -0.1, 0.1, 0.32, 0.6, 0.95)  # m/s²; what riding the swell gives
TAPERED_SHARE = 0.15  # of the window at each end: enough for a line far out in the noise, 40 dB under the sea
BACKGROUND_MPS = 0.25  # the least deviation of the band that a line is judged against


@dataclass(frozen=True)
class TimeReduction:
    """The options that reduce a picture to a number of columns in time."""

    fits_float16 = True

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

    kind = "radar"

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


@dataclass(frozen=True)
class WaveletSpec(TimeReduction):
    """A scalogram with a continuous or a discrete `wavelet` of PyWavelets, such as `cmor1.5-1.0`, `mexh` or `db4`."""

    kind = "radar"

    wavelet: str = "cmor1.5-1.0"

    def __post_init__(self) -> None:
        wavelet_spectrum(self.wavelet)

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return Scalogram(wavelet_bank(self.wavelet, pulses, prf), self, images=2, samples=pulses, sample_rate=prf)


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
        lines: "Lines | None" = None,
    ) -> None:
        super().__init__()
        self.time = time
        self.images = images
        self.lines = lines
        self.cwt = Cwt(bank, samples=samples, sample_rate=sample_rate, columns=time.computed(samples))

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        iq = unit_power(iq)
        picture = log_level(torch.cat([self.time.reduce(power_of(part)) for part in self.cwt.parts(iq)], dim=-2))
        picture = picture.reshape(len(iq), iq.shape[1] * self.images, -1, self.time.columns)
        if self.lines is None:
            return picture
        return torch.cat([picture, self.lines(iq).repeat_interleave(self.time.columns // len(ACCELERATIONS), -1)], 1)


@dataclass(frozen=True)
class StftSpec(TimeReduction):
    """A spectrogram. The paper gives the frame and the frequencies; the Hamming taper and the columns are assumed."""

    kind = "radar"

    frame: int = 128  # pulses
    frequencies: int = 128

    def __post_init__(self) -> None:
        if not 2 <= self.frame <= self.frequencies <= 4096:
            raise ValueError(f"need 2 <= frame <= frequencies <= 4096, not {self.frame} and {self.frequencies}")

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return FeatureMap(self.compute)

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        """Maps complex64 (batch, polarisations, pulses) to log power (batch, polarisations, frequencies, columns).

        Rows rise from −prf/2. Column `j`'s frame is centred on pulse `j * pulses // columns`, with zeros beyond the
        window.
        """
        pulses = iq.shape[-1]
        columns = self.computed(pulses)
        centres = torch.arange(columns, device=iq.device) * pulses // columns
        taper = torch.hamming_window(self.frame, device=iq.device)
        padded = nn.functional.pad(unit_power(iq), (self.frame // 2, self.frame - self.frame // 2))
        frames = padded.unfold(-1, self.frame, 1)[..., centres, :] * (taper / taper.norm())
        power = torch.fft.fftshift(power_of(torch.fft.fft(frames, n=self.frequencies)), dim=-1)
        return log_level(self.reduce(power.mT))


class Lines(nn.Module):
    """Narrow Doppler lines, integrated coherently over a whole window.

    It maps unit-power complex64 (..., pulses) to float32 (..., rows, accelerations).
    Each value is the strongest line in a row's band, in bels over the geometric mean of the spectrum around it.

    A Morse row is a fifth of its Doppler wide, and even the narrowest lasts a fraction of the window. A steady echo
    gains several dB from the full-resolution spectrum, once the chirp of its acceleration is taken out.
    """

    chirps: torch.Tensor
    bands: torch.Tensor
    surroundings: torch.Tensor

    def __init__(self, centres_hz: np.ndarray, *, pulses: int, prf: float, carrier: float) -> None:
        super().__init__()
        self.bins = 2 * pulses
        scale = hz_per_mps(carrier)
        share = (np.arange(pulses) + 0.5) / pulses
        hz = np.fft.fftfreq(self.bins, 1 / prf)
        taper = np.sin(np.pi / 2 * np.minimum(np.minimum(share, 1 - share) / TAPERED_SHARE, 1)) ** 2
        phase = np.pi * scale * np.outer(ACCELERATIONS, ((share - 0.5) * pulses / prf) ** 2)
        # Neighbouring bands overlap as triangles, and the outermost reach to the Nyquist frequency.
        bands = np.stack([np.interp(hz, centres_hz, row) for row in np.eye(len(centres_hz))], axis=1)
        # At a low carrier, or in a short window, a band can fall between two bins.
        for row in np.flatnonzero((bands.sum(axis=0) == 0) & (np.abs(centres_hz) < prf / 2)):
            bands[np.abs(hz - centres_hz[row]).argmin(), row] = 1
        widths = np.maximum(np.abs(np.gradient(centres_hz)), BACKGROUND_MPS * scale)
        # No surroundings reach that far: a filtered recording is empty there, and its noise would pass for a line.
        surroundings = np.exp(-0.5 * np.minimum(((hz[:, None] - centres_hz) / widths) ** 2, 40))
        for name, values in {
            "chirps": (taper / np.linalg.norm(taper) * np.exp(-1j * phase)).astype(np.complex64),
            "bands": bands.astype(np.float32),
            "surroundings": (surroundings / surroundings.sum(axis=0)).astype(np.float32),
        }.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        power = power_of(torch.fft.fft(iq[..., None, :] * self.chirps, n=self.bins)).add_(FLOOR)
        background = power[..., len(ACCELERATIONS) // 2, :].log10() @ self.surroundings
        # The fourth-power norm stands in for the largest, as it is one matrix product.
        strongest = (power.square_().square_() @ self.bands).add_(FLOOR**4).log10_().div_(4)
        return strongest.sub_(background[..., None, :]).mT
