"""Checking that an output folder belongs to the product, and keeping it to one writer at a time.

A writer that is killed leaves nothing that must be cleared by hand.
"""

import fcntl
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import filelock

from clutterlib.errors import UsageError, other_format_version
from clutterlib.storage.locations import Place, Remote, files_under, publish

LOCK = ".lock"
RENEW_S, EXPIRY_S = 1.0, 15.0


def own_manifest(folder: Place, name: str, format: str, version: int, writes: Sequence[str]) -> dict[str, Any] | None:
    """The folder's manifest, of this `version` or an earlier one.

    It is None if the folder has none. Such a folder is refused if it holds any of the files that the caller `writes`.
    """
    if folder.is_file():
        raise UsageError(f"{folder}: not a folder. Give another --out.")
    try:
        manifest = json.loads((folder / name).read_bytes()) if (folder / name).is_file() else None
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != format:
        for file in (folder / other for other in (name, *writes)):
            if file.is_symlink() or file.exists():
                raise not_ours(file)
        return None
    if manifest.get("format_version") not in range(1, version + 1):
        raise other_format_version(folder / name, repr(manifest.get("format_version")), version)
    return manifest


def not_ours(file: Place) -> UsageError:
    """The error for a file that the product did not write, and so won't overwrite."""
    return UsageError(
        f"{file}: already exists, and is not this command's to overwrite. Move it, or give another --out."
    )


@contextmanager
def sole_writer(folder: Place) -> Iterator[Callable[[], None]]:
    """Locks the folder. Yields a function that raises if the lock has since been lost to another writer."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(folder, Remote):
        with _Lease(folder).held() as confirm:
            yield confirm
        return
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise taken(folder) from error
    with held:
        yield lambda: None


def is_locked(folder: Place) -> bool:
    """Whether a writer holds the folder now. It writes nothing. In a bucket, the answer may take a few seconds."""
    if isinstance(folder, Remote):
        lease = _Lease(folder)
        if not (held := lease.others()):
            return False
        time.sleep(3 * RENEW_S)
        return lease.others() != held
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def taken(folder: Place) -> UsageError:
    """The error for a folder that another writer holds."""
    return UsageError(f"{folder}: another process is writing here. Wait for it, or give another --out.")


class _Lease:
    """The lock on a folder in a bucket, which has no locks of its own.

    Each writer keeps rewriting a file of its own, and only then looks for others' files. A file that changes has a live
    owner, and one that stays the same has expired. No two clocks are compared.
    """

    def __init__(self, folder: Remote) -> None:
        self.folder = folder
        self.file = folder / LOCK / secrets.token_hex(8)
        self.renewed_at = time.monotonic()
        self.guard = threading.Lock()
        self.released = threading.Event()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        self.file.parent.mkdir(exist_ok=True)
        publish(self.file, b"")
        keeper = threading.Thread(target=self._keep, daemon=True)
        keeper.start()
        try:
            self._outwait_others()
            yield self._confirm
        finally:
            self.released.set()
            keeper.join(EXPIRY_S)
            with suppress(OSError):  # it expires anyway
                self.file.unlink(missing_ok=True)

    def _keep(self) -> None:
        while not self.released.wait(RENEW_S):
            with suppress(OSError, UsageError):  # the writer meets the same error when it next confirms
                self._confirm()

    def _confirm(self) -> None:
        with self.guard:
            if (now := time.monotonic()) - self.renewed_at > RENEW_S:
                if not self.file.exists():
                    raise taken(self.folder)
                publish(self.file, secrets.token_bytes(8))
                self.renewed_at = now

    def others(self) -> dict[str, bytes]:
        leases = {}
        for name, _ in files_under(self.file.parent):
            with suppress(FileNotFoundError):
                leases[name] = (self.file.parent / name).read_bytes()
        return {name: content for name, content in leases.items() if name != self.file.name}

    def _outwait_others(self) -> None:
        others = self.others()
        deadline = time.monotonic() + EXPIRY_S
        while others and time.monotonic() < deadline:
            time.sleep(RENEW_S / 2)
            now = self.others()
            if any(now.get(name, content) != content for name, content in others.items()):
                raise taken(self.folder)
            others = {name: content for name, content in others.items() if name in now}
        for name in others:
            (self.file.parent / name).unlink(missing_ok=True)
