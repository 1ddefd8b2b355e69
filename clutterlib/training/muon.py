"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal. A small network learns much faster with it.

torch's own takes no convolution kernels, and works in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable

import torch

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # an odd polynomial that draws every singular value towards 1
ITERATIONS = 5
UPDATE_RMS = 0.2  # about AdamW's, so that a learning rate means the same for both


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """`matrix` with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Each parameter is taken as a matrix with a row for each output. Biases and gains don't decay."""

    def __init__(self, parameters: Iterable[torch.Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for parameter in (own for own in group["params"] if own.grad is not None):
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
            momentum.lerp_(parameter.grad, 1 - MOMENTUM)
            ahead = parameter.grad.lerp(momentum, MOMENTUM).reshape(len(parameter), -1)
            if parameter.ndim > 1:
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
            update = orthogonalised(ahead).reshape(parameter.shape)
            parameter.sub_(update, alpha=group["lr"] * UPDATE_RMS * max(ahead.shape) ** 0.5)
