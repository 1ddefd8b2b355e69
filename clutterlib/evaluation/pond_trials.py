"""The sonar paper's transfer from simulation to a pond.

In each trial a selector learns the measured cylinder, and picks the simulated spectra that resemble it. A detector
learns those spectra, and is tested on other measured pings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clutterlib.detectors.design import Describe, Design
from clutterlib.detectors.interface import State
from clutterlib.errors import UsageError
from clutterlib.evaluation.metrics import confusion
from clutterlib.readers import pondex
from clutterlib.scanning.thresholds.false_alarm_control import threshold_from
from clutterlib.sensors.site import Hints
from clutterlib.sensors.tile import SonarTile
from clutterlib.simulate.sonar.echoes import Echoes
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.storage.locations import Place
from clutterlib.training.jobs.job import Job
from clutterlib.training.roc import auc
from clutterlib.training.selector import fit_against, screen

SET_SHARE = 0.7  # of the cylinder's pings, in each of the paper's two sets
# The weights of paths 2 and 3: 33 pairs.
REFLECTIONS = np.array([(third - less, third) for third in np.linspace(0.4, 0.9, 11) for less in (0, 0.05, 0.1)])
# The protocols. Only the first has no leak.
HONEST = "orientation"
OVERLAPPING = "paper"
SEEN_ROCK = "paper, trained on the test rock"


class Measured(NamedTuple):
    """The pings of one object in the pond."""

    vectors: np.ndarray  # (pings, values)
    peaks: np.ndarray  # (pings,): the baseline's scores
    orientation: np.ndarray  # (pings,)


class Pond(NamedTuple):
    """The feature vectors that all trials share."""

    cylinder: Measured
    training_rock: Measured
    test_rock: Measured
    simulated: np.ndarray  # (rotations × reflections, values)


def protocols_of(job: Job) -> list[str]:
    """The protocols that leak are run only if the job asks for them. The honest one is always run."""
    assert job.transfer is not None
    leaking = [OVERLAPPING] * (job.split.name == "paper") + [SEEN_ROCK] * job.transfer.train_on_test_rock
    return [*leaking, HONEST]


def read_pond(folder: Place, hints: Hints, job: Job, design: Design, baseline: Design) -> Pond:
    """Reads the cylinder and both rocks from a folder laid out as PondEx's, and simulates the cylinder."""
    assert job.sonar is not None and job.transfer is not None  # noqa: PT018
    setup = job.sonar
    describe = design.describer()
    files: dict[bytes, str] = {}  # the name of each, by its first ping

    def through(measure: Describe, baseband: np.ndarray) -> np.ndarray:
        return measure(SonarTile.of_records(setup.records, baseband), np.ones((len(baseband), 1), bool))

    def measured(name: str) -> Measured:
        pings = []
        for recording in pondex.open_object(folder, name, hints):
            if len(own := pondex.middle_pings(recording)):
                if (first := own[0].tobytes()) in files:
                    raise UsageError(f"{recording.name}: the same pings as {files[first]}, which would leak. Drop one.")
                files[first] = recording.name
                pings.append(own)
        if len(pings) < 2:
            raise UsageError(f"{folder}: {name} has live pings in {len(pings)} orientations, and needs 2. Add more.")
        orientation = np.repeat(np.arange(len(pings)), list(map(len, pings)))
        baseband = np.concatenate(pings)
        return Measured(through(describe, baseband), through(baseline.describer(), baseband)[:, 0], orientation)

    cylinder, training_rock, test_rock = (measured(name) for name in (job.transfer.cylinder, *job.transfer.rocks))
    rotations = np.arange(0, 90 - 1e-9, job.transfer.rotation_step_deg)
    simulated = np.concatenate([through(describe, one) for one in _simulated(setup, rotations)])
    return Pond(cylinder, training_rock, test_rock, simulated)


def _simulated(setup: Setup, rotation_deg: np.ndarray) -> list[np.ndarray]:
    """For each pair of weights, the baseband of every rotation's echo, without clutter."""
    echoes = Echoes(setup, setup.record_samples)
    range_m = np.array([np.mean(setup.range_m)])
    free = echoes.weighting * echoes.cylinder(rotation_deg, range_m) * echoes.delay([setup.records.duration_s / 2])
    return [setup.records.baseband(echoes.waveforms(free * echoes.paths(range_m, pair))) for pair in REFLECTIONS]


def run_trials(pond: Pond, job: Job, protocol: str, trials: Sequence[int]) -> list[tuple[dict[str, Any], State]]:
    """Each trial's row of figures, and its detector."""
    torch.set_num_threads(1)
    return [_trial(pond, job, protocol, trial) for trial in trials]


def _trial(pond: Pond, job: Job, protocol: str, trial: int) -> tuple[dict[str, Any], State]:
    rng = np.random.default_rng([job.seed, trial])
    learner = job.detector.create()
    cylinder, rock, test_rock, simulated = pond
    count = len(cylinder.vectors)
    if protocol == HONEST:
        selecting = _orientations(rng, cylinder, 0.5)
        tested = ~selecting
        calibrating = ~_orientations(rng, rock, 2 / 3)
    else:  # the paper sets no threshold but 0.5, so the rock that sets ours has been trained on
        selecting, tested = (rng.permutation(count) < round(SET_SHARE * count) for _ in range(2))
        calibrating = np.ones(len(rock.vectors), bool)
    rocks = [rock.vectors[~calibrating] if protocol == HONEST else rock.vectors]
    accepted, selector = screen(learner, simulated, cylinder.vectors[selecting], rocks[0])
    if not accepted.any():
        raise UsageError(
            f"transfer: in trial {trial} the selector accepts no simulated spectrum, as none is like the measured "
            "cylinder's. Check the `sonar` settings against the pond."
        )
    rocks += [test_rock.vectors] * (protocol == SEEN_ROCK)
    state = fit_against(learner, simulated[accepted], simulated[~accepted], *rocks)
    score = learner.scorer(state)
    target = score(cylinder.vectors[tested])
    clutter = score(test_rock.vectors)
    level = threshold_from(score(rock.vectors[calibrating]), job.pfa, dependence=1).value
    row = {
        "protocol": protocol,
        "trial": trial,
        "auc": auc(target, clutter),
        "baseline_auc": auc(cylinder.peaks[tested], test_rock.peaks),
        **confusion(target, clutter),
        "pd": np.mean(target > level),
        "pfa_realised": np.mean(clutter > level),
        "accepted": int(accepted.sum()),
        "simulated": len(accepted),
        "selector_components": int(selector.get("components", [0])[0]),
        "detector_components": int(state.get("components", [0])[0]),
    }
    return row, state


def _orientations(rng: np.random.Generator, measured: Measured, share: float) -> np.ndarray:
    """Marks the pings of a random share of the orientations: at least one, and never all."""
    count = measured.orientation[-1] + 1
    return (rng.permutation(count) < np.clip(np.ceil(share * count), 1, count - 1))[measured.orientation]
