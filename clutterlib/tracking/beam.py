"""A staring beam, as the linker needs it: how objects move along it, and its plots as points on a line of cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from clutterlib.sensors.kinds import sensor_in
from clutterlib.sensors.tile import Windows
from clutterlib.tracking.linking import Plots
from clutterlib.tracking.motion import Motion
from clutterlib.units import hz_per_mps

PLOT_SHARE = 0.15  # of the looks at clutter, that are high enough for a plot
LEAST_STRENGTH = -math.log(PLOT_SHARE)
PLOTS_A_CELL = 0.125  # in a look at clutter; high cells side by side make one plot
OBJECT_EXCESS = 3.0  # the mean strength of a faint object's plots over LEAST_STRENGTH; clutter's is 1
USUAL_CELL_M = 7.5  # for a recording that has no range axis
SPEED_MPS = 7.0
SWAY_M = 0.5
DRIFT_MPS = 0.1
CRUISING_MPS2 = 0.04
MANOEUVRING_MPS2 = 0.7
EDGE_CELLS = 1.0
TRAIT_DB = 6.0

# A plot as a chain of recordings holds it.
PLOT = np.dtype(
    [
        ("number", "i8"),  # in the chain
        ("recording", "i4"),  # its index in the chain
        ("plot", "i8"),  # its row in the recording's plots
        ("clock_s", "f8"),  # from the chain's start
        *((name, "f8") for name in ("time_s", "range_m", "azimuth_deg")),
        *((name, "f4") for name in ("cell", "width_cells", "near_skirt_cell", "far_skirt_cell", "score", "strength")),
        *((name, "f4") for name in ("doppler_hz", "doppler_spread_hz", "scr_db")),
        ("may_be_sea", "?"),
        ("is_second_line", "?"),
    ],
    align=True,  # or a search of one field would copy it
)
READ_COLUMNS = list((PLOT.names or ())[4:])


def plots_in(table: pa.Table) -> np.ndarray:
    """A PLOT array of the READ_COLUMNS, in which NaN stands for null."""
    plots = np.zeros(len(table), PLOT)
    for name in READ_COLUMNS:
        plots[name] = table[name].to_numpy()
    return plots


@dataclass(frozen=True)
class Beam:
    look_s: float
    longest_fade: int  # looks
    cells: range  # that were scanned
    cell_m: float | None
    prf: float
    hz_per_mps: float | None  # None for a sensor that measures no Doppler
    knows_carrier: bool
    knows_time: bool  # or else seconds count pings
    is_on_sea: bool  # or else it looks at the seabed
    has_peaks: bool  # a plot's range is finer than its cell

    least_strength: ClassVar = LEAST_STRENGTH
    plots_a_cell: ClassVar = PLOTS_A_CELL

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """From a recording's row."""
        sensor = sensor_in(row)
        windows = Windows.of_columns(row)
        return cls(
            look_s=sensor.look_windows(windows) * windows.hop_s,
            longest_fade=sensor.longest_fade_looks,
            cells=range(row["first_cell"], row["last_cell"] + 1),
            cell_m=row["cell_m"],
            prf=windows.prf,
            hz_per_mps=hz_per_mps(row["carrier_hz"]) if sensor.measures_doppler else None,
            knows_carrier="carrier_hz" not in row["assumed"],
            knows_time=sensor.dwells or "prf_hz" not in row["assumed"],
            is_on_sea=sensor.dwells,
            has_peaks=sensor.measures_peaks,
        )

    @property
    def cells_a_metre(self) -> float:
        """As far as the motion of objects is concerned. A sonar's cells scale with what it looks for."""
        return 1 / (abs(self.cell_m) if self.cell_m and self.is_on_sea else USUAL_CELL_M)

    @property
    def motion(self) -> Motion:
        deviations = np.array([SPEED_MPS, DRIFT_MPS, CRUISING_MPS2, MANOEUVRING_MPS2])  # a look is about a second
        return Motion(1, *(deviations * self.cells_a_metre).tolist())

    def variance(self, plots: np.ndarray) -> np.ndarray:
        """Of each plot's cell. A faint one may be a cell off, and a long one's middle is less sure."""
        faintness = np.exp((LEAST_STRENGTH - plots["strength"]) / 6)
        return (0.25 + 0.15 * faintness) ** 2 + (0.06 * plots["width_cells"]) ** 2 + (SWAY_M * self.cells_a_metre) ** 2

    def seabed_among(self, contacts: list[np.ndarray], looks: float) -> int | None:
        """The index of the contact that is fixed however its range changes. `looks` is how many the scan has."""
        return None

    def body_cells(self, plots: np.ndarray, cells_a_second: np.ndarray) -> tuple[float, float]:
        """How far an object reaches before its place, and behind it. No object is shorter than a cell.

        That is less what the pulse and its own motion add to a plot's width.
        """
        half = max(float(np.median(plots["width_cells"] - np.abs(cells_a_second) * self.look_s)) - 1, 1) / 2
        return half, half

    def is_at_edge(self, plots: np.ndarray) -> np.ndarray:
        """An object beyond the first or last cell shows there, so such a plot may not be where its object is."""
        return (plots["cell"] <= self.cells[0] + EDGE_CELLS) | (plots["cell"] >= self.cells[-1] - EDGE_CELLS)

    def clear_doppler_hz(self, plots: np.ndarray) -> np.ndarray:
        """NaN for a plot with no clear line."""
        return np.where(np.isfinite(plots["doppler_spread_hz"]), plots["doppler_hz"].astype(float), np.nan)

    def points(self, plots: np.ndarray) -> Plots:
        cell = plots["cell"].astype(float)
        excess = plots["strength"].astype(float) - self.least_strength
        boldness = excess * (1 - 1 / OBJECT_EXCESS) - math.log(OBJECT_EXCESS)
        # Doppler aliases, so it is a point on a circle, whose arcs are in m/s.
        circle = self.prf / (self.hz_per_mps or 1) / (2 * np.pi)
        doppler = circle * np.exp(2j * np.pi * self.clear_doppler_hz(plots) / self.prf)
        return Plots(
            number=plots["number"],
            time=plots["clock_s"] / self.look_s,
            position=cell[None],
            variance=self.variance(plots).astype(float),
            radius=plots["width_cells"] / 2.0,
            shadow=np.maximum(cell - plots["near_skirt_cell"], plots["far_skirt_cell"] - cell) + 1,
            evidence=boldness - math.log(self.plots_a_cell),
            boldness=boldness,
            traits=np.array([1.5 * np.log(excess + 2), np.fmax(plots["scr_db"], 0) / TRAIT_DB]),
            signature=doppler,
        )

    def doppler_apart_mps(self, one_hz: np.ndarray, other_hz: np.ndarray) -> np.ndarray:
        return np.abs(wrapped(one_hz - other_hz, self.prf)) / (self.hz_per_mps or 1)


def wrapped(values: Any, period: float) -> Any:
    """The alias of each value that is nearest to zero."""
    return (values + period / 2) % period - period / 2
