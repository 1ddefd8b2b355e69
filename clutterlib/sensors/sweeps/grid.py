"""The pixels and windows that a scan lays over sweeps.

A pixel is about half a resolution each way. Rows of pixels wind on from turn to turn like a helix, so no bearing is a
seam, and rows that lie one turn apart have the same bearing. A window is 4 × 4 pixels: a range gate in a sector.
"""

import math
from dataclasses import dataclass

import numpy as np

from clutterlib.sensors.tile import Windows

WINDOW_PIXELS = 4
SWEEPS_SEEN = 4  # by the model at once: the one that is scored, and those before it
MARGIN = 6  # pixels about a turn, that its windows see


@dataclass(frozen=True)
class Grid:
    turn_s: float
    first_azimuth_deg: float  # where row 0 begins
    sense: int  # 1 if the antenna turns clockwise, and −1 if not
    sectors: int  # in a turn
    pixels: int  # along range
    pixel_cells: int  # of the file, in each
    first_range_m: float  # of the middle of pixel 0
    pixel_m: float
    beamwidth_deg: float
    resolution_m: float
    spoke_deg: float  # from one spoke to the next, as a rule
    dwell_spokes: float  # in a beamwidth
    step: float  # between two values of the video
    thresholded_at: float | None  # the value that means no echo, in video that is thresholded already

    @property
    def rows(self) -> int:
        """Of pixels, in a turn."""
        return self.sectors * WINDOW_PIXELS

    @property
    def row_deg(self) -> float:
        return 360 / self.rows

    @property
    def gates(self) -> int:
        return math.ceil(self.pixels / WINDOW_PIXELS)

    @property
    def windows(self) -> Windows:
        return Windows(1, 1, self.sectors / self.turn_s, self.sectors)

    def range_m(self, pixels: np.ndarray) -> np.ndarray:
        """Of their middles. They may be fractional, as may the rows below."""
        return self.first_range_m + self.pixel_m * pixels

    def azimuth_deg(self, rows: np.ndarray) -> np.ndarray:
        return (self.first_azimuth_deg + self.sense * self.row_deg * (rows + 0.5)) % 360

    def row_of(self, windows: np.ndarray, azimuth_deg: np.ndarray) -> np.ndarray:
        """The fractional row that has this bearing, in or beside each window."""
        middle = middle_pixel(windows)
        return middle + self.sense * ((azimuth_deg - self.azimuth_deg(middle) + 180) % 360 - 180) / self.row_deg


def middle_pixel(windows: np.ndarray) -> np.ndarray:
    """Of each gate or sector."""
    return WINDOW_PIXELS * windows + (WINDOW_PIXELS - 1) / 2


def by_window(image: np.ndarray) -> np.ndarray:
    """(rows, pixels) as (gates, sectors, the 16 pixels of each), with NaN beyond the last pixel."""
    padded = np.pad(image, ((0, 0), (0, -image.shape[1] % WINDOW_PIXELS)), constant_values=np.nan)
    split = padded.reshape(len(image) // WINDOW_PIXELS, WINDOW_PIXELS, -1, WINDOW_PIXELS).transpose(2, 0, 1, 3)
    return split.reshape(*split.shape[:2], -1)
