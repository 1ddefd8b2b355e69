"""Whether a model's own threshold can be trusted at a radar that it was not trained for."""

from clutterlib.detectors.bundle import Manifest
from clutterlib.errors import RecordingError
from clutterlib.scanning.thresholds.cfar import MODEL, Decisions
from clutterlib.sensors.recording import Recording
from clutterlib.units import nyquist_mps

# Within these, the shipped model's threshold for 1e-2 gives at most 1.4e-2. Beyond, it can pass every window.
LEAST_NYQUIST_SHARE, MOST_CARRIER_RATIO = 0.75, 3.0
UNLIKE = "This radar is unlike those that the model was trained for"


def unlikeness(recording: Recording, model: Manifest) -> str | None:
    """A note that starts with `UNLIKE`, if the recording's radar is."""
    if not model.radars:
        return None
    own, least = nyquist_mps(recording.prf, recording.carrier), min(nyquist_mps(*radar) for radar in model.radars)
    if own < LEAST_NYQUIST_SHARE * least:
        return f"{UNLIKE}: its Nyquist velocity is {own:.2g} m/s, and theirs {least:.2g} or more."
    ghz, trained = recording.carrier / 1e9, sorted(carrier / 1e9 for _, carrier in model.radars)
    if not trained[0] / MOST_CARRIER_RATIO <= ghz <= trained[-1] * MOST_CARRIER_RATIO:
        return f"{UNLIKE}: its carrier is {ghz:g} GHz, and theirs {trained[0]:g} to {trained[-1]:g}."
    return None


def check_thresholds(decided: Decisions, name: str, unlike: str | None) -> None:
    if unlike and (decided.source == MODEL).any():
        raise RecordingError(
            f"{name}: {unlike[0].lower()}{unlike[1:]} So the model's threshold doesn't hold, and the recording has too "
            "little clutter to set one. Check --carrier, give --reference or more cells, or train on this radar."
        )
