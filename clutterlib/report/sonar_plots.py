"""The figures of the sonar paper: results by TCR, weights, the cylinder's echo, and the pond's trials."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clutterlib.report.drawing import COLOURS, SHOWN_DB, legend, line_style, literal, new_figure
from clutterlib.simulate.sonar.paper_figures import paper_figure_data
from clutterlib.simulate.sonar.setup import Setup


def by_tcr(rows: pd.DataFrame, case: str) -> Figure:
    """AUC and Pd against the target-to-clutter ratio."""
    figure = new_figure(10, 3.5)
    lines = rows.groupby(["detector", "split"], sort=False)
    titles = {"auc": "AUC", "pd": f"Pd, Pfa {rows['pfa'].iloc[0]:g} asked"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for index, (_, own) in enumerate(lines):
            axes.plot(own["tcr_db"], own[column], markersize=4, **line_style(index, marked=True))
        axes.set(xlabel="TCR, dB", ylabel=title)
        axes.grid(alpha=0.3)
    legend(figure, figure.axes[0].lines, [f"{detector}; {split} split" for (detector, split), _ in lines])
    figure.suptitle(f"Against {case}", fontsize=10)
    return figure


def weights(table: pd.DataFrame) -> Figure:
    """A panel for each logistic regression, under its first split."""
    fits = [own[own["split"] == own["split"].iloc[0]] for _, own in table.groupby("detector", sort=False)]
    figure = new_figure(8, 0.3 + 2.1 * len(fits))
    for axes, own in zip(figure.subplots(len(fits), squeeze=False)[:, 0], fits, strict=True):
        has_hz = own["frequency_hz"].notna().all()
        axes.plot(own["frequency_hz"] / 1e3 if has_hz else own["feature"], own["weight"], color=COLOURS[0], linewidth=1)
        axes.set(xlabel="Frequency, kHz" if has_hz else "Feature", ylabel="Weight")
        axes.set_title(literal(f"{own['detector'].iloc[0]}; {own['split'].iloc[0]} split"), fontsize=10)
        axes.grid(alpha=0.3)
    return figure


def cylinder_figures(setup: Setup) -> dict[str, Figure]:
    """Pictures of the simulated cylinder's echo, by name."""
    echo = paper_figure_data(setup)
    return {"target-strength": _strength(echo), "spectra": _spectra(echo), "waveforms": _waveforms(echo)}


def _strength(echo: dict[str, Any]) -> Figure:
    figure = new_figure(9, 3.4)
    axes = figure.subplots()
    curves = echo["strength_db"]
    top = max(curve.max() for curve in curves.values())
    for index, curve in enumerate(curves.values()):
        axes.plot(echo["aspects_deg"], curve, linewidth=0.5, **line_style(index))
    axes.set(xlabel="Aspect, degrees: 0 is end-on", ylabel="Target strength, dB re 1 m²", ylim=(top - 80, top + 4))
    axes.grid(alpha=0.3)
    legend(figure, axes.lines, [f"{hz / 1e3:g} kHz" for hz in curves])
    return figure


def _spectra(echo: dict[str, Any]) -> Figure:
    """The echo's spectrum, summed over its four paths, against rotation and against grazing angle."""
    figure = new_figure(10, 3.8)
    titles = {"by_rotation": "Rotation, degrees: 0 is end-on", "by_grazing": "Grazing, degrees, at 45° of rotation"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        angles, level_db = echo[name]
        top = np.percentile(level_db, 99.5)
        mesh = axes.pcolormesh(echo["hz"] / 1e3, angles, level_db, vmin=top - SHOWN_DB, vmax=top, rasterized=True)
        axes.set(xlabel="Frequency, kHz", ylabel=title)
        figure.colorbar(mesh, label="dB re 1 m²", pad=0.01)
    return figure


def _waveforms(echo: dict[str, Any]) -> Figure:
    """Echoes after the matched filter, each scaled to its peak."""
    figure = new_figure(10, 5)
    rotations = echo["rotations_deg"]
    panels = figure.subplots(len(rotations), len(echo["waveforms"]), sharex=True, sharey=True)
    for column, (title, waves) in zip(panels.T, echo["waveforms"].items(), strict=True):
        column[0].set_title(title, fontsize=10)
        for axes, rotation, wave in zip(column, rotations, waves, strict=True):
            time_ms = 1e3 * np.arange(len(wave)) / echo["sample_rate"]
            axes.plot(time_ms, wave / np.abs(wave).max(), color=COLOURS[0], linewidth=0.5)
            axes.set(xlabel="Time, ms", ylabel=f"Rotation {rotation:g}°")
            axes.label_outer()
    return figure


def trials(table: pd.DataFrame) -> Figure:
    """A histogram of the pond trials' AUC for each protocol."""
    figure = new_figure(8, 3.2)
    axes = figure.subplots()
    protocols = table.groupby("protocol", sort=False)
    edges = np.histogram_bin_edges(table["auc"], 40)
    bars = [axes.hist(own["auc"], edges, alpha=0.6, color=COLOURS[n])[2] for n, (_, own) in enumerate(protocols)]  # type: ignore[arg-type]
    axes.set(xlabel="AUC against the test rock", ylabel="Trials")
    legend(figure, bars, [str(name) for name, _ in protocols])
    return figure
