"""Examples and clutter scores from simulated seabeds. Each shard depends on its seed alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clutterlib.detectors.design import Design
from clutterlib.detectors.interface import Detector
from clutterlib.sensors.tile import SonarTile, Tile
from clutterlib.simulate.sonar.pairs import Case, echo_records, log_uniform_shapes, paired_records
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.training.examples.shards import Batch, Calibration, Shards, shard_sizes
from clutterlib.training.jobs.job import Seabed
from clutterlib.training.splits import Part, Split

PAIRS_A_SHARD, PAIRS_AT_ONCE = 2_000, 50
# Where rotations are drawn freely: those that are tested, and how near to them none is trained on.
TEST_ROTATIONS_DEG, UNSEEN_DEG = np.arange(5.0, 90, 10), 0.5
CALIBRATION_RECORDS = 512  # of one seabed
SPLITS_OF_ONE_SET = ("paper", "halves")


@dataclass(frozen=True)
class Seabeds:
    design: Design
    setup: Setup
    seabed: Seabed
    split: Split
    seed: int  # of the split

    def shards(self, part: Part) -> Shards:
        """A training shard mixes the cases by their weights. What is held out has as many of each."""
        seabed, is_split = self.seabed, self.split.name in SPLITS_OF_ONE_SET and part != Part.VALIDATION
        if part == Part.TRAIN or is_split:
            shares = np.array([case.weight for case in seabed.cases]) / sum(case.weight for case in seabed.cases)
            count, source = seabed.train_pairs or 0, Part.TRAIN
        else:
            shares, source = np.ones(len(seabed.cases)), part
            count = seabed.validation_pairs if part == Part.VALIDATION else seabed.test_pairs
        edges = np.cumsum([0, *shard_sizes(count, round(PAIRS_A_SHARD / shares.sum()))])
        ends = np.rint(np.outer(edges, shares)).astype(int)  # (shards + 1, cases)
        makers = [
            partial(self._shard, source, part, ends[index : index + 2], ends[-1]) for index in range(len(ends) - 1)
        ]
        tested = 0.5 if self.split.name == "halves" else self.split.test
        kept = (tested if part == Part.TEST else 1 - tested) if is_split else 1
        return Shards(list(makers), round(2 * ends[-1].sum() * kept))

    def calibrations(self) -> list[Calibration]:
        counts = shard_sizes(self.seabed.calibration_seabeds, 8)
        return [partial(self._clutter_series, index, count) for index, count in enumerate(counts)]

    def _shard(self, source: Part, part: Part, ends: np.ndarray, totals: np.ndarray) -> Batch:
        """Each case's pairs are numbered through all shards; `ends` is (2, cases)."""
        describe, pieces = self.design.describer(), list[Batch]()
        for number, (case, (first, stop)) in enumerate(zip(self.seabed.cases, ends.T.tolist(), strict=True)):
            is_split = self.split.name in SPLITS_OF_ONE_SET and source == Part.TRAIN
            # That set has its own stream, so that a model trained under `angle` has seen none of it.
            rng = np.random.default_rng([self.seabed.seed, source, number, first, *[1] * is_split])
            tcrs = np.arange(case.tcr_db[0], case.tcr_db[1] + 1)
            grid = self._rotations(source)
            group = np.arange(totals[number]) % (len(tcrs) * (1 if grid is None else len(grid)))
            is_kept = self._parts(group, number) == part if is_split else np.ones((2, len(group)), bool)
            for start in range(first, stop, PAIRS_AT_ONCE):
                pairs = slice(start, min(start + PAIRS_AT_ONCE, stop))
                turn, step = np.divmod(group[pairs], len(tcrs))
                rotation = _free_rotations(rng, len(step)) if grid is None else grid[turn]
                records = paired_records(rng, self.setup, case, rotation, tcrs[step], self.seabed.level)
                if (kept := is_kept[:, pairs]).any():
                    label, pair = np.nonzero(kept)
                    example = describe(self._tile(records[kept]), np.ones((len(label), 1), bool))
                    piece = {"example": example.astype(self.design.example_type), "label": label}
                    about = {
                        "case": np.full(len(pair), case.name),
                        "tcr_db": tcrs[step][pair],
                        "rotation_deg": rotation[pair],
                    }
                    pieces.append(piece if part == Part.TRAIN else piece | about)
        if not pieces:
            return {"example": np.empty((0, *self.design.example_shape)), "label": np.empty(0, int)}
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _rotations(self, source: Part) -> np.ndarray | None:
        """Test rotations lie midway between those of training, and validation's a quarter of the way."""
        if not (step := self.seabed.rotation_step_deg):
            return TEST_ROTATIONS_DEG if source == Part.TEST else None
        return np.arange(step * (0, 0.25, 0.5)[source], 90 + 1e-9, step)

    def _parts(self, group: np.ndarray, case: int) -> np.ndarray:
        """The `Part` of each record of the one set that the paper's protocols split, (2, pairs)."""
        rng = np.random.default_rng([self.seed, case])
        if self.split.name == "paper":
            is_test = rng.permutation(2 * len(group)).reshape(2, -1) < round(2 * len(group) * self.split.test)
        else:  # half of each rotation and TCR
            is_test = np.empty((2, len(group)), bool)
            for row in is_test:
                row[np.lexsort((rng.random(len(group)), group))] = np.arange(len(group)) % 2
        return np.where(is_test, Part.TEST, Part.TRAIN)

    def _tile(self, records: np.ndarray) -> Tile:
        return SonarTile.of_records(self.setup.records, self.setup.records.baseband(records))

    def _clutter_series(self, index: int, seabeds: int, detector: Detector) -> np.ndarray:
        """Without rocks: a threshold is for the seabed, and the scores of rocks are reported against it."""
        rng, series = np.random.default_rng([self.seabed.seed, Part.TEST + 1, index]), []
        weights = np.array([case.weight for case in self.seabed.cases])
        for number in rng.choice(len(weights), seabeds, p=weights / weights.sum()):
            case = self.seabed.cases[number]
            (shape,) = log_uniform_shapes(rng, case.k_shape or self.setup.k_shape, 1)
            alone = Case(negatives="clutter", k_shape=(shape, shape), off_centre=case.off_centre)
            rotation, tcr_db = (rng.uniform(low, high, CALIBRATION_RECORDS) for low, high in ((0, 90), case.tcr_db))
            records = paired_records(rng, self.setup, alone, rotation, tcr_db, self.seabed.level)[0]
            series.append(detector.score(self._tile(records))[:, 0])
        return np.stack(series)


def _free_rotations(rng: np.random.Generator, count: int) -> np.ndarray:
    step = TEST_ROTATIONS_DEG[1] - TEST_ROTATIONS_DEG[0]
    return (rng.choice(TEST_ROTATIONS_DEG, count) + rng.uniform(UNSEEN_DEG, step - UNSEEN_DEG, count)) % 90


def with_cylinders(
    setup: Setup, seabed: Seabed, rng: np.random.Generator, tile: Tile, row: int, wanted: np.ndarray
) -> Tile:
    """One cell of a recording, with a simulated cylinder in each of its wanted records."""
    records = tile.iq[0, tile.cells_to_score][row].reshape(len(wanted), -1).copy()
    spans = np.array([case.tcr_db for case in seabed.cases])[rng.integers(len(seabed.cases), size=wanted.sum())]
    echoes = setup.records.baseband(echo_records(rng, setup, len(spans)))
    gain = 10 ** (rng.uniform(*spans.T) / 20) * np.linalg.norm(records[wanted].astype(complex), axis=1)
    records[wanted] += echoes * (gain / np.linalg.norm(echoes, axis=1))[:, None]
    return SonarTile.of_records(setup.records, records[None])
