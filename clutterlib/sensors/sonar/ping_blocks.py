"""The blocks of consecutive pings that share one background."""

import numpy as np

from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import GatedPings, channel_of, read_gates
from clutterlib.sensors.sonar.equalising import PingBlock
from clutterlib.sensors.sonar.transmit import transmit_gates

MOST_BLOCK_PINGS = 256
MOST_BLOCK_WINDOWS = 2**19


def block_pings(gates: int) -> int:
    return min(MOST_BLOCK_WINDOWS // gates, MOST_BLOCK_PINGS)


def read_block(recording: Recording, channel: Polarisation, pings: range) -> tuple[GatedPings, PingBlock]:
    """Every gate of these pings, with the transmit pulse blanked."""
    read = read_gates(recording, channel, pings)
    read.unscored[:, : transmit_gates(recording, channel, read)] = Unscored.TRANSMIT
    has_phase = not channel_of(recording, channel).is_envelope
    return read, PingBlock(read.iq, np.equal(read.unscored, Unscored.NO), has_phase=has_phase)
