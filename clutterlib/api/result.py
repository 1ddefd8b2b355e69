"""The result of a scan, whether it is in memory or in a folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from clutterlib.api.calls import as_product_errors, checked_path
from clutterlib.api.selected_scan import SelectedScan
from clutterlib.api.selection import Selection
from clutterlib.api.stored_scan import StoredScan
from clutterlib.errors import UsageError
from clutterlib.scanning.settings import Settings
from clutterlib.storage.locations import locate
from clutterlib.storage.scan_folder import EVENTS, EXCERPTS, PLOTS, SCORES
from clutterlib.storage.schemas import RECORDINGS, Summary

if TYPE_CHECKING:
    import xarray as xr

# A row's long columns, which would fill memory in a large archive. `summary` has them.
_LONG_COLUMNS = ("sonar", "frames", "edges", "truth", "unscored_stretches", "stretches", "files")


class Result:
    """What a scan found, in one recording or in many.

    `scan`, `scan_folder` and `load` give one. Each table is a `pyarrow.Table`, which is read when it is first used;
    `to_pandas()` makes it a DataFrame. [The output reference](output.md) lists the columns.
    """

    def __init__(self, scan: SelectedScan) -> None:
        self._scan = scan

    @cached_property
    def contacts(self) -> pa.Table:
        """A row for each object, the least likely to be false first."""
        return self._scan.contacts()

    @cached_property
    def tracks(self) -> pa.Table:
        """A row for each contact, about once a second."""
        return self._scan.tracks()

    @cached_property
    def plots(self) -> pa.Table:
        """A row for each peak of each look."""
        return self._scan.table(PLOTS)

    @cached_property
    def scores(self) -> pa.Table:
        """A row for each scored window, with its threshold and whether it is detected."""
        return self._scan.table(SCORES)

    @cached_property
    def events(self) -> pa.Table:
        """A row for each event. Those of each recording come the least likely to be false first."""
        return self._scan.table(EVENTS)

    @cached_property
    def excerpts(self) -> pa.Table:
        """The corrected samples of each recording's first events."""
        return self._scan.table(EXCERPTS)

    @cached_property
    def recordings(self) -> pa.Table:
        """A row for each recording, and for each that failed. It counts the whole recording, whatever is selected."""
        schema = pa.schema([column for column in RECORDINGS if column.name not in _LONG_COLUMNS])
        return pa.Table.from_pylist(self._scan.rows(schema.names), schema)

    @cached_property
    def performance(self) -> pa.Table:
        """`pd` and `pfa_realised` in the selected windows, for each recording with known truth and each `pol`."""
        from clutterlib.api.against_truth import performance_table

        return performance_table(self._scan)

    @property
    def summary(self) -> Summary:
        """The whole row of a result's one recording, as a dictionary: what was corrected, unscored and assumed."""
        return self._scan.row()

    @property
    def names(self) -> list[str]:
        """The recordings that have results."""
        return self._scan.names()

    @property
    def pfa(self) -> float:
        """The false-alarm rate that was asked."""
        return self._scan.source.settings.pfa

    @property
    def integrate(self) -> float:
        """The seconds of data that each decision was asked to rest on."""
        return self._scan.source.settings.integrate

    def sel(
        self,
        *,
        recording: str | Sequence[str] | None = None,
        time: slice | None = None,
        cell: int | slice | range | None = None,
        range_m: slice | None = None,
        pol: str | Sequence[str] | None = None,
    ) -> "Result":
        """Selects a part. As in xarray, a slice takes both of its ends. Only that part is then read from a folder.

        A window is selected by its start. An event or a contact that touches the selection keeps its whole row.
        Events, plots and contacts come from all polarisations together, so `pol` selects only among scores.

        Args:
            recording: One of `names`, or several.
            time: Seconds from the start of each recording.
            cell: A cell's number, or a slice of them.
            range_m: Metres.
            pol: One polarisation or channel, or several.

        Returns:
            A result.

        Raises:
            UsageError: There is no such recording, or none of its windows lies in the selection.

        Example:
            >>> result.sel(time=slice(10, 30), cell=slice(2, 9)).scores.to_pandas()
        """
        scan = self._scan
        if recording is not None:
            chosen = (recording,) if isinstance(recording, str) else tuple(dict.fromkeys(recording))
            if not chosen or (scan.chosen and not set(chosen) <= set(scan.chosen)):
                raise UsageError(f"recording={recording!r}: not in this result. Choose from `result.names`.")
            for name in chosen:
                scan.source.original.row(name)  # it refuses a name that has no results
            scan = replace(scan, chosen=chosen)
        scan = replace(scan, selection=scan.selection & Selection.of(time, cell, range_m)).with_pols(pol)
        if scan.selection and scan.count == 1:
            scan.grid()  # or no contacts there would pass for an empty sea
        return Result(scan)

    def rethreshold(self, *, pfa: float | None = None, integrate: float | None = None) -> "Result":
        """Sets other thresholds on the same scores. The result is what a new scan at these settings would give.

        Nothing is scored, and a folder is not changed. Contacts, tracks and plots depend on neither setting. The
        recording is read only for the Doppler and excerpts of events; if it is gone, new events lack those.

        Args:
            pfa: The share of clutter windows that may be detected. By default, as it is.
            integrate: Seconds of data that each decision rests on; 0 is one window. By default, as it is.

        Returns:
            A result with the same selection. In a folder of many, each recording is decided when it is first read.

        Raises:
            UsageError: A value is out of range, or the reference is too short for this integration time.

        Example:
            >>> result.rethreshold(pfa=1e-4, integrate=4).events
        """
        from clutterlib.api.rethresholded import Rethresholded  # it loads torch, which reading a folder does without

        settings = Settings(self.pfa if pfa is None else pfa, self.integrate if integrate is None else integrate)
        scan = replace(self._scan, source=Rethresholded(self._scan.source, settings))
        if scan.count == 1:
            scan.row()  # so that a refusal comes from this call
        return Result(scan)

    def to_xarray(self) -> "xr.Dataset":
        """Gives the scores of a result's one recording, with coordinates and units.

        Returns:
            `power_db`, `score`, `score_integrated`, `threshold` and `detected` over `pol`, `cell` and `time`, which is
            each window's start. An unscored window is NaN, and not detected. Where the truth is known, there are also
            `is_target` and `is_clutter`. It has the coordinates `range_m` and `utc` where they are known. With sweeps,
            a cell is a range gate, and each time has its `azimuth_deg` and its `sweep`.

        Raises:
            UsageError: The result holds several recordings, or more than fits in memory.

        Example:
            >>> result.to_xarray().score.sel(pol="HH").plot(y="range_m")
        """
        from clutterlib.api.xarrays import scores_dataset

        return scores_dataset(self._scan)

    def __repr__(self) -> str:
        scan = self._scan
        what = repr(scan.only) if scan.count == 1 else f"{scan.count:,} recordings in {scan.source.title!r}"
        selection = f"; {scan.selection}" if scan.selection else ""
        return f"<Result of {what}: model {scan.source.model_name!r}, pfa {self.pfa:g}{selection}>"

    def _repr_html_(self) -> str:
        from clutterlib.api.summaries import result_html

        return result_html(self._scan)


def scan_of(result: object) -> SelectedScan:
    """For the functions that take a result."""
    if not isinstance(result, Result):
        raise UsageError(f"{type(result).__name__}: not a result. Use clutterlib.scan or clutterlib.load.")
    return result._scan


def load(
    folder: str | os.PathLike[str], *, partial: bool = False, model: str | os.PathLike[str] | None = None
) -> Result:
    """Opens a finished scan. No table is read until it is used, and nothing is ever written to the folder.

    A folder that release 0.1.0 wrote holds no contacts. Those of one recording are then linked in memory.

    Args:
        folder: The `--out` of a scan, as a path or a URI.
        partial: Also open a scan that still runs or was stopped, with the recordings that it has finished.
        model: Where the scan's bundle is now, if it has moved. `rethreshold` needs it.

    Returns:
        A result.

    Raises:
        UsageError: The folder is not a scan's, its scan has not ended, or no recording in it has results.

    Example:
        >>> result = clutterlib.load("results")
        >>> result.sel(recording=result.names[0], time=slice(0, 60)).scores
    """
    with as_product_errors():
        stored = StoredScan(locate(checked_path("folder", folder)), model)
        if not partial:
            stored.check_finished()
        stored.check_has_results()
    return Result(SelectedScan(stored))
