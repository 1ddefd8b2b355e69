"""What the Python calls share: their paths, their errors, and what a long one must do that a command's exit does."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from clutterlib.errors import ClutterError, UsageError, file_fault
from clutterlib.pipelines import Progress
from clutterlib.storage.locations import Remote

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
ShowProgress = Progress | Literal[False] | None

_one_at_a_time = threading.RLock()  # as a process has one sandbox, and one connection to Ray


def checked_path(option: str, given: Any) -> Any:
    """As text, or as it is if it lies in a bucket: that keeps its credentials."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{option}: it takes a path or a URI, and not a {type(given).__name__}. Give that.")
    return given if isinstance(given, Remote) else os.fspath(given)


def listed(given: Any) -> list[Any]:
    """Of an option that may be repeated: none, one value or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | dict) else [given]


@contextmanager
def as_product_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, ClutterError):
            raise
        raise file_fault(error) from error


def prepare_workers(*, watch: bool) -> None:
    """Has a scan's workers import torch while this process does."""
    from clutterlib.pipelines.scan.scan_sandbox import SERVER

    if watch:  # or reading a netCDF-4 file would lock out a recorder that opens it again
        os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    SERVER.prepare()


@contextmanager
def long_call(progress: ShowProgress) -> Iterator[Progress]:
    """For a call that starts processes. However it ends, it leaves none."""
    from clutterlib.pipelines.scan.scan_sandbox import SANDBOX, SERVER

    with _one_at_a_time, as_product_errors(), _progress_line(progress) as show, warnings.catch_warnings():
        # In Jupyter, importing Ray asks for widgets, of which these calls show none.
        warnings.filterwarnings("ignore", "IProgress not found")
        logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
        try:
            yield show
        finally:
            SANDBOX.close()
            if SERVER.variable not in os.environ:  # or it serves a cluster that the caller has started
                SERVER.close()


@contextmanager
def _progress_line(progress: ShowProgress) -> Iterator[Callable[[str, int, int | None], None]]:
    """The caller's own function; or, where someone is looking, one line that is rewritten in place."""
    if callable(progress):
        yield progress
        return
    is_wanted = progress is not False and ("ipykernel" in sys.modules or sys.stderr.isatty())
    shown = ""

    def show(what: str, done: int, total: int | None) -> None:
        nonlocal shown
        if is_wanted and (line := what + (f", {done / total:.0%}" if total else "")) != shown:
            print(f"\r{line:<{len(shown)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            shown = line

    try:
        yield show
    finally:
        show("", 0, None)
