"""Features of a sonar's records: the spectrum, the cepstrum, the envelope, the highlights and a scalogram.

Each maps complex64 baseband (batch, 1, bins) to float32. Lengths are in resolution cells, which last one over the
bandwidth.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from clutterlib.features.cwt import Bank, morse
from clutterlib.features.level import FeatureMap, power_of, unit_power
from clutterlib.features.options import option
from clutterlib.features.scalogram import MOST_COLUMNS, Reduction, Scalogram, TimeReduction
from clutterlib.sensors.sonar.records import Records

ENVELOPE_OVERSAMPLING = 3  # samples in a resolution cell
HIGHLIGHT_OVERSAMPLING = 4
PEAK_SPACING = 7  # resolution cells between two peaks of the envelope
PEAKS, LAGS, BANDS = 6, 3, 21  # how many of each the envelope features hold
SEARCH_BLOCK = 64  # samples
SHARED_VALUES = 5  # after each highlight's taps: its delay, and four measures of the record's spikiness


def fine_envelope(iq: torch.Tensor, times: int) -> torch.Tensor:
    """Baseband records (..., bins), interpolated to (..., times × bins)."""
    return torch.fft.ifft(torch.fft.fft(iq, norm="forward"), n=times * iq.shape[-1], norm="forward")


def _unit_spectrum(iq: torch.Tensor) -> torch.Tensor:
    """The DFT of each record, scaled to a mean bin power of 1."""
    return torch.fft.fft(unit_power(iq), norm="ortho")


class _AnyBand:
    """Features whose `compute` method is the same for any band, and so needs nothing built."""

    kind = "sonar"

    def build_for_records(self: Any, records: Records) -> nn.Module:
        return FeatureMap(self.compute)


@dataclass(frozen=True)
class SpectrumSpec(_AnyBand):
    """The DFT's in-band magnitudes, (batch, bins). These are the sonar paper's features."""

    normalise: bool = True  # to a mean bin power of 1. Without it, as in the paper, scores depend on the gain

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        return (_unit_spectrum(iq) if self.normalise else torch.fft.fft(iq)).abs()[:, 0]


@dataclass(frozen=True)
class CepstrumSpec(_AnyBand):
    """The orthonormal DCT of log power, (batch, terms + blocks)."""

    terms: int = option(20, ge=1, le=4096)  # that are kept as they are, after the first, which is only the level
    blocks: int = option(21, ge=1, le=4096)  # of the later terms, each giving its largest magnitude

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        level = (power_of(_unit_spectrum(iq)) + 1e-6).log()
        bins = iq.shape[-1]
        half_step = torch.exp(-0.5j * np.pi * torch.arange(bins, device=iq.device) / bins)
        terms = (torch.fft.rfft(level, 2 * bins)[..., :bins] * half_step).real * np.sqrt(2 / bins)
        first_later = min(1 + self.terms, bins - 1)  # a short record has fewer terms
        first, later = terms[..., 1:first_later], terms[..., first_later:]
        return torch.cat([first, nn.functional.adaptive_max_pool1d(later.abs(), self.blocks)], -1)[:, 0]


@dataclass(frozen=True)
class EnvelopeSpec(_AnyBand):
    """Hand-made measures of the envelope, (batch, values).

    The first 11 are the six highest peaks, the lags from the first to the next three, E[A⁴] and E[A].
    """

    with_spectra: bool = True  # adds the levels of 21 bands, and the cepstrum

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        amplitude = power_of(fine_envelope(unit_power(iq), ENVELOPE_OVERSAMPLING)).sqrt()
        spacing = ENVELOPE_OVERSAMPLING * PEAK_SPACING
        highest = nn.functional.max_pool1d(amplitude, 2 * spacing + 1, 1, spacing)
        heights, places = (amplitude * (amplitude == highest))[:, 0].topk(PEAKS)
        lags = ((places[:, 1 : 1 + LAGS] - places[:, :1]) / amplitude.shape[-1] + 0.5) % 1 - 0.5
        values = [heights, lags, amplitude.square().square().mean(-1), amplitude.mean(-1)]
        if self.with_spectra:
            bands = nn.functional.adaptive_avg_pool1d(power_of(_unit_spectrum(iq)), BANDS)
            values += [(bands[:, 0] + 1e-6).log(), CepstrumSpec().compute(iq)]
        return torch.cat(values, 1)


@dataclass(frozen=True)
class HighlightsSpec(_AnyBand):
    """A record's strongest highlights, (batch, count, values), the strongest first.

    The values are the real and the imaginary taps about the highlight's peak, its delay after the strongest one as a
    share of the record, and four measures of the whole record's spikiness.
    """

    fits_float16 = True

    count: int = option(8, ge=2, le=64)
    reach: int = option(12, ge=1, le=256)  # of the waveform kept on each side; it should hold the seabed bounces
    spread: int = 7  # over which energy is summed, so that an echo with its bounces beats a lone spike

    def __post_init__(self) -> None:
        if not 1 <= self.spread <= 2 * self.reach:
            raise ValueError(f"spread must lie between 1 and twice the reach, not {self.spread}")

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        fine = fine_envelope(unit_power(iq[:, 0]), HIGHLIGHT_OVERSAMPLING)
        power = power_of(fine)
        length = fine.shape[1]
        peak = self._peaks(power)
        offsets = HIGHLIGHT_OVERSAMPLING * torch.arange(-self.reach, self.reach + 1, device=iq.device)
        taps = fine.gather(1, ((peak[..., None] + offsets) % length).flatten(1)).unflatten(1, (self.count, -1))
        coarse = power[:, ::2] + 1e-3
        moments = [coarse.log(), coarse.sqrt(), coarse.clamp_max(1), coarse.clamp_max(4)]
        spikiness = torch.stack([moment.mean(1) for moment in moments], 1)[:, None].expand(-1, self.count, -1)
        return torch.cat([taps.real, taps.imag, (peak - peak[:, :1])[..., None] / length, spikiness], 2)

    def _peaks(self, power: torch.Tensor) -> torch.Tensor:
        """The sample of each highlight's peak, (batch, count), in `power`, (batch, samples)."""
        last = power.shape[1] - 1
        half = self.spread * HIGHLIGHT_OVERSAMPLING // 2
        sums = nn.functional.pad(power, (half + 1, half)).cumsum(1)
        energy = sums[:, 2 * half + 1 :] - sums[:, : last + 1]
        energy = nn.functional.pad(energy, (0, -(last + 1) % SEARCH_BLOCK), value=-torch.inf)
        near, around = (torch.arange(-n, n + 1, device=power.device) for n in (half, 3 * half))
        centres = []
        for _ in range(self.count):
            centres.append(_first_largest(energy))
            energy.scatter_(1, (centres[-1] + around).clamp(0, last), -1)
        places = (torch.stack(centres, 1) + near).clamp(0, last)  # (batch, count, samples near each)
        strongest = power.gather(1, places.flatten(1)).view(places.shape).argmax(2, keepdim=True)
        return places.gather(2, strongest)[..., 0]


def _first_largest(values: torch.Tensor) -> torch.Tensor:
    """The argmax, (batch, 1), of rows of whole search blocks. It finds the block first, as `amax` is far faster."""
    blocks = values.unflatten(1, (-1, SEARCH_BLOCK))
    block = blocks.amax(2).argmax(1, keepdim=True)
    return block * SEARCH_BLOCK + blocks.gather(1, block[..., None].expand(-1, 1, SEARCH_BLOCK)).argmax(2)


@dataclass(frozen=True)
class BandScalogramSpec(TimeReduction):
    """The log-power CWT, (batch, 1, rows, columns), with Morse wavelets that peak across the band."""

    kind = "sonar"

    columns: int = option(256, ge=1, le=MOST_COLUMNS)
    reduction: Reduction = "max"
    rows: int = option(8, ge=1, le=256)

    def build_for_records(self, records: Records) -> nn.Module:
        lowest_hz, width_hz = records.lowest_hz, records.baseband_rate
        centres = np.geomspace(lowest_hz, lowest_hz + width_hz, self.rows + 2)[1:-1]
        bank = Bank(centres, lambda hz: morse((lowest_hz + hz % width_hz) / centres[:, None]), mirror_edges=False)
        return Scalogram(bank, self, images=1, samples=len(records.bins), sample_rate=width_hz)
