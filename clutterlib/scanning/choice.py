"""Which shipped model scans a recording, where the user names none."""

from functools import cache

from clutterlib.detectors.bundle import load_bundle
from clutterlib.errors import ClutterError
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.records import Records

MOST_OTHER_BAND = 0.25  # of the cylinder model's band, by which the pings' may reach beyond it at each end
SLOWEST_WATER_MPS = 1300.0


def model_for(recording: Recording) -> str:
    """A radar's kind, or `amplitude` without phase; `sonar` for pings like the cylinder model's; else `echo`."""
    if not (sonar := recording.sonar):
        return recording.kind if recording.is_coherent else "amplitude"
    records = _cylinder_records()
    low, high = records.band_hz
    slack = MOST_OTHER_BAND * (high - low)
    if sonar.band_hz[0] < low - slack or sonar.band_hz[1] > high + slack or sonar.sound_speed < SLOWEST_WATER_MPS:
        return "echo"
    try:
        for_model(recording, "sonar", records)
    except ClutterError:
        return "echo"
    return "sonar"


@cache
def _cylinder_records() -> Records:
    records = load_bundle("sonar").manifest.records
    assert records is not None
    return records
