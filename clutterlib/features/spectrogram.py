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
LONG_FRAMES, SHORT_FRAMES = 5, 7  # in a window; they are a half and a quarter of its length

ROW_MPS = 0.0624  # between the inner rows: what a frame of 0.256 s resolves at X band
INNER_ROWS, OUTER_ROWS = 16, 16  # on each side of zero. The last is at the Nyquist velocity, so the sides share it
USUAL_NYQUIST_MPS = 8.0
LEAST_REACH_MPS = 1.5
CHANNELS = 20  # for each polarisation
SURROUNDING_ROWS = 3.0
LEVEL_SCALE = 0.4  # brings a spectrum's logarithm to about unit spread
DEEPEST_FADE = 4.0  # in nepers of power
TINY = torch.finfo(torch.float32).tiny


@dataclass(frozen=True)
class SpectrogramSpec:
    """Each window's spectra at two resolutions, in 64 rows of radial velocity."""

    kind = "radar"
    fits_float16 = True

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return Spectrogram(Windows(pulses, pulses // HOPS_A_WINDOW, prf), carrier)


def row_velocities(nyquist: float) -> np.ndarray:
    """The centre of each row in m/s, rising: even steps where floats are, then wider ones out to `nyquist`."""
    inner = ROW_MPS * np.arange(1, INNER_ROWS + 1)
    outwards = np.arange(1, OUTER_ROWS + 1) / OUTER_ROWS
    reach = max(nyquist, LEAST_REACH_MPS)
    outer = inner[-1] * (min(reach, USUAL_NYQUIST_MPS) / inner[-1]) ** outwards
    # A faster radar stretches mainly the last rows, so that the sea keeps its look.
    outer *= max(reach / USUAL_NYQUIST_MPS, 1) ** outwards**4
    side = np.concatenate([inner, outer])
    return np.concatenate([-side[::-1], [0], side[:-1]])


def row_weights(centres_hz: np.ndarray, bins: int, prf: float) -> np.ndarray:
    """Each FFT bin's weight in each row, (bins, rows): a triangle that spans the next rows, or else the next bins."""
    away_hz = (scipy.fft.fftfreq(bins, 1 / prf)[:, None] - centres_hz + prf / 2) % prf - prf / 2
    gaps_hz = np.diff(centres_hz, prepend=centres_hz[-1] - prf, append=centres_hz[0] + prf)
    reach_hz = np.where(away_hz < 0, gaps_hz[:-1], gaps_hz[1:]).clip(min=prf / bins)
    return np.maximum(1 - np.abs(away_hz) / reach_hz, 0)


class Framing(nn.Module):
    """Cuts frames of `length` pulses, two for each `hop`. `averaging`, (bins, rows), turns their spectra into rows."""

    taper: torch.Tensor
    averaging: torch.Tensor

    def __init__(self, length: int, hop: int, centres_hz: np.ndarray, prf: float, taper_power: float) -> None:
        super().__init__()
        self.length = length
        self.hop = hop
        self.bins = scipy.fft.next_fast_len(length, real=True)
        taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** taper_power
        weights = row_weights(centres_hz, self.bins, prf)
        for name, values in {
            "taper": np.repeat(taper / np.linalg.norm(taper), 2),  # for I and for Q
            "averaging": weights / weights.sum(axis=0),
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, parts: torch.Tensor, count: int) -> torch.Tensor:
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
    """Maps complex64 (batch, polarisations, pulses) to float32 (batch, 20 × polarisations, windows, 64).

    A window's picture depends on its own pulses alone, and not on their gain. Its channels, in logarithms, are:

    - 1 of its mean spectrum, and 1 of how far each row of that stands over the rows around it;
    - 5 of its long frames and 7 of its short ones, each over that mean;
    - 3 of how far the strongest line stands out in a row of many bins, at the window's start, middle and end;
    - 1 of how steady its envelope is, as a strong target's is;
    - 2 of the row's distance from zero Doppler, and of how many bins it holds.
    """

    row_facts: torch.Tensor
    prominence: torch.Tensor

    def __init__(self, windows: Windows, carrier: float) -> None:
        super().__init__()
        if windows.hop < FRAMES_A_HOP or windows.length < (HOPS_A_WINDOW - 1) * windows.hop + 2:
            raise RecordingError(
                f"a window of {windows.length} pulses is too short for a spectrogram. Train with a longer window."
            )
        self.windows = windows
        centres_hz = row_velocities(nyquist_mps(windows.prf, carrier)) * hz_per_mps(carrier)
        self.long = Framing(windows.length - 2 * windows.hop, windows.hop, centres_hz, windows.prf, taper_power=1.25)
        self.short = Framing(windows.length - 3 * windows.hop, windows.hop, centres_hz, windows.prf, taper_power=1)
        rows = np.arange(len(centres_hz))
        bins_a_row = np.gradient(centres_hz) * self.long.length / windows.prf
        around = np.exp(-0.5 * ((rows[:, None] - rows) / SURROUNDING_ROWS) ** 2)
        for name, values in {
            "row_facts": np.stack([np.abs(4 * rows / len(rows) - 2) - 1, np.log(bins_a_row) / 2]),
            "prominence": np.eye(len(rows)) - around / around.sum(axis=0),
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        parts = _near_unit(torch.view_as_real(iq).reshape(-1, 2 * iq.shape[-1]))
        windows = self.windows.count(iq.shape[-1])
        earlier_frames = FRAMES_A_HOP * (windows - 1)
        power = power_of(torch.fft.fft(self.long(parts, earlier_frames + LONG_FRAMES)))
        long = power @ self.long.averaging
        short_frames = self.short(parts, earlier_frames + SHORT_FRAMES)
        short = power_of(torch.fft.fft(short_frames)) @ self.short.averaging

        mean = _by_window(long, LONG_FRAMES).mean(dim=2)
        level = (mean.mean(dim=-1, keepdim=True) + _by_window(short.mean(-1, keepdim=True), SHORT_FRAMES).mean(2)) / 2
        mean = mean.add_(level * FLOOR + TINY).log_()
        picture = parts.new_empty(len(parts), windows, CHANNELS, mean.shape[-1])
        picture[:, :, 0] = (mean - (level + TINY / FLOOR).log()) * LEVEL_SCALE + 0.5
        picture[:, :, 1] = (mean - mean[..., :1]) @ self.prominence * 2
        torch.sub(_by_window(_floored_log(long), LONG_FRAMES), mean[:, :, None], out=picture[:, :, 2:7])
        torch.sub(_by_window(_floored_log(short), SHORT_FRAMES), mean[:, :, None], out=picture[:, :, 7:14])
        picture[:, :, 2:14].clamp_(-DEEPEST_FADE, DEEPEST_FADE)
        picture[:, :, 14:17] = self._strongest_lines(power[:, ::2], long[:, ::2]).unfold(1, 3, 1).mT
        picture[:, :, 17] = _by_window(_steadiness(short_frames, self.short.length), SHORT_FRAMES).mean(dim=2)
        picture[:, :, 18:] = self.row_facts
        return picture.unflatten(0, iq.shape[:2]).permute(0, 1, 3, 2, 4).flatten(1, 2)

    def _strongest_lines(self, power: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """The strongest bin of each row over its mean. The fourth-power mean stands in, as it is a matrix product."""
        level = rows.mean(dim=-1, keepdim=True) + TINY
        strongest = ((power / level).add_(FLOOR).square_().square_() @ self.long.averaging).log_().div_(4)
        return strongest.sub_((rows / level).add_(FLOOR).log_()).mul_(3)


def _by_window(values: torch.Tensor, frames: int) -> torch.Tensor:
    """A view of (series, frames, rows) as (series, windows, each window's frames, rows)."""
    return values.unfold(1, frames, FRAMES_A_HOP).mT


def _floored_log(rows: torch.Tensor) -> torch.Tensor:
    return (rows + (rows.mean(dim=-1, keepdim=True) * FLOOR + TINY)).log_()


def _steadiness(frames: torch.Tensor, length: int) -> torch.Tensor:
    """(series, frames, 1): about 0 for noise, and 1 for an envelope that doesn't change."""
    envelope = power_of(frames)
    shares = envelope.div_(envelope.sum(dim=-1, keepdim=True) + TINY)
    return 2 - 2 * (shares.square_().sum(dim=-1, keepdim=True) * length).clamp_min_(1).log_()


def _near_unit(parts: torch.Tensor) -> torch.Tensor:
    """Each row scaled so that no power overflows or vanishes. The factor is a power of two, which rounds nothing."""
    _, exponent = torch.frexp(torch.maximum(parts.amax(dim=1, keepdim=True), -parts.amin(dim=1, keepdim=True)))
    return parts * torch.exp2(-exponent.clamp(-126, 126).float())
