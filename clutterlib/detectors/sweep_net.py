"""The detector of the `sweeps` model. One head scores a peak in its own sweep, and another with the sweeps before."""

from dataclasses import dataclass

import numpy as np

from clutterlib.detectors.interface import Detector, Needs, State
from clutterlib.detectors.perceptron import fit_perceptron, logits_of, rarity_map, rarity_of
from clutterlib.features.options import option
from clutterlib.features.sweep_peaks import ONE_SWEEP_VALUES, one_sweep, paths
from clutterlib.sensors.sweeps.grid import SWEEPS_SEEN
from clutterlib.sensors.sweeps.tile import SweepTile
from clutterlib.sensors.tile import Tile

LEAST_HEIGHT = 0.6  # of a peak that the network judges, in units of the clutter's 97% level
JUDGED_RARITY = 1.0  # about a third of the windows have such a peak
# The network's answer stops growing for a strong echo, so this much is added for each e-fold of height beyond.
STRONG_HEIGHT, STRONG_SLOPE = 4.0, 6.0
ECHO_SCORE = 20.0  # in thresholded video, of a pixel that is all echo
_HEIGHT = ONE_SWEEP_VALUES - 5
_HAS_SWEEP = ONE_SWEEP_VALUES + 7 * np.arange(SWEEPS_SEEN - 1)


def is_judged(tile: SweepTile) -> np.ndarray:
    return tile.peaks.is_peak & (tile.peaks.height > LEAST_HEIGHT)


def vectors_at(tile: SweepTile, wanted: np.ndarray) -> np.ndarray:
    row, pixel = tile.peaks.row[wanted], tile.peaks.pixel[wanted]
    return np.hstack([one_sweep(tile, row, pixel), paths(tile, row, pixel)])


@dataclass(frozen=True)
class SweepNet:
    """Its scores are rarities: −ln of the share of the training clutter's windows that score as high."""

    width: int = option(48, ge=1, le=1024)
    epochs: int = option(8, ge=1)

    kind = "sweeps"

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        one = fit_perceptron(np.ascontiguousarray(vectors[:, :ONE_SWEEP_VALUES]), is_target, self.width, self.epochs)
        logits = logits_of(one, vectors[:, :ONE_SWEEP_VALUES])
        joined = _with_paths(vectors, logits)
        several = fit_perceptron(joined, is_target, self.width, self.epochs)
        state = _named("one", one | rarity_map(logits[~is_target])) | _named("several", several)
        # A recording's first sweeps have fewer before them, and must be no rarer for that.
        logits, earlier = logits_of(several, joined), _earlier_sweeps(vectors)
        for count in range(1, SWEEPS_SEEN):
            state |= _named(f"after{count}", rarity_map(logits[~is_target & (earlier == count)]))
        return state


class SweepDetector(Detector):
    def __init__(self, state: State, needs: Needs) -> None:
        super().__init__(needs)
        self._one, self._several = _part("one", state), _part("several", state)
        self._maps = {count: _part(f"after{count}", state) for count in range(1, SWEEPS_SEEN)}

    def score(self, tile: Tile) -> np.ndarray:
        return self.score_heads(tile)[0]

    def score_heads(self, tile: Tile) -> np.ndarray:
        """Of one sweep, and of several."""
        assert isinstance(tile, SweepTile)
        height = tile.peaks.height
        if tile.grid.thresholded_at is not None:
            return np.stack([ECHO_SCORE * height] * 2)
        scores = np.stack([JUDGED_RARITY / (1 + np.exp(-2 * height.clip(-10, 10)))] * 2)
        wanted = is_judged(tile)
        scores[:, wanted] = self._rarities(vectors_at(tile, wanted))
        return scores

    def judge(self, examples: np.ndarray) -> np.ndarray:
        return self._rarities(examples.astype(np.float32))[1]

    def _rarities(self, vectors: np.ndarray) -> np.ndarray:
        logits = logits_of(self._one, vectors[:, :ONE_SWEEP_VALUES])
        rarities = np.stack([rarity_of(self._one, logits)] * 2)
        logits, earlier = logits_of(self._several, _with_paths(vectors, logits)), _earlier_sweeps(vectors)
        for count, own in self._maps.items():
            rarities[1, earlier == count] = rarity_of(own, logits[earlier == count])
        over = np.maximum(vectors[:, _HEIGHT] - np.arcsinh(STRONG_HEIGHT), 0)
        return JUDGED_RARITY + rarities + STRONG_SLOPE * over


def _with_paths(vectors: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.hstack([logits[:, None] / 4, vectors[:, _HEIGHT:]])


def _earlier_sweeps(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, _HAS_SWEEP].sum(axis=1)


def _named(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def _part(prefix: str, state: State) -> State:
    return {name.partition(".")[2]: value for name, value in state.items() if name.startswith(f"{prefix}.")}
