"""Mending a track that broke: finding the later track that its line runs into."""

from collections.abc import Iterator

import numpy as np

from clutterlib.tracking.beam import Beam
from clutterlib.tracking.kinematics import SEEN_BEYOND_CELLS, fit_line
from clutterlib.tracking.neighbours import END_PLOTS, OVERHANG_LOOKS, SURGE_MPS, UNDER_WAY_MPS
from clutterlib.tracking.pairs import pairs_within

LONGEST_BREAK = 1.5  # times the longest fade that the linker follows a track through
TURNING_MPS2 = 1.2
TURN_PLOTS = 4
SPEED_CHANGE = 0.4  # of its speed, that an object may gain or lose in a break


def mended_breaks(tracks: list[np.ndarray], beam: Beam) -> Iterator[tuple[int, int]]:
    """Each track that ends and the one that goes on from it, the best fit first."""
    start, end = np.reshape([plots["clock_s"][[0, -1]] for plots in tracks], (-1, 2)).T / beam.look_s
    by_start = np.argsort(start)
    ending, starting = pairs_within(end - OVERHANG_LOOKS, end + LONGEST_BREAK * beam.longest_fade, start[by_start])
    pairs = zip(ending.tolist(), by_start[starting].tolist(), strict=True)
    in_order = ((one, other) for one, other in pairs if start[one] < start[other] and end[one] < end[other])
    continued, continuing = set[int](), set[int]()
    for misfit, one, other in sorted((_misfit(tracks[a], tracks[b], beam), a, b) for a, b in in_order):
        if misfit < 1 and one not in continued and other not in continuing:
            continued.add(one)
            continuing.add(other)
            yield one, other


def _misfit(before: np.ndarray, after: np.ndarray, beam: Beam) -> float:
    """Under 1 if one track runs into the other. A sharp turn has no line, but its Doppler goes on."""
    misfit = _lines_misfit((before[-END_PLOTS:], after[:END_PLOTS]), beam)
    last, first = before[-1:], after[:1]
    apart_s = abs(first["clock_s"][0] - last["clock_s"][0])
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(last), beam.clear_doppler_hz(first))[0]
    if apart_s <= OVERHANG_LOOKS * beam.look_s and apart_mps < TURNING_MPS2 * (apart_s + beam.look_s):
        return min(misfit, _lines_misfit((before[-TURN_PLOTS:], after[:TURN_PLOTS]), beam))
    return misfit


def _lines_misfit(ends: tuple[np.ndarray, np.ndarray], beam: Beam) -> float:
    one, other = (fit_line(end, beam) for end in ends)
    apart_s = other.clock_s - one.clock_s
    slope_error = np.hypot(one.slope_error, other.slope_error)
    # The better known of the two speeds bridges the break, or their mean does if the object changed speed in it.
    surer = min(one, other, key=lambda line: line.slope_error)
    slopes = np.array([surer.slope, (one.slope + other.slope) / 2])
    slack = 1 + max(np.median(end["width_cells"]) for end in ends) / 2 + min(2 * surer.slope_error * apart_s, 3)
    # A boat shows for a while at the edge of masked or dead cells, which bends both lines. Its Doppler is not bent.
    apart_mps = beam.doppler_apart_mps(beam.clear_doppler_hz(ends[0])[:, None], beam.clear_doppler_hz(ends[1]))
    is_under_way = min(abs(one.slope), abs(other.slope)) > UNDER_WAY_MPS * beam.cells_a_metre
    if is_under_way and one.slope * other.slope > 0 and np.mean(apart_mps < SURGE_MPS / 2) > 0.5:
        slack += SEEN_BEYOND_CELLS
    place = np.abs(other.cell - one.cell - slopes * apart_s).min() / slack
    change = UNDER_WAY_MPS * beam.cells_a_metre + SPEED_CHANGE * max(abs(one.slope), abs(other.slope))
    speed = abs(other.slope - one.slope) / (change + 3 * slope_error)
    return float(max(place, speed))
