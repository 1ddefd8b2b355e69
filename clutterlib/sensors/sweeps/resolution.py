"""Choosing a recording's grid. Few files state their beamwidth or pulse, so both are measured in the first turns."""

import numpy as np
import scipy

from clutterlib.errors import RecordingError, TooLargeError
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.grid import WINDOW_PIXELS, Grid
from clutterlib.sensors.sweeps.rotation import Rotation
from clutterlib.sensors.sweeps.video import is_live, read_video

MOST_TURN_SAMPLES = 2**27
MOST_MEASURED_SAMPLES = 2**19
FEWEST_CELLS, FEWEST_SPOKES = 8, 64  # in a spoke, and in a whole turn
FEWEST_PIXELS = 16  # along range, if there are as many cells
LEAST_REACH_M = 100.0
MOST_ROWS, MOST_PIXELS = 1024, 2048
BEAMWIDTH_LIMITS_DEG, USUAL_BEAMWIDTH_DEG = (0.7, 6.0), 1.4
MOST_RESOLUTION_CELLS = 16
THRESHOLDED_SHARE = 0.8  # of the video that has its lowest value
LEAST_CORRELATION = 0.04
WIDTH_OVER_LAG = 1.6  # an echo's width at half its power, over the lag at which clutter's correlation is halved


def grid_for(recording: Recording, rotation: Rotation) -> Grid:
    """`rotation` has been given at least the first turn, or all that there is."""
    assert recording.sweeps is not None
    assert recording.range_m is not None
    _check_size(recording, 360 / rotation.spoke_deg)
    if (farthest_m := recording.range_m[-1]) < LEAST_REACH_M:
        raise RecordingError(
            f"{recording.name}: its farthest cell is at {farthest_m:.3g} m, under {LEAST_REACH_M:g}. "
            "Give range_m in metres, not kilometres or miles."
        )
    video = _first_live_turn(recording, rotation)
    thinned = max(video.size // MOST_MEASURED_SAMPLES, 1)
    by_spoke, by_cell = video[::thinned].astype(np.float32), video[:, ::thinned].T.astype(np.float32, order="C")
    values = np.unique(by_spoke[np.isfinite(by_spoke)])
    cell_m = float(recording.range_m[1] - recording.range_m[0])
    # Spokes a few degrees apart share the level's fall with range, and little else.
    apart = by_spoke - np.roll(by_spoke, max(len(by_spoke) // 50, 1), axis=0)
    resolution_cells = max(_width(apart, MOST_RESOLUTION_CELLS), 1)
    low, high = BEAMWIDTH_LIMITS_DEG
    measured_deg = _width(by_cell, high / rotation.spoke_deg) * rotation.spoke_deg
    stated_deg = None if "beamwidth_deg" in recording.assumed else recording.beamwidth_deg
    beamwidth_deg = stated_deg or float(np.clip(measured_deg or USUAL_BEAMWIDTH_DEG, low, high))
    thresholded_at = _thresholded_at(by_spoke, values)
    across = 2 if thresholded_at is None else 3  # pixels to a resolution; a threshold widens strong echoes
    rows = np.clip(360 / max(beamwidth_deg / across, rotation.spoke_deg), FEWEST_SPOKES, MOST_ROWS)
    pixel_cells = max(
        min(round(resolution_cells / across), recording.cells // FEWEST_PIXELS), -(-recording.cells // MOST_PIXELS), 1
    )
    return Grid(
        turn_s=rotation.turn_s,
        first_azimuth_deg=float(recording.sweeps.read_spokes(slice(0, 1)).azimuth_deg[0]),
        sense=rotation.sense,
        sectors=round(rows / WINDOW_PIXELS),
        pixels=recording.cells // pixel_cells,
        pixel_cells=pixel_cells,
        first_range_m=float(recording.range_m[:pixel_cells].mean()),
        pixel_m=cell_m * pixel_cells,
        beamwidth_deg=beamwidth_deg,
        resolution_m=resolution_cells * cell_m,
        spoke_deg=rotation.spoke_deg,
        dwell_spokes=beamwidth_deg / rotation.spoke_deg,
        step=float(np.diff(values).min()) if len(values) > 1 else 1.0,
        thresholded_at=thresholded_at,
    )


def _first_live_turn(recording: Recording, rotation: Rotation) -> np.ndarray:
    """The video of one turn, from the first spoke that isn't flat. A radar may be recorded before it transmits."""
    assert recording.sweeps is not None
    for turn in (turn for run in rotation.seen for turn in run):
        own, _, turned = rotation.between(turn - 0.5 * (turn == 0), turn + 1, recording.sweeps.read_spokes)
        if len(turned) and (live := np.flatnonzero(is_live(read_video(recording, own, dwell_spokes=1)))).size:
            own, _, _ = rotation.between(turned[live[0]], turned[live[0]] + 1, recording.sweeps.read_spokes)
            return read_video(recording, own, dwell_spokes=1)
    raise RecordingError(f"{recording.name}: its video is flat in every spoke. Record while the radar transmits.")


def _check_size(recording: Recording, spokes: float) -> None:
    size = f"{recording.name}: a turn has {spokes:,.0f} spokes × {recording.cells:,} cells"
    if spokes < FEWEST_SPOKES or recording.cells < FEWEST_CELLS:
        raise RecordingError(
            f"{size}, too few to judge clutter by. "
            f"Give {FEWEST_SPOKES} × {FEWEST_CELLS} or more, with azimuth_deg in degrees."
        )
    if spokes * recording.cells > MOST_TURN_SAMPLES:
        raise TooLargeError(
            f"{size}, and the limit is {MOST_TURN_SAMPLES:,} samples. Average spokes, or cut the range."
        )


def _thresholded_at(video: np.ndarray, values: np.ndarray) -> float | None:
    if len(values) <= 2:
        return float(values[0]) if len(values) else None
    has_echo = video > values[0]
    live = has_echo[has_echo.any(axis=1)][:, has_echo.any(axis=0)]  # not a blank sector, or padding
    return float(values[0]) if 1 - live.mean() > THRESHOLDED_SHARE else None


def _width(series: np.ndarray, most: float) -> float:
    """Of an echo along each row, in samples; 0 if neighbours are unrelated. Noise adds only to a lag of 0."""
    most = int(min(max(most, 3), series.shape[1] // 4))
    is_known = np.isfinite(series)

    def mean(values: np.ndarray, length: int) -> np.ndarray:
        sums = (
            scipy.ndimage.uniform_filter1d(own, length, output="f4")
            for own in (np.where(is_known, values, 0), is_known)
        )
        return next(sums) / np.maximum(next(sums), 1e-3)

    series = series / (np.abs(series[is_known]).max(initial=0) or 1)  # so that its squares fit single precision
    detail = np.where(is_known, series - mean(series, 6 * most + 1), 0)
    level = np.sqrt(mean(detail**2, 12 * most + 1).clip(0))
    detail = np.clip(detail / np.maximum(level, 1e-3 * level.mean() + 1e-30), -3, 3).ravel()
    correlation = np.array([detail[lag:] @ detail[: len(detail) - lag] for lag in range(most + 1)])
    if correlation[1] <= LEAST_CORRELATION * correlation[0]:
        return 0.0
    falling = np.minimum.accumulate(correlation[1:])
    # A parabola through lags 1 and 2 says what lag 0 would be without noise.
    at_zero = min(falling[0] + (falling[0] - falling[1]) / 3, correlation[0])
    lag = np.interp(-at_zero / 2, -np.append(at_zero, falling), np.arange(most + 1))
    return min(WIDTH_OVER_LAG * float(lag), most)
