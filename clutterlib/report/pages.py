"""Writing `report.html`: one recording's page, or an index to a page for each."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import pyarrow.compute as pc

from clutterlib.files import publish
from clutterlib.output import PAGES, REPORT, ScanFolder, file_stem
from clutterlib.report import plots

LISTED_EVENTS = 50
CONVINCING = 0.01  # expected false events; under it, clutter is an unlikely cause


def format_expected(expected: float) -> str:
    """The estimate is not good to more digits, nor far into its tail."""
    return "< 1e-6" if expected < 1e-6 else f"{expected:.2g}" if expected < 10 else f"{expected:.0f}"


def strongest_events(folder: ScanFolder, recordings: Iterable[str], count: int) -> list[dict[str, Any]]:
    events = [event for name in recordings for event in folder.table("events", name)[:count].to_pylist()]
    return sorted(events, key=lambda event: event["expected_false"])[:count]


def write_report(out: Path) -> Path:
    """Makes the report from the scan's tables alone, and returns its path."""
    folder = ScanFolder(out)
    manifest = folder.manifest()
    folder.check_report()
    recordings = folder.recordings()
    scanned = [row for row in recordings if row["status"] == "ok"]
    if len(recordings) == len(scanned) == 1:
        page = _recording_page(folder, manifest, scanned[0], index=None)
    else:
        for row in scanned:
            (out / PAGES).mkdir(exist_ok=True)
            publish(out / _link(row["recording"]), _recording_page(folder, manifest, row, index=f"../{REPORT}"))
        events = strongest_events(folder, (row["recording"] for row in scanned), LISTED_EVENTS)
        page = render("index.html", manifest=manifest, recordings=recordings, events=events)
    publish(out / REPORT, page)
    return out / REPORT


def _recording_page(folder: ScanFolder, manifest: dict[str, Any], row: dict[str, Any], index: str | None) -> bytes:
    name = row["recording"]
    scores, all_events = folder.table("scores", name), folder.table("events", name)
    events, excerpts = all_events[:LISTED_EVENTS].to_pylist(), folder.table("excerpts", name).to_pylist()
    maps = []
    for pol in row["pols"]:
        own = scores.filter(pc.field("pol") == pol) if pol else scores
        if len(own):
            marked = [event for event in events[: len(excerpts)] if event["pol"] == pol]
            maps.append((pol, plots.range_time(plots.Maps(own, row), marked)))
    pictures = [plots.event_picture(excerpt, row["prf_hz"], row["carrier_hz"]) for excerpt in excerpts]
    return render(
        "recording.html",
        manifest=manifest,
        recording=row,
        index=index,
        maps=maps,
        events=events,
        event_count=len(all_events),
        convincing_count=len(all_events.filter(pc.field("expected_false") < CONVINCING)),
        pictured=list(zip(events, pictures, strict=False)),
    )


def _link(recording: str) -> str:
    return f"{PAGES}/{file_stem(recording)}.html"


def render(template: str, **context: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(convincing=CONVINCING, **context).encode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("clutterlib.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
    "show": lambda value, spec: "n/a" if value is None else format(value, spec),
    "expected": format_expected,
    "link": _link,
}
