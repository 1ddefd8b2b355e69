"""Transform, network and training step on a GPU, from I/Q in the host's memory. It needs only torch and NumPy."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.timing import matrix_product, operations, rates
from clutterlib.detectors.network import NetworkDetector, Transform, half_type
from clutterlib.detectors.networks.repvgg import A0, SMALL
from clutterlib.features.scalogram import PAPER_CWT, VELOCITY_LINES
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.training.gradient_descent import GradientDescent

MODELS = {"shipped": (SMALL, VELOCITY_LINES, (2, 61, 32)), "paper's": (A0, PAPER_CWT, (2, 61, 128))}
# What a bundle and a job would say, without the packages that read them.
NEEDS = SimpleNamespace(
    window=WindowSpec(), kind="radar", records=None, polarisations=None, neighbour_cells=0, fewest_cells=1
)
TRAINING = SimpleNamespace(class_weights=SimpleNamespace(clutter=1.0, target=1.0), weight_decay=0.05, freeze_norm=False)


def noise_tile(cells, windows):
    parts = np.random.default_rng(0).standard_normal((1, cells, 128 * windows + 384, 2), np.float32)
    return RadarTile(parts.view(np.complex64)[..., 0], slice(None), 1000.0, 9.39e9)


def train_once(descent, transform, tile):
    examples = torch.cat(list(transform.batches(tile)))
    descent.gradients(examples, torch.arange(len(examples)) % 2)
    descent.step(1e-3)
    return len(examples)


def contenders_on(device, cells):
    scanned, batch, contenders = noise_tile(cells, 256), noise_tile(cells, 16), {}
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
