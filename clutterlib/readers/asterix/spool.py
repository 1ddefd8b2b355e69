"""A table that is kept on disk, as the index of a long file would outgrow memory."""

import os
import tempfile
import weakref

import numpy as np

from clutterlib.errors import MachineError


class Spool:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self._rows = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so even a killed process leaves nothing)
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._rows

    def append(self, rows: np.ndarray) -> None:
        try:
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            raise MachineError(f"TMPDIR: no room for an index ({error.strerror}). Set it to a larger disk.") from error
        self._rows += len(rows)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(self._rows)
        size = self.dtype.itemsize
        return np.frombuffer(os.pread(self._file.fileno(), max(stop - start, 0) * size, start * size), self.dtype)[
            ::step
        ]
