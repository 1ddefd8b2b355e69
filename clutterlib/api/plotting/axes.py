"""What the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.ticker import MaxNLocator

from clutterlib.errors import UsageError

WIDE, SQUARE = (9.0, 4.0), (5.5, 4.2)  # inches
DEFAULT_PERCENTILES = (2, 99.9)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = WIDE) -> Axes:
    """Plots call it once they have their data, so that a refusal leaves no empty figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise UsageError(f"ax: it takes one Matplotlib Axes, and not a {type(ax).__name__}. Give that, or none.")
    return ax


def refuse_sweeps(name: str, kind: str, picture: str) -> None:
    if kind == "sweeps":
        raise UsageError(f"{name}: its antenna turns, so it has no {picture}. Use plot_plan_position.")


def set_title(ax: Axes, *words: object) -> None:
    """A recording's name is never read as a formula."""
    ax.set_title(", ".join(str(word) for word in words if word), parse_math=False)


def time_label(unit: str) -> str:
    return "Ping" if unit == "ping" else "Time (s)"


def label_axes(ax: Axes, across: str, up: str) -> None:
    """Cells and pings get ticks at whole numbers."""
    for axis, label in ((ax.xaxis, across), (ax.yaxis, up)):
        axis.set_label_text(label)
        if label in ("Cell", "Ping"):
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def edges_of(centres: np.ndarray, lone_width: float = 1.0) -> np.ndarray:
    """From (n,) to (n + 1,), halfway between each two."""
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * lone_width
    between = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - between[0]], between, [2 * centres[-1] - between[-1]]])


def draw_image(
    ax: Axes, x_edges: np.ndarray, y_edges: np.ndarray, values: np.ndarray, label: str | None, style: dict[str, Any]
) -> QuadMesh:
    """`values` is (y, x), and NaN where nothing is drawn. With a `label` it gets a colour bar."""
    known = values[np.isfinite(values)]
    if "norm" not in style and len(known):
        low, high = np.percentile(known, DEFAULT_PERCENTILES)
        style = style if style.keys() & {"vmin", "vmax"} else {"vmin": low, "vmax": high} | style
    style = {"rasterized": True} | style  # or a PDF would hold each pixel as a shape
    mesh = ax.pcolormesh(x_edges, y_edges, values, **style)
    if label:
        ax.figure.colorbar(mesh, ax=ax, label=label, pad=0.02)
    return mesh
