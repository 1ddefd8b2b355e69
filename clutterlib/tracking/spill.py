"""Regrouping more rows than memory holds, by way of temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


class Spill:
    """Rows of one structured type, kept on disk under whole-number keys. A key's rows stay in the order given."""

    def __init__(self, folder: Path, row_type: np.dtype) -> None:
        self.folder = folder
        self.row_type = row_type
        self.keys: set[int] = set()

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """`keys` and `rows` are both (rows,)."""
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        for key, own in zip(distinct.tolist(), np.split(rows[order], starts)[1:], strict=True):
            with (self.folder / str(key)).open("ab") as file:
                file.write(own.tobytes())
            self.keys.add(key)

    def read(self, key: int) -> np.ndarray:
        content = (self.folder / str(key)).read_bytes() if key in self.keys else b""
        return np.frombuffer(content, self.row_type)


@contextmanager
def spilling(row_type: np.dtype) -> Iterator[Spill]:
    with tempfile.TemporaryDirectory(prefix="clutterlib-") as folder:
        yield Spill(Path(folder), row_type)
