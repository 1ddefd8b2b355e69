"""The detector of the `amplitude` model: a small network on how a window's amplitude behaves, and on its level.

A target makes the amplitude steadier than speckle's, beats against the sea at the difference of their Dopplers, and
adds power that the cells around lack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from clutterlib.detectors.classical.cfar import dead_as_nan
from clutterlib.detectors.interface import State
from clutterlib.detectors.perceptron import fit_rarities, rarities
from clutterlib.features.options import option
from clutterlib.quantiles import row_quantiles
from clutterlib.sensors.tile import Tile, Windows

FASTEST_PRF = 2500.0  # beyond it, only some pulses are used for the amplitude's behaviour
BAND_EDGES_HZ = (1, 5, 10, 18, 30, 50, 80, 130, 200, 320, 500, np.inf)
PIECES = (4, 16)  # into which a window is cut, so that the sea's changing level is no part of its steadiness
GUARD_CELLS = 1
MEASURES = 29
STRONG_LOG_POWER, STRONG_SLOPE = 3.0, 2.0  # the network's answer stops growing for a strong echo, so this is added


@dataclass(frozen=True)
class AmplitudeNet:
    """Its score is a rarity, as `GateNet`'s is. It works on one cell alone too, and is then the weaker for it."""

    width: int = option(48, ge=1, le=1024)
    epochs: int = option(12, ge=1)

    kind = "radar"
    needs_phase = False
    neighbour_cells = 8
    fewest_cells = 1

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        amplitude = np.abs(tile.iq[0])
        amplitude = np.ldexp(amplitude, -np.frexp(amplitude.max())[1])  # so that float32 holds its square
        level = np.log(dead_as_nan(windows.cut(np.square(amplitude, dtype=float)).mean(axis=-1)))
        step = int(np.ceil(windows.prf / FASTEST_PRF))
        rms = np.exp(level[tile.cells_to_score, :, None] / 2).astype(np.float32)
        cells = zip(windows.cut(amplitude[tile.cells_to_score])[..., ::step], rms, strict=True)
        behaviour = np.stack([_behaviour(own / scale, windows.prf / step) for own, scale in cells])
        return np.concatenate([self._levels(level, tile.cells_to_score), behaviour], axis=-1)

    def _levels(self, level: np.ndarray, to_score: slice) -> np.ndarray:
        """Each window's log power against other cells', (cells to score, windows, 8); 0 where there are none."""
        reach = self.neighbour_cells
        padded = np.pad(level, ((reach, reach), (0, 0)), constant_values=np.nan)
        around = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)[to_score]
        over = around[..., reach, None] - around
        away = np.abs(np.arange(-reach, reach + 1))
        far = over[..., away > GUARD_CELLS].reshape(-1, 2 * (reach - GUARD_CELLS))
        low, middle, high = (row_quantiles(far, share).reshape(over.shape[:2]) for share in (0.2, 0.5, 0.8))
        sides = [order.reduce(over[..., away == cells], axis=-1) for cells in (1, 2) for order in (np.fmin, np.fmax)]
        share = np.isfinite(far).mean(axis=1).reshape(middle.shape)
        return np.nan_to_num(np.stack([middle, low, high, *sides, 2 * np.sqrt(share)], axis=-1))

    def fit(self, vectors: np.ndarray, is_target: np.ndarray) -> State:
        return fit_rarities(vectors, is_target, self.width, self.epochs)

    def scorer(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        def rarity(vectors: np.ndarray) -> np.ndarray:
            learned = rarities(state, vectors)
            return np.asarray(learned + STRONG_SLOPE * np.maximum(vectors[:, 0] - STRONG_LOG_POWER, 0))

        return rarity


def _behaviour(amplitude: np.ndarray, prf: float) -> np.ndarray:
    """Of windows of unit power, (windows, pulses), as (windows, 21). Each measure is about 0 ± 1 for speckle."""
    count, pulses = amplitude.shape
    power = amplitude**2
    log = np.log(amplitude + np.float32(1e-2))
    measures = [np.full(count, np.log(prf / 1000))]
    for pieces in (1, *PIECES):
        shape = count, pieces, pulses // pieces
        mean, mean_power, mean_log = (
            v[:, : pieces * shape[2]].reshape(shape).mean(-1) for v in (amplitude, power, log)
        )
        unsteadiness = np.log(np.maximum(1 - mean**2 / (mean_power + 1e-9), 0) + 1e-3) + 1.6
        fading = np.log(np.maximum(np.log(mean + 1e-2) - mean_log, 0) + 1e-3) + 1.9
        measures += [2 * unsteadiness.mean(axis=1), 2 * fading.mean(axis=1)]
        if pieces > 1:
            measures.append(2 * np.log(mean + 1e-2).std(axis=1))
    measures.append(2 * unsteadiness.std(axis=1))
    taper = scipy.signal.windows.tukey(pulses, 0.25).astype(np.float32)
    spectrum = np.abs(scipy.fft.rfft((amplitude - amplitude.mean(axis=1, keepdims=True)) * taper)) ** 2
    edges = np.searchsorted(np.fft.rfftfreq(pulses, 1 / prf), BAND_EDGES_HZ)
    for low, high in pairwise(edges):
        # A band beyond the pulse rate's reach repeats the highest bins.
        density = spectrum[:, min(low, spectrum.shape[1] * 7 // 8) : max(high, low + 1)].mean(axis=1) / pulses / prf
        measures.append((np.log(density + 1e-10) + 9) / 2)
    return np.stack(measures, axis=-1)
