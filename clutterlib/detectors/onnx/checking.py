"""Running an exported graph in ONNX Runtime, against the detector that it was made from."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from clutterlib.detectors.interface import LONG_WINDOWS, Detector
from clutterlib.detectors.onnx.graph import INPUT
from clutterlib.sensors.tile import Tile

TOLERANCE = 1e-3
CELLS = 3
WINDOWS, SLIDING_WINDOWS = 6, 40  # in each cell: enough to take the graph's loop past its first step


def has_runtime() -> bool:
    return find_spec("onnxruntime") is not None


def scorer_of(graph: bytes) -> Callable[[np.ndarray], list[np.ndarray]]:
    """A function from complex (polarisations, cells, pulses) to the graph's outputs."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as the runtime starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors alone
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def score(iq: np.ndarray) -> list[np.ndarray]:
        parts = np.stack([iq.real, iq.imag], axis=-1).astype(np.float32)
        return session.run(None, {INPUT: parts if len(parts) > 1 else parts[0]})

    return score


def largest_difference(graph: bytes, detector: Detector, tile: Tile) -> float:
    """Between the graph's scores and the detector's, on noise with a tone in one cell.

    `tile` gives the waveform and the number of polarisations.
    """
    windows = tile.windows(detector.window)
    count = SLIDING_WINDOWS if detector.has_long_head else WINDOWS
    pulses = windows.pulses_of(0, count).stop + windows.hop // 2
    parts = np.random.default_rng(1).normal(size=(len(tile.iq), CELLS, pulses, 2))
    iq = parts.astype(np.float32).view(np.complex64)[..., 0]
    iq[:, 0] += np.exp(0.1j * np.arange(pulses))
    score, long_score = detector.score_heads(replace(tile, iq=iq))
    expected = [score, long_score[:, : 1 - LONG_WINDOWS]] if detector.has_long_head else [score]
    given = scorer_of(graph)(iq)
    return float(np.max([np.abs(own - theirs).max() for own, theirs in zip(given, expected, strict=True)]))
