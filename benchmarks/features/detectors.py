"""The rival detectors, and the transforms that feed the networks."""

from functools import partial

import numpy as np
import pywt
import scipy.fft
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.archives import sea
from benchmarks.features.rows import Row, compared
from benchmarks.timing import durations
from clutterlib.detectors.design import Design, state_of
from clutterlib.detectors.network import JUDGED_AT_ONCE
from clutterlib.features.cwt import paper_bank
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.units import IPIX_CARRIER_HZ

WINDOW = WindowSpec()
ONE_FFT = "One FFT of each window"
STATISTICS = ("ca-cfar", "os-cfar", "doppler-cfar", "anmf", "hurst", "hull", "knn", "svm")
FITTED_ON = {"hull": 20_000, "knn": 40_000, "svm": 5000, "logistic": 2000, "boosting": 200}  # windows
ESTIMATORS = {
    "svm": make_pipeline(StandardScaler(), SVC(class_weight="balanced")),
    "logistic": LogisticRegression(solver="liblinear"),
    "boosting": HistGradientBoostingClassifier(),
}
NETWORKS = {
    "repvgg-small": "velocity-lines",
    "repvgg-a0": "cwt",
    "resnet18": "cwt",
    "alexnet": "stft",
    "bilstm": "sequences",
}


def tile_of(cells, windows, prf=1000.0):
    """Each cell in four holds a faint tone, as a target."""
    iq = sea(0, cells, WINDOW.at(prf).pulses_of(0, windows).stop).T
    iq = iq - iq.mean()
    iq[::4] += 0.5 * iq.std() * np.exp(0.03j * np.arange(iq.shape[1]))
    return RadarTile(np.ascontiguousarray(iq[None]), slice(None), prf, IPIX_CARRIER_HZ)


def name_of(tile):
    cells, windows = tile.score_shape(WINDOW)
    return f"{cells:,} × {windows:,} windows at {tile.prf / 1000:g} kHz"


def one_fft(tile):
    return [scipy.fft.fft(cell) for cell in tile.windows(WINDOW).cut(tile.iq[0])]


def designed(tile, detector, features=None):
    """The design, and the function that makes the tile's examples."""
    parts = {"kind": "radar", "window": WINDOW, "records": None, "columns": None, "polarisations": None}
    design = Design(detector=detector, features=features, example_shape=(1,), **parts)
    describe = partial(design.describer(), tile, np.ones(tile.score_shape(WINDOW), bool))
    return design.model_copy(update={"example_shape": describe().shape[1:]}), describe


def examples_like(tile, examples, count):
    """`count` vectors and their labels, which are drawn from the tile's and jittered."""
    rng = np.random.default_rng(0)
    chosen = rng.integers(len(examples), size=count)
    vectors = examples.reshape(len(examples), -1)[chosen].astype(float)
    is_target = chosen // tile.score_shape(WINDOW)[1] % 4 == 0
    return vectors + 0.2 * vectors.std(axis=0) * rng.standard_normal(vectors.shape), is_target


def fitted(name, tile, design, describe, count):
    """What the detector learns from `count` windows, and the row for that fit."""
    examples = describe()
    vectors, is_target = examples_like(tile, examples, count)
    state = {}

    def fit():
        state.update(design.detector.create().fit(vectors, is_target))

    if name in ESTIMATORS:
        peer = partial(ESTIMATORS[name].fit, vectors, is_target)
        return state, compared(f"{name}: fit", f"{count:,} windows", fit, "scikit-learn", peer)
    fitting, describing = durations(fit, describe)
    return state, Row(
        f"{name}: fit", f"{count:,} windows", fitting, "Measuring them", describing * count / len(examples)
    )


def classical(inputs):
    usual = tile_of(14, inputs.scaled(128, 8))
    others = tile_of(inputs.scaled(200, 14), 8), tile_of(14, inputs.scaled(16, 2), prf=20_000.0)
    for name in (*STATISTICS, "logistic", "boosting"):
        design, describe = designed(usual, name, None if name in STATISTICS else "velocity")
        state = {}
        if design.learns:
            state, row = fitted(name, usual, design, describe, inputs.scaled(FITTED_ON[name], 200))
            yield row
        detector = design.build(state, "cpu")
        for tile in (usual, *others):
            yield compared(name, name_of(tile), partial(detector.score, tile), ONE_FFT, partial(one_fft, tile))


def networks(inputs):
    @torch.no_grad()
    def plainly(network, examples):
        return [network(batch) for batch in examples.split(JUDGED_AT_ONCE)]

    tile = tile_of(1, inputs.scaled(64, 8))
    for name, features in NETWORKS.items():
        design, describe = designed(tile, name, features)
        network = design.network().eval()
        score = partial(design.build(state_of(network), "cpu").score, tile)
        plain = partial(plainly, network, torch.from_numpy(describe()))
        yield compared(
            f"{name} on {features}", name_of(tile), score, "The network as trained, on ready features", plain
        )


def transforms(inputs):
    def with_torch(tile):
        windows = torch.tensor(tile.windows(WINDOW).cut(tile.iq[0, 0]))
        taper = torch.hamming_window(128)
        return torch.stft(windows, 128, windows.shape[1] // 128, window=taper, return_complex=True).abs().log10()

    def with_pywavelets(tile):
        windows = tile.windows(WINDOW).cut(tile.iq[0, 0])
        centres_hz = paper_bank(windows.shape[1], tile.prf).centres_hz
        scales = tile.prf / centres_hz[centres_hz > 0]
        return [pywt.cwt(side, scales, "cmor1.5-1.0", method="fft") for side in (windows, windows.conj())]

    peers = {
        "stft": ("torch.stft", with_torch),
        "cwt": ("PyWavelets", with_pywavelets),
        "wavelet": ("PyWavelets", with_pywavelets),
    }
    for tile in (tile_of(1, inputs.scaled(128, 8)), tile_of(1, 4, prf=20_000.0)):
        for features in ("velocity", "velocity-lines", "cwt", "wavelet", "stft", "sequences"):
            peer, run_peer = peers.get(features, (ONE_FFT, one_fft))
            yield compared(
                features, name_of(tile), designed(tile, "logistic", features)[1], peer, partial(run_peer, tile)
            )
