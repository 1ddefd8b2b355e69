"""The errors that users can act on. Each message is one line: the subject, the cause, the remedy."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ClutterError(Exception):
    """Root of the family."""

    exit_status = 1


class RecordingError(ClutterError, ValueError):
    """One recording can't be read or scanned; the others can go on."""


class TooLargeError(RecordingError):
    """A recording is past a limit."""


class MachineError(ClutterError):
    """The machine failed or ran out of something. The recording may be sound, and is tried again by the next scan."""


class UsageError(ClutterError, ValueError):
    """The call, the job or the model is wrong."""

    exit_status = 2


class MissingFileError(UsageError, FileNotFoundError):
    """A path that the call names does not exist."""


def other_format_version(subject: object, found: object, read: int) -> UsageError:
    return UsageError(
        f"{subject}: it has format version {found} and this clutterlib reads version {read}. Upgrade clutterlib."
    )


def cannot_write(out: object, error: OSError) -> UsageError:
    cause = error.strerror if error.errno else " ".join(str(error).split())
    return UsageError(
        f"{out}: the scan stopped, as this can't be written ({cause}). All that was finished is kept. "
        "Make room or mend the cause, and run the same command to go on."
    )


def not_written(out: object, error: OSError) -> UsageError:
    cause = error.strerror or " ".join(str(error).split())
    return UsageError(f"{out}: not written ({cause}). Check the path, its permissions and free space.")


def file_fault(error: OSError) -> UsageError:
    return UsageError(
        f"{error.filename or 'output'}: {error.strerror or error}. Check the path, its permissions and free space."
    )


def nearest(word: str, known: Iterable[str]) -> str:
    return max(known, key=lambda other: difflib.SequenceMatcher(None, word.lower(), other.lower()).ratio())


def first_complaint(error: "ValidationError") -> str:
    """The first fault that pydantic found, as `key.path: what is wrong`."""
    fault = error.errors()[0]
    what = "unknown key" if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument") else fault["msg"]
    place = ".".join(str(part) for part in fault["loc"])
    return (f"{place}: " if place else "") + what.removeprefix("Value error, ")
