"""From a transmitted waveform to the replica that raw pings are matched-filtered with."""

import math

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.readers.ping_bands import band_of_pulse


def waveforms_by_channel(name: str, pulse: np.ndarray, channels: int, *, is_complex: bool) -> list[np.ndarray]:
    """Each channel's waveform, from one for all or a row for each. Rows may be padded with zeros or NaN."""
    rows = np.squeeze(pulse)
    if is_complex and rows.ndim > 1 and rows.shape[-1] == 2 and not np.iscomplexobj(rows):
        rows = rows @ [1, 1j]
    rows = np.atleast_2d(rows)
    if rows.ndim == 2 and rows.size and (is_complex or not np.iscomplexobj(rows)):
        if not (rows[1:] != rows[0]).any():
            return [rows[0]] * channels
        if len(rows) == channels:
            return [row[: len(np.trim_zeros(np.nan_to_num(row), "b"))] for row in rows]
    for_each = f", nor a row for each of its {channels} channels" * (channels > 1)
    raise UsageError(
        f"{name}: its pulse is not one {'' if is_complex else 'real '}waveform{for_each}. "
        "Give the transmitted waveform alone."
    )


def replica_of(name: str, waveform: np.ndarray, own_rate: float, rate: float, baseband_hz: float | None) -> np.ndarray:
    """The waveform in the pings' form, at their `rate` and with unit energy. Real pings have no `baseband_hz`.

    `baseband_hz` is NaN for complex pings whose carrier is not known.
    """
    pulse = waveform.astype(np.result_type(waveform, float))
    if not 0 < np.linalg.norm(pulse) < np.inf:
        raise RecordingError(f"{name}: its pulse is silent or not finite. Give the transmitted waveform.")
    if baseband_hz is not None and not np.iscomplexobj(pulse):
        pulse = _at_baseband(name, pulse, own_rate, rate, baseband_hz)
    if not math.isclose(own_rate, rate, rel_tol=1e-6):
        from scipy import signal  # it takes a second, which `clutter info` seldom needs to spend

        padded = np.pad(pulse, (0, len(pulse)))
        pulse = signal.resample(padded, max(round(len(padded) * rate / own_rate), 2))
        pulse = pulse[: len(pulse) // 2]
    return pulse / np.linalg.norm(pulse)


def _at_baseband(name: str, pulse: np.ndarray, own_rate: float, rate: float, carrier: float) -> np.ndarray:
    """A real waveform as a complex one. It is either as transmitted, or already at baseband, as a CW pulse's shape."""
    low, high = band_of_pulse(pulse, own_rate)
    if low < high / 4 and not low <= carrier <= high:
        return pulse.astype(complex)
    if math.isnan(carrier):
        raise UsageError(f"{name}: its pings are complex and its pulse is real. Give their carrier with --carrier HZ.")
    if abs((low + high) / 2 - carrier) > rate / 2:
        raise RecordingError(
            f"{name}: its pulse is real, from {low:.0f} to {high:.0f} Hz, and its pings are about {carrier:g} Hz. "
            "State the pulse's own sample rate in its file, or give it at baseband."
        )
    from scipy import signal

    analytic = signal.hilbert(pulse, 2 * len(pulse))[: len(pulse)]
    return analytic * np.exp(-2j * np.pi * carrier * np.arange(len(pulse)) / own_rate)
