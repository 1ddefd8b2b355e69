"""What the user chooses for a scan."""

from dataclasses import dataclass

from clutterlib.errors import UsageError
from clutterlib.recordings.recording import POLARISATIONS

DEFAULT_MODEL = "radar"
DEFAULT_PFA = 1e-3
DEFAULT_INTEGRATE_S = 2.0
PFA_LIMITS = (1e-9, 0.5)
LONGEST_INTEGRATE_S = 60.0


@dataclass(frozen=True)
class Settings:
    pfa: float = DEFAULT_PFA
    integrate: float = DEFAULT_INTEGRATE_S  # seconds
    pols: tuple[str, ...] = ()  # none: all that the file has

    def __post_init__(self) -> None:
        if not PFA_LIMITS[0] <= self.pfa <= PFA_LIMITS[1]:
            raise UsageError(
                f"--pfa {self.pfa:g}: out of range. Give a probability from {PFA_LIMITS[0]:g} to {PFA_LIMITS[1]:g}."
            )
        if not 0 <= self.integrate <= LONGEST_INTEGRATE_S:
            raise UsageError(
                f"--integrate {self.integrate:g}: out of range. Give seconds, from 0 to {LONGEST_INTEGRATE_S:g}."
            )
        object.__setattr__(self, "pols", tuple(pol.upper() for pol in self.pols))
        for pol in set(self.pols) - set(POLARISATIONS):
            raise UsageError(f"--pol {pol}: no such polarisation. Choose from {', '.join(POLARISATIONS)}.")
