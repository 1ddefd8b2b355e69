"""The link stage: from the plots of a chain of recordings to its contacts and their tracks."""

import math
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from clutterlib.sensors.kinds import sensor_in
from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import Beam, plots_in
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.echo_beam import EchoBeam
from clutterlib.tracking.echo_following import EchoFollower
from clutterlib.tracking.false_contacts import ClutterTracks
from clutterlib.tracking.following import Follower
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.tables import Contact, Linked, tables_of

LINKING_VERSION = 1  # raise it whenever the same plots would give other contacts
MOST_EXPECTED_FALSE = 1.0  # of a contact that is listed
WRONG_CARRIER = 0.1  # the chance that a narrow echo is the sea at a lower carrier than was assumed

PlotsOf = Callable[[Summary], Iterable[pa.Table]]


def link(chain: Chain, plots_of: PlotsOf, position: Position | None) -> Linked:
    """`plots_of` gives a recording's plots in the order of time, in tables of whole looks. One is held at a time."""
    return ChainLinking(chain.rows[0]).finish(chain, plots_of, position)


class ChainLinking:
    """The link stage partway along a chain. A deep copy can be finished while the original waits for more files."""

    def __init__(self, first: Summary) -> None:
        self.followed = 0  # of the chain's recordings
        self._resolves_echoes = sensor_in(first).resolves_echoes
        self._beam = (EchoBeam if self._resolves_echoes else Beam).of(first)
        self._follower = (EchoFollower if self._resolves_echoes else Follower)(self._beam)

    def follow(self, chain: Chain, plots_of: PlotsOf, stop: int) -> None:
        """Takes the chain's recordings before the index `stop`, but for those that it has taken."""
        starts_s = np.append(chain.starts_s(), np.inf)
        for index in range(self.followed, stop):
            row = chain.rows[index]
            self._follower.begin_recording(row)
            first = 0
            for table in plots_of(row):
                plots = plots_in(table)
                plots["recording"] = index
                plots["plot"] = first + np.arange(len(plots))
                plots["clock_s"] = starts_s[index] + plots["time_s"]
                first += len(plots)
                # Where files overlap, the later one holds.
                self._follower.push(plots[plots["clock_s"] < starts_s[index + 1]])
            self.followed += 1

    def finish(self, chain: Chain, plots_of: PlotsOf, position: Position | None) -> Linked:
        self.follow(chain, plots_of, len(chain.rows))
        self._follower.finish()
        contacts = (_judged_alone if self._resolves_echoes else _judged)(self._follower, chain)
        return tables_of(contacts, chain, self._beam, position)


def _judged_alone(follower: Follower, chain: Chain) -> list[Contact]:
    """As `_judged`, where a merit already says how rare a track is."""
    contacts = []
    for plots, rarity in sorted(follower.objects, key=lambda candidate: candidate.plots["number"][0]):
        looks = Chain(chain.rows[plots["recording"][0] : plots["recording"][-1] + 1]).looks
        contacts.append(Contact(plots, looks * math.exp(-rarity), looks))
    return [contact for contact in contacts if contact.expected_false < MOST_EXPECTED_FALSE]


def _judged(follower: Follower, chain: Chain) -> list[Contact]:
    """The objects that are rare enough to list, in the order in which they begin."""
    objects = follower.objects
    merits = follower.merits
    for plots, merit in objects:
        merits[int(plots["recording"][0])].append(merit)

    @cache
    def clutter_of(first: int, last: int) -> tuple[ClutterTracks, int]:
        looks = Chain(chain.rows[first : last + 1]).looks
        return ClutterTracks(np.concatenate([merits[index] for index in range(first, last + 1)]), looks), looks

    contacts = []
    for candidate in sorted(objects, key=lambda candidate: candidate.plots["number"][0]):
        clutter, looks = clutter_of(*candidate.plots["recording"][[0, -1]].tolist())
        contacts.append(Contact(candidate.plots, expected_false_of(candidate, clutter), looks))
    return [contact for contact in contacts if contact.expected_false < MOST_EXPECTED_FALSE]


def expected_false_of(candidate: Candidate, clutter: ClutterTracks, times: float = 1.0) -> float:
    """In so many `times` the looks that formed the clutter's tracks."""
    may_be_sea = candidate.plots["may_be_sea"].mean() > 0.7
    return float(times * clutter.expected_false(candidate.merit) + WRONG_CARRIER * may_be_sea)
