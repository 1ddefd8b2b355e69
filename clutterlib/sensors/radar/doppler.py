"""The Doppler track of a radar's event, with its azimuth and the excerpt of samples that the report draws."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from clutterlib.sensors.interface import Echo, Measurement, Spectra
from clutterlib.sensors.pointing import azimuth_deg
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.radar.corrections.survey import Survey, with_margin
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Windows

EXCERPT_S = 8.0
MOST_EXCERPT_PULSES = 2**16
SAMPLES_AT_ONCE = 2**21
FRAME_S = 0.256
STEP_S = 0.064
BACKGROUND_HZ = 60.0  # a line is judged against the mean level over this band
LARGEST_STEP_HZ = 12.0
STEP_COST = 0.03  # for a step of 1 Hz, in units of log power. It grows with the square


def measure_echoes(
    recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
) -> list[Measurement]:
    """See `Sensor.measure`."""
    prf = recording.prf
    around = [excerpt_pulses(echo, windows, span) for echo in echoes]
    tracked = [_tracked_pulses(echo, windows, pulses) for echo, pulses in zip(echoes, around, strict=True)]
    read = around[:excerpts] + tracked[excerpts:]
    measured = dict[int, Measurement]()
    for index, held in _in_one_pass(recording, echoes, [with_margin(recording, pulses) for pulses in read]):
        echo = echoes[index]
        first = read[index].start
        track = tracked[index]
        clear = windows.pulses_of(echo.clear_window, echo.clear_window + 1)
        iq = read_corrected(held, survey, echo.pol, slice(echo.cell, echo.cell + 1), read[index]).iq[0]
        track_s, track_hz = doppler_track(iq[track.start - first : track.stop - first], prf)
        # Most of the track of a brief passage is the sea's, so its clear window speaks for it.
        middle_s = ((clear.start + clear.stop) / 2 - track.start) / prf
        doppler_hz = track_hz[np.abs(track_s - middle_s).argmin()] if echo.passes else np.median(track_hz)
        middle = (clear.start + clear.stop) // 2
        azimuths = azimuth_deg(recording, slice(middle, middle + 1))
        azimuth = None if azimuths is None or np.isnan(azimuths[0]) else azimuths[0]
        excerpt = {
            "start_s": first / prf,
            "i": iq.real.copy(),
            "q": iq.imag.copy(),
            "track_s": track_s + track.start / prf,
            "track_hz": track_hz,
        }
        columns = {"azimuth_deg": azimuth, "doppler_hz": doppler_hz}
        measured[index] = Measurement(columns, excerpt if index < excerpts else None)
    return [measured[index] for index in range(len(echoes))]


def excerpt_pulses(echo: Echo, windows: Windows, span: range) -> slice:
    """Centred on the echo's clear window, as far as the scanned windows allow."""
    scanned = windows.pulses_of(span.start, span.stop)
    clear = windows.pulses_of(echo.clear_window, echo.clear_window + 1)
    length = max(min(round(EXCERPT_S * windows.prf), MOST_EXCERPT_PULSES, scanned.stop - scanned.start), windows.length)
    start = min(max((clear.start + clear.stop - length) // 2, scanned.start), scanned.stop - length)
    return slice(start, start + length)


def _tracked_pulses(echo: Echo, windows: Windows, excerpt: slice) -> slice:
    """The part of the excerpt in which the echo is in its cell."""
    present = windows.pulses_of(echo.windows.start, echo.windows.stop)
    return slice(max(present.start, excerpt.start), min(present.stop, excerpt.stop))


def _in_one_pass(recording: Recording, echoes: Sequence[Echo], wanted: list[slice]) -> Iterator[tuple[int, Recording]]:
    """Each echo's index, in no fixed order, with a recording that holds the `wanted` pulses of its cell.

    Most files store pulse after pulse. From a bucket, each echo on its own would fetch every cell's samples.
    """
    step = max(SAMPLES_AT_ONCE // recording.cells, 16)
    for pol in dict.fromkeys(echo.pol for echo in echoes):
        waiting = deque(sorted((wanted[index].start, index) for index, echo in enumerate(echoes) if echo.pol == pol))
        begun = dict[int, list[np.ndarray]]()
        stop = 0
        while waiting or begun:
            start = stop if begun else waiting[0][0]
            while waiting and waiting[0][0] < start + step:
                begun[waiting.popleft()[1]] = []
            stop = min(start + step, max(wanted[index].stop for index in begun))
            cells = {index: echoes[index].cell for index in begun}
            nearest = min(cells.values())
            parts = recording.read_parts(pol, slice(nearest, max(cells.values()) + 1), slice(start, stop))
            for index, cell in cells.items():
                pulses = wanted[index]
                rows = slice(max(pulses.start - start, 0), pulses.stop - start)
                begun[index].append(np.stack([part[rows, cell - nearest, None] for part in parts]))
                if pulses.stop <= stop:
                    in_phase, quadrature = np.concatenate(begun.pop(index), axis=1)
                    yield index, recording.holding({pol: (in_phase, quadrature)}, cell, pulses.start)


def doppler_track(iq: np.ndarray, prf: float) -> tuple[np.ndarray, np.ndarray]:
    """Times in seconds and Doppler in Hz, each (frames,), of the best narrow line in `iq`, (pulses,).

    It is the smooth path through the spectrogram that stands highest above its surroundings, found
    by the Viterbi algorithm. The plain peak would often be the sea's.
    """
    length = min(round(FRAME_S * prf), len(iq))
    step = round(STEP_S * prf)
    bins = scipy.fft.next_fast_len(2 * length)
    frames = sliding_window_view(iq.astype(np.complex64), length)[::step]
    spectra = line_spectra(frames[None], prf, bins)
    bin_hz = spectra.bin_hz
    reach = int(LARGEST_STEP_HZ / bin_hz)
    path = _best_path(spectra.merit, STEP_COST * (np.arange(-reach, reach + 1) * bin_hz) ** 2)
    return (np.arange(len(frames)) * step + length / 2) / prf, spectra.hz[path]


def line_spectra(frames: np.ndarray, prf: float, bins: int) -> Spectra:
    """Of complex64 `frames`, (polarisations, ..., pulses), with the mean power of the polarisations."""
    length = frames.shape[-1]
    largest = max(float(np.abs(frames[..., length // 2]).max()), 1e-30)  # so that float32 holds the power
    taper = np.hanning(length + 2)[1:-1]
    transform = scipy.fft.fft(frames * (taper / taper.sum() / largest).astype(np.float32), bins, overwrite_x=True)
    power = (transform.real**2 + transform.imag**2).mean(axis=0)
    least = 1e-6 * power.mean(axis=(-2, -1), keepdims=True) + np.finfo(np.float32).tiny
    level = np.log(power + least) + np.float32(2 * np.log(largest))
    half = min(round(BACKGROUND_HZ / 2 * bins / prf), bins // 2)
    background = scipy.ndimage.uniform_filter1d(level, 2 * half + 1, mode="wrap")
    # A little of the level itself is kept, so that a line beats its own mirror image, and noise.
    return Spectra(level, background, level - np.float32(0.8) * background, prf / bins)


def _best_path(merit: np.ndarray, costs: np.ndarray) -> list[int]:
    """The bin in each frame of `merit`, (frames, bins), that gives the most merit less the `costs` of its steps.

    `costs` is (steps,), from the largest step down to the largest up. The bins wrap around.
    """
    bins = merit.shape[1]
    reach = len(costs) // 2
    costs = costs.astype(merit.dtype)[:, None]
    wrapped = np.arange(-reach, bins + reach) % bins
    totals = merit[:, wrapped].copy()
    sources = sliding_window_view(totals, bins, axis=1)  # (frames, steps, bins), and a view of `totals`
    for before, total in zip(sources, totals[1:], strict=False):
        total += (before - costs).max(axis=0).take(wrapped)
    # Only the steps of the best path are worked out, on the way back.
    path = [int(sources[-1, reach].argmax())]
    for before in sources[-2::-1]:
        path.append(int(wrapped[path[-1] + (before[:, path[-1]] - costs[:, 0]).argmax()]))
    return path[::-1]
