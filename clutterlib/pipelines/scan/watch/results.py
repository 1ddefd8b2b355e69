"""The contacts and the report of a watched folder, which a reader always finds whole."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.errors import UsageError
from clutterlib.report.pages import Report, partial_report
from clutterlib.sensors.recording import Position
from clutterlib.storage import schemas
from clutterlib.storage.locations import locate
from clutterlib.storage.scan_folder import COMMITS, REPORT, publish_if_new
from clutterlib.storage.schemas import CONVINCING, Summary
from clutterlib.storage.watched_folder import WatchedFolder
from clutterlib.tracking.archive import LINKED_COLUMNS
from clutterlib.tracking.growing_archive import MOST_GROWING, GrowingLinks

PAGES_AT_ONCE = 8
# A contact that lasts a day is on a day's pages, and changes with each file. So older pages follow in spare time.
PAGES_SHARE = 0.05  # of the time
NOTHING_YET = "The watch is waiting for its first file."
_SAME_SCAN = ("start_utc", "edges", "pulses", "looks", "plots")  # columns in which a renamed file's row stays the same

LinkMany = Callable[[dict[str, list[Summary]]], None]


class LiveResults:
    def __init__(self, folder: WatchedFolder, manifest: dict[str, Any], position: Position | None) -> None:
        self.folder = folder
        self._links = GrowingLinks(folder, manifest, position)
        self._announced = set(_found(folder.contacts())["contact"].to_pylist())
        self._report: Report | None = None
        self._are_pages_behind = False
        self._pages_to_fill = list[str]()  # the latest last
        self._next_pass_at = 0.0
        self._pass_s = 0.0

    def drop_renamed(self) -> list[str]:
        """Withdraws the results of a file that is gone, if another name has the same size, time and results."""
        alike = defaultdict[tuple[Any, ...], list[str]](list)
        for row in self.folder.recordings(LINKED_COLUMNS):
            if row["files"]:
                sizes_and_times = [(file["bytes"], file["modified_ns"]) for file in row["files"]]
                alike[(*sizes_and_times, *map(row.get, _SAME_SCAN))].append(row["recording"])
        dropped = []
        for names in (names for names in alike.values() if len(names) > 1):
            gone = [row["recording"] for row in self.folder.recordings(["recording", "path"], names) if _is_gone(row)]
            dropped += gone if len(gone) < len(names) else []
        for name in dropped:
            self.folder.withdraw(name)
        return dropped

    def publish(self, latest: Sequence[str], link_many: LinkMany) -> pa.Table:
        """Links and writes the contacts, the index and the `latest` recordings' pages. Returns the newly found."""
        self._links.find_chains()
        unlinked = self._links.unlinked()
        if len(unlinked) > MOST_GROWING:
            link_many(unlinked)
        else:
            for file in unlinked:
                self._links.link(file)
        self._links.publish()
        self._write_report(latest)
        contacts = self.folder.contacts()
        assert contacts is not None
        found = _found(contacts)
        new = found.filter(pa.array([number not in self._announced for number in found["contact"].to_pylist()], "bool"))
        self._announced = {*self._announced, *new["contact"].to_pylist()} & {*contacts["contact"].to_pylist()}
        return new.sort_by("contact")

    @property
    def recordings(self) -> list[Summary]:
        """As they were last published, with the columns that the report reads."""
        return self._report.overview.recordings if self._report else []

    def _write_report(self, latest: Sequence[str]) -> None:
        self._report = None  # or two would be in memory
        if not self.folder.names_in(COMMITS):
            publish_if_new(self.folder.path / REPORT, partial_report(self.folder.path, NOTHING_YET))
            return
        report = self._report = Report(self.folder)
        scanned = report.overview.scanned
        report.fill_pages(sorted({*latest[-PAGES_AT_ONCE:], *scanned[-1:]}.intersection(scanned)))
        report.write_index()
        self._are_pages_behind = True
        self._pages_to_fill = sorted({*self._pages_to_fill}.intersection(scanned))

    def fill_pages(self, seconds: float, *, is_last: bool = False) -> int:
        """Brings older pages up to date for about this long. Returns how many are left of the pass in hand.

        Nothing may have been committed since the last `publish`.
        """
        if not self._report:
            return 0
        began = time.monotonic()
        if self._are_pages_behind and (is_last or (not self._pages_to_fill and began >= self._next_pass_at)):
            self._pages_to_fill = list(self._report.overview.scanned)
            self._are_pages_behind = False
            self._pass_s = 0.0
        while self._pages_to_fill and time.monotonic() < began + seconds:
            self._report.fill_pages(self._pages_to_fill[-PAGES_AT_ONCE:])
            del self._pages_to_fill[-PAGES_AT_ONCE:]
            if not self._pages_to_fill:
                now = time.monotonic()
                self._next_pass_at = now + (self._pass_s + now - began) / PAGES_SHARE
        self._pass_s += time.monotonic() - began
        return len(self._pages_to_fill)


def _found(contacts: pa.Table | None) -> pa.Table:
    contacts = schemas.CONTACTS.empty_table() if contacts is None else contacts
    return contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING))


def _is_gone(row: Summary) -> bool:
    """A file that can't be reached may still be there."""
    with suppress(OSError, UsageError):
        return not locate(row["path"]).exists()
    return False
