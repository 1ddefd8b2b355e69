"""The watched files: each waits until it is finished, is handed over once, and waits again if it changes."""

import re
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from clutterlib.pipelines.scan.watch import patience
from clutterlib.pipelines.scan.watch.file_state import FileState, state_of
from clutterlib.pipelines.scan.watch.listing import Changes, key_of
from clutterlib.pipelines.scan.watch.patience import Habits, Signs, is_temporary, wait_s
from clutterlib.pipelines.scan.watch.probing import Content
from clutterlib.readers.formats import sigmf
from clutterlib.readers.opening import Source
from clutterlib.storage.locations import Stat

HELD_LOOKS = 2  # in a row, in which a writer is seen, for its closing to be more than the end of one append
LONGEST_PAUSE_S = 600.0  # a file that changes after longer is a new one
PROBED_OF_BACKLOG = 16  # of files that have long been still, the latest; the others are simply scanned
# Files that were handed over are looked at again: the latest in each poll, and all of them in turn.
LATEST_TAKEN = 8
SWEPT_FILES, SWEEP_S = 250, 0.01
MOST_SERIES = 256
LATEST_OF_SERIES = 16

Listed = Mapping[str, Stat | None]


@dataclass(slots=True)
class _File:
    source: Source
    other_files: tuple[str, ...]
    state: FileState
    seen_at: float  # first, on the watch's clock, as are the next three
    changed_at: float
    looked_at: float
    not_before: float = 0.0
    habits: Habits = field(default_factory=Habits)
    has_writer: bool | None = None
    held_looks: int = 0
    was_renamed: bool = False
    has_outgrown_a_scan: bool = False
    content: Content | None = None
    probed: FileState | None = None  # as it was when `content` was read


@dataclass
class _Series:
    """Files whose names differ only in their numbers, as one recorder's do."""

    habits: Habits = field(default_factory=Habits)
    latest: deque[_File] = field(default_factory=lambda: deque(maxlen=LATEST_OF_SERIES))


class Arrivals:
    def __init__(self, probe: Callable[[Source], Content | None], clock: Callable[[], float] = time.monotonic) -> None:
        self._probe = probe
        self._clock = clock
        self._now = clock()  # of the poll; all that it sees is seen at one time
        self._waiting = dict[str, _File]()  # by key, as is the next
        self._taken = OrderedDict[str, _File]()  # the one that was looked at longest ago first
        self._latest_taken = deque[str](maxlen=LATEST_TAKEN)
        self._series = OrderedDict[str, _Series]()

    def update(self, changes: Changes, listed: Listed) -> list[Source]:
        """Begins a poll. Returns the files that have gone."""
        gone = [(self._waiting if key in self._waiting else self._taken).pop(key) for key in changes.went]
        now = self._now = self._clock()
        # A deleted file's inode is soon another's, so only a temporary file's speaks of a renaming.
        left = changes.left_inodes | {file.source.name: file.state.inode for file in gone}
        left_inodes = {inode for name, inode in left.items() if is_temporary(name) or name.startswith(".")}
        for source in changes.came:
            others = (source.path.with_suffix(sigmf.DATA).name,) if source.path.suffix == sigmf.META else ()
            file = self._new(replace(source, listed=None), others, state_of(source.path, others, listed), now)
            file.was_renamed |= bool(file.state.inode) and file.state.inode in left_inodes
        return [file.source for file in gone]

    def adopt(self, source: Source, other_files: Sequence[str] | None) -> None:
        """Gives a file the name that its results have. With its `other_files`, those results are up to date."""
        file = self._waiting[key := key_of(source.path)]
        file.source = replace(file.source, name=source.name)
        if other_files is not None:
            file.other_files = tuple(other_files)
            self._taken[key] = self._waiting.pop(key)

    def finished(self, listed: Listed, most: int | None = None) -> list[Source]:
        """Hands over the files that are finished, in the order of their names."""
        self._sweep(listed)
        for file in list(self._waiting.values()):
            self._look(file, listed)
        by_age = sorted(self._waiting.values(), key=lambda file: file.changed_at)
        backlog = {id(file) for file in by_age[:-PROBED_OF_BACKLOG]}
        sources = dict[str, Source]()
        for file in sorted(by_age, key=lambda file: _order(file.source.name)):
            if len(sources) == most:
                break
            if file.source.name not in sources and self._is_finished(file, is_backlog=id(file) in backlog):
                sources[file.source.name] = file.source
                self._hand_over(file)
        return list(sources.values())

    def has_changed(self, source: Source) -> bool:
        """Since it was handed over. Any thread may ask."""
        file = self._taken.get(key_of(source.path))
        return file is not None and state_of(file.source.path, file.other_files, {}) != file.state

    def take_back(self, source: Source, delay_s: float = 0.0) -> None:
        """For a file whose scan came to nothing, to be handed over again."""
        key = key_of(source.path)
        file = self._waiting[key] = self._taken.pop(key)
        file.not_before = self._clock() + delay_s

    def held_open(self, still_s: float) -> Iterator[Source]:
        """The files that a writer holds, and has not changed for this long."""
        now = self._now
        return (file.source for file in self._waiting.values() if file.has_writer and now - file.changed_at > still_s)

    def _new(self, source: Source, other_files: tuple[str, ...], state: FileState, now: float) -> _File:
        changed_at = now - (state.age_s if state else 0)
        file = _File(source, other_files, state, now, changed_at, now, was_renamed=state.was_renamed)
        self._waiting[key_of(source.path)] = file
        self._series_of(file).latest.append(file)
        return file

    def _series_of(self, file: _File) -> _Series:
        key = re.sub(r"\d+", "0", file.source.name)
        series = self._series.setdefault(key, _Series())
        self._series.move_to_end(key)
        if len(self._series) > MOST_SERIES:
            self._series.popitem(last=False)
        return series

    def _sweep(self, listed: Listed) -> None:
        for key in self._taken.keys() & set(self._latest_taken):
            self._check_taken(key, listed)
        deadline = time.monotonic() + SWEEP_S
        for key in list(islice(self._taken, SWEPT_FILES)):
            self._taken.move_to_end(key)
            self._check_taken(key, listed)
            if time.monotonic() > deadline:
                break

    def _check_taken(self, key: str, listed: Listed) -> None:
        file = self._taken[key]
        state = state_of(file.source.path, file.other_files, listed)
        now = self._now
        if not state or state == file.state:
            return
        del self._taken[key]
        has_grown = state.size > file.state.size and state.inode == file.state.inode
        if has_grown and now - file.changed_at < LONGEST_PAUSE_S:  # it was taken too soon, and its like must not be
            if not file.has_outgrown_a_scan:  # once may be a file that was saved again, whose length still holds
                file.content = None
            file.has_outgrown_a_scan = True
            file.looked_at = now
            self._note_change(file, state, now)
            self._series_of(file).habits = replace(file.habits)
            self._waiting[key] = file
        else:
            self._new(file.source, file.other_files, state, now)

    def _look(self, file: _File, listed: Listed) -> None:
        # In this order, so that a write just before the file is closed is not missed.
        has_writer = file.state.has_writer()
        state = state_of(file.source.path, file.other_files, listed)
        now = self._now
        if state != file.state:
            self._note_change(file, state, now)
        if has_writer:
            file.held_looks = file.held_looks + 1 if file.has_writer else 1
        elif file.has_writer:
            file.changed_at = now
        file.has_writer = has_writer
        file.looked_at = now

    def _note_change(self, file: _File, state: FileState, now: float) -> None:
        habits = file.habits
        if not file.has_writer and (state.size, state.modified_ns) != (file.state.size, file.state.modified_ns):
            habits.pause_s = max(habits.pause_s, min(file.looked_at - file.changed_at, LONGEST_PAUSE_S))
            file.was_renamed = False
        if state.size > file.state.size:
            habits.reopens |= file.has_writer is False
            habits.restates_length |= bool(file.content and file.content.states_its_length)
        file.state = state
        file.changed_at = now
        file.content = None

    def _is_finished(self, file: _File, *, is_backlog: bool) -> bool:
        if not file.state or file.has_writer or file.looked_at < file.not_before:
            return False
        still_s = file.looked_at - file.changed_at
        series = self._series_of(file)
        habits = file.habits.joined(series.habits)
        if is_backlog and still_s >= max(patience.UNSURE_S, patience.UNSURE_PAUSES * habits.pause_s):
            return True
        # The first probe comes at once, to learn whether a file that looks whole then grows.
        if file.probed != file.state and (file.probed is None or still_s >= patience.SURE_S):
            self._read(file)
        signs = Signs(
            content=file.content,
            habits=habits,
            sees_writers=file.has_writer is not None,
            was_released=file.held_looks >= HELD_LOOKS,
            was_renamed=file.was_renamed,
            is_succeeded=any(_succeeds(other, file) for other in series.latest),
            has_temporary_name=is_temporary(file.source.name),
        )
        # Probes take time, in which it may have changed.
        return still_s >= wait_s(signs) and self._is_as_seen(file)

    def _is_as_seen(self, file: _File) -> bool:
        return not file.state.has_writer() and state_of(file.source.path, file.other_files, {}) == file.state

    def _read(self, file: _File) -> None:
        content = self._probe(file.source)
        if content:
            file.other_files = content.other_files
        file.content = content if self._is_as_seen(file) else None
        file.probed = file.state if file.content or not content else FileState()

    def _hand_over(self, file: _File) -> None:
        key = key_of(file.source.path)
        self._taken[key] = self._waiting.pop(key)
        self._latest_taken.append(key)
        if file.content:
            self._series_of(file).habits = replace(file.habits, pulses=file.content.pulses)


def _succeeds(other: _File, file: _File) -> bool:
    """A recorder of several channels begins its files together, and one may make an empty file ahead of time."""
    began_after = other.seen_at > file.seen_at and other.state.size and other.seen_at >= file.changed_at
    return bool(began_after) and _order(other.source.name) > _order(file.source.name)


def _order(name: str) -> list[str | int]:
    """In a name, 10 comes after 9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
