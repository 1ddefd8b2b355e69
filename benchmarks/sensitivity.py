"""The signal-to-clutter ratio that each detector needs for Pd 0.9 on one window, at a Pfa of 1e-2.

Every threshold is read off the same clutter without targets, so all detectors are at one realised Pfa.
"""

import argparse

import numpy as np

import clutterlib
from benchmarks.samples import CLEAN_CLUTTER, PRF, as_cells, load_sample
from clutterlib.detectors.bundle import load_bundle
from clutterlib.detectors.design import vectors_of
from clutterlib.detectors.interface import Learner
from clutterlib.plugins import DetectorChoice
from clutterlib.scanning.survey import survey
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.simulate.radar import targets
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.units import IPIX_CARRIER_HZ, amplitude_of, hz_per_mps

PD, PFA, CELLS = 0.9, 1e-2, 8
CLASSICAL = ("ca-cfar", "os-cfar", "doppler-cfar", "anmf", "hurst", "hull", "knn", "svm")
WINDOW = WindowSpec()
CLIP = Radar(pulses=4096, cells=1)


def corrected(iq):
    """(cells, pulses), as a scan would see it, with unit power."""
    recording = clutterlib.from_array(iq.T, prf=PRF)
    iq = read_corrected(recording, survey(recording, [None]), None, slice(0, len(iq)), slice(0, iq.shape[1])).iq
    return iq / iq.std()


def in_each_cell(measure, sea, echoes):
    """What `measure` gives for each cell in turn, with its row of `echoes` added to that cell alone."""
    rows = []
    for cell, echo in enumerate(echoes):
        iq = sea.copy()
        iq[cell] += echo
        rows.append(measure(RadarTile(iq[None], slice(cell, cell + 1), PRF, IPIX_CARRIER_HZ)))
    return np.concatenate(rows)


def floating_echoes(rng, shape):
    clips = [targets.target_echo(rng, CLIP, targets.floating(rng, CLIP)) for _ in range(np.prod(shape) // CLIP.pulses)]
    return np.reshape(clips, shape)


def classical(name, sea):
    """One that learns is fitted to each half of the time, with other simulated targets, and scores the other half."""
    plugin, rng = DetectorChoice(name=name).create(), np.random.default_rng(1)

    def measure(tile):
        return vectors_of(plugin, WINDOW, tile).astype(float)

    if not isinstance(plugin, Learner):
        return lambda tile: measure(tile)[..., 0]
    scorers = []
    for half in np.split(sea, 2, axis=1)[::-1]:
        levels = (10 ** (rng.uniform(-17, 6, (len(half), 1)) / 20) for _ in range(16))
        drawn = [in_each_cell(measure, half, level * floating_echoes(rng, half.shape)) for level in levels]
        clutter = [in_each_cell(measure, own, 0 * own) for own in (half, half[:, ::-1].conj())]
        vectors = np.concatenate([*clutter, *drawn]).reshape(-1, drawn[0].shape[-1])
        order = rng.permutation(len(vectors))
        scorers.append(plugin.scorer(plugin.fit(vectors[order], order >= 2 * clutter[0][..., 0].size)))

    def score(tile):
        halves = np.array_split(measure(tile)[0], 2)
        return np.concatenate([scorer(own) for scorer, own in zip(scorers, halves, strict=True)])[None]

    return score


def needed_db(score, sea, echoes, clutter_scores, low=-60.0, high=36.0):
    """By bisection, to a fifth of a dB. It is `high` where even that is too little."""
    threshold = np.quantile(clutter_scores, 1 - PFA, method="higher")
    while high - low > 0.2:
        middle = (low + high) / 2
        is_enough = np.mean(in_each_cell(score, sea, amplitude_of(middle) * echoes) > threshold) >= PD
        low, high = (low, middle) if is_enough else (middle, high)
    return high


def floating(model):
    print("Floating targets in real clutter, cut into 8 cells: dB needed")
    print(f"| Clutter | radar | {' | '.join(CLASSICAL)} | Lead |")
    for name in CLEAN_CLUTTER:
        sea = as_cells(corrected(load_sample(name)[None])[0], CELLS)
        echoes = floating_echoes(np.random.default_rng(0), sea.shape)
        scores = [model.score, *(classical(rival, sea) for rival in CLASSICAL)]
        needs = [needed_db(score, sea, echoes, in_each_cell(score, sea, 0 * sea), low=-30, high=21) for score in scores]
        print(f"| {name} | {' | '.join(f'{db:.1f}' for db in needs)} | {min(needs[1:]) - needs[0]:.1f} |", flush=True)


def boats(model):
    print("Boats in simulated seas: dB that `radar` needs, and in brackets its lead over Doppler-bank CFAR")
    dopplers_hz = range(-475, 476, 50)
    print(f"| Sea | {' | '.join(map(str, dopplers_hz))} | Least lead |")
    for seed, state in enumerate(("calm", "moderate", "rough") * 2, 300_000):
        counts = simulate_scene(Scene(seed, Radar(16_384, 12), state, floating=0), ["HH"])[0]["HH"]
        sea, rng = corrected(counts[..., 0] + 1j * counts[..., 1]), np.random.default_rng(seed)
        scores = model.score, classical("doppler-cfar", sea)
        clutter, needs = [in_each_cell(score, sea, 0 * sea) for score in scores], []
        for hz in dopplers_hz:
            motions = (targets.boat(rng, CLIP, hz / hz_per_mps(IPIX_CARRIER_HZ)) for _ in range(12))
            echoes = np.reshape([targets.target_echo(rng, CLIP, motion) for motion in motions], (3, -1))
            needs.append([needed_db(score, sea, echoes, own) for score, own in zip(scores, clutter, strict=True)])
        entries = " | ".join(f"{own:.0f} ({rival - own:+.1f})" for own, rival in needs)
        print(f"| {state} | {entries} | {np.diff(needs).min():+.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("floating", "boats"))
    parser.add_argument("--model", default="radar")
    chosen = parser.parse_args()
    {"floating": floating, "boats": boats}[chosen.case](load_bundle(chosen.model).detector())
