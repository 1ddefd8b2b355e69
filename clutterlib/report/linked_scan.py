"""The contacts in a scan's folder, read for its report and for the service."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from clutterlib.errors import UsageError
from clutterlib.report.contact_views import IDENTITY_COLUMNS, Contacts, Identity
from clutterlib.report.sensor_views import NOTATION_COLUMNS
from clutterlib.report.spectrograms import SPECTRUM_COLUMNS
from clutterlib.report.stored_tracks import TRACK_COLUMNS, Tracks
from clutterlib.storage.scan_folder import CONTACTS, PLOTS, TRACKS, ScanFolder, file_name, read_pieces
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.finished_scan import FinishedScan, NotLinkedError

COLUMNS_FOR_CONTACTS = ("recording", "status", *IDENTITY_COLUMNS, *NOTATION_COLUMNS)


def linked_contacts(folder: ScanFolder) -> pa.Table | None:
    """None unless they are linked. If every recording failed, an empty table would pass for an empty sea."""
    with suppress(NotLinkedError):
        if (folder.path / CONTACTS).exists():
            contacts = FinishedScan.open(folder.path).contacts
            return contacts if len(contacts) or folder.names_in(PLOTS) else None
    return None


def read_contacts(folder: ScanFolder, recordings: Sequence[Summary]) -> Contacts | None:
    """None unless the folder's contacts are linked. `recordings` need the columns above."""
    if (contacts := linked_contacts(folder)) is None:
        return None

    def plots_of(recording: str) -> Iterator[pa.Table]:
        with suppress(UsageError):  # without its plots, a contact lacks only its spectrogram
            yield from read_pieces(folder.file(PLOTS, recording), SPECTRUM_COLUMNS)

    tracks = Tracks(read_pieces(folder.path / TRACKS, TRACK_COLUMNS))
    with_plots = folder.names_in(PLOTS)

    def was_linked(name: str) -> bool:
        return name in tracks.of_recording or file_name(PLOTS, name) in with_plots

    scanned = [row for row in recordings if row["status"] == "ok" and was_linked(row["recording"])]
    return Contacts(contacts, tracks, plots_of, map(Identity.of, scanned), {row["recording"]: row for row in scanned})
