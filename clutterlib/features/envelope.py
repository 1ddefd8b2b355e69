"""A sonar record's envelope, and the hand-made measures of it."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from clutterlib.features.level import power_of, unit_power
from clutterlib.features.spectra import Cepstrum, CepstrumSpec
from clutterlib.sensors.sonar.records import Records

PEAKS, LAGS, BANDS = 6, 3, 21
FINE, APART = 3, 7  # samples in a resolution cell; cells between two peaks


def fine_envelope(iq: torch.Tensor, times: int) -> torch.Tensor:
    """Baseband records (..., bins), interpolated to (..., times × bins)."""
    return torch.fft.ifft(torch.fft.fft(iq, norm="forward"), n=times * iq.shape[-1], norm="forward")


@dataclass(frozen=True)
class EnvelopeSpec:
    kind: ClassVar[str] = "sonar"

    with_spectra: bool = True  # adds the levels of 21 bands, and the cepstrum

    def build_for_records(self, records: Records) -> nn.Module:
        return Envelope(Cepstrum(CepstrumSpec()) if self.with_spectra else None)


class Envelope(nn.Module):
    """Maps complex64 (batch, 1, bins) to float32 (batch, values), whatever the level.

    The first 11 are the six highest peaks, the lags from the first to the next three, E[A⁴] and E[A].
    """

    def __init__(self, cepstrum: nn.Module | None) -> None:
        super().__init__()
        self.cepstrum = cepstrum

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        unit = unit_power(iq)
        amplitude = power_of(fine_envelope(unit, FINE)).sqrt()
        highest = nn.functional.max_pool1d(amplitude, 2 * FINE * APART + 1, 1, FINE * APART)
        heights, places = (amplitude * (amplitude == highest))[:, 0].topk(PEAKS)
        lags = ((places[:, 1 : 1 + LAGS] - places[:, :1]) / amplitude.shape[-1] + 0.5) % 1 - 0.5
        values = [heights, lags, amplitude.square().square().mean(-1), amplitude.mean(-1)]
        if self.cepstrum:
            bands = nn.functional.adaptive_avg_pool1d(power_of(torch.fft.fft(unit, norm="ortho")), BANDS)
            values += [(bands[:, 0] + 1e-6).log(), self.cepstrum(iq)]
        return torch.cat(values, 1)
