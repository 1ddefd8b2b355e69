"""Which windows of a recording a scan covers, and the rectangles that they are cut into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from clutterlib.sensors.recording import Polarisation
from clutterlib.sensors.windows import Windows

# The polarisations that are scored together: usually one.
Channel = tuple[Polarisation, ...]


def channel_name(channel: Channel) -> str | None:
    return "+".join(pol for pol in channel if pol) or None


def channel_named(name: str | None) -> Channel:
    return tuple(name.split("+")) if name else (None,)


def polarisations_of(channels: Sequence[Channel]) -> list[Polarisation]:
    return list(dict.fromkeys(pol for channel in channels for pol in channel))


def shared(one: range, other: range) -> range:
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
        return Area(self.channel, shared(self.cells, other.cells), shared(self.windows, other.windows))

    def widened(self, cells: int, windows: int) -> "Area":
        wider = range(self.cells.start - cells, self.cells.stop + cells)
        return Area(self.channel, wider, range(self.windows.start - windows, self.windows.stop + windows))

    def within(self, outer: "Area") -> tuple[slice, slice]:
        """Its place in an array that covers `outer`."""
        cell, window = self.cells.start - outer.cells.start, self.windows.start - outer.windows.start
        return slice(cell, cell + len(self.cells)), slice(window, window + len(self.windows))

    def cut(self, shape: tuple[int, int], over: "Area | None" = None) -> Iterator["Area"]:
        """Pieces of at most `shape`, earliest first; with `over`, only those that it touches."""

        def pieces(whole: range, wanted: range, step: int) -> list[range]:
            first = wanted.start - (wanted.start - whole.start) % step
            return [range(start, min(start + step, whole.stop)) for start in range(first, wanted.stop, step)]

        over = over or self
        spans = pieces(self.windows, over.windows, shape[1])
        for windows, cells in product(spans, pieces(self.cells, over.cells, shape[0])):
            yield Area(self.channel, cells, windows)


@dataclass(frozen=True)
class Extent:
    """All that is scored of one recording: the same cells and windows in each channel."""

    channels: tuple[Channel, ...]
    windows: Windows
    cells: range
    span: range  # of windows
    is_sonar: bool = False
    stretches: tuple[range, ...] = ()  # of pulses, where the recording has gaps between them

    @cached_property
    def recorded(self) -> list[range]:
        """The runs of windows in `span` that touch no gap. No other window is scored, or counted."""
        inside = [shared(self.windows.inside(pulses), self.span) for pulses in self.stretches]
        return [windows for windows in inside if windows] if self.stretches else [self.span]

    @property
    def size(self) -> int:
        return len(self.channels) * len(self.cells) * sum(map(len, self.recorded))

    def sessions(self, pause_windows: float) -> list[range]:
        """`recorded`, joined across gaps that are shorter than `pause_windows`."""
        joined = self.recorded[:1]
        for windows in self.recorded[1:]:
            is_near = windows.start - joined[-1].stop < pause_windows
            joined.append(range(joined.pop().start, windows.stop) if is_near else windows)
        return joined

    @property
    def pulses(self) -> slice:
        return self.windows.pulses_of(self.span.start, self.span.stop)

    @property
    def slab_shape(self) -> tuple[int, int]:
        """What is read at once. Most files store pulse after pulse, so a slab of many cells is wide and brief."""
        if self.is_sonar:
            return min(len(self.cells), 4096), max(4096 // len(self.cells), 1)
        windows = min(max(2**15 // len(self.cells), 64), 256, max(2**16 // self.windows.hop, 4))
        pulses = self.windows.pulses_of(0, windows).stop
        return min(max(2**23 // pulses, 16), 512), windows

    def whole(self, channel: Channel) -> Area:
        return Area(channel, self.cells, self.span)

    def cut(self, shape: tuple[int, int], over: Area | None = None) -> Iterator[Area]:
        """What was recorded, in pieces of at most `shape`; with `over`, only those that it touches."""
        for channel, windows in product([over.channel] if over else self.channels, self.recorded):
            stretch = Area(channel, self.cells, windows)
            if (wanted := stretch & (over or stretch)).size:
                yield from stretch.cut(shape, over=wanted)
