"""The contacts of a scan's folder. Each chain's are kept in a file of its own, so that only new chains are linked."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clutterlib.sensors.recording import Position
from clutterlib.storage import schemas
from clutterlib.storage.locations import publishing
from clutterlib.storage.scan_folder import (
    COMMITS,
    CONTACTS,
    LINKED,
    PLOTS,
    TRACKS,
    ScanFolder,
    file_name,
    read_pieces,
    read_table,
    write_table,
)
from clutterlib.storage.schemas import CONVINCING, THRESHOLDS_VERSION, Summary
from clutterlib.tracking.chains import CHAIN_COLUMNS, Chain, chains_of
from clutterlib.tracking.contacts import LINKING_VERSION, follower_for, link
from clutterlib.tracking.following import MOST_EXPECTED_FALSE
from clutterlib.tracking.numbering import Numbering
from clutterlib.tracking.tables import Linked

TRACK_ROWS_AT_ONCE = 2**16
CHAINS_IN_MEMORY = 4
LINKED_COLUMNS = (*CHAIN_COLUMNS, "files", "plots", "thresholds_version")  # of a recording's row
# In the metadata of contacts.parquet.
_MADE_FROM = b"clutterlib.chains"
HIGHEST_NUMBER = b"clutterlib.highest_number"


def stored_plots(folder: ScanFolder, row: Summary) -> Iterator[pa.Table]:
    return read_pieces(folder.file(PLOTS, row["recording"]), follower_for(row).read_columns)


def link_stored(folder: ScanFolder, file: str, recordings: Sequence[str], position: Position | None) -> None:
    """Links a chain of committed recordings, and writes its `file`."""
    chain = Chain([read_table(folder.file(COMMITS, name), CHAIN_COLUMNS).to_pylist()[0] for name in recordings])
    write_linked(folder, file, link(chain, partial(stored_plots, folder), position))


def write_linked(folder: ScanFolder, file: str, linked: Linked) -> None:
    """A chain's file holds its contacts, each with its `track` as a list."""
    contacts, tracks = linked
    edges = tracks["contact"].to_numpy().searchsorted(np.arange(len(contacts) + 1) + 1)
    nested = pa.ListArray.from_arrays(edges, tracks.to_struct_array().combine_chunks())
    write_table(folder.path / LINKED / file, contacts.sort_by("contact").append_column("track", nested))


class Carried(NamedTuple):
    """What new tables take over from those that they replace."""

    files: set[str]  # of the chains whose contacts are copied, and so need not be read
    contacts: pa.Table  # of those chains
    tracks: Iterable[pa.Table]  # of those contacts, in their order
    numbering: Numbering  # for all other contacts


class _Entry(NamedTuple):
    number: int
    file: str | None  # of its chain; None for a contact that is carried over
    row: int  # in that file


class ArchiveLinks:
    """The chains of what a folder holds now. Only the folder's sole writer may use it."""

    def __init__(self, folder: ScanFolder, manifest: dict[str, Any]) -> None:
        self.folder = folder
        self._made_by = [LINKING_VERSION, manifest["model"]["sha256"], manifest["position"]]
        self.chains = dict[str, Chain]()  # by their files
        self._read = lru_cache(CHAINS_IN_MEMORY)(lambda file: read_table(folder.path / LINKED / file))
        self.find_chains()

    def find_chains(self) -> None:
        """Again, after more commits. A chain that is as it was keeps its file."""
        with_plots = self.folder.names_in(PLOTS)
        rows = [
            row for row in self.folder.recordings(LINKED_COLUMNS) if row["thresholds_version"] == THRESHOLDS_VERSION
        ]
        before = {chain.rows[0]["recording"]: file for file, chain in self.chains.items()}

        def file_of(chain: Chain) -> str:
            file = before.get(chain.rows[0]["recording"])
            return file if file and self.chains[file] == chain else f"{_digest([self._made_by, chain.rows])}.parquet"

        chains = chains_of(row for row in rows if file_name(PLOTS, row["recording"]) in with_plots)
        self.chains = {file_of(chain): chain for chain in chains}
        self.looks = sum(chain.looks for chain in chains)

    def unlinked(self) -> dict[str, list[Summary]]:
        """The recordings of each chain that has no file yet, by that file's name."""
        (self.folder.path / LINKED).mkdir(exist_ok=True)
        held = self.folder.names_in(LINKED)
        return {file: chain.rows for file, chain in self.chains.items() if file not in held}

    def publish(self) -> None:
        """Writes the archive's contacts and tracks, unless they are those of these chains already."""
        path = self.folder.path
        made_from = {_MADE_FROM: _digest(list(self.chains)).encode()}
        earlier = self.folder.contacts()
        if not ((path / TRACKS).exists() and metadata_of(earlier).items() >= made_from.items()):
            carried = self._carried(earlier)
            contacts, entries = self._numbered(carried)
            if not self.folder.keeps_contacts:
                (path / CONTACTS).unlink(missing_ok=True)  # it comes last, so that it never lies beside other tracks
            self._write_tracks(_merged(carried.tracks, self._tracks(entries)))
            metadata = made_from | {HIGHEST_NUMBER: b"%d" % carried.numbering.highest}
            ranked = contacts.sort_by([("expected_false_in_archive", "ascending"), ("contact", "ascending")])
            write_table(path / CONTACTS, ranked.replace_schema_metadata(metadata))
        self._read.cache_clear()
        for stale in self.folder.names_in(LINKED) - self.chains.keys():
            (path / LINKED / stale).unlink(missing_ok=True)

    def _carried(self, earlier: pa.Table | None) -> Carried:
        """Nothing: a scan numbers its contacts afresh, so its tables don't depend on the scans before it."""
        return Carried(set(), schemas.CONTACTS.empty_table(), (), Numbering())

    def _numbered(self, carried: Carried) -> tuple[pa.Table, list[_Entry]]:
        """The archive's contacts, and where each one's track is, in the order of their numbers."""
        contacts = [carried.contacts]
        entries = [_Entry(number, None, 0) for number in carried.contacts["contact"].to_pylist()]
        files = [file for file in self.chains if file not in carried.files]
        for file, linked in zip(files, self._read_chains(files), strict=True):
            chain = self.chains[file]
            if len(linked) and len(listed := listed_in_archive(linked, self.looks / chain.looks)):
                names = [row["recording"] for row in chain.rows]
                numbers = carried.numbering.numbers(names, listed["track"].combine_chunks())
                rows = listed["contact"].to_numpy() - 1
                entries += [_Entry(int(number), file, int(row)) for number, row in zip(numbers, rows, strict=True)]
                contacts.append(_with_column(listed.drop_columns("track"), "contact", numbers))
        return pa.concat_tables(contacts), sorted(entries)

    def _tracks(self, entries: list[_Entry]) -> Iterator[pa.Table]:
        """Those that are not carried over, in pieces between which all the others fit."""
        runs = [(file, list(run)) for file, run in groupby(entries, lambda entry: entry.file) if file]
        for (_, run), linked in zip(runs, self._read_chains([file for file, _ in runs]), strict=True):
            nested = linked["track"].take([entry.row for entry in run]).combine_chunks()
            numbers = np.array([entry.number for entry in run], np.int32)
            tracks = pa.Table.from_struct_array(pc.list_flatten(nested))
            yield _with_column(tracks, "contact", numbers.repeat(pc.list_value_length(nested).to_numpy()))

    def _write_tracks(self, pieces: Iterable[pa.Table]) -> None:
        waiting = [schemas.TRACKS.empty_table()]
        waiting_rows = 0
        with (
            publishing(self.folder.path / TRACKS) as file,
            pq.ParquetWriter(file, schemas.TRACKS, compression="zstd", use_dictionary=["recording"]) as writer,
        ):
            for piece in pieces:
                waiting.append(piece)
                if (waiting_rows := waiting_rows + len(piece)) >= TRACK_ROWS_AT_ONCE:
                    writer.write_table(pa.concat_tables(waiting), TRACK_ROWS_AT_ONCE)
                    waiting, waiting_rows = [schemas.TRACKS.empty_table()], 0
            writer.write_table(pa.concat_tables(waiting))

    def _read_chains(self, files: list[str]) -> Iterator[pa.Table]:
        """A few at a time, as together they may be larger than memory."""
        with ThreadPoolExecutor(at_once := self.folder.threads) as pool:
            for first in range(0, len(files), at_once):
                yield from pool.map(self._read, files[first : first + at_once])


def listed_in_archive(contacts: pa.Table, growth: float) -> pa.Table:
    """The contacts in an archive that has `growth` times as many looks as `expected_false_in_archive` counts.

    A doubtful contact is left out if the whole archive's clutter would give one like it, or their number would
    grow with the archive.
    """
    in_archive = contacts["expected_false_in_archive"].to_numpy() * growth
    is_listed = (in_archive < MOST_EXPECTED_FALSE) | (contacts["expected_false"].to_numpy() < CONVINCING)
    return _with_column(contacts, "expected_false_in_archive", in_archive).filter(is_listed)


def metadata_of(contacts: pa.Table | None) -> dict[bytes, bytes]:
    return (contacts is not None and contacts.schema.metadata) or {}


def _merged(carried: Iterable[pa.Table], others: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Two tables of tracks as one, in the order of contacts. No carried contact lies within a piece of `others`."""
    other = next(others, None)
    for piece in carried:
        numbers = piece["contact"].to_numpy()
        start = 0
        while other is not None and (stop := int(numbers.searchsorted(other["contact"][0].as_py()))) < len(piece):
            yield from (piece[start:stop], other)
            start = stop
            other = next(others, None)
        yield piece[start:]
    if other is not None:
        yield other
    yield from others


def _with_column(table: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def _digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str, sort_keys=True).encode()).hexdigest()[:24]
