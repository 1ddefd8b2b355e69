"""What the sensors of an active sonar share: a window is one ping."""

from typing import Any

import numpy as np

from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.recording import Recording, Sonar
from clutterlib.sensors.sonar.pings import sonar_of
from clutterlib.sensors.tile import Windows, WindowSpec

THRESHOLD_BLOCK_PINGS = 1024


class PingingSensor(Sensor):
    kind = "sonar"
    default_integrate_s = 0.0  # it moves on between pings
    dwells = False
    measures_doppler = False
    measures_peaks = True
    longest_fade_looks = 8

    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        return Windows(1, 1, recording.prf)

    def block_windows(self, windows: Windows) -> int:
        return THRESHOLD_BLOCK_PINGS

    def look_windows(self, windows: Windows) -> int:
        return 1

    def duration_text(self, windows: Windows, count: int, times: int = 1) -> str:
        return f"{times * count} pings"

    def header(self, recording: Recording) -> dict[str, Any]:
        sonar = sonar_of(recording)
        named = [channel for channel in recording.polarisations if channel]
        return {
            **_sampling_of(sonar),
            "sound_speed": sonar.sound_speed,
            "channels": {channel: _sampling_of(sonar.of_channel(channel)) for channel in named},
            "objects": None if sonar.objects is None else [seen._asdict() for seen in sonar.objects],
        }


def _sampling_of(sonar: Sonar) -> dict[str, Any]:
    has_range = np.isfinite(sonar.first_range_m)
    return {
        "samples": sonar.samples,
        "sample_rate_hz": sonar.sample_rate,
        "band_hz": list(sonar.band_hz),
        "baseband_hz": sonar.baseband_hz,
        "raw": sonar.pulse is not None,
        "envelope": sonar.is_envelope,
        "range_m": sonar.range_m(np.array([0, sonar.samples])).tolist() if has_range else None,
    }
