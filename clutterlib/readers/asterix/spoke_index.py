"""From one stream's messages, as they arrived, to its spokes in order."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import scipy  # which loads each submodule on first use

from clutterlib.readers.asterix.messages import UNKNOWN_PACKING
from clutterlib.readers.asterix.spool import Spool
from clutterlib.readers.asterix.survey import BATCH_MESSAGES, MESSAGE, Stream, Survey
from clutterlib.readers.sweeps.gap_notes import Gaps
from clutterlib.readers.sweeps.logged_spokes import DAY_S, LARGEST_FALL_S

LATEST_MESSAGES = 256  # a counter that steps back by more has started again
_JUDGED_STAMPS = 9  # the median of which shows up one that is garbled
SPOKE = np.dtype([("time_s", "f8"), ("azimuth_deg", "f8"), ("first_message", "i8"), ("messages", "i4")])


class SpokeIndex:
    """Messages that are late are put in their place, copies are dropped, and what is missing is noted in `gaps`."""

    def __init__(self, survey: Survey, stream: Stream, durations_fs: Collection[int]) -> None:
        self.messages, self.spokes = Spool(MESSAGE), Spool(SPOKE)
        self.gaps = Gaps()
        self.spokes_by_duration = Counter[int]()
        self.cells_by_duration = dict[int, range]()
        self.bits = 1
        self.clock: str | None = None  # the field that times are taken from
        self._latest_s = np.nan
        self._last_counter: int | None = None
        self._late_spokes = 0
        held = np.empty(0, MESSAGE)
        for batch in _batches(survey, stream, durations_fs):
            held = _in_order(np.concatenate([held, batch]))
            starts = _spoke_starts(held)
            # The last ones wait for any that are late, and for the rest of their spoke.
            ready = int(starts[starts <= len(held) - LATEST_MESSAGES].max(initial=0))
            self._add(held[:ready])
            held = held[ready:]
        self._add(held)
        if self._late_spokes:
            self.gaps.add(f"{self._late_spokes:,} spokes are left out, as their time goes back")

    def _add(self, messages: np.ndarray) -> None:
        if not len(messages):
            return
        starts = _spoke_starts(messages)
        first = messages[starts]
        spokes = np.empty(len(starts), SPOKE)
        spokes["time_s"], is_late = self._times(first)
        width = (first["end_azimuth"] - first["start_azimuth"]).view(np.int16)
        spokes["azimuth_deg"] = (first["start_azimuth"] + width / 2) * 360 / 2**16 % 360
        spokes["first_message"] = len(self.messages) + starts
        spokes["messages"] = np.diff(starts, append=len(messages))
        self._note_gaps(messages)
        self._late_spokes += int(is_late.sum())
        self.messages.append(messages)
        self.spokes.append(spokes[~is_late])
        self.bits = max(self.bits, int(messages["bits"].max()))
        for duration, count in Counter(first["cell_fs"].tolist()).items():
            own = messages[messages["cell_fs"] == duration]
            cells = range(own["first_cell"].min(), (own["first_cell"] + own["cells"]).max())
            earlier = self.cells_by_duration.get(duration, cells)
            self.cells_by_duration[duration] = range(min(cells.start, earlier.start), max(cells.stop, earlier.stop))
            self.spokes_by_duration[duration] += count

    def _times(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each spoke's stamp, carried on past midnight, or NaN; and whether it is earlier than those before it."""
        # Some radars send a time of day that stands still.
        clocks = (
            key for key in ("time_of_day_s", "captured_s") if len(np.unique(first[key][np.isfinite(first[key])])) > 1
        )
        self.clock = self.clock or next(clocks, None)
        stamps_s = first[self.clock].copy() if self.clock else np.full(len(first), np.nan)
        known = np.flatnonzero(np.isfinite(stamps_s))
        is_late = np.zeros(len(first), bool)
        if not len(known):
            return stamps_s, is_late
        # Mirrored, so that the first and last are judged too.
        usual_s = scipy.ndimage.median_filter(stamps_s[known], _JUDGED_STAMPS, mode="mirror")
        is_sound = np.abs((stamps_s[known] - usual_s + DAY_S / 2) % DAY_S - DAY_S / 2) < LARGEST_FALL_S
        stamps_s[known[~is_sound]] = np.nan
        if len(known := known[is_sound]):
            before_s = stamps_s[known[0]] if np.isnan(self._latest_s) else self._latest_s
            period_s = DAY_S if self.clock == "time_of_day_s" else 1e12
            carried_s = np.unwrap(np.append(before_s, stamps_s[known]), period=period_s)
            latest_s = np.maximum.accumulate(carried_s)
            is_late[known] = (latest_s - carried_s)[1:] > LARGEST_FALL_S / 2
            stamps_s[known], self._latest_s = carried_s[1:], latest_s[-1]
        return stamps_s, is_late

    def _note_gaps(self, messages: np.ndarray) -> None:
        counters = messages["counter"]
        before = np.insert(counters[:-1], 0, counters[0] if self._last_counter is None else self._last_counter)
        steps = (counters - before).view(np.int32)
        skips = np.flatnonzero(steps > 1)
        self.gaps.extend(
            (f"{steps[at] - 1:,} messages are missing after number {before[at]}" for at in skips), len(skips)
        )
        self._last_counter = int(counters[-1])


def _batches(survey: Survey, stream: Stream, durations_fs: Collection[int]) -> Iterator[np.ndarray]:
    for start in range(0, len(survey.messages), BATCH_MESSAGES):
        batch = survey.messages[start : start + BATCH_MESSAGES]
        is_own = (batch["source"] == stream[0]) & (batch["port"] == stream[1])
        if len(
            own := batch[is_own & np.isin(batch["cell_fs"], list(durations_fs)) & (batch["packing"] != UNKNOWN_PACKING)]
        ):
            yield own


def _in_order(messages: np.ndarray) -> np.ndarray:
    """By their counters, and without copies."""
    steps = np.diff(messages["counter"], prepend=messages["counter"][0]).view(np.int32).astype(int)
    # What follows a new start comes after all that is before it, however late that was.
    places = np.cumsum(np.where(steps < -LATEST_MESSAGES, 2 * LATEST_MESSAGES, steps))
    ordered = messages[np.argsort(places, kind="stable")]
    is_copy = np.all([np.diff(ordered[key]) == 0 for key in ("counter", "start_azimuth", "first_cell")], axis=0)
    return ordered[np.append(True, ~is_copy)]


def _spoke_starts(messages: np.ndarray) -> np.ndarray:
    """A spoke that is split goes on at the same azimuth, further out."""
    goes_on = np.diff(messages["first_cell"]) > 0
    for key in ("start_azimuth", "end_azimuth", "cell_fs"):
        goes_on &= np.diff(messages[key]) == 0
    return np.flatnonzero(np.append(True, ~goes_on))
