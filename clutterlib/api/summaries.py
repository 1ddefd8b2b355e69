"""What Jupyter shows of a recording, a result, a training and an evaluation."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow.compute as pc

from clutterlib.api.selected_scan import SelectedScan
from clutterlib.api.selection import Selection
from clutterlib.report.notation import format_expected
from clutterlib.report.pages import render
from clutterlib.report.sensor_views import VIEWS, view_of
from clutterlib.sensors.kinds import header_of
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import CONVINCING, Row, Summary

if TYPE_CHECKING:
    import pandas as pd

SHOWN_CONTACTS = 8
SHOWN_CELLS = 12
# The columns of a contact that are shown, each with its format.
_CONTACT_COLUMNS = {
    "contact": "",
    "motion": "",
    "recording": "",
    "cell": "",
    "start_range_m": ".5g",
    "time_s": ".1f",
    "duration_s": ".1f",
    "range_rate_mps": "+z.2f",
}
_IN_PLANE_COLUMNS = {name: spec for name, spec in _CONTACT_COLUMNS.items() if name not in ("cell", "range_rate_mps")}
_IN_PLANE_COLUMNS |= {"azimuth_deg": ".0f", "speed_mps": ".1f", "course_deg": ".0f"}


class Table(NamedTuple):
    headings: Sequence[object]
    rows: Sequence[Sequence[object]]
    remark: str = ""

    @classmethod
    def of(cls, frame: "pd.DataFrame", remark: str = "") -> "Table":
        return cls(list(frame.columns), frame.to_numpy().tolist(), remark)


def summary_html(
    title: str, facts: Mapping[str, object], tables: Sequence[Table] = (), notes: Sequence[object] = ()
) -> str:
    """Every text is escaped. A fact with no value is left out."""
    stated = {label: value for label, value in facts.items() if value}
    return render("notebook_summary.html", title=title, facts=stated, tables=tables, notes=notes).decode()


def recording_html(recording: Recording, selection: Selection) -> str:
    header = header_of(recording)
    facts = {
        "format": f"{recording.format} ({recording.kind})",
        "selection": selection and str(selection),
        **VIEWS[recording.kind].info_lines(header),
        "start": recording.start_utc and f"{recording.start_utc:%Y-%m-%d %H:%M:%S} UTC",
        **recording.details,
        "truth": _truth_text(header),
    }
    return summary_html(f"Recording {recording.name}", facts, notes=header["notes"])


def _truth_text(header: Row) -> str:
    if objects := VIEWS[header["kind"]].objects_text(header):
        return objects
    if not (truth := header["truth"]):
        return "not known"
    cells = truth["target_cells"]
    listed = ", ".join(map(str, cells[:SHOWN_CELLS])) + ", …" * bool(cells[SHOWN_CELLS:])
    return f"{truth['source']}; " + (f"target cells: {listed}" if cells else "no targets")


def result_html(scan: SelectedScan) -> str:
    """It reads the contacts and at most one recording's row, however large the archive is."""
    source = scan.source
    facts: dict[str, object] = {"model": source.model_name, "selection": scan.selection and str(scan.selection)}
    notes = list[str]()
    if scan.count == 1:
        row = scan.row()
        facts |= _recording_facts(row, "in the whole recording" if scan.selection else "")
        notes += [*row["notes"], *([f"Left unscored: {row['unscored']}."] if row["unscored"] else [])]
    else:
        facts["recordings"] = f"{scan.count:,}; `names` lists them, and `recordings` has their notes"
        facts["thresholds"] = f"Pfa {source.settings.pfa:g} asked, over {source.settings.integrate:g} s"
    if not scan.chosen and (failed := source.counts().failed):
        notes.append(f"{failed:,} more could not be scanned. The column `error` of `recordings` says why.")
    title = f"Result of {scan.title}"
    if not source.is_linked:
        facts["contacts"] = "the folder holds none; those of one recording are linked when they are asked for"
        return summary_html(title, facts, notes=notes)
    contacts = scan.contacts()
    found = len(contacts.filter(pc.less(contacts["expected_false_in_archive"], CONVINCING)))
    facts["contacts"] = f"{found:,} found" + f", and {len(contacts) - found:,} doubtful" * (len(contacts) > found)
    columns = _IN_PLANE_COLUMNS if contacts["speed_mps"].null_count < len(contacts) else _CONTACT_COLUMNS
    formats = {name: spec for name, spec in columns.items() if name != "recording" or scan.count > 1}
    rows = [
        [
            *("" if contact[name] is None else format(contact[name], spec) for name, spec in formats.items()),
            format_expected(contact["expected_false_in_archive"]),
        ]
        for contact in contacts[:SHOWN_CONTACTS].to_pylist()
    ]
    remark = f"and {len(contacts) - len(rows):,} more" * (len(contacts) > len(rows))
    tables = [Table([*formats, "expected_false_in_archive"], rows, remark)] if rows else []
    return summary_html(title, facts, tables, notes)


def _recording_facts(row: Summary, scope: str) -> dict[str, object]:
    view = view_of(row)
    sources = " and ".join(dict.fromkeys(entry["source"] for entry in row["thresholds"]))
    extrapolated = ", extrapolated" * any(entry["extrapolated_windows"] for entry in row["thresholds"])
    thresholds = f"from {sources}{extrapolated}, over {view.decision_length(row)}"
    return {
        "recording": view.extent(row),
        "thresholds": thresholds if view.sets_thresholds(row) else "the radar's own",
        "detected": f"{row['detections']:,} of {row['windows']:,} windows, in {row['events']:,} events {scope}".strip(),
    }
