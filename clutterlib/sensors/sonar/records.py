"""A record: the part of a ping that a sonar model scores at once, and the band that the model looks at."""

import math
from dataclasses import dataclass

import numpy as np

FEWEST_BINS, MOST_SAMPLES = 8, 2**16
_ROUNDING = 1e-9


def bins_within(band_hz: tuple[float, float], samples: int, sample_rate: float) -> range:
    """The bins of a real signal's one-sided DFT that lie in the band, short of the Nyquist frequency."""
    low, high = (hz * samples / sample_rate for hz in band_hz)
    return range(math.ceil(low - _ROUNDING), min(math.floor(high + _ROUNDING), (samples - 1) // 2) + 1)


@dataclass(frozen=True)
class Records:
    """The length and band of a sonar model's records.

    A detector sees a record as complex baseband: the inverse DFT of its in-band bins, lowest first. `sample_rate` and
    `samples` are those of a real waveform, also where the model was trained on complex pings.
    """

    sample_rate: float
    samples: int
    band_hz: tuple[float, float]

    def __post_init__(self) -> None:
        if not 0 < self.band_hz[0] < self.band_hz[1] <= self.sample_rate / 2 < math.inf:
            raise ValueError(
                f"band_hz must rise from above 0 to at most half the sample_rate, {self.sample_rate / 2:g} Hz, "
                f"not from {self.band_hz[0]:g} to {self.band_hz[1]:g}"
            )
        if self.samples > MOST_SAMPLES or len(self.bins) < FEWEST_BINS:
            raise ValueError(
                f"record_samples must be at most {MOST_SAMPLES:,} and give {FEWEST_BINS} or more bins in the band; "
                f"{self.samples:,} give {len(self.bins):,}"
            )

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate

    @property
    def bins(self) -> range:
        return bins_within(self.band_hz, self.samples, self.sample_rate)

    @property
    def frequencies_hz(self) -> np.ndarray:
        return np.array(self.bins) / self.duration_s

    @property
    def baseband_rate(self) -> float:
        return len(self.bins) / self.duration_s

    @property
    def lowest_hz(self) -> float:
        """The frequency that becomes zero at baseband."""
        return self.bins.start / self.duration_s

    @property
    def power_ratio(self) -> float:
        """A record's in-band power over its baseband's."""
        return 2 * (len(self.bins) / self.samples) ** 2

    def samples_at(self, sample_rate: float) -> int:
        return round(self.duration_s * sample_rate)

    def starts(self, ping_samples: int, sample_rate: float) -> np.ndarray:
        """Each record's first sample. They overlap by a half or a little more, and the last ends with the ping."""
        length = self.samples_at(sample_rate)
        spare = ping_samples - length
        return np.linspace(0, spare, math.ceil(2 * spare / (length + 1) - 0.02) + 1).round().astype(int)

    def baseband(self, records: np.ndarray) -> np.ndarray:
        """Complex64 (..., bins), from real (..., samples) of this duration at any rate that holds the band."""
        from scipy import fft  # features and networks import this module, and need only NumPy

        # The mean lies in no band, and a large one would cost single precision its last digits.
        centred = (records - records.mean(axis=-1, keepdims=True)).astype(np.float32, copy=False)
        spectrum = fft.rfft(centred)[..., self.bins.start : self.bins.stop]
        return fft.ifft(spectrum * (self.samples / records.shape[-1]), len(self.bins), overwrite_x=True)

    def baseband_of_complex(self, records: np.ndarray, sample_rate: float, zero_hz: float) -> np.ndarray:
        """As `baseband`, from complex (..., samples) in which the frequency `zero_hz` is zero."""
        from scipy import fft

        length = records.shape[-1]
        mixer = np.exp(-2j * np.pi * (self.lowest_hz - zero_hz) / sample_rate * np.arange(length))
        spectrum = fft.fft((records * mixer).astype(np.complex64))[..., : len(self.bins)]
        # A real waveform has half of its amplitude at negative frequencies.
        return fft.ifft(spectrum * (self.samples / length / 2), len(self.bins), overwrite_x=True)
