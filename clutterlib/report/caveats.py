"""Caveats on an archive's results: recordings that failed, have unscored windows or carry a note, counted by cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from clutterlib.report.unscored import fault_counts
from clutterlib.storage.schemas import Summary

FAILED = "failed"
MOSTLY_UNSCORED = "left mostly unscored"
PARTLY_UNSCORED = "left partly unscored"
NOTED = "with a note"
KINDS = (FAILED, MOSTLY_UNSCORED, PARTLY_UNSCORED, NOTED)
_NUMBER = re.compile(r"(?<!\w)[-+]?\d+([,.]\d+)*(e[-+]?\d+)?")


@dataclass(frozen=True)
class Caveat:
    kind: str  # one of KINDS
    cause: str  # in the words of its first recording
    recordings: list[str]


def count_caveats(rows: Iterable[Summary]) -> list[Caveat]:
    """The caveats by kind, the commonest first. Causes that differ only in their numbers count as one."""
    groups = defaultdict[tuple[str, str], dict[str, str]](dict)
    for row in rows:
        for kind, cause in _caveats_of(row):
            groups[kind, _NUMBER.sub("", cause)][row["recording"]] = cause
    caveats = [Caveat(kind, next(iter(causes.values())), list(causes)) for (kind, _), causes in groups.items()]
    return sorted(caveats, key=lambda caveat: (KINDS.index(caveat.kind), -len(caveat.recordings), caveat.cause))


def _caveats_of(row: Summary) -> Iterator[tuple[str, str]]:
    if row["error"]:
        without_remedy = row["error"].removeprefix(f"{row['recording']}: ").partition(". ")[0]
        # A message may quote its file's path, which would make each file a cause of its own.
        yield FAILED, without_remedy.replace(f" ({row['path']})", "").removesuffix(".")
    faults = fault_counts(row)
    for reason in faults:
        yield MOSTLY_UNSCORED if sum(faults.values()) > row["windows"] else PARTLY_UNSCORED, reason
    for note in row["notes"] or ():
        yield NOTED, note.removesuffix(".")
