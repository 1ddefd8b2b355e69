"""A request's result, from the same functions as a scan's."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clutterlib.detectors.interface import Detector
from clutterlib.errors import TooLargeError
from clutterlib.readers.iq_arrays import from_array
from clutterlib.report.pages import pictures_of
from clutterlib.report.time_units import time_unit
from clutterlib.scanning.extent import Extent
from clutterlib.scanning.grid import score_recording
from clutterlib.scanning.plan import choose_extent
from clutterlib.scanning.scan import scan_extent
from clutterlib.scanning.settings import Settings, integration_s
from clutterlib.scanning.thresholds.cfar import SOURCES, decide
from clutterlib.scanning.thresholds.suitability import check_thresholds, unlikeness
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.cutting import for_model
from clutterlib.service import protocol
from clutterlib.service.config import Limits
from clutterlib.service.messages import PICTURED_EVENTS, Answer, Detection, DetectOptions, Picture, RefusedError, Upload
from clutterlib.service.models import Model
from clutterlib.service.wording import Wording

MOST_EVENTS = 1000
_RATES = {"radar": ("prf", "pulse rate"), "sonar": ("sample_rate", "sample rate")}
LEAST_CELL_WINDOWS = 16  # what a cell counts for, as its threshold costs that much however short it is

# The source of most thresholds, the windows scored and detected, and the Pfa asked for.
Count = Callable[[str, int, int, float], None]


def _extent(recording: Recording, model: Model, settings: Settings, limits: Limits) -> Extent:
    extent = choose_extent(recording, model.manifest, settings)
    if (size := max(extent.size, len(extent.channels) * len(extent.cells) * LEAST_CELL_WINDOWS)) > limits.windows:
        raise TooLargeError(
            f"{recording.name}: it counts as {size:,} windows, and the limit is {limits.windows:,}. "
            "Send less at once, or scan it in the archive."
        )
    return extent


def infer(
    version: str | None, body: protocol.Body, model: Model, detector: Detector, limits: Limits, count: Count
) -> Answer:
    protocol.check_version(model.info, version)
    request, samples = protocol.parse(body, limits, kind := model.manifest.kind)
    asked, (rate, meaning) = request.parameters, _RATES[kind]
    if getattr(asked, rate) is None:
        raise RefusedError(400, f"parameters.{rate}: it is missing. Give the {meaning} in Hz.")
    array = from_array(samples, carrier=asked.carrier, name=protocol.INPUTS[kind], **{rate: getattr(asked, rate)})
    recording, integrate_s = for_model(array, kind, model.manifest.records), integration_s(asked.integrate, kind)
    extent = _extent(recording, model, Settings(), limits)
    grid, _ = score_recording(recording, detector, extent)
    whole, sources = extent.whole(extent.channels[0]), np.zeros(len(SOURCES), int)
    arrays = {name: np.empty(whole.shape, bool if kind == "BOOL" else "<f4") for name, kind in protocol.OUTPUTS.items()}
    unlike = unlikeness(recording, model.manifest)
    for decided in decide(grid, pfa=asked.pfa, integrate_s=integrate_s, model=model.clutter):
        check_thresholds(decided, recording.name, unlike)
        values = (decided.score, decided.threshold, decided.detected, decided.integrated)
        for output, own in zip(arrays.values(), values, strict=True):
            output[decided.area.within(whole)] = own
        sources += np.bincount(decided.source[np.isfinite(decided.score)], minlength=len(SOURCES))
    count(source := SOURCES[sources.argmax()], int(sources.sum()), int(arrays["detected"].sum()), asked.pfa)
    return protocol.respond(request, model.info, {name: array.T for name, array in arrays.items()}, source)


def detect(
    recording: Recording,
    beside: dict[str, Upload],
    options: DetectOptions,
    wording: Wording,
    model: Model,
    detector: Detector,
    limits: Limits,
    count: Count,
) -> Answer:
    """`beside` holds the `radar` description and the `pulse` that the recording was read with, if any."""
    settings = replace(options.settings(model.manifest.kind), excerpts=PICTURED_EVENTS if options.pictures else 0)
    extent = _extent(recording, model, settings, limits)
    result = scan_extent(recording, extent, detector, model.manifest, model.clutter, settings)
    row, sources, pictures = result.summary, Counter[str](), list[Picture]()
    for basis in row["thresholds"]:
        sources[basis["source"]] += basis["windows"]
    count(source := sources.most_common()[0][0], row["windows"], row["detections"], options.pfa)
    if options.pictures:
        maps, pictured = pictures_of(row, [result.scores], result.events, result.excerpts)
        pictures = [Picture(pol=pol, rank=None, svg=svg) for pol, svg in maps]
        pictures += [Picture(pol=event["pol"], rank=event["rank"], svg=svg) for event, svg in pictured]
    names = {key: upload.name for key, upload in beside.items()}
    own = {
        "model": model.info,
        "site_file": names.get("radar"),
        "pulse_file": names.get("pulse"),
        "threshold_source": source,
        "notes": [wording(note) for note in row["notes"]],
        "event_count": row["events"],
        "events": [event | {"time_unit": time_unit(row)} for event in result.events[:MOST_EVENTS].to_pylist()],
        "pictures": pictures,
    }
    return Answer(Detection.model_validate(row | own).model_dump_json().encode())
