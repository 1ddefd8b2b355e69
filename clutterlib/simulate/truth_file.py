"""The table of truth beside a simulated file, which is also a valid file of labels."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress

from clutterlib.errors import ClutterError, UsageError
from clutterlib.readers.opening import open_recording
from clutterlib.sensors.truth import Label
from clutterlib.storage.locations import Place, publish

TRUTH_COLUMNS = ("recording", "cell", "start_s", "end_s", "label", "what")


def truth_path(path: Place) -> Place:
    return path.with_suffix(".truth.csv")


def check_replaceable(path: Place) -> None:
    """Refuses to overwrite anything but an earlier simulated file, which is known by the truth that it holds."""
    with suppress(ClutterError):
        recording = open_recording(path)
        holder = recording.sonar or recording.sweeps
        if holder.objects is not None if holder else recording.truth and recording.truth.source == "simulated":
            return
    for file in (file for file in (path, truth_path(path)) if file.exists()):
        raise UsageError(f"{file}: already exists, and is not from a simulated scene. Give another --out.")


def write_truth(path: Place, labels: Sequence[Label]) -> None:
    rows = [(path.name, *vars(label).values()) for label in labels] or [(path.name, "", "", "", "clutter", "")]
    csv.writer(table := io.StringIO(), lineterminator="\n").writerows([TRUTH_COLUMNS, *rows])
    publish(truth_path(path), table.getvalue().encode())
