"""A stream's raw pulses, turned into those that a scan expects by the same code that reads a recording."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clutterlib.scanning.live.samples import LOST, PulseRing
from clutterlib.sensors.radar.waveforms.blockwise import block_pulses
from clutterlib.sensors.radar.waveforms.stagger import TAPS
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Site


class LiveWaveform:
    """Gives out whole blocks of a fixed grid, so no result depends on how the pulses came in pieces."""

    def __init__(self, raw: Recording, site: Site, first: int) -> None:
        """`raw` is all but the samples, and `first` the number of the first pulse that will come."""
        self._site = site
        self._raw = raw
        self._block = block_pulses(raw)
        # A stagger's pulses are up to one pattern early or late.
        self._reach = TAPS + 1 + len(site.pulse_intervals_s) if site.pulse_intervals_s else 0
        self._ring = PulseRing(raw.cells, 4 * (self._block + self._reach), first)
        self.first_pulse = self._given = first
        self.radar: Recording | None = None  # once the first block has been checked against the site file

    def push(self, iq: np.ndarray) -> Iterator[np.ndarray]:
        """From complex (pulses, samples) to pieces of complex (pulses, cells)."""
        while len(iq) >= (needed := self._next_stop + self._margin - self._ring.held.stop):
            self._ring.add(iq[:needed])
            iq = iq[needed:]
            yield self._read(self._next_stop)
        self._ring.add(iq)

    def close(self) -> Iterator[np.ndarray]:
        """The pulses that are left."""
        if (stop := self._ring.held.stop) > self._given:
            yield self._read(stop)

    @property
    def _next_stop(self) -> int:
        return (self._given // self._block + 1) * self._block

    @property
    def _margin(self) -> int:
        """Pulses that must have come after a block. Where two steps follow each other, the first needs whole blocks."""
        is_chained = self._reach and (self._site.transforms_range or self._site.samples == "random_phase")
        return -(-self._reach // self._block) * self._block if is_chained else self._reach

    def _read(self, stop: int) -> np.ndarray:
        if not self.radar:
            raw = replace(self._raw, read_parts=self._ring.read_parts, stretches=(self._ring.held,))
            self.radar = replace(self._site.applied_to(raw, is_live=True), stretches=())
        in_phase, quadrature = self.radar.read_parts(None, slice(None), slice(self._given, stop))
        self._given = stop
        return np.where(np.isnan(in_phase), LOST, in_phase + np.complex64(1j) * quadrature)
