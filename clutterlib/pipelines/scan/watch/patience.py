"""How long a file must stay as it is to count as finished. The more that says it is, the shorter the wait."""

import re
from dataclasses import dataclass

from clutterlib.pipelines.scan.watch.probing import Content

SURE_S = 1.5  # for a file that something shows to be finished
UNSEEN_S = 4.0  # the same, where open writers can't be seen
DAMAGED_S = 10.0  # for such a file that doesn't open
UNSURE_S = 30.0  # for a file that only its stillness speaks for
LONGEST_S = 3600.0
UNSURE_PAUSES = 3.0  # times the recorder's longest pause
SUCCEEDED_PAUSES = 1.5  # the same, once a later file has begun, which a parallel copy may do early
_TEMPORARY = re.compile(r"(?i)(^|[^a-z])(tmp|temp|partial|incomplete|crdownload)([^a-z]|$)|\.part(\.|$)|~")


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


@dataclass
class Habits:
    """What a file, or the last one of its series, has shown of its recorder."""

    pause_s: float = 0.0  # the longest that it was still, with no writer to be seen, and then changed
    reopens: bool = False  # it grew after it was closed
    restates_length: bool = False  # it grew after it had the length that it stated
    pulses: int | None = None  # that it had in the end

    def joined(self, series: "Habits") -> "Habits":
        return Habits(
            max(self.pause_s, series.pause_s),
            self.reopens or series.reopens,
            self.restates_length or series.restates_length,
            series.pulses,
        )


@dataclass(frozen=True)
class Signs:
    """Of a file that no process is seen to have open for writing."""

    content: Content | None  # None if it doesn't open
    habits: Habits
    sees_writers: bool
    was_released: bool  # a writer held it for a while, and has closed it
    was_renamed: bool  # since it was last written
    is_succeeded: bool  # a later file of its series began after its last change
    has_temporary_name: bool


def wait_s(signs: Signs) -> float:
    content, habits = signs.content, signs.habits
    unsure_s = max(UNSURE_S, UNSURE_PAUSES * habits.pause_s)
    sure_s = SURE_S if signs.sees_writers else UNSEEN_S
    is_handed_over = signs.was_renamed or (signs.was_released and not habits.reopens)
    if signs.has_temporary_name:
        wait = unsure_s
    elif not content:
        wait = max(DAMAGED_S, UNSURE_PAUSES * habits.pause_s) if is_handed_over or signs.is_succeeded else unsure_s
    elif content.begins_blank:  # it may have been made while the one before it is recorded
        wait = unsure_s + content.duration_s
    elif content.ends_blank:
        wait = unsure_s
    elif is_handed_over or _has_full_length(content, habits):
        wait = sure_s
    elif signs.is_succeeded:
        wait = max(sure_s, SUCCEEDED_PAUSES * habits.pause_s)
    else:
        wait = unsure_s
    return min(wait, LONGEST_S)


def _has_full_length(content: Content, habits: Habits) -> bool:
    """By its own header, or by the last file of its series."""
    if content.states_its_length and not habits.restates_length:
        return True
    return content.pulses is not None and content.pulses == habits.pulses
