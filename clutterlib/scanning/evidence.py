"""Where the measurements of events and plots come from: the samples, or the tables of an earlier scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clutterlib.scanning.events.grouping import Event
from clutterlib.scanning.plan import Extent
from clutterlib.sensors.area import polarisations_of
from clutterlib.sensors.interface import Echo, Measurement, Spectra
from clutterlib.sensors.pointing import azimuth_at
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording


class Evidence(Protocol):
    @property
    def recording(self) -> Recording | None:
        """As it was scored; None if it is gone."""

    def measure(self, events: Sequence[Event], excerpts: int) -> list[Measurement]:
        """One for each event. The first `excerpts` events get an excerpt."""

    def spectra(self, cells: np.ndarray, pulses: np.ndarray) -> Spectra | None:
        """See `Sensor.spectra`."""

    def azimuth_deg(self, pulses: np.ndarray) -> np.ndarray:
        """NaN where it isn't known."""

    def edges(self) -> bytes | None:
        """See `Sensor.edges`."""


@dataclass(frozen=True)
class SampleEvidence:
    recording: Recording
    survey: Survey
    extent: Extent

    def measure(self, events: Sequence[Event], excerpts: int) -> list[Measurement]:
        extent = self.extent
        echoes = [
            Echo(event.channel[0], event.cell, event.passage or event.windows, event.clear_window, bool(event.passage))
            for event in events
        ]
        return extent.sensor.measure(self.recording, self.survey, extent.windows, extent.span, echoes, excerpts)

    def spectra(self, cells: np.ndarray, pulses: np.ndarray) -> Spectra | None:
        extent = self.extent
        pols = polarisations_of(extent.channels)
        return extent.sensor.spectra(self.recording, self.survey, pols, extent.pulses, cells, pulses)

    def azimuth_deg(self, pulses: np.ndarray) -> np.ndarray:
        return azimuth_at(self.recording, pulses)

    def edges(self) -> bytes | None:
        return self.extent.sensor.edges(self.recording, self.extent.channels[0][0])
