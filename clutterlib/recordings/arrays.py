"""Arrays of I/Q, in memory or in a `.npy` file."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.recordings.recording import CARRIER_ASSUMED, Hints, Polarisation, Recording
from clutterlib.units import IPIX_CARRIER_HZ

MAGIC = (b"\x93NUMPY",)


def from_array(samples: np.ndarray, *, prf: float, carrier: float | None = None, name: str = "array") -> Recording:
    """A recording from (pulses,) or (pulses, cells): complex, or real with a last axis of I and Q.

    Masked samples count as missing.
    """
    if np.ma.isMaskedArray(samples):
        samples = np.ma.filled(samples.astype(np.result_type(samples, np.float32)), np.nan)
    samples = np.asarray(samples)
    return _recording(name, "array", lambda: samples, samples.shape, samples.dtype, Hints(prf, carrier))


def read_npy(path: Path, name: str, hints: Hints) -> Recording:
    """Reads the header only. Samples are mapped from the file when they are asked for."""
    with path.open("rb") as file:
        try:
            first_version = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            shape, _, dtype = read(file)
        except Exception as error:  # the header is Python source, and fails to parse in many ways
            raise RecordingError(f"{name}: its .npy header is truncated or damaged. Save it again.") from error
        held = path.stat().st_size - file.tell()
    if dtype.hasobject:
        raise RecordingError(
            f"{name}: it holds pickled Python objects, which are never loaded. "
            "Save a plain numeric array with numpy.save."
        )
    claimed = math.prod(shape) * dtype.itemsize
    if claimed > held or any(length < 0 for length in shape):
        raise RecordingError(
            f"{name}: truncated or damaged, as its header claims the shape {shape} ({claimed:,} bytes) "
            f"and it holds {held:,} bytes. Copy or save it again."
        )
    return _recording(name, "npy", lambda: np.load(path, mmap_mode="r", allow_pickle=False), shape, dtype, hints)


def _recording(
    name: str,
    format: str,
    load: Callable[[], np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    hints: Hints,
) -> Recording:
    is_complex = dtype.kind == "c"
    grid = shape if is_complex else shape[:-1]
    if len(grid) not in (1, 2) or not (is_complex or (dtype.kind in "iuf" and shape[-1] == 2)):
        raise RecordingError(
            f"{name}: an array of {dtype} with the shape {shape} is not I/Q. Save pulses or pulses × cells, "
            "either complex or real with a last axis of I and Q."
        )
    if hints.prf is None:
        raise UsageError(f"{name}: an array doesn't say its pulse rate. Give it with --prf HZ.")

    def read_parts(pol: Polarisation, cells: slice, pulses: slice) -> tuple[np.ndarray, np.ndarray]:
        samples = (load() if len(grid) == 2 else load()[:, None])[pulses, cells]
        return (samples.real, samples.imag) if is_complex else (samples[..., 0], samples[..., 1])

    return Recording(
        name=name,
        format=format,
        pulses=grid[0],
        cells=grid[1] if len(grid) == 2 else 1,
        prf=float(hints.prf),
        carrier=float(hints.carrier or IPIX_CARRIER_HZ),
        polarisations=(None,),
        read_parts=read_parts,
        details={"samples": dtype.name},
        notes=() if hints.carrier else (CARRIER_ASSUMED,),
    )
