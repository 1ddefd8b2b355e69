"""A selection as an Arrow filter on each of a scan's tables. None stands for all rows."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.compute import field

from clutterlib.api.selection import ROUNDING, Selection

Filter: TypeAlias = pc.Expression | None
_Span = tuple[pc.Expression, pc.Expression]


def of_scores(selection: Selection) -> Filter:
    """A window goes by its start."""
    return _all(selection, _at("time_s"), _at("cell"), has_pol=True)


def of_events(selection: Selection) -> Filter:
    """An event that touches the selection is kept whole."""
    time = field("start_s"), field("end_s") - 2 * ROUNDING  # its end is not part of it
    return _all(selection, time, (field("first_cell"), field("last_cell")))


def of_plots(selection: Selection) -> Filter:
    nearest_cell = pc.round(field("cell"))
    return _all(selection, _at("time_s"), (nearest_cell, nearest_cell))


def of_tracks(selection: Selection, recordings: Sequence[str] | None) -> Filter:
    reach_s = field("step_s") / 2 - 2 * ROUNDING
    time = field("time_s") - reach_s, field("time_s") + reach_s
    place = _all(selection, time, (field("first_cell"), field("last_cell")))
    if recordings is None:
        return place
    named = field("recording").isin(list(recordings))
    return named if place is None else named & place


def filtered(table: pa.Table, where: Filter, columns: Sequence[str] | None = None) -> pa.Table:
    kept = table if where is None else table.filter(where)
    return kept if columns is None else kept.select([name for name in columns if name in table.column_names])


def _at(column: str) -> _Span:
    return field(column), field(column)


def _all(selection: Selection, time: _Span, cells: _Span, *, has_pol: bool = False) -> Filter:
    spans = (selection.time, time), (selection.cell, cells), (selection.range_m, _at("range_m"))
    conditions = [bounds.meets(*span) for bounds, span in spans if bounds.is_set]
    if has_pol and selection.pols:
        conditions.append(field("pol").isin(list(selection.pols)))
    return reduce(operator.and_, conditions) if conditions else None
