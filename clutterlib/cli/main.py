"""The `clutter` command's entry point, which turns an error or Ctrl-C into an exit status."""

import atexit
import gc
import signal
import sys

from clutterlib.errors import ClutterError, UsageError, file_fault

# Of new objects, before the collector looks at them. With Python's 700, a tenth of an import is spent collecting.
YOUNG_OBJECTS = 50_000


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that clean-up runs
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # or the exit would go through every object of torch and Ray
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run() -> None:
    # Imported here, as Ctrl-C may come while they load.
    from clutterlib.cli import terminal
    from clutterlib.cli.commands import app

    try:
        app(prog_name="clutter")
    except ClutterError as error:
        terminal.complain(error)
        sys.exit(error.exit_status)
    except OSError as error:
        terminal.complain(file_fault(error))
        sys.exit(UsageError.exit_status)
