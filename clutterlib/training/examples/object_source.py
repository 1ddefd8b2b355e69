"""The source of examples of a job on a user's own object. They all rest on its recordings: see `objects.py`."""

from collections.abc import Sequence
from typing import Any

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.design import Design
from clutterlib.errors import UsageError
from clutterlib.sensors.sonar.pings import records_of
from clutterlib.sensors.tile import SonarTile, WindowSpec
from clutterlib.training.examples.sources import ExampleSource, Shards, shape_on_noise
from clutterlib.training.jobs.job import Job, MeasuredObject
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.splits import Part


class OwnObject(ExampleSource):
    kind = "sonar"
    usual_detectors = (
        {"label": "boosting"},
        {"label": "boosting, measured alone", "simulation.echoes": 0},
        {"label": "logistic", "detector": {"name": "logistic", "variance": 0.99}, "features": "spectrum"},
    )
    baseline = "peak"

    def __init__(self, job: Job, held_out_job: Job, recordings: Sequence[LabelledRecording]) -> None:
        """The jobs are given the records that the recordings were cut into."""
        self.records = records = records_of(recordings[0].recording)
        settled = {
            "object": MeasuredObject.of_records(records),
            "window": WindowSpec(records.duration_s, records.duration_s),
        }
        super().__init__(job.model_copy(update=settled), held_out_job.model_copy(update=settled), recordings)

    def shards(self, design: Design, part: Part) -> Shards:
        return Shards([], 0)

    def example_shape(self, design: Design) -> tuple[int, ...]:
        return shape_on_noise(design.model_dump_json(), SonarTile, design.records)

    def check_job(self, design: Design, start: Bundle | None, *, trains: bool) -> None:
        if design.polarisations:
            raise UsageError("data.pols: a sonar's channels are judged each alone. Name them one by one.")
        if design.features and not getattr(design.features.create(), "normalise", True):
            raise UsageError("features.normalise: without it a detector would learn each file's gain. Leave it true.")

    def design_fields(self) -> dict[str, Any]:
        return {"records": self.records}

    def recipe_fields(self, *, trains: bool) -> dict[str, Any]:
        return self.job.identity({"object"})
