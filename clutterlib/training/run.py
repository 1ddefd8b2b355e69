"""A training run: one detector, and the data that it is fitted, calibrated and tested on."""

import hashlib
import json
import zlib
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from clutterlib.detectors.bundle import Bundle, Seen, Stretch
from clutterlib.detectors.design import Design
from clutterlib.readers.labels import SPILL_CELLS
from clutterlib.scanning.plan import windows_of
from clutterlib.sensors.area import Channel
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.kinds import sensor_of
from clutterlib.training.examples.sources import ExampleSource, Simulator
from clutterlib.training.jobs.job import Job
from clutterlib.training.labelled_data import LabelledRecording, listed
from clutterlib.training.splits import (
    CLUTTER,
    NEITHER,
    SHORTEST_CUT_SIGHTING,
    TARGET,
    Part,
    mark_numbers,
    marks_of,
    null_classes,
    window_classes,
)

SHORTEST_CUT_MARK = 8  # seconds, or a sonar's pings. A shorter mark is trained on whole


@dataclass(frozen=True)
class TrainingRun:
    """All that one fit needs. `planning.plan_run` makes it from a job."""

    source: ExampleSource
    design: Design
    recordings: tuple[LabelledRecording, ...]  # with none, the run rests on its source alone
    start: Bundle | None  # the model that it starts from
    null_seed: int | None = None  # of the null test's random labels; None for the true labels

    @property
    def job(self) -> Job:
        return self.source.job

    @property
    def held_out_job(self) -> Job:
        return self.source.held_out_job

    @property
    def simulator(self) -> Simulator:
        """The source of any run but one on a table or on an `object`, which is always its sensor's simulator."""
        return cast(Simulator, self.source)

    @property
    def trains(self) -> bool:
        """False for a detector that has nothing to learn, and for a model that is used as it is."""
        return self.design.learns and (not self.start or (self.design.is_network and self.job.training.epochs > 0))

    @property
    def distils(self) -> bool:
        """Whether simulated examples teach it the scores of its starting model, and not their labels."""
        return bool(self.start and self.job.training.distillation)

    @property
    def is_null_test(self) -> bool:
        return self.null_seed is not None

    @property
    def is_on_marks(self) -> bool:
        """Whether its labels are marks. They hold no plain clutter, so simulated clutter sets its threshold."""
        return any(item.truth.is_partial for item in self.recordings) and not self.is_null_test

    @property
    def has_independent_examples(self) -> bool:
        """Whether it is tested on independent examples, whose scores are stored."""
        return not self.recordings and self.source.has_independent_examples

    @property
    def split_name(self) -> str:
        return self.job.split.name if self.recordings or self.has_independent_examples else "sea"

    @property
    def epochs(self) -> int:
        """Any detector but a network is fitted in one."""
        return self.job.training.epochs if self.design.is_network and self.trains else 1

    @property
    def on_gpu(self) -> bool:
        return self.job.compute.gpu and self.design.is_network

    @property
    def calibration_part(self) -> Part:
        """The part whose clutter sets the threshold. The radar paper uses its test set."""
        return Part.TEST if self.recordings and self.job.split.name == "paper" else Part.VALIDATION

    def channels(self, item: LabelledRecording) -> list[Channel]:
        return item.channels(self.job.data.pols)

    @cached_property
    def tested_whole(self) -> set[str]:
        """The names of the recordings that are held out whole."""
        return self.job.split.tested([item.recording.name for item in self.recordings])

    def spans_s(self, item: LabelledRecording) -> dict[Part, tuple[float, float]]:
        """Where each part starts and ends in a recording."""
        tested_whole = item.recording.name in self.tested_whole
        return self.job.split.spans_s(item.recording.duration_s, self._window_s(item), tested_whole=tested_whole)

    def _window_s(self, item: LabelledRecording) -> float:
        return sensor_of(item.recording).windows(item.recording, self.job.window).length_s

    def classes_and_parts(self, item: LabelledRecording) -> tuple[np.ndarray, np.ndarray]:
        """Each window's class and `Part`, both int8 (cells, windows). They are the same in every polarisation."""
        recording = item.recording
        windows = windows_of(recording, self.design)
        rng = np.random.default_rng([self.job.seed, zlib.crc32(recording.name.encode()), self.null_seed or 0])
        classes = window_classes(item.truth, recording.cells, windows.starts_s(recording.pulses), windows.length_s)
        if self.is_null_test:
            classes = null_classes(classes, windows, rng)
        if not self.job.split.cuts_each_mark:
            return classes, self.job.split.parts(classes, windows, self.spans_s(item), rng)
        shortest, spill_cells = SHORTEST_CUT_MARK, SPILL_CELLS[recording.kind]
        if self.job.object:  # its labels already leave out what an echo spills into, so only overlapping records count
            shortest, spill_cells = SHORTEST_CUT_SIGHTING, 1
        shortest_s = shortest * (1 if sensor_of(recording).dwells else windows.hop_s)
        return classes, self.job.split.parts_of_marks(
            item.truth, classes, windows, shortest_s=shortest_s, spill_cells=spill_cells
        )

    def stretches(self, item: LabelledRecording, part: Part) -> tuple[Stretch, ...]:
        """Where the labelled windows of a part lie."""
        classes, parts = self.classes_and_parts(item)
        windows = windows_of(item.recording, self.design)
        cells, firsts, stops = (own.tolist() for own in runs((parts == part) & (classes != NEITHER)))
        pulses = item.recording.pulses
        spans = map(windows.pulses_of, firsts, stops)
        return tuple((cell, span.start / pulses, span.stop / pulses) for cell, span in zip(cells, spans, strict=True))

    @cached_property
    def counts(self) -> np.ndarray:
        """The recordings' windows, (parts, classes), before any is found to be dead or saturated."""
        counts = np.zeros((Part.TEST + 1, 2), int)
        for item in self.recordings:
            classes, parts = self.classes_and_parts(item)
            for part in self.spans_s(item):
                held = [np.count_nonzero((classes == kind) & (parts == part)) for kind in (CLUTTER, TARGET)]
                counts[part] += np.multiply(held, len(self.channels(item)))
        return counts

    @property
    def model_notes(self) -> list[str]:
        note = (
            f"Here `{self.job.model}` is the model of an earlier release, as this folder or job was begun with it. "
            "For today's, give a new --out, and a job that names no detector, features or retired_model."
        )
        return [note] if self.job.retired_model else []

    def notes(self, tested: int) -> list[str]:
        """What a reader of its figures must know. `tested` is how many labelled test windows were scored."""
        notes = []
        if self.is_on_marks and self.trains and (unused := self._marks_not_trained_on()):
            notes.append(f"Not trained on, as too brief, under another mark or in a held-out part: {listed(unused)}.")
        if self.recordings and self.trains and not self.is_on_marks and not self.counts[Part.TRAIN, TARGET]:
            notes.append("A training part has no labelled target, so simulated ones were trained on.")
        for item in self.recordings:
            start, end = self.spans_s(item).get(Part.TEST, (0, np.inf))
            if end - start < self._window_s(item):
                notes.append(f"{item.recording.name} is too short to have a test window.")
        if (lost := self.counts[Part.TEST].sum() - tested) > 0:
            causes = "in the transmit pulse, " * (self.design.kind == "sonar") + "dead, saturated, masked or NaN"
            notes.append(f"{lost:,} test windows are {causes}, and are left out.")
        return notes

    def _marks_not_trained_on(self) -> list[str]:
        is_used: dict[str, bool] = {}  # a mark may span recordings
        for item in self.recordings:
            classes, parts = self.classes_and_parts(item)
            starts_s = windows_of(item.recording, self.design).starts_s(item.recording.pulses)
            used = mark_numbers(item.truth, len(classes), starts_s)[(parts == Part.TRAIN) & (classes != NEITHER)]
            for number, (label, *_) in enumerate(marks_of(item.truth)):
                is_used[label.what] = is_used.get(label.what, False) or number in used
        return [mark for mark, used in is_used.items() if not used]

    @property
    def seen(self) -> tuple[Seen, ...]:
        """How far into each recording its weights, and those of its starting model, were trained and validated."""
        own = [self._seen_of(item) for item in self.recordings if self.trains and Part.TRAIN in self.spans_s(item)]
        return (*(self.start.manifest.seen if self.start else ()), *own)

    def _seen_of(self, item: LabelledRecording) -> Seen:
        parts = (Part.TRAIN, self.calibration_part)
        if not self.job.split.cuts_each_mark:
            shares = [self.spans_s(item)[part][1] / item.recording.duration_s for part in parts]
            return Seen(sha256=item.sha256, trained_share=shares[0], validated_share=shares[1])
        trained, validated = (self.stretches(item, part) for part in parts)
        return Seen(
            sha256=item.sha256,
            trained_share=max((end for *_, end in trained), default=0),
            validated_share=max((end for *_, end in trained + validated), default=0),
            trained=trained,
            validated=validated,
        )

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides its scores, and nothing else. A stored run is recognised by this."""
        job = self.job
        is_random = self.trains or self.is_null_test or self.is_on_marks or job.split.name in ("paper", "halves")
        used = {"split", "window", "detector", "features"} | ({"simulation", "training"} if self.trains else set())
        used |= {"simulation", "seabed"} if self.is_on_marks else set()  # which set its threshold
        recordings = {
            item.recording.name: {
                "content": item.sha256 + item.reading,
                "labels": digest([astuple(label)[: 5 if item.truth.is_partial else 4] for label in item.truth.labels]),
                "pols": self.channels(item),
                "radar": [item.recording.prf, item.recording.carrier],
            }
            for item in self.recordings
        }
        code = {part.name: sha256 for part in (job.detector, job.features) if part and (sha256 := part.code_sha256())}
        return {
            **job.identity(used),
            **({"plugin_code": code} if code else {}),
            "seed": job.seed if is_random else None,
            "model": self.start.sha256 if self.start else None,
            "null_test": self.is_null_test,
            "data": json.loads(json.dumps(recordings)),
            **self.source.recipe_fields(trains=self.trains),
        }


def digest(value: Any) -> str:
    """A short hash of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
