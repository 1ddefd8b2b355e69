"""Scanning files and folders into a folder, as `clutter scan` does."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clutterlib.api.calls import PathLike, Paths, ShowProgress, long_call, prepare_workers
from clutterlib.api.result import Result, load
from clutterlib.errors import UsageError
from clutterlib.scanning.settings import DEFAULT_PFA, DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from clutterlib.pipelines.scan.archive_scan import Outcome
    from clutterlib.pipelines.scan.dry_run import Estimate


def scan_folder(
    paths: Paths,
    out: PathLike,
    *,
    model: PathLike | None = None,
    pfa: float = DEFAULT_PFA,
    integrate: float | None = None,
    pol: str | Sequence[str] | None = None,
    reference: PathLike | None = None,
    cells: slice | str | None = None,
    time: slice | str | None = None,
    half: bool = False,
    dry_run: bool = False,
    watch: bool = False,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: PathLike | None = None,
    sample_rate: float | None = None,
    pulse: PathLike | None = None,
    address: str | None = None,
    workers: int | None = None,
    gpus: int | None = None,
    stats: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: ShowProgress = None,
) -> "Result | Estimate":
    """Scans recordings into a folder of tables and a report, as `clutter scan` does. A second call does the rest.

    A large scan runs on Ray. A recording that fails gives a warning, and its cause is in the result's `recordings`.

    Args:
        paths: A recording, folder, glob or URI, or several.
        out: The folder or URI to write.
        model: A shipped model's name, or a bundle's folder or URI. By default, the shipped one for the first recording.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds of data that each decision rests on. By default 2, or 0 for a sonar.
        pol: The polarisations to scan; by default, all.
        reference: The path of a recording of clutter alone, to set the threshold from.
        cells: Only these cells, as `slice(START, STOP)` or `"START:STOP"`. As in the command, STOP is left out.
        time: Only these seconds of each recording, in the same form.
        half: Run the network in 16 bits, where that is faster.
        dry_run: Write nothing, and return an estimate.
        watch: Go on until Ctrl-C, and take each file once its recorder has finished it. The call then returns.
        prf: As in `open`.
        carrier: As in `open`.
        variable: As in `open`.
        radar: As in `open`.
        sample_rate: As in `open`.
        pulse: As in `open`.
        address: The HOST:PORT of a Ray cluster to join. By default one is embedded, if it is needed.
        workers: Use at most this many; each takes a CPU.
        gpus: Use at most this many.
        stats: Run on Ray, and print where each stage's time went.
        timeout: Fail a file whose reader is silent for this many seconds, plus 1 for each 4 MB.
        progress: A function of `(what, done, total)`, or False for none. By default, a line in a terminal or notebook.

    Returns:
        The folder, as `load` gives it. A dry run gives an estimate, with `to_score`, `windows`, `core_seconds` and
        `output_bytes`.

    Raises:
        UsageError: An argument is wrong, or the folder holds another scan or is in use.
        RecordingError: Every recording failed; this is the first cause.

    Example:
        >>> result = clutterlib.scan_folder("archive/", "results", pfa=1e-4)
        >>> result.contacts.to_pandas()
    """
    given = dict(locals())
    for option, count, least in (("workers", workers, 1), ("gpus", gpus, 0)):
        if count is not None and count < least:
            raise UsageError(f"{option}={count}: out of range. Give {least} or more.")
    with long_call(progress) as show:
        prepare_workers(watch=watch)
        from clutterlib.api.scan_options import request_of
        from clutterlib.pipelines.scan.archive_scan import Resources, scan_archive

        request = request_of(given)
        resources = Resources(address, workers, gpus, print if stats else None)
        if dry_run:
            from clutterlib.pipelines.scan.dry_run import estimate

            return estimate(request)
        if watch:
            from clutterlib.api.watching import watch_until_interrupted

            watch_until_interrupted(request, resources, show)
        else:
            _tell_failures(scan_archive(request, resources, show))
    return load(request.out, model=request.model)


def _tell_failures(outcome: "Outcome") -> None:
    if failures := [outcome.failures[name] for name in sorted(outcome.failures)]:
        if not outcome.overview or outcome.failures.keys() >= set(outcome.named):
            raise failures[0]
        warnings.warn(f"{len(failures):,} of the recordings failed. The first cause: {failures[0]}", stacklevel=3)
