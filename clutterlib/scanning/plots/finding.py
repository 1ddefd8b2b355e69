"""The plots stage: it gathers one block of time, in all its cells and channels, and finds its plots."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import ndimage

from clutterlib.scanning.evidence import Evidence
from clutterlib.scanning.plots.looks import Looks, against_own_sea, clutter_power_db, fused, look_edges, looks_of
from clutterlib.scanning.plots.measuring import Attention, Columns, plots_of
from clutterlib.scanning.score import Scores
from clutterlib.scanning.thresholds.cfar import REFERENCE, Decisions, ScoreBlock
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.sensors.area import Channel
from clutterlib.sensors.interface import Spectra
from clutterlib.storage.schemas import PLOTS, Summary, table_of

# Doppler costs a second reading of the samples, so it is measured only where an object may be:
BOLD_EXCESS = 6.0  # at a high peak,
LASTING_EXCESS = 1.0  # or where the mean excess is high
LASTING_LOOKS = 15  # over this long.
MOST_BOLD_CELLS = 5  # that one small object fills
# So many looks are read at once. Few cells are read for long, as each reading has a fixed cost.
CELL_LOOKS_AT_ONCE = 2**11
LOOKS_AT_ONCE = (4, 32)


def _attention(excess: np.ndarray) -> Attention:
    """`excess` is (cells, looks), and 0 where it is low."""
    nearby = ndimage.maximum_filter1d(excess, 3, axis=0)
    is_lasting = ndimage.uniform_filter1d(nearby.clip(0, 3), LASTING_LOOKS) > LASTING_EXCESS
    is_bold = excess > BOLD_EXCESS
    runs, count = ndimage.label(is_bold, [[0, 1, 0]] * 3)
    widths = np.bincount(runs.ravel())
    one_object_cells = min(np.median(widths[1:]) + 1, MOST_BOLD_CELLS) if count else 0
    return Attention((nearby > BOLD_EXCESS) | is_lasting, is_bold, is_bold & (widths > one_object_cells)[runs])


@dataclass
class PlotFinder:
    """Takes a recording's blocks in the order of time, and hands the plots of each time to `on_plots`."""

    scores: Scores
    model: Pool
    evidence: Evidence
    summary: Summary  # the recording's row so far
    on_plots: Callable[[pa.Table], object]
    memory_looks: int = 0  # that are kept from one block to judge the next, where blocks are short

    def __post_init__(self) -> None:
        self._bands = defaultdict[Channel, list[Looks]](list)
        self._windows = range(0)
        self._earlier: Looks | None = None
        self._plots = self.looks = 0
        self._has_reference = False
        self.assumes_carrier = "carrier_hz" in self.summary["assumed"] and self.scores.extent.sensor.measures_doppler

    def push(self, decisions: Decisions, around: ScoreBlock | None = None) -> None:
        """A short block needs the scores `around` it, so that each look's evidence is centred on it."""
        if decisions.area.windows != self._windows:
            self.find()
            self._windows = decisions.area.windows
        self._has_reference |= bool((decisions.source[np.isfinite(decisions.score)] == REFERENCE).any())
        self._bands[decisions.area.channel].append(self._looks_of(decisions, around))

    def _looks_of(self, decisions: Decisions, around: ScoreBlock | None) -> Looks:
        return looks_of(decisions, self.scores.extent, self.model, around)

    def close(self) -> Summary:
        """What linking needs of the recording's row."""
        self.find()
        extent = self.scores.extent
        azimuth_deg = self.evidence.azimuth_deg(np.array([(extent.pulses.start + extent.pulses.stop) // 2]))[0]
        return self.range_columns() | {
            "plots": self._plots,
            "looks": self.looks,
            "azimuth_deg": None if np.isnan(azimuth_deg) else float(azimuth_deg),
            "edges": self.evidence.edges(),
        }

    def range_columns(self) -> Summary:
        extent = self.scores.extent
        range_m = self.scores.range_m[extent.cells.start : extent.cells.stop]
        known = np.flatnonzero(np.isfinite(range_m))
        cell_m = float(np.median(np.diff(range_m[known]) / np.diff(known))) if len(known) > 1 else None
        first_range_m = float(range_m[known[0]] - extent.cells[known[0]] * (cell_m or 0)) if len(known) else None
        return {"first_range_m": first_range_m, "cell_m": cell_m or None}

    def find(self) -> None:
        """Hands over the plots of the blocks that have been pushed."""
        if not self._bands:
            return
        extent = self.scores.extent
        channels = [Looks(*map(np.concatenate, zip(*bands, strict=True))) for bands in self._bands.values()]
        self._bands.clear()
        self.looks += int(np.any([np.isfinite(looks.excess) for looks in channels], axis=0).sum())
        edges = self._windows.start + look_edges(len(self._windows), extent)
        pulses = extent.windows.pulses_of(edges[:-1], edges[1:])
        middles = (pulses.start + pulses.stop) / 2
        if found := self._plots_in(channels, middles):
            columns = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
            self._plots += len(columns["cell"])
            self.on_plots(self._table(columns).take(np.lexsort((columns["cell"], columns["pulse"]))))

    def _plots_in(self, channels: list[Looks], middles: np.ndarray) -> list[Columns]:
        """`middles` has the pulse at the middle of each look, which each plot gets as its `pulse`."""
        looks = fused(channels)
        if self._earlier:
            looks = Looks(*map(np.hstack, zip(self._earlier, looks, strict=True)))
        if self.memory_looks:
            self._earlier = Looks(*(array[:, -self.memory_looks :] for array in looks))
        looks = against_own_sea(looks) if self._has_reference else looks
        attention = Attention(*(mask[:, -len(middles) :] for mask in _attention(np.fmax(looks.excess, 0))))
        floor_db = clutter_power_db(looks)
        looks = Looks(*(array[:, -len(middles) :] for array in looks))
        excess = np.fmax(looks.excess, 0)
        step = int(np.clip(CELL_LOOKS_AT_ONCE // len(excess), *LOOKS_AT_ONCE))
        step = step if self.scores.extent.sensor.measures_doppler else len(middles)
        found = list[Columns]()
        for first in range(0, len(middles), step):
            own = slice(first, first + step)
            if excess[:, own].any():
                some = Looks(*(array[:, own] for array in looks))
                spectra_at = partial(self._spectra, middles[own])
                parts = plots_of(
                    some, Attention(*(mask[:, own] for mask in attention)), floor_db, spectra_at, self.assumes_carrier
                )
                found += [part | {"pulse": middles[own][part["look"]]} for part in parts]
        return found

    def _spectra(self, middles: np.ndarray, cells: np.ndarray, looks: np.ndarray) -> Spectra | None:
        return self.evidence.spectra(self.scores.extent.cells.start + cells, middles[looks])

    def _table(self, columns: Columns) -> pa.Table:
        """`columns` also has the `pulse` at the middle of each plot's look."""
        extent = self.scores.extent
        for name in ("cell", "near_skirt_cell", "far_skirt_cell"):
            columns[name] = columns[name] + extent.cells.start
        pulses, look = np.unique(columns["pulse"], return_inverse=True)
        known = np.flatnonzero(np.isfinite(self.scores.range_m))
        cell_range_m = np.interp(columns["cell"], known, self.scores.range_m[known]) if len(known) else np.nan
        columns |= {
            "time_s": columns["pulse"] / extent.windows.prf,
            "range_m": np.where(np.isnan(columns["peak_range_m"]), cell_range_m, columns["peak_range_m"]),
            "azimuth_deg": self.evidence.azimuth_deg(pulses.astype(int))[look],
            "recording": np.full(len(look), self.scores.name, object),
        }
        return table_of(columns, PLOTS)
