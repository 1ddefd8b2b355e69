import copy

import numpy as np
import pytest
import torch

from clutterlib.detectors.network import as_input, for_scanning, laid_out
from clutterlib.detectors.networks.repvgg import A0, SMALL, RepVgg, RepVggBlock, RepVggSize
from clutterlib.plugins import DetectorChoice
from clutterlib.sensors.tile import RadarTile
from tests.helpers import noise


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def on_meta(name, shape):
    with torch.device("meta"):
        return DetectorChoice(name=name).create().build(shape)


@pytest.mark.parametrize("channels", [2, 3])
def test_a0_with_two_classes_has_the_papers_size(channels):
    network = on_meta("repvgg-a0", (channels, 61, 128))
    assert (round(parameters(network) / 1e6, 2), round(parameters(network.folded()) / 1e6, 2)) == (7.83, 7.03)


# Ding et al.'s tables cut their millions off after two decimals. The others are torchvision's counts.
@pytest.mark.parametrize(
    ("name", "published", "within"),
    [
        ("repvgg-a0", 8.305e6, 5e3),
        ("repvgg-a1", 12.785e6, 5e3),
        ("repvgg-a2", 25.495e6, 5e3),
        ("repvgg-b0", 14.335e6, 5e3),
        ("repvgg-b1", 51.825e6, 5e3),
        ("repvgg-b2", 80.315e6, 5e3),
        ("repvgg-b3", 110.965e6, 5e3),
        ("resnet18", 11_689_512, 0),
        ("resnet50", 25_557_032, 0),
        ("alexnet", 61_100_840, 0),
    ],
)
def test_a_network_has_its_published_parameters_with_a_head_for_imagenet(name, published, within):
    network = for_scanning(on_meta(name, (3, 224, 224)))
    head = [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]
    assert parameters(network) + 998 * (head.in_features + 1) == pytest.approx(published, abs=within)


def test_the_bilstm_has_four_gates_each_way_and_a_head():
    assert parameters(on_meta("bilstm", (3, 512))) == 2 * 4 * 32 * (3 + 32 + 2) + 2 * (64 + 1)


@pytest.mark.parametrize("size", [SMALL, A0, RepVggSize((2, 2, 5), (2, 1, 3), (1, 2, 1))])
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
    return RadarTile(iq.astype(np.complex64)[None], cells, 1000.0, 9.39e9)


def test_the_shipped_detector_scores_as_its_unfolded_network_does(bundle):
    iq = noise(0, 3, 2048)
    detector = bundle.detector("cpu")
    folded = detector.score(tile(iq))
    assert folded.shape == (3, 13)
    np.testing.assert_allclose(detector.score(tile(iq[:, 256:768], slice(1, 2))), folded[1:2, 2:3], atol=1e-4)
    detector.network = bundle.manifest.network(bundle.state).eval()
    np.testing.assert_allclose(detector.score(tile(iq)), folded, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 128, 128), (4, 32, 32), (1, 61, 32)])
def test_gradients_in_the_fast_layout_equal_those_in_double_precision(shape):
    torch.manual_seed(0)
    block, pictures = RepVggBlock(shape[0], 48, stride=2), torch.randn(16, *shape)
    exact, cpu = copy.deepcopy(block).double(), torch.device("cpu")
    exact(pictures.double()).square().mean().backward()
    laid_out(block, cpu)(as_input(pictures, cpu)).square().mean().backward()
    for fast, slow in zip(block.parameters(), exact.parameters(), strict=True):
        torch.testing.assert_close(fast.grad.double(), slow.grad, atol=1e-5, rtol=1e-2)
