"""Opening a job's data: its recordings, each with its labels, or its table of features."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from clutterlib.errors import ClutterError, RecordingError, UsageError
from clutterlib.readers.feature_table import FeatureTable, is_feature_table, read_feature_table
from clutterlib.readers.finding import find_sources
from clutterlib.readers.labels import read_labels
from clutterlib.readers.marks import Marks, read_marks
from clutterlib.readers.opening import hints_from
from clutterlib.sensors.area import Channel
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.truth import Truth
from clutterlib.storage.locations import Place, Stat, locate, stat_of
from clutterlib.training.identity import added_defaults
from clutterlib.training.jobs.job import Data, Job

UNLABELLED = Truth("no labels", ())


@dataclass(frozen=True)
class LabelledRecording:
    """A recording with its truth, and with what identifies its samples in a run's recipe."""

    recording: Recording
    truth: Truth
    sha256: str  # of the file, which stays the same wherever it is copied to
    reading: str  # all else that decides which samples are taken from the file
    label_notes: tuple[str, ...] = ()  # on what the job's labels leave out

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
    if tables and (len(data.paths) > 1 or data.labels):
        raise UsageError(f"{tables[0]}: a table of features holds its own labels, and trains alone. Give only that.")
    return bool(tables)


def marks_in(data: Data) -> Marks | None:
    """The job's labels, if they are a marks file. One that is missing is reported when the recordings are opened."""
    return read_marks(path) if data.labels and (path := locate(data.labels)).is_file() else None


def tested_on(job: Job) -> str:
    """What the job is tested on, as a key of `SPLITS`."""
    if is_table(job.data):
        return "table"
    return "marks" if marks_in(job.data) else "seabeds" if job.sonar and not job.data.paths else "recordings"


def kind_of(job: Job) -> Literal["radar", "sonar", "table"]:
    """The kind of model that the job trains. It chooses the source of examples."""
    return "table" if is_table(job.data) else "sonar" if job.sonar else "radar"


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
    """The kind of the first input. If that can't be opened this is a guess, and `open_recordings` reports the fault."""
    if is_table(job.data):
        return "table"
    with suppress(ClutterError):
        for source in find_sources(job.data.paths, hints := hints_of(job))[:1]:
            return source.open(hints).kind
    return "sonar" if job.data.sample_rate else "radar"


def open_recordings(job: Job) -> list[LabelledRecording]:
    """Opens the recordings of a job, in order of name. A job on a table or on simulation alone has none.

    The truth comes from the job's labels, or else from the file. With neither, every window is clutter.
    With a marks file, only the recordings that it marks are opened.
    """
    if is_table(data := job.data):
        return []
    if data.labels and not data.paths:
        raise UsageError(f"{data.labels}: there are labels but no recordings. Name them with --data.")
    by_name = data.variable if isinstance(data.variable, dict) else {}
    hints = replace(hints_of(job), model_kind=kind_of(job))
    sources = sorted(find_sources(data.paths, hints), key=lambda source: source.name)
    notes: tuple[str, ...] = ()
    if marks := marks_in(data):
        marks, elsewhere = marks.among(source.name for source in sources)
        notes = _left_out_of(marks, [source.name for source in sources if source.name not in marks.rows], elsewhere)
        sources = [source for source in sources if source.name in marks.rows]
    try:
        recordings = [
            source.open(replace(hints, variable=by_name.get(source.name, hints.variable))) for source in sources
        ]
    except RecordingError as error:  # a model trained on less than was asked for would be a wrong result
        raise UsageError(str(error)) from error
    if marks:
        labelled = {recording.name: marks.truth_of(recording) for recording in recordings}
    else:
        labelled = read_labels(locate(data.labels), recordings) if data.labels else {}
    for recording in recordings:
        if data.labels and not (labelled.get(recording.name) or recording.truth):
            raise UsageError(
                f"{locate(data.labels).name}: no row names {recording.name}. Add one, such as "
                f"`{recording.name},,,,clutter`, or leave the file out of --data."
            )
    return [
        LabelledRecording(
            recording,
            truth=labelled.get(recording.name) or recording.truth or UNLABELLED,
            sha256=_sha256(recording.files or (source.path,)),
            reading=_reading(recording, hints),
            label_notes=notes,
        )
        for source, recording in zip(sources, recordings, strict=True)
    ]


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
