"""The range-time map of a recording or a result."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from clutterlib.api.plotting.axes import (
    axes_or_new,
    draw_image,
    edges_of,
    label_axes,
    refuse_sweeps,
    set_title,
    time_label,
)
from clutterlib.api.plotting.levels import LevelMap, echogram, radar_power
from clutterlib.api.recording import Recording
from clutterlib.api.recording_parts import delays_of_cells_s
from clutterlib.api.result import Result, scan_of
from clutterlib.api.selected_scan import QUANTITIES, Grid, SelectedScan
from clutterlib.errors import UsageError
from clutterlib.report.plots import MOST_PIXELS, peak_image
from clutterlib.sensors.area import channel_named
from clutterlib.storage.scan_folder import SCORES
from clutterlib.storage.schemas import CONVINCING

DETECTED = "#ff3b30"
MOST_NUMBERED = 20
LATEST_NUMBER = 0.96  # of the map's width, so that a contact's number stays inside it
_MAPPED = ("power_db", "score", "score_integrated", "threshold")


def plot_range_time(
    data: Recording | Result,
    *,
    pol: str | None = None,
    quantity: str = "power_db",
    detections: bool = True,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draws the echo's power over range and time. For a sonar that is an echogram, with range downwards.

    On a result it marks the detections, and numbers the contacts that are not doubtful. A long recording is read at
    evenly spread times, but no detection is left out. Select a part to see more detail.

    Args:
        data: A recording, or the result of one.
        pol: The polarisation or channel. By default, the first.
        quantity: For a result: `power_db`, `score`, `score_integrated` or `threshold`.
        detections: Mark a result's detections and contacts.
        colorbar: Add one.
        ax: The axes to draw on. By default, those of a new figure.
        **style: For Matplotlib's `pcolormesh`, such as `cmap`, `vmin` and `vmax`.

    Returns:
        The axes.

    Example:
        >>> clutterlib.plot_range_time(result.sel(time=slice(0, 30)), quantity="score")
    """
    if quantity not in (choices := _MAPPED[: 1 if isinstance(data, Recording) else None]):
        raise UsageError(
            f"quantity={quantity!r}: a {type(data).__name__} has no such map. Give {' or '.join(choices)}."
        )
    if isinstance(data, Recording):
        refuse_sweeps(data.name, data.kind, "map of range and time")
        recording = data.sel(pol=pol)
        pol = recording.polarisations[0]
        name, kind, unit = recording.name, recording.kind, recording.time_unit
        image = _map_of_samples(recording)
        marks = None
    else:
        scan = scan_of(data)
        refuse_sweeps(scan.title, scan.row()["kind"], "map of range and time")
        scan = scan.with_pols(pol or scan.grid().pols[0])
        grid = scan.grid()
        (pol,) = grid.pols
        name, kind, unit = grid.row["recording"], grid.row["kind"], grid.time_unit
        image, detected = _map_of_scores(scan, grid, quantity)
        image = (quantity == "power_db" and _echogram_beside(scan, grid)) or image
        marks = (detected, _numbered(scan, grid)) if detections else None
    ax = axes_or_new(ax)
    long_name, units = QUANTITIES[quantity]
    label = f"{long_name} ({units})" if units else long_name
    draw_image(ax, image.time_edges, image.range_edges, image.level_db, label if colorbar else None, style)
    if marks:
        _draw_marks(ax, *marks, image.time_edges)
    nearest, farthest = sorted(image.range_edges[[0, -1]])
    label_axes(ax, time_label(unit), image.range_label)
    ax.set_xlim(*image.time_edges[[0, -1]])
    ax.set_ylim((farthest, nearest) if kind == "sonar" else (nearest, farthest))
    set_title(ax, name, pol)
    return ax


def _map_of_samples(recording: Recording) -> LevelMap:
    part = recording.part
    pol = recording.polarisations[0]
    if not recording.sonar:
        return radar_power(part, pol)
    samples = part.columns[pol]
    rate = recording.sonar.of_channel(pol).sample_rate
    return echogram(part.whole, pol, part.pulses, (samples.start / rate, samples.stop / rate))


def _middle_s(grid: Grid) -> float:
    """From a window's start to where it is drawn. A ping is drawn at its own time."""
    return 0.0 if grid.row["kind"] == "sonar" else grid.row["window_s"] / 2


def _map_of_scores(scan: SelectedScan, grid: Grid, quantity: str) -> tuple[LevelMap, np.ndarray]:
    """The highest value in each pixel, and the time and range of the detections as (2, n)."""
    full = len(grid.cells), len(grid.windows)
    image = np.full(np.minimum(full, MOST_PIXELS), np.nan)
    centres = np.array(grid.cells) if grid.range_m is None else grid.range_m
    detected = [np.empty((2, 0))]
    columns = ["cell", "time_s", "detected", "peak_range_m", quantity]
    for piece in filter(len, scan.pieces(SCORES, grid.row["recording"], columns)):
        np.fmax(image, peak_image(*grid.places(piece), piece[quantity].to_numpy(), full), out=image)
        detected.append(_detections_in(piece.filter(piece["detected"]), grid, centres))
    # A pixel begins with the first cell or window that falls in it.
    rows, windows = (
        -(-np.arange(pixels + 1) * count // pixels) for pixels, count in zip(image.shape, full, strict=True)
    )
    time_edges = (grid.windows.start + windows - 0.5) * grid.row["hop_s"] + _middle_s(grid)
    range_edges = edges_of(centres, (grid.range_m is not None and grid.row["cell_m"]) or 1.0)[rows]
    label = "Cell" if grid.range_m is None else "Range (m)"
    return LevelMap(time_edges, range_edges, image, label), np.hstack(detected)


def _detections_in(scores: pa.Table, grid: Grid, centres: np.ndarray) -> np.ndarray:
    """One for each pixel that has any."""
    cell, window = grid.places(scores)
    range_m = centres[cell]
    if grid.range_m is not None and "peak_range_m" in scores.column_names:
        peak_range_m = scores["peak_range_m"].to_numpy()
        range_m = np.where(np.isnan(peak_range_m), range_m, peak_range_m)
    rows, columns = MOST_PIXELS
    pixel = cell * rows // len(grid.cells) * columns + window * columns // len(grid.windows)
    firsts = np.unique(pixel, return_index=True)[1]
    return np.stack([scores["time_s"].to_numpy() + _middle_s(grid), range_m])[:, firsts]


def _echogram_beside(scan: SelectedScan, grid: Grid) -> LevelMap | None:
    """A sonar's cells are coarse, so its pings are drawn instead if they are still there."""
    if grid.row["kind"] != "sonar" or grid.range_m is None:
        return None
    recording = scan.source.recording(grid.row["recording"])
    if not recording:
        return None
    delays_s = delays_of_cells_s(recording, grid.cells)
    return echogram(recording, channel_named(grid.pols[0])[0], grid.windows, delays_s)


def _numbered(scan: SelectedScan, grid: Grid) -> dict[int, tuple[float, float]]:
    """The time and range at which each contact's selected track begins."""
    if not scan.source.is_linked:
        return {}
    contacts = scan.contacts()[:MOST_NUMBERED].to_pylist()
    numbers = [row["contact"] for row in contacts if row["expected_false_in_archive"] < CONVINCING]
    across = "cell" if grid.range_m is None else "range_m"
    starts = (
        scan.tracks(numbers).group_by("contact", use_threads=False).aggregate([("time_s", "first"), (across, "first")])
    )
    late_s = grid.row["window_s"] / 2 - _middle_s(grid)  # a track's times are those of the middles of looks
    return {row["contact"]: (row["time_s_first"] - late_s, row[f"{across}_first"]) for row in starts.to_pylist()}


def _draw_marks(
    ax: Axes, detected: np.ndarray, contacts: dict[int, tuple[float, float]], time_edges: np.ndarray
) -> None:
    ax.scatter(detected[0], detected[1], s=4, color=DETECTED, linewidths=0, label="detected")
    halo = [withStroke(linewidth=2.5, foreground="black")]
    latest_s = np.interp(LATEST_NUMBER, (0, 1), time_edges[[0, -1]])
    for number, (time_s, across) in contacts.items():
        ax.annotate(
            str(number),
            (np.clip(time_s, time_edges[0], latest_s), across),
            xytext=(2, 5),
            textcoords="offset points",
            color="white",
            fontweight="bold",
            path_effects=halo,
        )
