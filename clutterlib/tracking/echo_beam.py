"""A sonar's beam of range gates, as the linker needs it. Gates may be a centimetre long, or metres."""

import math
from typing import ClassVar

import numpy as np

from clutterlib.tracking.beam import Beam
from clutterlib.tracking.motion import Motion

ECHO_PLOT_SHARE = 0.01  # of the windows of clutter, that are high enough for a plot
SPEED_MPS = 0.5
GATES_A_PING = (1.5, 6.0)  # the least and the most that this speed is taken to be
DRIFT, CRUISING, MANOEUVRING = 0.1, 0.05, 0.4  # as shares of that speed

SEABED_SEEN_SHARE = 0.8  # of the pings
SEABED_WIDTH_GATES = 3
TAIL_RATIO = 2.0  # it reaches this many times as far behind its peak as before,
TAILED_DB = 15.0  # and is this strong,
UNTAILED_DB = 30.0  # or so strong that its sidelobes hide that


class EchoBeam(Beam):
    least_strength: ClassVar = -math.log(ECHO_PLOT_SHARE)
    plots_a_cell: ClassVar = ECHO_PLOT_SHARE

    @property
    def motion(self) -> Motion:
        speed = SPEED_MPS * self.look_s / abs(self.cell_m) if self.cell_m and self.knows_time else 0
        speed = float(np.clip(speed, *GATES_A_PING))
        return Motion(1, speed, DRIFT * speed, CRUISING * speed, MANOEUVRING * speed)

    def variance(self, plots: np.ndarray) -> np.ndarray:
        """The peak of a long echo may be anywhere in it."""
        return 0.4**2 + (0.3 * (plots["width_cells"] - 1)) ** 2

    def body_cells(self, plots: np.ndarray, cells_a_second: np.ndarray) -> tuple[float, float]:
        """The width is shared out as the skirts are, since a peak may lie anywhere in an echo."""
        nearer, farther = _skirt_cells(plots)
        width = float(np.median(plots["width_cells"])) - 1
        return 0.5 + width * nearer / (nearer + farther), 0.5 + width * farther / (nearer + farther)

    def seabed_among(self, contacts: list[np.ndarray], looks: float) -> int | None:
        """It is the strongest of the long echoes that are in nearly every ping."""
        lasting = (index for index, plots in enumerate(contacts) if len(plots) >= SEABED_SEEN_SHARE * looks)
        like_seabed = (index for index in lasting if _is_like_seabed(contacts[index]))
        return max(like_seabed, key=lambda index: _scr_db(contacts[index]), default=None)


def _scr_db(plots: np.ndarray) -> float:
    return float(np.median(np.nan_to_num(plots["scr_db"])))


def _is_like_seabed(plots: np.ndarray) -> bool:
    width = np.median(plots["width_cells"])
    nearer, farther = _skirt_cells(plots)
    has_tail = farther > TAIL_RATIO * nearer
    is_sharp = width <= (nearer + farther) / 2  # a school is about as loud all along
    return bool(width >= SEABED_WIDTH_GATES and is_sharp and _scr_db(plots) > (TAILED_DB if has_tail else UNTAILED_DB))


def _skirt_cells(plots: np.ndarray) -> tuple[float, float]:
    """How far an echo usually reaches before the middle of its peak's gate, and behind it."""
    reaches = plots["cell"] - plots["near_skirt_cell"], plots["far_skirt_cell"] - plots["cell"]
    nearer, farther = (float(np.median(cells)) + 0.5 for cells in reaches)
    return nearer, farther
