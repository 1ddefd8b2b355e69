"""`clutter serve`."""

from typing import Annotated

import typer
from typer import Option

from clutterlib.cli import terminal
from clutterlib.cli.options import PulseFile, RadarFile
from clutterlib.errors import UsageError
from clutterlib.listening import LOOPBACK
from clutterlib.storage.locations import locate

app = typer.Typer()


@app.command()
def serve(
    models: Annotated[
        list[str] | None, Option("--model", metavar="[NAME=]BUNDLE", help="Host this one too; repeat for more.")
    ] = None,
    host: Annotated[str, Option(help="Any but loopback needs a token.")] = LOOPBACK,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token_file: Annotated[str | None, Option(metavar="FILE", help="Else CLUTTERLIB_TOKEN, if it is set.")] = None,
    archive: Annotated[str | None, Option(metavar="DIR", help="The folder or URI that callers may scan.")] = None,
    results: Annotated[str, Option(metavar="DIR", help="Where those scans are kept.")] = "scans",
    radar: RadarFile = None,
    pulse: PulseFile = None,
    nmea_port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="PORT", help="Send live contacts to chart plotters; 10110 is usual."),
    ] = None,
    nmea_host: Annotated[str, Option(metavar="HOST", help="Whoever reaches it can read the contacts.")] = LOOPBACK,
    replicas: Annotated[int | None, Option(min=1, metavar="N", help="Default: one a core, up to 4.")] = None,
    limits: Annotated[list[str] | None, Option("--limit", metavar="KEY=VALUE", help="Such as queue=64.")] = None,
) -> None:
    """Serve detectors over HTTP, with a page to try them."""
    if nmea_port is None and nmea_host != LOOPBACK:
        raise UsageError(f"--nmea-host {nmea_host}: no NMEA is sent without a port. Add --nmea-port 10110.")
    args = {
        "models": _named(models or []),
        "archive": archive,
        "results": results,
        "radar": radar,
        "pulse": pulse,
        "nmea_port": nmea_port,
        "nmea_host": nmea_host,
        "token_file": token_file,
        "limits": dict(limit.partition("=")[::2] for limit in limits or ()),
    }
    from clutterlib.service.app import run_service

    run_service(args, host=host, port=port, replicas=replicas, on_ready=_say_where)


def _say_where(url: str, for_plotters: str | None) -> None:
    if for_plotters:
        terminal.say(f"NMEA for chart plotters at {for_plotters}, over TCP")
    terminal.say(f"Serving at {url}")


def _named(models: list[str]) -> dict[str, str]:
    """The bundles by name. One with no name takes its folder's, or that of the folder above `bundle`."""
    named: dict[str, str] = {}
    for given in models:
        name, equals, place = given.partition("=")
        if not equals or "/" in name:
            place = given
            folder = locate(given).absolute()
            name = folder.parent.name if folder.name == "bundle" else folder.name
        if named.setdefault(name, place) != place:
            raise UsageError(f"--model {given}: another is named {name}. Give it as NAME=BUNDLE.")
    return named
