"""Corrections, transform, network and training step on a GPU, from samples in the host's memory.

It needs only torch, NumPy and SciPy.
"""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.timing import matrix_product, operations, rates
from clutterlib.detectors.network import NetworkDetector, Transform, half_type
from clutterlib.detectors.networks.repvgg import A0, SMALL
from clutterlib.detectors.networks.sliding import SlidingSize
from clutterlib.detectors.sliding import SlidingDetector
from clutterlib.features.scalogram import PAPER_CWT, VELOCITY_LINES
from clutterlib.features.spectrogram import SpectrogramSpec
from clutterlib.sensors.area import Area
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.surveying import survey_block
from clutterlib.sensors.radar.sensor import StaringRadar
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.training.gradient_descent import GradientDescent

SLIDING_SHAPE = (20, 13, 64)
MODELS = {"small": (SMALL, VELOCITY_LINES, (2, 61, 32)), "paper's": (A0, PAPER_CWT, (2, 61, 128))}
# What a bundle and a job would say, without the packages that read them.
NEEDS = SimpleNamespace(
    window=WindowSpec(),
    kind="radar",
    records=None,
    polarisations=None,
    neighbour_cells=0,
    fewest_cells=1,
    needs_phase=True,
)
TRAINING = SimpleNamespace(
    class_weights=SimpleNamespace(clutter=1.0, target=1.0), optimiser="adamw", weight_decay=0.05, freeze_norm=False
)


def noise_tile(cells, windows):
    parts = np.random.default_rng(0).standard_normal((1, cells, 128 * windows + 384, 2), np.float32)
    return RadarTile(parts.view(np.complex64)[..., 0], slice(None), 1000.0, 9.39e9)


def recording_of(counts):
    """From (pulses, cells, I and Q) at 1 kHz, without the readers and their packages."""

    def read_parts(pol, cells, pulses):
        return counts[pulses, cells, 0], counts[pulses, cells, 1]

    return Recording("counts", "array", *counts.shape[:2], 1000.0, 9.39e9, (None,), read_parts)


def noise_counts(cells, windows):
    """Uint8 (pulses, cells, I and Q), with DC, hum and an imbalance."""
    pulses = 128 * windows + 384
    hum = 3 * np.cos(2 * np.pi * 0.05 * np.arange(pulses))[:, None, None]
    return np.rint(np.random.default_rng(0).normal(136, (13, 12), (pulses, cells, 2)) + hum).astype(np.uint8)


def survey_of(recording):
    spans = StaringRadar().survey_spans(recording, slice(0, recording.pulses))
    return Survey([survey_block(recording, None, *span) for span in spans])


def tiles_on(device, recording, surveyed):
    """The whole recording, corrected and checked on `device` as a scan does it."""
    radar, windows = StaringRadar(), NEEDS.window.at(recording.prf)
    slab = Area((None,), range(recording.cells), range(windows.count(recording.pulses)))
    loaded, shape = radar.load_slab(recording, windows, slab, neighbour_cells=0)
    for area in slab.cut(shape):
        yield radar.read_tile(loaded, surveyed, windows, area, slice(area.cells.start, area.cells.stop), 0, str(device))


def sliding_detector(network, device, half=False):
    return SlidingDetector(network, SpectrogramSpec(), NEEDS, SLIDING_SHAPE, device.type, half=half)


def score_counts(detector, recording, surveyed):
    return sum(detector.score(read.tile).size for read in tiles_on(detector.device, recording, surveyed))


def train_once(descent, transform, tile):
    examples = torch.cat(list(transform.batches(tile)))
    descent.gradients(examples, torch.arange(len(examples)) % 2)
    descent.step(1e-3)
    return len(examples)


def contenders_on(device, cells):
    scanned, batch = noise_tile(cells, 256), noise_tile(cells, 16)
    recording = recording_of(noise_counts(cells, 256))
    counts = recording, survey_of(recording)  # the survey runs on the CPU, and is not timed
    contenders = {"Corrections, float32": lambda: sum(read.unscored.size for read in tiles_on(device, *counts))}
    for half, kind in ((False, "float32"), (True, "half")):
        detector = sliding_detector(SlidingSize().build(SLIDING_SHAPE), device, half)
        contenders[f"The sliding model, {kind}"] = lambda own=detector: own.score(scanned).size
        contenders[f"The sliding model from raw counts, {kind}"] = partial(score_counts, detector, *counts)
    for name, (size, features, shape) in MODELS.items():
        transform = Transform(features, NEEDS.window, device)
        contenders[f"The {name} transform, float32"] = lambda own=transform: sum(map(len, own.batches(scanned)))
        for half, kind in ((False, "float32"), (True, "half")):
            detector = NetworkDetector(size.build(shape), features, NEEDS, shape, device.type, half=half)
            descent = GradientDescent(size.build(shape), TRAINING, device, mixed_precision=half)
            contenders[f"The {name} model, {kind}"] = lambda own=detector: own.score(scanned).size
            contenders[f"Training the {name} model, {kind}"] = partial(train_once, descent, transform, batch)
    return contenders


def main():
    if not torch.cuda.is_available():
        sys.exit("Skipped: this needs a GPU.")
    device = torch.device("cuda")
    peaks = {
        "float32": matrix_product(8192, torch.float32, device),
        "half": matrix_product(8192, half_type(device), device),
    }
    contenders = contenders_on(device, cells=32)
    found = rates(contenders | peaks, torch.cuda.synchronize)
    print(f"| On {torch.cuda.get_device_name()} | Windows a second | Share of the peak |")
    for name, run in contenders.items():
        print(f"| {name} | {found[name]:,.0f} | {found[name] * operations(run) / found[name.split()[-1]]:.0%} |")


if __name__ == "__main__":
    main()
