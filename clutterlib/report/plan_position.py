"""A rotating radar's pictures from above: the frames of its video, and where its windows were detected."""

import base64
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from clutterlib.report.notation import cell_edges_m
from clutterlib.report.plots import CLEAR, DETECTED, by_polarisation, ring
from clutterlib.report.svg import Axes, picture, round_ticks, text
from clutterlib.sensors.sweeps.pictures import Frame, from_above
from clutterlib.storage.schemas import Row, Summary

# Of the video, from none to the brightest.
SCOPE_COLOURS = ("#06121f", "#1d4e6b", "#5f9191", "#c9bd7a", "#ffe9a8")
SIDE = 520  # of a map of detections, in pixels
MOST_BEARINGS, MOST_RINGS = 360, 130


def frames(row: Summary) -> Markup | None:
    """It shows the last frame. The page's script takes all of them from it, and draws the tracks over them."""
    if not (held := [Frame(**frame) for frame in row.get("frames") or ()]):
        return None
    sweeps = row["sweeps"] or {}
    primaries = np.array([list(bytes.fromhex(colour[1:])) for colour in SCOPE_COLOURS]).T / 255
    tables = "".join(
        f'<feFunc{name} type="table" tableValues="{" ".join(f"{value:.3f}" for value in values)}"/>'
        for name, values in zip("RGB", primaries, strict=True)
    )
    images = (
        f'<image href="data:image/jpeg;base64,{base64.b64encode(frame.jpeg).decode()}" width="1" height="1" '
        f'data-frame="[{frame.time_s:.2f},{frame.east_m:.1f},{frame.north_m:.1f},{frame.reach_m:.1f}]"/>'
        for frame in held
    )
    facts = {
        "start": row["first_window"] * row["hop_s"],
        "end": (row["last_window"] + 1) * row["hop_s"],
        "turn": sweeps["turn_s"],
        "latitude": sweeps["latitude"],
        "longitude": sweeps["longitude"],
    }
    return picture(
        1,
        1,
        "Plan-position picture of the video",
        f'<filter id="scope-colours" color-interpolation-filters="sRGB"><feComponentTransfer>{tables}',
        '</feComponentTransfer></filter><g filter="url(#scope-colours)">',
        *images,
        "</g>",
        attributes='class="frames" style="max-width: 640px" '
        + " ".join(f'data-{name}="{value}"' for name, value in facts.items() if value is not None),
    )


def window_azimuth_deg(row: Summary, window: np.ndarray) -> np.ndarray:
    """Of the middle of each."""
    sweeps = row["sweeps"] or {}
    turned_deg = (window + 0.5) * (360 if sweeps["clockwise"] else -360) / sweeps["sectors"]
    return np.asarray((sweeps["first_azimuth_deg"] + turned_deg) % 360)


def detections(scores: Iterable[pa.Table], row: Summary, events: list[Row]) -> dict[str | None, Markup]:
    """For each polarisation, a map about the radar of how often each place was detected, with `events` ringed."""
    cells = row["last_cell"] + 1 - row["first_cell"]
    shape = min((row["sweeps"] or {})["sectors"], MOST_BEARINGS), min(cells, MOST_RINGS)
    counts = defaultdict[str | None, np.ndarray](lambda: np.zeros((2, shape[0] * shape[1])))
    for pol, piece in by_polarisation(scores):
        azimuth_deg = window_azimuth_deg(row, np.rint(piece["time_s"].to_numpy() / row["hop_s"]))
        ring_of = (piece["cell"].to_numpy().astype(int) - row["first_cell"]) * shape[1] // cells
        pixel = (azimuth_deg * shape[0] / 360).astype(int) % shape[0] * shape[1] + ring_of
        counts[pol] += [np.bincount(own, minlength=shape[0] * shape[1]) for own in (pixel[piece["detected"]], pixel)]
    near_m, far_m = cell_edges_m(row, row["first_cell"], row["last_cell"]) or (0, cells)
    axes = Axes(76, 28, SIDE, SIDE, (-far_m, far_m), (-far_m, far_m))

    ringed = [] if (row["sweeps"] or {})["thresholded"] else events

    def drawn(pol: str | None, detected: np.ndarray, scored: np.ndarray) -> Markup:
        share = np.where(scored, detected / np.maximum(scored, 1), np.nan)
        shade = np.where(detected, 0.25 + 0.75 * share, share).reshape(shape)  # so that one detection shows
        image = from_above(shade, (near_m, (far_m - near_m) / shape[1]), far_m, SIDE)
        placed = [event for event in reversed(ringed) if event["pol"] == pol and event["azimuth_deg"] is not None]
        places = (event["range_m"] * np.exp(1j * np.radians(event["azimuth_deg"])) for event in placed)
        return picture(
            SIDE + 100,
            SIDE + 72,
            "Map of detections about the radar",
            axes.image(image[::-1], (0, 1), f"{CLEAR} {DETECTED}"),
            axes.frame("Detections"),
            text(76 + SIDE, 15, "darker where there are more; grey is unscored", "end"),
            axes.below("East of the radar (m)", round_ticks(axes.x_limits, 7)),
            axes.beside("North of the radar (m)", round_ticks(axes.y_limits, 7)),
            *(ring(axes, place.imag, place.real, event["rank"]) for event, place in zip(placed, places, strict=True)),
            attributes=f'style="max-width: {SIDE + 100}px"',
        )

    return {pol: drawn(pol, *own) for pol, own in counts.items()}
