"""From spokes to pixels: interference is taken out, and the video is averaged onto the grid."""

import numpy as np
import scipy

from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sweeps.doppler import video_of_iq
from clutterlib.sensors.sweeps.grid import Grid

FEWEST_MEDIAN_SPOKES = 2.5  # in a beamwidth, for an echo to outlast a median of three
STREAK_PIXELS, STREAK_SHARE = 24, 0.9  # with fewer, interference is a spoke that tops its neighbours for so long


def read_video(recording: Recording, spokes: slice, dwell_spokes: float) -> np.ndarray:
    """(spokes, cells), in the file's own type unless it is I/Q."""
    values = recording.read_pings(pings=spokes)
    return video_of_iq(values, dwell_spokes) if np.iscomplexobj(values) else values


def is_live(video: np.ndarray) -> np.ndarray:
    """Whether each spoke has more than one value."""
    return np.fmax.reduce(video, axis=1) > np.fmin.reduce(video, axis=1)


def without_interference(video: np.ndarray, dwell_spokes: float, pixel_cells: int = 1) -> np.ndarray:
    """Another radar's pulses show in one spoke each, where an echo fills a beam. A lone NaN is filled in too."""
    if len(video) < 3:
        return video
    padded = np.concatenate([video[1:2], video, video[-2:-1]])
    higher = np.fmax(padded[:-2], padded[2:])
    if dwell_spokes >= FEWEST_MEDIAN_SPOKES:
        return np.fmax(np.fmin(video, higher), np.fmin(padded[:-2], padded[2:]))
    share = scipy.ndimage.uniform_filter1d(video > higher, STREAK_PIXELS * pixel_cells, output=np.float32)
    is_streak = scipy.ndimage.maximum_filter1d(share > STREAK_SHARE, STREAK_PIXELS * pixel_cells)
    return np.where(is_streak | np.isnan(video), np.fmin(video, higher), video)


def on_grid(video: np.ndarray, spoke_rows: np.ndarray, rows: int, grid: Grid) -> np.ndarray:
    """Float32 (rows, pixels), from spokes at fractional rows. A row that no spoke is near is NaN."""
    cells = grid.pixels * grid.pixel_cells
    along_range = video[:, : cells : grid.pixel_cells].astype(np.float32)
    for offset in range(1, grid.pixel_cells):
        along_range += video[:, offset : cells : grid.pixel_cells]
    spacing = grid.spoke_deg / grid.row_deg
    reach = max(0.5 + spacing / 2, 1.25 * spacing)
    near = np.ceil(spoke_rows - reach).astype(int)[:, None] + np.arange(int(2 * reach) + 1)
    weights = np.clip((reach - np.abs(near - spoke_rows[:, None])) / min(spacing, reach), 0, 1)
    used = (weights > 0) & (near >= 0) & (near < rows)
    total = np.bincount(near[used], weights[used], rows)
    shares = (weights[used] / total[near[used]] / grid.pixel_cells).astype(np.float32)
    pixels = scipy.sparse.csr_array((shares, (near[used], used.nonzero()[0])), (rows, len(video))) @ along_range
    return _with_lone_rows(pixels, total > 0)


def _with_lone_rows(pixels: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """A row that a lost spoke leaves empty is the mean of its neighbours."""
    pixels[~is_known] = np.nan
    lone = 1 + np.flatnonzero(~is_known[1:-1] & is_known[:-2] & is_known[2:])
    pixels[lone] = (pixels[lone - 1] + pixels[lone + 1]) / 2
    return pixels
