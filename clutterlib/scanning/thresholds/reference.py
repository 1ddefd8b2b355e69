"""A recording of clutter, whose scores set the thresholds of others."""

import io
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import AreaScores, ScoreGrid, Scores
from clutterlib.scanning.thresholds.cfar import block_areas
from clutterlib.scanning.thresholds.fixed_structure import RangeByRangePool
from clutterlib.scanning.thresholds.gate_pool import GatePool
from clutterlib.scanning.thresholds.pool import MIN_INDEPENDENT, ModelPool, Pool
from clutterlib.scanning.thresholds.training_cells import TrainingCells, local_power_db
from clutterlib.sensors.area import Area, Channel, channel_name, channel_named
from clutterlib.sensors.interface import ReferenceArrays
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.tile import Windows

MOST_WINDOWS = 2**21  # of each channel, which are held in memory
_SENSOR = "sensor."  # before the name of each of its arrays


def reference_extent(whole: Extent) -> Extent:
    """Its first windows, in every cell."""
    return replace(whole, span=whole.span[: max(MOST_WINDOWS // len(whole.cells), 1)])


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    windows: Windows
    series: dict[Channel, np.ndarray]  # the scores, (cells, windows)
    power_db: dict[Channel, np.ndarray]  # around each cell, (cells,); NaN where it is not known
    long_series: dict[Channel, np.ndarray]  # a long head's scores; NaN without one
    model: ModelPool
    arrays: ReferenceArrays  # what else the sensor keeps of it

    @classmethod
    def of(cls, recording: Recording, grid: ScoreGrid, model: ModelPool) -> "Reference":
        scores, power_db, _, long_scores = grid.arrays()
        series = dict(zip(grid.extent.channels, scores, strict=True))
        cell_power_db = dict(zip(series, map(local_power_db, scores, power_db), strict=True))
        long_series = dict(zip(series, long_scores, strict=True))
        arrays = model.sensor.reference_arrays(recording)
        return cls(grid.name, grid.extent.windows, series, cell_power_db, long_series, model, arrays)

    def to_bytes(self) -> bytes:
        np.savez(
            file := io.BytesIO(),
            name=self.name,
            pols=[channel_name(channel) or "" for channel in self.series],
            scores=list(self.series.values()),
            power_db=list(self.power_db.values()),
            long_scores=list(self.long_series.values()),
            pulses=[self.windows.length, self.windows.hop],
            prf=self.windows.prf,
            **{_SENSOR + key: array for key, array in self.arrays.items()},  # type: ignore[arg-type]
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, model: ModelPool) -> "Reference":
        with np.load(io.BytesIO(content)) as held:
            series = dict(zip(map(channel_named, held["pols"].tolist()), held["scores"], strict=True))
            # Release 0.1.0 kept neither of these.
            power_db = held.get("power_db", np.full(held["scores"].shape[:2], np.nan))
            long_scores = held.get("long_scores", np.full_like(held["scores"], np.nan))
            cell_power_db, long_series = (dict(zip(series, own, strict=True)) for own in (power_db, long_scores))
            windows = Windows(*held["pulses"].tolist(), float(held["prf"]))  # type: ignore[call-arg]
            arrays = {key.removeprefix(_SENSOR): held[key] for key in held if key.startswith(_SENSOR)}
            return cls(str(held["name"]), windows, series, cell_power_db, long_series, model, arrays)

    def beside(self, recording: Recording) -> Recording:
        """The recording as it is scored with this reference."""
        return self.model.sensor.against(recording, self.name, self.arrays)

    @cached_property
    def pools(self) -> dict[Channel, Pool]:
        """Its clutter alone: targets and land are taken out, as they are from a recording's own cells."""
        if self.model.sensor.resolves_echoes:
            return {channel: GatePool.of_reference(scores, self.model) for channel, scores in self.series.items()}
        if self.model.is_measured:
            return {channel: RangeByRangePool(self._clutter(channel), own) for channel, own in self.series.items()}
        overlap = self.windows.overlap
        return {channel: Pool(self._clutter(channel), overlap, long) for channel, long in self.long_series.items()}

    def _clutter(self, channel: Channel) -> np.ndarray:
        scores = self.series[channel]
        power_db = np.broadcast_to(self.power_db[channel][:, None], scores.shape)
        sensor = self.model.sensor
        extent = Extent(sensor, (channel,), self.windows, range(scores.shape[0]), range(scores.shape[1]))
        clutter = scores.copy()
        for area, training_windows in block_areas(extent):
            training = replace(area, windows=training_windows)
            place = training.within(extent.whole(channel))
            if np.isfinite(scores[place]).any():
                given = AreaScores(scores[place], power_db[place], self.long_series[channel][place])
                cells = TrainingCells(given, sensor, self.windows, self.model)
                clutter[area.within(extent.whole(channel))] = cells.clutter[area.within(training)]
        return clutter

    def check(self, integrate_s: float) -> None:
        length = self.windows.within(integrate_s)
        if not any(pool.supports(length) for pool in self.pools.values()):
            amount = self.model.sensor.duration_text(self.windows, length, times=MIN_INDEPENDENT)
            raise UsageError(
                f"{self.name}: too short to be a reference. Give {amount} "
                "of clutter or more, over all its cells and apart from any land or target, or a shorter --integrate."
            )

    def is_of(self, scores: Scores) -> bool:
        """Whether `scores` are these very ones, under whatever name."""
        channel = scores.extent.channels[0]
        mine = self.series.get(channel, next(iter(self.series.values())))
        held = Area(channel, range(mine.shape[0]), range(mine.shape[1]))
        if not (both := held & scores.extent.whole(channel)).size:
            return False
        own = mine[both.within(held)]
        theirs = scores.read(both).score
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
