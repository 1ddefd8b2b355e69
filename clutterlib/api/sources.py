"""Where a result's tables come from: memory, a folder, or new thresholds on either."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from clutterlib.api.row_filters import Filter
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import Summary

if TYPE_CHECKING:  # it loads torch, which reading a folder does without
    from clutterlib.scanning.conclude import Scored


class Counts(NamedTuple):
    scanned: int
    failed: int


class ScanSource(ABC):
    """The results of one or more recordings, each known by its name."""

    title: str
    model_name: str
    settings: Settings  # its rate and integration time

    @property
    def original(self) -> "ScanSource":
        """The scan with its first thresholds, which is the cheaper to ask what no threshold changes."""
        return self

    @abstractmethod
    def counts(self) -> Counts:
        """Of recordings. It reads none of their tables."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of the recordings that have results."""

    @abstractmethod
    def rows(self, columns: Sequence[str]) -> list[Summary]:
        """Every recording's row with at least these columns, and those of the recordings that failed."""

    @abstractmethod
    def row(self, name: str) -> Summary:
        """Refuses a name that has no results."""

    @abstractmethod
    def ranges_m(self, name: str) -> np.ndarray | None:
        """Of each scanned cell, if they are known."""

    @abstractmethod
    def pieces(self, table: str, name: str, where: Filter, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A recording's scores, events, excerpts or plots, in one piece or more. Columns that it lacks are left out."""

    @property
    @abstractmethod
    def is_linked(self) -> bool:
        """Whether it holds contacts. If not, those of one recording are linked when they are asked for."""

    @abstractmethod
    def contacts(self, only: str | None) -> pa.Table:
        """At least those of the recording `only`, if one is named."""

    @abstractmethod
    def tracks(self, only: str | None, where: Filter) -> Iterator[pa.Table]:
        """Of the same contacts, in one piece or more."""

    @abstractmethod
    def recording(self, name: str) -> Recording | None:
        """As it was scored, or None if it is gone or has changed."""

    @abstractmethod
    def scored(self, name: str) -> "Scored":
        """What other thresholds need."""
