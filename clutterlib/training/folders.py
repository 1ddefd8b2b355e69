"""The output folder of a job, with its lock and its record of the job, and the folder of each complete run."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clutterlib import __version__
from clutterlib.detectors.bundle import MIN_CLUTTER_SCORES, WEIGHTS, retired_bundles, save_bundle, shipped_names
from clutterlib.detectors.interface import State
from clutterlib.errors import UsageError
from clutterlib.scanning.score import ScoreGrid
from clutterlib.sensors.area import channel_name
from clutterlib.sensors.interface import Unscored
from clutterlib.storage.locations import Place, publish
from clutterlib.storage.lock import own_manifest, sole_writer
from clutterlib.storage.yaml_files import flattened
from clutterlib.training.checkpoint import CHECKPOINT
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.labelled_data import LabelledRecording, kind_of_data
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import CLUTTER, TARGET, Part

FORMAT = "clutterlib run"
FORMAT_VERSION = 1
MANIFEST = "run.json"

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


def write_json(path: Place, value: Any) -> None:
    publish(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


@contextmanager
def claim(
    out: Place, command: str, recipe: dict[str, Any], *, writes: Sequence[str], mixes: bool = False
) -> Iterator[str]:
    """Locks `out` for this process, and records the job in it.

    Args:
        out: The output folder. It is refused if it holds files of `writes` that this command did not write.
        command: `train`, `tune` or `evaluate`.
        recipe: All that decides the job's results.
        writes: The names that the command writes under `out`.
        mixes: Whether the command can safely reuse a folder that holds another job. If not, such a folder is refused.

    Yields:
        How the folder's earlier job differs from this one, or an empty string.
    """
    _earlier(out, command, writes)  # before anything is made in it
    with sole_writer(out):
        earlier = _earlier(out, command, writes)
        difference = _difference(earlier["recipe"], json.loads(json.dumps(recipe))) if earlier else ""
        if difference and not mixes and any((out / name).exists() for name in writes):
            raise UsageError(
                f"{out}: it holds another job, in which {difference}. Give another --out, or that job to resume it."
            )
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "product_version": __version__}
        write_json(out / MANIFEST, header | {"command": command, "recipe": recipe})
        yield difference


def as_begun_in(out: Place, draft: Draft) -> Draft:
    """The job of a training or a search, with the shipped model that `out` was begun with.

    A release may have replaced that model since. The folder's recipe has the hash of each model that it starts from.
    """
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, ()) or {"recipe": {}}
    if "sonar" in manifest["recipe"] and _is_on_object_by_default(draft):  # 0.1.0 took any pings that held its band
        draft = draft.changed({"object": None, "sonar": {}, "model": manifest["recipe"].get("model") and "sonar"})
    begun_with = [value for key, value in flattened(manifest["recipe"]) if key.rpartition(".")[2] == "model"]
    if any(begun_with) and (model := draft.fields.get("model")) in shipped_names():
        for retired in retired_bundles(model):
            if retired.sha256 in begun_with:
                return with_retired_model(draft, retired.sha256)
    return draft


def _is_on_object_by_default(draft: Draft) -> bool:
    inputs = draft.inputs()
    return draft.fields.get("object") == {} and not inputs.data.empty and kind_of_data(inputs) == "object"


def with_retired_model(draft: Draft, sha256: str) -> Draft:
    return draft if draft.fields.get("retired_model") else draft.changed({"retired_model": sha256})


def _earlier(out: Place, command: str, writes: Sequence[str]) -> dict[str, Any] | None:
    manifest = own_manifest(out, MANIFEST, FORMAT, FORMAT_VERSION, writes)
    if manifest and manifest["command"] != command:
        raise UsageError(f"{out}: it holds the results of `clutter {manifest['command']}`. Give another --out.")
    return manifest


def _difference(earlier: dict[str, Any], now: dict[str, Any]) -> str:
    old, new = (dict(flattened(recipe)) for recipe in (earlier, now))
    for key in old | new:
        if old.get(key) != new.get(key):
            if key.startswith("data"):
                return f"the recordings or their labels differ ({key})"
            return f"{key} is {json.dumps(old.get(key))} and not {json.dumps(new.get(key))}"
    return ""


class Scoring(NamedTuple):
    """The scores that a fitted detector gave."""

    clutter_scores: np.ndarray  # of held-out clutter, (series, consecutive windows); they set the bundle's threshold
    parquet: bytes | None = None  # the contents of `scores.parquet`
    windows: int = 0  # how many were scored,
    seconds: float = 0.0  # and how long the detector took over them
    long_clutter_scores: np.ndarray | None = None  # a long head's, beside `clutter_scores`


class ScoreTable:
    """Collects the scores of a run's recordings, one recording at a time, and keeps them compressed."""

    def __init__(self, run: TrainingRun) -> None:
        self.run = run
        self.windows = 0
        self.seconds = 0.0
        self._clutter_series: list[np.ndarray] = []  # each (heads, windows)
        self._tested_classes: set[int] = set()
        self._file = io.BytesIO()
        self._writer = pq.ParquetWriter(self._file, SCHEMA)

    def add(self, item: LabelledRecording, grid: ScoreGrid, seconds: float) -> None:
        classes, parts = self.run.classes_and_parts(item)
        score, power_db, unscored, long_score = grid.arrays()
        self.windows += score.size
        self.seconds += seconds
        # A window that only this detector can't score keeps its row, so that all are judged on the same windows.
        channel, cell, window = np.nonzero(np.isin(unscored, (Unscored.NO, Unscored.NO_SCORE)))
        self._tested_classes.update(np.unique(classes[cell, window][parts[cell, window] == Part.TEST]))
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
        for heads in np.stack([held_out, long_score], axis=-2).reshape(-1, 2, held_out.shape[-1]):
            if len(scored := np.flatnonzero(np.isfinite(heads[0]))):
                self._clutter_series.append(heads[:, scored[0] : scored[-1] + 1].copy())

    def finish(self, calibration: Scoring | None = None) -> Scoring:
        """Refuses a run whose held-out windows are nearly all unsound.

        The clutter scores are those of `calibration`, or else of the held-out clutter.
        """
        for kind, word in ((CLUTTER, "clutter"), (TARGET, "target")):
            if self.run.counts[Part.TEST, kind] and kind not in self._tested_classes:
                raise UsageError(
                    f"split: every {word} window of the test part is dead, saturated, masked or NaN. "
                    "Cut that time from the recordings, or add others."
                )
        self._writer.close()
        scoring = calibration or self._held_out_clutter()
        return scoring._replace(parquet=self._file.getvalue(), windows=self.windows, seconds=self.seconds)

    def _held_out_clutter(self) -> Scoring:
        """A short series is padded with NaN."""
        series = self._clutter_series
        if sum(np.isfinite(heads[0]).sum() for heads in series) < MIN_CLUTTER_SCORES:
            raise UsageError(
                "split: nearly all the held-out clutter is dead, saturated, masked or NaN. Check the data and labels."
            )
        longest = max(heads.shape[1] for heads in series)
        count = min(max(MOST_CLUTTER_SCORES // longest, 1), len(series))
        chosen = np.sort(np.random.default_rng(0).choice(len(series), count, replace=False))
        padded = np.full((2, count, longest), np.nan, np.float32)
        for row, index in enumerate(chosen):
            padded[:, row, : series[index].shape[1]] = series[index]
        return Scoring(padded[0], long_clutter_scores=padded[1])


def _named(codes: np.ndarray, names: list[str | None]) -> pa.Array:
    """The name of each code; null for a negative one."""
    return pa.array(names, pa.string()).take(pa.array(codes, mask=codes < 0))


class RunFolder:
    """The paths of one run. `fit.json` is written last, and marks the run as complete."""

    def __init__(self, path: Place, bundle_name: str = BUNDLE) -> None:
        self.path = path
        self.bundle = path / bundle_name
        self.scores = path / SCORES

    @property
    def is_complete(self) -> bool:
        return (self.path / FACTS).exists()

    def facts(self) -> dict[str, Any]:
        """The contents of `fit.json`: the detector's size and speed, and its learning curve."""
        return json.loads((self.path / FACTS).read_bytes())

    def commit(self, run: TrainingRun, state: State, scored: Scoring, curve: list[dict[str, Any]]) -> None:
        """Writes the run's files, and removes its checkpoint."""
        fields = {"radars": [], "seed": run.job.seed, "job": run.job.as_trained(), "seen": run.seen}
        fields |= run.source.manifest_fields(run.start)
        save_bundle(self.bundle, run.design, state, scored.clutter_scores, scored.long_clutter_scores, **fields)
        clutter_bytes = scored.clutter_scores.nbytes * (2 if run.design.has_long_head else 1)
        if scored.parquet:
            publish(self.scores, scored.parquet)
        parameters, folded = run.design.sizes(state)
        facts = {
            "format_version": FORMAT_VERSION,
            "is_network": run.design.is_network,
            "parameters": parameters,
            "folded_parameters": folded,
            "stored_bytes": (self.bundle / WEIGHTS).stat().st_size - clutter_bytes,
            "scored_windows": scored.windows,
            "scoring_seconds": scored.seconds,
            "curve": curve,
        }
        write_json(self.path / FACTS, facts)
        (self.path / CHECKPOINT).unlink(missing_ok=True)
