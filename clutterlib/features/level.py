"""What all features share: taking the receiver's gain out, and putting power on a scale that suits a network."""

from collections.abc import Callable

import torch

FLOOR = 1e-5  # of a unit-power window; a picture shows nothing fainter


def unit_power(iq: torch.Tensor) -> torch.Tensor:
    """Complex64 (..., pulses), each window scaled to a mean power of one."""
    parts = torch.view_as_real(iq)
    # In float64, where no float32 input can overflow or vanish when squared.
    norm = torch.linalg.vector_norm(parts, dim=(-2, -1), keepdim=True, dtype=torch.float64)
    rms = (norm / iq.shape[-1] ** 0.5).float().clamp_min(torch.finfo(torch.float32).tiny)
    return torch.view_as_complex(parts / rms)


def power_of(values: torch.Tensor) -> torch.Tensor:
    """The squared magnitude of complex values."""
    squares = torch.view_as_real(values).square()
    return squares[..., 0] + squares[..., 1]


def log_level(power: torch.Tensor) -> torch.Tensor:
    """log10 of the power, plus 1, computed in place. A tenth of unit power gives 0."""
    return power.add_(FLOOR).log10_().add_(1)


class FeatureMap(torch.nn.Module):
    """A function as a module, for features that have no tensors of their own to move to a device."""

    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.forward = function
