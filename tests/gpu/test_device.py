"""The GPU path. It needs only torch, NumPy and SciPy: `python -m unittest tests.gpu.test_device`.

Each test also runs with the CPU as the device, so that the tests themselves stay sound. Those of a scan also run on a
mock GPU, which finds a tensor on the wrong device.
"""

import copy
import unittest

import numpy as np
import torch
from scipy import stats

from benchmarks.gpu import (
    MODELS,
    NEEDS,
    SLIDING_SHAPE,
    TRAINING,
    contenders_on,
    noise_counts,
    noise_tile,
    recording_of,
    sliding_detector,
    survey_of,
    tiles_on,
)
from clutterlib.detectors.network import NetworkDetector, Transform, judged
from clutterlib.detectors.networks.highlights import HighlightNetSize
from clutterlib.detectors.networks.sliding import SlidingSize
from clutterlib.features.sonar import HighlightsSpec
from clutterlib.sensors.interface import Unscored
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile
from clutterlib.training.gradient_descent import GradientDescent
from tests.gpu.mock_gpu import MockGpu

CPU = torch.device("cpu")


def examples_on(device, features, tile):
    return torch.cat(list(Transform(features, NEEDS.window, device).batches(tile)))


def with_tones(tile):
    """The second half of its cells gets a line."""
    cells, pulses = tile.iq.shape[1:]
    tones = np.outer(np.arange(cells) >= cells // 2, np.exp(0.3j * np.arange(pulses)))
    return RadarTile((tile.iq + tones).astype(np.complex64), slice(None), tile.prf, tile.carrier)


def faulty_counts(cells):
    """The first cell has every fault, and each later one has one. The hum weakens with range."""
    counts = noise_counts(cells, 60).astype(np.float32)
    time_s = np.arange(len(counts)) / 1000
    counts += np.outer(np.cos(2 * np.pi * 50 * time_s), np.linspace(8, 0, cells))[..., None].round()
    sway = 40 * np.sin(time_s)
    counts[100::400] = 0
    counts[250::500] = 250
    counts[1000:1200, [0, 1 % cells]] = np.nan
    counts[2500:2800, [0, 2 % cells]] = 140
    counts[4000:4400:3, [0, 3 % cells]] = 0
    counts[5500:6500, [0, 4 % cells]] = (30 * counts[5500:6500, [4 % cells]] - 29 * 136).clip(1, 255)
    if cells > 5:  # a target that clips
        counts[:, 5] = (counts[:, 5] + 600 * np.c_[np.cos(sway), np.sin(sway)]).round().clip(1, 255)
    return counts


class ScanOnTheCpu(unittest.TestCase):
    device = CPU

    def setUp(self):
        torch.manual_seed(0)

    def read_on_both(self, counts):
        recording = recording_of(counts)
        surveyed = survey_of(recording)
        (own,), (expected,) = (tiles_on(device, recording, surveyed) for device in (self.device, CPU))
        return own, expected

    def test_counts_get_the_cpus_corrections_and_fault_codes(self):
        faults = {Unscored.NOT_FINITE, Unscored.DEAD, Unscored.DROPPED, Unscored.SATURATED}
        for counts, codes in (
            (noise_counts(5, 20), set()),
            (noise_counts(5, 20).astype(">u2"), set()),
            (faulty_counts(10), faults),
            (faulty_counts(1).astype(float), faults),
        ):
            own, expected = self.read_on_both(counts)
            assert isinstance(expected.tile.iq, np.ndarray)
            iq = torch.as_tensor(own.tile.iq)
            assert iq.device.type == self.device.type
            np.testing.assert_allclose(iq.cpu().numpy(), expected.tile.iq, atol=1e-3)
            np.testing.assert_allclose(own.power, expected.power, rtol=1e-4)
            np.testing.assert_array_equal(own.unscored, expected.unscored)
            assert set(own.unscored.ravel()) == codes | {Unscored.NO}
            assert (own.dropped, own.interference) == (expected.dropped, expected.interference)
            assert (own.dropped > 0, own.interference > 10) == (bool(codes), bool(codes))

    def test_counts_get_the_cpus_scores_from_both_heads_of_the_sliding_network(self):
        own, expected = self.read_on_both(faulty_counts(6))
        network = SlidingSize().build(SLIDING_SHAPE)
        pictures = torch.cat(list(sliding_detector(network, CPU).transform.batches(expected.tile)))
        for _ in range(30):  # until its norms have settled
            network.train()(pictures[::4])
        on_cpu = sliding_detector(network, CPU).score_heads(expected.tile)
        np.testing.assert_allclose(sliding_detector(network, self.device).score_heads(own.tile), on_cpu, atol=2e-3)
        assert np.nanstd(on_cpu, axis=(1, 2)).min() > 0.01

    def test_counts_get_the_cpus_scores_from_a_network_on_single_windows(self):
        own, expected = self.read_on_both(noise_counts(2, 8))
        size, features, shape = MODELS["small"]
        network = size.build(shape)
        on_cpu = NetworkDetector(network, features, NEEDS, shape, "cpu").score(expected.tile)
        scores = NetworkDetector(network, features, NEEDS, shape, self.device.type).score(own.tile)
        np.testing.assert_allclose(scores, on_cpu, atol=1e-4)


class ScanOnAMockGpu(ScanOnTheCpu):
    device = torch.device("cuda")

    def setUp(self):
        super().setUp()
        self.enterContext(MockGpu())

    def test_the_mock_refuses_what_a_gpu_would(self):
        there = torch.ones(3, device=self.device)
        for wrong in (lambda: there[1:] + torch.ones(2), lambda: (2 * there).numpy(), lambda: np.abs(there)):
            with self.assertRaisesRegex(RuntimeError, "GPU"):  # noqa: PT027 (these tests need no pytest)
                wrong()
        assert (there + torch.ones(3).to(there.device)).cpu().numpy().tolist() == [2, 2, 2]


class OnTheCpu(unittest.TestCase):
    device = CPU

    def setUp(self):
        torch.manual_seed(0)

    def test_the_transforms_give_the_cpus_pictures(self):
        for _, features, shape in MODELS.values():
            own, expected = (examples_on(device, features, noise_tile(2, 8)) for device in (self.device, CPU))
            assert (own.device.type, own.shape[1:]) == (self.device.type, shape)
            torch.testing.assert_close(own.cpu(), expected, atol=5e-3, rtol=0)

    def test_scores_are_those_of_the_unfolded_network_on_the_cpu_and_in_half_precision_nearly(self):
        size, features, shape = MODELS["small"]
        network, tile = size.build(shape), with_tones(noise_tile(4, 16))
        examples = examples_on(CPU, features, tile)
        for _ in range(30):  # until its norms have settled
            network(examples)
        expected = judged(network.eval(), examples.numpy(), CPU)
        for half, tolerance in ((False, 1e-4), (True, 0.2 * expected.std())):
            scores = NetworkDetector(network, features, NEEDS, shape, self.device.type, half=half).score(tile).ravel()
            np.testing.assert_allclose(scores, expected, atol=tolerance)
            assert len(np.unique(scores)) == len(scores)

    def test_a_sonars_records_get_the_cpus_scores(self):
        records, features = (
            torch.tensor(noise_tile(16, 2).iq[0, :, None, :525]),
            HighlightsSpec().build_for_records(Records(1e5, 1501, (15e3, 50e3))),
        )
        network = HighlightNetSize().build(features(records).shape[1:]).eval()
        own = copy.deepcopy(network).to(self.device)(features(records.to(self.device)))
        torch.testing.assert_close(own.cpu(), network(features(records)), atol=1e-3, rtol=0)

    def test_training_learns_a_line_in_either_precision(self):
        size, features, shape = MODELS["small"]
        examples = examples_on(self.device, features, with_tones(noise_tile(8, 8)))
        labels = (torch.arange(64) >= 32).long()
        for mixed in (False, True):
            descent, losses = GradientDescent(size.build(shape), TRAINING, self.device, mixed_precision=mixed), []
            for _ in range(12):
                losses.append(descent.gradients(examples, labels))
                descent.step(1e-3)
            assert losses[-1] < 0.3 * losses[0]
            assert stats.spearmanr(range(12), losses).statistic < -0.8

    def test_the_benchmark_counts_its_windows(self):
        runs = {name: run for name, run in contenders_on(self.device, cells=1).items() if "paper" not in name}
        assert [run() for run in runs.values()] == [256] * 7 + [16, 256, 16]


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class OnAGpu(ScanOnTheCpu, OnTheCpu):
    device = torch.device("cuda")
