"""Limits on the options of features and detectors. `plugins.py` checks them when it reads a job or a bundle."""

from dataclasses import field
from typing import Any


def option(default: Any, **limits: float) -> Any:
    """A dataclass field with a default, and with pydantic's limits `ge`, `gt`, `le`, `lt` or `min_length`."""
    return field(default=default, metadata=limits)
