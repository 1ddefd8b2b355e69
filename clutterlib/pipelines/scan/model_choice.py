"""The shipped model for an archive, where the user names none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from clutterlib.errors import ClutterError
from clutterlib.pipelines.scan.scan_sandbox import in_sandbox
from clutterlib.readers.opening import Source, source_of
from clutterlib.readers.sandbox import packed
from clutterlib.readers.watched_reading import open_before_choice
from clutterlib.scanning.choice import model_for
from clutterlib.scanning.request import Request, patience_s
from clutterlib.scanning.settings import staring_model_for
from clutterlib.sensors.site import Hints

TRIED_FILES = 4


def model_for_archive(sources: Sequence[Source], request: Request) -> str:
    """That of the first recording that opens, or else the reference. A bad file is left for the scan to report."""
    hints = request.hints
    reference = [source_of(request.reference)] if request.reference else []
    for source in [*sources[:TRIED_FILES], *reference]:
        row = {"recording": source.name, "patience_s": patience_s(request.timeout_s, source.size)}
        with suppress(ClutterError):
            model: str = in_sandbox(packed(partial(replace, hints)), partial(_model_for_file, source), row)
            is_radars = hints.prf and not hints.expects_sonar  # so a sonar's file among them chooses nothing
            return staring_model_for(hints.site) if is_radars and model != "sweeps" else model
    return "echo" if hints.expects_sonar else staring_model_for(hints.site)


def _model_for_file(source: Source, hints: Hints) -> str:
    return model_for(open_before_choice(source, hints))
