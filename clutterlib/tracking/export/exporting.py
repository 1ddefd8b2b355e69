"""Writes a scan's contacts to one file, in the format that its suffix names."""

import math
from dataclasses import dataclass
from typing import BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.errors import UsageError, not_written
from clutterlib.storage import scan_folder
from clutterlib.storage.locations import Place, publishing, resolved
from clutterlib.storage.lock import not_ours
from clutterlib.storage.schemas import CONVINCING
from clutterlib.tracking.export import csv, geojson, geoparquet, nmea
from clutterlib.tracking.finished_scan import FinishedScan


class Format(Protocol):
    NEEDS_POSITION: bool

    def write(self, scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
        """`contacts` are those of the scan that are wanted, in the order of their numbers."""

    def wrote(self, file: BinaryIO) -> bool:
        """Whether the file is an earlier export."""


FORMATS: dict[str, Format] = {".geojson": geojson, ".parquet": geoparquet, ".csv": csv, ".nmea": nmea}
_OF_A_SCAN = {
    *scan_folder.TABLES,
    scan_folder.PLOTS,
    scan_folder.LINKED,
    scan_folder.CONTACTS,
    scan_folder.TRACKS,
    scan_folder.COMMITS,
    scan_folder.PAGES,
    scan_folder.WORK,
}


@dataclass(frozen=True)
class Exported:
    """Counts of contacts, but for the last two, which count recordings."""

    found: int
    doubtful: int
    over_limit: int
    without_position: int
    failed: int
    recordings: int


def export_contacts(folder: Place, out: Place, most_expected_false: float = math.inf) -> Exported:
    """Writes `out` whole or not at all.

    Args:
        folder: A scan's folder.
        out: The file to write. It may be an earlier export, but no other file that exists.
        most_expected_false: Contacts with a higher `expected_false_in_archive` are left out.

    Returns:
        What was written, and what was left out.
    """
    if not (format := FORMATS.get(out.suffix.lower())):
        raise UsageError(f"{out}: its suffix names no format. End it in one of {', '.join(FORMATS)}.")
    if not most_expected_false >= 0:
        raise UsageError(f"--max-expected-false {most_expected_false:g}: out of range. Give 0 or more, such as 0.01.")
    scan = FinishedScan.open(folder)
    _check_destination(out, format)
    chosen = scan.contacts.filter(pc.less_equal(scan.contacts["expected_false_in_archive"], most_expected_false))
    written = chosen.filter(pc.is_finite(chosen["latitude"])) if format.NEEDS_POSITION else chosen
    if len(chosen) and not len(written):
        raise _no_position(scan, chosen)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with publishing(resolved(out)) as file:
            format.write(scan, written.sort_by("contact"), file)
            scan.confirm_unchanged()
    except OSError as error:
        raise not_written(out, error) from error
    found = int((written["expected_false_in_archive"].to_numpy() < CONVINCING).sum())
    recordings = scan.folder.names_in(scan_folder.COMMITS)  # listed, as reading each row would double the time
    return Exported(
        found=found,
        doubtful=len(written) - found,
        over_limit=len(scan.contacts) - len(chosen),
        without_position=len(chosen) - len(written),
        failed=len(recordings - scan.folder.names_in(scan_folder.PLOTS)),
        recordings=len(recordings),
    )


def _check_destination(out: Place, format: Format) -> None:
    """Recordings, labels and a scan's tables have these suffixes too, so only an earlier export is replaced."""
    place = resolved(out)
    while place != place.parent:
        if place.name in _OF_A_SCAN and (place.parent / scan_folder.MANIFEST).is_file():
            raise UsageError(f"{out}: {place.name} belongs to the scan in {place.parent}. Give another --out.")
        place = place.parent
    if out.is_file():
        with out.open("rb") as file:
            if not out.stat().st_size or format.wrote(file):
                return
    if out.is_symlink() or out.exists():
        raise not_ours(out)


def _no_position(scan: FinishedScan, contacts: pa.Table) -> UsageError:
    lacks = {
        "`position: {latitude: 44.6, longitude: -63.4}`": not scan.folder.manifest().get("position"),
        "`range`": contacts["start_range_m"].null_count == len(contacts),
        "`azimuth_deg`": contacts["azimuth_deg"].null_count == len(contacts),
    }
    lacks_position, *lacks_geometry = lacks.values()
    keys = " and ".join(key for key, is_lacking in lacks.items() if is_lacking) or "`range` and `azimuth_deg`"
    is_free = lacks_position and not any(lacks_geometry)
    again = "run the scan again, which scores nothing" if is_free else "scan into another --out"
    return UsageError(
        f"{scan.folder.path}: no contact has a position. Add {keys} to the site file (--radar or --sonar), "
        f"and {again}. A .csv needs no position."
    )
