"""The plan-position picture of a rotating radar's recording or result."""

import math
from typing import Any

import numpy as np
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patheffects import withStroke

from clutterlib.api.plotting.axes import axes_or_new, set_title
from clutterlib.api.recording import Recording
from clutterlib.api.result import Result, scan_of
from clutterlib.api.selected_scan import SelectedScan
from clutterlib.errors import UsageError
from clutterlib.report.notation import cell_edges_m
from clutterlib.report.plan_position import SCOPE_COLOURS
from clutterlib.sensors import recording as plain
from clutterlib.sensors.sweeps.pictures import Frame, frames_of
from clutterlib.sensors.sweeps.sensor import turns_of
from clutterlib.storage.schemas import CONVINCING

SIZE = (7.0, 6.8)  # inches
SIDE = 1000  # pixels
VECTOR_S = 30.0
MOST_NUMBERED_FIXED = 20
MOVING, FIXED = "#ff5a4a", "#9be28c"


def plot_plan_position(
    data: Recording | Result,
    *,
    time: float | None = None,
    tracks: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draws one sweep of a rotating radar from above: north up, in metres from where the radar first was.

    The video is shown over the clutter at its range. On a result it draws the contacts that are not doubtful: each
    track so far, with its number and a vector that reaches 30 s ahead. Fixed contacts are squares. If the recording is
    gone, it shows the nearest of the sweeps that the scan kept.

    Args:
        data: A recording of sweeps, or the result of one.
        time: Seconds from the start of the whole recording. By default, the last sweep that is selected.
        tracks: Draw a result's contacts.
        ax: The axes to draw on. By default, those of a new figure.
        **style: For Matplotlib's `imshow`, such as `cmap`. The picture's values are 0 to 255.

    Returns:
        The axes.

    Raises:
        UsageError: It is not of sweeps, or `time` lies outside it.

    Example:
        >>> sweeps = clutterlib.simulate_sweeps(seconds=20, spokes=512, cells=200)
        >>> clutterlib.plot_plan_position(sweeps, time=10)
    """
    if isinstance(data, Recording):
        scan, name = None, data.name
        _check_kind(name, data.kind)
        part = data.part
        pol, cells = data.polarisations[0], part.columns[data.polarisations[0]]
        frame = _read(part.whole, pol, cells, _chosen_s(name, time, part.time_s), time is None)
    else:
        scan = scan_of(data)
        name = scan.row()["recording"]
        _check_kind(name, scan.row()["kind"])
        frame = _of_result(scan, time)
    ax = axes_or_new(ax, SIZE)
    extent = [middle + out for middle in (frame.east_m, frame.north_m) for out in (-frame.reach_m, frame.reach_m)]
    colours = LinearSegmentedColormap.from_list("scope", SCOPE_COLOURS)
    defaults: dict[str, Any] = {"cmap": colours, "extent": extent} | (
        {} if "norm" in style else {"vmin": 0, "vmax": 255}
    )
    ax.imshow(frame.level, **defaults | style)
    ax.plot(frame.east_m, frame.north_m, "^", color="white", markersize=5)
    if scan and tracks:
        _draw_tracks(ax, scan, frame.time_s if time is None else time)
    ax.set(xlabel="East (m)", ylabel="North (m)", xlim=extent[:2], ylim=extent[2:])
    set_title(ax, name, f"{frame.time_s:.1f} s")
    return ax


def _check_kind(name: str, kind: str) -> None:
    if kind != "sweeps":
        raise UsageError(
            f"{name}: it is a {kind} recording, and only sweeps have a plan position. Use plot_range_time."
        )


def _chosen_s(name: str, time: float | None, limits_s: tuple[float, float]) -> float:
    if time is not None and not limits_s[0] <= time <= limits_s[1] + 0.05:
        raise UsageError(f"{name}: it has no sweep at time={time!r}. Give {limits_s[0]:.1f} to {limits_s[1]:.1f} s.")
    return limits_s[1] if time is None else time


def _read(recording: plain.Recording, pol: plain.Polarisation, cells: range, time_s: float, ends: bool) -> Frame:
    """The turn about this time, or the one that `ends` at it."""
    turn_s = 2 * frames_of(recording, pol, (0, 0), slice(0, 1), side=1)[0].time_s
    start_s = time_s - (turn_s if ends else turn_s / 2)
    return frames_of(recording, pol, (start_s, start_s), slice(cells.start, cells.stop), side=SIDE)[0]


def _of_result(scan: SelectedScan, time: float | None) -> Frame:
    grid = scan.grid()
    row = grid.row
    time_s = _chosen_s(row["recording"], time, (grid.windows.start * row["hop_s"], grid.windows.stop * row["hop_s"]))
    recording = scan.source.recording(row["recording"])
    if recording:
        spokes = turns_of(recording).spokes
        ends_m = cell_edges_m(row, grid.cells[0], grid.cells[-1]) or (0, math.inf)
        cells = range(*np.searchsorted(np.asarray(spokes.range_m), ends_m))
        return _read(spokes, grid.pols[0], cells, time_s, time is None)
    return min((Frame(**frame) for frame in row["frames"] or ()), key=lambda frame: abs(frame.time_s - time_s))


def _draw_tracks(ax: Axes, scan: SelectedScan, time_s: float) -> None:
    contacts = scan.contacts()
    contacts = contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING))
    motions = dict(zip(contacts["contact"].to_pylist(), contacts["motion"].to_pylist(), strict=True))
    numbers_fixed = sum(motion == "fixed" for motion in motions.values()) <= MOST_NUMBERED_FIXED
    turn_s = (scan.row()["sweeps"] or {})["turn_s"]
    for number, track in scan.tracks(list(motions)).to_pandas().groupby("contact"):
        is_fixed = motions[number] == "fixed"
        colour = FIXED if is_fixed else MOVING
        past = track[track["time_s"] <= time_s + turn_s / 2]
        if not is_fixed:
            ax.plot(past["east_m"], past["north_m"], color=colour, linewidth=1.2, label=f"contact {number}")
        if past.empty or (now := past.iloc[-1])["time_s"] < time_s - 1.5 * turn_s:
            continue
        place = np.array([now["east_m"], now["north_m"]])
        ax.plot(*place, "s" if is_fixed else "o", color=colour, fillstyle="none")
        if motions[number] == "moving":
            course = math.radians(now["course_deg"])
            tip = place + VECTOR_S * now["speed_mps"] * np.array([math.sin(course), math.cos(course)])
            ax.plot(*np.transpose([place, tip]), color="white", linewidth=1.2)
        if numbers_fixed or not is_fixed:
            halo = [withStroke(linewidth=2.5, foreground=SCOPE_COLOURS[0])]
            ax.annotate(str(number), tuple(place), (5, 5), textcoords="offset points", color=colour, path_effects=halo)
