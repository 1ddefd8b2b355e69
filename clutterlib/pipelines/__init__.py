"""All that touches Ray. These layers are thin: they call the library's own functions."""

from collections.abc import Callable

# What is being done, then how much of it is done and how much there is, if that is known.
Progress = Callable[[str, int, int | None], None]
