"""The plots stage for sweeps. A plot is a window's peak that is rare in its own sweep, or a solid echo.

The score of several sweeps is not used, as the linker gathers that evidence itself.
"""

import numpy as np

from clutterlib.detectors.sweep_net import JUDGED_RARITY
from clutterlib.scanning.plots.finding import PlotFinder
from clutterlib.scanning.plots.measuring import Columns
from clutterlib.scanning.thresholds.cfar import Decisions, ScoreBlock
from clutterlib.scanning.thresholds.zones import ZonePool
from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.sweeps.grid import MARGIN, WINDOW_PIXELS, middle_pixel
from clutterlib.sensors.sweeps.relief import Relief, relief_of
from clutterlib.sensors.sweeps.sensor import turns_of
from clutterlib.sensors.sweeps.solid import UNCOVERED, solids_in
from clutterlib.sensors.sweeps.turns import Turns
from clutterlib.storage.schemas import PLOTS, Summary, table_of
from clutterlib.tracking.plane.plots import plot_share

BLOB_STRENGTH, SOLID_STRENGTH = 4.0, 6.0  # that a solid echo has beside its size's, if video is thresholded and if not


class SweepFinder(PlotFinder):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._pushed = list[np.ndarray]()  # by band: (5, gates, windows)

    def push(self, decisions: Decisions, around: ScoreBlock | None = None) -> None:
        if decisions.area.windows != self._windows:
            self.find()
            self._windows = decisions.area.windows
        pool = decisions.pools[0]
        assert isinstance(pool, ZonePool)
        assert decisions.peak_range_m is not None
        assert decisions.peak_azimuth_deg is not None
        strength = pool.rarity(decisions.score, decisions.area)
        level = np.where(np.isfinite(decisions.score), 10 ** (decisions.power_db / 20), np.nan)
        self._pushed.append(
            np.stack([decisions.score, strength, decisions.peak_range_m, decisions.peak_azimuth_deg, level])
        )

    def close(self) -> Summary:
        return super().close() | {"azimuth_deg": None}

    def find(self) -> None:
        recording = self.evidence.recording
        if not self._pushed or not recording:
            return
        turns = turns_of(recording)
        layers = np.concatenate(self._pushed, axis=1)
        self._pushed.clear()
        self.looks += int(np.isfinite(layers[0]).sum())
        sweeps = []
        for windows in fixed_blocks(self._windows, turns.grid.sectors):
            own = layers[..., windows.start - self._windows.start :][..., : len(windows)]
            sweeps.append(self._plots_of_turn(turns, windows.start // turns.grid.sectors, own))
        columns = {name: np.concatenate([sweep[name] for sweep in sweeps]) for name in sweeps[0]}
        if count := len(columns["cell"]):
            self._plots += count
            self.on_plots(table_of(columns | {"recording": np.full(count, self.scores.name, object)}, PLOTS))

    def _plots_of_turn(self, turns: Turns, turn: int, layers: np.ndarray) -> Columns:
        """`layers` is (5, gates, sectors)."""
        score, strength, range_m, azimuth, level = layers
        grid = turns.grid
        is_thresholded = grid.thresholded_at is not None
        is_plot = (strength > -np.log(plot_share(len(score) * grid.sectors))) & (not is_thresholded)
        is_plot &= score >= JUDGED_RARITY  # where the video is flat, the best windows are no echoes, and never move
        peaks: Columns = {
            "row": grid.row_of(is_plot.nonzero()[1], azimuth[is_plot]),
            "pixel": (range_m[is_plot] - grid.first_range_m) / grid.pixel_m,
            "rows": np.full(is_plot.sum(), grid.beamwidth_deg / grid.row_deg),
            "pixels": np.full(is_plot.sum(), grid.resolution_m / grid.pixel_m),
            "is_extended": np.zeros(is_plot.sum(), bool),
            "score": score[is_plot],
            "strength": strength[is_plot],
        }
        relief = Relief(np.zeros(score.shape, bool), may_hold_ship=True) if is_thresholded else relief_of(level)
        peaks["is_second_line"] = relief.is_raised[is_plot]
        if relief.may_hold_ship:  # or the turn needn't be read again
            peaks = self._with_solids(peaks, turns, turn, score, relief.is_raised)
        return _placed(peaks, turns, turn)

    def _with_solids(
        self, peaks: Columns, turns: Turns, turn: int, score: np.ndarray, is_raised: np.ndarray
    ) -> Columns:
        """Each solid echo takes the place of the peaks in it."""
        all_raised = np.zeros((turns.grid.gates, turns.grid.sectors), bool)
        all_raised[self.scores.extent.cells.start :][: len(score), : score.shape[1]] = is_raised
        solids = solids_in(turns, turn, all_raised)
        row, pixel = (np.rint(peaks[name]).astype(int) for name in ("row", "pixel"))
        within = solids.cover[row + MARGIN, pixel.clip(0, turns.grid.pixels - 1)]
        is_free = within == UNCOVERED
        best_peak = np.full(len(solids.row) + 1, -np.log(plot_share(len(score) * turns.grid.sectors)))
        np.maximum.at(best_peak, within[~is_free], peaks["strength"][~is_free])
        gate = (solids.pixel + 0.5) // WINDOW_PIXELS - self.scores.extent.cells.start
        sector = (solids.row + 0.5) // WINDOW_PIXELS
        place = np.clip([gate, sector], 0, np.array(score.shape)[:, None] - 1).astype(int)
        own_score = np.where((place == [gate, sector]).all(axis=0), score[*place], np.nan)
        is_thresholded = turns.grid.thresholded_at is not None
        strength = (BLOB_STRENGTH if is_thresholded else SOLID_STRENGTH) + 2 * np.log1p(solids.area * solids.height)
        strength = np.where(solids.area > 0, strength, best_peak[:-1])  # a crest may be as large as a faint hull
        own = solids._asdict() | {"score": own_score, "strength": strength, "is_second_line": is_raised[*place]}
        return {name: np.append(values[is_free], own[name][np.isfinite(own_score)]) for name, values in peaks.items()}


def _placed(peaks: Columns, turns: Turns, turn: int) -> Columns:
    """As the table of plots has them, in the order of time."""
    grid = turns.grid
    peaks = {name: values[np.argsort(peaks["row"], kind="stable")] for name, values in peaks.items()}
    rows = np.arange(grid.rows + 2 * MARGIN) - MARGIN
    time_s, east_m, north_m = (np.interp(peaks["row"], rows, values) for values in turns.whereabouts(turn))
    range_m, azimuth_deg = grid.range_m(peaks["pixel"]), grid.azimuth_deg(peaks["row"])
    return {name: peaks[name] for name in ("score", "strength", "is_extended", "is_second_line")} | {
        "time_s": time_s,
        "sweep": np.full(len(time_s), turn),
        "cell": (peaks["pixel"] - middle_pixel(np.zeros(1))) / WINDOW_PIXELS,
        "width_cells": peaks["pixels"] / WINDOW_PIXELS,
        "width_deg": peaks["rows"] * grid.row_deg,
        "range_m": range_m,
        "azimuth_deg": azimuth_deg,
        "east_m": east_m + range_m * np.sin(np.radians(azimuth_deg)),
        "north_m": north_m + range_m * np.cos(np.radians(azimuth_deg)),
        "may_be_sea": np.zeros(len(time_s), bool),
    }
