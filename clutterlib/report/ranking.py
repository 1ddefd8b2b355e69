"""Events ranked across an archive."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.report.time_units import TIME_UNIT_COLUMNS, time_unit
from clutterlib.storage import schemas
from clutterlib.storage.scan_folder import EVENTS, ScanFolder, read_table
from clutterlib.storage.schemas import Row

RANKING_COLUMNS = ("recording", "status", "events", "least_expected_false", "clutter_runs", *TIME_UNIT_COLUMNS)
_TIME_UNIT = pa.field("time_unit", pa.string())


def ranked_events(
    folder: ScanFolder, scanned: list[Row], count: int | None = None, each: int | None = None
) -> pa.Table:
    """The first `count`, with at most `each` of one recording, and `expected_false` for the whole archive.

    An event's `expected_false` over its recording's `clutter_runs` is the share of clutter's runs as large as it.
    That share, times the runs of the whole archive, is how many as strong the archive's clutter would give.
    Each event also gets its recording's `time_unit`.
    """
    all_runs, column = sum(row["clutter_runs"] for row in scanned), schemas.EVENTS.get_field_index("expected_false")

    def restated(row: Row) -> pa.Table:
        events = read_table(folder.file(EVENTS, row["recording"]))[:each]
        events = events.append_column(_TIME_UNIT, pa.repeat(time_unit(row), len(events)))
        return events.set_column(column, "expected_false", pc.multiply(events[column], all_runs / row["clutter_runs"]))

    eventful = (row for row in scanned if row["events"])
    best = sorted(eventful, key=lambda row: row["least_expected_false"] / row["clutter_runs"])[:count]
    with ThreadPoolExecutor(folder.threads) as pool:
        tables = [schemas.EVENTS.append(_TIME_UNIT).empty_table(), *pool.map(restated, best)]
    return pa.concat_tables(tables).sort_by("expected_false")[:count]
