"""Events that rest on a guess at the carrier.

Doppler is proportional to the carrier. So a sea at 1 to 6 GHz, taken for one at 9.39 GHz, is as narrow and as slow
as a float. An echo that reaches a high Doppler is no such sea, whatever the carrier.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from clutterlib.scanning.events.grouping import Event, by_rank
from clutterlib.scanning.thresholds.cfar import MODEL
from clutterlib.sensors.interface import Measurement

NARROW_SEA_HZ = 80.0  # no sea that is narrow enough to pass for a float reaches this far
BIN_HZ = 8.0
OVER_NOISE = 4.0
SEA_CELLS = 5  # so wide an event may be the sea beside cells of noise, which set its threshold
WRONG_GUESS = 0.1  # the chance of such a sea, which is added to `expected_false`


def rests_on_carrier(event: Event) -> bool:
    """Whether a narrow sea could have caused it. Otherwise cells of the same sea have set its threshold."""
    return event.source == MODEL or len(event.cells) >= SEA_CELLS


def with_carrier_doubt(events: Sequence[Event], measured: Sequence[Measurement], prf: float) -> list[Event]:
    """The events ranked again. `measured` are the measurements of the first events that rest on the carrier."""
    exposed = [event for event in events if rests_on_carrier(event)]
    cleared_cells = {
        (event.channel, event.cell)
        for event, (_, excerpt) in zip(exposed, measured, strict=False)
        if excerpt and reaches_high_doppler(*_spectrum(np.array(excerpt["i"]) + 1j * np.array(excerpt["q"]), prf))
    }
    doubted = {event for event in exposed if (event.channel, event.cell) not in cleared_cells}
    return by_rank(
        replace(event, expected_false=event.expected_false + WRONG_GUESS) if event in doubted else event
        for event in events
    )


def reaches_high_doppler(hz: np.ndarray, power: np.ndarray) -> np.ndarray:
    """For each spectrum of `power`, (..., bins)."""
    outer = power[..., np.abs(hz) > NARROW_SEA_HZ]
    if not outer.size:
        return np.zeros(outer.shape[:-1], bool)
    return outer.max(axis=-1) > OVER_NOISE * np.median(outer, axis=-1)


def _spectrum(iq: np.ndarray, prf: float) -> tuple[np.ndarray, np.ndarray]:
    scaled = iq / (np.abs(iq).max() or 1)  # so that float32 holds its power
    length = min(round(prf / BIN_HZ), len(iq))
    return scipy.signal.welch(scaled, prf, "blackmanharris", length, detrend=False, return_onesided=False)
