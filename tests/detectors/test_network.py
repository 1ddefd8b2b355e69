import numpy as np
import pytest
import torch

from clutterlib.detectors.interface import Tile
from clutterlib.detectors.repvgg import SIZES, RepVgg, RepVggSize
from tests.helpers import noise


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_a0_has_the_published_number_of_parameters():
    network = RepVgg(SIZES["a0"], channels=3)
    # Ding et al. give 8.30 M folded, with a head for 1,000 classes.
    assert (parameters(network.folded()) + 998 * 1281) / 1e6 == pytest.approx(8.30, abs=0.01)
    assert round(parameters(network) / 1e6, 2) == 7.83


@pytest.mark.parametrize("size", [*SIZES.values(), RepVggSize((2, 2, 5), (2, 1, 3), (1, 2, 1))])
def test_folding_keeps_the_scores(size):
    torch.manual_seed(0)
    network = RepVgg(size, channels=2)
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.momentum, norm.eps = 1.0, 1e-2
        torch.nn.init.uniform_(norm.weight, 0.5, 1.5)
        torch.nn.init.normal_(norm.bias, std=0.3)
    pictures = torch.randn(16, 2, 61, 32) + 1
    network(pictures)
    folded = network.folded()
    assert network.training
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(pictures), network.eval()(pictures), atol=1e-4, rtol=0)
    torch.testing.assert_close(folded.folded()(pictures), folded(pictures), atol=0, rtol=0)


def tile(iq, cells=slice(None)):
    return Tile(iq.astype(np.complex64)[None], 1000.0, 9.39e9, cells)


def test_the_shipped_detector_scores_as_its_unfolded_network_does(bundle):
    iq = noise(0, 3, 2048)
    detector = bundle.detector("cpu")
    folded = detector.score(tile(iq))
    assert folded.shape == (3, 13)
    np.testing.assert_allclose(detector.score(tile(iq[:, 256:768], slice(1, 2))), folded[1:2, 2:3], atol=1e-4)
    detector.network = bundle.network
    np.testing.assert_allclose(detector.score(tile(iq)), folded, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_scores_as_the_cpu_does(bundle):
    given = tile(noise(1, 14, 32_768))
    np.testing.assert_allclose(bundle.detector("cuda").score(given), bundle.detector("cpu").score(given), atol=1e-4)
