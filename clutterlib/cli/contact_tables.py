"""Contacts on the terminal, in 80 columns."""

from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.cli.terminal import counted, say, say_each
from clutterlib.report.notation import (
    format_bearing,
    format_expected,
    format_length,
    format_range,
    format_span,
    format_time,
)
from clutterlib.report.sensor_views import described
from clutterlib.storage.locations import Place
from clutterlib.storage.schemas import CONVINCING, Row, Summary
from clutterlib.tracking.finished_scan import FinishedScan, NotLinkedError

SHOWN_FOUND = 20
SHOWN_DOUBTFUL = 3
WIDTH = 80
SPARE_COLUMNS = ("cell", "length", "rate")  # left out in this order, where spans or speeds make a table too wide

# The two lines of a column's heading, and its text for a contact.
Columns = dict[tuple[str, str], Callable[[Row], str]]


def show_contacts(folder: Place, recordings: list[Summary]) -> None:
    """The contacts least likely to be false, or the reason why there is no list."""
    try:
        scan = FinishedScan.open(folder)
    except NotLinkedError as error:
        say(error)
        return
    scanned = len(scan.linked_among(recordings))
    if not scanned:
        say("No recording has results, so there is no list of contacts.")
        return
    contacts = scan.contacts.sort_by("expected_false_in_archive")
    found = contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING))
    doubtful = contacts[len(found) :]
    of_all = f" of {len(recordings):,}" * (scanned < len(recordings))
    scope = f" in {scanned:,}{of_all} recordings" * (len(recordings) > 1)
    doubt = f", and {len(doubtful):,} doubtful (expected false over {CONVINCING:g})" * bool(len(doubtful))
    say(f"{counted(len(found), 'contact')} found{scope}{doubt}")
    # In the plane, land's many fixed contacts would hide the others.
    is_later = (pc.field("motion") == "fixed") & pc.field("speed_mps").is_valid()
    first = found.filter(~is_later)[:SHOWN_FOUND]
    later = found.filter(is_later)[: SHOWN_FOUND - len(first)]
    shown = pa.concat_tables([first.sort_by("contact"), later.sort_by("contact"), doubtful[:SHOWN_DOUBTFUL]])
    last: Columns = {
        ("length", "m"): lambda contact: _number(contact["length_m"], f".{contact['length_decimals']}f"),
        ("expected", "false"): lambda contact: format_expected(contact["expected_false_in_archive"]),
    }
    show_table(shown, recordings, last)
    if len(contacts) > len(shown):
        say(f" and {len(contacts) - len(shown):,} more, in contacts.parquet")


def show_table(contacts: pa.Table, recordings: list[Summary], last: Columns) -> None:
    """Contacts stand under the recording in which they begin, and their times count from its start.

    So a long name takes no room from the columns. A column that no contact fills is left out.
    """
    if not len(contacts):
        return
    by_name = {row["recording"]: row for row in recordings}
    groups = defaultdict[str, list[Row]](list)
    for contact in contacts.to_pylist():
        groups[contact["first_recording"]].append(described(contact, by_name[contact["first_recording"]]))
    rows = [contact for group in groups.values() for contact in group]
    columns = _first_columns(in_seconds=all(contact["time_unit"] == "s" for contact in rows)) | last
    texts = [[*heading, *map(text_of, rows)] for heading, text_of in columns.items()]
    aligned = {column[0]: _aligned(column) for column in texts if any(column[2:])}
    for spare in SPARE_COLUMNS if aligned.keys() & {"spans", "speed"} else ():
        if sum(len(column[0]) + 2 for column in aligned.values()) - 1 > WIDTH:
            aligned.pop(spare, None)
    table = (" " + "  ".join(line).rstrip() for line in zip(*aligned.values(), strict=True))
    lines = [next(table), next(table)]
    for name, group in groups.items():
        if len(recordings) > 1 or group[0]["start_utc"]:
            lines.append(f" {name}{_start_of_recording(group[0])}")
        lines += [next(table) for _ in group]
    say_each(lines)


def _first_columns(*, in_seconds: bool) -> Columns:
    def when(contact: Row) -> str:
        ends = contact["start_s"], contact["start_s"] + contact["duration_s"]
        return "-".join(format_time(end, contact) for end in ends) if in_seconds else format_span(*ends, contact)

    def rate(contact: Row) -> str:
        return "" if contact["in_plane"] else _number(contact["range_rate_mps"], f"+z.{contact['rate_decimals']}f")

    return {
        ("contact", ""): lambda contact: str(contact["contact"]),
        ("motion", ""): lambda contact: contact["motion"] or "",
        ("cell", ""): lambda contact: "" if contact["in_plane"] else str(contact["cell"]),
        ("range", "m"): range_text,
        ("bearing", "°"): lambda contact: format_bearing(contact["azimuth_deg"]) if contact["in_plane"] else "",
        ("spans", "m"): lambda contact: "-".join(format_length(edge, contact) for edge in contact["span_m"] or ()),
        ("time", "s") if in_seconds else ("when", ""): when,
        ("rate", "m/s"): rate,
        ("speed", "m/s"): lambda contact: _number(contact["speed_mps"], ".1f"),
        ("course", "°"): lambda contact: format_bearing(contact["course_deg"]),
    }


def range_text(contact: Row) -> str:
    start, end = contact["start_range_m"], contact["end_range_m"]
    if start is None or end is None:
        return ""
    first, last, middle = (format_range(metres, contact) for metres in (start, end, (start + end) / 2))
    changes = contact["motion"] == "moving" or (contact["span_m"] and first != last)
    return f"{first}-{last}" if changes else middle


def _number(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _aligned(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [text.ljust(width) if column[0] == "motion" else text.rjust(width) for text in column]


def _start_of_recording(contact: Row) -> str:
    if not contact["start_utc"]:
        return ""
    return f", from {contact['start_utc'] - timedelta(seconds=contact['start_s'] - 0.001):%Y-%m-%d %H:%M:%S} UTC"
