"""What the user chooses for a scan."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from clutterlib.errors import UsageError
from clutterlib.sensors.recording import POLARISATIONS
from clutterlib.sensors.site import Site

DEFAULT_MODEL = "radar"
SHIPPED_MODELS = ("radar", "sonar", "echo", "sweeps", "amplitude")
DEFAULT_PFA = 1e-3
DEFAULT_INTEGRATE_S = 2.0  # for a radar
DEFAULT_TIMEOUT_S = 60.0
PFA_LIMITS = (1e-9, 0.5)
LONGEST_INTEGRATE_S = 60.0
KEPT_EXCERPTS = 8

Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Settings:
    pfa: float = DEFAULT_PFA
    integrate: float = DEFAULT_INTEGRATE_S  # seconds
    pols: tuple[str, ...] = ()  # none: all that the file has
    cells: tuple[int | None, int | None] = (None, None)  # the first, and the one after the last
    time_s: tuple[float | None, float | None] = (None, None)
    half: bool = False  # the network runs in 16 bits, where that is faster
    excerpts: int = KEPT_EXCERPTS  # how many of the first events keep their samples, for a picture

    def __post_init__(self) -> None:
        if not PFA_LIMITS[0] <= self.pfa <= PFA_LIMITS[1]:
            raise UsageError(
                f"--pfa {self.pfa:g}: out of range. Give a probability from {PFA_LIMITS[0]:g} to {PFA_LIMITS[1]:g}."
            )
        if not 0 <= self.integrate <= LONGEST_INTEGRATE_S:
            raise UsageError(
                f"--integrate {self.integrate:g}: out of range. Give seconds, from 0 to {LONGEST_INTEGRATE_S:g}."
            )
        # Two letters are a polarisation, and any other name is a sonar's channel.
        lettered = {pol: pol.upper() for pol in self.pols if len(pol) == 2 and pol.isalpha()}
        object.__setattr__(self, "pols", tuple(lettered.get(pol, pol) for pol in self.pols))
        for pol in set(lettered.values()) - set(POLARISATIONS):
            raise UsageError(f"--pol {pol}: no such polarisation. Choose from {', '.join(POLARISATIONS)}.")


def staring_model_for(site: Site | None) -> str:
    return "amplitude" if site and site.samples != "iq" else DEFAULT_MODEL


def parse_span(option: str, text: str | None, number: Callable[[str], Number]) -> tuple[Number | None, Number | None]:
    """`10:20`, `10:` or `:20`, as a slice is written."""
    try:
        start, stop = (number(end) if end.strip() else None for end in (text or ":").split(":"))
        if not 0 <= (start or 0) < (math.inf if stop is None else stop) or stop == math.inf:
            raise ValueError
    except ValueError as error:
        raise UsageError(
            f"{option} {text}: not a range. Give START:STOP, such as 10:20, 10: or :20; STOP is left out."
        ) from error
    return start or None, stop
