"""A scan's folder, opened for its contacts and tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place, Stat, stat_of
from clutterlib.storage.scan_folder import CONTACTS, PLOTS, TRACKS, ScanFolder, file_name, read_pieces
from clutterlib.storage.schemas import Summary


class NotLinkedError(UsageError):
    """The folder has no list of contacts, which is not the same as an empty one."""


@dataclass(frozen=True)
class FinishedScan:
    folder: ScanFolder
    contacts: pa.Table
    version: Stat | None  # of the contacts' file

    @classmethod
    def open(cls, path: Place) -> "FinishedScan":
        if not path.is_dir():
            raise UsageError(f"{path}: not a folder. Give the --out of a scan.")
        folder = ScanFolder(path)
        if folder.manifest()["format_version"] == 1:
            raise NotLinkedError(
                f"{path}: an earlier release scanned it, and linked no contacts. "
                "Run the scan again to add them; that scores nothing."
            )
        version = stat_of(path / CONTACTS)
        if (contacts := folder.contacts()) is None:
            raise NotLinkedError(
                f"{path}: its contacts are not linked yet, as its scan still runs or was stopped. "
                "Wait for it, or run it again; finished recordings are not scored again."
            )
        return cls(folder, contacts, version)

    def linked_among(self, recordings: list[Summary]) -> list[Summary]:
        """Those that the contacts answer for. One that failed, or could not be given plots, is not among them."""
        with_plots = self.folder.names_in(PLOTS)
        return [row for row in recordings if file_name(PLOTS, row["recording"]) in with_plots]

    def confirm_unchanged(self) -> None:
        """For after the last read. A scan that links again gives other numbers, so its tracks would not fit."""
        if stat_of(self.folder.path / CONTACTS) != self.version:
            raise UsageError(f"{self.folder.path}: a scan changed it while it was read. Try again when that has ended.")

    def tracks(self, columns: Sequence[str], of: pa.Table | None = None) -> Iterator[pa.Table]:
        """The tracks of all contacts, or `of` these, a piece at a time. A track may run on into the next piece."""
        for piece in read_pieces(self.folder.path / TRACKS, ["contact", *columns]):
            wanted = piece if of is None else piece.filter(pc.is_in(piece["contact"], of["contact"].combine_chunks()))
            if len(wanted):
                yield wanted
