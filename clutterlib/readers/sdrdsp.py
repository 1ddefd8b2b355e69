"""What the Yantai files of the Sea-Detecting Radar Data-Sharing Program (SDRDSP) say beside their samples."""

import re
from typing import Any

import numpy as np

from clutterlib.readers.iq_arrays import Samples
from clutterlib.readers.variables import Variable
from clutterlib.sensors.recording import Polarisation
from clutterlib.sensors.site import Hints
from clutterlib.units import SPEED_OF_LIGHT

HEADER = "amplitude_complex_info"  # a row for each pulse
ECHO = re.compile(r"amplitude_complex_(T[12])")
# The header's columns, from 0. Only the clock's meaning is confirmed. Column 25 looks like the pulse rate, and isn't.
SAMPLING_MHZ = 9
FIRST_RANGE_KM = {"T1": 10, "T2": 11}
CLOCK = 13
AZIMUTH_DEG = 8
LEAST_SCAN_DEG = 10.0
CLOCK_TICKS_A_SECOND = 100
PUBLISHED_PRF = {"2021": 1600.0, "2022": 2000.0}  # by the year that a file's name starts with


def with_header(
    variables: dict[str, Variable], chosen: str, channels: dict[Polarisation, Samples], name: str, hints: Hints
) -> tuple[dict[Polarisation, Samples], dict[str, Any]]:
    """The channels, and further arguments for `array_recording`. Other files' channels come back as they are."""
    samples = next(iter(channels.values()))
    header = variables.get(HEADER)
    echo = ECHO.fullmatch(chosen)
    if header and not (len(header.shape) == 2 and header.shape[0] == samples.pulses and header.shape[1] > CLOCK):
        header = None
    if not (header or echo):
        return channels, {}
    stem = name.rpartition("/")[2]
    assumed = dict[str, str]()
    fields: dict[str, Any] = {"assumed": assumed}
    if prf := header and _pulses_a_second(header.take((slice(None), CLOCK))):
        fields["prf"] = prf
    elif hints.prf is None and stem[:4] in PUBLISHED_PRF:
        fields["prf"] = PUBLISHED_PRF[stem[:4]]
        assumed["prf_hz"] = (
            f"The pulse rate is assumed to be {fields['prf']:g} Hz, as in {stem[:4]}'s files; --prf HZ sets it."
        )
    if header and echo:
        first = header.take((0,))
        if first[SAMPLING_MHZ] > 0 and np.isfinite(first[FIRST_RANGE_KM[echo[1]]]):
            cell_m = SPEED_OF_LIGHT / (2e6 * first[SAMPLING_MHZ])
            fields["range_m"] = 1e3 * first[FIRST_RANGE_KM[echo[1]]] + cell_m * np.arange(samples.cells)
            assumed["range_m"] = "Ranges are assumed from the header, whose layout is unverified."
    pol = re.search(r"_(HH|VV)\.", stem)
    return {pol[1]: samples} if pol and None in channels else channels, fields


def scanning_azimuth(variables: dict[str, Variable]) -> dict[str, Variable]:
    """The header's azimuth, if it sweeps as in the set's scanning files. A staring file's is too unsure to report."""
    header = variables.get(HEADER)
    if not header or len(header.shape) != 2 or header.shape[1] <= AZIMUTH_DEG:
        return {}
    azimuth = Variable(header.shape[:1], header.dtype, lambda index: header.take((*index, AZIMUTH_DEG)))
    start = np.nan_to_num(azimuth.take((slice(2**14),)))
    is_scanning = start.size and np.ptp(np.unwrap(start, period=360)) > LEAST_SCAN_DEG
    return {"azimuth_deg": azimuth} if is_scanning else {}


def _pulses_a_second(clock: np.ndarray) -> float | None:
    """The clock steps once a second. None unless it does so at least twice."""
    steps = np.flatnonzero(np.diff(clock) == CLOCK_TICKS_A_SECOND)
    return float(np.median(np.diff(steps))) if len(steps) > 1 else None
