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
from clutterlib.cli import jobs, scanning, serving, submitting, terminal
from clutterlib.cli.options import Carrier, Prf, RadarFile, Variable
from clutterlib.errors import ClutterError, UsageError
from clutterlib.recordings.recording import Hints
from clutterlib.simulate.faults import Fault

IPIX_URL = "http://soma.ece.mcmaster.ca/ipix/dartmouth/data"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
simulate = typer.Typer(no_args_is_help=True, help="Write a simulated recording, with its truth.")
app.add_typer(simulate, name="simulate")
download = typer.Typer(no_args_is_help=True, help="Fetch public recordings.")
app.add_typer(download, name="download")
for commands in (scanning, jobs, submitting, serving):
    app.add_typer(commands.app)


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
