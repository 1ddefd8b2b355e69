"""Training examples for a user's own object: the sonar paper's way from simulation to measured pings.

Measured records are cut at any offset and mixed with the clutter of other ranges and files. Neither its range nor its
file is then what an object's examples share. A selector that has learned these screens simulated echoes.
"""

import math
from functools import partial

import numpy as np
import pandas as pd

from clutterlib.detectors.design import Design
from clutterlib.detectors.learners import Boosting
from clutterlib.errors import UsageError
from clutterlib.plugins import FeaturesChoice
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.sonar.pings import read_records_at, record_starts, sonar_of
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import SonarTile
from clutterlib.simulate.sonar.candidates import candidate_echoes
from clutterlib.training.examples.sources import Batch, Shards
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.run import TrainingRun
from clutterlib.training.selector import screen
from clutterlib.training.splits import CLUTTER, TARGET, Part

USUAL_EXAMPLES = 6_000  # of each class, where the job sets no `max_windows`
MOST_BACKGROUND_PINGS = 512  # of all recordings, as each ping is read by itself
MIXED_DB = (-15.0, 3.0)  # of the clutter that is added to half of the measured records, over such a record
UNDER_SIMULATED_DB = (-25.0, -3.0)  # of the clutter that a simulated echo lies in, over that echo
STEADY_SHARES = (0.15, 0.7)  # of an object's record, between which what is steady there is not the object's own
BESIDE_STEADY_DB = (-20.0, -6.0)  # of what changes from ping to ping, over the steady echo that it is added to
STEADY_PINGS, STEADY_STARTS = 128, 64
SELECTOR = Boosting(rounds=60, learning_rate=0.15, leaves=15)
SELECTOR_FEATURES = FeaturesChoice(name="envelope")
LABELLED, AT_ITS_RANGE = "labelled", "at_its_range"


def object_shards(run: TrainingRun) -> Shards:
    """One shard, as the selector needs all the measured examples."""
    count = run.job.training.max_windows or USUAL_EXAMPLES
    return Shards([partial(_examples, run, count)], 2 * count + run.job.simulation.echoes)


def hard_clutter(run: TrainingRun, item: LabelledRecording) -> dict[str, np.ndarray]:
    """Where a recording's clutter is likeliest to pass for the object, as masks (cells, pings) that don't overlap."""
    assert item.echo_offsets is not None
    cells = {label.cell for other in run.recordings for label in other.truth.labels if label.label == "target"}
    is_labelled = np.isfinite(item.echo_offsets)
    return {
        LABELLED: is_labelled,
        AT_ITS_RANGE: np.isin(np.arange(item.recording.cells), [*cells])[:, None] & ~is_labelled,
    }


def _examples(run: TrainingRun, count: int) -> Batch:
    rng = np.random.default_rng([run.job.seed, Part.TRAIN, 4])
    places = pd.concat([_places(rng, run, index) for index in range(len(run.recordings))], ignore_index=True)
    clutter, objects = (_drawn(rng, run, places[places["label"] == label], count) for label in (CLUTTER, TARGET))
    if not (places["group"] == AT_ITS_RANGE).any():
        clutter = _with_steady_echoes(rng, run, places[places["label"] == TARGET], clutter)
    measured = [_half_mixed(rng, own, clutter) for own in (objects, clutter)]
    records = np.concatenate(measured)
    is_target = np.arange(len(records)) < len(objects)
    if run.job.simulation.echoes:
        simulated = _simulated(rng, _records_of(run.design), clutter, run.job.simulation.echoes)
        selecting = run.design.model_copy(update={"features": SELECTOR_FEATURES})
        is_accepted, _ = screen(SELECTOR, *(_described(selecting, own) for own in (simulated, *measured)))
        records = np.concatenate([records, simulated])
        is_target = np.concatenate([is_target, is_accepted])
    return {"example": _described(run.design, records).astype(run.design.example_type), "label": is_target.astype(int)}


def _places(rng: np.random.Generator, run: TrainingRun, index: int) -> pd.DataFrame:
    """A row for each training record of one recording: its `label`, `group`, `ping`, and where it may be cut.

    A labelled echo may lie anywhere in the middle half of a record, as in a scan. The background may be cut anywhere up
    to the next cell, if that is background of the training part too.
    """
    item = run.recordings[index]
    assert item.echo_offsets is not None
    classes, parts = run.classes_and_parts(item)
    hard = hard_clutter(run, item)
    is_trained = (parts == Part.TRAIN) & np.isin(classes, (CLUTTER, TARGET))
    is_background = is_trained & ~hard[LABELLED]
    pings = rng.permutation(np.flatnonzero(is_background.any(axis=0)))
    is_background[:, pings[math.ceil(MOST_BACKGROUND_PINGS / len(run.recordings)) :]] = False
    cell, ping = np.nonzero(is_background | (is_trained & hard[LABELLED]))
    starts = record_starts(item.recording)
    length = _records_of(run.design).samples_at(sonar_of(item.recording).sample_rate)
    following = np.minimum(cell + 1, len(starts) - 1)
    is_labelled = hard[LABELLED][cell, ping]
    centred = starts[cell] + length * item.echo_offsets[cell, ping]
    earliest = np.where(is_labelled, centred - length / 4, starts[cell])
    latest = np.where(
        is_labelled, centred + length / 4, starts[np.where(is_background[following, ping], following, cell)]
    )
    return pd.DataFrame(
        {
            "recording": index,
            "ping": ping,
            "earliest": earliest.clip(0, starts[-1]).astype(int),
            "latest": latest.clip(0, starts[-1]).astype(int),
            "label": classes[cell, ping],
            "group": np.select([mask[cell, ping] for mask in hard.values()], list(hard), "background"),
        }
    )


def _drawn(rng: np.random.Generator, run: TrainingRun, places: pd.DataFrame, count: int) -> np.ndarray:
    """Up to `count` sound records of unit energy, (n, bins), in a random order. Each group gives as many."""
    weights = 1 / places.groupby("group")["ping"].transform("size")
    drawn = places.sample(count, replace=True, weights=weights, random_state=rng)
    drawn = drawn.assign(start=rng.integers(drawn["earliest"], drawn["latest"], endpoint=True))
    pieces = []
    for (index, ping), own in drawn.groupby(["recording", "ping"]):
        item = run.recordings[index]
        channels = run.channels(item)
        for (channel,), starts in zip(channels, _dealt(rng, own["start"].to_numpy(), len(channels)), strict=True):
            if len(starts):
                read = read_records_at(item.recording, np.sort(starts), slice(ping, ping + 1), channel)
                pieces.append(read.baseband[(read.unscored == Unscored.NO) & read.baseband.any(axis=-1)])
    if not len(records := np.concatenate(pieces)):
        raise UsageError("split: a whole class of the train part is dead, saturated or in the transmit pulse.")
    return _unit(rng.permutation(records))


def _dealt(rng: np.random.Generator, values: np.ndarray, hands: int) -> list[np.ndarray]:
    hand = rng.integers(hands, size=len(values))
    return [values[hand == number] for number in range(hands)]


def _with_steady_echoes(
    rng: np.random.Generator, run: TrainingRun, object_places: pd.DataFrame, clutter: np.ndarray
) -> np.ndarray:
    """Where no ping shows the object's range without it, a detector would learn the fixed structure there.

    That is what keeps its phase while the object turns. So the pings' mean takes the place of half of the clutter.
    """
    steady, changing = [], []
    for index, own in object_places.groupby("recording"):
        item = run.recordings[index]
        reach = _records_of(run.design).samples_at(sonar_of(item.recording).sample_rate) / 2
        starts = np.linspace(own["earliest"].min() - reach, own["latest"].max() + reach, STEADY_STARTS)
        starts = starts.clip(0, record_starts(item.recording)[-1]).astype(int)
        pings = rng.permutation(own["ping"].unique())[:STEADY_PINGS]
        for (channel,) in run.channels(item):
            reads = [read_records_at(item.recording, starts, slice(ping, ping + 1), channel) for ping in pings]
            records = np.hstack([read.baseband for read in reads]).astype(complex)  # (starts, pings, bins)
            mean = records.mean(axis=1, keepdims=True)
            middle = STEADY_STARTS // 2
            steady_power, power = (np.mean(np.abs(values[middle]) ** 2) for values in (mean, records))
            if max(STEADY_SHARES[0], 4 / len(pings)) * power < steady_power < STEADY_SHARES[1] * power:
                is_sound = (reads[0].unscored == Unscored.NO)[:, 0]
                steady.append(mean[is_sound, 0])
                changing.append(np.concatenate((records - mean)[is_sound]))
    if not steady:
        return clutter
    half = len(clutter) // 2
    drawn = _unit(rng.choice(np.concatenate(steady), half))
    structure = _in_clutter(rng, drawn, _unit(np.concatenate(changing)), BESIDE_STEADY_DB)
    return rng.permutation(np.concatenate([clutter[half:], structure]))


def _half_mixed(rng: np.random.Generator, records: np.ndarray, clutter: np.ndarray) -> np.ndarray:
    half = len(records) // 2
    return np.concatenate([records[half:], _in_clutter(rng, records[:half], clutter, MIXED_DB)])


def _simulated(rng: np.random.Generator, records: Records, clutter: np.ndarray, count: int) -> np.ndarray:
    """The clutter's mean spectrum stands for the response of the pulse and the transducers."""
    response = np.sqrt(np.mean(np.abs(np.fft.fft(clutter)) ** 2, axis=0))
    echoes = _unit(np.fft.ifft(candidate_echoes(rng, records, count) * response))
    return _in_clutter(rng, echoes, clutter, UNDER_SIMULATED_DB)


def _in_clutter(
    rng: np.random.Generator, echoes: np.ndarray, clutter: np.ndarray, span_db: tuple[float, float]
) -> np.ndarray:
    """Both are (n, bins), of unit energy."""
    gains = 10 ** (rng.uniform(*span_db, len(echoes)) / 20) * np.exp(2j * np.pi * rng.random(len(echoes)))
    return _unit(echoes + gains[:, None] * rng.choice(clutter, len(echoes)))


def _unit(records: np.ndarray) -> np.ndarray:
    return (records / np.linalg.norm(records.astype(complex), axis=1, keepdims=True)).astype(np.complex64)


def _records_of(design: Design) -> Records:
    assert design.records is not None
    return design.records


def _described(design: Design, records: np.ndarray) -> np.ndarray:
    return design.describer()(SonarTile.of_records(_records_of(design), records), np.ones((len(records), 1), bool))
