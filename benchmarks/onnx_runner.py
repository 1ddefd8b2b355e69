"""Scores arrays with an ONNX file on one thread. It needs only onnxruntime and NumPy.

Usage: python onnx_runner.py MODEL.onnx INPUTS.npz SCORES.npz
"""

import os
import sys
import time
from importlib.util import find_spec

import numpy as np


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model, inputs, out = sys.argv[1:]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    scores, seconds = {}, 0.0
    for name, iq in np.load(inputs).items():
        start = time.process_time()
        scores[name] = session.run(["score"], {"iq": iq})[0]
        seconds += time.process_time() - start
    runtime = f"ONNX Runtime {onnxruntime.__version__}, {'with' if find_spec('torch') else 'without'} torch"
    np.savez(out, seconds=seconds, runtime=runtime, **scores)


if __name__ == "__main__":
    main()
