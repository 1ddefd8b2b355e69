"""Labelled examples whose features are already measured: a row for each, with a `label` and perhaps a `split`."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.readers.tables import as_text, decimal_mark, find_table, plain_number
from clutterlib.storage.locations import Place

SUFFIXES = (".csv", ".tsv", ".txt")
LARGEST_BYTES = 2**27
NOT_FEATURES = re.compile(r"label|split|(.*_)?id|index|name|unnamed.*|")  # the last is the index that pandas writes
LABELS = dict.fromkeys(("1", "true", "target", "cylinder", "mine", "m"), 1) | dict.fromkeys(
    ("0", "false", "clutter", "rock", "r"), 0
)
PARTS = {"train": False, "training": False, "test": True}
_START_BYTES = 2**18
_FEWEST_JUDGED = 10


@dataclass(frozen=True, eq=False)
class FeatureTable:
    name: str
    columns: tuple[str, ...]
    values: np.ndarray  # float32 (rows, columns)
    labels: np.ndarray  # (rows,): 1 for a target
    is_test: np.ndarray | None  # (rows,), where the table gives a split

    @property
    def sha256(self) -> str:
        """The hash of the values, labels and split, however the file was saved."""
        parts = (self.values, self.labels, self.is_test)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts if part is not None)).hexdigest()

    @cached_property
    def row_hashes(self) -> np.ndarray:
        """A hash of each row's features, by which a model knows a row that it was trained on in any table."""
        return np.frombuffer(b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in self.values), "<u8")


def is_feature_table(path: Place) -> bool:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file, suppress(UsageError):
        found = find_table(as_text(file.read(_START_BYTES)), path.name, {"label"})
        return found is not None and "recording" not in found[0][1]
    return False


def read_feature_table(path: Place) -> FeatureTable:
    if path.stat().st_size > LARGEST_BYTES:
        raise UsageError(f"{path}: larger than the {LARGEST_BYTES >> 20} MB that a table may be. Thin its rows.")
    if not (found := find_table(as_text(path.read_bytes()), path.name, {"label"})):
        raise UsageError(f"{path.name}: it has no header. Save it as CSV, with a column named label.")
    (place, header), rows = found[0], list(found[1])
    for column in (column for column, count in Counter(header).items() if column and count > 1):
        raise UsageError(f"{place}: two columns are named {column}. Keep one.")
    used = [
        index
        for index, column in enumerate(header)
        if not (NOT_FEATURES.fullmatch(column) or _is_remark_or_index([values[index] for _, values in rows]))
    ]
    if not (used and rows):
        raise UsageError(f"{path.name}: it has no {'rows' if used else 'columns of features'}. Add some.")

    def coded(column: str, codes: dict[str, int] | dict[str, bool]) -> np.ndarray:
        words = [(place, re.sub(r"[.,]0*$", "", values[header.index(column)].lower())) for place, values in rows]
        for place, word in (pair for pair in words if pair[1] not in codes):
            raise UsageError(f"{place}: the {column} {word[:40]!r} is unknown. Write one of {', '.join(codes)}.")
        return np.array([codes[word] for _, word in words])

    try:
        mark = decimal_mark(values[index] for _, values in rows for index in used)
    except ValueError as error:
        raise UsageError(f"{path.name}: {error}") from error
    numbers = [[_number(place, header[index], values[index], mark) for index in used] for place, values in rows]
    return FeatureTable(
        path.name,
        tuple(header[index] for index in used),
        np.array(numbers, np.float32),
        coded("label", LABELS),
        coded("split", PARTS) if "split" in header else None,
    )


def _is_remark_or_index(texts: list[str]) -> bool:
    """Whether a column holds remarks, or row numbers, which would give away the labels of a sorted table."""
    if len(texts) < _FEWEST_JUDGED:
        return False
    if not all(re.fullmatch(r"[0-9]{1,18}", text) for text in texts):
        return not any(re.match(r"\W*\d|(?i:true|false|yes|no)$", text) for text in texts)
    numbers = sorted(map(int, texts))
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _number(place: str, column: str, text: str, mark: str) -> float:
    with suppress(ValueError):
        if abs(value := float(plain_number(text, mark))) < 1e38:
            return value
    raise UsageError(
        f"{place}: {column} is {text[:40]!r}, not a finite number. Correct it, or delete the row or column."
    )
