"""Options that several commands take."""

from typing import Annotated

from typer import Option

Prf = Annotated[float | None, Option(metavar="HZ", help="Pulse rate, for a file that doesn't say it.")]
Carrier = Annotated[
    float | None,
    Option(metavar="HZ", help="A radar's carrier (else 9.39e9), or that of complex pings, if a file lacks it."),
]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster; else one is embedded.")]
Variable = Annotated[
    str | None,
    Option(metavar="NAME", help="Which array or sonar channel, in a file that holds several; or A,B to try each."),
]
RadarFile = Annotated[
    str | None, Option("--radar", "--sonar", metavar="SITE.yaml", help="What your files don't say, and masks.")
]
SampleRate = Annotated[float | None, Option(metavar="HZ", help="Of a sonar's pings, for a file that doesn't say it.")]
PulseFile = Annotated[str | None, Option(metavar="FILE", help="The transmitted waveform, if the pings are raw.")]
