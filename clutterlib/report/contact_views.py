"""What a page shows of contacts, as plain values that the scripts in static/ draw and mark.

A recording's page, the archive's index and the service's page each hold one such view.
"""

import hashlib
import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.report.sensor_views import described, is_listed_later, view_of
from clutterlib.report.spectrograms import Look, PlotsOf, spectrograms
from clutterlib.report.stored_tracks import Part, Tracks
from clutterlib.report.verdicts import verdict
from clutterlib.storage.scan_folder import PAGES, file_name
from clutterlib.storage.schemas import CONVINCING, Row, Summary

# Of a recording's row, which `Identity.of` reads beside its name.
IDENTITY_COLUMNS = ("path", "files", "cell_delays_ms")
LISTED_IN_INDEX = 1000
SPECTROGRAMS_IN_INDEX = 50
# Each contact gets an equal share of a page's points and looks, within these limits.
POINTS_A_PAGE, POINTS_LIMITS = 60_000, (30, 600)
LOOKS_A_PAGE, LOOKS_LIMITS = 8000, (8, 256)
# To mark a contact, a page must hold all its cells and times. Past these, it holds those of one recording.
MARKED_RECORDINGS_A_PAGE = 16
MARKED_ROWS_IN_INDEX = 1_000_000
MOST_LINKS = 6
MOST_FOLDERS = 100
_ANCHOR = ("east_m", "north_m", "latitude", "longitude")
_TIMES = ("start_utc", "end_utc")
_RANKING = ("contact", "expected_false_in_archive")


class Identity(NamedTuple):
    """What a browser keeps a recording's marks under. No model or setting changes its key."""

    name: str
    key: str  # tells it from other files of that name
    folder: str  # the same for all recordings that are named from one folder
    cell_delays_ms: list[float] | None  # a sonar's cells depend on the model, so its marks are placed by these

    @classmethod
    def of(cls, row: Summary) -> "Identity":
        name = row["recording"]
        path = posixpath.normpath(row.get("path") or "")
        key = digest_of(name, path, row.get("files"))
        return cls(name, key, digest_of(path.rpartition(name)[0]), row.get("cell_delays_ms"))


def digest_of(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Entry:
    """A contact as one page holds it."""

    facts: Row
    home: Part  # in the page's recording, or else where it shows best
    drawn: Sequence[Part]
    marked: Sequence[Part]
    linked: Sequence[str]  # recordings whose pages show more of it
    recordings: int  # that it spans


@dataclass(frozen=True)
class Selection:
    """All that a view is made from. It is cheap to make, and its digest tells whether a page is up to date."""

    entries: list[Entry]
    found: int
    total: int
    recordings: list[Identity]
    here: str | None  # the page's recording; None in the index
    folders: list[str]  # whose other recordings' marks are saved with the page's own

    @property
    def digest(self) -> str:
        """It leaves out where parts lie in the table, which a contact of another recording may change."""
        entries = [
            (entry.facts, entry.linked, entry.recordings, [part.checksum for part in (*entry.drawn, *entry.marked)])
            for entry in self.entries
        ]
        return digest_of(entries, self.found, self.total, self.recordings, self.here, self.folders)


class Contacts:
    """A scan's contacts, from which each page takes its own.

    Args:
        contacts: The table of contacts.
        tracks: Their tracks.
        plots_of: Gives the plots of a recording, by its name.
        recordings: The identity of every recording that was linked.
        rows: Each one's row by its name, with the columns that its view's notation needs.
    """

    def __init__(
        self,
        contacts: pa.Table,
        tracks: Tracks,
        plots_of: PlotsOf,
        recordings: Iterable[Identity],
        rows: dict[str, Summary],
    ) -> None:
        self.tracks = tracks
        self.plots_of = plots_of
        # A mark is of cells and times, which don't say where an object is under a beam that turns.
        self.can_mark = not any(view_of(row).in_plane for row in rows.values())
        self.identities = {identity.name: identity for identity in recordings}
        # The pages of a lone recording need no other's marks.
        folders = {identity.folder for identity in self.identities.values() if len(self.identities) > 1}
        self.folders = sorted(folders)[:MOST_FOLDERS]
        self.in_archive = dict(zip(*(contacts[name].to_pylist() for name in _RANKING), strict=True))
        in_scan = (contact for contact in _facts(contacts) if self._is_in_scan(contact["contact"]))
        self.facts = {contact["contact"]: described(contact, rows[contact["recording"]]) for contact in in_scan}

    @classmethod
    def of_recording(
        cls, row: Summary, identity: Identity, contacts: pa.Table, tracks: pa.Table, plots: pa.Table
    ) -> "Contacts":
        """For the results of one recording, in memory."""
        return cls(contacts, Tracks([tracks]), lambda _: [plots], [identity], {identity.name: row})

    def _is_in_scan(self, contact: int) -> bool:
        parts = self.tracks.of_contact.get(contact, ())
        return bool(parts) and all(part.recording in self.identities for part in parts)

    def found_in(self, recording: str) -> int:
        """How many of a recording's contacts the clutter of the whole archive is unlikely to explain."""
        return sum(self.in_archive[contact] < CONVINCING for contact in self._parts_in(recording))

    def _parts_in(self, recording: str) -> dict[int, Part]:
        parts = self.tracks.of_recording.get(recording, ())
        return {part.contact: part for part in parts if part.contact in self.facts}

    def for_page(self, recording: str) -> Selection:
        entries = []
        for contact, home in self._parts_in(recording).items():
            parts = self.tracks.of_contact[contact]
            index = bisect_left(parts, home.start, key=lambda part: part.start)
            beside = [part.recording for part in parts[max(index - 1, 0) : index + 2] if part is not home]
            marked = parts if len(parts) <= MARKED_RECORDINGS_A_PAGE else [home]
            entries.append(Entry(self.facts[contact], home, [home], marked, beside, len(parts)))
        entries.sort(key=lambda entry: (entry.facts["expected_false"], entry.facts["contact"]))
        found = sum(entry.facts["expected_false"] < CONVINCING for entry in entries)
        names = dict.fromkeys([recording, *(part.recording for entry in entries for part in entry.marked)])
        return Selection(entries, found, len(entries), [self.identities[n] for n in names], recording, self.folders)

    def for_index(self) -> Selection:
        """Its `expected_false` counts the clutter of the whole archive."""
        entries = []
        rows_left = MARKED_ROWS_IN_INDEX
        for contact in sorted(self.facts, key=lambda contact: (self.in_archive[contact], contact))[:LISTED_IN_INDEX]:
            facts = self.facts[contact] | {"expected_false": self.in_archive[contact]}
            parts = self.tracks.of_contact[contact]
            home = next((part for part in parts if part.recording == facts["recording"]), parts[0])
            marked = parts if parts[-1].stop - parts[0].start <= rows_left else [home]
            rows_left -= marked[-1].stop - marked[0].start
            linked = [part.recording for part in (parts if len(parts) <= MOST_LINKS else (parts[0], home, parts[-1]))]
            entries.append(Entry(facts, home, parts, marked, list(dict.fromkeys(linked)), len(parts)))
        found = sum(self.in_archive[contact] < CONVINCING for contact in self.facts)
        return Selection(entries, found, len(self.facts), list(self.identities.values()), None, [])

    def view(self, selection: Selection) -> Row:
        found, doubtful = selection.entries[: selection.found], selection.entries[selection.found :]
        entries = [*sorted(found, key=lambda entry: is_listed_later(entry.facts)), *doubtful]
        pictured = entries if selection.here is not None else entries[:SPECTROGRAMS_IN_INDEX]
        looks = _share(LOOKS_A_PAGE, len(pictured), LOOKS_LIMITS)
        points = _share(POINTS_A_PAGE, len(entries), POINTS_LIMITS)
        pictures = spectrograms([self._best_looks(entry, looks) for entry in pictured], self.plots_of)
        keys = {identity.name: identity.key for identity in selection.recordings}
        contacts = [
            entry.facts
            | self._curves(entry, points)
            | {
                "recordings": entry.recordings,
                "home": _link(entry.home.recording),
                "links": [_link(name) for name in entry.linked],
                "boxes": [(keys[part.recording], self.tracks.boxes(part)) for part in entry.marked if self.can_mark],
                "is_whole": len(entry.marked) == entry.recordings,
                "spectrogram": picture,
            }
            for entry, picture in zip_longest(entries, pictures)
        ]
        return {
            "verdict": verdict(contacts, selection.found, is_index=selection.here is None),
            "found": selection.found,
            "can_mark": self.can_mark,
            "total": selection.total,
            "is_index": selection.here is None,
            "recordings": [identity._asdict() for identity in selection.recordings],
            "folders": selection.folders,
            "contacts": contacts,
        }

    def _curves(self, entry: Entry, points: int) -> Row:
        """The track at evenly spread rows, the UTC of its time 0, and one point that ties east and north to the map."""
        start = entry.drawn[0].start
        stop = entry.drawn[-1].stop
        indices = np.linspace(start, stop - 1, min(points, stop - start)).round().astype(int)
        rows, _ = self.tracks.select(entry.drawn, indices)
        decimals = _curve_decimals(entry.facts)
        known = [name for name in decimals if np.isfinite(rows[name]).any()]
        origin_ms = rows[0]["utc"] / 1e3 - 1e3 * rows[0]["time_s"]
        has_clock = np.isfinite(origin_ms) and entry.facts["time_unit"] == "s"
        placed = rows[np.isfinite(rows["latitude"] + rows["east_m"])]
        return {
            "track": {name: _plain(rows[name].round(decimals[name])) for name in known},
            "origin_ms": round(origin_ms) if has_clock else None,
            "anchor": {name: float(placed[0][name]) for name in _ANCHOR} if len(placed) else None,
        }

    def _best_looks(self, entry: Entry, count: int) -> list[Look]:
        """Up to `count` consecutive looks, about the strongest."""
        home = entry.home
        best = home.start + int(np.nan_to_num(self.tracks.rows["strength"][home.start : home.stop]).argmax())
        start = max(min(best - count // 2, entry.drawn[-1].stop - count), entry.drawn[0].start)
        rows, own_part = self.tracks.select(entry.drawn, np.arange(start, min(start + count, entry.drawn[-1].stop)))
        columns = (own_part.tolist(), _plain(rows["plot"]), rows["time_s"].tolist(), rows["step_s"].tolist())
        return [
            Look(entry.drawn[part].recording, None if plot is None else int(plot), time_s, step_s)
            for part, plot, time_s, step_s in zip(*columns, strict=True)
        ]


def _facts(contacts: pa.Table) -> list[Row]:
    """Without `expected_false_in_archive`, or each new recording would change every page. UTC is in milliseconds."""
    columns = {name: contacts[name] for name in contacts.column_names if name != "expected_false_in_archive"}
    columns |= {name: pc.divide(contacts[name].cast(pa.int64()), 1000) for name in _TIMES}
    return pa.table(columns).to_pylist()


def _curve_decimals(contact: Row) -> dict[str, int]:
    """For each column of its track that is drawn."""
    return {
        "time_s": contact["time_decimals"] + 1,
        **dict.fromkeys(("cell", "first_cell", "last_cell"), 0),
        **dict.fromkeys(("range_m", "east_m", "north_m"), max(contact["range_decimals"], 1)),
        **dict.fromkeys(("doppler_hz", "strength", "speed_mps", "course_deg"), 1),
    }


def _share(whole: int, among: int, limits: tuple[int, int]) -> int:
    return int(np.clip(whole // max(among, 1), *limits))


def _plain(values: np.ndarray) -> list[float | None]:
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def _link(recording: str) -> Row:
    return {"name": recording, "page": file_name(PAGES, recording)}
