"""Recordings and scores as xarray objects."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing  # as xarray's guide to writing a backend has it

from clutterlib.api.recording_parts import Part
from clutterlib.api.selected_scan import QUANTITIES, SelectedScan
from clutterlib.errors import UsageError
from clutterlib.evaluation.performance import truth_in, window_kinds
from clutterlib.report.plan_position import window_azimuth_deg
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.storage.scan_folder import SCORES

_DIMS = ("pol", "cell", "time")
_OF_SPOKES = {
    "azimuth_deg": ("Azimuth", "degree"),
    "latitude": ("Latitude", "degree_north"),
    "longitude": ("Longitude", "degree_east"),
}


class _Samples(BackendArray):
    """A radar's (polarisations, cells, pulses), or a sonar's (channels, pings, samples)."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        sonar = recording.sonar
        lengths = (recording.pulses, sonar.samples) if sonar else (recording.cells, recording.pulses)
        self.shape = (len(recording.polarisations), *lengths)
        self.dtype = np.result_type(*(self._read(pol, slice(0, 1), slice(0, 1)) for pol in recording.polarisations))

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._take)

    def _take(self, key: tuple[int | slice, ...]) -> np.ndarray:
        chosen = [range(length)[index] for length, index in zip(self.shape, key, strict=True)]
        pols, rows, columns = (own if isinstance(own, range) else range(own, own + 1) for own in chosen)
        values = np.empty((len(pols), len(rows), len(columns)), self.dtype)
        for place, pol in enumerate(pols if values.size else ()):
            box = (slice(own[0], own[-1] + 1) for own in (rows, columns))
            values[place] = self._read(self.recording.polarisations[pol], *box)[:: rows.step, :: columns.step]
        return values.reshape([len(own) for own in chosen if isinstance(own, range)])

    def _read(self, pol: Polarisation, rows: slice, columns: slice) -> np.ndarray:
        if self.recording.sonar:
            return self.recording.read_pings(pol, pings=rows, samples=columns)
        if self.recording.sweeps:
            video, quadrature = self.recording.read_parts(pol, rows, columns)
            return (video + 1j * quadrature if quadrature.size else video).T
        return self.recording.read(pol, cells=rows, pulses=columns)


def samples_array(part: Part) -> xr.DataArray:
    recording = part.recording()
    own = part.columns[recording.polarisations[0]]
    columns = np.arange(own.start, own.stop)
    attrs = {"recording": recording.name, "kind": recording.kind, "carrier_hz": recording.carrier}
    if sonar := recording.sonar:
        if len({(own.sample_rate, own.samples) for own in map(sonar.of_channel, recording.polarisations)}) > 1:
            raise UsageError(f"{recording.name}: its channels are sampled unlike. Select one with sel(pol=NAME).")
        name, across, dims = "pings", "sample", ("pol", "time", "sample")
        range_m = sonar.range_m(np.arange(sonar.samples)) if np.isfinite(sonar.first_range_m) else None
        attrs |= {"long_name": "Raw pings" if sonar.pulse is not None else "Pings", "sample_rate_hz": sonar.sample_rate}
    else:
        name, across, dims = "iq", "cell", _DIMS
        range_m = recording.range_m
        attrs |= {"long_name": "I/Q", "prf_hz": recording.prf}
    time = np.arange(part.pulses.start, part.pulses.stop) / recording.prf
    lazy: Any = indexing.LazilyIndexedArray(_Samples(recording))
    by_spoke = {}
    if sweeps := part.whole.sweeps:
        spokes = sweeps.read_spokes(slice(part.pulses.start, part.pulses.stop))
        time = spokes.time_s
        known = (fact for fact in _OF_SPOKES if np.isfinite(getattr(spokes, fact)).any())
        by_spoke = {fact: ("time", getattr(spokes, fact), _attrs(*_OF_SPOKES[fact])) for fact in known}
        if lazy.dtype.kind != "c":
            name, attrs = "video", {"recording": recording.name, "kind": recording.kind, "long_name": "Video"}
    coords = _time_coords(time, recording.time_unit, part.whole.start_utc) | by_spoke
    coords |= _range_coords(across, columns, range_m) | _pol_coords(recording.polarisations)
    unread = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))  # as `xarray.open_dataset` wraps it
    return xr.Dataset({name: xr.Variable(dims, unread, attrs)}, coords)[name]


def scores_dataset(scan: SelectedScan) -> xr.Dataset:
    grid = scan.grid()
    row = grid.row
    shape = len(grid.pols), len(grid.cells), len(grid.windows)
    scan.check_fits("scores", 4 * len(QUANTITIES) * int(np.prod(shape)))
    arrays = dict[str, np.ndarray]()
    for piece in scan.pieces(SCORES, row["recording"], [*_DIMS[:2], "time_s", *QUANTITIES]):
        place = grid.channels(piece), *grid.places(piece)
        for name in (name for name in QUANTITIES if name in piece.column_names):
            if name not in arrays:
                arrays[name] = np.zeros(shape, bool) if name == "detected" else np.full(shape, np.nan, np.float32)
            arrays[name][place] = piece[name].to_numpy()
    variables: dict[str, Any] = {name: (_DIMS, values, _attrs(*QUANTITIES[name])) for name, values in arrays.items()}
    # In whole pulses, so that it equals the table's `time_s` to the last bit.
    time = np.arange(grid.windows.start, grid.windows.stop) * round(row["hop_s"] * row["prf_hz"]) / row["prf_hz"]
    if truth := truth_in(row):
        kinds = window_kinds(truth, grid.cells.stop, time, window_s=row["window_s"], integrate_s=row["integrate_s"])
        for name, is_kind in zip(("target", "clutter"), kinds, strict=True):
            variables[f"is_{name}"] = (_DIMS[1:], is_kind[grid.cells.start :], _attrs(f"Truly {name}"))
    coords = _time_coords(time, grid.time_unit, row["start_utc"])
    coords |= _range_coords("cell", np.array(grid.cells), grid.range_m) | _pol_coords(grid.pols)
    if sweeps := row.get("sweeps"):
        window = np.array(grid.windows)
        coords["azimuth_deg"] = "time", window_azimuth_deg(row, window), _attrs(*_OF_SPOKES["azimuth_deg"])
        coords["sweep"] = "time", window // sweeps["sectors"], _attrs("Turn of the antenna")
    facts: dict[str, Any] = {**row, "model": scan.source.model_name}
    kept = ("recording", "kind", "model", "pfa", "integrate_s", "window_s", "hop_s", "prf_hz", "carrier_hz")
    return xr.Dataset(variables, coords, {key: facts[key] for key in kept})


def _attrs(long_name: str, units: str | None = None) -> dict[str, str]:
    return {"long_name": long_name} | ({"units": units} if units else {})


def _time_coords(time: np.ndarray, unit: str, start_utc: datetime | None) -> dict[str, Any]:
    coords = {"time": ("time", time, _attrs("Time", unit))}
    if start_utc and unit == "s":
        utc = np.datetime64(round(start_utc.timestamp() * 1e6), "us") + np.rint(time * 1e6).astype("timedelta64[us]")
        coords["utc"] = ("time", utc, _attrs("UTC"))
    return coords


def _pol_coords(pols: Sequence[Polarisation]) -> dict[str, Any]:
    return {"pol": [pol or "" for pol in pols]}


def _range_coords(dim: str, numbers: np.ndarray, range_m: np.ndarray | None) -> dict[str, Any]:
    coords = {dim: (dim, numbers, _attrs(dim.capitalize()))}
    return coords if range_m is None else coords | {"range_m": (dim, range_m, _attrs("Range", "m"))}
