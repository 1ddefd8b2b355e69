"""An array that a file holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Variable:
    """It is fetched only when it is sliced, so that a recording travels without its samples."""

    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[tuple[Any, ...]], np.ndarray]
    units: str = ""  # as the file states them

    @classmethod
    def of(cls, load: Callable[[], np.ndarray]) -> "Variable":
        array = load()
        return cls(array.shape, array.dtype, lambda index: load()[index])

    def whole(self) -> np.ndarray:
        return np.asarray(self.take((slice(None),) * len(self.shape)))
