"""The sonar paper's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clutterlib.report.drawing import COLOURS, legend, line_style, literal, new_figure

SHOWN_DB = 50


def by_tcr(rows: pd.DataFrame, case: str) -> Figure:
    figure, lines = new_figure(10, 3.5), rows.groupby(["detector", "split"], sort=False)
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


def target_strength(portraits: dict[str, Any]) -> Figure:
    figure, curves = new_figure(9, 3.4), portraits["strength_db"]
    axes, top = figure.subplots(), max(curve.max() for curve in curves.values())
    for index, curve in enumerate(curves.values()):
        axes.plot(portraits["aspects_deg"], curve, linewidth=0.5, **line_style(index))
    axes.set(xlabel="Aspect, degrees: 0 is end-on", ylabel="Target strength, dB re 1 m²", ylim=(top - 80, top + 4))
    axes.grid(alpha=0.3)
    legend(figure, axes.lines, [f"{hz / 1e3:g} kHz" for hz in curves])
    return figure


def spectra(portraits: dict[str, Any]) -> Figure:
    """With the four paths."""
    figure = new_figure(10, 3.8)
    titles = {"by_rotation": "Rotation, degrees: 0 is end-on", "by_grazing": "Grazing, degrees, at 45° of rotation"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        angles, level_db = portraits[name]
        top = np.percentile(level_db, 99.5)
        mesh = axes.pcolormesh(portraits["hz"] / 1e3, angles, level_db, vmin=top - SHOWN_DB, vmax=top, rasterized=True)
        axes.set(xlabel="Frequency, kHz", ylabel=title)
        figure.colorbar(mesh, label="dB re 1 m²", pad=0.01)
    return figure


def waveforms(portraits: dict[str, Any]) -> Figure:
    """After the matched filter, each scaled to its peak."""
    figure, rotations = new_figure(10, 5), portraits["rotations_deg"]
    panels = figure.subplots(len(rotations), len(portraits["waveforms"]), sharex=True, sharey=True)
    for column, (title, waves) in zip(panels.T, portraits["waveforms"].items(), strict=True):
        column[0].set_title(title, fontsize=10)
        for axes, rotation, wave in zip(column, rotations, waves, strict=True):
            time_ms = 1e3 * np.arange(len(wave)) / portraits["sample_rate"]
            axes.plot(time_ms, wave / np.abs(wave).max(), color=COLOURS[0], linewidth=0.5)
            axes.set(xlabel="Time, ms", ylabel=f"Rotation {rotation:g}°")
            axes.label_outer()
    return figure


def trials(table: pd.DataFrame) -> Figure:
    figure, protocols = new_figure(8, 3.2), table.groupby("protocol", sort=False)
    axes, edges = figure.subplots(), np.histogram_bin_edges(table["auc"], 40)
    bars = [axes.hist(own["auc"], edges, alpha=0.6, color=COLOURS[n])[2] for n, (_, own) in enumerate(protocols)]  # type: ignore[arg-type]
    axes.set(xlabel="AUC against the test rock", ylabel="Trials")
    legend(figure, bars, [str(name) for name, _ in protocols])
    return figure
