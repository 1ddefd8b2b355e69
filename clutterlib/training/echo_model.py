"""Trains the `echo` model on simulation alone: `python -m clutterlib.training.echo_model FOLDER`."""

import sys
from typing import NamedTuple

import numpy as np

from clutterlib.detectors.bundle import save_bundle
from clutterlib.detectors.design import Design, vectors_of
from clutterlib.detectors.gate_net import MEASURES
from clutterlib.plugins import DetectorChoice
from clutterlib.sensors.sonar.baseband import power_db
from clutterlib.sensors.sonar.equalising import PingBlock
from clutterlib.sensors.sonar.gates import GATE_SAMPLES
from clutterlib.sensors.tile import ONE_PING, GateTile
from clutterlib.simulate.sonar.reverberation import Place
from clutterlib.storage.locations import locate

GATES = 256
PINGS = (1, 4, 16, 64, 64)  # that a recording may have
ECHOES_A_PING = 3
REFERENCE_SHARE = 0.2  # of the places without fixed structure, that have one all the same
TARGET_DB = -1.0  # over the clutter, that an echo adds to a gate which is a target
CLUTTER_DB = -6.0  # a gate to which it adds less is clutter
CALIBRATION_PINGS = 128  # of one gate of each place

DESIGN = Design(
    kind="sonar",
    window=ONE_PING,
    records=None,
    columns=None,
    detector=DetectorChoice(name="gate-net"),
    features=None,
    polarisations=None,
    example_shape=(2 * MEASURES,),
)


class Examples(NamedTuple):
    vectors: np.ndarray
    is_target: np.ndarray


def _tile(pings: np.ndarray, reference: np.ndarray | None) -> GateTile:
    def block(own: np.ndarray) -> PingBlock:
        return PingBlock(own.reshape(len(own), -1, GATE_SAMPLES), np.ones((len(own), GATES), bool))

    background = None if reference is None else block(reference).background(is_reference=True)
    layers = block(pings).equalised(background).layers
    return GateTile(layers.swapaxes(1, 2).reshape(2, GATES, -1), slice(None))


def _reference(rng: np.random.Generator, place: Place) -> np.ndarray | None:
    """Without one, structure that stands out is an object, and would be mislabelled."""
    return place.pings(rng, max(PINGS)) if place.structure.any() or rng.random() < REFERENCE_SHARE else None


def _examples(seed: tuple[int, ...]) -> Examples:
    """Of one place, as a scan would measure them."""
    rng = np.random.default_rng(seed)
    place = Place.drawn(rng, GATES)
    count = rng.choice(PINGS)
    echoes = place.echoes(rng, count, ECHOES_A_PING)
    reference = _reference(rng, place)
    vectors = vectors_of(DESIGN.detector.create(), ONE_PING, _tile(place.pings(rng, count) + echoes, reference))
    clutter_db = 10 * np.log10(place.level[GATE_SAMPLES // 2 :: GATE_SAMPLES] + 1)
    added_db = (power_db(echoes.reshape(count, GATES, GATE_SAMPLES)) - clutter_db).T
    is_used = (added_db > TARGET_DB) | (added_db < CLUTTER_DB)
    return Examples(vectors[is_used], added_db[is_used] > TARGET_DB)


def train_echo_model(folder: str, *, places: int = 600, calibration_places: int = 400, seed: int = 0) -> None:
    """Writes its bundle."""
    parts = [_examples((seed, 0, place)) for place in range(places)]
    state = DESIGN.detector.create().fit(*map(np.concatenate, zip(*parts, strict=True)))
    detector = DESIGN.build(state, "cpu")
    series = []
    for number in range(calibration_places):
        rng = np.random.default_rng((seed, 1, number))
        place = Place.drawn(rng, GATES)
        scores = detector.score(_tile(place.pings(rng, CALIBRATION_PINGS), _reference(rng, place)))
        series.append(scores[rng.integers(GATES)])
    job = {"places": places, "calibration_places": calibration_places}
    save_bundle(locate(folder), DESIGN, state, np.array(series), radars=(), seed=seed, job=job, seen=())


if __name__ == "__main__":
    train_echo_model(sys.argv[1])
