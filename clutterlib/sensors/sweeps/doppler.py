"""Video from the I/Q of a coherent radar that turns."""

import numpy as np


def video_of_iq(iq: np.ndarray, dwell_spokes: float) -> np.ndarray:
    """Float32 amplitudes, (spokes, cells) like `iq`."""
    return np.abs(iq).astype(np.float32)
