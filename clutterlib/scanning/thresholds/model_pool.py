"""A model's own clutter scores, and the radars at which the threshold that they set can be trusted."""

from clutterlib.detectors.bundle import Bundle
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.sensors.kinds import SENSORS
from clutterlib.units import nyquist_mps

# Within these, the shipped model's threshold for 1e-2 gives at most 1.4e-2. Beyond, it can pass every window.
LEAST_NYQUIST_SHARE = 0.75
MOST_CARRIER_RATIO = 3.0


class ModelPool(Pool):
    """The held-out clutter that a bundle stores."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle.clutter_scores, bundle.manifest.window.overlap)
        self.manifest = bundle.manifest
        self.sensor = SENSORS[bundle.manifest.kind]

    def mismatch(self, prf: float, carrier: float) -> str | None:
        """A clause that says how this radar is unlike those that the model was trained for, if it is."""
        if not (radars := self.manifest.radars):
            return None
        unlike = "radar is unlike those that the model was trained for"
        own = nyquist_mps(prf, carrier)
        least = min(nyquist_mps(*radar) for radar in radars)
        if own < LEAST_NYQUIST_SHARE * least:
            return f"{unlike}: its Nyquist velocity is {own:.2g} m/s, and theirs {least:.2g} or more"
        ghz = carrier / 1e9
        trained = sorted(hz / 1e9 for _, hz in radars)
        if not trained[0] / MOST_CARRIER_RATIO <= ghz <= trained[-1] * MOST_CARRIER_RATIO:
            return f"{unlike}: its carrier is {ghz:g} GHz, and theirs {trained[0]:g} to {trained[-1]:g}"
        return None
