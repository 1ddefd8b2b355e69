"""A scan's folder, opened for its contacts and tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place, folders_in
from clutterlib.storage.scan_folder import STAGED, TRACKS, ScanFolder, is_live, read_pieces


class NotLinkedError(UsageError):
    """The folder has no contacts, or none that answer for all of its recordings."""


@dataclass(frozen=True)
class LinkedScan:
    folder: ScanFolder
    contacts: pa.Table

    @classmethod
    def open(cls, path: Place) -> "LinkedScan":
        folder = ScanFolder(path)
        if not path.is_dir():
            raise UsageError(f"{path}: not a folder. Give the --out of a scan.")
        folder.manifest()
        if any(is_live(path / STAGED / writer) for writer in folders_in(path / STAGED)):
            raise NotLinkedError(
                f"{path}: contacts are linked when its scan ends, and it still runs or was stopped. "
                "Wait for it, or run it again; finished recordings are not scored again."
            )
        if (contacts := folder.contacts()) is None:
            raise NotLinkedError(
                f"{path}: its contacts have not been linked, as its scan was stopped or is from a release "
                "that had none. Run the scan again; finished recordings are not scored again."
            )
        return cls(folder, contacts)

    def tracks(self, columns: Sequence[str], of: pa.Table | None = None) -> Iterator[pa.Table]:
        """The tracks of all contacts, or `of` these, a piece at a time. A track may run on into the next piece."""
        for piece in read_pieces(self.folder.path / TRACKS, ["contact", *columns]):
            wanted = piece if of is None else piece.filter(pc.is_in(piece["contact"], of["contact"].combine_chunks()))
            if len(wanted):
                yield wanted
