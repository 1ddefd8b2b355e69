"""The part of a scan that a result stands for: some recordings, and a selection in each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.api import row_filters
from clutterlib.api.selection import Selection, no_ranges, pols_among
from clutterlib.api.sources import ScanSource
from clutterlib.errors import UsageError
from clutterlib.report.sensor_views import notation_of
from clutterlib.storage.scan_folder import EVENTS, EXCERPTS, PLOTS, SCORES
from clutterlib.storage.schemas import Summary

BYTES_A_SCORE = 80  # in an Arrow table
# The columns of the scores that become arrays, each with its long name and its unit.
QUANTITIES = {
    "power_db": ("Power", "dB"),
    "score": ("Score", None),
    "score_integrated": ("Integrated score", None),
    "threshold": ("Threshold", None),
    "detected": ("Detected", None),
    "score_long": ("Long head's score", None),
    "peak_range_m": ("Range of the highest echo", "m"),
}
_FILTERS = {SCORES: row_filters.of_scores, EVENTS: row_filters.of_events, PLOTS: row_filters.of_plots}


class Grid(NamedTuple):
    """The selected windows of one recording."""

    row: Summary
    pols: list[str | None]
    cells: range
    windows: range
    range_m: np.ndarray | None  # (cells,)

    @property
    def time_unit(self) -> str:
        return notation_of(self.row)["time_unit"]

    def channels(self, scores: pa.Table) -> np.ndarray:
        """The index of each row among `pols`."""
        return pc.index_in(scores["pol"], pa.array(self.pols, pa.string())).to_numpy()

    def places(self, scores: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The index of each row among `cells`, and among `windows`."""
        window = np.rint(scores["time_s"].to_numpy() / self.row["hop_s"]).astype(int)
        return scores["cell"].to_numpy().astype(int) - self.cells.start, window - self.windows.start


@dataclass(frozen=True)
class SelectedScan:
    source: ScanSource
    chosen: tuple[str, ...] | None = None  # recordings; None for all
    selection: Selection = field(default_factory=Selection)

    @property
    def count(self) -> int:
        return len(self.chosen) if self.chosen else self.source.counts().scanned

    def names(self) -> list[str]:
        return list(self.chosen or self.source.names())

    @property
    def only(self) -> str | None:
        """The recording's name, if there is just one."""
        names = self.names() if self.count == 1 else []  # a scan that still runs may have added some
        return names[0] if len(names) == 1 else None

    @property
    def title(self) -> str:
        return self.only or self.source.title

    def row(self) -> Summary:
        if (name := self.only) is None:
            raise UsageError(
                f"{self.source.title}: this is for one recording, and the result holds {self.count:,}. "
                "Select one with sel(recording=NAME); `result.names` lists them."
            )
        return self.source.row(name)

    def rows(self, columns: Sequence[str]) -> list[Summary]:
        return list(map(self.source.row, self.chosen)) if self.chosen else self.source.rows(columns)

    def scanned_rows(self, columns: Sequence[str]) -> list[Summary]:
        """Of the recordings that have results, for columns that no threshold changes."""
        rows = replace(self, source=self.source.original).rows(["recording", "status", *columns])
        return [row for row in rows if row["status"] == "ok"]

    def with_pols(self, asked: str | Sequence[str] | None) -> "SelectedScan":
        if asked is None:
            return self
        held = self.selection.pols or [pol for row in self.scanned_rows(["pols"]) for pol in row["pols"]]
        return replace(self, selection=replace(self.selection, pols=pols_among(self.title, asked, held)))

    def pieces(self, table: str, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        if self.selection.range_m.is_set and self.source.ranges_m(name) is None:
            raise no_ranges(name)  # or it would seem to hold nothing there
        if table != EXCERPTS:
            return self.source.pieces(table, name, _FILTERS[table](self.selection), columns)
        of_events = None
        if self.selection:
            ranks = pa.concat_tables(self.pieces(EVENTS, name, ["rank"]))["rank"]
            of_events = pc.field("rank").isin(ranks.combine_chunks())
        return self.source.pieces(table, name, of_events, columns)

    def table(self, table: str) -> pa.Table:
        if table == SCORES and self.count > 1 and not self.selection:  # so that the refusal comes at once
            windows = sum(row["windows"] for row in self.scanned_rows(["windows"]))
            self.check_fits(table, windows * BYTES_A_SCORE)
        return self._joined(table, (piece for name in self.names() for piece in self.pieces(table, name)))

    def contacts(self) -> pa.Table:
        contacts = self.source.contacts(None if self.source.is_linked else self.only)
        if self._track_filter is None:
            return contacts
        seen = pa.concat_arrays([piece["contact"].unique() for piece in self._track_pieces()])
        return contacts.filter(pc.is_in(contacts["contact"], seen))

    def tracks(self, contacts: Sequence[int] | None = None) -> pa.Table:
        return self._joined("tracks", self._track_pieces(contacts))

    @property
    def _track_filter(self) -> row_filters.Filter:
        return row_filters.of_tracks(self.selection, self.chosen)

    def _track_pieces(self, contacts: Sequence[int] | None = None) -> Iterator[pa.Table]:
        where = self._track_filter
        if contacts is not None:
            own = pc.field("contact").isin(pa.array(contacts, pa.int32()))
            where = own if where is None else own & where
        return self.source.tracks(None if self.source.is_linked else self.only, where)

    def grid(self) -> Grid:
        """Refuses a selection that holds no window."""
        row = self.row()
        name = row["recording"]
        scanned = range(row["first_cell"], row["last_cell"] + 1)
        span = range(row["first_window"], row["last_window"] + 1)
        range_m = self.source.ranges_m(name)
        cells = self.selection.cells_among(name, scanned, range_m)
        windows = self.selection.time.among(span, row["hop_s"])
        if not (cells and windows):
            reach = "" if range_m is None else f" ({range_m[0]:g} to {range_m[-1]:g} m)"
            raise UsageError(
                f"{name}: no window lies in {self.selection}. It was scanned in cells {scanned[0]} to {scanned[-1]}"
                f"{reach}, at times {span[0] * row['hop_s']:g} to {span[-1] * row['hop_s']:g}. Select within those."
            )
        pols = list(self.selection.pols or row["pols"])
        own_range_m = None if range_m is None else range_m[cells.start - scanned.start :][: len(cells)]
        return Grid(row, pols, cells, windows, own_range_m)

    def check_fits(self, what: str, size: int, free: int | None = None) -> None:
        """`size` is in bytes. Half of the free memory is left for working with it."""
        if size > (free := free or psutil.virtual_memory().available) / 2:
            raise UsageError(
                f"{self.source.title}: its {what} take {size / 1e9:.3g} GB or more, and {free / 1e9:.3g} GB of memory "
                "are free. Take a part at a time, with sel(recording=NAME) or sel(time=slice(FIRST, LAST))."
            )

    def _joined(self, what: str, pieces: Iterable[pa.Table]) -> pa.Table:
        free = psutil.virtual_memory().available
        held = list[pa.Table]()
        size = 0
        for piece in pieces:
            if held:  # the first piece may be all of a table that is in memory already
                size += piece.get_total_buffer_size()
                self.check_fits(what, size, free)
            if len(piece) or not held:  # one empty piece gives the columns
                held.append(piece)
        return pa.concat_tables(held, promote_options="default")
