"""The commands. Each imports what it needs when it runs, so that `--help` and `info` start quickly."""

import json
import math
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clutterlib import __version__
from clutterlib.cli import jobs, terminal
from clutterlib.cli.options import Address, Carrier, Prf, RadarFile, Variable
from clutterlib.detection.settings import DEFAULT_INTEGRATE_S, DEFAULT_MODEL, DEFAULT_PFA, Settings
from clutterlib.errors import ClutterError, UsageError
from clutterlib.recordings.recording import Hints
from clutterlib.simulate.faults import Fault

SHOWN_EVENTS, SHOWN_RECORDINGS = 10, 20
IPIX_URL = "http://soma.ece.mcmaster.ca/ipix/dartmouth/data"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
simulate = typer.Typer(no_args_is_help=True, help="Write a simulated recording, with its truth.")
app.add_typer(simulate, name="simulate")
download = typer.Typer(no_args_is_help=True, help="Fetch public recordings.")
app.add_typer(download, name="download")
app.add_typer(jobs.app)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"clutterlib {__version__}")
        raise typer.Exit


@app.callback()
def clutter(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find small targets in radar sea clutter, at a false-alarm rate you choose."""


@app.command()
def info(
    file: Annotated[str, Argument(metavar="FILE")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
) -> None:
    """Show what a recording holds."""
    from clutterlib.recordings.description import describe
    from clutterlib.recordings.formats import open_recording

    facts = describe(open_recording(file, prf=prf, carrier=carrier, variable=variable, radar=radar))
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        terminal.show_description(facts)


@app.command()
def scan(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Recordings, folders or globs.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the tables and the report go.")],
    model: Annotated[str, Option(metavar="BUNDLE|NAME", help="A bundle's folder, or a shipped model.")] = DEFAULT_MODEL,
    pfa: Annotated[float, Option(help="False-alarm rate, for each window.")] = DEFAULT_PFA,
    integrate: Annotated[
        float, Option(metavar="SECONDS", help="Average scores over this time; 0 is one window.")
    ] = DEFAULT_INTEGRATE_S,
    pol: Annotated[
        list[str] | None, Option(metavar="HH", help="A polarisation; repeat for more. Default: all.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="PATH", help="A clutter-only recording that sets the threshold.")
    ] = None,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    address: Address = None,
) -> None:
    """Find targets in recordings, and write tables and a report."""
    from clutterlib.recordings.site import hints_from

    settings, hints = Settings(pfa, integrate, tuple(pol or ())), hints_from(prf, carrier, variable, radar)
    from clutterlib.output import ScanFolder
    from clutterlib.pipelines.scan import scan_files
    from clutterlib.report.pages import format_expected, strongest_events, write_report

    with terminal.progress_bar() as progress:
        outcome = scan_files(
            paths,
            out,
            model=model,
            settings=settings,
            hints=hints,
            reference=reference,
            address=address,
            progress=progress,
        )
    for failure in outcome.failures:
        terminal.complain(failure)
    if not outcome.written:
        raise typer.Exit(UsageError.exit_status)
    page = write_report(out)
    if outcome.scanned:
        folder = ScanFolder(out)
        for name in outcome.scanned[:SHOWN_RECORDINGS]:
            terminal.show_recording(folder.table("recordings", name).to_pylist()[0])
        terminal.show_events(strongest_events(folder, outcome.scanned, SHOWN_EVENTS), format_expected)
        terminal.say(f"Report: {page}")
    raise typer.Exit(ClutterError.exit_status if outcome.failures else 0)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="DIR", help="A scan's folder.")]) -> None:
    """Write a scan's report again, from its tables alone."""
    from clutterlib.report.pages import write_report

    terminal.say(f"Report: {write_report(folder)}")


@download.command("ipix")
def download_ipix(
    numbers: Annotated[list[str], Argument(metavar="NUMBER...", help="Such as 30; `paper` is the paper's ten.")],
    out: Annotated[Path, Option(metavar="DIR")] = Path("data/ipix"),
    url: Annotated[str, Option(envvar="CLUTTERLIB_IPIX_URL", help="The folder that holds the files.")] = IPIX_URL,
) -> None:
    """McMaster University's 1993 target files, 16 MB each."""
    from clutterlib.recordings import download as fetching

    failed = False
    for name in fetching.ipix_names(numbers):
        try:
            terminal.say(f"{'Fetched' if fetching.download_ipix(name, out, url) else 'Already have'} {out / name}")
        except ClutterError as error:
            terminal.complain(error)
            failed = True
    raise typer.Exit(ClutterError.exit_status if failed else 0)


@simulate.command("radar")
def simulate_radar(
    out: Annotated[Path, Option(metavar="PATH", help="The .cdf to write; its .truth.csv goes beside it.")],
    seed: int = 0,
    sea: Annotated[str, Option(metavar="calm|moderate|rough")] = "moderate",
    targets: Annotated[int, Option(help="Floating targets.")] = 1,
    boats: Annotated[int, Option(help="Moving boats.")] = 0,
    scr_db: Annotated[float, Option(help="Each target's power over the sea and noise in its cell.")] = 0.0,
    land: Annotated[int, Option(metavar="CELLS", help="How many of the nearest cells hold land.")] = 0,
    rain: Annotated[int, Option(metavar="CELLS", help="How many of the farthest cells hold rain.")] = 0,
    fault: Annotated[list[Fault] | None, Option(help="A receiver fault; repeat for more.")] = None,
    seconds: float = 131.072,
    cells: int = 14,
    prf: Annotated[float, Option(metavar="HZ")] = 1000.0,
    carrier: Annotated[float, Option(metavar="HZ")] = 9.39e9,
) -> None:
    """A staring radar's sea, in four polarisations, as an IPIX file."""
    from clutterlib.simulate.ipix_file import truth_path, write_scene
    from clutterlib.simulate.processes import Radar
    from clutterlib.simulate.scene import Scene

    Hints(prf, carrier)
    radar = Radar(round(seconds * prf) if math.isfinite(seconds * prf) else 0, cells, prf, carrier)
    labels = write_scene(Scene(seed, radar, sea, targets, boats, scr_db, land, rain, tuple(fault or ())), out)
    terminal.say(f"Wrote {out} and {truth_path(out)}.")
    for name in dict.fromkeys(label.what for label in labels if label.label == "target"):
        held = sorted({label.cell for label in labels if label.what == name})
        terminal.say(f"  {name}: " + (f"cells {held[0]} to {held[-1]}" if held[1:] else f"cell {held[0]}"))


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that clean-up runs
    try:
        app(prog_name="clutter")
    except ClutterError as error:
        terminal.complain(error)
        sys.exit(error.exit_status)
    except OSError as error:
        terminal.complain(
            f"{error.filename or 'output'}: {error.strerror or error}. Check the path, its permissions and free space."
        )
        sys.exit(UsageError.exit_status)
