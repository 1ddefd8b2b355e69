"""Windows a second from I/Q to score, beside PyWavelets feeding an unfolded RepVGG-A0, on one thread."""

import time

import numpy as np
import pywt
import torch

import clutterlib
from clutterlib.detectors.bundle import load_bundle
from clutterlib.detectors.interface import Tile
from clutterlib.detectors.networks.repvgg import A0, RepVgg
from clutterlib.features.banks import paper_bank
from clutterlib.simulate.processes import white

PRF, ROUNDS = 1000.0, 5


def paper_pipeline(windows):
    """PyWavelets has no Morse wavelet, so a complex Morlet of like width stands in, at the paper's 61 scales."""
    scales = PRF / paper_bank(512, PRF).centres_hz[:60:-1]
    network = RepVgg(A0, channels=2).eval()

    def run():
        sides = [pywt.cwt(side, scales, "cmor3.0-1.0", method="fft")[0] for side in (windows, windows.conj())]
        pictures = np.abs(np.stack(sides)[..., ::4]).transpose(2, 0, 1, 3)
        with torch.inference_mode():
            network(torch.from_numpy(np.ascontiguousarray(pictures, np.float32)))
        return len(windows)

    return run


def main():
    torch.set_num_threads(1)
    iq = white(np.random.default_rng(0), (14, 32_768))
    bundle = load_bundle("radar")
    tile, recording = Tile(iq[None], PRF, 9.39e9, slice(None)), clutterlib.from_array(iq.T, prf=PRF)
    on_cpu = bundle.detector("cpu")
    contenders = {
        "PyWavelets and an unfolded RepVGG-A0": paper_pipeline(iq[0].reshape(-1, 512)),
        "the shipped transform and network": lambda: on_cpu.score(tile).size,
        "all of clutterlib.scan, corrections and events too": lambda: len(clutterlib.scan(recording).scores),
    }
    if torch.cuda.is_available():
        on_gpu = bundle.detector("cuda")
        contenders[f"the shipped transform and network on {torch.cuda.get_device_name()}"] = lambda: (
            on_gpu.score(tile).size
        )
    rates = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):  # in turns, so that a busy moment costs each alike
        for name, run in contenders.items():
            start = time.perf_counter()
            rates[name].append(run() / (time.perf_counter() - start))
    medians = {name: np.median(rate[1:]) for name, rate in rates.items()}
    for name, rate in medians.items():
        print(f"{name}: {rate:,.0f} windows/s, {rate / next(iter(medians.values())):.1f}×")


if __name__ == "__main__":
    main()
