"""A run's examples as a Ray Data stream."""

import math
from collections.abc import Iterator, Sequence

import ray
import ray.data

from clutterlib.detectors.design import Design
from clutterlib.scanning.survey import survey
from clutterlib.sensors.area import polarisations_of
from clutterlib.sensors.recording import Polarisation
from clutterlib.training.examples.recorded import Surveys
from clutterlib.training.examples.sources import Batch, Shards
from clutterlib.training.run import TrainingRun

KEPT_SHARE = 0.5  # of the object store, for the examples of all the fits that run at once


def survey_all(runs: Sequence[TrainingRun]) -> Surveys:
    """Each recording once, in every polarisation that some run reads."""
    recordings = {item.recording.name: item.recording for run in runs for item in run.recordings}
    pols: dict[str, list[Polarisation]] = {name: [] for name in recordings}
    for run in runs:
        for item in run.recordings:
            pols[item.recording.name] = polarisations_of([tuple(pols[item.recording.name]), *run.channels(item)])
    task = ray.remote(survey)
    return dict(zip(recordings, ray.get([task.remote(recordings[name], pols[name]) for name in pols]), strict=True))


def dataset_of(shards: Shards, design: Design, concurrent: int) -> ray.data.Dataset:
    """Kept in the object store if it fits there, and otherwise made again for each epoch."""
    makers = ray.put(shards.makers)

    def make(ids: Batch) -> Iterator[Batch]:
        chosen = ray.get(makers)
        for index in ids["id"]:
            if len((batch := chosen[index]())["label"]):
                yield batch

    count = len(shards.makers)
    dataset = ray.data.range(count, override_num_blocks=count).map_batches(make, batch_size=None)
    size = shards.windows * math.prod(design.example_shape) * design.example_type.itemsize
    fits = size * concurrent < KEPT_SHARE * ray.cluster_resources().get("object_store_memory", 0)
    return dataset.materialize() if fits else dataset
