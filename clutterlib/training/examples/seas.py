"""A staring radar's source of examples: simulated seas, with and without targets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector
from clutterlib.errors import UsageError
from clutterlib.sensors.tile import RadarTile, Tile, WindowSpec
from clutterlib.simulate.radar.clips import Mix, as_received, clutter_clip, staying_or_passing, target_clip
from clutterlib.simulate.radar.processes import Radar
from clutterlib.training.examples.sources import (
    Batch,
    Calibration,
    Shards,
    Simulator,
    one_cell,
    shape_on_noise,
    shard_sizes,
)
from clutterlib.training.jobs.job import Job, SimulatedRadar
from clutterlib.training.labelled_data import LabelledRecording
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part
from clutterlib.units import amplitude_of

WINDOWS_A_CLIP = 8  # disjoint ones. A clip is shown once without a target and once with one
SEAS_A_SHARD = 256
SEAS_A_MIXED_SHARD = 32  # beside recordings, whose shards are small too
TARGET_WINDOWS = 4  # disjoint windows that a target lasts for, when it is added to a recording
CALIBRATION_WINDOWS = 512  # consecutive, so that they can be averaged as a scan averages them
CALIBRATION_SEAS_A_SHARD = 32
CALIBRATION_CELLS = 8  # that a sea is cut into, for a detector that compares a cell with its neighbours
# Over marked clutter. A target too faint to show would teach that the false echo may well be a target.
PLAIN_TARGETS: dict[str, Any] = {"floating_scr_db": (-6.0, 8.0), "boat_scr_db": (-10.0, 12.0)}
OTHER_SEA_DB = (-18.0, 26.0)  # of a simulated sea that is added to marked clutter, over that clutter


def _examples_a_clip(design: Design) -> int:
    """As many disjoint examples as are about as long as WINDOWS_A_CLIP windows."""
    example_s = design.window.length_s + (design.example_windows - 1) * design.window.hop_s
    return max(round(WINDOWS_A_CLIP * design.window.length_s / example_s), 1)


def _with_echoes(clips: RadarTile, echo_of: Callable[[Radar], np.ndarray]) -> RadarTile:
    """Adds a new echo to each cell. An echo of unit power becomes as strong as its cell."""
    radar = Radar(clips.iq.shape[-1], 1, clips.prf, clips.carrier)
    level = np.sqrt(np.mean(np.abs(clips.iq).astype(float) ** 2, axis=-1, keepdims=True))
    echoes = np.stack([echo_of(radar) for _ in range(clips.iq.shape[1])])
    return replace(clips, iq=(clips.iq + level * echoes).astype(np.complex64))


class Seas(Simulator):
    """Each sea is one cell of one radar, and depends only on the seed of its shard."""

    kind = "radar"
    usual_detectors = (
        "radar",
        "fine-tuned",
        "ca-cfar",
        "os-cfar",
        "doppler-cfar",
        "anmf",
        "hurst",
        "hull",
        "knn",
        "svm",
    )
    has_independent_examples = False  # the windows of one sea are alike
    simulates = "sea"
    count_key = "simulation.train_seas"
    # Boats reach lower, as most of the Doppler band holds only noise.
    check_strengths_db: ClassVar = {"floats": (-15, -10, -5, 0, 10, 20), "boats": (-30, -20, -10, 0, 10, 20)}

    def __init__(self, job: Job, held_out_job: Job, recordings: Sequence[LabelledRecording]) -> None:
        super().__init__(job, held_out_job, recordings)
        self.recorded = list(dict.fromkeys((item.recording.prf, item.recording.carrier) for item in recordings))
        like_recorded = tuple(SimulatedRadar(prf=prf, carrier=carrier) for prf, carrier in sorted(self.recorded))
        self.radars = job.simulation.radars or like_recorded or (SimulatedRadar(),)
        simulated = {(radar.prf, radar.carrier) for radar in self.radars if job.simulation.train_seas}
        self.trained_on = simulated.union(self.recorded)  # each pulse rate and carrier, in Hz

    def shards(self, design: Design, part: Part) -> Shards:
        job = self.job_for(part)
        count = (job.simulation.train_seas, job.simulation.validation_seas, job.simulation.test_seas)[part]
        sizes = enumerate(shard_sizes(count, SEAS_A_MIXED_SHARD if self.is_beside_recordings else SEAS_A_SHARD))
        make = partial(self.paired_examples, design, job.simulation.mix, is_held_out=part != Part.TRAIN)
        windows = count * 2 * _examples_a_clip(design) * design.example_windows
        return Shards([partial(make, size, (job.seed, part, 1, index)) for index, size in sizes], windows)

    def paired_examples(
        self, design: Design, mix: Mix, seas: int, seed: tuple[int, ...], *, is_held_out: bool = False
    ) -> Batch:
        """Each sea's examples of clutter, then the same ones with a target added.

        In those that are held out, only disjoint windows have labels, as figures take them to be independent.
        """
        rng = np.random.default_rng(seed)
        radars, clips, label = zip(*(self._pair(rng, design, mix) for _ in range(seas)), strict=True)
        describe = design.describer()
        example = np.empty((seas, len(clips[0]), *design.example_shape), design.example_type)
        for radar in set(radars):  # many seas at once cost less than each alone
            own = [index for index in range(seas) if radars[index] == radar]
            iq = np.concatenate([clips[index] for index in own])
            described = describe(
                RadarTile(iq[None], slice(None), radar.prf, radar.carrier), np.ones((len(iq), 1), bool)
            )
            example[own] = described.reshape(len(own), *example.shape[1:])
        labels = np.concatenate(label)
        if is_held_out and design.has_long_head:
            labels[:, np.arange(design.example_windows) % math.ceil(design.window.overlap) > 0] = NEITHER
        return {"example": example.reshape(-1, *design.example_shape), "label": labels}

    def _pair(
        self, rng: np.random.Generator, design: Design, mix: Mix
    ) -> tuple[SimulatedRadar, np.ndarray, np.ndarray]:
        """A radar; one sea's examples as samples, (examples, pulses), without a target and then with; their labels."""
        chosen = self._draw_radar(rng)
        windows = design.window.at(chosen.prf)
        count = _examples_a_clip(design)
        example_pulses = windows.pulses_of(0, design.example_windows).stop
        radar = Radar(count * example_pulses, 1, chosen.prf, chosen.carrier)
        clutter = clutter_clip(rng, radar, mix)
        target, is_there = staying_or_passing(rng, radar, mix, example_pulses)
        clips = np.reshape([as_received(rng, echo, mix) for echo in (clutter, clutter + target)], (2 * count, -1))
        if not design.has_long_head:
            return chosen, clips, np.repeat([CLUTTER, TARGET], count)
        margin = windows.length // 8  # the frames give little weight to a window's first and last pulses
        shows = windows.cut(is_there.reshape(count, -1))[..., margin : windows.length - margin].any(axis=-1)
        return chosen, clips, np.concatenate([np.full(shows.shape, CLUTTER), np.where(shows, TARGET, NEITHER)])

    def calibrations(self) -> list[Calibration]:
        sizes = shard_sizes(self.held_out_job.simulation.calibration_seas, CALIBRATION_SEAS_A_SHARD)
        return [partial(self._clutter_series, index, seas) for index, seas in enumerate(sizes)]

    def _clutter_series(self, index: int, seas: int, detector: Detector) -> np.ndarray:
        rng = np.random.default_rng((self.held_out_job.seed, Part.VALIDATION, 2, index))
        mix = self.held_out_job.simulation.mix
        cells = max(CALIBRATION_CELLS, detector.fewest_cells) if detector.neighbour_cells else 1

        def scores_of(chosen: SimulatedRadar) -> np.ndarray:
            pulses = detector.window.at(chosen.prf).pulses_of(0, CALIBRATION_WINDOWS // cells).stop
            iq = as_received(rng, clutter_clip(rng, Radar(cells * pulses, 1, chosen.prf, chosen.carrier), mix), mix)
            heads = detector.score_heads(RadarTile(iq.reshape(1, cells, -1), slice(None), chosen.prf, chosen.carrier))
            return heads.reshape(len(heads), 1, -1)

        return np.concatenate([scores_of(self._draw_radar(rng)) for _ in range(seas)], axis=1)

    def _draw_radar(self, rng: np.random.Generator) -> SimulatedRadar:
        weights = np.array([radar.weight for radar in self.radars])
        return self.radars[rng.choice(len(weights), p=weights / weights.sum())]

    def example_shape(self, design: Design) -> tuple[int, ...]:
        described = design.model_dump_json()
        shapes = {prf: shape_on_noise(described, RadarTile, prf, carrier) for prf, carrier in sorted(self.trained_on)}
        if len(set(shapes.values())) > 1:
            rates = " and ".join(f"{prf:g}" for prf in shapes)
            raise UsageError(
                f"features: their shape changes with the pulse rate, which is {rates} Hz here. "
                "Use `velocity`, or train on one rate."
            )
        return next(iter(shapes.values()))

    def manifest_fields(self, start: Bundle | None) -> dict[str, Any]:
        return {"radars": sorted(self.trained_on.union(start.manifest.radars if start else ()))}

    @staticmethod
    def keys_of_model(model: Bundle) -> dict[str, Any]:
        return {"window": vars(model.manifest.window)}

    def with_targets(
        self, design: Design, part: Part, rng: np.random.Generator, tile: RadarTile, row: int, wanted: np.ndarray
    ) -> Tile:
        """The cell keeps its neighbours, which get no target."""
        windows = tile.windows(design.window)
        cell = one_cell(tile, row, design.neighbour_cells)
        own = cell.iq[:, cell.cells_to_score.start]  # a view of the copy
        level = np.sqrt(windows.cut(np.abs(own).astype(float) ** 2)[:, wanted].mean(axis=(1, 2)))
        radar = Radar(TARGET_WINDOWS * windows.length, 1, tile.prf, tile.carrier)
        mix = self.job_for(part).simulation.mix
        echo = np.concatenate([target_clip(rng, radar, mix) for _ in range(own.shape[1] // radar.pulses + 2)])
        own += level[:, None].astype(np.float32) * echo[rng.integers(radar.pulses) :][: own.shape[1]]
        return cell

    def augmented(self, tile: Tile, classes: np.ndarray) -> tuple[Tile, np.ndarray]:
        """Conjugated and reversed in time, an echo keeps its Doppler spectrum but makes a new picture."""
        return replace(tile, iq=tile.iq[..., ::-1].conj()), classes[:, ::-1]

    def in_other_clutter(self, rng: np.random.Generator, clips: RadarTile) -> Tile:
        """The sea may be the stronger, as it is in the cells that a false echo spills into."""
        mix = self.job.simulation.mix
        return _with_echoes(
            clips, lambda radar: amplitude_of(rng.uniform(*OTHER_SEA_DB)) * clutter_clip(rng, radar, mix)
        )

    def under_targets(self, design: Design, rng: np.random.Generator, clips: RadarTile) -> Tile:
        mix = replace(self.job.simulation.mix, **PLAIN_TARGETS)
        return _with_echoes(clips, lambda radar: target_clip(rng, radar, mix))

    def check_clutter(self, rng: np.random.Generator, window: WindowSpec, cells: int, windows: int) -> Tile:
        prf, carrier = self.recorded[0]
        radar = Radar(windows * window.at(prf).length, 1, prf, carrier)
        seas = np.stack([clutter_clip(rng, radar, Mix()) for _ in range(cells)])
        return RadarTile(seas[None].astype(np.complex64), slice(None), prf, carrier)

    def check_echo(self, rng: np.random.Generator, target: str, tile: RadarTile) -> np.ndarray:
        radar = Radar(tile.iq.shape[-1], 1, tile.prf, tile.carrier)
        return target_clip(rng, radar, Mix(boat_share=float(target == "boats")))
