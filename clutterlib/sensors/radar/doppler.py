"""Following a narrow Doppler line through broader, and often stronger, clutter."""

import numpy as np

FRAME_S = 0.256
STEP_S = 0.064
BACKGROUND_HZ = 60.0  # a line is judged against the mean level over this band
LARGEST_STEP_HZ = 12.0


def doppler_track(iq: np.ndarray, prf: float) -> tuple[np.ndarray, np.ndarray]:
    """Times in seconds and Doppler in Hz, each (frames,), of the best narrow line in `iq`, (pulses,).

    It is the smooth path through the spectrogram that stands highest above its surroundings, found
    by the Viterbi algorithm. The plain peak would often be the sea's.
    """
    length = min(round(FRAME_S * prf), len(iq))
    step = round(STEP_S * prf)
    frames = np.lib.stride_tricks.sliding_window_view(iq.astype(complex), length)[::step]
    power = np.abs(np.fft.fft(frames * np.hanning(length), 2 * length)) ** 2
    hz = np.fft.fftfreq(2 * length, 1 / prf)
    bin_hz = prf / (2 * length)
    level = np.log(power + 1e-6 * power.mean() + np.finfo(float).tiny)
    half = min(round(BACKGROUND_HZ / 2 / bin_hz), length)
    sums = np.cumsum(np.pad(level, ((0, 0), (half + 1, half)), mode="wrap"), axis=1)
    background = (sums[:, 2 * half + 1 :] - sums[:, : -2 * half - 1]) / (2 * half + 1)
    # A little of the level itself is kept, so that a line beats its own mirror image, and noise.
    merit = level - 0.8 * background

    shifts = np.arange(-int(LARGEST_STEP_HZ / bin_hz), int(LARGEST_STEP_HZ / bin_hz) + 1)
    sources = (np.arange(len(hz)) + shifts[:, None]) % len(hz)
    cost = 0.03 * (shifts[:, None] * bin_hz) ** 2
    total = merit[0]
    came_from = []
    for frame in merit[1:]:
        options = total[sources] - cost
        came_from.append((np.arange(len(hz)) + shifts[options.argmax(axis=0)]) % len(hz))
        total = options.max(axis=0) + frame
    path = [total.argmax()]
    for previous in reversed(came_from):
        path.append(previous[path[-1]])
    return (np.arange(len(frames)) * step + length / 2) / prf, hz[path[::-1]]
