"""A finished track's merit: the log-likelihood ratio of an object on it, against clutter.

The linker judges one plot at a time. With all of them at hand, it also counts that an object is seen steadily, at a
steady strength, and that it may keep to a straight line more closely than the linker dares assume.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from clutterlib.tracking.plane.plots import MOST_EXCESS, boldness_of, by_sight

SEEN_SHARE = 0.6  # that the linker assumes
CONFIRMING = 3.0
MOST_SEEN = 0.92  # of the looks, however strong an object is
ENDING = 0.1  # the chance that it appears or vanishes just where a track does
# An object's strengths, as normal deviates of clutter, have one of these means and one of these spreads.
_MEANS = np.arange(1.25, 5.6, 0.25)[:, None, None]
_MEAN_CHANCES = special.softmax(-_MEANS / 1.5)  # faint objects are the commoner
_SPREADS = np.array([0.2, 0.4, 0.9])[:, None]
# On a straight line, its plots scatter by one of these shares of their usual errors, and its speed has one of these
# deviations along each axis.
_SCATTERS = np.array([0.2, 0.35, 0.6, 1.0])[:, None, None, None]
_SCATTER_CHANCES = (np.eye(len(_SCATTERS)) + 1 / len(_SCATTERS)) / (
    2 * len(_SCATTERS)
)  # by the share along, and that across
_SPEEDS_MPS = np.array([0.3, 3.5, 9.0])[:, None, None]
_SPEED_CHANCES = np.array([0.3, 0.5, 0.2])[:, None]
STRAIGHT_SHARE = 0.7  # of short tracks
MOST_STRAIGHT_PLOTS = 12


def merit_of(linked_merit: float, plots: np.ndarray, plot_share: float, persistence: np.ndarray, now: int) -> float:
    """The merit of a track.

    Args:
        linked_merit: What the linker gave it.
        plots: Its own.
        plot_share: Of the windows of clutter, that give a plot.
        persistence: For each plot, the log of how much likelier clutter was to give it because of the plot before.
        now: The latest look. The first is 0.
    """
    is_used = _choices(len(plots))
    first, last = np.where(is_used, plots["look"], now).min(axis=1), (is_used * plots["look"]).max(axis=1)
    hits = is_used.sum(axis=1) - 1
    misses = last - first - hits
    is_later = is_used & (is_used.cumsum(axis=1) > 1)
    strengths, seen = _strengths(plots["excess"], is_used, plot_share)
    sightings = hits * np.log(seen) + misses * np.log1p(-seen)
    for unseen in (first, now - last):  # spikes come and go, and objects seldom do
        sightings = sightings + np.log(ENDING + (1 - ENDING) * (1 - seen) ** unseen) - math.log(ENDING) / 2
    others = _log_mean(strengths + sightings, _MEAN_CHANCES / len(_SPREADS)) - is_later @ persistence
    assumed = boldness_of(plots).sum() + hits[0] * math.log(SEEN_SHARE) + misses[0] * math.log(1 - SEEN_SHARE)
    as_linked = linked_merit - assumed + others[0] + math.log(1 - STRAIGHT_SHARE)
    if len(plots) > MOST_STRAIGHT_PLOTS:
        return float(as_linked)
    straight = _on_a_line(plots, is_used) - is_later @ plots["log_density"] + others + math.log(STRAIGHT_SHARE)
    return float(np.logaddexp(as_linked, straight.max()))


@cache
def _short_choices(count: int) -> np.ndarray:
    return np.vstack([np.ones(count, bool), ~np.eye(count, dtype=bool)])


def _choices(count: int) -> np.ndarray:
    """(choices, plots): all the plots, and for a short track all but each one, as that may be clutter's."""
    return _short_choices(count) if 4 <= count <= MOST_STRAIGHT_PLOTS else np.ones((1, count), bool)


def _on_a_line(plots: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """For each choice, the log of the density of its later plots' places, given the first's."""
    offset = by_sight(plots["place"] - plots["place"][0], plots["sight"][0])
    place = np.array([offset.real, offset.imag])[:, None]  # (axes, choices, plots)
    time_s = plots["clock_s"] - plots["clock_s"][0]
    precision = np.array([plots["along_m"], plots["across_m"]], float)[:, None] ** -2
    weights = precision * is_used
    total = weights.sum(axis=-1)
    place, time_s = (own - ((weights * own).sum(axis=-1) / total)[..., None] for own in (place, time_s))
    times, products, squares = ((weights * own).sum(axis=-1) for own in (time_s**2, time_s * place, place**2))
    # From here on: (scatters, speeds, axes, choices).
    information = times + (_SCATTERS / _SPEEDS_MPS) ** 2
    misfit = (squares - products**2 / information) / _SCATTERS**2
    volume = (is_used.sum(axis=1) - 1) * np.log(2 * np.pi * _SCATTERS**2) - (np.log(precision) * is_used).sum(axis=-1)
    volume = volume + np.log(total * information * (_SPEEDS_MPS / _SCATTERS) ** 2)
    along, across = np.moveaxis(-0.5 * (misfit + volume), 2, 0)
    both = (along[:, None] + across).reshape(-1, *along.shape[1:])
    return _log_mean(both, _SCATTER_CHANCES.reshape(-1, 1, 1) * _SPEED_CHANCES)


def _strengths(excess: np.ndarray, is_used: np.ndarray, plot_share: float) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood ratio of the strengths, and the chance of a plot in a look: (means, spreads, choices)."""
    above = _shares_above(plot_share)
    seen = MOST_SEEN * above
    if np.isnan(excess[0]):
        return np.zeros(len(is_used)), seen
    deviates = -special.ndtri(plot_share * np.exp(-np.minimum(excess.astype(float), MOST_EXCESS)))
    count, total, squares = is_used.sum(axis=1), is_used @ deviates, is_used @ deviates**2
    misfit = (squares - 2 * _MEANS * total + count * _MEANS**2) / _SPREADS**2
    return (squares - misfit) / 2 - count * np.log(_SPREADS * above / plot_share), seen


@cache
def _shares_above(plot_share: float) -> np.ndarray:
    """Of an object's strengths, that are enough for a plot."""
    return np.asarray(special.ndtr((_MEANS + special.ndtri(plot_share)) / _SPREADS))


def _log_mean(logs: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Over the first two axes."""
    most = logs.max(axis=(0, 1))
    return np.asarray(most + np.log((chances * np.exp(logs - most)).sum(axis=(0, 1))))
