"""From the options of `scan_folder`, or of `clutter scan`, to a request."""

from collections.abc import Mapping
from typing import Any

from clutterlib.api.calls import checked_path, listed
from clutterlib.errors import UsageError
from clutterlib.readers.opening import hints_from
from clutterlib.scanning.request import Request
from clutterlib.scanning.settings import Settings, parse_span
from clutterlib.storage.locations import locate

_OF_RECORDINGS = ("prf", "carrier", "variable", "radar", "sample_rate", "pulse")


def request_of(given: Mapping[str, Any]) -> Request:
    """`given` has the call's arguments by name."""
    if given["watch"] and given["dry_run"]:
        raise UsageError("--watch: a dry run has nothing to wait for. Give one of the two.")
    model, reference = (given[key] and checked_path(key, given[key]) for key in ("model", "reference"))
    return Request(
        paths=[checked_path("paths", path) for path in listed(given["paths"])],
        out=locate(checked_path("out", given["out"])),
        model=model,
        settings=Settings(
            pfa=float(given["pfa"]),
            integrate=float(given["integrate"] or 0),
            pols=tuple(listed(given["pol"])),
            cells=parse_span("--cells", _as_text(given["cells"]), int),
            time_s=parse_span("--time", _as_text(given["time"]), float),
            half=given["half"],
        ),
        hints=hints_from(**{key: given[key] for key in _OF_RECORDINGS}),
        reference=reference,
        timeout_s=given["timeout"],
        integrates_as_usual=given["integrate"] is None,
    )


def _as_text(span: Any) -> str | None:
    if isinstance(span, slice | range) and span.step in (None, 1):
        return ":".join("" if end is None else str(end) for end in (span.start, span.stop))
    return None if span is None else str(span)
