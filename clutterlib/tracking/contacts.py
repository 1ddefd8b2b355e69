"""The link stage: from the plots of a chain of recordings to its contacts and their tracks."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from clutterlib.sensors.kinds import sensor_in
from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.beam import Beam
from clutterlib.tracking.beam_following import BeamFollower
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.echo_beam import EchoBeam
from clutterlib.tracking.echo_following import EchoFollower
from clutterlib.tracking.following import Follower
from clutterlib.tracking.plane.sweep_following import SweepFollower
from clutterlib.tracking.tables import Linked

LINKING_VERSION = 1  # raise it whenever the same plots would give other contacts

PlotsOf = Callable[[Summary], Iterable[pa.Table]]


def link(chain: Chain, plots_of: PlotsOf, position: Position | None) -> Linked:
    """`plots_of` gives a recording's plots in the order of time, in tables of whole looks. One is held at a time."""
    return ChainLinking(chain.rows[0]).finish(chain, plots_of, position)


def follower_for(row: Summary) -> Follower:
    """The one that suits a recording's sensor."""
    sensor = sensor_in(row)
    if sensor.turns:
        return SweepFollower(row)
    return EchoFollower(EchoBeam.of(row)) if sensor.resolves_echoes else BeamFollower(Beam.of(row))


class ChainLinking:
    """The link stage partway along a chain. A deep copy can be finished while the original waits for more files."""

    def __init__(self, first: Summary) -> None:
        self.followed = 0  # of the chain's recordings
        self._follower = follower_for(first)

    def follow(self, chain: Chain, plots_of: PlotsOf, stop: int) -> None:
        """Takes the chain's recordings before the index `stop`, but for those that it has taken."""
        starts_s = np.append(chain.starts_s(), np.inf)
        for index in range(self.followed, stop):
            row = chain.rows[index]
            self._follower.begin_recording(row)
            first = 0
            for table in plots_of(row):
                plots = self._follower.plots_in(table)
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
        return self._follower.tables(self._follower.contacts(chain), chain, position)
