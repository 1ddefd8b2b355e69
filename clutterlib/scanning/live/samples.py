"""The latest pulses of a stream, in a ring."""

import numpy as np

from clutterlib.sensors.recording import Parts, Polarisation

LOST = np.complex64(complex(np.nan, np.nan))


class PulseRing:
    """Pulses are numbered by the clock. Those that it doesn't hold read as lost."""

    def __init__(self, cells: int, capacity: int, first: int) -> None:
        self.held = range(first, first)
        self._iq = np.empty((capacity, cells), np.complex64)

    def add(self, iq: np.ndarray) -> None:
        """Complex (pulses, cells), of no more pulses than it can hold."""
        added = range(self.held.stop, self.held.stop + len(iq))
        for own, ring in self._pieces(added):
            self._iq[ring] = iq[own]
        self.held = range(max(self.held.start, added.stop - len(self._iq)), added.stop)

    def read_parts(self, pol: Polarisation, cells: slice, pulses: slice) -> Parts:
        """As a `Recording` reads them."""
        known = range(max(pulses.start, self.held.start), min(pulses.stop, self.held.stop))
        parts = [self._iq[ring, cells] for _, ring in self._pieces(known)]
        if len(parts) == 1 and len(known) == pulses.stop - pulses.start:
            return parts[0].real, parts[0].imag
        iq = np.full((pulses.stop - pulses.start, self._iq[0, cells].size), LOST)
        for (own, _), part in zip(self._pieces(known), parts, strict=True):
            iq[known.start - pulses.start :][own] = part
        return iq.real, iq.imag

    def _pieces(self, pulses: range) -> list[tuple[slice, slice]]:
        """Where they lie among themselves and in the ring: in two pieces if they pass its end."""
        first = pulses.start % len(self._iq)
        before_end = min(len(pulses), len(self._iq) - first)
        pieces = [
            (slice(0, before_end), slice(first, first + before_end)),
            (slice(before_end, len(pulses)), slice(0, len(pulses) - before_end)),
        ]
        return [(own, ring) for own, ring in pieces if own.stop > own.start]
