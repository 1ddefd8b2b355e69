"""The sensor interface. A sensor turns a recording into tiles, and says which windows are unsound.

The stages of a scan see a recording only through its sensor, so none of them asks which kind it has.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clutterlib.sensors.area import Area
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import Tile, Windows, WindowSpec

if TYPE_CHECKING:  # so that correcting needs no pyarrow
    from clutterlib.storage.schemas import Row, Summary

TILE_SAMPLES = 2**19  # it changes speed and memory, never a score
MOST_FILLED = 0.1  # of a sound window's samples, that may have been lost
MOST_CLIPPED = 0.3  # of its values, that may lie at the converter's limits

ReferenceArrays = dict[str, np.ndarray]  # what a sensor keeps of a reference, beside its scores


class Unscored(IntEnum):
    """Why a window has no score. Such a window is never detected, and sets no threshold."""

    NO = 0
    NOT_FINITE = 1
    DEAD = 2
    SATURATED = 3
    DROPPED = 4
    TURNING = 5
    NO_SCORE = 6  # the samples are sound, but this detector gave NaN
    MASKED = 7
    TRANSMIT = 8
    ROLL_OFF = 9  # the matched filter runs off the end of the ping
    NO_REFERENCE = 10  # the reference has no such range
    BLANK = 11  # a sector with no spokes, or in which the radar doesn't transmit

    @property
    def reason(self) -> str:
        return (
            "",
            "NaN samples",
            "dead",
            "saturated",
            "too many lost pulses",
            "antenna turning",
            "no score",
            "masked",
            "transmit pulse",
            "filter's roll-off",
            "not in the reference",
            "blank sector",
        )[self]


class TileRead(NamedTuple):
    """A tile, and what is known of its windows before they are scored. Arrays are (cells to score, windows)."""

    tile: Tile
    power: np.ndarray  # in the file's own units
    unscored: np.ndarray  # uint8 codes of `Unscored`
    dropped: int = 0  # lost samples that were filled in
    interference: int = 0  # samples of interference that were filled in
    peak_range_m: np.ndarray | None = None  # of each window's highest echo, from a sensor that `measures_peaks`
    peak_azimuth_deg: np.ndarray | None = None  # the same, from one that `turns`


class Echo(NamedTuple):
    """The cell in which an event shows best."""

    pol: Polarisation
    cell: int
    windows: range  # in which the event is in that cell
    clear_window: int  # one in which it shows well
    passes: bool  # it moves on to other cells


class Measurement(NamedTuple):
    """What the samples of an echo add to the scan's tables."""

    columns: "Row"  # of its event
    excerpt: "Row | None"  # its row of the excerpts, if it was asked for


class Spectra(NamedTuple):
    """Doppler spectra, as float32 (..., frames, bins). The bins are in the order of an FFT."""

    level: np.ndarray  # ln of the power that a tone would have, in the file's own units
    background: np.ndarray  # the mean of that over the band about each bin
    merit: np.ndarray  # highest at the best line
    bin_hz: float

    @property
    def hz(self) -> np.ndarray:
        bins = self.level.shape[-1]
        return np.fft.fftfreq(bins) * bins * self.bin_hz

    def split(self, counts: Sequence[int]) -> "list[Spectra]":
        parts = (np.split(array, np.cumsum(counts)[:-1]) for array in (self.level, self.background, self.merit))
        return [Spectra(level, background, merit, self.bin_hz) for level, background, merit in zip(*parts, strict=True)]

    def mean_power(self, index: np.ndarray) -> np.ndarray:
        """Of some of the spectra over their frames, (..., bins), at any scale."""
        level = self.level[index]
        return np.exp(level - level.max(axis=(-2, -1), keepdims=True)).mean(axis=-2)


class Sensor(ABC):
    """One kind of instrument. An instance holds no state."""

    name: str  # as the `sensor` column has it
    kind: str  # as recordings, bundles and the `kind` column name it
    default_integrate_s: float
    dwells: bool  # an object stays in a cell for many windows, so that its scores form a patch
    measures_doppler: bool  # so its scores depend on the pulse rate and the carrier
    longest_fade_looks: int  # for which an object may give no plot, and still be one contact
    measures_peaks = False  # it places an echo more finely than a cell
    resolves_echoes = False  # a cell is a few resolutions long, so an echo fills many and one window can prove it
    turns = False  # its antenna goes round: windows are sectors, and plots and contacts lie in a plane
    window_work = 1.0  # that scoring a window takes, over a radar's
    deciding_share = 0.1  # of the work of scoring, that new thresholds take
    longest_days: float = math.inf  # of a recording

    def integration_s(self, asked: float | None) -> float:
        return self.default_integrate_s if asked is None else asked

    def decision_s(self, windows: Windows, integrate_s: float, scanned: int) -> float:
        """How much data each decision rests on, where so many windows of a cell are `scanned`."""
        return windows.span_s(min(windows.within(integrate_s), scanned))

    @abstractmethod
    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        """The recording with the cells that a model scores. Refuses one that only looks like this sensor's."""

    def as_reference(self, recording: Recording) -> Recording:
        """A prepared recording, as it is scored to be a reference."""
        return recording

    def reference_arrays(self, recording: Recording) -> ReferenceArrays:
        return {}

    def against(self, recording: Recording, reference: str, arrays: ReferenceArrays) -> Recording:
        """A prepared recording, as it is scored beside the reference of this name. Refuses one that is unlike it."""
        return recording

    @abstractmethod
    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        """The windows of a model, in this recording's pulses."""

    @abstractmethod
    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        """The cells and windows that are read at once, where `cells` are scanned."""

    @abstractmethod
    def block_windows(self, windows: Windows) -> int:
        """For how many windows the clutter can be taken as steady. Thresholds are set afresh after each such block."""

    @abstractmethod
    def look_windows(self, windows: Windows) -> int:
        """How many consecutive windows make a look, in which an object gives one plot."""

    @abstractmethod
    def duration_text(self, windows: Windows, count: int, times: int = 1) -> str:
        """How long `count` consecutive windows last, `times` over, in a user's terms."""

    def survey_spans(self, recording: Recording, pulses: slice) -> list[tuple[int, int]]:
        """The first pulse and the stop of each block that must be surveyed before `pulses` can be read."""
        return []

    @abstractmethod
    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        """A recording from which the slab's tiles are cheap to read, and the cells and windows of a tile."""

    @abstractmethod
    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        """The corrected samples of `area`. `cells` are the area's cells with the neighbours that a detector wants.

        The last `ahead` windows belong to the next slab, which counts their repairs. A sensor may correct on the
        torch `device`, and leave the samples there; with "cpu" they are always a NumPy array.
        """

    @abstractmethod
    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        """A tile from its samples, the recording's pulse rate and carrier, and the model's records."""

    @abstractmethod
    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        """One measurement for each echo, from the scanned windows `span`. The first `excerpts` get an excerpt."""

    def spectra(
        self,
        recording: Recording,
        survey: Survey,
        pols: Sequence[Polarisation],
        scanned: slice,
        cells: np.ndarray,
        pulses: np.ndarray,
    ) -> Spectra | None:
        """Of the look about each of `pulses`, in its one of `cells`. None if the sensor measures no Doppler."""
        return None

    def edges(self, recording: Recording, pol: Polarisation) -> bytes | None:
        """The first pulse and the last in some cells, as float16 I and Q, if they tell which file comes next."""
        return None

    @abstractmethod
    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The shape and the `from_array` options of up to `count` windows, on which a dry run times a model."""

    def summary(self, recording: Recording, scanned: Sequence[Area]) -> "Summary":
        """The columns of a recording's row that only this sensor fills. `scanned` has an area for each channel."""
        return {"sonar": None}

    def header(self, recording: Recording) -> dict[str, Any]:
        """What `clutter info` adds for this sensor."""
        return {}


def cells_read(recording: Recording, area: Area, neighbour_cells: int) -> slice:
    """The area's cells, with as many of their neighbours as the recording has."""
    return slice(max(area.cells.start - neighbour_cells, 0), min(area.cells.stop + neighbour_cells, recording.cells))
