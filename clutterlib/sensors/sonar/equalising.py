"""Making clutter look alike in every gate: of unit level, and with the swings of Rayleigh speckle.

It gives two layers. `level` is the echo as it came. `change` is what is left when the steady echo of fixed structure
is taken out, in which a much weaker object shows. That echo is always the pings' own, never a reference's, as a change
of one degree in the water or air would turn its phase.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clutterlib.quantiles import row_medians, row_quantiles
from clutterlib.sensors.blocks import even_edges
from clutterlib.sensors.sonar.baseband import peak_places, power_db
from clutterlib.sensors.sonar.gates import Background, Profile
from clutterlib.sensors.sonar.other_day import level_change_db, with_moved_echoes
from clutterlib.sensors.sonar.range_profile import STANDING_DB, fit_profile, hollows_db

FEWEST_STEADY_PINGS = 8
STEADY_PINGS = 32  # over which structure is taken not to drift
STEADY_SHARE_DB = -6.0  # of a gate's power, that keeps its phase
DEEPEST_CANCELLING_DB = -15.0  # structure drifts by more than what lies below
JITTER_DB = 3.0  # by which what jitter leaves may vary with range
FEWEST_GAIN_GATES = 128  # for one ping's own gain to be known
NEIGHBOUR_DB = -13.0  # of a reference's echo may move into the next gate


class Equalised(NamedTuple):
    layers: np.ndarray  # complex64 (level and change, pings, gates, samples); 1 where unscored
    change_peak: np.ndarray  # (pings, gates): as `GatedPings.peak`, where an echo shows best in `change`; else NaN


class PingBlock:
    """Consecutive pings of one channel. `iq` is (pings, gates, samples), and `is_sound` (pings, gates)."""

    def __init__(self, iq: np.ndarray, is_sound: np.ndarray, *, has_phase: bool = True) -> None:
        self.is_sound = is_sound
        self.power_db = np.where(is_sound, power_db(iq), np.nan)
        self.typical_db = row_medians(self.power_db.T)
        self.may_be_steady = has_phase and len(iq) >= FEWEST_STEADY_PINGS
        self.iq = iq
        self._spells = [slice(*ends) for ends in pairwise(even_edges(len(iq), len(iq) / STEADY_PINGS))]
        if np.isfinite(self.typical_db).sum() >= FEWEST_GAIN_GATES:  # bubbles, or a roll, dim a whole ping
            gain_db = np.nan_to_num(row_medians(self.power_db - self.typical_db))
            self.power_db -= gain_db[:, None]
            self.iq = iq * _amplitude(-gain_db)[:, None, None]

    def background(self, *, is_reference: bool) -> Background:
        level, is_standing, around_db = fit_profile(self.power_db, is_reference=is_reference)
        is_steady = np.zeros(len(is_standing), bool)
        if self.may_be_steady:
            is_steady = self._steady_db() > self.typical_db + STEADY_SHARE_DB
            is_steady &= is_reference | ~is_standing
        change = level
        if is_steady.any():
            left_db = self._without_steady_echo(is_steady)[1]
            # Structure that only trembles is no object, unless that alone stands out from the ranges around it.
            may_stand = row_medians(left_db.T) > around_db + STANDING_DB
            change = fit_profile(left_db, is_reference=is_reference, may_stand=may_stand).profile
            change = _no_deeper_than(change, level, is_steady, DEEPEST_CANCELLING_DB)
        if is_reference:
            level, change = _spread_to_neighbours(level), _spread_to_neighbours(change)
        return Background(level, change, is_steady)

    def equalised(self, reference: Background | None = None) -> Equalised:
        level, change, is_steady = self._fitted_to(reference) if reference else self.background(is_reference=False)
        layers = np.empty((2, *self.iq.shape), np.complex64)
        hollow_db = 0 if reference else hollows_db(self.power_db - level.level_db)
        _equalise(self.iq, self.power_db, level._replace(level_db=level.level_db + hollow_db), layers[0])
        change_peak = np.full(self.power_db.shape, np.nan, np.float32)
        if not (self.may_be_steady and is_steady.any()):
            layers[1] = layers[0]
            return Equalised(layers, change_peak)
        left, left_db = self._without_steady_echo(is_steady)
        # These pings may jitter more than the reference's did. That shows where cancelling goes deepest.
        depths_db = (row_medians(left_db.T) - level.level_db)[None, is_steady]
        change = _no_deeper_than(change, level, is_steady, np.fmin(row_quantiles(depths_db, 0.1)[0] + JITTER_DB, 0))
        change = self._with_moved_echoes(change, left_db) if reference else change
        _equalise(left, left_db, change._replace(level_db=change.level_db + hollow_db), layers[1])
        shows_best = is_steady & (left_db - change.level_db > self.power_db - level.level_db)
        return Equalised(layers, np.where(shows_best, peak_places(np.abs(left)), change_peak))

    def _steady_db(self) -> np.ndarray:
        """(gates,): the power of the mean echo in a typical spell. Pings that hold an object count for little."""
        weights = np.nan_to_num(_amplitude(2 * np.minimum(self.typical_db + 3 - self.power_db, 0)))
        parts = self.iq.view(np.float32)
        shares = (weights[spell] / np.maximum(weights[spell].sum(axis=0), 1e-6) for spell in self._spells)
        means = [np.einsum("pg,pgs->gs", own, parts[spell]) for own, spell in zip(shares, self._spells, strict=True)]
        return row_medians(power_db(np.array(means).view(np.complex64)).T)

    def _without_steady_echo(self, is_steady: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A median, as a mean would leave the ghost of an object in the pings that lack it."""
        left = self.iq.copy()
        for spell in self._spells:
            parts = np.ascontiguousarray(left[spell, is_steady]).view(np.float32)
            known = np.where(self.is_sound[spell, is_steady, None], parts, np.nan).reshape(len(parts), -1)
            parts -= np.nan_to_num(row_medians(known.T)).reshape(parts.shape[1:])
            left[spell, is_steady] = parts.view(np.complex64)
        return left, np.where(self.is_sound, power_db(left), np.nan)

    def _fitted_to(self, reference: Background) -> Background:
        change_db = level_change_db(reference.level.level_db, self.typical_db)
        level, change = (own._replace(level_db=own.level_db + change_db) for own in reference[:2])
        return Background(self._with_moved_echoes(level, self.power_db), change, reference.is_steady)

    def _with_moved_echoes(self, profile: Profile, power_db: np.ndarray) -> Profile:
        return with_moved_echoes(profile, power_db, is_sure=len(power_db) >= FEWEST_STEADY_PINGS)


def _amplitude(db: np.ndarray) -> np.ndarray:
    return np.exp(db * np.float32(np.log(10) / 20), dtype=np.float32)


def _equalise(iq: np.ndarray, own_db: np.ndarray, profile: Profile, out: np.ndarray) -> None:
    gain = _amplitude(profile.contrast * (own_db - profile.level_db) - own_db)
    np.multiply(iq, gain[..., None], out=out)
    out[~np.isfinite(gain)] = 1


def _no_deeper_than(change: Profile, level: Profile, is_steady: np.ndarray, depth_db: float) -> Profile:
    return change._replace(level_db=np.fmax(change.level_db, np.where(is_steady, level.level_db + depth_db, np.nan)))


def _spread_to_neighbours(profile: Profile) -> Profile:
    padded = np.pad(profile.level_db, 1, constant_values=np.nan)
    beside_db = np.fmax(padded[:-2], padded[2:]) + NEIGHBOUR_DB
    return profile._replace(level_db=np.where(beside_db > profile.level_db, beside_db, profile.level_db))
