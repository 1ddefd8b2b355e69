"""A request's result, from the same functions as a scan's."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clutterlib.detectors.interface import Detector
from clutterlib.errors import TooLargeError
from clutterlib.readers.iq_arrays import from_array
from clutterlib.report.contact_views import Contacts, Identity, digest_of
from clutterlib.report.pages import pictures_of
from clutterlib.report.sensor_views import notation_of, view_of
from clutterlib.report.unscored import blind_zones_text, faults_text
from clutterlib.scanning.decide import decide
from clutterlib.scanning.plan import Extent, plan
from clutterlib.scanning.scan import ScanResult, scan_extent, survey_and_score
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import Decisions
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.pings import cell_delays_ms
from clutterlib.service import protocol
from clutterlib.service.config import Limits
from clutterlib.service.messages import PICTURED_EVENTS, Answer, Detection, DetectOptions, Picture, RefusedError, Upload
from clutterlib.service.models import Model
from clutterlib.service.scan_contacts import count_found
from clutterlib.service.wording import Wording
from clutterlib.storage.schemas import Row, Summary

MOST_LISTED = 1000  # contacts, and events
LEAST_CELL_WINDOWS = 16  # what a cell counts for, as its threshold costs that much however short it is
GATES_A_WINDOW = 10  # a range gate of one ping takes far less time than a window, but as much memory in the scores

# The source of most thresholds, the windows scored and detected, and the Pfa asked for.
Count = Callable[[str, int, int, float], None]


def _extent(recording: Recording, model: Model, settings: Settings, limits: Limits, *, as_json: bool = False) -> Extent:
    """With `as_json` the reply spells out each window, which costs as much for a gate as for any other."""
    extent = plan(recording, model.manifest, settings)
    size = max(extent.size, len(extent.channels) * len(extent.cells) * LEAST_CELL_WINDOWS)
    if extent.sensor.resolves_echoes or extent.sensor.turns:
        size = max(math.ceil(size / GATES_A_WINDOW), extent.size if as_json else 0)
    if size > limits.windows:
        raise TooLargeError(
            f"{recording.name}: it counts as {size:,} windows, and the limit is {limits.windows:,}. "
            "Send less at once, or scan it in the archive."
        )
    return extent


def _report(summary: Summary, count: Count) -> str:
    """Counts a result for the service's metrics, and returns the source of most of its thresholds."""
    windows = Counter[str]()
    for basis in summary["thresholds"]:
        windows[basis["source"]] += basis["windows"]
    source = windows.most_common()[0][0]
    count(source, windows.total(), summary["detections"], summary["pfa"])
    return source


def infer(
    version: str | None, body: protocol.Body, model: Model, detector: Detector, limits: Limits, count: Count
) -> Answer:
    protocol.check_version(model.info, version)
    name, _, _, rate, meaning = protocol.input_spec(kind := model.manifest.kind)
    request, inputs = protocol.parse(body, limits, kind)
    asked = request.parameters
    if getattr(asked, rate) is None:
        raise RefusedError(400, f"parameters.{rate}: it is missing. Give the {meaning} in Hz.")
    given = {rate: getattr(asked, rate), "pulse": inputs.get(protocol.PULSE)}
    array = from_array(inputs[name], carrier=asked.carrier, name=name, **given)
    recording = for_model(array, kind, model.manifest.records)
    settings = Settings(asked.pfa, model.clutter.sensor.integration_s(asked.integrate))
    extent = _extent(recording, model, settings, limits, as_json=not all(request.is_binary.values()))
    whole = extent.whole(extent.channels[0])
    arrays = {name: np.empty(whole.shape, bool if kind == "BOOL" else "<f4") for name, kind in protocol.OUTPUTS.items()}

    def fill(decisions: Decisions) -> None:
        values = (decisions.score, decisions.threshold, decisions.detected, decisions.integrated)
        for output, own in zip(arrays.values(), values, strict=True):
            output[decisions.area.within(whole)] = own

    grid, _ = survey_and_score(recording, detector, extent)
    findings = decide(grid, recording.carrier, settings, model.clutter, None, fill)
    parameters = {"threshold_source": _report(findings.summary, count), **_cell_delays(recording)}
    return protocol.respond(request, model.info, {name: array.T for name, array in arrays.items()}, parameters)


def _cell_delays(recording: Recording) -> dict[str, float]:
    """Where a sonar's cells lie in its pings, since the model and the band decide that."""
    if not recording.sonar:
        return {}
    first_ms, step_ms = cell_delays_ms(recording)
    return {"first_cell_delay_s": first_ms / 1e3, "cell_delay_s": step_ms / 1e3}


def detect(
    recording: Recording,
    files: Sequence[Upload],
    beside: dict[str, Upload],
    options: DetectOptions,
    wording: Wording,
    model: Model,
    detector: Detector,
    limits: Limits,
    count: Count,
) -> Answer:
    """The recording is from `files`. `beside` holds the `radar` description and `pulse` that it was read with."""
    settings = replace(options.settings(model.manifest.kind), excerpts=PICTURED_EVENTS if options.pictures else 0)
    extent = _extent(recording, model, settings, limits)
    result = scan_extent(recording, extent, detector, model.clutter, settings)
    row: dict = dict(result.summary)
    source = _report(result.summary, count)
    pictures = list[Picture]()
    echograms = list[Picture]()
    plan_position = None
    if options.pictures:
        drawn, pictured = pictures_of(result.summary, [result.scores], result.events, result.excerpts)
        pictures = [Picture(pol=pol, rank=None, svg=svg) for pol, svg in drawn.maps]
        echograms = [Picture(pol=pol, rank=None, svg=svg) for pol, svg in drawn.echograms]
        plan_position = drawn.plan_position
        pictures += [Picture(pol=event["pol"], rank=event["rank"], svg=svg) for event, svg in pictured]
    names = {key: upload.name for key, upload in beside.items()}
    notation = notation_of(result.summary)
    own = {
        "found": count_found(result.contacts),
        "contact_count": len(result.contacts),
        "contacts": [contact | notation for contact in result.contacts[:MOST_LISTED].to_pylist()],
        "tracks": result.tracks.to_pylist() if options.tracks else None,
        "model": model.info,
        "site_file": names.get("radar"),
        "pulse_file": names.get("pulse"),
        "threshold_source": source,
        "notes": [wording(note) for note in row["notes"]],
        "event_count": row["events"],
        "events": [event | notation for event in result.events[:MOST_LISTED].to_pylist()],
        "pictures": pictures,
        "echograms": echograms,
        "plan_position": plan_position,
        "decision_length": view_of(result.summary).decision_length(result.summary),
        "faults": faults_text(result.summary) or None,
        "blind_zones": blind_zones_text(result.summary, notation) or None,
        "view": _contact_view(result, files) if options.pictures else None,
    }
    return Answer(Detection.model_validate(row | own).model_dump_json().encode())


def _contact_view(result: ScanResult, files: Sequence[Upload]) -> Row:
    """An upload has no path or time, so the browser keeps its marks by its name and content."""
    name = result.summary["recording"]
    contents = sorted(hashlib.sha256(np.frombuffer(upload.content, np.uint8).data).digest() for upload in files)
    identity = Identity(name, digest_of(name, contents), folder="", cell_delays_ms=result.summary.get("cell_delays_ms"))
    contacts = Contacts.of_recording(result.summary, identity, result.contacts, result.tracks, result.plots)
    return contacts.view(contacts.for_page(name))
