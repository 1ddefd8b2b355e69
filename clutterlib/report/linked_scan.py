"""The contacts in a scan's folder, read for its report and for the service."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from clutterlib.errors import UsageError
from clutterlib.report.contact_views import IDENTITY_COLUMNS, Contacts, Identity
from clutterlib.report.sensor_views import TIME_UNIT_COLUMNS, time_unit
from clutterlib.report.spectrograms import SPECTRUM_COLUMNS
from clutterlib.report.stored_tracks import TRACK_COLUMNS, Tracks
from clutterlib.storage.scan_folder import PLOTS, TRACKS, ScanFolder, read_pieces
from clutterlib.storage.schemas import Summary

COLUMNS_FOR_CONTACTS = ("recording", "status", *IDENTITY_COLUMNS, *TIME_UNIT_COLUMNS)


def linked_contacts(folder: ScanFolder) -> pa.Table | None:
    """None unless they are linked. If every recording failed, an empty table would pass for an empty sea."""
    contacts = folder.contacts()
    return contacts if contacts is not None and (len(contacts) or folder.names_in(PLOTS)) else None


def read_contacts(folder: ScanFolder, recordings: Sequence[Summary]) -> Contacts | None:
    """None unless the folder's contacts are linked. `recordings` need the columns above."""
    if (contacts := linked_contacts(folder)) is None:
        return None

    def plots_of(recording: str) -> Iterator[pa.Table]:
        with suppress(UsageError):  # without its plots, a contact lacks only its spectrogram
            yield from read_pieces(folder.file(PLOTS, recording), SPECTRUM_COLUMNS)

    scanned = [row for row in recordings if row["status"] == "ok"]
    tracks = Tracks(read_pieces(folder.path / TRACKS, TRACK_COLUMNS))
    units = {row["recording"]: time_unit(row) for row in scanned}
    return Contacts(contacts, tracks, plots_of, map(Identity.of, scanned), units)
