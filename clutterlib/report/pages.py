"""A recording's page, and the templates that all pages are made from."""

import base64
from collections.abc import Iterable
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from clutterlib.report import maps, plots
from clutterlib.report.sensor_views import VIEWS, format_expected, format_span, time_unit
from clutterlib.storage.locations import Place
from clutterlib.storage.scan_folder import PAGES, REPORT, file_name, read_pieces
from clutterlib.storage.schemas import CONVINCING, Row, Summary

LINK_TO_INDEX = Markup(f'<p><a href="../{REPORT}">All recordings</a></p>')
LISTED_EVENTS = 50


def pictures_of(
    row: Summary, scores: Iterable[pa.Table], events: pa.Table, excerpts: pa.Table
) -> tuple[list[tuple[str | None, Markup]], list[tuple[Row, Markup]]]:
    """Each polarisation with its maps, and each of the first events with its picture."""
    view = VIEWS[row["kind"]]
    in_pings = view.time_unit(row) == "ping"
    pictured = [
        (events.take([one["rank"] - 1]).to_pylist()[0], view.event_picture(one, row)) for one in excerpts.to_pylist()
    ]
    drawn = []
    for pol, own in maps.gather_maps(scores, row).items():
        marked = [event for event, _ in pictured if event["pol"] == pol]
        drawn.append((pol, plots.range_time(own, marked, view.level_map(own), in_pings=in_pings)))
    return drawn, pictured


def recording_page(
    manifest: dict[str, Any], row: Summary, scores: Place, events: pa.Table, excerpts: pa.Table
) -> bytes:
    drawn, pictured = pictures_of(row, read_pieces(scores, maps.COLUMNS), events, excerpts)
    unit = time_unit(row)
    return render(
        "recording.html",
        manifest=manifest,
        recording=row,
        link_to_index=LINK_TO_INDEX,
        maps=drawn,
        time_unit=unit,
        events=[event | {"time_unit": unit} for event in events[:LISTED_EVENTS].to_pylist()],
        convincing_count=len(events.filter(pc.field("expected_false") < CONVINCING)),
        pictured=pictured,
    )


def render(template: str, **context: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(convincing=CONVINCING, **context).encode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("clutterlib.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"span": format_span, "views": VIEWS}
_TEMPLATES.filters |= {
    "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
    "show": lambda value, spec: "n/a" if value is None else format(value, spec),
    "expected": format_expected,
    "link": lambda recording: f"{PAGES}/{file_name(PAGES, recording)}",
}
