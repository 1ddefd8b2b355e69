"""The scan's stages as pieces for a user's own Ray Data pipeline: a dataset of slabs, and a class that scores them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from operator import methodcaller

import numpy as np
import pyarrow as pa
import ray.data

from clutterlib.detectors.bundle import Manifest, load_scanner
from clutterlib.errors import UsageError
from clutterlib.pipelines.gpus import own_device
from clutterlib.pipelines.scan.rows import roots_of, slab_in, slab_row, source_in, source_row
from clutterlib.pipelines.scan.scan_sandbox import in_sandbox
from clutterlib.readers.finding import find_sources
from clutterlib.readers.opening import hints_from
from clutterlib.readers.sandbox import packed
from clutterlib.readers.watched_reading import open_watched
from clutterlib.scanning.plan import plan, windows_of
from clutterlib.scanning.request import patience_s
from clutterlib.scanning.score import TileScores, read_tiles, score_tile
from clutterlib.scanning.settings import DEFAULT_MODEL, DEFAULT_TIMEOUT_S, Settings
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.kinds import sensor_for, sensor_of
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.surveying import survey_block
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place, locate
from clutterlib.storage.schemas import SCORES, Row

FilePath = str | os.PathLike[str]


def read_slabs(
    paths: FilePath | Sequence[FilePath],
    *,
    model: FilePath = DEFAULT_MODEL,
    pol: str | Sequence[str] | None = None,
    prf: float | None = None,
    carrier: float | None = None,
    variable: str | None = None,
    radar: FilePath | None = None,
    sample_rate: float | None = None,
    pulse: FilePath | None = None,
) -> ray.data.Dataset:
    """Cuts recordings into slabs of cells × time, with the receiver's faults taken out.

    Args:
        paths: Files, folders, globs or URIs, as `clutter scan` takes them.
        model: The model whose windows the slabs are cut for.
        pol: The polarisations to read; by default, all.
        prf, carrier, variable, radar, sample_rate, pulse: What the files don't say, as for `clutterlib.open`.

    Returns:
        A lazy dataset with a row for each slab; docs/ray-data.md lists the columns. A bad file fails the dataset.

    Example:
        >>> slabs = clutterlib.read_slabs("recordings", prf=1000)
        >>> slabs.take(1)[0]["iq"].shape  # (polarisations, cells, pulses, I and Q)
    """
    manifest = load_scanner(model).manifest
    hints = hints_from(prf, carrier, variable, radar, sample_rate, pulse)
    hints = replace(hints, model_kind=manifest.kind, records=manifest.records)
    sources = find_sources(map(locate, [paths] if isinstance(paths, str | os.PathLike) else paths), hints)
    settings = Settings(pols=(pol,) if isinstance(pol, str) else tuple(pol or ()))
    make_reader = packed(partial(SlabReader, manifest, hints, settings, roots_of(sources)))

    # They are defined here so that a worker needn't import this module, and torch with it.
    def plan(row: Row) -> list[Row]:
        return in_sandbox(make_reader, methodcaller("plan", row), row)

    def survey_and_read(row: Row) -> list[Row]:
        return in_sandbox(make_reader, methodcaller("survey_and_read", row), row)

    rows = [source_row(source) | {"patience_s": patience_s(DEFAULT_TIMEOUT_S, source.size)} for source in sources]
    files = ray.data.from_items(rows)
    return files.flat_map(plan).repartition(target_num_rows_per_block=1).flat_map(survey_and_read)


class Scorer:
    """Scores the slabs of `read_slabs`, as a class for `map_batches`. It uses a GPU if Ray gives it one.

    Args:
        model: The model that the slabs were cut for, or another with the same windows.
        half: Run the network in 16 bits, on a device where that is faster.

    Returns:
        For each batch, a row for each window: `recording`, `pol`, `cell`, `time_s`, `power_db` and `score`. If a window
        is unsound, its `score` is null and `unscored` gives the reason.

    Example:
        >>> scores = slabs.map_batches(clutterlib.Scorer, fn_constructor_args=["radar"], batch_size=1)
    """

    def __init__(self, model: FilePath = DEFAULT_MODEL, *, half: bool = False) -> None:
        bundle = load_scanner(model)
        self.manifest = bundle.manifest
        self.detector = bundle.detector(own_device(), half=half)

    def __call__(self, batch: dict[str, np.ndarray]) -> pa.Table:
        slabs = (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
        return pa.concat_tables(map(self._score, slabs))

    def _score(self, slab: Row) -> pa.Table:
        if slab["cut_for"] != _layout(self.manifest):
            raise UsageError("Scorer: these slabs were cut for other windows. Give read_slabs the same model.")
        name = str(slab["recording"])
        samples = np.asarray(slab["iq"])
        if np.iscomplexobj(samples) or samples.shape != tuple(slab["iq_shape"]):
            raise UsageError(
                f"{name}: a slab's iq is now {samples.dtype} {samples.shape}. "
                f"Scorer needs it real, and in the shape that it was read in, {tuple(map(int, slab['iq_shape']))}."
            )
        iq = np.array(samples, np.float32, order="C").view(np.complex64)[..., 0]
        own = slice(slab["cells_before"], slab["cells_before"] + slab["cells"])
        sensor = sensor_for(self.manifest.kind, self.manifest.records)
        tile = sensor.make_tile(iq, own, float(slab["prf_hz"]), float(slab["carrier_hz"]), self.manifest.records)
        no_scores = slab["power_db"] * np.nan
        known = TileScores(no_scores, slab["power_db"], slab["unscored"], no_scores)
        scored = score_tile(name, self.detector, tile, known)
        codes = scored.unscored.ravel()
        row, column = np.indices(scored.score.shape).reshape(2, -1)
        columns = {
            "recording": pa.repeat(name, len(row)),
            "pol": pa.repeat(pa.scalar(str(slab["pol"]) or None, pa.string()), len(row)),
            "cell": slab["first_cell"] + row,
            "time_s": slab["time_s"][column],
            "power_db": scored.power_db.ravel(),
            "score": pa.array(scored.score.ravel(), mask=codes != Unscored.NO),
        }
        reasons = pa.array([code.reason or None for code in Unscored]).take(codes)
        return pa.table(columns, pa.schema(map(SCORES.field, columns))).append_column("unscored", reasons)


class SlabReader:
    """The sandbox's side of `read_slabs`. A slab is surveyed where it is read, so that none waits for another."""

    def __init__(self, manifest: Manifest, hints: Hints, settings: Settings, roots: dict[str, Place]) -> None:
        self.manifest = manifest
        self.settings = settings
        self.roots = roots
        self.open = lru_cache(maxsize=1)(lambda source: open_watched(source, hints)[0])
        self.block = lru_cache(maxsize=16)(lambda source, *block: survey_block(self.open(source), *block))

    def plan(self, row: Row) -> list[Row]:
        extent = plan(self.open(source_in(row, self.roots)), self.manifest, self.settings)
        return [row | slab_row(slab) for slab in extent.slabs()]

    def survey_and_read(self, row: Row) -> list[Row]:
        source = source_in(row, self.roots)
        recording = self.open(source)
        slab = slab_in(row)
        windows = windows_of(recording, self.manifest)
        spans = sensor_of(recording).survey_spans(recording, windows.pulses_of(slab.windows.start, slab.windows.stop))
        survey = Survey(blocks=[self.block(source, pol, *span) for pol, span in product(slab.channel, spans)])
        return [
            {
                "recording": recording.name,
                **slab_row(area),
                "time_s": np.array(area.windows) * windows.hop / windows.prf,
                "prf_hz": recording.prf,
                "carrier_hz": recording.carrier,
                "iq": np.stack([tile.iq.real, tile.iq.imag], axis=-1),
                "iq_shape": np.array([*tile.iq.shape, 2]),
                "cells_before": tile.cells_to_score.start,
                "power_db": known.power_db,
                "unscored": known.unscored,
                "cut_for": _layout(self.manifest),
            }
            for area, tile, known in read_tiles(recording, self.manifest, survey, slab)
        ]


def _layout(manifest: Manifest) -> str:
    """All that a model's slabs depend on."""
    return repr((manifest.kind, manifest.window, manifest.records, manifest.polarisations, manifest.neighbour_cells))
