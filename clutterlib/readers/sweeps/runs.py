"""Runs of consecutive WaMoS files, each of which is one recording. They are found by the files' names."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from clutterlib.readers.sweeps.pol_file import FAULTS, read_header, start_of, unpacked
from clutterlib.storage.locations import Place, files_under, fixed_part

LONGEST_PAUSE_S = 30.0  # from the start of one file to that of the next
RUN_FILES = 128  # which bounds the time to open a run
FEWEST_FILES = 32  # a shorter tail joins the run before it
MOST_OPENED_FILES = 10_000  # as one recording, by `clutterlib.open`
_MEMBER = re.compile(r"(?is)(?P<stem>.+\.pol)(\.(zst|gz|bz2|xz|lzma))?")
_STAMP = re.compile(r"(?<!\d)(19|20)\d{12}")


def is_member(path: Place) -> bool:
    return bool(_MEMBER.fullmatch(path.name))


def is_stamped(path: Place) -> bool:
    """Whether it is named as WaMoS names its files, and so is one even if it is damaged."""
    return is_member(path) and bool(_STAMP.search(path.name))


def files_at(place: Place) -> list[Place]:
    """The WaMoS files that a file's name, a folder or a glob stands for."""
    if place.is_dir():
        under, pattern = place, "**"
    elif place.is_file() or not (is_member(place) or place.name.endswith("*")):
        return [place] * is_member(place)
    else:
        under, pattern = fixed_part(place)
    if not pattern:
        return [place]  # which is missing
    from fsspec.utils import glob_translate  # opening one file does without it, and it is slow to load

    matches = re.compile(glob_translate(pattern)).match
    names = (name for name, _ in files_under(under, lambda folder: "/." in f"/{folder}"))
    return [under / name for name in names if matches(name) and "/." not in f"/{name}" and is_member(under / name)]


def stem_of(name: str) -> str:
    """What a file's name shares with those of its packed or unpacked copies."""
    return match["stem"] if (match := _MEMBER.fullmatch(name)) else name


def radar_of(path: Place) -> str:
    """What the names of one radar's files share."""
    stem = stem_of(path.name)
    return _STAMP.sub("", stem, 1) if is_stamped(path) else re.sub(r"\d+", "", stem)


def _start_s(path: Place) -> float | None:
    """By the name; or by the header, if the file has been renamed."""
    with suppress(ValueError):
        if stamp := _STAMP.search(path.name):
            return datetime(*map(int, re.findall("^....|..", stamp[0])), tzinfo=UTC).timestamp()  # type: ignore[misc, arg-type]
    with suppress(*FAULTS), unpacked(path) as stream:
        return start_of(read_header(stream)[0]).timestamp()
    return None


def without_copies(paths: Iterable[Place]) -> list[Place]:
    """In the order of their names, where 10 comes after 9. Of a file and its packed copy, the one is kept."""
    ordered = sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(24), str(path)))
    first = {(path.parent, stem_of(path.name)): path for path in reversed(ordered)}
    return [path for path in ordered if first[path.parent, stem_of(path.name)] is path]


@dataclass(eq=False)
class Run:
    files: list[Place]
    name: str | None = None  # of the results that it has already
    is_whole: bool = True  # none of the files that gave those results is gone


def owners(files: Sequence[Place], stored: Mapping[str, list[Place]]) -> dict[Place, Run]:
    """The run of each of a folder's `files` that has one. `stored` has the files of each run that was scanned there.

    A file that has come late, and lies within such a run, is added to it.
    """
    by_stem = {stem_of(file.name): file for file in without_copies(files)}
    scanned = {stem_of(file.name) for own in stored.values() for file in own}
    new = sorted(stem for stem in by_stem.keys() - scanned if is_stamped(by_stem[stem]))
    found = dict[Place, Run]()
    for name, own in stored.items():
        stems = [stem_of(file.name) for file in own]
        between = (by_stem[stem] for stem in new[bisect(new, stems[0]) : bisect(new, stems[-1])])
        late = [file for file in between if radar_of(file) == radar_of(own[0]) and file not in found]
        if (again := [by_stem[stem] for stem in stems if stem in by_stem]) or late:
            is_whole = all(by_stem.get(stem) == file or file.exists() for stem, file in zip(stems, own, strict=True))
            late *= is_whole
            found |= dict.fromkeys(again + late, Run(without_copies(own + late), name, is_whole))
    return found


def runs_of(paths: Iterable[Place], scanned: Mapping[Place, Run] | None = None) -> list[Run]:
    """Each file is in one run, which lies in one folder.

    `scanned` gives the run that a file has been scanned in. It stays there, however the files around it have come and
    gone, so that no sweep is in two recordings. A few new files that follow such a run are added to it.
    """
    by_radar = defaultdict[tuple[Place, str], list[Place]](list)
    for path in without_copies(paths):
        by_radar[path.parent, radar_of(path)].append(path)
    return [run for files in by_radar.values() for own in _stretches(files) for run in _cut(own, scanned or {})]


def _stretches(files: list[Place]) -> list[list[Place]]:
    """Split at each pause. A file that has no time goes with the one before it."""
    starts_s = list(map(_start_s, files))
    known = [(index, start_s) for index, start_s in enumerate(starts_s) if start_s is not None]
    cuts = [index for (_, before_s), (index, start_s) in pairwise(known) if abs(start_s - before_s) > LONGEST_PAUSE_S]
    return [files[start:stop] for start, stop in pairwise([0, *cuts, len(files)])]


def _cut(files: list[Place], scanned: Mapping[Place, Run]) -> list[Run]:
    runs = list[Run]()
    new = list[Place]()
    for file in (*files, None):
        if file and file not in scanned:
            new.append(file)
            continue
        before, after = runs[-1] if runs else None, file and scanned[file]
        has_room = before and len(new) < FEWEST_FILES and len(before.files) + len(new) < RUN_FILES + FEWEST_FILES
        if before and before.is_whole and (before is after or has_room):
            before.files = without_copies([*before.files, *new])
        elif new:
            cuts = range(RUN_FILES, len(new) - FEWEST_FILES + 1, RUN_FILES)
            runs += [Run(new[start:stop]) for start, stop in pairwise([0, *cuts, len(new)])]
        new = []
        if after and after not in runs[-1:]:
            runs.append(after)
    return runs
