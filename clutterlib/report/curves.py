"""The learning curves of a training, as a figure and as a CSV file."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clutterlib.report.drawing import legend, line_style, new_figure, saved

_PANELS = {"loss": "Training loss", "validation_loss": "Validation loss", "validation_auc": "Validation AUC"}


def learning_curves(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Draws a line for each name. Where a name has several runs, the line is their mean."""
    shown = {
        column: title
        for column, title in _PANELS.items()
        if any(column in own.dropna(axis=1, how="all") for own in curves.values())
    }
    figure = new_figure(1.6 + 3 * len(shown), 3)
    for axes, (column, title) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        for index, own in enumerate(curves.values()):
            axes.plot(own.groupby("epoch")[column].mean(), markersize=3, **line_style(index, marked=True))
        is_wide = column.endswith("loss") and axes.dataLim.ymax > 30 * axes.dataLim.ymin
        axes.set(xlabel="Epoch", ylabel=title, yscale="log" if is_wide else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(curves) > 1 or "" not in curves:
        legend(figure, figure.axes[0].lines, list(curves))
    return figure


def curve_files(curve: list[dict[str, Any]]) -> dict[str, bytes]:
    """The contents of `curve.csv` and `curve.png`, by name."""
    return {
        "curve.csv": pd.DataFrame(curve).convert_dtypes().to_csv(index=False).encode(),
        "curve.png": saved(learning_curves({"": pd.DataFrame(curve)}), "png"),
    }
