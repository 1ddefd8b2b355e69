"""The learning curves of a training, as a figure and as a CSV file."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clutterlib.report.drawing import line_style, new_figure, saved, with_legend

_PANELS = {"loss": "Training loss", "validation_loss": "Validation loss", "validation_auc": "Validation AUC"}


def learning_curves(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Draws a line for each name. Where a name has several runs, the line is their mean."""
    shown = {
        column: title
        for column, title in _PANELS.items()
        if any(column in own.dropna(axis=1, how="all") for own in curves.values())
    }
    figure, panels = new_figure(1.6 + 3 * len(shown), 3, 1, len(shown))
    for axes, (column, title) in zip(panels, shown.items(), strict=True):
        for index, own in enumerate(curves.values()):
            axes.plot(own.groupby("epoch")[column].mean(), markersize=3, **line_style(index, marked=True))
        is_wide = column.endswith("loss") and axes.dataLim.ymax > 30 * axes.dataLim.ymin
        axes.set(xlabel="Epoch", ylabel=title, yscale="log" if is_wide else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure if list(curves) == [""] else with_legend(figure, panels[0].lines, list(curves))


def curve_files(curve: list[dict[str, Any]]) -> dict[str, bytes]:
    """The contents of `curve.csv` and `curve.png`, by name."""
    return {
        "curve.csv": pd.DataFrame(curve).convert_dtypes().to_csv(index=False).encode(),
        "curve.png": saved(learning_curves({"": pd.DataFrame(curve)}), "png"),
    }
