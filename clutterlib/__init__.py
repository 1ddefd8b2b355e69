"""Finds small targets in radar sea clutter and on the sonar seabed, at a false-alarm rate the user chooses.

recording = clutterlib.open("19931109_191449_starea.cdf")
result = clutterlib.scan(recording, pfa=1e-3)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clutterlib.errors import ClutterError, RecordingError, UsageError

if TYPE_CHECKING:
    from clutterlib.pipelines.scan.slabs import Scorer, read_slabs
    from clutterlib.readers.iq_arrays import from_array
    from clutterlib.readers.opening import open_recording as open
    from clutterlib.scanning.scan import scan
    from clutterlib.scanning.stream import Stream

__version__ = "0.1.0"
__all__ = [
    "ClutterError",
    "RecordingError",
    "Scorer",
    "Stream",
    "UsageError",
    "from_array",
    "open",
    "read_slabs",
    "scan",
]

# Loaded on first use, so that light commands don't pay for torch.
_LAZY = {
    "Scorer": ("clutterlib.pipelines.scan.slabs", "Scorer"),
    "Stream": ("clutterlib.scanning.stream", "Stream"),
    "read_slabs": ("clutterlib.pipelines.scan.slabs", "read_slabs"),
    "from_array": ("clutterlib.readers.iq_arrays", "from_array"),
    "open": ("clutterlib.readers.opening", "open_recording"),
    "scan": ("clutterlib.scanning.scan", "scan"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'clutterlib' has no attribute {name!r}")
    module, attribute = _LAZY[name]
    return getattr(import_module(module), attribute)
