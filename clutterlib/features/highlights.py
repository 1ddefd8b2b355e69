"""A sonar record as its strongest highlights: where each lies, and the waveform around it."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from clutterlib.features.envelope import fine_envelope
from clutterlib.features.level import power_of, unit_power
from clutterlib.sensors.sonar.records import Records

FINE = 4  # samples in a resolution cell
SHARED_VALUES = 5  # after each highlight's taps: its delay, and four measures of the record's spikiness


@dataclass(frozen=True)
class HighlightsSpec:
    """Lengths are in resolution cells, which last one over the bandwidth."""

    kind: ClassVar[str] = "sonar"
    fits_float16: ClassVar[bool] = True

    count: int = 8
    reach: int = 12  # of the waveform that is kept, on each side; it should hold the bounces off the seabed
    spread: int = 7  # over which energy is summed, so that an echo with its bounces beats a lone spike

    def __post_init__(self) -> None:
        if not (2 <= self.count <= 64 and 1 <= self.reach <= 256 and 1 <= self.spread <= 2 * self.reach):
            raise ValueError("need a count of 2 to 64, a reach of 1 to 256, and a spread of 1 up to twice the reach")

    def build_for_records(self, records: Records) -> nn.Module:
        return Highlights(self)


class Highlights(nn.Module):
    """Maps complex64 (batch, 1, bins) to float32 (batch, count, values), the strongest highlight first.

    The values are the real and the imaginary taps about the highlight's peak, its delay after the strongest one's as a
    share of the record, and the same four measures of the whole record.
    """

    def __init__(self, spec: HighlightsSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        spec, iq = self.spec, unit_power(iq[:, 0])
        fine = fine_envelope(iq, FINE)
        power, length, half = power_of(fine), fine.shape[1], spec.spread * FINE // 2
        sums = nn.functional.pad(power, (half + 1, half)).cumsum(1)
        energy = sums[:, 2 * half + 1 :] - sums[:, :length]
        near, around = (torch.arange(-n, n + 1, device=iq.device) for n in (half, 3 * half))
        peaks = []
        for _ in range(spec.count):
            centre = energy.argmax(1, keepdim=True)
            places = (centre + near).clamp(0, length - 1)
            peaks.append(places.gather(1, power.gather(1, places).argmax(1, keepdim=True)))
            energy.scatter_(1, (centre + around).clamp(0, length - 1), -1)
        peak = torch.cat(peaks, 1)
        offsets = FINE * torch.arange(-spec.reach, spec.reach + 1, device=iq.device)
        taps = fine.gather(1, ((peak[..., None] + offsets) % length).flatten(1)).unflatten(1, (spec.count, -1))
        coarse = power[:, ::2] + 1e-3
        moments = [coarse.log(), coarse.sqrt(), coarse.clamp_max(1), coarse.clamp_max(4)]
        spikiness = torch.stack([moment.mean(1) for moment in moments], 1)[:, None].expand(-1, spec.count, -1)
        return torch.cat([taps.real, taps.imag, (peak - peak[:, :1])[..., None] / length, spikiness], 2)
