"""Writing files so that a reader sees all of one or none of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from clutterlib.storage.locations import Place, Remote


@contextmanager
def publishing(path: Place) -> Iterator[BinaryIO]:
    """Yields a file to write, which appears at `path` only if the block ends without an error."""
    # The leading dot hides a part-written file from readers of a Parquet folder.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            if not isinstance(path, Remote):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def publish(path: Place, content: bytes) -> None:
    """Writes a whole file at once."""
    # An object store shows an upload only once it is complete.
    with path.open("wb") if isinstance(path, Remote) else publishing(path) as file:
        file.write(content)
