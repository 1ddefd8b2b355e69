"""The commands. Each imports what it needs when it runs, so that `--help` and `info` start quickly."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clutterlib import __version__
from clutterlib.cli import contact_commands, jobs, scanning, serving, simulating, submitting, terminal
from clutterlib.cli.options import Carrier, Prf, PulseFile, RadarFile, SampleRate, Variable
from clutterlib.errors import ClutterError

IPIX_URL = "http://soma.ece.mcmaster.ca/ipix/dartmouth/data"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(simulating.app, name="simulate")
download = typer.Typer(no_args_is_help=True, help="Fetch public recordings.")
app.add_typer(download, name="download")
for commands in (scanning, contact_commands, jobs, submitting, serving):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"clutterlib {__version__}")
        raise typer.Exit


@app.callback()
def clutter(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find small targets in radar sea clutter and on the sonar seabed, at a false-alarm rate you choose."""


@app.command()
def info(
    file: Annotated[list[str], Argument(metavar="FILE", help="Or the folder or files of one WaMoS recording.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    prf: Prf = None,
    carrier: Carrier = None,
    variable: Variable = None,
    radar: RadarFile = None,
    sample_rate: SampleRate = None,
    pulse: PulseFile = None,
) -> None:
    """Show what a recording holds."""
    from clutterlib.readers.opening import open_recording
    from clutterlib.sensors.kinds import header_of

    facts = header_of(
        open_recording(
            file, prf=prf, carrier=carrier, variable=variable, radar=radar, sample_rate=sample_rate, pulse=pulse
        )
    )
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
    from clutterlib.readers import ipix_download as fetching

    failed = False
    for name in fetching.ipix_names(numbers):
        try:
            terminal.say(f"{'Fetched' if fetching.download_ipix(name, out, url) else 'Already have'} {out / name}")
        except ClutterError as error:
            terminal.complain(error)
            failed = True
    raise typer.Exit(ClutterError.exit_status if failed else 0)
