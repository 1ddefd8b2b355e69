"""A coherent radar's I/Q, from an antenna that turns round, as complex sweeps."""

import numpy as np

LEAST_TRAVEL_DEG = 350.0
_PARTS_A_TURN = 60


def turns_round(azimuth_deg: np.ndarray) -> bool:
    """Whether the antenna makes a whole turn without dwelling, as opposed to staring, stepping or slewing."""
    known = azimuth_deg[np.isfinite(azimuth_deg)]
    unwrapped = np.unwrap(known, period=360)
    if len(known) < 3 or (travel := abs(unwrapped[-1] - unwrapped[0])) < LEAST_TRAVEL_DEG:
        return False
    stride = max(int(len(known) * 360 / travel / _PARTS_A_TURN), 1)
    steps = np.diff(unwrapped[::stride]) * np.sign(unwrapped[-1] - unwrapped[0])
    return bool(np.mean(steps > steps.mean() / 4) > 0.8)
