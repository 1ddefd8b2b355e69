"""`clutter scan --dry-run`: what a scan would do, and the time and disk that it would take. It writes nothing."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from joblib import cpu_count

from clutterlib.detectors.bundle import Bundle, Manifest
from clutterlib.errors import ClutterError
from clutterlib.pipelines.scan.archive_scan import FILE_WINDOWS, SMALL_SCAN_WINDOWS
from clutterlib.pipelines.scan.local_driver import local_workers
from clutterlib.pipelines.scan.preflight import Preflight, exit_status
from clutterlib.pipelines.scan.scan_sandbox import SANDBOX
from clutterlib.readers.iq_arrays import from_array
from clutterlib.readers.sweep_arrays import from_sweeps
from clutterlib.scanning.plan import plan
from clutterlib.scanning.request import Request
from clutterlib.scanning.scan import survey_and_score
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.kinds import for_model, sensor_for
from clutterlib.sensors.recording import Recording

OPENING_S = 30.0  # after which the inputs not yet opened are judged by their size
TRIAL_CELLS = 16
TRIAL_WINDOWS = 256
TRIED_RATES = 3  # the commonest pulse rates
# Measured by benchmarks/archive.py.
BYTES_A_WINDOW = 16
BYTES_A_RECORDING = 125_000
BYTES_AN_EVENT = 95_000
SECONDS_A_RECORDING = 0.045
STARTING_S = 3.0
STARTING_RAY_S = 10.0
RAY_SHARE = 0.03  # of the cores, that Ray's own processes take
WINDOWS_AN_EVENT = 7  # detected ones


@dataclass(frozen=True)
class Estimate:
    to_score: int
    to_rethreshold: int
    already_done: int
    opened: int  # of those to score
    failures: list[ClutterError]  # among the opened
    input_bytes: int
    windows: int
    output_bytes: int
    core_seconds: float  # on one core of this machine
    is_small: bool  # it would start no Ray
    exit_status: int

    def cores_used(self, workers: int | None) -> int:
        """Of this machine, given `--workers`."""
        return local_workers(workers)[0] if self.is_small else workers or cpu_count()

    def seconds_on(self, cores: int) -> float:
        if self.is_small:
            return STARTING_S + self.core_seconds / cores
        return STARTING_RAY_S + self.core_seconds / cores / (1 - RAY_SHARE)


def estimate(request: Request) -> Estimate:
    settings = request.settings
    by_rate = Counter[float]()  # of windows, by pulse rate
    failures = list[ClutterError]()
    opened = opened_bytes = 0
    output = 0.0
    with closing(SANDBOX):
        preflight = Preflight(request)
        backlog, bundle, _, _ = preflight.read_folder()
        tasks = [task for task in backlog.tasks if task.score]
        deadline = time.monotonic() + OPENING_S
        for task in random.Random(0).sample(tasks, len(tasks)):
            if by_rate and time.monotonic() > deadline:
                break
            opened += 1
            opened_bytes += task.size
            try:
                examined = preflight.examine(task, bundle, settings)
            except ClutterError as error:
                failures.append(error)
                continue
            windows = examined.extent.size
            by_rate[examined.extent.windows.prf] += windows
            events = min(windows * settings.pfa / WINDOWS_AN_EVENT, settings.excerpts)
            output += BYTES_A_RECORDING + windows * BYTES_A_WINDOW + events * BYTES_AN_EVENT
    input_bytes = sum(task.size for task in tasks)
    again = [task for task in backlog.tasks if not task.score]
    scale = input_bytes / max(opened_bytes, 1)
    stored = sum(backlog.done[task.source.name]["windows"] for task in again)
    rates, counts = zip(*by_rate.most_common(TRIED_RATES) or [(1000.0, 1)], strict=True)
    window_s = (
        np.average([_seconds_a_window(bundle, prf, settings.half) for prf in rates], weights=counts)
        if by_rate or again
        else 0
    )
    windows = round(by_rate.total() * scale)
    recordings = len(backlog.tasks) - len(failures)
    sensor = preflight.sensor
    work = sensor.window_work * (windows + sensor.deciding_share * stored) + FILE_WINDOWS * recordings
    return Estimate(
        to_score=len(tasks),
        to_rethreshold=len(again),
        already_done=backlog.already_done,
        opened=opened,
        failures=failures,
        input_bytes=input_bytes,
        windows=windows,
        output_bytes=round(output * scale),
        core_seconds=float(
            window_s * (windows + (windows + stored) * sensor.deciding_share) + SECONDS_A_RECORDING * recordings
        ),
        is_small=work <= SMALL_SCAN_WINDOWS,
        exit_status=exit_status(failures, len(preflight.sources) + len(again)),
    )


def _seconds_a_window(bundle: Bundle, prf: float, half: bool) -> float:
    """To survey, correct and score noise on one core."""
    needs = bundle.manifest
    recording = _noise_for(needs, prf)
    detector = bundle.detector("cpu", half=half)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        survey_and_score(recording, detector, plan(recording, needs, Settings(cells=(0, 1))))  # warms it up
        extent = plan(recording, needs, Settings())
        started = time.perf_counter()
        survey_and_score(recording, detector, extent)
        return (time.perf_counter() - started) / extent.size
    finally:
        torch.set_num_threads(threads)


def _noise_for(needs: Manifest, prf: float) -> Recording:
    cells = max(TRIAL_CELLS, needs.fewest_cells)
    sensor = sensor_for(needs.kind, needs.records)
    shape, rates = sensor.trial_array(needs.window.at(prf), needs.records, cells, TRIAL_WINDOWS)
    wrap: Callable[..., Recording] = from_sweeps if sensor.turns else from_array
    noise = wrap(np.random.default_rng(0).standard_normal(shape, np.float32), **rates)
    pols = needs.polarisations or (None,)
    recording = replace(noise, polarisations=pols, read_parts=lambda _, *place: noise.read_parts(None, *place))
    return for_model(recording, needs.kind, needs.records)
