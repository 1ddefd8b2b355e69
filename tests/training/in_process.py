"""A run's steps without Ray."""

from itertools import islice

import numpy as np
import torch

from clutterlib.scanning.survey import survey
from clutterlib.sensors.area import polarisations_of
from clutterlib.training.checkpoint import read_checkpoint
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.fit import FitData, fit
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
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}

    training = examples(Part.TRAIN)
    validation = examples(Part.VALIDATION)
    return fit_into(folder, run, FitData(lambda _: [training], len(training["label"]), lambda _: [validation])).weights


def fit_into(folder, run, data, reports=None):
    """Goes on from the checkpoint in `folder`, perhaps only for so many reports, and returns the last checkpoint."""
    for _, checkpoint in islice(fit(run, data, read_checkpoint(folder), torch.device("cpu")), reports):
        if checkpoint:
            checkpoint.save(folder)
    return read_checkpoint(folder)
