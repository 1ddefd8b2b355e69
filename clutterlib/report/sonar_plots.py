"""The figures of the sonar paper: results by TCR, weights, the cylinder's echo, and the pond's trials."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clutterlib.report.drawing import COLOURS, SHOWN_DB, line_style, literal, new_figure, with_legend
from clutterlib.simulate.sonar.paper_figures import paper_figure_data
from clutterlib.simulate.sonar.setup import Setup


def by_tcr(rows: pd.DataFrame, case: str) -> Figure:
    """AUC and Pd against the target-to-clutter ratio."""
    figure, panels = new_figure(10, 3.5, 1, 2, grid="both")
    figure.suptitle(f"Against {case}", fontsize=10)
    lines = rows.groupby(["detector", "split"], sort=False)
    titles = {"auc": "AUC", "pd": f"Pd, Pfa {rows['pfa'].iloc[0]:g} asked"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for index, (_, own) in enumerate(lines):
            axes.plot(own["tcr_db"], own[column], markersize=4, **line_style(index, marked=True))
        axes.set(xlabel="TCR, dB", ylabel=title)
    return with_legend(figure, panels[0].lines, [f"{detector}; {split} split" for (detector, split), _ in lines])


def weights(table: pd.DataFrame) -> Figure:
    """A panel for each logistic regression, under its first split."""
    fits = [own[own["split"] == own["split"].iloc[0]] for _, own in table.groupby("detector", sort=False)]
    figure, panels = new_figure(8, 0.3 + 2.1 * len(fits), len(fits), grid="both")
    for axes, own in zip(panels, fits, strict=True):
        has_hz = own["frequency_hz"].notna().all()
        axes.plot(own["frequency_hz"] / 1e3 if has_hz else own["feature"], own["weight"], color=COLOURS[0], linewidth=1)
        axes.set(xlabel="Frequency, kHz" if has_hz else "Feature", ylabel="Weight")
        axes.set_title(literal(f"{own['detector'].iloc[0]}; {own['split'].iloc[0]} split"), fontsize=10)
    return figure


def cylinder_figures(setup: Setup) -> dict[str, Figure]:
    """Pictures of the simulated cylinder's echo, by name."""
    echo = paper_figure_data(setup)
    return {"target-strength": _strength(echo), "spectra": _spectra(echo), "waveforms": _waveforms(echo)}


def _strength(echo: dict[str, Any]) -> Figure:
    figure, (axes,) = new_figure(9, 3.4, grid="both")
    curves = echo["strength_db"]
    top = max(curve.max() for curve in curves.values())
    for index, curve in enumerate(curves.values()):
        axes.plot(echo["aspects_deg"], curve, linewidth=0.5, **line_style(index))
    axes.set(xlabel="Aspect, degrees: 0 is end-on", ylabel="Target strength, dB re 1 m²", ylim=(top - 80, top + 4))
    return with_legend(figure, axes.lines, [f"{hz / 1e3:g} kHz" for hz in curves])


def _spectra(echo: dict[str, Any]) -> Figure:
    """The echo's spectrum, summed over its four paths, against rotation and against grazing angle."""
    figure, panels = new_figure(10, 3.8, 1, 2)
    titles = {"by_rotation": "Rotation, degrees: 0 is end-on", "by_grazing": "Grazing, degrees, at 45° of rotation"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        angles, level_db = echo[name]
        top = np.percentile(level_db, 99.5)
        mesh = axes.pcolormesh(echo["hz"] / 1e3, angles, level_db, vmin=top - SHOWN_DB, vmax=top, rasterized=True)
        axes.set(xlabel="Frequency, kHz", ylabel=title)
        figure.colorbar(mesh, label="dB re 1 m²", pad=0.01)
    return figure


def _waveforms(echo: dict[str, Any]) -> Figure:
    """Echoes after the matched filter, each scaled to its peak."""
    rotations = echo["rotations_deg"]
    figure, panels = new_figure(10, 5, len(rotations), len(echo["waveforms"]), sharex=True, sharey=True)
    for axes, ((row, rotation), title) in zip(panels, product(enumerate(rotations), echo["waveforms"]), strict=True):
        wave = echo["waveforms"][title][row]
        time_ms = 1e3 * np.arange(len(wave)) / echo["sample_rate"]
        axes.plot(time_ms, wave / np.abs(wave).max(), color=COLOURS[0], linewidth=0.5)
        axes.set_title("" if row else title, fontsize=10)
        axes.set(xlabel="Time, ms", ylabel=f"Rotation {rotation:g}°")
        axes.label_outer()
    return figure


def trials(table: pd.DataFrame) -> Figure:
    """A histogram of the pond trials' AUC for each protocol."""
    figure, (axes,) = new_figure(8, 3.2)
    protocols = table.groupby("protocol", sort=False)
    edges = np.histogram_bin_edges(table["auc"], 40)
    bars = [axes.hist(own["auc"], edges, alpha=0.6, color=COLOURS[n])[2] for n, (_, own) in enumerate(protocols)]
    axes.set(xlabel="AUC against the test rock", ylabel="Trials")
    return with_legend(figure, bars, [str(name) for name, _ in protocols])
