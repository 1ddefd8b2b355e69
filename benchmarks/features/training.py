"""`clutter train`, from its start to its bundle, beside the same fit with no Ray, no calibration and no test."""

import json
from functools import partial

import numpy as np
import torch

from benchmarks.features.rows import clutter, compared, python
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.fit import FitData, fit
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.planning import plan_run
from clutterlib.training.splits import Part

FIT_ALONE = "import json, sys; from benchmarks.features.training import fit_alone; fit_alone(json.loads(sys.argv[1]))"


def fit_alone(settings):
    run = plan_run(Draft("the job", {}).changed(settings).job(), [])
    batches = [make() for make in examples_of(run, Part.TRAIN, {}).makers]
    examples = {key: np.concatenate([batch[key] for batch in batches]) for key in ("example", "label")}
    for _ in fit(run, FitData(lambda _: [examples], len(examples["label"]), None), None, torch.device("cpu")):
        pass


def rows(inputs):
    def train(settings):
        options = (f"--set={key}={json.dumps(value)}" for key, value in settings.items())
        clutter("train", "--out", inputs.new_folder() / "out", *options)

    seas = inputs.scaled(128, 16)
    pairs = inputs.scaled(2000, 200)
    few_held_out = {f"simulation.{part}_seas": 16 for part in ("validation", "calibration", "test")}
    few_pairs_held_out = {f"seabed.{part}_pairs": 200 for part in ("validation", "test")}
    few_pairs_held_out["seabed.calibration_seabeds"] = 8
    for name, settings in {
        f"A radar network, 1 epoch of {seas} seas": {"simulation.train_seas": seas, "training.epochs": 1}
        | few_held_out,
        f"A sonar's logistic, {pairs:,} pairs": {"sonar": "sea", "detector": "logistic", "seabed.train_pairs": pairs}
        | few_pairs_held_out,
    }.items():
        alone = partial(python, "-c", FIT_ALONE, json.dumps(settings))
        yield compared("clutter train", name, partial(train, settings), "A script with the fit alone", alone)
