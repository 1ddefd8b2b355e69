"""Turning Ray's errors into one-line messages."""

from ray.exceptions import OutOfMemoryError, RayTaskError

from clutterlib.errors import ClutterError, MachineError


def as_clutter_error(error: BaseException) -> ClutterError:
    """The error that a worker raised, without Ray's wrapper and its remote traceback."""
    while isinstance(error, RayTaskError):
        error = error.cause
    if isinstance(error, ClutterError):
        return error
    if isinstance(error, OutOfMemoryError):
        return MachineError(
            "a node ran out of memory. Lower --workers or compute.concurrent, and run it again to resume."
        )
    last = (str(error).strip().splitlines() or [""])[-1]
    return ClutterError(f"a worker failed ({type(error).__name__}: {last}). Mend the cause and run it again to resume.")
