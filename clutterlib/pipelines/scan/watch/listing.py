"""The recordings that come to the watched paths and go from them. A file that is known costs only its name."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from clutterlib.readers import stores
from clutterlib.readers.finding import Found, Lister, find_sources
from clutterlib.readers.formats import sigmf
from clutterlib.readers.opening import Source
from clutterlib.scanning.request import Request
from clutterlib.storage.locations import Place, Remote, Stat, is_within, locate, resolved
from clutterlib.storage.scan_folder import OWN_NAMES


def key_of(place: Place) -> str:
    """An absolute place as text, to which `/NAME` can be added."""
    return (f"{place.root}{place.key}" if isinstance(place, Remote) else str(place)).rstrip("/")


class Changes(NamedTuple):
    came: list[Source]
    went: list[str]  # by key
    left_inodes: dict[str, int]  # by name, of the other files that have gone, perhaps to become recordings


class _Other(NamedTuple):
    """A file that was no recording at this size and time."""

    stat: Stat | None
    inode: int = 0


class Listing(Lister):
    """It finds what a plain scan would find, but for the files of `--out`."""

    def __init__(self, request: Request) -> None:
        self.places = [locate(path).absolute() for path in request.paths]
        self.stats = dict[str, Stat | None]()  # all that was listed last, by key; only a bucket gives sizes and times
        self._request = request
        self._recordings = dict[str, str]()  # the key of each, to that of the file that it leads to
        self._real_files = set[str]()
        self._others = dict[str, _Other]()
        self._is_first = True

    def changes(self) -> Changes:
        """Since the last call. If it raises OSError, the next call gives them."""
        self.stats = {}
        self._examined = dict[str, _Other]()
        # Links come last, as one such as `latest.npy` must not stand for a file that it will soon leave.
        self._takes_links = self._has_links = False
        found = self._search()
        if self._has_links:
            self._takes_links = True
            found += self._search()
        self._is_first = False
        self.stats |= {key_of(source.path): source.listed for source in found if _is_there(source)}
        went = list(self._recordings.keys() - self.stats.keys())
        for key in went:
            self._real_files.discard(self._recordings.pop(key))
        left = self._others.keys() - self.stats.keys()
        left_inodes = {key.rpartition("/")[2]: self._others.pop(key).inode for key in left}
        self._others |= self._examined
        came = {key_of(source.path): source for source in found if self._admits(source)}
        for key in self._paired(came.values()):
            if not came.pop(key, None):
                went.append(key)
        return Changes(list(came.values()), went, left_inodes)

    def _search(self) -> list[Source]:
        """At the start, two inputs of one name are refused. Later, that must not end the watch."""
        request = self._request
        groups = [self.places] if self._is_first else [[place] for place in self.places]
        return [
            source
            for places in groups
            for source in find_sources(places, request.hints, request.within, may_be_empty=True, lister=self)
        ]

    def _admits(self, source: Source) -> bool:
        key = key_of(source.path)
        if key in self._recordings or key not in self.stats:
            return False
        if (real := key_of(resolved(source.path))) in self._real_files:
            return False
        self._recordings[key] = real
        self._real_files.add(real)
        self._others.pop(key, None)
        return True

    def _paired(self, came: Iterable[Source]) -> list[str]:
        """The keys of SigMF samples that stood alone, and now go by their description's name."""
        keys = [key_of(source.path.with_suffix(sigmf.DATA)) for source in came if source.path.suffix == sigmf.META]
        paired = [key for key in keys if key in self._recordings]
        for key in paired:
            self._real_files.discard(self._recordings.pop(key))
        return paired

    def files(self, folder: Place, skips: Callable[[str], bool]) -> Found:
        above = f"{key_of(folder)}/"
        own = self._own_names(folder)

        def skips_too(name: str) -> bool:
            if name.lower().endswith(stores.SUFFIX) and above + name in self._recordings:  # it need not be walked
                self.stats[above + name] = None
                return True
            return name in own or skips(name)

        for name, stat in super().files(folder, skips_too):
            if name not in own and self._is_new((above + name).rstrip("/"), stat):
                yield name, stat

    def matches(self, folder: Path, pattern: str) -> Iterator[str]:
        above = f"{key_of(folder)}/"
        own = tuple(f"{name}/" for name in self._own_names(folder))
        for name in super().matches(folder, pattern):
            is_folder = above + name not in self._recordings and (folder / name).is_dir()
            if not f"{name}/".startswith(own) and (is_folder or self._is_new(above + name, None)):
                yield name

    def _own_names(self, folder: Place) -> set[str]:
        """The paths under `folder` of what the scan itself writes."""
        out = self._request.out
        if not is_within(out, folder):
            return set()
        under = PurePosixPath(key_of(resolved(out)).removeprefix(key_of(resolved(folder))).lstrip("/"))
        return {str(under / name) for name in OWN_NAMES}

    def _is_new(self, key: str, listed: Stat | None) -> bool:
        """A file that was no recording is examined again when it changes, as some are known only by their content."""
        self.stats[key] = listed
        if key in self._recordings:
            return False
        other = _Other(listed)
        if not listed:
            with suppress(OSError):
                status = os.stat(key)  # noqa: PTH116, as it is several times faster
                other = _Other(Stat(status.st_size, status.st_mtime_ns), status.st_ino)
        if self._others.get(key) == other:
            return False
        if not (listed or self._takes_links) and Path(key).is_symlink():
            self._has_links = True
            return False
        self._examined[key] = other
        return True


def _is_there(source: Source) -> bool:
    """One that can't be asked is left for its scan to report."""
    with suppress(OSError):
        return bool(source.listed) or source.path.exists()
    return True
