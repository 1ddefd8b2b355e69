"""The one type that every reader returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from clutterlib.errors import RecordingError, TooLargeError, UsageError
from clutterlib.sensors.sonar.gates import Gates
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sweeps.spokes import Sweeps
from clutterlib.sensors.truth import Truth
from clutterlib.storage.locations import Place

PRF_LIMITS_HZ = (200.0, 100_000.0)
CARRIER_LIMITS_HZ = (1e9, 1e11)
SONAR_CARRIER_LIMITS_HZ = (100.0, 1e7)
SOUND_SPEED_LIMITS = (300.0, 2000.0)  # m/s
SAMPLE_RATE_LIMITS_HZ = (100.0, 1e8)
PING_RATE_LIMITS_HZ = (1e-3, 1e3)
CARRIER_ASSUMED = "The carrier is assumed to be 9.39 GHz; --carrier HZ sets it."
MAX_CELLS = 100_000
POLARISATIONS = ("HH", "HV", "VH", "VV")  # the transmitted one first

# None stands for the one channel of a file that doesn't name its polarisation.
Polarisation = str | None
Parts = tuple[np.ndarray, np.ndarray]  # I and Q as stored, each (pulses, cells)


@dataclass(frozen=True)
class Zone:
    """None stands for every range, or every azimuth. The arc runs clockwise."""

    range_m: tuple[float, float] | None
    azimuth_deg: tuple[float, float] | None


class Position(NamedTuple):
    """In degrees of WGS 84."""

    latitude: float
    longitude: float


class Sighting(NamedTuple):
    """Where and when a simulated object's echo lies."""

    first_ping: int
    stop_ping: int
    first_sample: int
    stop_sample: int
    is_cylinder: int  # or else a rock


@dataclass(frozen=True, eq=False)
class Sonar:
    sample_rate: float
    samples: int  # in a ping
    band_hz: tuple[float, float]  # as transmitted, also for pings at baseband
    pulse: np.ndarray | None  # that raw pings must be matched-filtered with; complex if they are, and of unit energy
    first_range_m: float  # of a ping's first sample; NaN if it is not known
    sound_speed: float
    objects: tuple[Sighting, ...] | None
    records: Records | None = None  # once it has been cut for a model of one band,
    gates: Gates | None = None  # or for one of any band
    baseband_hz: float | None = None  # the frequency that is zero in complex pings; None for real ones
    is_envelope: bool = False  # the samples are amplitudes with no phase, and the band is one over the pulse's length
    # The channels that are sampled otherwise or have another band or pulse. All have the same first range.
    unlike_channels: Mapping[Polarisation, "Sonar"] = field(default_factory=dict)

    def of_channel(self, channel: Polarisation) -> "Sonar":
        return self.unlike_channels.get(channel, self)

    def range_m(self, samples: np.ndarray) -> np.ndarray:
        return self.first_range_m + samples / self.sample_rate * self.sound_speed / 2


@dataclass(frozen=True, eq=False)
class Recording:
    """Samples stay on disk until they are asked for.

    A sonar's pulses are its pings, and its polarisations are its channels. Its one cell is the whole ping, until it is
    cut for a model. Its `read_parts` takes samples in place of cells, and for real pings gives a Q with no columns.

    With `sweeps`, its pulses are spokes and `prf` is their mean rate. `read_parts` gives video with such a Q, or I/Q.
    Once it is prepared for a scan, its cells are range gates and its pulses are sectors; see `sweeps/grid.py`.
    """

    name: str
    format: str
    pulses: int
    cells: int
    prf: float  # Hz, for each polarisation
    carrier: float  # Hz
    polarisations: tuple[Polarisation, ...]
    read_parts: Callable[[Polarisation, slice, slice], Parts] = field(repr=False)  # by cells, and then pulses
    range_m: np.ndarray | None = field(default=None, repr=False)  # (cells,)
    # Pulses to the antenna's azimuth in degrees, where the file has it.
    read_azimuth: Callable[[slice], np.ndarray] | None = field(default=None, repr=False)
    beamwidth_deg: float | None = None
    truth: Truth | None = None
    details: dict[str, str] = field(default_factory=dict)  # what else the file says of itself
    start_utc: datetime | None = None  # of the first pulse
    position: Position | None = None  # of the antenna
    masks: tuple[Zone, ...] = ()
    # The facts that the file doesn't state, by their names in `info`, each with a sentence for the reader or none.
    assumed: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what else is doubtful
    sonar: Sonar | None = None
    sweeps: Sweeps | None = None
    has_flat_dc: bool = False  # its cells are made here from raw samples, so any ripple over range is an echo's
    is_coherent: bool = True  # or else a staring radar's I is its amplitude, and its Q is zero
    # Each pulse's time as a staring radar's file states it, (pulses,). Opening the file evens them out, and drops them.
    pulse_time_s: np.ndarray | None = field(default=None, repr=False)
    files: tuple[Place, ...] = ()  # all that it is read from, where that is more than the one named
    # The runs of pulses that were recorded, if it has gaps. `pulses` then counts those in the gaps too.
    stretches: tuple[range, ...] = ()

    def __post_init__(self) -> None:
        if not self.pulses or not self.cells:
            raise RecordingError(f"{self.name}: it holds no samples. Export the recording again.")
        if self.cells > MAX_CELLS:
            raise TooLargeError(
                f"{self.name}: it has {self.pulses:,} pulses × {self.cells:,} cells, and the limit is "
                f"{MAX_CELLS:,} cells. If the axes are swapped, transpose it; else split it in range."
            )

    @property
    def kind(self) -> str:
        return "sonar" if self.sonar else "sweeps" if self.sweeps else "radar"

    @property
    def time_unit(self) -> str:
        return "ping" if self.sonar and "prf_hz" in self.assumed else "s"

    @property
    def duration_s(self) -> float:
        return self.pulses / self.prf

    @property
    def recorded(self) -> tuple[range, ...]:
        """Each run of pulses that has no gap; usually there is one."""
        return self.stretches or (range(self.pulses),)

    @property
    def remarks(self) -> list[str]:
        return [*self.notes, *filter(None, self.assumed.values())]

    def read(self, pol: Polarisation = None, *, cells: slice = slice(None), pulses: slice = slice(None)) -> np.ndarray:
        """Raw I + jQ, complex128 (cells, pulses), in the file's own units. `pol` defaults to the first."""
        if self.sonar:
            raise UsageError(f"{self.name}: a sonar recording has no I/Q. Use read_pings.")
        in_phase, quadrature = self.read_parts(self.polarisation(pol), cells, pulses)
        iq = np.empty(in_phase.shape[::-1], np.complex128)
        iq.real, iq.imag = in_phase.T, quadrature.T if quadrature.size else 0  # video has no Q
        return iq

    def polarisation(self, pol: Polarisation) -> Polarisation:
        """`pol`, or for None the first. Refuses one that the recording lacks."""
        if pol and pol not in self.polarisations:
            raise self.lacks(pol)
        return pol or self.polarisations[0]

    def read_pings(
        self, channel: Polarisation = None, *, pings: slice = slice(None), samples: slice = slice(None)
    ) -> np.ndarray:
        """A sonar's samples, (pings, samples): real ones as stored, or complex. `channel` defaults to the first."""
        in_phase, quadrature = self.read_parts(self.polarisation(channel), samples, pings)
        if quadrature.shape != in_phase.shape or not in_phase.size:
            return in_phase
        values = np.empty(in_phase.shape, np.result_type(in_phase, np.complex64))
        values.real, values.imag = in_phase, quadrature
        return values

    def holding(self, held: dict[Polarisation, Parts], first_cell: int, first_pulse: int) -> "Recording":
        """The same recording with these samples in memory. No others can be read from it."""

        def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> Parts:
            rows = slice(pulses.start - first_pulse, pulses.stop - first_pulse)
            columns = slice(cells.start - first_cell, cells.stop - first_cell)
            return held[pol][0][rows, columns], held[pol][1][rows, columns]

        return replace(self, read_parts=read_parts)

    def lacks(self, pol: Polarisation) -> RecordingError:
        """The error for a polarisation that this recording doesn't have."""
        held = ", ".join(name or "one that it doesn't name" for name in self.polarisations)
        return RecordingError(f"{self.name}: it has no {pol} polarisation, only {held}. Choose from those.")


def other_kind(name: str, kind: str, model_kind: str) -> UsageError:
    return UsageError(
        f"{name}: it is a {kind} recording, and the model is a {model_kind} model. "
        f"Give a {kind} model, such as the shipped `{'echo' if kind == 'sonar' else kind}`."
    )


def is_sonar_carrier(hz: float) -> bool:
    return SONAR_CARRIER_LIMITS_HZ[0] <= hz <= SONAR_CARRIER_LIMITS_HZ[1]


def believed(
    in_file: float, hint: float | None, limits: tuple[float, float], option: str, notes: list[str]
) -> float | None:
    """The file's value if it lies within `limits`, and else the hint."""
    if not limits[0] <= in_file <= limits[1]:
        return hint
    if hint is not None and not math.isclose(hint, in_file, rel_tol=1e-4):
        notes.append(f"The file says {in_file:g} Hz, so {option} {hint:g} was not used.")
    return in_file
