"""A run's steps without Ray."""

import numpy as np
import torch

from clutterlib.scanning.survey import survey
from clutterlib.sensors.area import polarisations_of
from clutterlib.training.checkpoint import read_checkpoint
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.fit import Feed, fit
from clutterlib.training.splits import Part


def surveys_of(run):
    return {
        item.recording.name: survey(item.recording, polarisations_of(run.channels(item))) for item in run.recordings
    }


def fit_in_process(run, folder):
    """The weights that the fit keeps."""
    surveys = surveys_of(run)

    def examples(part):
        batches = [make() for make in examples_of(run, part, surveys).makers]
        return {key: np.concatenate([batch[key] for batch in batches]) for key in ("example", "label")}

    training = examples(Part.TRAIN)
    validation = examples(Part.VALIDATION)
    feed = Feed(lambda _: [training], len(training["label"]), lambda _: [validation])
    list(fit(run, feed, folder, torch.device("cpu")))
    return read_checkpoint(folder).weights
