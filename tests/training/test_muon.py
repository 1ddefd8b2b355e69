import pytest
import torch

from clutterlib.training.muon import Muon


@pytest.mark.parametrize("shape", [(8, 20), (30, 6), (8, 5, 1, 3)])
def test_it_steps_as_torchs_muon_does_on_the_same_matrix(shape):
    torch.manual_seed(0)
    ours = torch.randn(shape, requires_grad=True)
    start = ours.detach().flatten(1).clone()
    theirs = start.clone().requires_grad_()
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], 0.02, 0.1, adjust_lr_fn="match_rms_adamw")
    optimisers[0].param_groups[0]["lr"] = 0.02
    for _ in range(5):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.flatten(1).clone()
        for optimiser in optimisers:
            optimiser.step()
    # Theirs works in bfloat16.
    assert (ours.flatten(1) - theirs).norm() < 0.05 * (theirs - start).norm()
