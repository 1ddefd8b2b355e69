"""CPU seconds of each call of the Python API, on a small input and a large one.

    python -m benchmarks.notebook

The large recording is the small one repeated, and the large folder holds copies of one result.
"""

import io
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

import clutterlib
from clutterlib.storage.scan_folder import PLOTS, TABLES, ScanFolder, read_table, write_table
from clutterlib.storage.schemas import RECORDINGS

REPEATS = 20  # of 32.768 s in four polarisations
RECORDINGS_IN_FOLDER = 2000


def cpu_s(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def drawn(plot: Callable[..., object], data: object, **options: object) -> None:
    figure = Figure()
    plot(data, ax=figure.add_subplot(), **options)
    figure.savefig(io.BytesIO(), format="png")


def repeated(recording: clutterlib.Recording, times: int) -> clutterlib.Recording:
    held = {pol: recording.read_parts(pol, slice(None), slice(None)) for pol in recording.polarisations}
    held = {pol: [np.tile(part, (times, 1)) for part in parts] for pol, parts in held.items()}
    labels = tuple(replace(label, end_s=times * label.end_s) for label in recording.truth.labels)
    return replace(
        recording,
        pulses=times * recording.pulses,
        read_parts=lambda pol, cells, pulses: tuple(part[pulses, cells] for part in held[pol]),
        read_azimuth=None,
        truth=replace(recording.truth, labels=labels),
    )


def of_recording(recording: clutterlib.Recording) -> dict[str, float]:
    scanned = []
    seconds = {"scan": cpu_s(lambda: scanned.append(clutterlib.scan(recording)))}
    (result,) = scanned
    calls = {
        "rethreshold": lambda: result.rethreshold(pfa=1e-2, integrate=1),
        "sel, and its scores": lambda: result.sel(time=slice(5, 15), cell=slice(2, 6)).scores,
        "result.to_xarray": result.to_xarray,
        "recording.to_xarray": recording.to_xarray,
        "performance": lambda: result.performance,
        "both summaries": lambda: (recording._repr_html_(), result._repr_html_()),
        "plot_range_time, recording": lambda: drawn(clutterlib.plot_range_time, recording),
        "plot_range_time, result": lambda: drawn(clutterlib.plot_range_time, result),
        "plot_scalogram, a whole cell": lambda: drawn(clutterlib.plot_scalogram, recording, cell=3),
        "plot_track": lambda: drawn(clutterlib.plot_track, result),
        "plot_roc": lambda: drawn(clutterlib.plot_roc, result),
    }
    return seconds | {name: cpu_s(call) for name, call in calls.items()}


def multiply(path: Path, count: int) -> None:
    folder = ScanFolder(path)
    (row,) = folder.recordings()
    tables = {part: read_table(folder.file(part, row["recording"])) for part in (*TABLES, PLOTS)}
    for name in (f"copy-{number}" for number in range(1, count)):
        for part in tables:
            folder.file(part, name).hardlink_to(folder.file(part, row["recording"]))
        write_table(folder.file("recordings", name), pa.Table.from_pylist([row | {"recording": name}], RECORDINGS))


def of_folder(path: Path, name: str) -> dict[str, float]:
    calls = {
        "load": lambda result: result,
        "load, summary": lambda result: result._repr_html_(),
        "load, one recording's scores": lambda result: result.sel(recording=name).scores,
        "load, rethreshold one": lambda result: result.sel(recording=name).rethreshold(pfa=1e-2),
        "load, names": lambda result: result.names,
        "load, recordings": lambda result: result.recordings,
        "load, all events": lambda result: result.events,
        "load, one cell of all": lambda result: result.sel(cell=3, time=slice(0, 5)).scores,
    }
    return {label: cpu_s(lambda use=use: use(clutterlib.load(path))) for label, use in calls.items()}


def main() -> None:
    scratch = Path(tempfile.mkdtemp())
    try:
        small = clutterlib.simulate_radar(scratch / "scene.cdf", seed=1, seconds=32.768)
        clutterlib.scan_folder(scratch / "scene.cdf", out := scratch / "out", progress=False)
        of_recording(small), of_folder(out, small.name)  # so that no figure holds an import
        of_small = of_recording(small) | of_folder(out, small.name)
        multiply(out, RECORDINGS_IN_FOLDER)
        of_large = of_recording(repeated(small, REPEATS)) | of_folder(out, small.name)
    finally:
        shutil.rmtree(scratch)
    print(f"{'':30}{'small':>8}{'large':>8}")
    for name, seconds in of_small.items():
        print(f"{name:30}{seconds:8.3f}{of_large[name]:8.3f}")


if __name__ == "__main__":
    main()
