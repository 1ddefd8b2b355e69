"""The recordings that files, folders, globs and URIs name."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fsspec.utils import glob_translate

from clutterlib.errors import UsageError
from clutterlib.readers.formats import sigmf
from clutterlib.readers.opening import Source, holds_recording, printable, source_of
from clutterlib.readers.stores import files_and_stores_under, is_store
from clutterlib.readers.sweeps import runs
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place, Stat, fixed_part, is_within, locate, resolved

# Paths under a folder, each with its size and time if a listing gave them.
Found = Iterator[tuple[str, Stat | None]]


class Lister:
    """Lists folders for a search. A watch has one that leaves out what it has seen before."""

    def files(self, folder: Place, skips: Callable[[str], bool]) -> Found:
        return files_and_stores_under(folder, skips)

    def matches(self, folder: Path, pattern: str) -> Iterator[str]:
        return glob.iglob(pattern, root_dir=folder)  # noqa: PTH207


def find_sources(
    paths: Iterable[str | Place],
    hints: Hints | None = None,
    within: Place | None = None,
    *,
    may_be_empty: bool = False,
    lister: Lister | None = None,
) -> list[Source]:
    """The recordings that the paths name. One that is named twice counts once, and any outside `within` is left out.

    WaMoS files are joined into runs, unless a `lister` is given: a watch must first see that each is finished.
    """
    found: dict[str, Source] = {}
    seen: set[Place] = set()
    options = hints or Hints(), lister or Lister(), not within, may_be_empty
    for source in (source for path in paths for source in _expand(locate(path), *options)):
        if within and not (is_within(source.path, within) and is_within(source.path.parent, within)):
            continue
        if source.path.suffix == sigmf.DATA and (meta := source.path.with_suffix(sigmf.META)).exists():
            source = Source(meta, source.name.removesuffix(sigmf.DATA) + sigmf.META)  # two files, one recording
        if (file := resolved(source.path)) in seen:
            continue
        seen.add(file)
        if found.setdefault(source.name, source) is not source:
            raise UsageError(
                f"{source.name}: two inputs have this name, {found[source.name].path} and {source.path}. "
                "Give the folder above both, so that each is named by its path under it."
            )
    sources = [replace(source, within=within) for source in found.values()]
    return sources if lister else joined(sources)


def files_of(source: Source) -> list[Source]:
    """Each file of a run as a source of its own."""
    above = source.name[: source.name.rfind("/") + 1]
    later = [Source(file, above + printable(file.name), within=source.within) for file in source.later]
    return [replace(source, later=()), *later]


def joined(sources: Sequence[Source], scanned: Mapping[Place, runs.Run] | None = None) -> list[Source]:
    """With one source for each run of WaMoS files. A run that was scanned, and has since lost files, is left out."""
    members = {own.path: own for source in sources if runs.is_member(source.path) for own in files_of(source)}
    named = [source for source in sources if not runs.is_member(source.path)]
    for run in dict.fromkeys(runs.runs_of(members, scanned)):
        if run.is_whole:
            first, *later = run.files
            source = members.get(first) or replace(next(iter(members.values())), path=first, listed=None)
            named.append(replace(source, name=run.name or source.name, later=tuple(later)))
    return named


def _expand(place: Place, hints: Hints, lister: Lister, follows_links: bool, may_be_empty: bool) -> list[Source]:
    under, pattern = (place, "") if place.exists() else fixed_part(place)
    if not pattern and (not place.is_dir() or is_store(place)):
        return [source_of(place)]
    found = dict(_matches(under, pattern or "**", hints, lister, follows_links))
    if not found and pattern:
        return [source_of(place)]  # which is reported as missing
    if not found and not may_be_empty:
        raise UsageError(f"{place}: it holds no recording. Check the path.")
    ordered = sorted(found, key=lambda name: name.split("/"))
    return [Source((under / name).absolute(), printable(name), found[name]) for name in ordered]


def _matches(under: Place, pattern: str, hints: Hints, lister: Lister, follows_links: bool) -> Found:
    """The files that a glob matches, and the recordings in the folders that it matches."""
    if only_folders := pattern.split("/")[-1] == "**":  # which means no more than the folders above it
        pattern = pattern[:-2].rstrip("/")
        if not pattern:
            yield from _recordings_under(under, "", hints, lister)
            return
    # With **, glob could go round in links for ever.
    if isinstance(under, Path) and follows_links and not (only_folders or "**" in pattern):
        for name in lister.matches(under, pattern):
            is_folder = (under / name).is_dir() and not is_store(under / name)
            yield from _recordings_under(under, f"{name}/", hints, lister) if is_folder else [(name, None)]
        return
    matches = re.compile(glob_translate(pattern)).match
    for name, stat in lister.files(under, lambda folder: _is_not_searched(folder) and "/." not in f"/{pattern}"):
        in_match = any(matches(name[: slash.start()]) for slash in re.finditer("/", name))
        is_hidden = "/." in f"/{name}" and "/." not in f"/{pattern}"  # which a glob on disk passes over
        if (
            name.endswith("/")
            or (matches(name) and not (is_hidden or only_folders))
            or (in_match and holds_recording(under / name, hints))
        ):
            yield name, stat


def _is_not_searched(folder: str) -> bool:
    """Hidden folders, such as snapshots and wastebaskets, would double an archive."""
    name = folder.rpartition("/")[2]
    return name.startswith(".") or name == "lost+found"


def _recordings_under(under: Place, folder: str, hints: Hints, lister: Lister) -> Found:
    return (
        (folder + name, stat)
        for name, stat in lister.files(under / folder, _is_not_searched)
        if name.endswith("/") or holds_recording(under / folder / name, hints)
    )
