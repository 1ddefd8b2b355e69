"""A plot in the plane, as a follower holds it and as the linker needs it."""

import math

import numpy as np

from clutterlib.tracking.linking import Plots

PLOT_SHARES = (0.03, 0.2)  # the least and the most of clutter's windows that give a plot,
PLOTS_A_SWEEP = 3000  # and between those, how many do
OBJECT_EXCESS = 3.0  # the mean of a faint object's `excess`; clutter's is 1
MOST_EXCESS = 9.0  # beyond it a strength says no more, as a spike may be as strong
BORROWED = -1  # the `plot` of one that stands for an object while another object's echo covers it

PLOT = np.dtype(
    [
        ("number", "i8"),  # in the chain
        ("plot", "i8"),  # its row in the recording's plots
        ("recording", "i4"),  # its index in the chain
        ("look", "i4"),  # turns from the chain's start
        ("clock_s", "f8"),  # from the chain's start
        ("time_s", "f8"),
        ("place", "c16"),  # in the chain's frame
        ("sight", "c8"),  # from the radar to it. It is 1 where the radar's place is not known
        *((name, "f4") for name in ("along_m", "across_m")),  # the deviations of its place, by the line of sight
        *((name, "f4") for name in ("length_m", "breadth_m")),  # of its echo, along that line and across it
        ("shadow_m", "f4"),  # another object within this distance gives no plot of its own
        *((name, "f4") for name in ("score", "strength", "scr_db")),
        ("excess", "f4"),  # −ln of the share of clutter's plots that are as strong; NaN if strengths are not known
        ("log_density", "f4"),  # of clutter's plots around it, in a square metre and a look
        ("is_extended", "?"),
        ("is_raised", "?"),  # it is a peak within a wide echo, as of land or rain
        ("is_ashore", "?"),
        ("is_ghostly", "?"),  # it lies where a stronger echo of its look would have a sidelobe or a multiple
    ],
    align=True,  # or a search of one field would copy it
)


def plot_share(windows_a_sweep: int) -> float:
    """Weaker plots find fainter objects, and take longer to link."""
    return float(np.clip(PLOTS_A_SWEEP / windows_a_sweep, *PLOT_SHARES))


def boldness_of(plots: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of each plot's strength, for a faint object against clutter."""
    excess = np.minimum(plots["excess"].astype(float), MOST_EXCESS)
    return np.nan_to_num(excess * (1 - 1 / OBJECT_EXCESS) - math.log(OBJECT_EXCESS))


def points_of(plots: np.ndarray, look_s: float) -> Plots:
    boldness = boldness_of(plots)
    place = plots["place"]
    return Plots(
        number=plots["number"],
        time=plots["look"].astype(float),
        position=np.array([place.real, place.imag, np.angle(plots["sight"]), plots["clock_s"] / look_s]),
        variance=np.array([plots["along_m"], plots["across_m"]], float) ** 2,
        radius=plots["length_m"] / 4.0,
        shadow=plots["shadow_m"],
        evidence=boldness - plots["log_density"],
        boldness=boldness,
        traits=1.5 * np.log([np.nan_to_num(plots["excess"]) + 2, plots["length_m"] + 1]),
        signature=np.full(len(plots), np.nan),
    )


def by_sight(offset: np.ndarray, sight: np.ndarray) -> np.ndarray:
    """Offsets with their real part along the line of sight, and their imaginary part across it."""
    return offset * np.exp(-1j * np.angle(sight))


def is_aboard(plots: np.ndarray) -> bool:
    """Whether the radar moved while it gave them."""
    radar = plots["place"] - plots["sight"]
    return bool(plots["length_m"].any() and np.abs(radar - radar[0]).max() > 1)


def as_points(place: np.ndarray) -> np.ndarray:
    """(places, 2), for a KDTree."""
    return np.column_stack([place.real, place.imag])
