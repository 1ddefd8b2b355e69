"""Matplotlib styles and helpers for the figures of a training and of an evaluation."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which prints well and suits colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"
SHOWN_DB = 50  # the range of a colour scale


def new_figure(
    width: float, height: float, rows: int = 1, columns: int = 1, *, grid: Any = None, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure of this size in inches, and its panels row by row.

    `grid` is the axis that gets grid lines: x, y or both. `options` are for `Figure.subplots`.
    """
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for axes in panels if grid else ():
        axes.grid(alpha=0.3, axis=grid)
    return figure, panels


def line_style(index: int, *, marked: bool = False) -> dict[str, Any]:
    style = {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}
    return style | ({"marker": _MARKERS[index % len(_MARKERS)]} if marked else {})


def literal(text: str) -> str:
    """Escapes a user's text, which Matplotlib would otherwise read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def with_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> Figure:
    """Adds a legend on the right, and widens the figure so that the axes keep their size."""
    columns = -(-len(names) // 16)
    figure.set_figwidth(figure.get_figwidth() + columns * (0.6 + 0.06 * max(map(len, names))) - 1.2)
    labels = [f" {literal(name)}" for name in names]
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=8, ncols=columns)
    return figure


def saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    # Publishers refuse Type 3 fonts. A name may hold letters that the font lacks, which is no fault.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(file, format=format, dpi=150)
    return file.getvalue()
