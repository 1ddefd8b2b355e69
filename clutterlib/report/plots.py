"""The pictures on a recording's page, and the range-time maps of its scores that they show."""

import html
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from clutterlib.report.svg import (
    GREY,
    HALO,
    INK,
    MAGMA,
    UNSCORED,
    VIRIDIS,
    Axes,
    Limits,
    Ticks,
    picture,
    round_ticks,
    text,
)
from clutterlib.storage.schemas import Row, Summary

MOST_PIXELS = (240, 480)  # cells and windows; a pixel shows the largest value that falls in it
MAP_COLUMNS = ("pol", "cell", "time_s", "range_m", "power_db", "detected", "score_integrated", "threshold")
PICTURE_COLUMNS = (*MAP_COLUMNS, "peak_range_m")  # which only a sonar's scores have

CLEAR, DETECTED, TRUTH = "#ffffff", "#c8372d", "#1565c0"
SCALOGRAM_COLUMNS = 400
SCALOGRAM_DB = (-35.0, 0.0)
ENVELOPE_OVERSAMPLING = 4
MOST_MARKED_TARGETS = 2000
SHOWN_MARKERS = 8  # more would crowd the map, so the rest are hidden until the service's page selects one
MARKER_RADIUS = 8


def _pixels(cell: np.ndarray, window: np.ndarray, full: tuple[int, int]) -> np.ndarray:
    """Where places in a `full` grid of cells × windows fall in a flat image of at most MOST_PIXELS."""
    rows, columns = np.minimum(full, MOST_PIXELS)
    return cell * rows // full[0] * columns + window * columns // full[1]


def peak_image(cell: np.ndarray, window: np.ndarray, values: np.ndarray, full: tuple[int, int]) -> np.ndarray:
    """Thins a `full` grid of cells × windows to MOST_PIXELS without losing a peak; NaN where no value falls."""
    image = np.full(np.minimum(full, MOST_PIXELS), np.nan)
    np.fmax.at(image.ravel(), _pixels(cell, window, full), np.asarray(values, float))
    return image


class RangeScale(NamedTuple):
    """Two places along a sonar's ping, in fractional cells and, if range is known, in metres."""

    cells: Limits
    range_m: Limits | None

    def axis(self, most: int, within: Limits | None = None) -> tuple[str, Ticks]:
        """The name and round ticks of an axis whose values are cells."""
        cells = within or self.cells
        if not self.range_m:
            return "Cell", round_ticks(cells, most, whole=True)
        near_m, far_m = np.interp(cells, self.cells, self.range_m)
        ticks = round_ticks((near_m, far_m), most)
        return "Range (m)", [(float(np.interp(metres, self.range_m, self.cells)), words) for metres, words in ticks]


def time_limits(row: Summary) -> Limits:
    """At the two edges of a map. Each window is drawn a hop wide, at its centre."""
    start_s = row["first_window"] * row["hop_s"] + (row["window_s"] - row["hop_s"]) / 2
    return start_s, start_s + (row["last_window"] + 1 - row["first_window"]) * row["hop_s"]


def time_axis(limits: Limits, *, in_pings: bool, most: int) -> tuple[str, Ticks]:
    """Its name and ticks. A ping's number stands at its middle."""
    if not in_pings:
        return "Time (s)", round_ticks(limits, most)
    numbers = round_ticks((limits[0], limits[1] - 1), most, whole=True)
    return "Ping", [(ping + 0.5, words) for ping, words in numbers]


class Maps:
    """The images of one polarisation's scores, over cells and windows. They are NaN where nothing was scored."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.first = (summary["first_cell"], summary["first_window"])
        self.full = (summary["last_cell"] + 1 - self.first[0], summary["last_window"] + 1 - self.first[1])
        self.power_db, self.detected, self.highest, self.lowest, self.threshold = np.full(
            (5, *np.minimum(self.full, MOST_PIXELS)), np.nan
        )
        self.range_m = np.full(self.full[0], np.nan)

    @property
    def cells(self) -> tuple[float, float]:
        return self.first[0] - 0.5, self.first[0] + self.full[0] - 0.5

    @property
    def times_s(self) -> tuple[float, float]:
        return time_limits(self.summary)

    @property
    def range_ticks(self) -> list[tuple[int, str]]:
        """Up to five evenly spread cells, each with its range in metres."""
        known = np.flatnonzero(np.isfinite(self.range_m))
        shown = np.unique(known[np.linspace(0, len(known) - 1, min(len(known), 5)).round().astype(int)])
        return [(self.first[0] + row, f"{self.range_m[row]:.0f}") for row in shown.tolist()]

    def is_detected(self, cell: int, time_s: float) -> bool:
        """Whether the map shows a detection there."""
        rows, columns = self.detected.shape
        row = (cell - self.first[0]) * rows // self.full[0]
        column = int(np.interp(time_s, self.times_s, (0, columns)))
        return bool(self.detected[row, min(column, columns - 1)] > 0)

    def add(self, scores: pa.Table) -> None:
        cell, time_s, range_m, power_db, detected, integrated, threshold = (
            scores[c].to_numpy() for c in MAP_COLUMNS[1:]
        )
        cell, window = cell.astype(int) - self.first[0], np.rint(time_s / self.summary["hop_s"]).astype(int)
        self.range_m[cell] = range_m
        pixel = _pixels(cell, window - self.first[1], self.full)
        images = (self.power_db, self.detected, self.highest, self.threshold)
        for image, values in zip(images, (power_db, detected, integrated, threshold), strict=True):
            np.fmax.at(image.ravel(), pixel, values.astype(float))
        np.fmin.at(self.lowest.ravel(), pixel, integrated.astype(float))


def by_polarisation(pieces: Iterable[pa.Table]) -> Iterator[tuple[str | None, pa.Table]]:
    for piece in pieces:
        for pol in (pols := piece["pol"].unique().to_pylist()):
            yield pol, piece.filter(pc.equal(piece["pol"], pol)) if pols[1:] else piece


def gather_maps(pieces: Iterable[pa.Table], summary: Summary) -> dict[str | None, Maps]:
    """The maps of each polarisation that has scores."""
    maps = defaultdict[str | None, Maps](lambda: Maps(summary))
    for pol, scores in by_polarisation(pieces):
        maps[pol].add(scores)
    return maps


def range_time(maps: Maps, events: list[Row]) -> Markup:
    """A radar's power beside its detections, and each cell's scores beside its threshold."""
    limits_db = padded(np.nanpercentile(maps.power_db, 1), np.nanpercentile(maps.power_db, 99.8), share=0)
    height = 250 if maps.full[0] > 2 else 110
    power = Axes(66, 28, 480, height, maps.times_s, maps.cells)
    detections = replace(power, left=640)
    times = time_axis(maps.times_s, in_pings=False, most=7)
    scores = replace(power, left=1138, width=160)
    # The page's script draws the contacts' tracks over a copy of the first image.
    scales = {"times_s": maps.times_s, "cells": maps.cells, "range_ticks": maps.range_ticks}
    return picture(
        1380,
        height + 72,
        "Maps of power and detections, and each cell's scores and threshold",
        power.image(maps.power_db, limits_db, VIRIDIS, f'data-scales="{html.escape(json.dumps(scales))}"'),
        power.frame("Power"),
        power.below(*times),
        power.beside("Cell", round_ticks(maps.cells, 8, whole=True)),
        *power.colour_bar(limits_db, VIRIDIS, "dB"),
        *_detections(detections, maps, events),
        detections.below(*times),
        *_scores_by_cell(scores, maps),
        scores.beside("Range (m)", maps.range_ticks, right=True) if maps.range_ticks else "",
    )


def detections_by_range(maps: Maps, events: list[Row], scale: RangeScale, *, in_pings: bool) -> Markup:
    """A sonar's detections and scores. Range runs downwards, as on its echogram."""
    detections = Axes(76, 28, 900, 250, maps.times_s, maps.cells[::-1])
    scores = replace(detections, left=1006, width=230)
    return picture(
        1320,
        322,
        "Map of detections, and each cell's scores and threshold",
        *_detections(detections, maps, events),
        detections.below(*time_axis(maps.times_s, in_pings=in_pings, most=10)),
        detections.beside(*scale.axis(8, within=maps.cells)),
        *_scores_by_cell(scores, maps),
        scores.beside("Cell", round_ticks(maps.cells, 8, whole=True), right=True),
    )


def scores_by_range(maps: Maps, events: list[Row], scale: RangeScale) -> Markup:
    """For a few pings: the highest score at each range, and the threshold."""
    is_scored = np.isfinite(maps.highest).any(axis=1)
    rows = len(is_scored)
    cells = np.interp(np.arange(rows) + 0.5, (0, rows), maps.cells)[is_scored]
    highest, threshold = (np.nanmax(image[is_scored], axis=1) for image in (maps.highest, maps.threshold))
    low, high = min(highest.min(), 0), max(highest.max(), threshold.max())
    axes = Axes(76, 28, 1160, 200, scale.cells, (padded(low, high)[0], padded(low, high, 0.2)[1]))
    bars = (((cell, low), (cell, score)) for cell, score in zip(cells, highest, strict=True))
    return picture(
        1320,
        272,
        "Scores and threshold against range",
        axes.lines(bars, GREY, min(0.8 * axes.width / rows, 12)),
        axes.lines([zip(cells, threshold, strict=True)], DETECTED, 1.5),
        axes.frame("Scores, and threshold"),
        axes.below(*scale.axis(16)),
        axes.beside("Score", round_ticks(axes.y_limits, 5)),
        *(ring(axes, event["cell"], event["peak_score"], event["rank"]) for event in reversed(events)),
    )


def _detections(axes: Axes, maps: Maps, events: list[Row]) -> Iterator[str]:
    is_downwards = axes.y_limits[0] > axes.y_limits[1]
    yield axes.image(maps.detected[::-1] if is_downwards else maps.detected, (0, 1), f"{CLEAR} {DETECTED}")
    yield axes.frame("Detections")
    yield from _marks(axes, maps, events)


def padded(low: float, high: float, share: float = 0.05) -> Limits:
    margin = share * (high - low) or 0.5 * (high == low)
    return float(low - margin), float(high + margin)


def _marks(axes: Axes, maps: Maps, events: list[Row]) -> Iterator[str]:
    (first, last), (start, end) = maps.cells, maps.times_s
    targets = [
        ((label["start_s"], label["cell"]), (label["end_s"], label["cell"]))
        for label in maps.summary["truth"] or ()
        if label["label"] == "target"
        and first < label["cell"] < last
        and label["start_s"] < end
        and label["end_s"] > start
    ]
    yield axes.lines(targets[:MOST_MARKED_TARGETS], TRUTH, 1.5)
    yield from (_marker(axes, maps, event) for event in reversed(events))
    keys = [("detected", DETECTED, 10), *[("true target", TRUTH, 2)] * bool(targets)]
    keys += [("unscored", UNSCORED, 10)] * bool(np.isnan(maps.power_db).any())
    for index, (words, colour, thickness) in enumerate(keys):
        x, y = axes.left + axes.width - 105 * (len(keys) - index), axes.top - 13
        yield f'<path d="M{x},{y}h20" stroke="{colour}" stroke-width="{thickness}"/>{text(x + 26, y, words, "start")}'


def _marker(axes: Axes, maps: Maps, event: Row) -> str:
    """At the event's middle."""
    middle_s = (event["start_s"] + event["end_s"]) / 2
    # Halfway through its trail, a boat may be far from the cell where it shows best.
    detected = [cell for cell in range(event["first_cell"], event["last_cell"] + 1) if maps.is_detected(cell, middle_s)]
    nearest = min(detected or [event["cell"]], key=lambda cell: abs(cell - event["cell"]))
    return ring(axes, middle_s, nearest, event["rank"])


def ring(axes: Axes, across: float, up: float, rank: int) -> str:
    """A ring, which leaves a brief event in sight, and its rank above or below."""
    x, y = axes.at(across, up)
    offset = 2 * MARKER_RADIUS
    label_y = y - offset if y - offset > axes.top + MARKER_RADIUS else y + offset
    circle = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{MARKER_RADIUS}" fill="none" stroke="{INK}" stroke-width="2"/>'
    label = text(x, label_y, str(rank), style=f'font-weight="600" {HALO}')
    visibility = "visible" if rank <= SHOWN_MARKERS else "hidden"
    return f'<g class="marker" data-rank="{rank}" visibility="{visibility}">{circle}{label}</g>'


def _scores_by_cell(place: Axes, maps: Maps) -> Iterator[str]:
    live = np.isfinite(maps.highest).any(axis=1)
    step = maps.full[0] / len(maps.highest)
    cells = (maps.cells[0] + (np.arange(len(live)) + 0.5) * step)[live]
    lowest, highest = np.nanmin(maps.lowest[live], axis=1), np.nanmax(maps.highest[live], axis=1)
    threshold = np.nanmedian(maps.threshold[live], axis=1)
    axes = replace(place, x_limits=padded(min(lowest.min(), threshold.min()), max(highest.max(), threshold.max())))
    reach = max(min(0.4 * step, 6 * maps.full[0] / axes.height), maps.full[0] / axes.height / 2)
    ranges = (((low, cell), (high, cell)) for cell, low, high in zip(cells, lowest, highest, strict=True))
    marks = (((level, cell - reach), (level, cell + reach)) for cell, level in zip(cells, threshold, strict=True))
    yield axes.lines(ranges, GREY, min(axes.height / len(live), 2)) + axes.lines(marks, DETECTED, 2.5)
    yield axes.frame("Scores, and threshold") + axes.below("Integrated score", round_ticks(axes.x_limits, 4))


@lru_cache(maxsize=2)
def _transform(pulses: int, prf: float, carrier: float) -> tuple[Any, np.ndarray]:
    """The CWT, and the Doppler of its rows in Hz."""
    from clutterlib.features.cwt import Cwt, velocity_bank  # it loads torch, which the rest of a report does without

    bank = velocity_bank(carrier)
    return Cwt(bank, samples=pulses, sample_rate=prf, columns=SCALOGRAM_COLUMNS), bank.centres_hz


def _iq_of(excerpt: Row) -> np.ndarray:
    return np.array(excerpt["i"]) + 1j * np.array(excerpt["q"])


def spectrum_and_envelope(excerpt: Row, lowest_hz: float | None, duration_s: float, range_m: Limits | None) -> Markup:
    """The picture of a sonar's event. `range_m` is at the excerpt's ends. Without `lowest_hz` it has no spectrum."""
    iq = _iq_of(excerpt)
    spectrum = np.fft.fft(iq)
    envelope = np.abs(iq if lowest_hz is None else np.fft.ifft(spectrum, ENVELOPE_OVERSAMPLING * len(iq)))
    start, stop = range_m or (0, 1e3 * duration_s)
    places = np.linspace(start, stop, len(envelope), endpoint=False)
    place_label = "Range (m)" if range_m else "Time in the excerpt (ms)"
    parts = _curve(10, places, _under_peak_db(envelope), (-40, 2), place_label, "Envelope (dB)")
    if lowest_hz is None:
        return picture(650, 194, f"Envelope of event {excerpt['rank']}", *parts)
    khz = (lowest_hz + np.arange(len(spectrum)) / duration_s) / 1e3
    parts += _curve(
        204, khz[khz >= 0], _under_peak_db(np.abs(spectrum))[khz >= 0], (-40, 2), "Frequency (kHz)", "Spectrum (dB)"
    )
    return picture(650, 388, f"Spectrum and envelope of event {excerpt['rank']}", *parts)


def amplitude_over_time(excerpt: Row, prf: float) -> Markup:
    """The picture of an event of a radar without phase: the mean amplitude in each of its columns."""
    amplitude = np.abs(_iq_of(excerpt))
    starts = np.arange(0, len(amplitude), len(amplitude) // 560 + 1)
    level_db = _under_peak_db(np.add.reduceat(amplitude, starts) / np.diff(starts, append=len(amplitude)))
    parts = _curve(10, excerpt["start_s"] + starts / prf, level_db, (-30, 2), "Time (s)", "Amplitude (dB)")
    return picture(650, 194, f"Amplitude of event {excerpt['rank']}", *parts)


def _under_peak_db(amplitude: np.ndarray) -> np.ndarray:
    return 20 * np.log10(amplitude / (amplitude.max() or 1) + 1e-6)


def _curve(top: int, x: np.ndarray, y: np.ndarray, y_limits: Limits, x_label: str, y_label: str) -> list[str]:
    axes = Axes(70, top, 560, 140, (x[0], x[-1]), y_limits)
    return [
        axes.lines([zip(x, y, strict=True)], TRUTH, 1),
        axes.frame(),
        axes.below(x_label, round_ticks(axes.x_limits, 8)),
        axes.beside(y_label, round_ticks(y_limits, 4)),
    ]


def scalogram_and_track(excerpt: Row, prf: float, carrier: float) -> Markup:
    """The picture of a radar's event. The scalogram has the rows of the `velocity` features."""
    import torch

    iq = _iq_of(excerpt)
    transform, centres_hz = _transform(len(iq), prf, carrier)
    scaled = torch.from_numpy((iq / max(iq.std(), 1e-300)).astype(np.complex64))
    level_db = 20 * np.log10(transform(scaled).abs().numpy() + 1e-6)
    span = (excerpt["start_s"], excerpt["start_s"] + len(iq) / prf)
    rows = len(level_db)
    middle, reach = float(np.mean(excerpt["track_hz"])), max(float(np.ptp(excerpt["track_hz"])), 15)
    top = Axes(70, 10, 500, 230, span, (-0.5, rows - 0.5))
    bottom = Axes(70, 254, 500, 90, span, (middle - reach, middle + reach))
    ticks = [(row, f"{round(centres_hz[row])}".replace("-", "−")) for row in np.linspace(0, rows - 1, 7).astype(int)]
    return picture(
        650,
        388,
        f"Scalogram and Doppler track of event {excerpt['rank']}",
        top.image(level_db - np.percentile(level_db, 99.8), SCALOGRAM_DB, MAGMA),
        top.frame(),
        top.beside("Doppler (Hz)", ticks),
        *top.colour_bar(SCALOGRAM_DB, MAGMA, "dB"),
        bottom.lines([zip(excerpt["track_s"], excerpt["track_hz"], strict=True)], DETECTED, 2),
        bottom.frame(),
        bottom.below("Time (s)", round_ticks(span, 8)),
        bottom.beside("Track (Hz)", round_ticks(bottom.y_limits, 6)),
    )
