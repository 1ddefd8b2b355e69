"""A recording of clutter alone, whose scores set the thresholds of others."""

import io
from dataclasses import replace

import numpy as np

from clutterlib.detection.extent import Area, Channel, Extent, channel_name, channel_named
from clutterlib.detection.grid import ScoreGrid, Scores
from clutterlib.detection.pool import MIN_INDEPENDENT, Pool
from clutterlib.errors import RecordingError, UsageError
from clutterlib.features.windows import Windows

MOST_WINDOWS = 2**21  # of each channel, which are held in memory


def reference_extent(whole: Extent) -> Extent:
    """Its first windows, in every cell."""
    return replace(whole, span=whole.span[: max(MOST_WINDOWS // len(whole.cells), 1)])


class Reference:
    """`series` holds each channel's scores, (cells, windows)."""

    def __init__(self, name: str, windows: Windows, series: dict[Channel, np.ndarray]) -> None:
        self.name, self.windows = name, windows
        self.pools = {channel: Pool(scores, windows.overlap) for channel, scores in series.items()}

    @classmethod
    def of(cls, name: str, grid: ScoreGrid) -> "Reference":
        return cls(name, grid.extent.windows, dict(zip(grid.extent.channels, grid.arrays()[0], strict=True)))

    def to_bytes(self) -> bytes:
        file, windows = io.BytesIO(), self.windows
        names, series = [channel_name(channel) or "" for channel in self.pools], [p.series for p in self.pools.values()]
        np.savez(file, name=self.name, pols=names, scores=series, pulses=[windows.length, windows.hop], prf=windows.prf)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Reference":
        with np.load(io.BytesIO(content)) as held:
            channels = map(channel_named, held["pols"].tolist())
            windows = Windows(*held["pulses"].tolist(), float(held["prf"]))  # type: ignore[call-arg]
            return cls(str(held["name"]), windows, dict(zip(channels, held["scores"], strict=True)))

    def check(self, integrate_s: float) -> None:
        length = self.windows.within(integrate_s)
        if not any(pool.supports(length) for pool in self.pools.values()):
            needed = MIN_INDEPENDENT * self.windows.span_s(length)
            amount = f"{MIN_INDEPENDENT * length} pings" if self.windows.length == 1 else f"{needed:.0f} s"
            raise UsageError(
                f"{self.name}: too short to be a reference. Give {amount} "
                "of clutter or more, over all its cells, or a shorter --integrate."
            )

    def is_of(self, scores: Scores) -> bool:
        """Whether `scores` are these very ones, under whatever name."""
        channel = scores.extent.channels[0]
        mine = (self.pools.get(channel) or next(iter(self.pools.values()))).series
        held = Area(channel, range(mine.shape[0]), range(mine.shape[1]))
        if not (both := held & scores.extent.whole(channel)).size:
            return False
        own, theirs = mine[both.within(held)], scores.read(both).score
        compared = np.isfinite(own) & np.isfinite(theirs)
        return bool(compared.any()) and np.allclose(own[compared], theirs[compared], atol=1e-3)

    def pool_for(self, channel: Channel, recording: str) -> Pool:
        if channel in self.pools:
            return self.pools[channel]
        # An array doesn't name its polarisation.
        if len(self.pools) == 1 and (None,) in (channel, *self.pools):
            return next(iter(self.pools.values()))
        raise RecordingError(
            f"{recording}: the reference {self.name} has no polarisation to match "
            f"{channel_name(channel) or 'its unnamed one'}. Choose one with --pol."
        )
