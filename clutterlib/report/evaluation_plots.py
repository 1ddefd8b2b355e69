"""The figures of a training and of an evaluation, drawn with Matplotlib."""

import io
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from clutterlib.features.cwt import MORSE_BETA, MORSE_GAMMA, paper_bank
from clutterlib.features.scalogram import PAPER_CWT, StftSpec
from clutterlib.report.plots import CLEAR, DETECTED, TRUTH, peak_image
from clutterlib.report.svg import UNSCORED
from clutterlib.simulate.sonar.paper_figures import paper_figure_data
from clutterlib.simulate.sonar.setup import Setup

# Okabe and Ito's palette, which prints well and suits colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"
SHOWN_DB = 50  # the range of a colour scale

_CURVE_TITLES = {"loss": "Training loss", "validation_loss": "Validation loss", "validation_auc": "Validation AUC"}
PD_LIMITS = (-0.02, 1.02)
SLANTED = {"rotation": 35, "ha": "right"}  # for the names of recordings under an axis
NOT_TESTED = "#eceef1"
NOT_TESTED_DETECTED = "#e3a9a4"


def _new_figure(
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


def _line_style(index: int, *, marked: bool = False) -> dict[str, Any]:
    style = {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}
    return style | ({"marker": _MARKERS[index % len(_MARKERS)]} if marked else {})


def _literal(text: str) -> str:
    """Escapes a user's text, which Matplotlib would otherwise read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def _with_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> Figure:
    """Adds a legend on the right, and widens the figure so that the axes keep their size."""
    columns = -(-len(names) // 16)
    figure.set_figwidth(figure.get_figwidth() + columns * (0.6 + 0.06 * max(map(len, names))) - 1.2)
    labels = [f" {_literal(name)}" for name in names]
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=8, ncols=columns)
    return figure


def saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    # Publishers refuse Type 3 fonts. A name may hold letters that the font lacks, which is no fault.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(file, format=format, dpi=150)
    return file.getvalue()


def roc(curves: pd.DataFrame, case: str = "") -> Figure:
    """A panel for each split, with a line for each detector."""
    splits = curves["split"].unique()
    detectors = list(curves["detector"].unique())
    figure, panels = _new_figure(1.4 + 4.2 * len(splits), 3.8, 1, len(splits), grid="both", sharey=True)
    figure.suptitle(_literal(case), fontsize=10)
    for axes, split in zip(panels, splits, strict=True):
        for index, detector in enumerate(detectors):
            own = curves[(curves["split"] == split) & (curves["detector"] == detector)]
            axes.semilogx(own["pfa"], own["pd"], **_line_style(index))
        axes.set(xlabel="Pfa on the test clutter", ylabel="Pd", ylim=PD_LIMITS, xlim=(None, 1), title=f"{split} split")
        axes.label_outer()
    return _with_legend(figure, panels[0].lines, detectors)


def pd_against(rows: pd.DataFrame, column: str) -> Figure:
    """Pd with its interval for each value of `column`, which is `recording` or `scr_db`. Each split has a panel."""
    splits = rows["split"].unique()
    detectors = list(rows["detector"].unique())
    values = sorted(rows[column].unique())
    is_ratio = column == "scr_db"
    names = [f"{value:+g}".replace("-inf", "none") if is_ratio else _literal(value) for value in values]
    width = max(4.2, min(max(0.3, 0.05 * len(detectors)) * len(values), 18))
    height = 3.8 + (0 if is_ratio else 0.04 * max(map(len, names)))
    figure, panels = _new_figure(1.4 + width * len(splits), height, 1, len(splits), grid="y", sharey=True)
    for axes, split in zip(panels, splits, strict=True):
        for index, detector in enumerate(detectors):
            own = rows[(rows["split"] == split) & (rows["detector"] == detector)].sort_values(column)
            place = own[column].map(values.index) + (0.3 if is_ratio else 0.6) * ((index + 0.5) / len(detectors) - 0.5)
            errors = np.abs(own[["pd_low", "pd_high"]].to_numpy(float).T - own["pd"].to_numpy(float))
            style = _line_style(index, marked=True) | ({} if is_ratio else {"linestyle": "none"})
            axes.errorbar(place, own["pd"], errors, markersize=4, linewidth=1, elinewidth=0.6, **style)
        axes.set_xticks(range(len(values)), names, fontsize=8, **({} if is_ratio else SLANTED))
        axes.set(
            title=f"{split} split",
            xlabel="Signal-to-clutter ratio, dB" if is_ratio else "",
            ylabel=f"Pd, Pfa {rows['pfa'].iloc[0]:g} asked",
            xlim=(-0.5, len(values) - 0.5),
            ylim=PD_LIMITS,
        )
        axes.label_outer()
    return _with_legend(figure, panels[0].containers, detectors)


def ascr(table: pd.DataFrame) -> Figure:
    """The average signal-to-clutter ratio of each file. A target that is no brighter than the clutter has no mark."""
    ratios = table.pivot_table("scr_db", "recording", "pol", "first").replace(-np.inf, np.nan)
    figure, (axes,) = _new_figure(1.4 + max(4.2, 0.3 * len(ratios)), 3.2 + 0.04 * max(map(len, ratios.index)), grid="y")
    for index, pol in enumerate(ratios):
        axes.plot(ratios[pol].to_numpy(), **_line_style(index, marked=True) | {"linestyle": "none"})
    axes.set_xticks(range(len(ratios)), map(_literal, ratios.index), fontsize=8, **SLANTED)
    axes.set(ylabel="ASCR, dB", xlim=(-0.5, len(ratios) - 0.5))
    return _with_legend(figure, axes.lines, [pol or "unnamed" for pol in ratios])


def memory(costs: pd.DataFrame) -> Figure:
    """The size of each network's weights, before and after its branches are folded."""
    figure, (axes,) = _new_figure(6.5, 1.3 + 0.4 * len(costs))
    places = np.arange(len(costs))
    for shift, column, colour in ((-0.2, "parameters", COLOURS[0]), (0.2, "folded_parameters", COLOURS[1])):
        axes.bar_label(
            axes.barh(places + shift, costs[column] * 4e-6, 0.4, color=colour), fmt="%.3g", padding=2, fontsize=8
        )
    axes.set_yticks(places, map(_literal, costs["detector"]), fontsize=8)
    axes.set(xlabel="Weights in float32, MB", xmargin=0.12)
    axes.invert_yaxis()
    return _with_legend(figure, axes.containers, ["as trained", "for scanning"])


def transforms(examples: Mapping[str, tuple[np.ndarray, float]]) -> Figure:
    """Each window's STFT, and its scalograms for closing and opening Doppler with their cone of influence."""
    figure = Figure(figsize=(10, 2.9 * len(examples)), layout="constrained")
    for row, (title, (iq, prf)) in zip(
        figure.subfigures(len(examples), squeeze=False)[:, 0], examples.items(), strict=True
    ):
        window = torch.tensor(iq)[None, None]
        duration = len(iq) / prf
        stft, cwt = (
            10 * spec.build(pulses=len(iq), prf=prf, carrier=0)(window)[0].numpy() for spec in (StftSpec(), PAPER_CWT)
        )
        panels = row.subplots(1, 3)
        time_s = np.linspace(0, duration, stft.shape[-1], endpoint=False)
        hz = np.fft.fftshift(np.fft.fftfreq(stft.shape[1], 1 / prf))
        drawn = {"vmin": -SHOWN_DB, "vmax": 0, "rasterized": True}
        mesh = panels[0].pcolormesh(time_s, hz, stft[0] - stft.max(), **drawn)
        panels[0].set(title="STFT", xlabel="Time, s", ylabel="Doppler, Hz")
        centres = paper_bank(len(iq), prf).centres_hz[cwt.shape[1] :]
        # Within a wavelet's standard deviation of an end, the mirrored padding shows.
        reach_s = np.minimum(np.sqrt(MORSE_BETA * MORSE_GAMMA / 2) / (2 * np.pi * centres), duration / 2)
        for axes, image, sign in ((panels[1], cwt[1], "positive"), (panels[2], cwt[0, ::-1], "negative")):
            axes.pcolormesh(time_s, centres, image - cwt.max(), **drawn)
            axes.plot(reach_s, centres, "w--", duration - reach_s, centres, "w--", linewidth=1)
            axes.set(
                title=f"CWT, {sign} Doppler",
                xlabel="Time, s",
                ylabel="|Doppler|, Hz",
                yscale="log",
                xlim=(0, time_s[-1]),
                ylim=(centres[0], centres[-1]),
            )
        row.colorbar(mesh, ax=panels, label="dB below the peak", pad=0.01)
        row.suptitle(_literal(title), fontsize=10, fontweight="bold")
    return figure


def range_time(title: str, scores: pd.DataFrame, thresholds: Mapping[float, float]) -> Figure:
    """Power beside detections at each Pfa. A pixel shows the largest value that falls in it."""
    hop_s = min(np.diff(np.unique(scores["time_s"])), default=1.0)
    window = np.rint(scores["time_s"].to_numpy() / hop_s).astype(int)
    cells = int(scores["cell"].max()) + 1
    image = partial(peak_image, scores["cell"].to_numpy(int), window, full=(cells, window.max() + 1))
    figure, panels = _new_figure(11, 3.2 if cells > 2 else 2.1, 1, 1 + len(thresholds), sharey=True)
    drawn = {
        "origin": "lower",
        "aspect": "auto",
        "extent": (0, (window.max() + 1) * hop_s, -0.5, cells - 0.5),
        "interpolation": "nearest",
    }
    figure.colorbar(panels[0].imshow(image(scores["power_db"].to_numpy()), **drawn), label="dB", pad=0.01)
    panels[0].set(title="Power", xlabel="Time, s", ylabel="Cell")
    panels[0].yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    tested = (scores["part"] == "test").to_numpy()
    shades = ListedColormap([NOT_TESTED, CLEAR, NOT_TESTED_DETECTED, DETECTED]).with_extremes(bad=UNSCORED)
    targets = scores.loc[scores["label"] == "target", "cell"].unique()
    for axes, (pfa, level) in zip(panels[1:], thresholds.items(), strict=True):
        axes.imshow(image(tested + 2 * (scores["score"] > level).to_numpy()), cmap=shades, vmin=-0.5, vmax=3.5, **drawn)
        axes.set(title=f"Detections, Pfa {pfa:g} asked", xlabel="Time, s")
        marks = axes.plot(np.zeros(len(targets)), targets, ">", color=TRUTH, clip_on=False, in_layout=False)
    keys = [Patch(facecolor=colour, edgecolor="grey") for colour in (DETECTED, NOT_TESTED_DETECTED, NOT_TESTED)]
    names = ["detected, in the test part", "detected elsewhere", "not the test part", "a target's cell"]
    figure.legend([*keys, *marks], names, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    figure.suptitle(_literal(title), fontsize=10, fontweight="bold")
    return figure


def learning_curves(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Draws a line for each name. Where a name has several runs, the line is their mean."""
    shown = {
        column: title
        for column, title in _CURVE_TITLES.items()
        if any(column in own.dropna(axis=1, how="all") for own in curves.values())
    }
    figure, panels = _new_figure(1.6 + 3 * len(shown), 3, 1, len(shown))
    for axes, (column, title) in zip(panels, shown.items(), strict=True):
        for index, own in enumerate(curves.values()):
            axes.plot(own.groupby("epoch")[column].mean(), markersize=3, **_line_style(index, marked=True))
        is_wide = column.endswith("loss") and axes.dataLim.ymax > 30 * axes.dataLim.ymin
        axes.set(xlabel="Epoch", ylabel=title, yscale="log" if is_wide else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure if list(curves) == [""] else _with_legend(figure, panels[0].lines, list(curves))


def curve_files(curve: list[dict[str, Any]]) -> dict[str, bytes]:
    """The contents of `curve.csv` and `curve.png`, by name."""
    return {
        "curve.csv": pd.DataFrame(curve).convert_dtypes().to_csv(index=False).encode(),
        "curve.png": saved(learning_curves({"": pd.DataFrame(curve)}), "png"),
    }


def by_tcr(rows: pd.DataFrame, case: str) -> Figure:
    """AUC and Pd against the target-to-clutter ratio."""
    figure, panels = _new_figure(10, 3.5, 1, 2, grid="both")
    figure.suptitle(f"Against {case}", fontsize=10)
    lines = rows.groupby(["detector", "split"], sort=False)
    titles = {"auc": "AUC", "pd": f"Pd, Pfa {rows['pfa'].iloc[0]:g} asked"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for index, (_, own) in enumerate(lines):
            axes.plot(own["tcr_db"], own[column], markersize=4, **_line_style(index, marked=True))
        axes.set(xlabel="TCR, dB", ylabel=title)
    return _with_legend(figure, panels[0].lines, [f"{detector}; {split} split" for (detector, split), _ in lines])


def weights(table: pd.DataFrame) -> Figure:
    """A panel for each logistic regression, under its first split."""
    fits = [own[own["split"] == own["split"].iloc[0]] for _, own in table.groupby("detector", sort=False)]
    figure, panels = _new_figure(8, 0.3 + 2.1 * len(fits), len(fits), grid="both")
    for axes, own in zip(panels, fits, strict=True):
        has_hz = own["frequency_hz"].notna().all()
        axes.plot(own["frequency_hz"] / 1e3 if has_hz else own["feature"], own["weight"], color=COLOURS[0], linewidth=1)
        axes.set(xlabel="Frequency, kHz" if has_hz else "Feature", ylabel="Weight")
        axes.set_title(_literal(f"{own['detector'].iloc[0]}; {own['split'].iloc[0]} split"), fontsize=10)
    return figure


def cylinder_figures(setup: Setup) -> dict[str, Figure]:
    """Pictures of the simulated cylinder's echo, by name."""
    echo = paper_figure_data(setup)
    return {"target-strength": _strength(echo), "spectra": _spectra(echo), "waveforms": _waveforms(echo)}


def _strength(echo: dict[str, Any]) -> Figure:
    figure, (axes,) = _new_figure(9, 3.4, grid="both")
    curves = echo["strength_db"]
    top = max(curve.max() for curve in curves.values())
    for index, curve in enumerate(curves.values()):
        axes.plot(echo["aspects_deg"], curve, linewidth=0.5, **_line_style(index))
    axes.set(xlabel="Aspect, degrees: 0 is end-on", ylabel="Target strength, dB re 1 m²", ylim=(top - 80, top + 4))
    return _with_legend(figure, axes.lines, [f"{hz / 1e3:g} kHz" for hz in curves])


def _spectra(echo: dict[str, Any]) -> Figure:
    """The echo's spectrum, summed over its four paths, against rotation and against grazing angle."""
    figure, panels = _new_figure(10, 3.8, 1, 2)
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
    figure, panels = _new_figure(10, 5, len(rotations), len(echo["waveforms"]), sharex=True, sharey=True)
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
    figure, (axes,) = _new_figure(8, 3.2)
    protocols = table.groupby("protocol", sort=False)
    edges = np.histogram_bin_edges(table["auc"], 40)
    bars = [axes.hist(own["auc"], edges, alpha=0.6, color=COLOURS[n])[2] for n, (_, own) in enumerate(protocols)]
    axes.set(xlabel="AUC against the test rock", ylabel="Trials")
    return _with_legend(figure, bars, [str(name) for name, _ in protocols])
