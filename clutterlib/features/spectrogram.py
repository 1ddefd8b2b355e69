"""The picture that the sliding network sees: Doppler spectra along a cell, which overlapping windows share."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import torch
from torch import nn

from clutterlib.errors import RecordingError
from clutterlib.features.level import FLOOR, power_of
from clutterlib.sensors.tile import Windows
from clutterlib.units import hz_per_mps, nyquist_mps

HOPS_A_WINDOW = 4
FRAMES_A_HOP = 2
CHANNELS = 8  # for each polarisation

ROW_MPS = 0.0624  # between the inner rows: what a frame of 0.256 s resolves at X band
INNER_ROWS = 32
OUTER_ROWS = 16  # on each side
USUAL_NYQUIST_MPS = 8.0
LEAST_REACH_MPS = 1.5
LEVEL_SCALE = 0.3  # brings natural logarithms of power to about unit spread


@dataclass(frozen=True)
class SpectrogramSpec:
    """Five frames a window, each half as long as the window, in 64 rows of radial velocity."""

    kind = "radar"
    fits_float16 = True

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return Spectrogram(Windows(pulses, pulses // HOPS_A_WINDOW, prf), carrier)


def row_velocities(nyquist: float) -> np.ndarray:
    """The centre of each row in m/s, rising: even steps where floats are, then wider ones out to `nyquist`."""
    inner = ROW_MPS * (np.arange(INNER_ROWS // 2) + 0.5)
    outwards = np.arange(1, OUTER_ROWS + 1) / (OUTER_ROWS + 0.5)
    reach = max(nyquist, LEAST_REACH_MPS)
    outer = inner[-1] * (min(reach, USUAL_NYQUIST_MPS) / inner[-1]) ** outwards
    # A faster radar stretches mainly the last rows, so that the sea keeps its look.
    outer *= max(reach / USUAL_NYQUIST_MPS, 1) ** outwards**4
    side = np.concatenate([inner, outer])
    return np.concatenate([-side[::-1], side])


def row_weights(centres_hz: np.ndarray, bins: int, prf: float) -> np.ndarray:
    """Each FFT bin's weight in each row, (bins, rows): a triangle that spans the next rows, or else the next bins."""
    away_hz = (scipy.fft.fftfreq(bins, 1 / prf)[:, None] - centres_hz + prf / 2) % prf - prf / 2
    gaps_hz = np.diff(centres_hz, prepend=centres_hz[-1] - prf, append=centres_hz[0] + prf)
    reach_hz = np.where(away_hz < 0, gaps_hz[:-1], gaps_hz[1:]).clip(min=prf / bins)
    return np.maximum(1 - np.abs(away_hz) / reach_hz, 0)


class FrameSpectra(nn.Module):
    """The power spectra of frames of `length` pulses, two for each `hop`."""

    taper: torch.Tensor
    averaging: torch.Tensor

    def __init__(self, length: int, hop: int, centres_hz: np.ndarray, prf: float, taper_power: float) -> None:
        super().__init__()
        self.length = length
        self.hop = hop
        self.bins = scipy.fft.next_fast_len(length, real=True)
        taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** taper_power
        weights = row_weights(centres_hz, self.bins, prf)
        self.bins_a_row = weights.sum(axis=0)
        for name, values in {
            "taper": np.repeat(taper / np.linalg.norm(taper), 2),  # for I and for Q
            "averaging": weights / self.bins_a_row,
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def frames(self, parts: torch.Tensor, count: int) -> torch.Tensor:
        """The first `count` tapered frames, complex64 (series, count, bins), of I and Q in turn, (series, 2 pulses)."""
        frames = parts.new_empty(len(parts), count, 2 * self.bins)
        frames[..., 2 * self.length :] = 0
        for first in range(FRAMES_A_HOP):
            own = frames[:, first::FRAMES_A_HOP, : 2 * self.length]
            start = first * self.hop // FRAMES_A_HOP
            cut = parts[:, 2 * start :].unfold(1, 2 * self.length, 2 * self.hop)
            torch.mul(cut[:, : own.shape[1]], self.taper, out=own)
        return torch.view_as_complex(frames.unflatten(-1, (-1, 2)))


class Spectrogram(nn.Module):
    """Maps complex64 (batch, polarisations, pulses) to float32 (batch, 8 × polarisations, frames, 64).

    Window `i` has the frames `2 i` to `2 i + 4`. A frame depends on its own pulses alone, and not on their gain.
    The channels are:

    0. the frame's power in each row, over the mean of its rows;
    1. how far the row's strongest line stands out, where a row holds many bins;
    2. and 3. the power in each row of the frame's first half, and of its second;
    4. how much the power rises from the first half to the second;
    5. how steady the envelope is, as a strong target's is;
    6. and 7. the row's distance from zero Doppler, and how many bins it holds.
    """

    row_facts: torch.Tensor

    def __init__(self, windows: Windows, carrier: float) -> None:
        super().__init__()
        if windows.hop < FRAMES_A_HOP or windows.length < (HOPS_A_WINDOW - 1) * windows.hop + 2:
            raise RecordingError(
                f"a window of {windows.length} pulses is too short for a spectrogram. Train with a longer window."
            )
        self.windows = windows
        centres_hz = row_velocities(nyquist_mps(windows.prf, carrier)) * hz_per_mps(carrier)
        self.whole = FrameSpectra(windows.length - 2 * windows.hop, windows.hop, centres_hz, windows.prf, 1.5)
        self.halves = FrameSpectra(windows.length - 3 * windows.hop, windows.hop, centres_hz, windows.prf, 1.0)
        resolved = np.gradient(centres_hz) * self.whole.length / windows.prf
        facts = np.stack([2 * np.abs(np.linspace(-1, 1, len(centres_hz))) - 1, np.log(resolved) / 2], axis=-1)
        self.register_buffer("row_facts", torch.tensor(facts, dtype=torch.float32), persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        parts = _near_unit(torch.view_as_real(iq).reshape(-1, 2 * iq.shape[-1]))
        count = FRAMES_A_HOP * (self.windows.count(iq.shape[-1]) + 1) + 1
        tiny = torch.finfo(torch.float32).tiny

        power = power_of(torch.fft.fft(self.whole.frames(parts, count)))
        rows = power @ self.whole.averaging
        level = rows.mean(-1, keepdim=True).add_(tiny)
        whole = rows.div_(level).add_(FLOOR).log_()
        # The fourth-power mean stands in for the largest, as it is one matrix product.
        peak = (power.div_(level).add_(FLOOR).square_().square_() @ self.whole.averaging).log_().div_(4).sub_(whole)

        frames = self.halves.frames(parts, count + FRAMES_A_HOP)
        halves = power_of(torch.fft.fft(frames)) @ self.halves.averaging
        early, late = ((half / level).add_(FLOOR).log_() for half in (halves[:, :count], halves[:, FRAMES_A_HOP:]))
        envelope = power_of(frames)
        energy = envelope.sum(-1, keepdim=True).add_(tiny)
        peakedness = envelope.div_(energy).square_().sum(-1, keepdim=True).mul_(self.halves.length)
        rise = (energy[:, FRAMES_A_HOP:].log() - energy[:, :count].log()).clamp_(-8, 8)
        steadiness = 2 - (peakedness[:, FRAMES_A_HOP:] + peakedness[:, :count]).clamp_min_(1).log_()

        levels = [level.mul_(LEVEL_SCALE).add_(0.5) for level in (whole, early, late)]
        channels = [levels[0], peak, *levels[1:], rise, 2 * steadiness - 1, *self.row_facts.unbind(-1)]
        picture = torch.stack(torch.broadcast_tensors(*channels), dim=-1)
        return picture.unflatten(0, iq.shape[:2]).permute(0, 1, 4, 2, 3).flatten(1, 2)


def _near_unit(parts: torch.Tensor) -> torch.Tensor:
    """Each row scaled so that no power overflows or vanishes. The factor is a power of two, which rounds nothing."""
    least, most = parts.aminmax(dim=1, keepdim=True)
    _, exponent = torch.frexp(torch.maximum(most, -least))
    return parts * torch.exp2(-exponent.clamp(-126, 126).float())
