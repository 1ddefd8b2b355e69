"""What `clutter scan --watch` prints: a line for each file and each new contact, which reads as well in a log."""

from contextlib import suppress
from datetime import datetime

import pyarrow as pa

from clutterlib.cli import terminal
from clutterlib.cli.contact_tables import SHOWN_FOUND, range_text
from clutterlib.errors import ClutterError
from clutterlib.report.notation import format_expected
from clutterlib.report.sensor_views import described
from clutterlib.report.unscored import faults_text
from clutterlib.storage.schemas import Row, Summary

REMEMBERED_NOTES = 100


class WatchLog:
    """A recorder's files share their notes, so each note is printed once."""

    def __init__(self) -> None:
        self._notes = set[str]()

    def note(self, text: str) -> None:
        # Ctrl-C also ends a `tee` that it is piped to, and rich would then exit with a failure.
        with suppress(SystemExit):
            terminal.say(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}")

    def took(self, row: Summary) -> None:
        unscored = f" Left unscored: {faults}." if (faults := faults_text(row)) else ""
        self.note(f"{row['recording']}: {row['detections']:,} of {row['windows']:,} windows detected.{unscored}")
        for note in row["notes"]:
            if note not in self._notes and len(self._notes) < REMEMBERED_NOTES:
                self._notes.add(note)
                self.note(f"  {note}")

    def failed(self, error: ClutterError) -> None:
        with suppress(SystemExit):
            terminal.complain(error)

    def found(self, contacts: pa.Table, recordings: list[Summary]) -> None:
        rows = {row["recording"]: row for row in recordings}
        for contact in contacts[:SHOWN_FOUND].to_pylist():
            self.note(_line(described(contact, rows[contact["recording"]])))
        if others := len(contacts[SHOWN_FOUND:]):
            self.note(f"{others:,} more new contacts are in contacts.parquet.")


def _line(contact: Row) -> str:
    """Such as "New contact 2: moving, cell 18, 165-134 m, -4.0 m/s; expected false < 1e-6"."""
    metres = range_text(contact)
    rate_mps = contact["range_rate_mps"] if contact["motion"] == "moving" else None
    facts = [
        contact["motion"],
        f"cell {contact['cell']}",
        metres and f"{metres} m",
        "" if rate_mps is None else f"{rate_mps:+z.{contact['rate_decimals']}f} m/s",
    ]
    expected = format_expected(contact["expected_false_in_archive"])
    return f"New contact {contact['contact']}: {', '.join(filter(None, facts))}; expected false {expected}"
