"""The three sequences that Wan et al. (IEEE TGRS, 2022) show to a Bi-LSTM."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from clutterlib.features.level import FeatureMap, power_of, unit_power


@dataclass(frozen=True)
class SequencesSpec:
    kind = "radar"
    fits_float16 = True

    def build(self, *, pulses: int, prf: float, carrier: float) -> nn.Module:
        return FeatureMap(self.compute)

    def compute(self, iq: torch.Tensor) -> torch.Tensor:
        """Maps complex64 (batch, polarisations, pulses) to float32 (batch, 3 × polarisations, pulses).

        They are the instantaneous phase, each Doppler bin's term −q ln q of the spectrum's entropy, and the
        STFT's marginal spectrum. The paper's abstract names them; their forms and scales are assumed.
        """
        iq = unit_power(iq)
        pulses = iq.shape[-1]
        magnitude = power_of(torch.fft.fft(iq)).sqrt()
        entropy = torch.special.entr(magnitude / magnitude.sum(-1, keepdim=True).clamp_min(1e-30))
        frame = max(pulses // 4, 1)
        taper = torch.hamming_window(frame, device=iq.device)
        frames = iq.unfold(-1, frame, max(frame // 2, 1)) * (taper / taper.norm())
        marginal = power_of(torch.fft.fft(frames, n=pulses)).sqrt().mean(-2)
        spectra = torch.fft.fftshift(torch.stack([entropy * pulses / math.log(pulses + 1), marginal], 2), dim=-1)
        return torch.cat([iq.angle()[:, :, None] / math.pi, spectra], 2).flatten(1, 2)
