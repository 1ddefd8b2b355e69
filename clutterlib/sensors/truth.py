"""Where the targets are, for the files in which that is known."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Label:
    """One cell over a stretch of time.

    `ignore` is neither target nor clutter, whatever else is said of it. `spill` is not clutter, but may be target.
    """

    cell: int
    start_s: float
    end_s: float
    label: Literal["target", "clutter", "ignore", "spill"]
    what: str


@dataclass(frozen=True)
class Truth:
    """All that has no label is clutter, unless some label says where the clutter is, or the truth is partial."""

    source: str
    labels: tuple[Label, ...]
    is_partial: bool = False  # a user's marks: what has no label is not known, and neither is what has two


# File name: its number, then the primary cell and the first and last secondary cells, counted from 1.
DARTMOUTH = {
    "19931107_135603_starea": (17, 9, 8, 11),
    "19931107_141630_starea": (18, 9, 8, 11),
    "19931107_145028_starea": (19, 8, 7, 9),
    "19931108_213827_starea": (25, 7, 6, 8),
    "19931108_220902_starea": (26, 7, 6, 8),
    "19931109_191449_starea": (30, 7, 6, 8),
    "19931109_202217_starea": (31, 7, 6, 9),
    "19931110_001635_starea": (40, 7, 5, 8),
    "19931111_163625_starea": (54, 8, 7, 10),
    "19931118_023604_stareC0000": (280, 8, 7, 10),
    "19931118_035737_stareC0000": (283, 10, 8, 12),
    "19931118_162155_stareC0000": (310, 7, 6, 9),
    "19931118_162658_stareC0000": (311, 7, 6, 9),
    "19931118_174259_stareC0000": (320, 7, 6, 9),
}
PAPER_FILES = (17, 26, 30, 31, 40, 54, 280, 310, 311, 320)
# Date and time: the primary cell, counted from 1. No secondary cells are published.
GRIMSBY = {
    "19980204_163113": 24,
    "19980204_202225": 24,
    "19980204_202525": 7,
    "19980205_171437": 7,
    "19980205_180558": 7,
    "19980212_195704": 7,
    "19980223_164055": 31,
    "19980223_173317": 32,
    "19980223_173950": 29,
}


def published_truth(ipix_name: str, cells: int, duration_s: float) -> Truth | None:
    """The target cells of the public IPIX file that was first named `ipix_name`, if it has any."""
    stem = ipix_name.lower().removesuffix(".cdf")
    if entry := {name.lower(): entry for name, entry in DARTMOUTH.items()}.get(stem):
        number, primary, first, last = entry
        source = f"published for IPIX file #{number}"
    elif primary := GRIMSBY.get(stem[: len("YYYYMMDD_hhmmss")], 0):
        first, last = primary - 1, primary + 1
        source = "listed for this Grimsby file but unverified; one secondary cell a side is assumed"
    else:
        return None
    if primary > cells:
        return None
    secondary = [
        Label(cell - 1, 0.0, duration_s, "ignore", "secondary")
        for cell in range(first, min(last, cells) + 1)
        if cell != primary
    ]
    return Truth(source, (Label(primary - 1, 0.0, duration_s, "target", "primary"), *secondary))
