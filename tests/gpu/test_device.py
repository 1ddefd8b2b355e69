"""The GPU path. It needs only torch, NumPy and SciPy: `python -m unittest tests.gpu.test_device`.

Each test also runs with the CPU as the device, so that the tests themselves stay sound.
"""

import copy
import unittest

import numpy as np
import torch
from scipy import stats

from benchmarks.gpu import MODELS, NEEDS, TRAINING, contenders_on, noise_tile
from clutterlib.detectors.network import NetworkDetector, Transform, judged
from clutterlib.detectors.networks.highlights import HighlightNetSize
from clutterlib.features.sonar import HighlightsSpec
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile
from clutterlib.training.gradient_descent import GradientDescent

CPU = torch.device("cpu")


def examples_on(device, features, tile):
    return torch.cat(list(Transform(features, NEEDS.window, device).batches(tile)))


def with_tones(tile):
    """The second half of its cells gets a line."""
    cells, pulses = tile.iq.shape[1:]
    tones = np.outer(np.arange(cells) >= cells // 2, np.exp(0.3j * np.arange(pulses)))
    return RadarTile((tile.iq + tones).astype(np.complex64), slice(None), tile.prf, tile.carrier)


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
        size, features, shape = MODELS["shipped"]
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
        size, features, shape = MODELS["shipped"]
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
        runs = {name: run for name, run in contenders_on(self.device, cells=1).items() if "shipped" in name}
        assert [run() for run in runs.values()] == [256, 256, 16, 256, 16]


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class OnAGpu(OnTheCpu):
    device = torch.device("cuda")
