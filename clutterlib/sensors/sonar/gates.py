"""Range gates: the cells of the `echo` model, whose length is set by the pulse's bandwidth alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

GATE_RESOLUTIONS = 4  # a resolution is one over the bandwidth
GATE_SAMPLES = 8  # at baseband
MOST_GATES = 2**14  # a longer ping gets longer gates
EXCERPT_GATES = 16


class Profile(NamedTuple):
    """What clutter does in each gate. Arrays are (gates,), and NaN where no ping could be scored."""

    level_db: np.ndarray  # its median power
    contrast: np.ndarray  # by which its swings in dB are multiplied, to be those of Rayleigh speckle


class Background(NamedTuple):
    """The clutter of one channel, range by range."""

    level: Profile
    change: Profile  # of what is left where the steady echo is taken out
    is_steady: np.ndarray  # (gates,): it holds an echo whose phase is the same in every ping


class ReferencePings(NamedTuple):
    """The backgrounds, by channel, that some of a recording's pings are judged against."""

    pings: range
    backgrounds: Mapping[str | None, Background]


@dataclass(frozen=True)
class Gates:
    """Every channel has the same ones. With no `references`, a ping is judged against the pings around it."""

    duration_s: float
    count: int
    references: tuple[ReferencePings, ...] = field(default=(), repr=False)


def excerpt_gates(gate: int, count: int) -> range:
    """The gates whose samples are kept of an event in `gate`, in a ping of `count`."""
    first = max(min(gate - EXCERPT_GATES // 2, count - EXCERPT_GATES), 0)
    return range(count)[first : first + EXCERPT_GATES]
