"""A scan at another rate or integration time. Each recording is decided again from its scores when it is asked for."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from clutterlib.api.row_filters import Filter, filtered
from clutterlib.api.sources import Counts, ScanSource
from clutterlib.errors import UsageError
from clutterlib.evaluation.performance import performance, truth_in
from clutterlib.scanning.conclude import Scored, conclude
from clutterlib.scanning.describe import Description
from clutterlib.scanning.plan import MOST_WINDOWS_IN_MEMORY
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.recording import Recording
from clutterlib.storage.scan_folder import EVENTS, EXCERPTS, PLOTS, SCORES
from clutterlib.storage.schemas import THRESHOLDS_VERSION, Summary


class Rethresholded(ScanSource):
    """Plots, and so contacts, depend on neither setting. They stay those of `base`."""

    def __init__(self, base: ScanSource, settings: Settings) -> None:
        self.base = base.original
        self.title = base.title
        self.model_name = base.model_name
        self.settings = settings
        self._decided = lru_cache(1)(self._decide)  # one recording's scores are held at a time,
        self._events = dict[str, pa.Table]()  # and what is small is kept for all
        self._rows = dict[str, Summary]()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Rethresholded, (self.base, self.settings)

    def _decide(self, name: str) -> tuple[pa.Table, Description]:
        if (windows := self.base.row(name)["windows"]) > MOST_WINDOWS_IN_MEMORY:
            raise UsageError(
                f"{name}: it has {windows:,} windows, and the limit is {MOST_WINDOWS_IN_MEMORY:,} where scores are "
                "held in memory. Scan into the same folder with the new settings; that scores nothing."
            )
        scored = self.base.scored(name)
        if scored.reference:
            scored.reference.check(self.settings.integrate)
        scores = list[pa.Table]()
        described = conclude(scored, self.settings, scores.append, None)
        row = described.summary
        if "thresholds_version" in row:  # a folder's row also has these
            truth = truth_in(row)
            row["performance"] = performance(scores, row, truth) if truth else None
            row["thresholds_version"] = THRESHOLDS_VERSION
        self._events[name] = described.events
        self._rows[name] = row
        return pa.concat_tables(scores), described

    @property
    def original(self) -> ScanSource:
        return self.base

    def counts(self) -> Counts:
        return self.base.counts()

    def names(self) -> list[str]:
        return self.base.names()

    def rows(self, columns: Sequence[str]) -> list[Summary]:
        rows = self.base.rows(list(dict.fromkeys(["recording", "status", *columns])))
        return [self.row(row["recording"]) if row["status"] == "ok" else row for row in rows]

    def row(self, name: str) -> Summary:
        return self._rows.get(name) or self._decided(name)[1].summary

    def ranges_m(self, name: str) -> np.ndarray | None:
        return self.base.ranges_m(name)

    def pieces(self, table: str, name: str, where: Filter, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        if table == PLOTS:
            yield from self.base.pieces(table, name, where, columns)
        elif table == EVENTS and name in self._events:
            yield filtered(self._events[name], where, columns)
        else:
            scores, described = self._decided(name)
            tables = {SCORES: scores, EVENTS: described.events, EXCERPTS: described.excerpts}
            yield filtered(tables[table], where, columns)

    @property
    def is_linked(self) -> bool:
        return self.base.is_linked

    def contacts(self, only: str | None) -> pa.Table:
        return self.base.contacts(only)

    def tracks(self, only: str | None, where: Filter) -> Iterator[pa.Table]:
        return self.base.tracks(only, where)

    def recording(self, name: str) -> Recording | None:
        return self.base.recording(name)

    def scored(self, name: str) -> Scored:
        return self.base.scored(name)
