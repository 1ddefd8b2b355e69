"""A scan's folder, read a table at a time when it is asked for. Nothing here writes to it."""

import io
import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib.api.calls import as_product_errors
from clutterlib.api.row_filters import Filter, filtered
from clutterlib.api.sources import Counts, ScanSource
from clutterlib.errors import MissingFileError, UsageError, nearest
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.recording import Position, Recording
from clutterlib.storage.locations import Place, Stat, files_under, locate, stat_of
from clutterlib.storage.lock import is_locked
from clutterlib.storage.scan_folder import (
    COMMITS,
    CONTACTS,
    MANIFEST,
    PLOTS,
    REFERENCE,
    SCORES,
    STAGED,
    TRACKS,
    ScanFolder,
    file_name,
    read_table,
    whole_table,
)
from clutterlib.storage.schemas import FORMAT_VERSION, RECORDINGS, Summary

if TYPE_CHECKING:
    from clutterlib.scanning.conclude import Scored
    from clutterlib.scanning.thresholds.pool import ModelPool
    from clutterlib.scanning.thresholds.reference import Reference
    from clutterlib.tracking.tables import Linked

ROWS_AT_ONCE = 2**16
KEPT_ROWS = 16  # a sonar's holds its echogram


class StoredScan(ScanSource):
    """`model` is where the scan's bundle is now, if that is not where scan.json says."""

    def __init__(self, path: Place, model: str | os.PathLike[str] | None = None) -> None:
        if not path.exists():
            raise MissingFileError(f"{path}: no such folder. Give the --out of a scan.")
        if not path.is_dir():
            raise UsageError(f"{path}: not a folder. Give the --out of a scan, or open a recording with `open`.")
        if not (path / MANIFEST).exists() and is_locked(path):
            raise _still_running(path)
        self.title = str(path)
        self.folder = ScanFolder(path.absolute())
        # The size and time of each file when it was first read, so that no result mixes two scans.
        self._versions = {name: stat_of(path / name) for name in (MANIFEST, CONTACTS)}
        self.manifest = ScanFolder(path).manifest()
        try:
            self.model_name = self.manifest["model"]["name"]
            self.settings = Settings(self.manifest["settings"]["pfa"], self.manifest["settings"]["integrate"])
        except (KeyError, TypeError) as error:
            raise UsageError(f"{path / MANIFEST}: damaged. Copy the folder again.") from error
        self._model = model
        self._committed = self.folder.names_in(COMMITS)  # a later scan, or a watch, may add more
        self._stored_row = lru_cache(KEPT_ROWS)(self._read_row)
        self._stored_ranges_m = lru_cache(KEPT_ROWS)(self._read_ranges_m)
        self._plots_and_links = lru_cache(1)(self._link_alone)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StoredScan, (self.folder.path, self._model)

    def check_finished(self) -> None:
        """A scan has a folder of staged results from its first write to its last."""
        path = self.folder.path
        lacks_contacts = not self.is_linked and self.manifest["format_version"] > 1
        if not lacks_contacts and not any(files_under(path / STAGED)):
            return
        if is_locked(path):
            raise _still_running(self.title)
        raise UsageError(
            f"{self.title}: its scan was stopped before the end. Run it again, which scores only what is missing, "
            "or give partial=True for the recordings that it finished."
        )

    def check_has_results(self) -> None:
        if not self.counts().scanned:
            causes = [row["error"] for row in self.rows(["recording", "error"])]
            cause = f"The first cause: {causes[0]}" if causes else "Run the scan again."
            raise UsageError(f"{self.title}: no recording in it has results. {cause}")

    def counts(self) -> Counts:
        return self._counts

    @cached_property
    def _counts(self) -> Counts:
        committed = self._committed
        scanned = committed & self.folder.names_in(SCORES)
        return Counts(len(scanned), len(committed - scanned))

    def names(self) -> list[str]:
        return list(self._names)

    @cached_property
    def _names(self) -> list[str]:
        return [row["recording"] for row in self.rows(["recording", "status"]) if row["status"] == "ok"]

    def rows(self, columns: Sequence[str]) -> list[Summary]:
        self._confirm(MANIFEST)
        rows = self.folder.recordings(list(dict.fromkeys([*columns, "recording"])))
        return [row for row in rows if file_name(COMMITS, row["recording"]) in self._committed]

    def row(self, name: str) -> Summary:
        return self._stored_row(name)

    def _read_row(self, name: str) -> Summary:
        if not self._confirm_recording(name):
            raise UsageError(
                f"{name}: no such recording in {self.title}; the nearest is {nearest(name, self.names())}. "
                "`result.names` lists them."
            )
        row = self.folder.row(name)
        if row["status"] != "ok":
            raise UsageError(f"{name}: it has no results, as its scan failed. The cause: {row['error']}")
        is_current = self.manifest["format_version"] == FORMAT_VERSION
        return row if is_current else pa.Table.from_pylist([row], RECORDINGS).to_pylist()[0]

    def ranges_m(self, name: str) -> np.ndarray | None:
        return self._stored_ranges_m(name)

    def _read_ranges_m(self, name: str) -> np.ndarray | None:
        """From the first scores of each cell. A cell that has none there is placed in line with the others."""
        row = self.row(name)
        range_m = np.full(row["last_cell"] + 1 - row["first_cell"], np.nan)
        for piece in filter(len, self.pieces(SCORES, name, None, ["cell", "range_m"])):
            before = np.isfinite(range_m).sum()
            range_m[piece["cell"].to_numpy() - row["first_cell"]] = piece["range_m"].to_numpy()
            if np.isfinite(range_m).sum() in (before, len(range_m)):
                break
        if not len(known := np.flatnonzero(np.isfinite(range_m))):
            return None
        step_m = (range_m[known[-1]] - range_m[known[0]]) / np.ptp(known) if len(known) > 1 else row["cell_m"] or 0
        in_line_m = range_m[known[0]] + step_m * (np.arange(len(range_m)) - known[0])
        return np.where(np.isnan(range_m), in_line_m, range_m)

    def pieces(self, table: str, name: str, where: Filter, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        self._confirm_recording(name)
        if table == PLOTS and not self._has_plots(name):
            yield filtered(self._plots_and_links(name)[0], where, columns)
        else:
            yield from _read_where(self.folder.file(table, name), where, columns)

    def _has_plots(self, name: str) -> bool:
        return self.manifest["format_version"] > 1 and self.folder.file(PLOTS, name).exists()

    @property
    def is_linked(self) -> bool:
        return self.manifest["format_version"] > 1 and self._versions[CONTACTS] is not None

    def contacts(self, only: str | None) -> pa.Table:
        return self._contacts if self.is_linked else self._linked_alone(only).contacts

    @cached_property
    def _contacts(self) -> pa.Table:
        self._confirm(CONTACTS)
        return read_table(self.folder.path / CONTACTS).replace_schema_metadata()

    def tracks(self, only: str | None, where: Filter) -> Iterator[pa.Table]:
        if self.is_linked:
            self._confirm(CONTACTS)
            yield from _read_where(self.folder.path / TRACKS, where)
            self._confirm(CONTACTS)
        else:
            yield filtered(self._linked_alone(only).tracks, where)

    def _linked_alone(self, only: str | None) -> "Linked":
        if only is None:
            cause = (
                "an earlier release scanned it" if self.manifest["format_version"] == 1 else "its scan has not ended"
            )
            raise UsageError(
                f"{self.title}: it holds no contacts, as {cause}. Run the scan again to add them, which scores "
                "nothing twice, or select one recording with sel(recording=NAME)."
            )
        return self._plots_and_links(only)[1]

    def _link_alone(self, name: str) -> tuple[pa.Table, "Linked"]:
        """What the next scan would add to the folder, if this were its only recording."""
        from clutterlib.scanning.conclude import conclude  # it loads torch, which reading tables does without
        from clutterlib.storage import schemas
        from clutterlib.tracking.chains import Chain
        from clutterlib.tracking.contacts import link

        plots = [schemas.PLOTS.empty_table()]
        if self._has_plots(name):
            row = self.row(name)
            plots += self.pieces(PLOTS, name, None)
        else:
            row = conclude(self.scored(name), self.settings, lambda _: None, plots.append).summary
        position = self.manifest.get("position")
        return pa.concat_tables(plots), link(Chain([row]), lambda _: plots, position and Position(**position))

    def recording(self, name: str) -> Recording | None:
        return self._reopened(name, None)

    def scored(self, name: str) -> "Scored":
        from clutterlib.scanning.conclude import Scored  # as in `_link_alone`
        from clutterlib.scanning.stored_scores import StoredScores, evidence_in

        self._confirm_recording(name)
        with whole_table(file := self.folder.file(SCORES, name)):
            scores = StoredScores(self.row(name), io.BytesIO(file.read_bytes()))
        model, reference = self._pools
        evidence = evidence_in(self.folder, scores, self._reopened(name, reference))
        return Scored(scores, self.row(name), evidence, model, reference)

    def _reopened(self, name: str, reference: "Reference | None") -> Recording | None:
        """With what scan.json says of the options. It holds only the hash of a --pulse, so such pings can't be read."""
        from clutterlib.readers.opening import Source
        from clutterlib.scanning.stored_scores import reopened
        from clutterlib.sensors.site import Hints, site_of

        settings = self.manifest["settings"]
        if settings["pulse"]:
            return None
        row = self.row(name)
        hints = Hints(
            prf=settings["prf"],
            carrier=settings["carrier"],
            site=settings["radar"] and site_of(**settings["radar"]),
            sample_rate=settings["sample_rate"],
            model_kind=row["kind"],
            records=self._pools[0].manifest.records,
        )
        return reopened(Source(locate(row["path"]), name), hints, row, reference)

    @cached_property
    def _pools(self) -> tuple["ModelPool", "Reference | None"]:
        from clutterlib.detectors.bundle import as_begun, load_scanner  # as in `_link_alone`
        from clutterlib.scanning.thresholds.pool import ModelPool
        from clutterlib.scanning.thresholds.reference import Reference

        remedy = "Give the scan's own bundle with load(DIR, model=BUNDLE)."
        sha256 = self.manifest["model"]["sha256"]
        try:
            bundle = as_begun(load_scanner(self._model or self.model_name), sha256)
        except MissingFileError as error:
            raise MissingFileError(f"{self.title}: its model is not at {self.model_name}. {remedy}") from error
        if bundle.sha256 != sha256:
            raise UsageError(f"{self.title}: {bundle.name} is not the model that scored it. {remedy}")
        model = ModelPool(bundle)
        if not self.manifest["settings"]["reference"]:
            return model, None
        with whole_table(file := self.folder.path / REFERENCE):
            return model, Reference.from_bytes(file.read_bytes(), model)

    def _confirm_recording(self, name: str) -> Stat | None:
        self._confirm(MANIFEST)
        return self._confirm(f"{COMMITS}/{self.folder.file(COMMITS, name).name}")

    def _confirm(self, file: str) -> Stat | None:
        now = stat_of(self.folder.path / file)
        if self._versions.setdefault(file, now) != now:
            raise UsageError(f"{self.title}: a scan has changed it since it was loaded. Load it again.")
        return now


def _still_running(folder: object) -> UsageError:
    return UsageError(
        f"{folder}: a scan is writing here, and holds its lock. Wait for it to end, "
        "or give partial=True for the recordings that it has finished."
    )


def _read_where(file: Place, where: Filter, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Small row groups are read together, as each reading and each filter has a fixed cost."""
    with as_product_errors(), whole_table(file), file.open("rb") as source:
        table = pq.ParquetFile(source)
        groups = list(range(table.num_row_groups))
        at_once = max(ROWS_AT_ONCE * len(groups) // max(table.metadata.num_rows, 1), 1)
        if where is not None and len(groups) > at_once:  # Parquet's statistics tell which hold no such row
            import pyarrow.dataset as ds  # it loads pandas

            fragment = ds.ParquetFileFormat().make_fragment(pa.PythonFile(source, "r"))
            groups = [group.id for group in fragment.subset(where).row_groups]
        if not groups:
            yield filtered(table.schema_arrow.empty_table(), None, columns)
        for some in (groups[first : first + at_once] for first in range(0, len(groups), at_once)):
            read = table.read_row_groups(some, columns if where is None else None, use_threads=False)
            yield filtered(read, where, columns)
