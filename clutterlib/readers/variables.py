"""A named array in a file, and choosing among such arrays by name."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from clutterlib.errors import UsageError


@dataclass(frozen=True)
class Variable:
    """An array in a file. It is read only when `take` slices it, so a recording can travel without its samples."""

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


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    """Whether a word of `name` matches. The words of antenna/azimuthDeg are antenna, azimuth and deg."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(pattern.fullmatch, words))


def choose(
    shapes: Mapping[str, tuple[int, ...]], name: str, asked: str | None, what: str, also: Collection[str] = ()
) -> str:
    """The key of the array that `--variable` asks for, or else of the only one in `shapes`.

    A name's last part will do, such as T1 for amplitude_complex_T1. Of several names, parted by commas, the first
    that fits is taken. The arrays in `also` can be asked for by their full names, but are not offered.
    """
    matches = [] if asked else list(shapes)
    for one in (asked, *map(str.strip, asked.split(","))) if asked else ():
        if one in shapes or one in also:
            return one
        if matches := [key for key in shapes if re.search(rf"(?i)(^|[_./]){re.escape(one)}$", key)]:
            break
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{key} ({' × '.join(f'{length:,}' for length in shape)})" for key, shape in shapes.items())
    cause = f"it has no {what} named {asked}, only" if asked and not matches else f"it holds several arrays of {what}:"
    raise UsageError(f"{name}: {cause} {listed}. Choose one with --variable NAME.")


def scalar(variables: dict[str, Variable], word: str) -> float:
    """The one value that variables or attributes of this name give. It is NaN if they give none, or disagree."""
    named = (value for key, value in variables.items() if re.search(rf"(?i)(^|[./@]){word}(_hz)?$", key))
    held = (value for value in named if np.prod(value.shape) == 1 and value.dtype.kind in "iufb")
    values = {float(value.whole().item()) for value in held}
    return values.pop() if len(values) == 1 else np.nan
