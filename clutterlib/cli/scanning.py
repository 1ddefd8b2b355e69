"""The commands that fill and show a scan's folder."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from clutterlib.cli import terminal
from clutterlib.cli.options import Address, Carrier, Prf, PulseFile, RadarFile, SampleRate, Variable
from clutterlib.errors import ClutterError
from clutterlib.scanning.settings import (
    DEFAULT_PFA,
    DEFAULT_TIMEOUT_S,
)
from clutterlib.storage.locations import Place, locate

if TYPE_CHECKING:
    from clutterlib.pipelines.scan.archive_scan import Outcome
    from clutterlib.pipelines.scan.dry_run import Estimate

SHOWN_EVENTS = 5
SHOWN_RECORDINGS = 10
SHOWN_FAILURES = 100
RETIRED_MODEL = (
    "This folder keeps the model of the earlier release that began it, for new recordings too. "
    "To scan with today's model, give another --out."
)

app = typer.Typer()


@app.command()
def scan(
    context: typer.Context,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Recordings, folders, globs or URIs.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder or URI for the tables and the report.")],
    model: Annotated[
        str | None,
        Option(
            metavar="BUNDLE|NAME",
            help="A bundle's folder, or radar, sweeps, sonar or echo. Default: the one that suits the first recording.",
        ),
    ] = None,
    pfa: Annotated[float, Option(help="False-alarm rate, for each window.")] = DEFAULT_PFA,
    integrate: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="Decide on this much data at a time. Default: 2; for a sonar, 0; for sweeps, a few turns.",
        ),
    ] = None,
    pol: Annotated[
        list[str] | None, Option(metavar="HH", help="A polarisation or channel; repeat for more. Default: all.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="PATH", help="A clutter-only recording that sets the threshold.")
    ] = None,
    cells: Annotated[str | None, Option(metavar="START:STOP", help="Only these cells; STOP is left out.")] = None,
    time: Annotated[str | None, Option(metavar="START:STOP", help="Only these seconds of each recording.")] = None,
    half: Annotated[bool, Option("--half", help="Run the network in 16 bits, where that is faster.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate time and disk, and write nothing.")] = False,
    watch: Annotated[
        bool, Option("--watch", help="Go on until Ctrl-C, and take each file once its recorder has finished it.")
    ] = False,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    sample_rate: SampleRate = None,
    pulse: PulseFile = None,
    address: Address = None,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Use at most this many; each takes a CPU.")] = None,
    gpus: Annotated[int | None, Option(min=0, metavar="N", help="Use at most this many.")] = None,
    stats: Annotated[bool, Option("--stats", help="Run on Ray, and print where each stage's time went.")] = False,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="Fail a file whose reader is silent this long, plus 1 s for each 4 MB.")
    ] = DEFAULT_TIMEOUT_S,
) -> None:
    """Find targets in recordings, and write tables and a report. Run it again to do what is missing."""
    from clutterlib.api.calls import prepare_workers
    from clutterlib.pipelines.scan.watch.stopping import Stop

    stop = Stop.on_signals() if watch and not dry_run else None
    prepare_workers(watch=watch)
    from clutterlib.api.scan_options import request_of
    from clutterlib.pipelines.scan.archive_scan import Resources, scan_archive

    request = request_of(context.params)
    if dry_run:
        from clutterlib.pipelines.scan.dry_run import estimate

        raise typer.Exit(_show_estimate(estimate(request), workers))
    resources = Resources(address, workers, gpus, terminal.say_lines if stats else None)
    if stop:
        from clutterlib.cli.watch_log import WatchLog
        from clutterlib.pipelines.scan.watch.watching import watch_archive
        from clutterlib.storage.scan_folder import REPORT

        watch_archive(request, resources, log := WatchLog(), stop)
        log.note(f"Stopped. Report: {request.out / REPORT}")
        return
    with terminal.progress_bar() as progress:
        outcome = scan_archive(request, resources, progress)
    _show_outcome(outcome, request.out)
    raise typer.Exit(outcome.exit_status)


@app.command()
def report(folder: Annotated[str, Argument(metavar="DIR", help="A scan's folder or URI.")]) -> None:
    """Write a scan's report, and any page that it lacks, from its tables alone."""
    from clutterlib.cli.contact_tables import show_contacts
    from clutterlib.report.caveats import NOTED, count_caveats
    from clutterlib.report.pages import write_report

    overview = write_report(out := locate(folder))
    show_contacts(out, overview.recordings)
    gaps = [caveat for caveat in count_caveats(overview.recordings) if caveat.kind != NOTED]
    terminal.show_caveats(gaps, len(overview.recordings))
    if overview.behind:
        terminal.say(
            f"The thresholds of {overview.behind:,} of its recordings are from an earlier release or other settings. "
            "Run the scan again to renew them; that scores nothing."
        )
    terminal.say(f"Report: {overview.report}")


def _show_failures(failures: list[ClutterError]) -> None:
    for failure in failures[:SHOWN_FAILURES]:
        terminal.complain(failure)
    if failures[SHOWN_FAILURES:]:
        terminal.complain(f"{len(failures) - SHOWN_FAILURES:,} more inputs failed.")


def _show_outcome(outcome: "Outcome", out: Place) -> None:
    from clutterlib.cli.contact_tables import show_contacts
    from clutterlib.report.caveats import count_caveats
    from clutterlib.report.sensor_views import view_of
    from clutterlib.storage.scan_folder import ScanFolder

    _show_failures([outcome.failures[name] for name in sorted(outcome.failures)])
    if not (overview := outcome.overview):
        return
    if overview.scanned:
        show_contacts(out, overview.recordings)
        terminal.say("")
    complete = [name for name in outcome.named if name not in outcome.failures]
    shown = complete if len(complete) <= SHOWN_RECORDINGS else []
    for name in shown:
        terminal.show_recording(ScanFolder(out).row(name))
    # An event of sweeps is one look at an object, and adds nothing to its contact.
    if overview.scanned and not any(view_of(row).in_plane for row in overview.recordings if row["status"] == "ok"):
        whole = f", with the false ones expected of all {len(overview.scanned):,} recordings" * bool(
            overview.scanned[1:]
        )
        terminal.show_events(f"Strongest events{whole}", overview.events[:SHOWN_EVENTS])
    counts = {
        "given new thresholds": outcome.rethresholded,
        "already done": outcome.already_done,
        "failed": len(outcome.failures),
    }
    others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    terminal.say(f"Recordings: {outcome.scored:,} scored{others}.")
    if len(overview.recordings) > SHOWN_RECORDINGS or {*overview.scanned} - {*shown}:
        terminal.show_caveats(count_caveats(overview.recordings), len(overview.recordings))
    if outcome.has_retired_model:
        terminal.say(RETIRED_MODEL)
    terminal.say(f"Report: {overview.report}")


def _show_estimate(estimate: "Estimate", workers: int | None) -> int:
    """Returns the exit status."""
    from rich.filesize import decimal

    _show_failures(sorted(estimate.failures, key=str))
    cores = estimate.cores_used(workers)
    sampled = f", judged by {estimate.opened:,} that were opened" * (estimate.opened < estimate.to_score)
    lines = {
        "to score": f"{estimate.to_score:,} recordings, {decimal(estimate.input_bytes)}{sampled}",
        "would fail": f"{len(estimate.failures):,}, at least",
        "new thresholds": f"{estimate.to_rethreshold:,}",
        "already done": f"{estimate.already_done:,}",
        "windows": f"{estimate.windows:,}",
        "time": f"about {_duration(estimate.seconds_on(cores))} on {cores} of this machine's cores "
        f"({_duration(estimate.core_seconds)} of CPU), if storage keeps up",
        "disk": f"about {decimal(estimate.output_bytes)}",
    }
    for label, value in lines.items():
        terminal.say(f"{label:<15} {value}")
    return estimate.exit_status


def _duration(seconds: float) -> str:
    unit, length = next(pair for pair in (("h", 3600), ("min", 60), ("s", 1)) if seconds >= 2 * pair[1] or pair[1] == 1)
    return f"{seconds / length:,.{int(seconds < 10 * length and length > 1)}f} {unit}"
