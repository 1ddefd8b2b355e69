"""Writing files so that a reader sees all of one or none of it."""

import os
import secrets
from pathlib import Path


def publish(path: Path, content: bytes) -> None:
    # The leading dot hides a part-written file from readers of a Parquet folder.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
