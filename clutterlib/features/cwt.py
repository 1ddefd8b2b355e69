"""The continuous wavelet transform of complex windows, computing only the columns that are kept."""

import numpy as np
import torch
from torch import nn

from clutterlib.features.banks import Bank


class Cwt(nn.Module):
    """Maps complex64 (..., pulses) to complex64 (..., rows, columns), on any device.

    Column `j` lies at pulse `j * pulses / columns`, which need not be whole. Sampling a filter's
    output at C even steps aliases its spectrum onto C bins. So the filtered spectrum is folded
    first, in one matrix product, and the inverse FFT has only the length that is kept.
    """

    folding: torch.Tensor

    def __init__(self, bank: Bank, *, pulses: int, prf: float, columns: int) -> None:
        super().__init__()
        self.pulses, self.columns, self.mirror_edges = pulses, columns, bank.mirror_edges
        # Windows are padded to twice their length, and so are the columns.
        bins, folded_bins = 2 * pulses, 2 * columns
        self.spare_bins = -bins % folded_bins
        gains = torch.from_numpy(bank.response(np.fft.fftfreq(bins, 1 / prf)))
        gains[gains.abs() < 1e-12] = 0  # subnormal floats would slow the product tenfold
        gains = self._widen(gains / bins).to(torch.complex64 if gains.is_complex() else torch.float32)
        folding = gains.reshape(len(gains), -1, folded_bins).permute(2, 1, 0)
        self.register_buffer("folding", folding.contiguous(), persistent=False)  # (folded bins, folds, rows)

    def _widen(self, spectrum: torch.Tensor) -> torch.Tensor:
        """Inserts zeros at the Nyquist frequency, until the bins fold evenly."""
        if not self.spare_bins:
            return spectrum
        zeros = spectrum.new_zeros(len(spectrum), self.spare_bins)
        return torch.cat([spectrum[:, : self.pulses], zeros, spectrum[:, self.pulses :]], dim=1)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        folded_bins, folds, rows = self.folding.shape
        windows = iq.reshape(-1, self.pulses)
        if self.mirror_edges:
            windows = torch.cat([windows, windows.flip(1)], dim=1)
        spectrum = self._widen(torch.fft.fft(windows, n=2 * self.pulses))
        spectrum = spectrum.reshape(-1, folds, folded_bins)
        if self.folding.is_complex():
            folded = torch.bmm(spectrum.permute(2, 0, 1), self.folding).flatten(1)
        else:  # half the work
            parts = torch.view_as_real(spectrum).permute(2, 3, 0, 1).reshape(folded_bins, -1, folds)
            folded = torch.complex(*torch.bmm(parts, self.folding).reshape(folded_bins, 2, -1).unbind(1))
        kept = torch.fft.ifft(folded, dim=0, norm="forward")[: self.columns]
        return kept.T.reshape(*iq.shape[:-1], rows, self.columns)
