"""Writing files so that a reader sees all of one or none of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def publishing(path: Path) -> Iterator[BinaryIO]:
    """A file that appears at `path` only if the block ends well."""
    # The leading dot hides a part-written file from readers of a Parquet folder.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def publish(path: Path, content: bytes) -> None:
    with publishing(path) as file:
        file.write(content)
