"""Opening a job's data: its recordings, each with its labels, or its table of features."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from clutterlib.errors import ClutterError, RecordingError, UsageError
from clutterlib.readers.feature_table import FeatureTable, is_feature_table, read_feature_table
from clutterlib.readers.finding import find_sources
from clutterlib.readers.labels import read_labels
from clutterlib.readers.marks import Marks, read_marks
from clutterlib.readers.opening import hints_from
from clutterlib.scanning.choice import model_for
from clutterlib.sensors.area import Channel
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.truth import Truth
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.storage.locations import Place, Stat, locate, resolved, stat_of
from clutterlib.training.identity import added_defaults
from clutterlib.training.jobs.job import Data, Job
from clutterlib.training.objects.gate_labels import gate_labels, unlabelled_truth, with_ranges_found
from clutterlib.training.objects.record_labels import record_labels, records_for

UNLABELLED = Truth("no labels", ())


@dataclass(frozen=True)
class LabelledRecording:
    """A recording with its truth, and with what identifies its samples in a run's recipe."""

    recording: Recording
    truth: Truth
    sha256: str  # of the file, which stays the same wherever it is copied to
    reading: str  # all else that decides which samples are taken from the file
    label_notes: tuple[str, ...] = ()  # on what the job's labels leave out, or what was found for them
    echo_offsets: np.ndarray | None = field(default=None, compare=False)  # in a job on an `object`: see `RecordLabels`

    def channels(self, pols: tuple[str, ...]) -> list[Channel]:
        """The channels for `pols`, such as HH or HV+VH. A single polarisation without a name passes for any."""
        held = self.recording.polarisations
        asked: list[Channel] = [tuple(pol.split("+")) for pol in pols]
        if not asked or (held == (None,) and max(map(len, asked)) == 1):
            return [(pol,) for pol in held]
        for pol in {pol for channel in asked for pol in channel} - set(held):
            raise UsageError(str(self.recording.lacks(pol)))
        return asked


def is_table(data: Data) -> bool:
    """Whether the data is a table of features. Refuses a table that is given with other inputs."""
    tables = [path for path in data.paths if is_feature_table(locate(path))]
    if tables and (len(data.paths) > 1 or data.labels or data.empty):
        raise UsageError(f"{tables[0]}: a table of features holds its own labels, and trains alone. Give only that.")
    return bool(tables)


def marks_in(data: Data) -> Marks | None:
    """The job's labels, if they are a marks file. One that is missing is reported when the recordings are opened."""
    return read_marks(path) if data.labels and (path := locate(data.labels)).is_file() else None


def tested_on(job: Job) -> str:
    """What the job is tested on, as a key of `SPLITS`."""
    if is_table(job.data):
        return "table"
    if job.object:
        return "object"
    return "marks" if marks_in(job.data) else "seabeds" if job.sonar and not job.data.paths else "recordings"


def kind_of(job: Job) -> Literal["radar", "sonar", "table"]:
    """The kind of model that the job trains."""
    return "table" if is_table(job.data) else "sonar" if job.sonar or job.object else "radar"


def examples_kind(job: Job) -> str:
    """The key of the job's defaults and of its source of examples: its kind, or `object`."""
    return "object" if job.object and not is_table(job.data) else kind_of(job)


def table_of(data: Data) -> FeatureTable:
    path = locate(data.paths[0])
    return _read_table(path, stat_of(path))


@lru_cache(maxsize=1)  # each detector of a comparison asks for it
def _read_table(path: Place, version: Stat | None) -> FeatureTable:
    return read_feature_table(path)


def hints_of(job: Job) -> Hints:
    """What the job says of its files that they may not say themselves."""
    data = job.data
    variable = data.variable if isinstance(data.variable, str) else None
    hints = hints_from(data.prf, data.carrier, variable, data.radar, data.sample_rate, data.pulse)
    return replace(hints, records=job.sonar.records if job.sonar else None)


def kind_of_data(job: Job) -> str:
    """The `examples_kind` that suits the first input. If that can't be opened, it is a guess."""
    if is_table(job.data):
        return "table"
    with suppress(ClutterError):
        for source in find_sources(job.data.paths, hints := hints_of(job))[:1]:
            recording = source.open(hints)
            return "object" if recording.sonar and not _suits_cylinder_model(recording, job.data) else recording.kind
    return "object" if job.data.empty else "sonar" if job.data.sample_rate else "radar"


def _suits_cylinder_model(recording: Recording, data: Data) -> bool:
    """Labels go with the model that a scan would choose. With none, any pings that hold its band can fine-tune it."""
    if data.empty or data.labels:
        return not data.empty and model_for(recording) == "sonar"
    try:
        for_model(recording, "sonar", Setup().records)
    except ClutterError:
        return False
    return True


def open_recordings(job: Job) -> list[LabelledRecording]:
    """Opens the recordings of a job, in order of name. A job on a table or on simulation alone has none.

    The truth comes from the job's labels, or else from the file. With neither, every window is clutter.
    With a marks file, only the recordings that it marks are opened, and those of `data.empty`.
    """
    if is_table(data := job.data):
        return []
    if data.labels and not data.paths:
        raise UsageError(f"{data.labels}: there are labels but no recordings. Name them with --data.")
    if job.object and not data.paths:
        raise UsageError("there is no recording of the object. Name it with --data.")
    by_name = data.variable if isinstance(data.variable, dict) else {}
    hints = replace(hints_of(job), model_kind=kind_of(job))
    sources = sorted(find_sources([*data.paths, *data.empty], hints), key=lambda source: source.name)
    empty_files = {resolved(source.path) for source in find_sources(data.empty, hints)}
    empty = {source.name for source in sources if resolved(source.path) in empty_files}
    notes: tuple[str, ...] = ()
    if marks := marks_in(data):
        marks, elsewhere = marks.among(source.name for source in sources)
        used = empty | marks.rows.keys()
        notes = _left_out_of(marks, [source.name for source in sources if source.name not in used], elsewhere)
        sources = [source for source in sources if source.name in used]
    try:
        recordings = [
            source.open(replace(hints, variable=by_name.get(source.name, hints.variable))) for source in sources
        ]
    except RecordingError as error:  # a model trained on less than was asked for would be a wrong result
        raise UsageError(str(error)) from error
    if job.object:
        recordings = [replace(own, truth=unlabelled_truth(own, data, is_empty=own.name in empty)) for own in recordings]
    if marks:
        labelled = {own.name: marks.truth_of(own) for own in recordings if own.name in marks.rows}
    else:
        labelled = read_labels(locate(data.labels), recordings) if data.labels else {}
    for recording in recordings:
        if data.labels and not (labelled.get(recording.name) or recording.truth):
            raise UsageError(
                f"{locate(data.labels).name}: no row names {recording.name}. Add one, such as "
                f"`{recording.name},,,,clutter`, or leave the file out of --data."
            )
    items = [
        LabelledRecording(
            recording,
            truth=labelled.get(recording.name) or recording.truth or UNLABELLED,
            sha256=_sha256(recording.files or (source.path,)),
            reading=_reading(recording, hints),
            label_notes=notes,
        )
        for source, recording in zip(sources, recordings, strict=True)
    ]
    return _in_records(job, items) if job.object else items


def _in_records(job: Job, gated: list[LabelledRecording]) -> list[LabelledRecording]:
    """The recordings of a job on an `object`, which were labelled in the `echo` model's gates, in its own records."""
    assert job.object is not None
    labels, notes = with_ranges_found(job, [gate_labels(job, item.recording, item.truth) for item in gated])
    if not any(label.label == "target" for own in labels for label in own.placed):
        raise UsageError(
            f"{gated[0].recording.name}: no object is labelled, and the shipped cylinder model is not for these pings. "
            "Give a recording without the object with --empty, or with --labels the marks of a scan's report."
        )
    records = records_for(job.object, labels)
    low, high = records.band_hz
    notes.append(f"A record lasts {records.duration_s * 1e3:.3g} ms, and holds {low:,.0f} to {high:,.0f} Hz.")
    try:
        return [
            replace(item, label_notes=(*item.label_notes, *notes), **record_labels(own, records)._asdict())
            for item, own in zip(gated, labels, strict=True)
        ]
    except RecordingError as error:
        raise UsageError(str(error)) from error


def _left_out_of(marks: Marks, unmarked: list[str], elsewhere: list[str]) -> tuple[str, ...]:
    notes = {
        f"Not used, as {marks.source} has no mark there: {listed(unmarked)}.": unmarked,
        f"Not used, as --data doesn't hold them: the marks in {listed(elsewhere)}.": elsewhere,
    }
    return tuple(note for note, names in notes.items() if names)


def listed(names: list[str]) -> str:
    """The first three names, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _reading(recording: Recording, hints: Hints) -> str:
    """Stored runs are recognised by this text, so its form must not change."""
    site = hints.site.model_dump_json(exclude=added_defaults(hints.site)) if hints.site else ""
    sonar = recording.sonar
    pulse = sonar and sonar.pulse is not None and hashlib.sha256(sonar.pulse.tobytes()).hexdigest()
    return recording.details.get("variable", "") + site + (f"{sonar.sample_rate}{pulse}" if sonar else "")


def _sha256(files: tuple[Place, ...]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(2**24):
                digest.update(chunk)
    return digest.hexdigest()


def recording_notes(items: list[LabelledRecording]) -> list[str]:
    """What the user must know of how these recordings were read and labelled."""
    unlabelled = [item.recording.name for item in items if item.truth is UNLABELLED]
    notes = [f"With no labels, all of {listed(unlabelled)} is taken as clutter."] if unlabelled else []
    return notes + list(dict.fromkeys(note for item in items for note in (*item.label_notes, *item.recording.remarks)))
