"""The continuous wavelet transform (CWT) of complex windows, and the two-sided filter banks that it uses."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
import torch
from torch import nn

from clutterlib.units import IPIX_CARRIER_HZ, hz_per_mps

MORSE_GAMMA = 3
MORSE_BETA = 20  # a time-bandwidth product P² = βγ of 60
MORSE_PEAK = (MORSE_BETA / MORSE_GAMMA) ** (1 / MORSE_GAMMA)  # rad a sample, at scale 1
PAPER_SMALLEST_SCALE = 0.68999

LEAST_GAIN = 1e-7  # of a row's peak; less is lost in float32
_PADDING = 64  # a wavelet's spectrum is interpolated, so it is sampled this much more finely than it needs


@dataclass(frozen=True)
class Bank:
    """Band-pass filters, one for each row of a picture, from the most negative Doppler to the most positive."""

    centres_hz: np.ndarray  # (rows,)
    response: Callable[[np.ndarray], np.ndarray]  # Hz (bins,) to gains (rows, bins)
    mirror_edges: bool  # pad a window with its mirror image, or else with zeros


def morse(relative_frequency: np.ndarray) -> np.ndarray:
    """The generalised Morse wavelet Ψ(ω) ∝ ω^β exp(−ω^γ) at ω / ω_peak; 1 at the peak, 0 for ω ≤ 0."""
    x = np.maximum(relative_frequency, 1e-30)
    return np.exp(MORSE_BETA * np.log(x) + MORSE_BETA / MORSE_GAMMA * (1 - x**MORSE_GAMMA))


def paper_bank(pulses: int, prf: float) -> Bank:
    """The bank of Ni et al. (arXiv 2311.07912), once for each sign of Doppler.

    Ten voices an octave, a peak gain of 2, and scales up to the largest that fits the window:
    61 rows a side for 512 pulses.
    """
    largest_scale = pulses / np.sqrt(2 * MORSE_BETA * MORSE_GAMMA)
    voices = np.arange(int(10 * np.log2(largest_scale / PAPER_SMALLEST_SCALE)) + 1)
    if largest_scale < PAPER_SMALLEST_SCALE:
        raise ValueError(f"the Morse rows need 8 pulses, and window.length_s gives {pulses}")
    falling = MORSE_PEAK / (PAPER_SMALLEST_SCALE * 2 ** (voices / 10)) / (2 * np.pi) * prf
    centres = np.concatenate([-falling, falling[::-1]])
    return Bank(centres, lambda hz: 2 * morse(hz / centres[:, None]), mirror_edges=True)


def velocity_bank(carrier: float) -> Bank:
    """61 rows at fixed radial velocities, which stand for the same speeds at any pulse rate or carrier.

    At 9.39 GHz: 21 Morse rows a side from 25 to 400 Hz, and between them 19 Gaussian rows (σ 3 Hz)
    across ±22.5 Hz, where floating targets live. Gains are scaled so that squared coefficients
    estimate power per m/s. The outermost rows stay flat beyond their peaks, so that no boat is too
    fast to be seen.
    """
    stretch = carrier / IPIX_CARRIER_HZ
    fast = 25.0 * 2 ** (np.arange(21) / 5)
    slow, slow_sigma = np.linspace(-22.5, 22.5, 19), 3.0
    centres = np.concatenate([-fast[::-1], slow, fast])
    is_slow = np.abs(centres) < fast[0]
    sigma = np.where(is_slow, slow_sigma, np.abs(centres) / np.sqrt(MORSE_BETA * MORSE_GAMMA))
    bandwidth_mps = np.sqrt(np.pi) * sigma / hz_per_mps(IPIX_CARRIER_HZ)

    def response(hz: np.ndarray) -> np.ndarray:
        hz = hz / stretch
        relative = hz / centres[~is_slow, None]
        relative[[0, -1]] = np.minimum(relative[[0, -1]], 1)
        gains = np.empty((len(centres), len(hz)))
        gains[~is_slow] = morse(relative)
        gains[is_slow] = np.exp(-0.5 * ((hz - slow[:, None]) / slow_sigma) ** 2)
        return gains / np.sqrt(bandwidth_mps)[:, None]

    return Bank(centres * stretch, response, mirror_edges=False)


def wavelet_bank(name: str, pulses: int, prf: float) -> Bank:
    """The wavelet, scaled so that its spectrum peaks at each of the paper's rows with a gain of 2.

    Only its stronger side in frequency is used, once for each sign of Doppler. A real wavelet
    would otherwise not tell a closing echo from an opening one.
    """
    relative, spectrum = wavelet_spectrum(name)
    centres = paper_bank(pulses, prf).centres_hz[:, None]

    def response(hz: np.ndarray) -> np.ndarray:
        gains = 2 * np.interp(hz / centres, relative, spectrum, left=0, right=0)
        return np.where(centres > 0, gains.conj(), gains)  # a correlation with the wavelet, or with its conjugate

    return Bank(centres[:, 0], response, mirror_edges=True)


@cache
def wavelet_spectrum(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Frequency over the peak's, from 0 up, and the spectrum there: 1 at the peak, with the wavelet centred in time."""
    import pywt  # every other bank needs only NumPy

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            wavelet = pywt.DiscreteContinuousWavelet(name)
    except (ValueError, TypeError) as error:
        raise ValueError(f"PyWavelets has no wavelet {name!r}; pywt.wavelist() names them") from error
    is_continuous = isinstance(wavelet, pywt.ContinuousWavelet)
    psi = wavelet.wavefun(level=12)[0] if is_continuous else wavelet.wavefun(level=8)[1]
    length = _PADDING * len(psi)
    psi = max(psi, psi.conj(), key=lambda side: np.abs(np.fft.fft(side, length)[: length // 2]).max())
    frequency = np.arange(length // 2) / length
    middle = np.average(np.arange(len(psi)), weights=np.abs(psi) ** 2)
    spectrum = np.fft.fft(psi, length)[: length // 2] * np.exp(2j * np.pi * frequency * middle)
    peak = 1 + np.abs(spectrum[1:]).argmax()
    return frequency / frequency[peak], spectrum / spectrum[peak]


class Cwt(nn.Module):
    """Maps complex64 (..., samples) to complex64 (..., rows, columns), on any device.

    Each column lies in the middle of its share of the samples, which need not be at a whole one. Sampling a
    filter's output at C even steps aliases its spectrum onto C bins. So the filtered spectrum is folded first,
    and the inverse FFT has only the length that is kept.
    """

    gains: torch.Tensor  # (folds, rows, bins). Real ones are held twice, for I and Q, as that multiplies faster
    centring: torch.Tensor  # (bins,): the delay that puts each column in the middle of its samples

    def __init__(self, bank: Bank, *, samples: int, sample_rate: float, columns: int) -> None:
        super().__init__()
        self.samples = samples
        self.columns = columns
        self.mirror_edges = bank.mirror_edges
        # Windows are padded to twice their length, and so are the columns.
        cycles = np.fft.fftfreq(2 * samples)
        folded_bins = 2 * columns
        self.spare_bins = -len(cycles) % folded_bins
        gains = bank.response(cycles * sample_rate)
        # Time runs backwards in a mirror image, so there a positive row gives its negative twin for nothing.
        self.has_twins = bank.mirror_edges and np.isrealobj(gains)
        gains = gains[bank.centres_hz > 0] if self.has_twins else gains
        gains = np.where(np.abs(gains) > LEAST_GAIN * np.abs(gains).max(axis=1, keepdims=True), gains, 0)
        held = gains.astype(np.float32 if np.isrealobj(gains) else np.complex64)
        folds = self._widen(torch.from_numpy(held)).unflatten(1, (-1, folded_bins)).transpose(0, 1)
        folds = folds.contiguous() if folds.is_complex() else folds.repeat_interleave(2, dim=2)
        centring = np.exp(1j * np.pi * cycles * (samples / columns - 1)) / len(cycles)
        self.register_buffer("gains", folds, persistent=False)
        self.register_buffer("centring", torch.from_numpy(centring.astype(np.complex64)), persistent=False)
        self.reaches = list(_reaches(self.gains.any(dim=2).numpy()))

    def _widen(self, spectrum: torch.Tensor) -> torch.Tensor:
        """Inserts zeros at the Nyquist frequency, until the bins fold evenly."""
        if not self.spare_bins:
            return spectrum
        zeros = spectrum.new_zeros(len(spectrum), self.spare_bins)
        return torch.cat([spectrum[:, : self.samples], zeros, spectrum[:, self.samples :]], dim=1)

    def parts(self, iq: torch.Tensor) -> list[torch.Tensor]:
        """The coefficients as blocks of rows, in order: one for each sign of Doppler, or else one in all.

        A caller that only needs their power saves the copy that joins them.
        """
        kept, mirrored = torch.fft.ifft(self._folded(iq.reshape(-1, self.samples)), norm="forward").chunk(2, dim=2)
        # torch flips 64-bit words faster than complex values.
        parts = [mirrored.view(torch.int64).flip(1, 2).view(kept.dtype), kept] if self.has_twins else [kept]
        return [part.view(*iq.shape[:-1], -1, self.columns) for part in parts]

    def _folded(self, windows: torch.Tensor) -> torch.Tensor:
        """From (windows, samples), each row's filtered and folded spectrum: (windows, rows, 2 × columns)."""
        if self.mirror_edges:
            windows = torch.cat([windows, windows.flip(1)], dim=1)
        spectrum = self._widen(torch.fft.fft(windows, n=2 * self.samples).mul_(self.centring))
        spectrum = spectrum.view(self.gains.dtype).view(len(windows), len(self.gains), 1, -1)
        folded = spectrum[:, 0] * self.gains[0]
        for folds, rows in self.reaches:
            if folds.stop - folds.start > 1:
                folded[:, rows].add_((spectrum[:, folds] * self.gains[folds, rows]).sum(1))
            else:
                folded[:, rows].addcmul_(spectrum[:, folds.start], self.gains[folds.start, rows])
        return folded.view(torch.complex64)

    def forward(self, iq: torch.Tensor) -> torch.Tensor:
        return torch.cat(self.parts(iq), dim=-2)


def _reaches(is_reached: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """From bool (folds, rows), each run of folds after the first that reach the same rows, and those rows."""

    def rows_of(fold: int) -> slice | None:
        rows = np.flatnonzero(is_reached[fold]).tolist()
        return slice(rows[0], rows[-1] + 1) if rows else None

    for rows, run in groupby(range(1, len(is_reached)), rows_of):
        folds = list(run)
        if rows:
            yield slice(folds[0], folds[-1] + 1), rows
