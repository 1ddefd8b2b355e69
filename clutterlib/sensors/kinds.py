"""The sensors by name. A new kind of instrument is one more entry here."""

from clutterlib.sensors.interface import Sensor
from clutterlib.sensors.radar.sensor import StaringRadar
from clutterlib.sensors.recording import Recording, other_kind
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sonar.sensor import ActiveSonar

SENSORS: dict[str, Sensor] = {sensor.kind: sensor for sensor in (StaringRadar(), ActiveSonar())}


def sensor_of(recording: Recording) -> Sensor:
    return SENSORS[recording.kind]


def for_model(recording: Recording, kind: str, records: Records | None) -> Recording:
    """The recording as a model of this kind scans it. Refuses one of another kind."""
    if recording.kind != kind:
        raise other_kind(recording.name, recording.kind, kind)
    return sensor_of(recording).prepare(recording, records)
