"""Each speed beside its rival's, in one run on one thread, with its share of the matrix-product peak."""

import os
from types import SimpleNamespace

import numpy as np
import pywt
import torch
from torch import nn

import clutterlib
from benchmarks.timing import matrix_product, operations, rates
from clutterlib.detectors.bundle import load_bundle
from clutterlib.detectors.interface import Tile
from clutterlib.detectors.network import NetworkDetector, half_type
from clutterlib.detectors.networks.repvgg import A0
from clutterlib.features.banks import MORSE_BETA, MORSE_GAMMA, MORSE_PEAK, paper_bank
from clutterlib.features.scalogram import PAPER_CWT
from clutterlib.simulate.radar.processes import white
from clutterlib.training.descent import Descent
from clutterlib.training.jobs.job import Training

PRF, CARRIER, SHAPE, CPU = 1000.0, 9.39e9, (2, 61, 128), torch.device("cpu")
CENTRES_HZ = paper_bank(512, PRF).centres_hz[:60:-1]


def with_pywavelets(windows):
    """PyWavelets has no Morse wavelet, so a complex Morlet of like width stands in, at the paper's 61 scales."""
    sides = [pywt.cwt(side, PRF / CENTRES_HZ, "cmor3.0-1.0", method="fft")[0] for side in (windows, windows.conj())]
    return torch.from_numpy(np.ascontiguousarray(np.abs(np.stack(sides)[..., ::4]).transpose(2, 0, 1, 3), np.float32))


def ssqueezepy_transform():
    """It takes real signals, so I and Q are transformed apart and joined for each sign of Doppler."""
    os.environ["SSQ_PARALLEL"] = "0"
    import ssqueezepy

    morse = ssqueezepy.Wavelet(("gmw", {"gamma": MORSE_GAMMA, "beta": MORSE_BETA, "dtype": "float32"}))
    scales = MORSE_PEAK * PRF / (2 * np.pi * CENTRES_HZ)

    def transform(windows):
        i, q = (
            ssqueezepy.cwt(part, morse, scales, cache_wavelet=True)[0][..., ::4]
            for part in (windows.real, windows.imag)
        )
        return np.abs(np.stack([i + 1j * q, i - 1j * q], axis=1))

    return transform


def transforms(windows):
    ours, theirs = PAPER_CWT.build(pulses=512, prf=PRF, carrier=CARRIER), ssqueezepy_transform()
    return {
        "PyWavelets": lambda: len(with_pywavelets(windows)),
        "ssqueezepy": lambda: sum(len(theirs(part)) for part in np.split(windows, 16)),  # it is fastest in cache
        "clutterlib": lambda: sum(len(ours(part[:, None])) for part in torch.from_numpy(windows).split(16)),
    }


def scoring(windows, iq):
    unfolded, bundle = A0.build(SHAPE).eval(), load_bundle("radar")

    def plain():
        with torch.no_grad():
            return len(unfolded(with_pywavelets(windows)))

    def scorer(detector, cells):
        return lambda: (
            detector.score(Tile(iq[None, :cells, : 16_768 if cells == 1 else None], PRF, CARRIER, slice(None))).size
        )

    contenders = {"PyWavelets and an unfolded RepVGG-A0": plain}
    for half in (False, True)[: 1 + (half_type(CPU) != torch.float32)]:
        paper, kind = (
            NetworkDetector(unfolded, PAPER_CWT, bundle.manifest, SHAPE, "cpu", half=half),
            "bfloat16" if half else "float32",
        )
        contenders[f"The paper's model, {kind}"] = scorer(paper, 1)
        contenders[f"The shipped model, {kind}"] = scorer(bundle.detector("cpu", half=half), 4)
    recording = clutterlib.from_array(iq.T, prf=PRF)
    return contenders | {"All of clutterlib.scan, float32": lambda: len(clutterlib.scan(recording).scores)}


def training(windows):
    """Both transform every batch afresh, though a job keeps its examples from one epoch to the next."""
    labels, network = torch.arange(len(windows)) % 2, A0.build(SHAPE)
    optimiser, ours = torch.optim.Adam(network.parameters()), PAPER_CWT.build(pulses=512, prf=PRF, carrier=CARRIER)
    descent = Descent(A0.build(SHAPE), Training(), CPU, mixed_precision=False)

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


def main():
    torch.set_num_threads(1)
    iq = white(np.random.default_rng(0), (14, 32_768))
    windows = iq[0].reshape(-1, 512)
    peaks = {"float32": matrix_product(1024, torch.float32), "bfloat16": matrix_product(1024, half_type(CPU))}
    sections = (
        SimpleNamespace(title="The paper-size CWT", contenders=transforms(windows), rivals=2),
        SimpleNamespace(title="From I/Q to score", contenders=scoring(windows, iq), rivals=1),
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
    main()
