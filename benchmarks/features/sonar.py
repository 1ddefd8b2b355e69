"""A sonar's scan, and its features."""

from functools import partial

import numpy as np
import scipy.fft
import torch

from benchmarks.features.inputs import Case
from benchmarks.features.rows import compared
from benchmarks.features.scans import beside_a_script, beside_its_model
from clutterlib.plugins import FeaturesChoice
from clutterlib.simulate.radar.processes import white
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line


def rows(inputs):
    setup = Setup()
    cases = []
    for line in (
        SurveyLine(setup, pings=inputs.scaled(128, 8)),
        SurveyLine(setup, pings=inputs.scaled(128, 8), raw=True),
        SurveyLine(setup, pings=inputs.scaled(2000, 8), ping_samples=setup.record_samples),
        SurveyLine(setup, pings=4, ping_samples=inputs.scaled(500_000, 4000)),
    ):
        write_line(line, path := inputs.new_folder() / "line.h5")
        cases.append(Case(f"{line.pings:,} {'raw ' * line.raw}pings of {line.samples:,}", path))
        yield beside_its_model(cases[-1], "sonar")
    yield beside_a_script(inputs, cases[0], model="sonar")

    baseband = white(np.random.default_rng(0), (128, 1, len(setup.records.bins)))
    for name in ("spectrum", "cepstrum", "envelope", "highlights", "band-cwt"):
        features = partial(
            FeaturesChoice(name=name).create().build_for_records(setup.records), torch.from_numpy(baseband)
        )
        yield compared(name, "128 records", features, "One FFT of each record", partial(scipy.fft.fft, baseband))
