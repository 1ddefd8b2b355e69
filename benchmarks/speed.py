"""Each speed beside its rival's, in one run on one thread, with its share of the matrix-product peak."""

import os
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pywt
import torch
from torch import nn

import clutterlib
from benchmarks.timing import matrix_product, operations, rates
from clutterlib.detectors.bundle import load_bundle
from clutterlib.detectors.network import NetworkDetector, half_type
from clutterlib.detectors.networks.repvgg import A0
from clutterlib.features.cwt import MORSE_BETA, MORSE_GAMMA, MORSE_PEAK, paper_bank
from clutterlib.features.scalogram import PAPER_CWT
from clutterlib.sensors.tile import RadarTile
from clutterlib.simulate.radar.processes import white
from clutterlib.simulate.radar.scene import Scene, write_scene
from clutterlib.training.gradient_descent import GradientDescent
from clutterlib.training.jobs.job import Training

PRF, CARRIER, SHAPE, CPU = 1000.0, 9.39e9, (2, 61, 128), torch.device("cpu")
CENTRES_HZ = paper_bank(512, PRF).centres_hz[:60:-1]


def pywavelets_sides(windows):
    """PyWavelets has no Morse wavelet, so a complex Morlet of like width stands in, at the paper's 61 scales."""
    return [pywt.cwt(side, PRF / CENTRES_HZ, "cmor3.0-1.0", method="fft")[0] for side in (windows, windows.conj())]


def with_pywavelets(windows):
    pictures = np.abs(np.stack(pywavelets_sides(windows))[..., ::4])
    return torch.from_numpy(np.ascontiguousarray(pictures.transpose(2, 0, 1, 3), np.float32))


def fcwt_transform():
    """Its only wavelet is a Morlet. It writes each side into a buffer that is used again."""
    import fcwt

    morlet, out = fcwt.Morlet(1.2), np.zeros((len(CENTRES_HZ), 512), np.complex64)
    scales = fcwt.Scales(morlet, fcwt.FCWT_LOGSCALES, int(PRF), CENTRES_HZ[-1], CENTRES_HZ[0], len(CENTRES_HZ))

    def transform(windows):
        engine = fcwt.FCWT(morlet, 1, False, True)
        for side in (*windows, *windows.conj()):
            engine.ccwt(side, scales, out)
        return len(windows)

    return transform


def ssqueezepy_transform():
    """It takes real signals, so I and Q are transformed apart and joined for each sign of Doppler."""
    os.environ["SSQ_PARALLEL"] = "0"
    import ssqueezepy

    morse = ssqueezepy.Wavelet(("gmw", {"gamma": MORSE_GAMMA, "beta": MORSE_BETA, "dtype": "float32"}))
    scales = MORSE_PEAK * PRF / (2 * np.pi * CENTRES_HZ)

    def transform(windows):
        i, q = (ssqueezepy.cwt(part, morse, scales, cache_wavelet=True)[0] for part in (windows.real, windows.imag))
        return i[..., ::4] + 1j * q[..., ::4], i[..., ::4] - 1j * q[..., ::4]

    return transform


def transforms(windows):
    """To an array of complex coefficients for each sign of Doppler."""
    ours, ssqueezed = PAPER_CWT.build(pulses=512, prf=PRF, carrier=CARRIER), ssqueezepy_transform()
    batch = torch.from_numpy(windows)[:, None]
    rivals = {
        "PyWavelets": lambda: pywavelets_sides(windows)[0].shape[1],
        "ssqueezepy": lambda: sum(len(ssqueezed(part)[0]) for part in np.split(windows, 16)),
    }
    if find_spec("fcwt"):
        rivals["fCWT"] = partial(fcwt_transform(), windows)
    else:
        print("fCWT is left out. It needs `pip install fCWT`, a C++ compiler and FFTW.")
    own = {
        "clutterlib": lambda: len(ours.cwt.parts(batch)[0]),
        "clutterlib, on to the picture of log power": lambda: len(ours(batch)),
    }
    return SimpleNamespace(title="The paper-size CWT", contenders=rivals | own, rivals=len(rivals))


def scoring(windows, iq, file):
    unfolded, bundle = A0.build(SHAPE).eval(), load_bundle("radar")

    def plain():
        with torch.no_grad():
            return len(unfolded(with_pywavelets(windows)))

    def scorer(detector, cells):
        return lambda: (
            detector.score(
                RadarTile(iq[None, :cells, : 16_768 if cells == 1 else None], slice(None), PRF, CARRIER)
            ).size
        )

    contenders = {"PyWavelets and an unfolded RepVGG-A0": plain}
    for half in (False, True)[: 1 + (half_type(CPU) != torch.float32)]:
        paper, kind = (
            NetworkDetector(unfolded, PAPER_CWT, bundle.manifest, SHAPE, "cpu", half=half),
            "bfloat16" if half else "float32",
        )
        contenders[f"The paper's model, {kind}"] = scorer(paper, 1)
        contenders[f"The shipped model, {kind}"] = scorer(bundle.detector("cpu", half=half), 4)
    return contenders | {
        "All of clutterlib.scan, from a file": lambda: len(clutterlib.scan(clutterlib.open(file), pol="HH").scores)
    }


def training(windows):
    """Both transform every batch afresh, though a job keeps its examples from one epoch to the next."""
    labels, network = torch.arange(len(windows)) % 2, A0.build(SHAPE)
    optimiser, ours = torch.optim.Adam(network.parameters()), PAPER_CWT.build(pulses=512, prf=PRF, carrier=CARRIER)
    descent = GradientDescent(A0.build(SHAPE), Training(), CPU, mixed_precision=False)

    def plain():
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(with_pywavelets(windows)), labels).backward()
        optimiser.step()
        return len(labels)

    def own():
        descent.gradients(torch.cat([ours(part[:, None]) for part in torch.from_numpy(windows).split(16)]), labels)
        descent.step(1e-3)
        return len(labels)

    return {"A plain PyTorch loop fed by PyWavelets": plain, "clutterlib, float32": own}


def main(folder):
    torch.set_num_threads(1)
    iq = white(np.random.default_rng(0), (14, 32_768))
    windows = iq[0].reshape(-1, 512)
    write_scene(Scene(seed=2, scr_db=0), file := Path(folder, "scene.cdf"))  # IPIX's 14 cells × 131 s, with a float
    peaks = {"float32": matrix_product(1024, torch.float32), "bfloat16": matrix_product(1024, half_type(CPU))}
    sections = (
        transforms(windows),
        SimpleNamespace(title="From I/Q to score", contenders=scoring(windows, iq, file), rivals=1),
        SimpleNamespace(title="Training RepVGG-A0", contenders=training(windows), rivals=1),
    )
    for section in sections:
        found = rates(section.contenders | peaks)
        best_rival = max(list(found.values())[: section.rivals])
        print(f"\n| {section.title} | Windows a second | Ratio | Share of the peak |")
        for name, run in section.contenders.items():
            share = found[name] * operations(run) / found["bfloat16" if "bfloat16" in name else "float32"]
            print(f"| {name} | {found[name]:,.0f} | {found[name] / best_rival:.2f} | {share:.0%} |")
        print(*(f"Peak in {kind}: {found[kind] / 1e9:.0f} GFLOP/s." for kind in peaks), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
