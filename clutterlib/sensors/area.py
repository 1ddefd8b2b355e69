"""Rectangles of cells × windows, and the channels that they lie in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.recording import Polarisation

# The polarisations that are scored together: usually one.
Channel = tuple[Polarisation, ...]


def channel_name(channel: Channel) -> str | None:
    return "+".join(pol for pol in channel if pol) or None


def channel_named(name: str | None) -> Channel:
    return tuple(name.split("+")) if name else (None,)


def polarisations_of(channels: Sequence[Channel]) -> list[Polarisation]:
    return list(dict.fromkeys(pol for channel in channels for pol in channel))


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


@dataclass(frozen=True)
class Area:
    """Cells × windows of one channel, numbered as in the whole recording."""

    channel: Channel
    cells: range
    windows: range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), len(self.windows)

    @property
    def size(self) -> int:
        return len(self.cells) * len(self.windows)

    def __and__(self, other: "Area") -> "Area":
        return Area(self.channel, overlap(self.cells, other.cells), overlap(self.windows, other.windows))

    def widened(self, cells: int, windows: int) -> "Area":
        wider = range(self.cells.start - cells, self.cells.stop + cells)
        return Area(self.channel, wider, range(self.windows.start - windows, self.windows.stop + windows))

    def within(self, outer: "Area") -> tuple[slice, slice]:
        """Its place in an array that covers `outer`."""
        cell = self.cells.start - outer.cells.start
        window = self.windows.start - outer.windows.start
        return slice(cell, cell + len(self.cells)), slice(window, window + len(self.windows))

    def cut(self, shape: tuple[int, int], over: "Area | None" = None) -> Iterator["Area"]:
        """Pieces of at most `shape`, earliest first; with `over`, only those that it touches."""
        over = over or self
        spans = fixed_blocks(self.windows, shape[1], touching=over.windows)
        for windows, cells in product(spans, fixed_blocks(self.cells, shape[0], touching=over.cells)):
            yield Area(self.channel, cells, windows)
