"""A sonar's source of examples: simulated records in pairs, one with a cylinder and one with a rock or bare seabed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector
from clutterlib.errors import UsageError
from clutterlib.sensors.tile import SonarTile, Tile, WindowSpec
from clutterlib.simulate.sonar.echoes import echo_records, log_uniform_shapes, paired_records
from clutterlib.simulate.sonar.setup import Case, Setup
from clutterlib.training.examples.sources import Batch, Calibration, Shards, Simulator, shape_on_noise, shard_sizes
from clutterlib.training.jobs.job import Job
from clutterlib.training.splits import Part

PAIRS_A_SHARD = 2_000
PAIRS_AT_ONCE = 50
# Where rotations are drawn freely, these are tested, and none is trained on within UNSEEN_DEG of them.
TEST_STEP_DEG = 10
TEST_ROTATIONS_DEG = np.arange(TEST_STEP_DEG / 2, 90, TEST_STEP_DEG)
UNSEEN_DEG = 0.5
CALIBRATION_RECORDS = 512  # of one seabed
CALIBRATION_SEABEDS_A_SHARD = 8
OTHER_SEABED_DB = (-20.0, 3.0)  # of a simulated seabed that is added to a marked record, over that record
SPLITS_OF_ONE_SET = ("paper", "halves")  # they share out one set of records between training and test


class Seabeds(Simulator):
    """Each shard depends only on the job's seeds and on its place among the shards."""

    kind = "sonar"
    usual_detectors = ("sonar", "logistic", {"detector": "boosting", "features": "envelope"})
    baseline = "peak"
    simulates = "seabed"
    count_key = "seabed.train_pairs"
    check_strengths_db: ClassVar = {"cylinders": (-15, -10, -5, 0, 10, 20)}

    def setup(self, part: Part = Part.TRAIN) -> Setup:
        setup = self.job_for(part).sonar
        assert setup is not None
        return setup

    def shards(self, design: Design, part: Part) -> Shards:
        """A training shard mixes the cases by their weights. A held-out part has as many pairs of each."""
        job = self.job_for(part)
        seabed = job.seabed
        is_split = job.split.name in SPLITS_OF_ONE_SET and part != Part.VALIDATION
        pool = Part.TRAIN if is_split else part  # the part whose records are drawn
        weights = np.array([case.weight for case in seabed.cases])
        shares = weights / weights.sum() if pool == Part.TRAIN else np.ones(len(weights))
        count = (seabed.train_pairs or 0, seabed.validation_pairs, seabed.test_pairs)[pool]
        edges = np.cumsum([0, *shard_sizes(count, round(PAIRS_A_SHARD / shares.sum()))])
        ends = np.rint(np.outer(edges, shares)).astype(int)  # (shards + 1, cases)
        make = partial(self._shard, design, pool, part, ends[-1])
        tested = 0.5 if job.split.name == "halves" else job.split.test
        kept = (tested if part == Part.TEST else 1 - tested) if is_split else 1
        windows = round(2 * ends[-1].sum() * kept)
        return Shards([partial(make, ends[index : index + 2]) for index in range(len(ends) - 1)], windows)

    def _shard(self, design: Design, pool: Part, part: Part, totals: np.ndarray, ends: np.ndarray) -> Batch:
        """Each case's pairs are numbered through all shards. `ends`, (2, cases), says which belong to this one."""
        describe = design.describer()
        pieces = [
            {
                "example": describe(self._tile(part, records), np.ones((len(records), 1), bool)).astype(
                    design.example_type
                )
            }
            | ({"label": columns["label"]} if part == Part.TRAIN else columns)
            for number, total in enumerate(totals)
            for records, columns in self._records(pool, part, number, total, range(*ends[:, number]))
        ]
        if not pieces:
            return {"example": np.empty((0, *design.example_shape)), "label": np.empty(0, int)}
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _records(
        self, pool: Part, part: Part, number: int, total: int, pairs: range
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """The records of `part` among these pairs of the case `number`, a few at a time, with what describes them."""
        job = self.job_for(part)
        case = job.seabed.cases[number]
        is_split = job.split.name in SPLITS_OF_ONE_SET and pool == Part.TRAIN
        # The set that is split has its own random stream, so that a model trained under `angle` has seen none of it.
        rng = np.random.default_rng([job.seabed.seed, pool, number, pairs.start, *[1] * is_split])
        tcrs = np.arange(case.tcr_db[0], case.tcr_db[1] + 1)
        grid = _rotation_grid(job.seabed.rotation_step_deg, pool)
        group = np.arange(total) % (len(tcrs) * (1 if grid is None else len(grid)))  # of each pair's rotation and TCR
        is_kept = self._is_test(job, group, number) == (part == Part.TEST) if is_split else np.ones((2, total), bool)
        for start in pairs[::PAIRS_AT_ONCE]:
            drawn = slice(start, min(start + PAIRS_AT_ONCE, pairs.stop))
            turn, step = np.divmod(group[drawn], len(tcrs))
            rotation = _free_rotations(rng, len(step)) if grid is None else grid[turn]
            records = paired_records(rng, self.setup(part), case, rotation, tcrs[step], job.seabed.level)
            label, pair = np.nonzero(is_kept[:, drawn])
            about = {"case": np.full(len(pair), case.name), "tcr_db": tcrs[step][pair], "rotation_deg": rotation[pair]}
            if len(pair):
                yield records[label, pair], {"label": label} | about

    def _is_test(self, job: Job, group: np.ndarray, case: int) -> np.ndarray:
        """Marks the test records, (2, pairs), of the one set that the paper's protocols split."""
        rng = np.random.default_rng([self.held_out_job.seed, case])
        if job.split.name == "paper":
            return rng.permutation(2 * len(group)).reshape(2, -1) < round(2 * len(group) * job.split.test)
        # Every second record of each rotation and TCR, in a random order.
        return np.array([np.lexsort((rng.random(len(group)), group)).argsort() % 2 == 1 for _ in range(2)])

    def _tile(self, part: Part, waveforms: np.ndarray) -> Tile:
        records = self.setup(part).records
        return SonarTile.of_records(records, records.baseband(waveforms))

    def calibrations(self) -> list[Calibration]:
        sizes = shard_sizes(self.held_out_job.seabed.calibration_seabeds, CALIBRATION_SEABEDS_A_SHARD)
        return [partial(self._clutter_series, index, seabeds) for index, seabeds in enumerate(sizes)]

    def _clutter_series(self, index: int, seabeds: int, detector: Detector) -> np.ndarray:
        """These seabeds have no rocks: the threshold is for the seabed, and rocks are reported against it."""
        seabed = self.held_out_job.seabed
        setup = self.setup(Part.VALIDATION)
        rng = np.random.default_rng([seabed.seed, Part.TEST + 1, index])

        def scores_of(case: Case) -> np.ndarray:
            (shape,) = log_uniform_shapes(rng, case.k_shape or setup.k_shape, 1)
            bare = Case(negatives="clutter", k_shape=(shape, shape), off_centre=case.off_centre)
            rotation, tcr_db = (rng.uniform(low, high, CALIBRATION_RECORDS) for low, high in ((0, 90), case.tcr_db))
            records = paired_records(rng, setup, bare, rotation, tcr_db, seabed.level)[0]
            return detector.score_heads(self._tile(Part.VALIDATION, records))[..., 0]

        weights = np.array([case.weight for case in seabed.cases])
        return np.stack(
            [scores_of(seabed.cases[n]) for n in rng.choice(len(weights), seabeds, p=weights / weights.sum())], axis=1
        )

    def example_shape(self, design: Design) -> tuple[int, ...]:
        return shape_on_noise(design.model_dump_json(), SonarTile, design.records)

    def check_job(self, design: Design, start: Bundle | None, *, trains: bool) -> None:
        super().check_job(design, start, trains=trains)
        if self.is_beside_recordings or not start or not (trained := start.manifest.job).get("seabed"):
            return
        trained_step = trained["seabed"]["rotation_step_deg"]
        step = self.job.seabed.rotation_step_deg
        if (trained_step or TEST_STEP_DEG) != (step or TEST_STEP_DEG):
            raise UsageError(
                f"seabed.rotation_step_deg: it is {step}, and {trained_step} for {start.name}, which may have "
                "been trained on the test angles. Give the same."
            )
        shares_a_set = {self.job.split.name, trained["split"]["name"]} <= set(SPLITS_OF_ONE_SET)
        if shares_a_set and self.job.seabed.seed == trained["seabed"]["seed"]:
            raise UsageError(
                f"seabed.seed: {start.name} was trained on the records that this split tests. Give another."
            )

    def design_fields(self) -> dict[str, Any]:
        return {"records": self.setup().records}

    def recipe_fields(self, *, trains: bool) -> dict[str, Any]:
        return self.job.identity({"sonar", "seabed"} if trains or not self.is_beside_recordings else {"sonar"})

    @staticmethod
    def on_same_data(variant: Job, job: Job) -> Job:
        seabed = job.seabed.model_copy(update={"train_pairs": variant.seabed.train_pairs})
        return variant.model_copy(update={"sonar": job.sonar, "seabed": seabed, "window": job.window})

    def with_targets(
        self, design: Design, part: Part, rng: np.random.Generator, tile: SonarTile, row: int, wanted: np.ndarray
    ) -> Tile:
        cases = self.job_for(part).seabed.cases
        records = tile.iq[0, tile.cells_to_score][row].reshape(len(wanted), -1).copy()
        tcr_spans = np.array([case.tcr_db for case in cases])[rng.integers(len(cases), size=wanted.sum())]
        echoes = tile.records.baseband(echo_records(rng, self.setup(part), len(tcr_spans)))
        gain = 10 ** (rng.uniform(*tcr_spans.T) / 20) * np.linalg.norm(records[wanted].astype(complex), axis=1)
        records[wanted] += echoes * (gain / np.linalg.norm(echoes, axis=1))[:, None]
        return SonarTile.of_records(tile.records, records[None])

    def in_other_clutter(self, rng: np.random.Generator, clips: SonarTile) -> Tile:
        seabeds = self.check_clutter(rng, self.job.window, clips.iq.shape[1], 1).iq
        own, other = (np.linalg.norm(iq.astype(complex), axis=-1, keepdims=True) for iq in (clips.iq, seabeds))
        gain = 10 ** (rng.uniform(*OTHER_SEABED_DB, own.shape) / 20) * own / other
        return replace(clips, iq=(clips.iq + gain * seabeds).astype(np.complex64))

    def under_targets(self, design: Design, rng: np.random.Generator, clips: SonarTile) -> Tile:
        in_one_cell = replace(clips, iq=clips.iq.reshape(1, 1, -1))
        covered = self.with_targets(design, Part.TRAIN, rng, in_one_cell, 0, np.ones(clips.iq.shape[1], bool))
        return replace(clips, iq=covered.iq.reshape(clips.iq.shape))

    def check_clutter(self, rng: np.random.Generator, window: WindowSpec, cells: int, windows: int) -> Tile:
        unused = np.zeros(cells * windows)  # the rotation and TCR of each pair's other record
        seabeds = paired_records(rng, self.setup(), Case(negatives="clutter"), unused, unused, "unit")[0]
        return self._tile(Part.TRAIN, seabeds.reshape(cells, windows, -1))

    def check_echo(self, rng: np.random.Generator, target: str, tile: SonarTile) -> np.ndarray:
        return tile.records.baseband(echo_records(rng, self.setup(), 1))[0]


def _rotation_grid(step_deg: float | None, part: Part) -> np.ndarray | None:
    """None where rotations are drawn freely. A test grid is offset by half a step, and validation's by a quarter."""
    if not step_deg:
        return TEST_ROTATIONS_DEG if part == Part.TEST else None
    return np.arange(step_deg * (0, 0.25, 0.5)[part], 90 + 1e-9, step_deg)


def _free_rotations(rng: np.random.Generator, count: int) -> np.ndarray:
    return (rng.choice(TEST_ROTATIONS_DEG, count) + rng.uniform(UNSEEN_DEG, TEST_STEP_DEG - UNSEEN_DEG, count)) % 90
