"""Small operations on samples and masks, in the forms that torch runs fast on a CPU too."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def any_set(mask: Tensor) -> bool:
    """`mask.any()`, which on a CPU is 20 times as slow as the maximum of its bytes."""
    return bool(mask.view(torch.uint8).amax())


def ones_where(compare: Callable[..., Tensor], values: Tensor, others: Tensor) -> Tensor:
    """A comparison, such as `torch.eq`, as ones and zeros. On a CPU one that gives bools is 4 times as slow."""
    return compare(values, others, out=values.new_empty(values.shape))


def power_of(parts: Tensor) -> Tensor:
    """I² + Q², from (I and Q, ...)."""
    return parts[0].square().add_(parts[1].square())


def as_parts(iq: np.ndarray, like: Tensor) -> Tensor:
    """Complex values as (I and Q, ...), with the type and device of `like`."""
    parts = np.stack([iq.real, iq.imag], dtype=np.float64 if like.dtype == torch.float64 else np.float32)
    return torch.from_numpy(parts).to(like.device)


def as_complex(parts: Tensor) -> np.ndarray:
    """(I and Q, ...) as complex values in the host's memory."""
    return torch.complex(parts[0], parts[1]).cpu().numpy()
