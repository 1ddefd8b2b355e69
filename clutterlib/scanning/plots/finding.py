"""The plots stage: it gathers one block of time, in all its cells and channels, and finds its plots."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import ndimage

from clutterlib.scanning.events.carrier_doubt import SEA_CELLS, reaches_high_doppler
from clutterlib.scanning.evidence import Evidence
from clutterlib.scanning.plots.lines import Lines
from clutterlib.scanning.plots.looks import Looks, clutter_power_db, fused, look_edges, looks_of
from clutterlib.scanning.plots.peaks import Peaks
from clutterlib.scanning.score import Scores
from clutterlib.scanning.thresholds.cfar import Decisions
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.sensors.area import Channel
from clutterlib.storage.schemas import PLOTS, Summary
from clutterlib.tracking.beam import LEAST_STRENGTH

# Doppler costs a second reading of the samples, so it is measured only where an object may be:
BOLD_EXCESS = 6.0  # at a high peak,
LASTING_EXCESS = 1.0  # or where the mean excess is high
LASTING_LOOKS = 15  # over this long.
# So many looks are read at once. Few cells are read for long, as each reading has a fixed cost.
CELL_LOOKS_AT_ONCE = 2**11
LOOKS_AT_ONCE = (4, 32)


@dataclass
class PlotFinder:
    """Takes a recording's blocks in the order of time, and hands the plots of each time to `on_plots`."""

    scores: Scores
    model: Pool
    evidence: Evidence
    assumes_carrier: bool
    on_plots: Callable[[pa.Table], object]

    def __post_init__(self) -> None:
        self._bands = defaultdict[Channel, list[Looks]](list)
        self._windows = range(0)
        self._plots = self._looks = 0

    def push(self, decisions: Decisions) -> None:
        if decisions.area.windows != self._windows:
            self._find()
            self._windows = decisions.area.windows
        self._bands[decisions.area.channel].append(looks_of(decisions, self.scores.extent, self.model))

    def close(self) -> Summary:
        """What linking needs of the recording's row."""
        self._find()
        extent = self.scores.extent
        range_m = self.scores.range_m[extent.cells.start : extent.cells.stop]
        known = np.flatnonzero(np.isfinite(range_m))
        cell_m = float(np.median(np.diff(range_m[known]) / np.diff(known))) if len(known) > 1 else None
        azimuth_deg = self.evidence.azimuth_deg(np.array([(extent.pulses.start + extent.pulses.stop) // 2]))[0]
        return {
            "plots": self._plots,
            "looks": self._looks,
            "first_range_m": float(range_m[known[0]] - known[0] * (cell_m or 0)) if len(known) else None,
            "cell_m": cell_m or None,
            "azimuth_deg": None if np.isnan(azimuth_deg) else float(azimuth_deg),
            "edges": self.evidence.edges(),
        }

    def _find(self) -> None:
        if not self._bands:
            return
        extent = self.scores.extent
        looks = fused([Looks(*map(np.concatenate, zip(*bands, strict=True))) for bands in self._bands.values()])
        self._bands.clear()
        self._looks += int(np.isfinite(looks.excess).sum())
        edges = self._windows.start + look_edges(len(self._windows), extent)
        pulses = extent.windows.pulses_of(edges[:-1], edges[1:])
        middles = (pulses.start + pulses.stop) / 2
        excess = np.fmax(looks.excess, 0)
        lasting = ndimage.uniform_filter1d(ndimage.maximum_filter1d(excess, 3, axis=0).clip(0, 3), LASTING_LOOKS)
        may_be_object = ndimage.maximum_filter1d(excess, 3, axis=0) > BOLD_EXCESS
        may_be_object |= lasting > LASTING_EXCESS
        floor_db = clutter_power_db(looks)
        step = int(np.clip(CELL_LOOKS_AT_ONCE // len(excess), *LOOKS_AT_ONCE))
        step = step if extent.sensor.measures_doppler else len(middles)
        found = [
            self._plots_in(Looks(*(array[:, own] for array in looks)), middles[own], may_be_object[:, own], floor_db)
            for own in (slice(first, first + step) for first in range(0, len(middles), step))
            if excess[:, own].any()
        ]
        if found:
            columns = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
            self._plots += len(columns["cell"])
            self.on_plots(self._table(columns))

    def _plots_in(
        self, looks: Looks, middles: np.ndarray, may_be_object: np.ndarray, floor_db: np.ndarray
    ) -> dict[str, np.ndarray]:
        """`middles` are the pulses at the middle of each look. Cells count from the first that was scanned."""
        # Where no cell holds clutter alone, the weakest one stands in for it, but gives no SCR.
        over_db = looks.power_db - np.nan_to_num(floor_db, nan=np.nanmin(looks.power_db))[:, None]
        peaks = Peaks(looks.excess, over_db)
        measured = np.flatnonzero(may_be_object[peaks.cell, peaks.look])
        first_cell = self.scores.extent.cells.start
        spectra = len(measured) and self.evidence.spectra(
            first_cell + peaks.cell[measured], middles[peaks.look[measured]]
        )
        lines = Lines(spectra) if spectra else None
        bodies = peaks.bodies(measured, lines)
        place = peaks.cell[bodies.peak], peaks.look[bodies.peak]
        ratio = 10 ** ((looks.power_db[place] - floor_db[place[0]]) / 10) - 1
        doppler_hz, spread_hz = np.full((2, len(bodies.peak)), np.nan)
        spectrum = np.full(len(bodies.peak), None)
        is_wide = bodies.far_skirt - bodies.near_skirt + 1 >= SEA_CELLS
        may_be_sea = self.assumes_carrier & (looks.by_model[place] | is_wide)
        if lines:
            _, own, line = np.intersect1d(bodies.peak, measured, assume_unique=True, return_indices=True)
            doppler_hz[own], spread_hz[own] = lines.doppler_hz(line)
            spectrum[own] = [picture.tobytes() for picture in lines.pictures(line, doppler_hz[own])]
            # A faint object adds nothing that shows to its cell's power, but its line does show.
            line_db = lines.level_db(line, lines.bins[line]) - floor_db[place[0][own]]
            ratio[own] = np.maximum(ratio[own], 10 ** (line_db / 10))
            if may_be_sea[own].any():
                may_be_sea[own] &= ~reaches_high_doppler(lines.spectra.hz, lines.spectra.mean_power(line))
        return {
            "pulse": middles[place[1]],
            "cell": bodies.cell,
            "width_cells": bodies.width,
            "near_skirt_cell": bodies.near_skirt,
            "far_skirt_cell": bodies.far_skirt,
            "doppler_hz": doppler_hz,
            "doppler_spread_hz": spread_hz,
            "score": looks.score[place],
            "strength": LEAST_STRENGTH + bodies.excess,
            "scr_db": 10 * np.log10(np.where(ratio > 0, ratio, np.nan)),
            "may_be_sea": may_be_sea,
            "spectrum": spectrum,
        }

    def _table(self, columns: dict[str, Any]) -> pa.Table:
        extent = self.scores.extent
        for name in ("cell", "near_skirt_cell", "far_skirt_cell"):
            columns[name] = columns[name] + extent.cells.start
        pulses, look = np.unique(columns["pulse"], return_inverse=True)
        known = np.flatnonzero(np.isfinite(self.scores.range_m))
        columns |= {
            "time_s": columns["pulse"] / extent.windows.prf,
            "range_m": np.interp(columns["cell"], known, self.scores.range_m[known]) if len(known) else look * np.nan,
            "azimuth_deg": self.evidence.azimuth_deg(pulses.astype(int))[look],
            "recording": np.full(len(look), self.scores.name, object),
        }
        arrays = [pa.array(columns[field.name], from_pandas=True).cast(field.type, safe=False) for field in PLOTS]
        return pa.table(arrays, schema=PLOTS)
