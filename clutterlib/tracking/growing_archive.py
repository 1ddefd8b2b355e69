"""The contacts of a folder that gains recordings for days. A new file costs little, and a contact keeps its number."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.sensors.recording import Position
from clutterlib.storage import schemas
from clutterlib.storage.scan_folder import TRACKS, ScanFolder, read_pieces
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.archive import (
    HIGHEST_NUMBER,
    ArchiveLinks,
    Carried,
    listed_in_archive,
    metadata_of,
    stored_plots,
    write_linked,
)
from clutterlib.tracking.contacts import ChainLinking
from clutterlib.tracking.numbering import SAMPLED_COLUMNS, Numbering

MOST_GROWING = 8  # chains whose linking is kept, to go on from


class GrowingLinks(ArchiveLinks):
    """Its contacts are those of a plain scan of the same recordings, but for their numbers."""

    def __init__(self, folder: ScanFolder, manifest: dict[str, Any], position: Position | None) -> None:
        super().__init__(folder, manifest)
        self._position = position
        self._growing = list[tuple[list[Summary], ChainLinking]]()  # each with its chain's rows; the latest last
        self._published = set[str]()  # the files of the chains that the tables are known to hold
        self._published_looks = 0

    def link(self, file: str) -> None:
        """Writes a chain's file. If the chain has only gained recordings at its end, the linking goes on from there."""
        chain = self.chains[file]
        paused = next((pair for pair in self._growing if pair[0] == chain.rows[: len(pair[0])]), None)
        linking = paused[1] if paused else ChainLinking(chain.rows[0])
        first = chain.rows[0]["recording"]
        self._growing = [pair for pair in self._growing if pair[0][0]["recording"] != first][1 - MOST_GROWING :]
        plots_of = partial(stored_plots, self.folder)
        linking.follow(chain, plots_of, len(chain.rows) - 1)  # the last recording's end depends on the next one's start
        self._growing.append((chain.rows, linking))
        write_linked(self.folder, file, deepcopy(linking).finish(chain, plots_of, self._position))

    def publish(self) -> None:
        super().publish()
        self._published = set(self.chains)
        self._published_looks = self.looks

    def _carried(self, earlier: pa.Table | None) -> Carried:
        files = set[str]()
        contacts = schemas.CONTACTS.empty_table()
        # In an archive that has shrunk, contacts that were left out may come back.
        if earlier is not None and (self.folder.path / TRACKS).exists() and 0 < self._published_looks <= self.looks:
            files = self._published & self.chains.keys()
            names = pa.array([row["recording"] for file in files for row in self.chains[file].rows], pa.string())
            contacts = earlier.filter(pc.is_in(earlier["first_recording"], names)).replace_schema_metadata()
        highest = int(metadata_of(earlier).get(HIGHEST_NUMBER, 0))
        numbering = Numbering(self._stored_tracks(SAMPLED_COLUMNS, contacts, are_theirs=False), highest)
        contacts = listed_in_archive(contacts, self.looks / max(self._published_looks, 1))
        tracks = self._stored_tracks(schemas.TRACKS.names, contacts, are_theirs=True) if len(contacts) else ()
        return Carried(files, contacts, tracks, numbering)

    def _stored_tracks(self, columns: Sequence[str], contacts: pa.Table, *, are_theirs: bool) -> Iterator[pa.Table]:
        """Those of these contacts, or of all others."""
        if (file := self.folder.path / TRACKS).exists():
            for piece in read_pieces(file, columns):
                is_theirs = pc.is_in(piece["contact"], contacts["contact"].combine_chunks())
                yield piece.filter(pc.equal(is_theirs, are_theirs))
