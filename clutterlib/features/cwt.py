"""The continuous wavelet transform of complex windows, computing only the columns that are kept."""

import numpy as np
import torch
from torch import nn

from clutterlib.features.banks import Bank

LEAST_GAIN = 1e-7  # of a row's peak; less is lost in float32


class Cwt(nn.Module):
    """Maps complex64 (..., samples) to complex64 (..., rows, columns), on any device.

    Each column lies in the middle of its share of the samples, which need not be at a whole one. Sampling a
    filter's output at C even steps aliases its spectrum onto C bins. So the filtered spectrum is folded first,
    and the inverse FFT has only the length that is kept.
    """

    gains: torch.Tensor

    def __init__(self, bank: Bank, *, samples: int, sample_rate: float, columns: int) -> None:
        super().__init__()
        self.samples, self.columns, self.mirror_edges = samples, columns, bank.mirror_edges
        # Windows are padded to twice their length, and so are the columns.
        cycles, folded_bins = np.fft.fftfreq(2 * samples), 2 * columns
        self.spare_bins = -len(cycles) % folded_bins
        gains = bank.response(cycles * sample_rate)
        # Time runs backwards in a mirror image, so there a positive row gives its negative twin for nothing.
        self.has_twins = bank.mirror_edges and np.isrealobj(gains)
        gains = gains[bank.centres_hz > 0] if self.has_twins else gains
        gains = np.where(np.abs(gains) > LEAST_GAIN * np.abs(gains).max(axis=1, keepdims=True), gains, 0)
        centred = gains * np.exp(1j * np.pi * cycles * (samples / columns - 1)) / len(cycles)
        folds = self._widen(torch.from_numpy(centred.astype(np.complex64))).unflatten(1, (-1, folded_bins))
        self.register_buffer("gains", folds.transpose(0, 1).contiguous(), persistent=False)  # (folds, rows, bins)
        reached = (np.flatnonzero(fold.any(axis=1)) for fold in self.gains[1:].numpy())
        self.rows_of_fold = {fold: slice(rows[0], rows[-1] + 1) for fold, rows in enumerate(reached, 1) if len(rows)}

    def _widen(self, spectrum: torch.Tensor) -> torch.Tensor:
        """Inserts zeros at the Nyquist frequency, until the bins fold evenly."""
        if not self.spare_bins:
            return spectrum
        zeros = spectrum.new_zeros(len(spectrum), self.spare_bins)
        return torch.cat([spectrum[:, : self.samples], zeros, spectrum[:, self.samples :]], dim=1)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        folds, _, folded_bins = self.gains.shape
        windows = iq.reshape(-1, self.samples)
        if self.mirror_edges:
            windows = torch.cat([windows, windows.flip(1)], dim=1)
        spectrum = self._widen(torch.fft.fft(windows, n=2 * self.samples)).reshape(-1, folds, 1, folded_bins)
        folded = spectrum[:, 0] * self.gains[0]
        for fold, own in self.rows_of_fold.items():
            folded[:, own].addcmul_(spectrum[:, fold], self.gains[fold, own])
        kept, mirrored = torch.fft.ifft(folded, norm="forward").chunk(2, dim=2)
        if self.has_twins:
            kept = torch.cat([mirrored.flip(1, 2), kept], dim=1)
        return kept.reshape(*iq.shape[:-1], -1, self.columns)
