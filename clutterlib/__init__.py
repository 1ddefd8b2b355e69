"""Finds small targets in radar sea clutter and on the sonar seabed, at a false-alarm rate the user chooses.

recording = clutterlib.open("19931109_191449_starea.cdf")
result = clutterlib.scan(recording, pfa=1e-3)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clutterlib.errors import ClutterError, RecordingError, UsageError

if TYPE_CHECKING:
    from clutterlib.api.folder_scan import scan_folder
    from clutterlib.api.jobs import Evaluation, Training, evaluate, train, tune
    from clutterlib.api.plotting.curves import plot_roc, plot_track
    from clutterlib.api.plotting.plan_position import plot_plan_position
    from clutterlib.api.plotting.range_time import plot_range_time
    from clutterlib.api.plotting.scalogram import plot_scalogram
    from clutterlib.api.recording import Recording, from_array, from_sweeps, open
    from clutterlib.api.result import Result, load
    from clutterlib.api.scanning import scan
    from clutterlib.api.simulating import simulate_pond, simulate_radar, simulate_sonar, simulate_sweeps
    from clutterlib.api.tracking import Tracked, track
    from clutterlib.pipelines.scan.slabs import Scorer, read_slabs
    from clutterlib.scanning.stream import Stream
    from clutterlib.tracking.export.nmea_server import NmeaServer

__version__ = "0.1.0"
# In the order of docs/reference/python.md, which `make reference` writes from their docstrings.
__all__ = [  # noqa: RUF022
    "open",
    "from_array",
    "from_sweeps",
    "Recording",
    "scan",
    "scan_folder",
    "load",
    "Result",
    "track",
    "Tracked",
    "Stream",
    "NmeaServer",
    "plot_range_time",
    "plot_plan_position",
    "plot_scalogram",
    "plot_track",
    "plot_roc",
    "simulate_radar",
    "simulate_sweeps",
    "simulate_sonar",
    "simulate_pond",
    "train",
    "tune",
    "Training",
    "evaluate",
    "Evaluation",
    "read_slabs",
    "Scorer",
    "ClutterError",
    "RecordingError",
    "UsageError",
]

# Loaded on first use, so that light commands don't pay for torch. No name may be that of a sub-package.
_LAZY = {
    "api.folder_scan": ["scan_folder"],
    "api.jobs": ["Evaluation", "Training", "evaluate", "train", "tune"],
    "api.plotting.curves": ["plot_roc", "plot_track"],
    "api.plotting.plan_position": ["plot_plan_position"],
    "api.plotting.range_time": ["plot_range_time"],
    "api.plotting.scalogram": ["plot_scalogram"],
    "api.recording": ["Recording", "from_array", "from_sweeps", "open"],
    "api.result": ["Result", "load"],
    "api.scanning": ["scan"],
    "api.simulating": ["simulate_pond", "simulate_radar", "simulate_sonar", "simulate_sweeps"],
    "api.tracking": ["Tracked", "track"],
    "pipelines.scan.slabs": ["Scorer", "read_slabs"],
    "scanning.stream": ["Stream"],
    "tracking.export.nmea_server": ["NmeaServer"],
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'clutterlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
