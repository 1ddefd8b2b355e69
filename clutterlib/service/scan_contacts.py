"""The contacts and tracks of an archive's scan, a page at a time."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from clutterlib.report.linked_scan import COLUMNS_FOR_CONTACTS, linked_contacts, read_contacts
from clutterlib.report.sensor_views import NOTATION_COLUMNS, notation_of
from clutterlib.report.verdicts import NOT_LINKED
from clutterlib.service.messages import ContactPage, RefusedError, TrackPage
from clutterlib.storage.scan_folder import COMMITS, PAGES, TRACKS, ScanFolder, file_name, read_table, whole_table
from clutterlib.storage.schemas import CONVINCING, Row

_NOT_LINKED = {"total": None, "note": NOT_LINKED}


def count_found(contacts: pa.Table | None) -> int | None:
    if contacts is None:
        return None
    return int((contacts["expected_false_in_archive"].to_numpy() < CONVINCING).sum())


def contact_page(folder: ScanFolder, offset: int, limit: int) -> ContactPage:
    if (contacts := linked_contacts(folder)) is None:
        return ContactPage.model_validate(_NOT_LINKED | {"found": None, "offset": offset, "contacts": None})
    rows = contacts.sort_by("expected_false_in_archive")[offset : offset + limit].to_pylist()
    units = {
        name: notation_of(read_table(folder.file(COMMITS, name), NOTATION_COLUMNS).to_pylist()[0])["time_unit"]
        for name in {row["recording"] for row in rows}
    }
    for row in rows:
        row["time_unit"] = units[row["recording"]]
        row["page"] = f"{PAGES}/{file_name(PAGES, row['recording'])}#contact-{row['contact']}"
    counts = {"total": len(contacts), "found": count_found(contacts), "offset": offset}
    return ContactPage.model_validate(counts | {"contacts": rows})


def track_page(folder: ScanFolder, contact: int | None, offset: int, limit: int) -> TrackPage:
    """The table may be larger than memory. Parquet's statistics let it skip the row groups of other contacts."""
    if (contacts := linked_contacts(folder)) is None:
        return TrackPage.model_validate(_NOT_LINKED | {"offset": offset, "tracks": None})
    if contact is not None and contact not in contacts["contact"].to_numpy():
        raise RefusedError(404, f"contact: the scan has no contact {contact}.")
    wanted = None if contact is None else pc.field("contact") == contact
    rows = list[Row]()
    total = 0
    with whole_table(file := folder.path / TRACKS), file.open("rb") as source:
        for group in ds.ParquetFileFormat().make_fragment(pa.PythonFile(source, "r")).split_by_row_group(wanted):
            count = group.row_groups[0].num_rows if wanted is None else len(group.to_table(columns=[], filter=wanted))
            if total + count > offset and len(rows) < limit:
                piece = group.to_table(filter=wanted, use_threads=False)
                rows += piece.slice(max(offset - total, 0), limit - len(rows)).to_pylist()
            total += count
    return TrackPage.model_validate({"total": total, "offset": offset, "tracks": rows})


def contact_view(folder: ScanFolder) -> Row:
    """What the report's index shows, for the service's page."""
    if not (contacts := read_contacts(folder, folder.recordings(COLUMNS_FOR_CONTACTS))):
        return {"verdict": NOT_LINKED, "contacts": None}
    return contacts.view(contacts.for_index())
