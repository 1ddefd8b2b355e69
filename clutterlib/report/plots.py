"""The report's pictures, as PNG bytes. No text of the user's is drawn, so none can be taken for markup."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from clutterlib.features.banks import velocity_bank
from clutterlib.features.cwt import Cwt

MOST_PIXELS = (300, 520)  # cells and windows; a pixel shows the largest value that falls in it
UNSCORED, CLEAR, DETECTED, TRUTH, INK = "#b8bcc2", "#ffffff", "#c8372d", "#1565c0", "#1c2530"


@dataclass(frozen=True)
class Maps:
    """One polarisation's scores, and where in range and time each lies."""

    scores: pa.Table
    summary: dict[str, Any]

    @property
    def windows(self) -> int:
        summary = self.summary
        return round((summary["pulses"] / summary["prf_hz"] - summary["window_s"]) / summary["hop_s"] - 0.499999) + 1

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Each window is drawn a hop wide, at its centre."""
        start = (self.summary["window_s"] - self.summary["hop_s"]) / 2
        return start, start + self.windows * self.summary["hop_s"], -0.5, self.summary["cells"] - 0.5

    def image(self, column: str) -> np.ndarray:
        """(cells, windows); NaN where nothing was scored."""
        window = np.rint(self.scores["time_s"].to_numpy() / self.summary["hop_s"]).astype(int)
        cell, full = self.scores["cell"].to_numpy().astype(int), (self.summary["cells"], self.windows)
        return peak_image(cell, window, self.scores[column].to_numpy(), full)


def peak_image(cell: np.ndarray, window: np.ndarray, values: np.ndarray, full: tuple[int, int]) -> np.ndarray:
    """Thins a `full` grid of cells × windows to MOST_PIXELS without losing a peak; NaN where no value falls."""
    rows, columns = np.minimum(full, MOST_PIXELS)
    image = np.full((rows, columns), np.nan)
    np.fmax.at(image, (cell * rows // full[0], window * columns // full[1]), values)
    return image


def range_time(maps: Maps, events: list[dict[str, Any]]) -> bytes:
    """Power beside detections, and each cell's scores beside its threshold."""
    figure = Figure(figsize=(14, 3.7 if maps.summary["cells"] > 2 else 2.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3, sharey=True, width_ratios=(5, 5, 1.7))
    drawn: dict[str, Any] = {
        "origin": "lower",
        "aspect": "auto",
        "extent": maps.extent,
        "interpolation": "nearest",
    }
    power = maps.image("power_db")
    low, high = np.nanpercentile(power, (1, 99.8))
    shown = left.imshow(power, cmap="viridis", vmin=low, vmax=high, **drawn)
    figure.colorbar(shown, ax=left, label="dB", pad=0.01)
    left.set(title="Power", xlabel="Time (s)", ylabel="Cell", facecolor=UNSCORED)
    left.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    middle.imshow(maps.image("detected"), cmap=ListedColormap([CLEAR, DETECTED]), vmin=0, vmax=1, **drawn)
    middle.set(xlabel="Time (s)", facecolor=UNSCORED, xlim=maps.extent[:2], ylim=maps.extent[2:])
    middle.set_title("Detections", loc="left")
    _mark(middle, maps, events, any_unscored=bool(np.isnan(power).any()))
    _scores_by_cell(right, maps)
    return _png(figure)


def _mark(axes: Axes, maps: Maps, events: list[dict[str, Any]], *, any_unscored: bool) -> None:
    targets = [label for label in maps.summary["truth"] or () if label["label"] == "target"]
    for label in targets:
        axes.plot((label["start_s"], label["end_s"]), (label["cell"],) * 2, color=TRUTH, linewidth=1.3)
    badge = {"boxstyle": "circle,pad=0.18", "facecolor": INK, "linewidth": 0}
    for event in reversed(events):
        place = ((event["start_s"] + event["end_s"]) / 2, event["cell"])
        axes.annotate(
            str(event["rank"]),
            place,
            (-13, 0),
            textcoords="offset points",
            bbox=badge,
            color="white",
            size=8,
            ha="center",
            va="center",
        )
    keys = [
        Patch(color=DETECTED, label="detected"),
        *([Line2D([], [], color=TRUTH, label="true target")] if targets else []),
        *([Patch(color=UNSCORED, label="unscored")] if any_unscored else []),
    ]
    axes.legend(
        handles=keys,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize=9,
        borderpad=0,
    )


def _scores_by_cell(axes: Axes, maps: Maps) -> None:
    integrated, threshold = maps.image("score_integrated"), maps.image("threshold")
    live = np.isfinite(integrated).any(axis=1)
    cells = ((np.arange(len(live)) + 0.5) * maps.summary["cells"] / len(live) - 0.5)[live]
    axes.hlines(cells, np.nanmin(integrated[live], axis=1), np.nanmax(integrated[live], axis=1), color="#7d8894")
    axes.plot(np.nanmedian(threshold[live], axis=1), cells, "|", color=DETECTED, markersize=9, markeredgewidth=2)
    axes.set_title("Scores, and threshold", fontsize=10)
    axes.set_xlabel("Integrated score")
    known = maps.scores.select(["cell", "range_m"]).drop_null().group_by("cell").aggregate([("range_m", "min")])
    if len(known):
        known = known.sort_by("cell").take(np.unique(np.linspace(0, len(known) - 1, 5).round().astype(int)))
        ranges = axes.secondary_yaxis("right")
        ranges.set_yticks(known["cell"].to_numpy(), [f"{metres:.0f}" for metres in known["range_m_min"].to_numpy()])
        ranges.set_ylabel("Range (m)")


def event_picture(excerpt: dict[str, Any], prf: float, carrier: float) -> bytes:
    """An event's scalogram, in the rows that the shipped model sees, over its Doppler track."""
    iq = np.array(excerpt["i"]) + 1j * np.array(excerpt["q"])
    bank = velocity_bank(carrier)
    scaled = torch.from_numpy((iq / max(iq.std(), 1e-300)).astype(np.complex64))
    level_db = 20 * np.log10(Cwt(bank, pulses=len(iq), prf=prf, columns=512)(scaled).abs().numpy() + 1e-6)
    level_db -= np.percentile(level_db, 99.8)
    span = (excerpt["start_s"], excerpt["start_s"] + len(iq) / prf)

    figure = Figure(figsize=(6.6, 4.1), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2.6, 1))
    rows = len(level_db)
    shown = top.imshow(
        level_db,
        origin="lower",
        aspect="auto",
        extent=(*span, -0.5, rows - 0.5),
        vmin=-35,
        vmax=0,
        cmap="magma",
    )
    ticks = np.linspace(0, rows - 1, 7).astype(int)
    top.set_yticks(ticks, [f"{hz:.0f}".replace("-", "−") for hz in bank.centres_hz[ticks]])
    top.set_ylabel("Doppler (Hz)")
    figure.colorbar(shown, ax=top, label="dB", pad=0.01)
    bottom.plot(excerpt["track_s"], excerpt["track_hz"], ".-", color=DETECTED, markersize=3, linewidth=1)
    middle, reach = np.mean(excerpt["track_hz"]), max(np.ptp(excerpt["track_hz"]), 15)
    bottom.set(xlabel="Time (s)", ylabel="Track (Hz)", xlim=span, ylim=(middle - reach, middle + reach))
    bottom.grid(alpha=0.3)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
