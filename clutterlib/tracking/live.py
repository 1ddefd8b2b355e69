"""The link stage for a stream. It judges the recent past after each step, and tells how each contact has changed."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import CONVINCING, Row, Summary
from clutterlib.tracking.breaks import LONGEST_BREAK
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.contacts import follower_for
from clutterlib.tracking.following import listed
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.tables import Contact

MEMORY_LOOKS = 256  # of plots, from which a contact is judged
# `expected_false` counts the clutter since the stream began: at least the first of these, and at most the second.
COUNTED_LOOKS = (128, 3600)
_RARITY = ("expected_false", "expected_false_in_archive")
_AT_START = ("start_s", "start_utc", "start_range_m")


@dataclass
class _Known:
    """A contact that has been confirmed."""

    number: int
    plots: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # their numbers, as far as they are remembered
    row: Row = field(default_factory=dict)  # as it was last told
    tracked_s: float = -np.inf  # the time of its track's last row
    has_ended: bool = False


class LiveContacts:
    """`row` describes the stream as a recording. Rows for contacts, and tables of tracks, are added to lists."""

    def __init__(self, row: Summary, position: Position | None, next_number: Callable[[], int]) -> None:
        self._row = row
        self._position = position
        self._next_number = next_number
        self._follower = follower_for(row)
        self._look_s = self._follower.look_s
        self._least_looks = COUNTED_LOOKS[0] * self._follower.places(row)
        self._follower.begin_recording(row | {"looks": self._least_looks})
        self._weak = deque[tuple[float, int, list[float]]]()  # each push's time, the looks before it, and its merits
        self._known = list[_Known]()
        self._plots = 0

    def push(self, plots: Iterable[pa.Table], row: Summary, contacts: list[Row], tracks: list[pa.Table]) -> None:
        """Takes the plots of the next looks, with the row as it is after them."""
        now_s = row["last_window"] * row["hop_s"]
        self._follower.forget_before(now_s - MEMORY_LOOKS * self._look_s, now_s)
        for table in plots:
            own = self._follower.plots_in(table)
            own["plot"] = self._plots + np.arange(len(own))
            own["clock_s"] = own["time_s"]
            self._plots += len(own)
            self._follower.push(own)
        self._weak.append((now_s, self._row["looks"], self._follower.merits.pop(0, [])))
        while self._weak[0][0] < now_s - COUNTED_LOOKS[1] * self._look_s:
            self._weak.popleft()
        self._row = row
        objects, live_plots = self._follower.so_far()
        claims = self._claims(objects, contacts)
        self._tell_changes(claims, contacts, tracks)
        for known, contact in claims:
            is_lost = contact.plots["clock_s"][-1] < now_s - LONGEST_BREAK * self._follower.longest_fade * self._look_s
            if is_lost and not np.isin(known.plots, live_plots).any():
                _end(known, "fading", contacts)

    def end(self, cause: str, contacts: list[Row]) -> None:
        for known in self._known:
            _end(known, cause, contacts)

    def _judged(self, objects: list[Candidate]) -> list[Contact]:
        looks = max(self._row["looks"] - self._weak[0][1], 1)
        merits = [merit for _, _, own in self._weak for merit in own] + [merit for _, merit in objects]
        clutter = self._follower.clutter(np.array(merits), looks)
        scale = max(self._least_looks / looks, 1)
        return listed(
            [Contact(own.plots, self._follower.expected_false(own, clutter, scale), looks) for own in objects]
        )

    def _claims(self, objects: list[Candidate], contacts: list[Row]) -> list[tuple[_Known, Contact]]:
        """Each contact with its object. Where two share one, the earlier keeps it, and the other ends."""
        judged = self._judged(objects) if objects else []
        owners = {number: index for index, own in enumerate(judged) for number in own.plots["number"].tolist()}
        by_object = dict[int, _Known]()
        for known in self._known:
            shared = [owners[number] for number in known.plots.tolist() if number in owners]
            if not shared:
                is_old = known.row["end_s"] < self._weak[-1][0] - (MEMORY_LOOKS / 2) * self._look_s
                _end(known, "fading" if is_old else "doubt", contacts)
            elif by_object.setdefault(index := int(np.bincount(shared).argmax()), known) is not known:
                _end(known, "merging", contacts)
                by_object[index].plots = np.union1d(by_object[index].plots, known.plots)
        for index, contact in enumerate(judged):
            # What has faded may show again, as a contact of its own.
            is_back = index in by_object and by_object[index].has_ended and _is_newer(contact, by_object[index])
            if (index not in by_object or is_back) and contact.expected_false < CONVINCING:
                by_object[index] = _Known(self._next_number())
        self._known = sorted(by_object.values(), key=lambda known: known.number)
        return [(known, judged[index]) for index, known in by_object.items() if not known.has_ended]

    def _tell_changes(self, claims: list[tuple[_Known, Contact]], contacts: list[Row], tracks: list[pa.Table]) -> None:
        changed = [(known, contact) for known, contact in claims if _is_newer(contact, known)]
        if not changed:
            return
        chain = Chain([self._row | {"looks": changed[0][1].looks}])
        linked = self._follower.tables([contact for _, contact in changed], chain, self._position)
        index = linked.tracks["contact"].to_numpy() - 1
        time_s = linked.tracks["time_s"].to_numpy()
        is_new = time_s > np.array([known.tracked_s for known, _ in changed])[index] + self._look_s / 2
        numbers = pa.array(np.array([known.number for known, _ in changed], np.int32)[index])
        tracks.append(linked.tracks.set_column(0, "contact", numbers).filter(is_new))
        for place, row in enumerate(linked.contacts.take(pc.sort_indices(linked.contacts["contact"])).to_pylist()):
            known, contact = changed[place]
            new_plots = int(np.sum(contact.plots["number"] > known.plots.max(initial=-1)))
            known.row = _merged(known.row, row | {"contact": known.number, "plots": new_plots})
            known.plots = contact.plots["number"].copy()
            known.tracked_s = max(known.tracked_s, time_s[index == place].max(initial=-np.inf))
            contacts.append(known.row)


def _is_newer(contact: Contact, known: _Known) -> bool:
    return bool(contact.plots["number"][-1] > known.plots.max(initial=-1))


def _merged(earlier: Row, latest: Row) -> Row:
    """The latest row knows only the remembered plots, so the earlier one says where the contact began."""
    if not earlier:
        return latest | {"state": "confirmed", "ended_by": None}
    began = earlier if earlier["start_s"] < latest["start_s"] else latest
    return latest | {
        **{name: began[name] for name in _AT_START},
        "duration_s": latest["end_s"] - began["start_s"],
        "first_cell": min(earlier["first_cell"], latest["first_cell"]),
        "last_cell": max(earlier["last_cell"], latest["last_cell"]),
        "plots": earlier["plots"] + latest["plots"],
        "state": "updated",
        "ended_by": None,
    }


def _end(known: _Known, cause: str, contacts: list[Row]) -> None:
    """One that turns out to be no object of its own is left with no `expected_false`, so that no cut keeps it."""
    if not known.has_ended:
        withdrawn = dict.fromkeys(_RARITY) if cause in ("merging", "doubt") else {}
        contacts.append(known.row | withdrawn | {"state": "ended", "ended_by": cause})
    known.has_ended = True
