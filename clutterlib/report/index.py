"""Writing `report.html`: an archive's strongest events, its failures, and a link to each recording's page."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.report.pages import LINK_TO_INDEX, recording_page, render
from clutterlib.report.sensor_views import TIME_UNIT_COLUMNS, time_unit
from clutterlib.storage import schemas
from clutterlib.storage.locations import Place, publish
from clutterlib.storage.scan_folder import (
    EVENTS,
    EXCERPTS,
    PAGES,
    REPORT,
    SCORES,
    THRESHOLD_COLUMNS,
    ScanFolder,
    file_name,
    has_stale_thresholds,
    publish_if_new,
    read_table,
)
from clutterlib.storage.schemas import Row

RANKED_EVENTS = 100
EVENTS_A_RECORDING = 10  # in the ranking, so that one coast doesn't fill it
RANKING_COLUMNS = ("recording", "status", "events", "least_expected_false", "clutter_runs", *TIME_UNIT_COLUMNS)
_COLUMNS = (*RANKING_COLUMNS, "error", "windows", "detections", "unscored", *THRESHOLD_COLUMNS)
_CAVEAT_COLUMNS = ("path", "unscored_windows", "notes")
_TIME_UNIT = pa.field("time_unit", pa.string())


@dataclass(frozen=True)
class Overview:
    """What a scan's folder holds, for the terminal's summary."""

    report: Place
    scanned: list[str]  # every recording in the folder that has results
    events: list[Row]  # the strongest, with `expected_false` for the whole archive
    recordings: list[Row]  # some columns of every row in the folder
    behind: int  # recordings whose thresholds are not those that the scan would set today


def write_report(out: Place) -> Overview:
    """Writes the report from the scan's tables alone.

    Pages that exist are kept: each is committed with its recording.
    """
    folder = ScanFolder(out)
    manifest = folder.manifest()
    folder.check_report()
    recordings = folder.recordings(_COLUMNS + _CAVEAT_COLUMNS)
    pages = folder.names_in(PAGES)
    scanned = [row for row in recordings if row["status"] == "ok"]
    for name in (row["recording"] for row in scanned if file_name(PAGES, row["recording"]) not in pages):
        events, excerpts = (read_table(folder.file(part, name)) for part in (EVENTS, EXCERPTS))
        (out / PAGES).mkdir(exist_ok=True)
        page = recording_page(manifest, folder.row(name), folder.file(SCORES, name), events, excerpts)
        publish(folder.file(PAGES, name), page)
    strongest = ranked_events(folder, scanned, RANKED_EVENTS, EVENTS_A_RECORDING).to_pylist()
    if len(recordings) == 1 and not recordings[0]["error"]:
        page = folder.file(PAGES, recordings[0]["recording"]).read_bytes().replace(LINK_TO_INDEX.encode(), b"", 1)
    else:
        page = _index_page(manifest, recordings, strongest)
    publish_if_new(out / REPORT, page)
    names = [row["recording"] for row in scanned]
    return Overview(out / REPORT, names, strongest, recordings, _count_behind(manifest, scanned))


def partial_report(out: Place, warning: str) -> bytes:
    """The index of what a scan has committed, for one that has not reached its end. It writes nothing."""
    folder = ScanFolder(out)
    if not (recordings := folder.recordings(_COLUMNS)):
        return render("nothing.html", warning=warning)
    scanned = [row for row in recordings if row["status"] == "ok"]
    strongest = ranked_events(folder, scanned, RANKED_EVENTS, EVENTS_A_RECORDING).to_pylist()
    return _index_page(folder.manifest(), recordings, strongest, warning)


def _index_page(manifest: dict[str, Any], recordings: list[Row], strongest: list[Row], warning: str = "") -> bytes:
    scanned = [row for row in recordings if row["status"] == "ok"]
    return render(
        "index.html",
        manifest=manifest,
        total=len(recordings),
        scanned=scanned,
        events=strongest,
        most_each=EVENTS_A_RECORDING,
        causes=_failures_by_cause(recordings),
        behind=_count_behind(manifest, scanned),
        warning=warning,
    )


def _count_behind(manifest: dict[str, Any], scanned: list[Row]) -> int:
    """How many recordings have thresholds from other settings, or from an earlier release."""
    settings = manifest["settings"]
    return sum(has_stale_thresholds(row, settings["pfa"], settings["integrate"]) for row in scanned)


def _failures_by_cause(recordings: list[Row]) -> list[tuple[str, list[Row]]]:
    """The failures, the commonest cause first. A cause is the first clause of a message, less its numbers."""
    groups = defaultdict(list)
    for row in (row for row in recordings if row["error"]):
        row["error"] = row["error"].removeprefix(f"{row['recording']}: ")
        clause = re.split(r"[,.:;] | \(", row["error"])[0]
        groups[re.sub(r"(?<!\w)\d[\d,.]*", "…", clause)].append(row)
    return sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))


def ranked_events(
    folder: ScanFolder, scanned: list[Row], count: int | None = None, each: int | None = None
) -> pa.Table:
    """The first `count`, with at most `each` of one recording, and `expected_false` for the whole archive.

    An event's `expected_false` over its recording's `clutter_runs` is the share of clutter's runs as large as it.
    That share, times the runs of the whole archive, is how many as strong the archive's clutter would give.
    Each event also gets its recording's `time_unit`.
    """
    all_runs = sum(row["clutter_runs"] for row in scanned)
    column = schemas.EVENTS.get_field_index("expected_false")

    def restated(row: Row) -> pa.Table:
        events = read_table(folder.file(EVENTS, row["recording"]))[:each]
        events = events.append_column(_TIME_UNIT, pa.repeat(time_unit(cast(schemas.Summary, row)), len(events)))
        return events.set_column(column, "expected_false", pc.multiply(events[column], all_runs / row["clutter_runs"]))

    eventful = (row for row in scanned if row["events"])
    best = sorted(eventful, key=lambda row: row["least_expected_false"] / row["clutter_runs"])[:count]
    with ThreadPoolExecutor(folder.threads) as pool:
        tables = [schemas.EVENTS.append(_TIME_UNIT).empty_table(), *pool.map(restated, best)]
    return pa.concat_tables(tables).sort_by("expected_false")[:count]
