"""A sonar's echogram in metres and dB or, for a few pings, their level against range."""

import html
import json
import math
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from clutterlib.report.plots import TRUTH, RangeScale, padded, time_axis, time_limits
from clutterlib.report.svg import HALO, UNSCORED, VIRIDIS, Axes, Limits, picture, round_ticks, text
from clutterlib.sensors.sonar.echogram import FEW_PINGS
from clutterlib.storage.schemas import Row, Summary

WIDTH, PLOT_WIDTH = 1320, 1160
HEIGHTS = (480, 320, 240)  # of each channel's, among one, two or more
NOISE_PERCENTILE, TOP_PERCENTILE = 5, 99.95
LEAST_SPAN_DB = 25.0
NEAR_SHARE = 0.1  # of the range. It may hold a transmit pulse or its ringing, so it doesn't set the colours


class Echogram:
    """Of one channel. `level_db` is (rows from the nearest, columns), in the units of the scores' `power_db`."""

    def __init__(self, row: Summary, pol: str | None) -> None:
        self.row = row
        self.pol = pol
        sonar = row["sonar"] or {}
        tops_db = sonar.get("echogram_top_db") or [0]  # release 0.1.0 kept only levels under the loudest
        channel = row["pols"].index(pol)
        shades = np.frombuffer(sonar["echogram"], np.uint8).reshape(len(tops_db), -1, sonar["echogram_pings"])[channel]
        self.floor_db = tops_db[channel] - sonar["echogram_db"]
        self.pings = row["last_window"] + 1 - row["first_window"]
        pings_a_stored_one = math.ceil(self.pings / shades.shape[1])
        columns = min(self.pings, PLOT_WIDTH)
        stored = np.arange(columns) * self.pings // columns // pings_a_stored_one
        self.level_db = self.floor_db + shades[:, stored] / 255 * sonar["echogram_db"]
        self.lacks_pings = pings_a_stored_one > 1
        self.unscored = [stretch for stretch in row["unscored_stretches"] or () if stretch["pol"] == pol]

    def add_detections(self, scores: pa.Table, scale: RangeScale) -> None:
        """Shows the echoes in the pings that were not stored. A gate's peak is at least as high as its power."""
        if not self.lacks_pings:
            return
        found = scores.select(["cell", "time_s", "power_db", "peak_range_m"]).filter(scores["detected"])
        cell, time_s, power_db, peak_range_m = (column.to_numpy() for column in found.columns)
        place = np.interp(peak_range_m, scale.range_m, scale.cells) if scale.range_m else cell
        ping = np.rint(time_s / self.row["hop_s"]).astype(int) - self.row["first_window"]
        rows, columns = self.level_db.shape
        row = np.interp(place, scale.cells, (0, rows)).astype(int).clip(max=rows - 1)
        np.fmax.at(self.level_db, (row, ping * columns // self.pings), power_db)

    def picture(self, scale: RangeScale, *, in_pings: bool) -> Markup:
        """It carries its scales, with which the page's script draws the contacts."""
        height = HEIGHTS[min(len(self.row["pols"]), len(HEIGHTS)) - 1]
        channel = f": {html.escape(self.pol)}" if self.pol else ""
        scales: Row = {"cells": scale.cells, "range_m": scale.range_m, "ping_s": self.row["hop_s"]}
        if self.pings <= FEW_PINGS:
            title = "Level against range"
            axes = Axes(76, 28, PLOT_WIDTH, min(height, 360), scale.cells, self._curve_limits_db(scale))
            scales["levels_db"] = self.level_db.max(axis=1).round().astype(int).tolist()
            parts = [*self._curves(axes, scale)]
        else:
            title = "Echogram"
            axes = Axes(76, 28, PLOT_WIDTH, height, time_limits(self.row), scale.cells[::-1])
            parts = [*self._image(axes, scale), axes.below(*time_axis(axes.x_limits, in_pings=in_pings, most=12))]
        scales["axes"] = [axes.left, axes.top, axes.width, axes.height, axes.x_limits, axes.y_limits]
        attributes = f'class="echogram" data-scales="{html.escape(json.dumps(scales, separators=(",", ":")))}"'
        frame = axes.frame(title + channel)
        return picture(WIDTH, round(axes.height) + 72, title + channel, *parts, frame, attributes=attributes)

    def _image(self, axes: Axes, scale: RangeScale) -> Iterator[str]:
        limits_db = self.colour_limits_db(scale)
        rows = len(self.level_db)
        firsts = np.linspace(0, rows, min(rows, round(axes.height)), endpoint=False).round().astype(int)
        yield axes.image(np.maximum.reduceat(self.level_db, firsts)[::-1], limits_db, VIRIDIS)
        yield from self._veils(axes, is_curve=False)
        yield axes.beside(*scale.axis(round(axes.height / 32)))
        yield from axes.colour_bar(limits_db, VIRIDIS, "Level (dB)")

    def _curves(self, axes: Axes, scale: RangeScale) -> Iterator[str]:
        cells = np.interp(np.arange(len(self.level_db)) + 0.5, (0, len(self.level_db)), scale.cells)
        if self.pings > 1:
            yield axes.lines([zip(cells, ping, strict=True) for ping in self.level_db.T], "#b9d0ea", 0.8)
            yield text(axes.left + axes.width, axes.top - 13, f"{self.pings} pings; the highest is dark", "end")
        yield axes.lines([zip(cells, self.level_db.max(axis=1), strict=True)], TRUTH, 1)
        yield from self._veils(axes, is_curve=True)
        yield axes.below(*scale.axis(16))
        yield axes.beside("Level (dB)", round_ticks(axes.y_limits, 8))

    def _veils(self, axes: Axes, *, is_curve: bool) -> Iterator[str]:
        """Grey over what is unscored, with the name of each reason on its largest stretch."""

        def corners(stretch: Row) -> tuple[float, ...]:
            cells = stretch["first_cell"] - 0.5, stretch["last_cell"] + 0.5
            xs, ys = (cells, axes.y_limits[::-1]) if is_curve else ((stretch["start_s"], stretch["end_s"]), cells)
            return *axes.at(xs[0], ys[0]), *axes.at(xs[1], ys[1])

        def is_in_every_ping(stretch: Row) -> bool:
            return round((stretch["end_s"] - stretch["start_s"]) / self.row["hop_s"]) >= self.pings

        veiled = filter(is_in_every_ping, self.unscored) if is_curve else self.unscored
        by_reason = itemgetter("reason")
        for reason, stretches in groupby(sorted(veiled, key=by_reason), by_reason):
            boxes = [corners(stretch) for stretch in stretches]
            path = "".join("M{0:.1f},{1:.1f}H{2:.1f}V{3:.1f}H{0:.1f}z".format(*box) for box in boxes)
            yield f'<path d="{path}" class="unscored" fill="{UNSCORED}" opacity="{0.5 if is_curve else 0.8}"/>'
            largest = max(boxes, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))
            yield _label(axes, largest, f"unscored: {reason}")

    def _scored_db(self, scale: RangeScale) -> np.ndarray:
        """`level_db`, with NaN where a pixel is silent or touches what is unscored."""
        rows, columns = self.level_db.shape
        times_s = time_limits(self.row)
        scored_db = np.where(self.level_db > self.floor_db, self.level_db, np.nan)
        for stretch in self.unscored:
            near, far = np.interp((stretch["first_cell"] - 0.5, stretch["last_cell"] + 0.5), scale.cells, (0, rows))
            start, end = np.interp((stretch["start_s"], stretch["end_s"]), times_s, (0, columns)).round(6)
            scored_db[int(near) : math.ceil(far), int(start) : math.ceil(end)] = np.nan
        return scored_db if np.isfinite(scored_db).any() else self.level_db

    def colour_limits_db(self, scale: RangeScale) -> Limits:
        scored_db = self._scored_db(scale)
        beyond_db = scored_db[int(NEAR_SHARE * len(scored_db)) :]
        low = float(np.nanpercentile(scored_db, NOISE_PERCENTILE))
        high = float(np.nanpercentile(beyond_db if np.isfinite(beyond_db).any() else scored_db, TOP_PERCENTILE))
        return low, max(high, low + LEAST_SPAN_DB)

    def _curve_limits_db(self, scale: RangeScale) -> Limits:
        scored_db = self._scored_db(scale)
        low = float(np.nanpercentile(scored_db, 1))
        high = max(float(np.nanmax(scored_db)), low + LEAST_SPAN_DB)
        return padded(low, high)[0], padded(low, high, 0.15)[1]  # with room for a contact's number


def _label(axes: Axes, box: tuple[float, ...], words: str) -> str:
    """Within the axes, and along the box (left, top, right, bottom) if that is narrow and tall."""
    left, top, right, bottom = box
    length = 6.5 * len(words)
    is_upright = right - left < min(length, bottom - top)
    reach_x, reach_y = (9, length / 2) if is_upright else (length / 2, 9)
    x = float(np.clip((left + right) / 2, axes.left + reach_x, axes.left + axes.width - reach_x))
    y = float(np.clip((top + bottom) / 2, axes.top + reach_y, axes.top + axes.height - reach_y))
    return text(x, y, words, style=HALO + f' transform="rotate(-90 {x:.1f} {y:.1f})"' * is_upright)
