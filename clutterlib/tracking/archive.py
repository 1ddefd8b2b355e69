"""The contacts of a scan's folder. Each chain's are kept in a file of its own, so that only new chains are linked."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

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
from clutterlib.tracking.beam import READ_COLUMNS
from clutterlib.tracking.chains import CHAIN_COLUMNS, Chain, chains_of
from clutterlib.tracking.contacts import LINKING_VERSION, MOST_EXPECTED_FALSE, link

TRACK_ROWS_AT_ONCE = 2**16
_MADE_FROM = b"clutterlib.chains"  # in the metadata of contacts.parquet


def link_stored(folder: ScanFolder, file: str, recordings: Sequence[str], position: Position | None) -> None:
    """Links a chain of committed recordings, and writes its `file`: the contacts, each with its `track` as a list."""
    chain = Chain([read_table(folder.file(COMMITS, name), CHAIN_COLUMNS).to_pylist()[0] for name in recordings])
    contacts, tracks = link(
        chain, lambda row: read_pieces(folder.file(PLOTS, row["recording"]), READ_COLUMNS), position
    )
    edges = tracks["contact"].to_numpy().searchsorted(np.arange(len(contacts) + 1) + 1)
    nested = pa.ListArray.from_arrays(edges, tracks.to_struct_array().combine_chunks())
    write_table(folder.path / LINKED / file, contacts.sort_by("contact").append_column("track", nested))


class ArchiveLinks:
    """The chains of what a folder holds now. Only the folder's sole writer may use it."""

    def __init__(self, folder: ScanFolder, manifest: dict[str, Any]) -> None:
        self.folder = folder
        with_plots = folder.names_in(PLOTS)
        rows = folder.recordings([*CHAIN_COLUMNS, "files", "plots", "thresholds_version"])
        rows = [row for row in rows if row["thresholds_version"] == THRESHOLDS_VERSION]
        chains = chains_of(row for row in rows if file_name(PLOTS, row["recording"]) in with_plots)
        made_by = [LINKING_VERSION, manifest["model"]["sha256"], manifest["position"]]
        self.chains = {f"{_digest([made_by, chain.rows])}.parquet": chain for chain in chains}  # by their files

    def unlinked(self) -> dict[str, list[Summary]]:
        """The recordings of each chain that has no file yet, by that file's name."""
        (self.folder.path / LINKED).mkdir(exist_ok=True)
        held = self.folder.names_in(LINKED)
        return {file: chain.rows for file, chain in self.chains.items() if file not in held}

    def publish(self) -> None:
        """Writes the archive's contacts and tracks, unless they are those of these chains already."""
        path = self.folder.path
        made_from = {_MADE_FROM: _digest(list(self.chains)).encode()}
        if not ((path / TRACKS).exists() and self._metadata().items() >= made_from.items()):
            (path / CONTACTS).unlink(missing_ok=True)  # it comes last, so that it never lies beside other tracks
            contacts = [schemas.CONTACTS.empty_table()]
            waiting = [schemas.TRACKS.empty_table()]
            waiting_rows = 0
            with (
                publishing(path / TRACKS) as file,
                pq.ParquetWriter(file, schemas.TRACKS, compression="zstd") as writer,
            ):
                for own, tracks in self._listed():
                    contacts.append(own)
                    waiting.append(tracks)
                    if (waiting_rows := waiting_rows + len(tracks)) >= TRACK_ROWS_AT_ONCE:
                        writer.write_table(pa.concat_tables(waiting), TRACK_ROWS_AT_ONCE)
                        waiting, waiting_rows = [schemas.TRACKS.empty_table()], 0
                writer.write_table(pa.concat_tables(waiting))
            ranked = pa.concat_tables(contacts).sort_by("expected_false_in_archive")
            write_table(path / CONTACTS, ranked.replace_schema_metadata(made_from))
        for stale in self.folder.names_in(LINKED) - self.chains.keys():
            (path / LINKED / stale).unlink(missing_ok=True)

    def _metadata(self) -> dict[bytes, bytes]:
        contacts = self.folder.contacts()
        return (contacts is not None and contacts.schema.metadata) or {}

    def _listed(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Each chain's contacts and tracks, with the archive's numbers.

        A doubtful contact is left out if the whole archive's clutter would give one like it, or their number would
        grow with the archive.
        """
        all_looks = sum(chain.looks for chain in self.chains.values())
        numbered = 0
        for chain, linked in zip(self.chains.values(), self._read_chains(), strict=True):
            if not len(linked):
                continue
            in_archive = linked["expected_false_in_archive"].to_numpy() * all_looks / chain.looks
            is_listed = (in_archive < MOST_EXPECTED_FALSE) | (linked["expected_false"].to_numpy() < CONVINCING)
            linked = _with_column(linked, "expected_false_in_archive", in_archive).filter(is_listed)
            numbers = np.arange(numbered + 1, numbered + 1 + len(linked), dtype=np.int32)
            nested = linked["track"].combine_chunks()
            tracks = pa.Table.from_struct_array(pc.list_flatten(nested))
            tracks = _with_column(tracks, "contact", numbers.repeat(pc.list_value_length(nested).to_numpy()))
            yield _with_column(linked.drop_columns("track"), "contact", numbers), tracks
            numbered += len(linked)

    def _read_chains(self) -> Iterator[pa.Table]:
        """A few at a time, as together they may be larger than memory."""
        files = [self.folder.path / LINKED / file for file in self.chains]
        with ThreadPoolExecutor(at_once := self.folder.threads) as pool:
            for first in range(0, len(files), at_once):
                yield from pool.map(read_table, files[first : first + at_once])


def _with_column(table: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def _digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str, sort_keys=True).encode()).hexdigest()[:24]
