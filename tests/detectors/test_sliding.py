import numpy as np
import pytest
import torch

from clutterlib import UsageError
from clutterlib.detectors.design import state_of
from clutterlib.detectors.networks.sliding import SlidingSize
from clutterlib.sensors.tile import RadarTile
from clutterlib.training.planning import design_of
from tests.helpers import draft_of, noise

SHAPE = (20, 13, 64)


def design(**window):
    changes = {"detector": {"name": "sliding", "width": 4}, "window": window, "simulation.train_seas": 1}
    return design_of(draft_of(changes).job())


def random_network(width=4):
    """With batch norms that have seen data, so that folding them is no identity."""
    torch.manual_seed(0)
    network = SlidingSize(width).build(SHAPE)
    for _ in range(20):
        network(torch.randn(4, *SHAPE) + 1)
    return network.eval()


def tile_of(iq, prf=1000.0):
    return RadarTile(iq.astype(np.complex64)[None], slice(None), prf, 9.39e9)


def test_folding_leaves_one_convolution_a_block_and_changes_neither_head():
    network, pictures = random_network(), torch.randn(3, 20, 30, 64)
    folded = network.folded()
    assert sum(isinstance(module, torch.nn.Conv2d) for module in folded.modules()) == 6
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(tuple(folded(pictures)), tuple(network(pictures)), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("prf", [200, 1000, 1600])
@pytest.mark.parametrize("window", [{}, {"length_s": 0.256}, {"hop_s": 0.064}])
def test_each_head_depends_on_its_own_windows_alone(prf, window):
    detector = design(**window).build(state_of(random_network()), "cpu")
    windows = detector.window.at(prf)
    iq = noise(prf, 2, windows.pulses_of(0, 30).stop)
    score, long = detector.score_heads(tile_of(iq, prf))
    assert np.isnan(long[:, -12:]).all()
    assert np.ptp(long[:, :-12]) > 1e-3
    for first in (0, 7, 17):
        one = detector.score(tile_of(iq[1:, windows.pulses_of(first, first + 1)], prf))
        _, thirteen = detector.score_heads(tile_of(iq[1:, windows.pulses_of(first, first + 13)], prf))
        assert (one.item(), thirteen[0, 0]) == pytest.approx((score[1, first], long[1, first]), abs=1e-5)


@pytest.mark.parametrize("window", [{}, {"hop_s": 0.064}])
def test_training_examples_score_as_the_tile_that_they_were_cut_from(window):
    own = design(**window)
    detector = own.build(state_of(random_network()), "cpu")
    tile = tile_of(noise(0, 2, own.window.at(1000).pulses_of(0, 30).stop))
    wanted = np.zeros((2, 30), bool)
    wanted[0, 14] = wanted[1, 28] = True
    judged, scores = detector.judge(own.describer()(tile, wanted)), detector.score(tile)
    assert judged.shape == (2, 13)
    np.testing.assert_allclose(judged[0], scores[0, 13:26], atol=1e-5)
    np.testing.assert_allclose(judged[1, :4], scores[1, 26:], atol=1e-5)


def test_it_takes_no_other_features():
    with pytest.raises(UsageError, match="sliding takes only `spectrogram`"):
        design_of(draft_of({"detector": "sliding", "features": "cwt"}).job())
