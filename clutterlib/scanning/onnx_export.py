"""Writes a bundle as an ONNX file, with what a caller needs to decide on its scores as a scan would."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import clutterlib
from clutterlib.detectors.bundle import Bundle, load_bundle
from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.detectors.network import NetworkDetector
from clutterlib.detectors.onnx import checking
from clutterlib.detectors.onnx.graph import LONG_SCORE, SCORE, graph_of
from clutterlib.detectors.onnx.step import Step
from clutterlib.errors import RecordingError, UsageError, not_written
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.sensors.site import Hints, check_radar_carrier
from clutterlib.sensors.tile import RadarTile, SonarTile, Tile, Windows
from clutterlib.storage.locations import Place, publish, resolved
from clutterlib.storage.lock import not_ours
from clutterlib.units import IPIX_CARRIER_HZ

FORMAT_VERSION = 1
PRODUCER = "clutterlib"
PFAS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
INTEGRATIONS_S = (0.0, 1.0, 2.0, 4.0, 8.0)


@dataclass(frozen=True)
class ExportedModel:
    size: int  # in bytes
    windows: Windows
    outputs: tuple[str, ...]
    radar: tuple[float, float] | None  # the pulse rate and the carrier in Hz; None for a sonar
    mismatch: str | None  # how the radar is unlike the model's own; the file then holds no thresholds
    difference: float | None  # the largest from the library's scores; None if there is no runtime to check with


def export_model(model: str, out: Place, *, prf: float | None = None, carrier: float | None = None) -> ExportedModel:
    """Writes a network bundle as one ONNX graph from I/Q to score, whole or not at all.

    Args:
        model: A shipped model's name, or a bundle's folder or URI.
        out: The file to write. It may be an earlier export, but no other file that exists.
        prf: A radar's pulse rate in Hz.
        carrier: A radar's carrier in Hz; by default 9.39 GHz.

    Returns:
        What was written, and how it compares with the library.

    Raises:
        UsageError: An argument is wrong, or the model has no form as a graph.
    """
    _check_destination(out)
    bundle = load_bundle(model)
    detector = _network_of(bundle)
    tile = _empty_tile(bundle, prf, carrier)
    graph = _graph_for(bundle.name, detector, tile)
    pool = ModelPool(bundle)
    radar = (tile.prf, tile.carrier) if isinstance(tile, RadarTile) else None
    mismatch = pool.mismatch(*radar) if radar else None
    windows = tile.windows(detector.window)
    thresholds = [] if mismatch else _thresholds(pool, windows)
    _label(graph, _description(bundle, tile) | {"thresholds": thresholds})
    content = graph.SerializeToString()
    difference = _checked(bundle.name, content, detector, tile) if checking.has_runtime() else None
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        publish(resolved(out), content)
    except OSError as error:
        raise not_written(out, error) from error
    outputs = tuple(output.name for output in graph.graph.output)
    return ExportedModel(len(content), windows, outputs, radar, mismatch, difference)


def _check_destination(out: Place) -> None:
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"{out}: a model is exported as ONNX. End --out in .onnx.")
    try:
        if out.is_file() and _is_replaceable(out.read_bytes()):
            return
        if out.is_symlink() or out.exists():
            raise not_ours(out)
    except OSError as error:
        raise not_written(out, error) from error


def _is_replaceable(content: bytes) -> bool:
    try:
        return not content or onnx.load_from_string(content).producer_name == PRODUCER
    except DecodeError:
        return False


def _network_of(bundle: Bundle) -> NetworkDetector:
    manifest = bundle.manifest
    if isinstance(detector := bundle.detector("cpu"), NetworkDetector):
        if sum(values.nbytes for values in detector.network.state_dict().values()) > onnx.checker.MAXIMUM_PROTOBUF:
            raise UsageError(f"{bundle.name}: its weights pass the 2 GB that an ONNX file holds. Train a smaller one.")
        return detector
    if manifest.kind == "table":
        why = "it is a model of a table's rows, and takes no I/Q"
    elif manifest.kind == "sweeps":
        why = "its scores rest on a grid and a background that a scan lays over several turns, which no graph holds"
    elif getattr(manifest.detector.create(), "takes_gates", False):
        why = "its scores rest on a background that a scan estimates from many pings, which no graph holds"
    else:
        why = f"its detector, {manifest.detector.name}, is not a network"
    raise UsageError(
        f"{bundle.name}: it can't be exported as ONNX, as {why}. Export a network, such as `radar` or `sonar`."
    )


def _empty_tile(bundle: Bundle, prf: float | None, carrier: float | None) -> Tile:
    """A tile with no cells, which stands for the waveform and the polarisations."""
    manifest = bundle.manifest
    iq = np.empty((len(manifest.polarisations or [None]), 0, 0), np.complex64)
    if manifest.records:
        if (prf, carrier) != (None, None):
            raise UsageError(f"{bundle.name}: a sonar model has its own band. Leave out --prf and --carrier.")
        return SonarTile(iq, slice(None), manifest.records)
    if prf is None:
        raise UsageError(f"{bundle.name}: a radar model's graph is made for one pulse rate. Give it with --prf HZ.")
    check_radar_carrier(Hints(prf, carrier).carrier)
    return RadarTile(iq, slice(None), prf, carrier or IPIX_CARRIER_HZ)


def _graph_for(name: str, detector: NetworkDetector, tile: Tile) -> onnx.ModelProto:
    try:
        graph = graph_of(Step(detector, tile))
        onnx.checker.check_model(graph)
    except RecordingError as error:
        raise UsageError(f"{name}: {error}") from error
    except Exception as error:  # it runs a plug-in's code
        raise _cannot_convert(name, _first_cause(error)) from error
    return graph


def _checked(name: str, content: bytes, detector: NetworkDetector, tile: Tile) -> float:
    try:
        difference = checking.largest_difference(content, detector, tile)
    except Exception as error:  # the runtime's errors share no other class
        raise _cannot_convert(name, f"ONNX Runtime fails on its graph: {_first_cause(error)}") from error
    if not difference <= checking.TOLERANCE:
        raise _cannot_convert(name, f"its graph's scores differ from the library's by {difference:.2g}")
    return difference


def _first_cause(error: BaseException) -> str:
    """The first line of the error that began a chain of them."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0][:200].rstrip(". ") or type(error).__name__


def _cannot_convert(name: str, cause: str) -> UsageError:
    return UsageError(
        f"{name}: it can't be exported as ONNX ({cause}). A plug-in must use torch's operators alone, "
        "with no branch on the samples' values."
    )


def _thresholds(pool: ModelPool, windows: Windows) -> list[dict[str, Any]]:
    """Each is for the mean of `mean_of` consecutive values of `output`."""
    rows = []
    for seconds in INTEGRATIONS_S if pool.sensor.dwells else (0.0,):
        count = windows.within(seconds)
        output, mean_of = (LONG_SCORE, count - LONG_WINDOWS + 1) if pool.uses_long_head(count) else (SCORE, count)
        for pfa in PFAS:
            level, is_extrapolated = pool.threshold(pfa, count)
            rule = {"output": output, "mean_of": mean_of, "threshold": round(float(level), 6)}
            rows.append({"pfa": pfa, "integrate_s": seconds, **rule, "extrapolated": bool(is_extrapolated)})
    return rows


def _description(bundle: Bundle, tile: Tile) -> dict[str, Any]:
    manifest = bundle.manifest
    windows = tile.windows(manifest.window)
    description = {
        "format_version": FORMAT_VERSION,
        "model_sha256": bundle.sha256,
        "kind": manifest.kind,
        "window_pulses": windows.length,
        "hop_pulses": windows.hop,
        "window_s": windows.length_s,
        "hop_s": windows.hop_s,
        "polarisations": manifest.polarisations or [],
    }
    if isinstance(tile, RadarTile):
        long_head = {"long_windows": LONG_WINDOWS} if manifest.has_long_head else {}
        return description | {"prf_hz": tile.prf, "carrier_hz": tile.carrier} | long_head
    assert isinstance(tile, SonarTile)
    records = tile.records
    return description | {
        "sample_rate_hz": records.sample_rate,
        "record_samples": records.samples,
        "first_bin": records.bins.start,
        "band_hz": records.band_hz,
    }


def _label(graph: onnx.ModelProto, metadata: dict[str, Any]) -> None:
    graph.producer_name = PRODUCER
    graph.producer_version = clutterlib.__version__
    graph.doc_string = "Scores each window of I/Q. Higher is more like a target. See docs/onnx.md in clutterlib."
    as_text = {key: value if isinstance(value, str) else json.dumps(value) for key, value in metadata.items()}
    onnx.helper.set_model_props(graph, as_text)
