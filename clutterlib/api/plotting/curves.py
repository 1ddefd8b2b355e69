"""A contact's track, and the ROC."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from clutterlib.api.against_truth import margins
from clutterlib.api.plotting.axes import SQUARE, axes_or_new, label_axes, set_title, time_label
from clutterlib.api.result import Result, scan_of
from clutterlib.errors import UsageError
from clutterlib.report.sensor_views import notation_of
from clutterlib.training.roc import roc_curve

ROC_POINTS = 200
# The columns of a track that can be drawn.
_LABELS = {
    "time_s": "Time (s)",
    "utc": "UTC",
    "cell": "Cell",
    "range_m": "Range (m)",
    "azimuth_deg": "Azimuth (°)",
    "east_m": "East (m)",
    "north_m": "North (m)",
    "latitude": "Latitude (°)",
    "longitude": "Longitude (°)",
    "range_rate_mps": "Range rate (m/s)",
    "speed_mps": "Speed (m/s)",
    "course_deg": "Course (°)",
    "doppler_hz": "Doppler (Hz)",
    "score": "Score",
    "strength": "Strength",
}


def plot_track(
    result: Result,
    contact: int | None = None,
    *,
    x: str = "time_s",
    y: str | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draws one contact's track as a line, with a dot wherever it was seen.

    Args:
        result: From `scan` or `load`.
        contact: Its number. By default, the least likely to be false.
        x: A column of `tracks`. Times count from the start of the track's first recording.
        y: Another, such as `speed_mps`; or `north_m`, with `east_m` for `x`. By default `range_m`, or else `cell`.
        ax: The axes to draw on. By default, those of a new figure.
        **style: For Matplotlib's `plot`, such as `color` and `label`.

    Returns:
        The axes.

    Raises:
        UsageError: There is no such contact, or the column is not known for it.

    Example:
        >>> clutterlib.plot_track(result, contact=1, y="doppler_hz")
    """
    scan = scan_of(result)
    numbers = result.contacts["contact"].to_pylist()
    if not numbers:
        raise UsageError(f"{scan.title}: it has no contacts here, so there is no track to draw.")
    if (contact := numbers[0] if contact is None else contact) not in numbers:
        raise UsageError(f"{scan.title}: it has no contact {contact!r}. `result.contacts` lists their numbers.")
    track = scan.tracks([contact])
    y = y or ("range_m" if track["range_m"].null_count < len(track) else "cell")
    for column in (x, y):
        if column not in _LABELS or track[column].null_count == len(track):
            known = ", ".join(name for name in _LABELS if track[name].null_count < len(track))
            raise UsageError(f"{column}: not known for contact {contact}. Choose from {known}.")
    first = track["recording"][0].as_py()
    row = scan.source.original.row(first)
    labels = _LABELS | {"time_s": time_label(notation_of(row)["time_unit"])}
    time_s = _elapsed_s(track) - (row["hop_s"] / 2 if row["kind"] == "sonar" else 0)  # a ping is drawn at its start
    across, up = (time_s if column == "time_s" else track[column].to_numpy() for column in (x, y))
    motion = result.contacts["motion"][numbers.index(contact)].as_py()
    ax = axes_or_new(ax)
    seen = track["plot"].is_valid().to_numpy().tolist()
    ax.plot(across, up, **{"marker": ".", "markevery": seen, "label": f"contact {contact}"} | style)
    label_axes(ax, labels[x], labels[y])
    if {x, y} == {"east_m", "north_m"}:
        ax.set_aspect("equal", adjustable="datalim")
    set_title(ax, first, f"contact {contact}", motion)
    return ax


def _elapsed_s(track: pa.Table) -> np.ndarray:
    """From the start of its first recording. Without UTC, each recording follows straight on from the last."""
    time_s = track["time_s"].to_numpy()
    if not track["utc"].null_count:
        utc = track["utc"].to_numpy()
        return time_s[0] + (utc - utc[0]) / np.timedelta64(1, "s")
    recording = track["recording"].to_numpy()
    steps_s = np.where(recording[1:] == recording[:-1], np.diff(time_s), track["step_s"].to_numpy()[1:])
    return time_s[0] + np.append(0, steps_s.cumsum())


def plot_roc(result: Result, *, pol: str | None = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Draws Pd against the realised Pfa, as all of a result's thresholds are moved up and down together.

    A dot marks the thresholds as they are, if clutter crosses them. The curve ends at one false alarm. With the `echo`
    model, a simulated object counts once in each ping, by its highest gate.

    Args:
        result: Of recordings whose truth is known: simulated scenes, or the public IPIX files.
        pol: The polarisation or channel. By default, all together.
        ax: The axes to draw on. By default, those of a new figure.
        **style: For Matplotlib's `plot`, such as `color` and `label`.

    Returns:
        The axes.

    Raises:
        UsageError: The truth is not known, or has no target or no clutter in the selected windows.

    Example:
        >>> ax = clutterlib.plot_roc(result, label="2 s")
        >>> clutterlib.plot_roc(result.rethreshold(integrate=0), ax=ax, label="one window").legend()
    """
    scan = scan_of(result).with_pols(pol)
    target, clutter = margins(scan)
    false_alarms = np.count_nonzero(clutter > 0)
    counts = np.unique([*np.geomspace(1, len(clutter), ROC_POINTS).astype(int), max(false_alarms, 1)])[:-1]
    pd = roc_curve(target, clutter, (counts + 0.5) / len(clutter))
    as_set = [(false_alarms / len(clutter), float(np.mean(target > 0)))] if false_alarms else []
    points = sorted([*zip(counts / len(clutter), pd, strict=True), *as_set, (1, 1)])
    ax = axes_or_new(ax, SQUARE)
    (line,) = ax.plot(*np.transpose(points), **style)
    if as_set:
        ax.plot(*as_set[0], "o", color=line.get_color())
    ax.set(xscale="log", xlabel="Realised Pfa", ylabel="Pd", ylim=(-0.02, 1.02))
    ax.grid(visible=True, alpha=0.3)
    set_title(ax, scan.title, *(scan.selection.pols or ()))
    return ax
