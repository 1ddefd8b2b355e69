"""McMaster's IPIX files, from Dartmouth (1993) and Grimsby (1998): netCDF-3, named `.cdf`."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
from pydantic import TypeAdapter, ValidationError

from clutterlib.errors import RecordingError
from clutterlib.readers.formats import netcdf
from clutterlib.readers.iq_arrays import Samples, array_recording
from clutterlib.sensors.recording import Parts, Polarisation, Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.truth import Label, Truth, published_truth
from clutterlib.storage.locations import Place

SUFFIXES = (".cdf",)
ADC_VARIABLES = ("adc_like_I", "adc_like_Q", "adc_cross_I", "adc_cross_Q")
ADC_ORDER = {"Dartmouth": (0, 1, 2, 3), "Grimsby": (2, 3, 0, 1)}
BEAMWIDTH_DEG = 0.9
# A simulated file carries its truth in this attribute, so that no copy is parted from it.
TRUTH_ATTRIBUTE = "clutterlib_truth_v1"
LABELS = TypeAdapter(tuple[Label, ...])
_DETAILS = {
    "Campaign": "campaign",
    "Site": "site",
    "Data_collection_date": "collected",
    "NetCDF_file_name": "original name",
}

# Every netCDF-3 file is taken, to check its length, which the netCDF library doesn't do.
recognises = netcdf.recognises


def read(path: Place, name: str, hints: Hints) -> Recording:
    try:
        file = netcdf.read_netcdf(path)
    except (ValueError, LookupError) as error:
        raise RecordingError(
            f"{name}: truncated or damaged, as its netCDF header claims more than its "
            f"{path.stat().st_size:,} bytes hold. Download or copy it again."
        ) from error
    if "adc_data" not in file.variables:
        return netcdf.read(path, name, hints)
    return _recording(file, path, name, hints)


def _recording(file: netcdf.NetCdf, path: Place, name: str, hints: Hints) -> Recording:
    samples = file.variables["adc_data"]
    if len(samples.shape) not in (3, 4) or samples.dtype.kind not in "iuf":
        raise RecordingError(
            f"{name}: a netCDF file but not an IPIX one, as it has no adc_data of 3 or 4 dimensions. "
            "Save its I/Q as a .npy array."
        )
    dtype = np.dtype(np.uint8) if samples.dtype == np.int8 else samples.dtype  # typed as signed, but really unsigned
    pulses, cells = samples.shape[0], samples.shape[-2]
    assumed: dict[str, str] = {}

    def parts(
        transmit: tuple[int, ...], in_phase: int, quadrature: int, cell_slice: slice, pulse_slice: slice
    ) -> Parts:
        counts = samples.take((pulse_slice, *transmit, cell_slice)).view(dtype)
        return counts[..., in_phase], counts[..., quadrature]

    def read_azimuth(pulse_slice: slice) -> np.ndarray:
        return file.variables["azimuth_angle"].take((pulse_slice,)).astype(float)

    channels = {
        pol: Samples(pulses, cells, dtype.name, partial(parts, *adcs))
        for pol, adcs in _channels(file, name, assumed).items()
    }
    beamwidth = _scalar(file, "antenna_beamwidth")
    recording = array_recording(
        name,
        "ipix",
        channels,
        hints,
        prf=_scalar(file, "PRF"),
        # Rounded, as float32 holds 9.39 GHz only to within a few hundred hertz.
        carrier=round(_scalar(file, "RF_frequency"), 5) * 1e9,
        range_m=_range_m(file, cells),
        read_azimuth=read_azimuth if _has(file, "azimuth_angle", (pulses,)) else None,
        beamwidth_deg=beamwidth if beamwidth > 0 else BEAMWIDTH_DEG,
        details={label: file.text[key] for key, label in _DETAILS.items() if key in file.text},
        assumed=assumed,
    )
    with suppress(ValueError):
        start = datetime.strptime(file.text.get("Data_collection_date", ""), "%Y/%m/%d %H:%M:%S").replace(tzinfo=UTC)
        # The file names no time zone.
        recording = replace(recording, start_utc=start, assumed={**recording.assumed, "start_utc": ""})
    return replace(recording, truth=_truth(file.text, path, name, cells, pulses / recording.prf))


def _has(file: netcdf.NetCdf, variable: str, *shapes: tuple[int, ...]) -> bool:
    """Whether the file holds this variable, as numbers of one of these shapes."""
    held = file.variables.get(variable)
    return held is not None and held.shape in shapes and held.dtype.kind in "iuf"


def _scalar(file: netcdf.NetCdf, variable: str) -> float:
    """The value of a variable that holds one number; NaN if the file lacks it."""
    return float(file.variables[variable].whole().item()) if _has(file, variable, (), (1,)) else np.nan


def _range_m(file: netcdf.NetCdf, cells: int) -> np.ndarray | None:
    range_m = file.variables["range"].whole().astype(float) if _has(file, "range", (cells,)) else None
    return range_m if range_m is not None and np.isfinite(range_m).all() else None


def _channels(
    file: netcdf.NetCdf, name: str, assumed: dict[str, str]
) -> dict[Polarisation, tuple[tuple[int, ...], int, int]]:
    """For each polarisation, transmit letter first: its index on the transmit axis, if any, and of I and Q."""
    shape = file.variables["adc_data"].shape
    sent = file.text.get("TX_polarization", "").upper()
    if len(shape) == 4 and shape[1] == 2:
        transmits: dict[str, tuple[int, ...]] = {"H": (0,), "V": (1,)}
    elif sent in ("H", "V") and (len(shape) == 3 or shape[1] == 1):
        transmits = {sent: (0,) * (len(shape) - 3)}
    else:
        raise RecordingError(
            f"{name}: TX_polarization {sent!r} doesn't fit adc_data of the shape {shape}. Copy the original again."
        )
    order = [_scalar(file, variable) for variable in ADC_VARIABLES]
    if np.isnan(order).all():
        campaign = next((key for key in ADC_ORDER if key.lower() in file.text.get("Campaign", "").lower()), None)
        if campaign:
            order = list(ADC_ORDER[campaign])
            assumed["polarisations"] = (
                f"The file doesn't say which ADC is which; {campaign}'s order {order} is assumed."
            )
    if set(order) != {0, 1, 2, 3} or shape[-1] != 4:
        raise RecordingError(
            f"{name}: it doesn't say which of four ADCs are I and Q. Set {', '.join(ADC_VARIABLES)} in it, "
            "or save the I/Q as a .npy array."
        )
    like_i, like_q, cross_i, cross_q = map(int, order)
    return {
        sent + received: (index, like_i, like_q) if sent == received else (index, cross_i, cross_q)
        for sent, index in transmits.items()
        for received in "HV"
    }


def _truth(text: dict[str, str], path: Place, name: str, cells: int, duration_s: float) -> Truth | None:
    if TRUTH_ATTRIBUTE not in text:
        # Copies get renamed, so the name inside the file comes first.
        return published_truth(text.get("NetCDF_file_name", path.name), cells, duration_s)
    try:
        labels = LABELS.validate_json(text[TRUTH_ATTRIBUTE])
    except ValidationError as error:
        raise RecordingError(f"{name}: its simulated truth is damaged. Simulate it again.") from error
    return Truth("simulated", tuple(label for label in labels if 0 <= label.cell < cells))
