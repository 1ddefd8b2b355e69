"""What the Doppler filters gain over plain amplitude, for a steady target that a turning beam passes over.

Stretches of one real cell stand side by side as the cells of a sweep. Their pulses are not those of a turning beam,
which widens the sea's spectrum, so they are mixed as it would mix them: each beamwidth fades into another stretch.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from benchmarks.samples import CLEAN_CLUTTER, PRF, as_cells, load_sample
from clutterlib.sensors.sweeps.doppler import video_of_iq

PFA, PD = 1e-3, 0.5
CELLS = 64
RATIOS_DB = np.arange(-30.0, 25.0, 2.5)


def under_a_turning_beam(clutter: np.ndarray, dwell: int, rng: np.random.Generator) -> np.ndarray:
    """(spokes, cells). Each patch of sea is seen through the beam's Gaussian, with a phase of its own."""
    spokes = np.arange(len(clutter))[:, None]
    mixed = np.zeros_like(clutter)
    for number, middle in enumerate(range(0, len(clutter), dwell // 2)):
        near = slice(max(middle - 2 * dwell, 0), middle + 2 * dwell)
        patch = np.roll(clutter[near], number % 4, axis=1) * np.exp(2j * np.pi * rng.random(clutter.shape[1]))
        mixed[near] += patch * beam(spokes[near] - middle, dwell)
    return mixed / mixed.std()


def beam(spokes: np.ndarray, dwell: int) -> np.ndarray:
    """Two-way, in amplitude."""
    return np.exp(-4 * np.log(2) * (spokes / dwell) ** 2)


def needed_db(clutter: np.ndarray, dwell: int, doppler_hz: float, rng: np.random.Generator) -> tuple[float, float]:
    """The target's peak over the clutter's mean power at which half are found: by amplitude, and with the filters."""
    # No target lies among the training cells of another.
    rows, cells = np.arange(4 * dwell, len(clutter) - 4 * dwell, 19 * dwell), np.arange(3, CELLS, 19)
    spokes = np.arange(len(clutter))
    echo = beam(spokes[:, None] - rows, dwell).sum(axis=1) * np.exp(2j * np.pi * doppler_hz / PRF * spokes)
    targets = np.zeros_like(clutter)
    targets[:, cells] = echo[:, None] * np.exp(2j * np.pi * rng.random(len(cells)))
    needed = []
    for video in (np.abs, lambda iq: video_of_iq(iq, dwell)):
        threshold = np.quantile(uniform_filter1d(video(clutter), dwell // 2, axis=0), 1 - PFA)
        scenes = (video(clutter + targets * 10 ** (ratio_db / 20)) for ratio_db in RATIOS_DB)
        found = [np.mean(uniform_filter1d(own, dwell // 2, axis=0)[np.ix_(rows, cells)] > threshold) for own in scenes]
        needed.append(float(np.interp(PD, np.maximum.accumulate(found) + 1e-6 * RATIOS_DB, RATIOS_DB)))
    return needed[0], needed[1]


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"Gain in dB at Pd {PD} and Pfa {PFA}, by the target's Doppler less the sea's")
    print("| Sea | Pulses in the beam | 0 Hz | 100 Hz | 250 Hz | 500 Hz |\n" + "| --- " * 6 + "|")
    for name in CLEAN_CLUTTER:
        iq = load_sample(name)
        iq -= iq.mean()
        sea_hz = np.angle(np.vdot(iq[:-1], iq[1:])) * PRF / (2 * np.pi)
        for dwell in (6, 16, 48):
            clutter = under_a_turning_beam(as_cells(iq, CELLS).T, dwell, rng)
            gains = (np.subtract(*needed_db(clutter, dwell, sea_hz + off_hz, rng)) for off_hz in (0, 100, 250, 500))
            print(f"| {name} | {dwell} | {' | '.join(f'{gain:+.1f}' for gain in gains)} |", flush=True)


if __name__ == "__main__":
    main()
