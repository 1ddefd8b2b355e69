"""One detector to fit, and the windows that it is fitted, calibrated and tested on."""

import hashlib
import json
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clutterlib.detectors.bundle import Bundle, Seen
from clutterlib.detectors.design import Design
from clutterlib.readers.feature_table import FeatureTable
from clutterlib.scanning.plan import windows_of
from clutterlib.sensors.area import Channel
from clutterlib.training.examples.table_rows import TableRows
from clutterlib.training.jobs.job import Job, SimulatedRadar
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.splits import Part
from clutterlib.training.window_classes import CLUTTER, TARGET, null_classes, window_classes


@dataclass(frozen=True)
class TrainingRun:
    job: Job
    design: Design
    recordings: tuple[LabelledRecording, ...]  # none: it rests on simulation alone, or on its table
    start: Bundle | None
    # Whose seed and simulation make what is held out. Every trial of a search is judged on the same.
    held_out_job: Job
    table: FeatureTable | None = None
    null_toss: int | None = None  # seeds the null test's labels; None for the true ones

    @property
    def trains(self) -> bool:
        """Otherwise it has nothing to learn, or is a model that is used as it is."""
        return self.design.learns and (not self.start or (self.design.is_network and self.job.training.epochs > 0))

    @property
    def is_null_test(self) -> bool:
        return self.null_toss is not None

    @property
    def has_examples_apart(self) -> bool:
        """Whether it is judged on independent examples, which keep their scores: a table's, or simulated records."""
        return not self.recordings and self.design.kind != "radar"

    @property
    def split_name(self) -> str:
        return self.job.split.name if self.recordings or self.has_examples_apart else "sea"

    @property
    def epochs(self) -> int:
        """All but a network are fitted in one."""
        return self.job.training.epochs if self.design.is_network and self.trains else 1

    @property
    def on_gpu(self) -> bool:
        return self.job.compute.gpu and self.design.is_network

    @property
    def radars(self) -> tuple[SimulatedRadar, ...]:
        own = sorted({(item.recording.prf, item.recording.carrier) for item in self.recordings})
        return (
            self.job.simulation.radars
            or tuple(SimulatedRadar(prf=prf, carrier=carrier) for prf, carrier in own)
            or (SimulatedRadar(),)
        )

    @property
    def calibration_part(self) -> Part:
        """The radar paper sets its threshold on its test set."""
        return Part.TEST if self.recordings and self.job.split.name == "paper" else Part.VALIDATION

    def channels(self, item: LabelledRecording) -> list[Channel]:
        return item.channels(self.job.data.pols)

    @cached_property
    def _tested_whole(self) -> set[str]:
        return self.job.split.tested([item.recording.name for item in self.recordings])

    def spans_s(self, item: LabelledRecording) -> dict[Part, tuple[float, float]]:
        tested_whole = item.recording.name in self._tested_whole
        return self.job.split.spans_s(item.recording.duration_s, self._window_s(item), tested_whole=tested_whole)

    def _window_s(self, item: LabelledRecording) -> float:
        return 1 / item.recording.prf if item.recording.sonar else self.job.window.length_s

    def roles(self, item: LabelledRecording) -> tuple[np.ndarray, np.ndarray]:
        """Each window's class and `Part`: int8 (cells, windows), the same in every polarisation."""
        recording, windows = item.recording, windows_of(item.recording, self.design)
        rng = np.random.default_rng([self.job.seed, zlib.crc32(recording.name.encode()), self.null_toss or 0])
        classes = window_classes(item.truth, recording.cells, windows.starts_s(recording.pulses), windows.length_s)
        if self.null_toss is not None:
            classes = null_classes(classes, windows, rng)
        return classes, self.job.split.parts(classes, windows, self.spans_s(item), rng)

    @cached_property
    def counts(self) -> np.ndarray:
        """Windows, (parts, classes), before any is found to be dead or saturated."""
        counts = np.zeros((Part.TEST + 1, 2), int)
        for item in self.recordings:
            classes, parts = self.roles(item)
            for part in self.spans_s(item):
                held = [np.count_nonzero((classes == kind) & (parts == part)) for kind in (CLUTTER, TARGET)]
                counts[part] += np.multiply(held, len(self.channels(item)))
        return counts

    @property
    def model_notes(self) -> list[str]:
        if not self.job.retired_model:
            return []
        return [
            f"Here `{self.job.model}` is the model of an earlier release, as this folder or job was begun with it. "
            "For today's, give a new --out, and a job that names no detector, features or retired_model."
        ]

    def notes(self, tested: int) -> list[str]:
        """What a reader of its figures must know. `tested` is how many labelled test windows have a row."""
        notes = []
        if self.recordings and self.trains and not self.counts[Part.TRAIN, TARGET]:
            notes.append("A training part has no labelled target, so simulated ones were trained on.")
        for item in self.recordings:
            start, end = self.spans_s(item).get(Part.TEST, (0, np.inf))
            if end - start < self._window_s(item):
                notes.append(f"{item.recording.name} is too short to have a test window.")
        if (lost := self.counts[Part.TEST].sum() - tested) > 0:
            notes.append(f"{lost:,} test windows are dead, saturated, masked or NaN, and are left out.")
        return notes

    @property
    def seen(self) -> tuple[Seen, ...]:
        """What its weights, and the model's that it starts from, were trained and chosen on."""
        own = [
            Seen(sha256=item.sha256, trained_share=spans[Part.TRAIN][1] / whole_s, validated_share=until[1] / whole_s)
            for item in (self.recordings if self.trains else ())
            if Part.TRAIN in (spans := self.spans_s(item))
            for until, whole_s in [(spans[self.calibration_part], item.recording.duration_s)]
        ]
        return (*(self.start.manifest.seen if self.start else ()), *own)

    @property
    def test_rows(self) -> np.ndarray:
        assert self.table is not None
        return TableRows(self.design, self.table, self.job.split, self.held_out_job.seed).is_test

    @property
    def seen_rows(self) -> str:
        if self.start:
            return self.start.manifest.seen_rows
        return self.table.row_hashes[~self.test_rows].tobytes().hex() if self.table else ""

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides its scores, and nothing else."""
        job = self.job
        draws = self.trains or self.null_toss is not None or job.split.name in ("paper", "halves")
        used = {"split", "window", "detector", "features"} | ({"simulation", "training"} if self.trains else set())
        if job.sonar:
            used |= {"sonar", "seabed"} if self.trains or not self.recordings else {"sonar"}
        recordings = {
            item.recording.name: {
                "content": item.sha256 + item.reading,
                "labels": digest([list(asdict(label).values())[:4] for label in item.truth.labels]),
                "pols": self.channels(item),
                "radar": [item.recording.prf, item.recording.carrier],
            }
            for item in self.recordings
        }
        code = {part.name: sha256 for part in (job.detector, job.features) if part and (sha256 := part.code_sha256())}
        return job.identity(used) | {
            **({"plugin_code": code} if code else {}),
            "seed": job.seed if draws else None,
            "model": self.start.sha256 if self.start else None,
            "null_test": self.null_toss is not None,
            "data": self.table.sha256 if self.table else json.loads(json.dumps(recordings)),
        }


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
