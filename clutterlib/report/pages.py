"""The pages of a scan's report: one for each recording, and the index with the contacts, events and failures."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from clutterlib.report import contact_slots, plots
from clutterlib.report.contact_views import IDENTITY_COLUMNS, Contacts
from clutterlib.report.linked_scan import read_contacts
from clutterlib.report.notation import format_expected, format_range, format_span, format_time
from clutterlib.report.sensor_views import NOTATION_COLUMNS, RangePictures, notation_of, view_of
from clutterlib.report.unscored import BLIND_ZONES, blind_zones_text, faults_text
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
    read_pieces,
    read_table,
)
from clutterlib.storage.schemas import CONVINCING, Row, Summary

LINK_TO_INDEX = Markup(f'<p><a href="../{REPORT}">All recordings</a></p>')

RANKED_EVENTS = 100
EVENTS_A_RECORDING = 10  # in the ranking, so that one coast doesn't fill it
RANKING_COLUMNS = ("recording", "status", "events", "least_expected_false", "clutter_runs", *NOTATION_COLUMNS)
_COLUMNS = (*RANKING_COLUMNS, "error", "windows", "detections", "unscored", *THRESHOLD_COLUMNS, *IDENTITY_COLUMNS)
_EVENT_NOTATION = pa.schema({"time_unit": pa.string(), "time_decimals": pa.int8(), "range_decimals": pa.int8()})


def pictures_of(
    row: Summary, scores: Iterable[pa.Table], events: pa.Table, excerpts: pa.Table
) -> tuple[RangePictures, list[tuple[Row, Markup]]]:
    """The pictures over range and time, and each of the first events with its picture."""
    view = view_of(row)
    first_events = events.take(pc.subtract(excerpts["rank"], 1)).to_pylist()
    with_excerpts = zip(first_events, _rows(excerpts), strict=True)
    pictured = [(event, view.event_picture(event, excerpt, row)) for event, excerpt in with_excerpts]
    marked = events[: view.listed_events].to_pylist() if view.in_plane else first_events
    return view.range_pictures(row, scores, marked), pictured


def _rows(table: pa.Table) -> Iterator[Row]:
    """Lists come as NumPy arrays."""
    columns = [column.to_numpy() for column in table.columns]
    return (dict(zip(table.column_names, values, strict=True)) for values in zip(*columns, strict=True))


def recording_page(
    manifest: dict[str, Any], row: Summary, scores: Place, events: pa.Table, excerpts: pa.Table
) -> bytes:
    drawn, pictured = pictures_of(row, read_pieces(scores, plots.PICTURE_COLUMNS), events, excerpts)
    notation = notation_of(row)
    return render(
        "recording.html",
        manifest=manifest,
        recording=row,
        link_to_index=LINK_TO_INDEX,
        maps=drawn.maps,
        echograms=drawn.echograms,
        plan_position=drawn.plan_position,
        notation=notation,
        blind_zones=blind_zones_text(row, notation),
        faulty_stretches=[one for one in row["unscored_stretches"] if one["reason"] not in BLIND_ZONES],
        events=[event | notation for event in events[: view_of(row).listed_events].to_pylist()],
        convincing_count=np.count_nonzero(events["expected_false"].to_numpy() < CONVINCING),
        pictured=pictured,
    )


@dataclass(frozen=True)
class Overview:
    """What a scan's folder holds, for the terminal's summary."""

    report: Place
    scanned: list[str]  # every recording in the folder that has results
    events: list[Row]  # the strongest, with `expected_false` for the whole archive
    recordings: list[Summary]  # some columns of every row in the folder
    behind: int  # recordings whose thresholds are not those that the scan would set today


def write_report(out: Place) -> Overview:
    """Writes the report from the scan's tables alone.

    Pages that exist are kept, as each is committed with its recording. Only their contacts are brought up to date.
    """
    report = Report(ScanFolder(out))
    report.fill_pages(report.overview.scanned)
    report.write_index()
    return report.overview


class Report:
    """A scan's tables as they were when it was made, from which its pages are written."""

    def __init__(self, folder: ScanFolder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        folder.check_report()
        self.overview = _overview_of(folder, self.manifest, folder.recordings((*_COLUMNS, "notes")))
        self.contacts = read_contacts(folder, self.overview.recordings)
        self._pages = folder.names_in(PAGES)

    def fill_pages(self, names: Sequence[str]) -> None:
        """Makes those of these recordings' pages that are missing, and brings their contacts up to date."""
        folder, contacts = self.folder, self.contacts
        for name in (name for name in names if file_name(PAGES, name) not in self._pages):
            (folder.path / PAGES).mkdir(exist_ok=True)
            publish(folder.file(PAGES, name), _page_from_tables(folder, self.manifest, name))
        if contacts:
            linked = [name for name in names if name in contacts.identities]
            with ThreadPoolExecutor(folder.threads) as pool:
                list(pool.map(partial(_fill_page, folder, self.manifest, contacts), linked))

    def write_index(self) -> None:
        """That of a lone recording is its page, which must have been filled."""
        overview, contacts = self.overview, self.contacts
        if len(overview.recordings) == len(overview.scanned) == 1:
            page = _page_with_slot(self.folder, self.manifest, overview.scanned[0])
            page = page.replace(LINK_TO_INDEX.encode(), b"", 1)
            page = page if contacts else contact_slots.filled(page, contact_slots.EMPTY_SLOT.encode())
        else:
            page = _index_page(self.manifest, overview, contacts)
            if contacts:
                page = contact_slots.filled(page, _index_slot(overview.report, contacts))
        publish_if_new(overview.report, page)


def _page_from_tables(folder: ScanFolder, manifest: dict[str, Any], name: str) -> bytes:
    events, excerpts = (read_table(folder.file(part, name)) for part in (EVENTS, EXCERPTS))
    return recording_page(manifest, folder.row(name), folder.file(SCORES, name), events, excerpts)


def _page_with_slot(folder: ScanFolder, manifest: dict[str, Any], name: str) -> bytes:
    """The recording's page, made again if it is from before there were contacts, or is cut short."""
    page = folder.file(PAGES, name).read_bytes()
    is_whole = contact_slots.stamp_of(page) and page.endswith(b"</html>")
    return page if is_whole else _page_from_tables(folder, manifest, name)


def _fill_page(folder: ScanFolder, manifest: dict[str, Any], contacts: Contacts, name: str) -> None:
    selection = contacts.for_page(name)
    stamp = contact_slots.stamp_for(selection.digest)
    if _stamp_in(folder.file(PAGES, name)) != stamp:
        slot = contact_slots.slot_with(contacts.view(selection), stamp)
        publish(folder.file(PAGES, name), contact_slots.filled(_page_with_slot(folder, manifest, name), slot))


def _index_slot(report: Place, contacts: Contacts) -> bytes:
    selection = contacts.for_index()
    stamp = contact_slots.stamp_for(selection.digest)
    with suppress(FileNotFoundError, ValueError):  # there is no index yet, or it is cut short
        if _stamp_in(report) == stamp:
            return contact_slots.slot_of(report.read_bytes())
    return contact_slots.slot_with(contacts.view(selection), stamp)


def _stamp_in(file: Place) -> str | None:
    with file.open("rb") as page:
        return contact_slots.stamp_of(page.read(contact_slots.HEAD_BYTES))


def partial_report(out: Place, warning: str) -> bytes:
    """The index of what a scan has committed, for one that has not reached its end. It writes nothing."""
    folder = ScanFolder(out)
    if not (recordings := folder.recordings(_COLUMNS)):
        return render("nothing.html", warning=warning)
    manifest = folder.manifest()
    return _index_page(manifest, _overview_of(folder, manifest, recordings), None, warning)


def _overview_of(folder: ScanFolder, manifest: dict[str, Any], recordings: list[Summary]) -> Overview:
    settings = manifest["settings"]
    scanned = [row for row in recordings if row["status"] == "ok"]
    return Overview(
        report=folder.path / REPORT,
        scanned=[row["recording"] for row in scanned],
        events=ranked_events(folder, scanned, RANKED_EVENTS, EVENTS_A_RECORDING).to_pylist(),
        recordings=recordings,
        behind=sum(has_stale_thresholds(row, settings["pfa"], settings["integrate"]) for row in scanned),
    )


def _index_page(manifest: dict[str, Any], overview: Overview, contacts: Contacts | None, warning: str = "") -> bytes:
    return render(
        "index.html",
        manifest=manifest,
        total=len(overview.recordings),
        scanned=[row for row in overview.recordings if row["status"] == "ok"],
        contacts=contacts,
        events=overview.events,
        most_each=EVENTS_A_RECORDING,
        causes=_failures_by_cause(overview.recordings),
        behind=overview.behind,
        warning=warning,
    )


def _failures_by_cause(recordings: list[Summary]) -> list[tuple[str, list[Summary]]]:
    """The failures, the commonest cause first. A cause is the first clause of a message, less its numbers."""
    groups = defaultdict(list)
    for row in (row for row in recordings if row["error"]):
        message = row["error"] = (row["error"] or "").removeprefix(f"{row['recording']}: ")
        clause = re.split(r"[,.:;] | \(", message)[0]
        groups[re.sub(r"(?<!\w)\d[\d,.]*", "…", clause)].append(row)
    return sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))


def ranked_events(
    folder: ScanFolder, scanned: list[Summary], count: int | None = None, each: int | None = None
) -> pa.Table:
    """The first `count`, with at most `each` of one recording, and `expected_false` for the whole archive.

    An event's `expected_false` over its recording's `clutter_runs` is the share of clutter's runs as large as it.
    That share, times the runs of the whole archive, is how many as strong the archive's clutter would give.
    Each event also gets the notation of its recording's times and ranges.
    """
    all_runs = sum(row["clutter_runs"] for row in scanned)
    column = schemas.EVENTS.get_field_index("expected_false")

    def restated(row: Summary) -> pa.Table:
        events = read_table(folder.file(EVENTS, row["recording"]))[:each]
        notation: Row = {**notation_of(row)}
        for field in _EVENT_NOTATION:
            events = events.append_column(field, pa.repeat(pa.scalar(notation[field.name], field.type), len(events)))
        return events.set_column(column, "expected_false", pc.multiply(events[column], all_runs / row["clutter_runs"]))

    eventful = (row for row in scanned if row["events"])
    best = sorted(eventful, key=lambda row: (row["least_expected_false"] or 0) / row["clutter_runs"])[:count]
    with ThreadPoolExecutor(folder.threads) as pool:
        tables = [pa.schema([*schemas.EVENTS, *_EVENT_NOTATION]).empty_table(), *pool.map(restated, best)]
    return pa.concat_tables(tables).sort_by("expected_false")[:count]


def render(template: str, **context: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(convincing=CONVINCING, **context).encode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("clutterlib.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"span": format_span, "view_of": view_of, "contacts_slot": contact_slots.EMPTY_SLOT}
_TEMPLATES.filters |= {
    "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
    "show": lambda value, spec: "n/a" if value is None else format(value, spec),
    "expected": format_expected,
    "metres": lambda value, notation: "n/a" if value is None else format_range(value, notation),
    "seconds": format_time,
    "faults": faults_text,
    "link": lambda recording: f"{PAGES}/{file_name(PAGES, recording)}",
}
