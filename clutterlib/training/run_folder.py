"""What a complete run leaves in its folder: a bundle, every window's score, and what it cost."""

import io
import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib.detectors.bundle import MIN_CLUTTER_SCORES, WEIGHTS, save_bundle
from clutterlib.detectors.interface import State
from clutterlib.errors import UsageError
from clutterlib.scanning.score_grid import ScoreGrid
from clutterlib.sensors.area import channel_name
from clutterlib.sensors.interface import Unscored
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place
from clutterlib.training.checkpoint import CHECKPOINT
from clutterlib.training.job_folder import FORMAT_VERSION, write_json
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part
from clutterlib.training.window_classes import CLUTTER, TARGET

BUNDLE, SCORES, FACTS = RUN_FILES = ("bundle", "scores.parquet", "fit.json")
MOST_CLUTTER_SCORES = 2**20  # in a bundle
SCHEMA = pa.schema(
    {
        "recording": pa.string(),
        "pol": pa.string(),
        "cell": pa.int32(),
        "time_s": pa.float64(),
        "label": pa.string(),  # target, clutter, or null
        "part": pa.string(),  # train, validation, test, or null in a gap
        "power_db": pa.float32(),
        "score": pa.float32(),
    }
)


class ScoreTable:
    """Gathers a run's scores, recording by recording, already compressed."""

    def __init__(self, run: TrainingRun) -> None:
        self.run, self.windows, self.seconds = run, 0, 0.0
        self._file, self._series = io.BytesIO(), list[np.ndarray]()
        self._tested = np.zeros(2, int)
        self._writer = pq.ParquetWriter(self._file, SCHEMA)

    def add(self, item: LabelledRecording, grid: ScoreGrid, seconds: float) -> None:
        (classes, parts), (score, power_db, unscored) = self.run.roles(item), grid.arrays()
        self.windows, self.seconds = self.windows + score.size, self.seconds + seconds
        # A window that only this detector can't score keeps its row, so that all are judged on the same ones.
        channel, cell, window = np.nonzero(np.isin(unscored, (Unscored.NO, Unscored.NO_SCORE)))
        tested = classes[cell, window][parts[cell, window] == Part.TEST]
        self._tested += [np.count_nonzero(tested == kind) for kind in (CLUTTER, TARGET)]
        columns = [
            pa.repeat(item.recording.name, len(cell)),
            _named(channel, [channel_name(pols) for pols in grid.extent.channels]),
            cell,
            grid.extent.windows.starts_s(item.recording.pulses)[window],
            _named(classes[cell, window], ["clutter", "target"]),
            _named(parts[cell, window], [part.name.lower() for part in Part if part != Part.NONE]),
            power_db[channel, cell, window],
            score[channel, cell, window],
        ]
        self._writer.write_table(pa.table(columns, names=SCHEMA.names).cast(SCHEMA))
        held_out = np.where((classes == CLUTTER) & (parts == self.run.calibration_part), score, np.nan)
        for row in held_out.reshape(-1, held_out.shape[-1]):
            if len(scored := np.flatnonzero(np.isfinite(row))):
                self._series.append(row[scored[0] : scored[-1] + 1].copy())

    def check_test_part(self) -> None:
        for kind, word in ((CLUTTER, "clutter"), (TARGET, "target")):
            if self.run.counts[Part.TEST, kind] and not self._tested[kind]:
                raise UsageError(
                    f"split: every {word} window of the test part is dead, saturated, masked or NaN. "
                    "Cut that time from the recordings, or add others."
                )

    def calibration_series(self) -> np.ndarray:
        """The held-out clutter's scores, (series, consecutive windows), with NaN in gaps and after a short one."""
        if sum(np.isfinite(row).sum() for row in self._series) < MIN_CLUTTER_SCORES:
            raise UsageError(
                "split: nearly all the held-out clutter is dead, saturated, masked or NaN. Check the data and labels."
            )
        longest = max(map(len, self._series))
        count = min(max(MOST_CLUTTER_SCORES // longest, 1), len(self._series))
        chosen = np.sort(np.random.default_rng(0).choice(len(self._series), count, replace=False))
        rows = (self._series[index] for index in chosen)
        return np.stack([np.pad(row, (0, longest - len(row)), constant_values=np.nan) for row in rows])

    def as_parquet(self) -> bytes:
        self._writer.close()
        return self._file.getvalue()


def _named(codes: np.ndarray, names: list[str | None]) -> pa.Array:
    """A negative code has no name."""
    return pa.array(names, pa.string()).take(pa.array(codes, mask=codes < 0))


class Scoring(NamedTuple):
    clutter_scores: np.ndarray  # for the bundle
    parquet: bytes | None = None  # every window's or example's score
    windows: int = 0
    seconds: float = 0.0  # that the detector took over them


def _radars(run: TrainingRun) -> list[tuple[float, float]]:
    if run.design.kind != "radar":
        return []
    radars = {(item.recording.prf, item.recording.carrier) for item in run.recordings}
    radars |= {(radar.prf, radar.carrier) for radar in run.radars if run.job.simulation.train_seas}
    return sorted(radars.union(run.start.manifest.radars if run.start else ()))


class RunFolder:
    """`fit.json` is written last, and marks the run as complete."""

    def __init__(self, path: Place, bundle_name: str = BUNDLE) -> None:
        self.path = path
        self.bundle = path / bundle_name
        self.scores = path / SCORES

    @property
    def is_complete(self) -> bool:
        return (self.path / FACTS).exists()

    def facts(self) -> dict[str, Any]:
        return json.loads((self.path / FACTS).read_bytes())

    def commit(self, run: TrainingRun, state: State, scored: Scoring, curve: list[dict[str, Any]]) -> None:
        clutter_scores = scored.clutter_scores
        fields = {"radars": _radars(run), "seed": run.job.seed, "job": run.job.as_trained(), "seen": run.seen}
        save_bundle(self.bundle, run.design, state, clutter_scores, seen_rows=run.seen_rows, **fields)
        if scored.parquet:
            publish(self.scores, scored.parquet)
        parameters, folded = run.design.sizes(state)
        facts = {
            "format_version": FORMAT_VERSION,
            "is_network": run.design.is_network,
            "parameters": parameters,
            "folded_parameters": folded,
            "stored_bytes": (self.bundle / WEIGHTS).stat().st_size - clutter_scores.nbytes,
            "scored_windows": scored.windows,
            "scoring_seconds": scored.seconds,
            "curve": curve,
        }
        write_json(self.path / FACTS, facts)
        (self.path / CHECKPOINT).unlink(missing_ok=True)
