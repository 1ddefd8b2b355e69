"""Whether any process has a file open for writing, as Linux can tell of a file on a local disk."""

import fcntl
import signal
import sys
from pathlib import Path

import psutil

from clutterlib.storage.locations import Place

# A network share refuses a lease for reasons of its own, and has writers that this machine can't see.
_LOCAL_TYPES = {"apfs", "btrfs", "exfat", "ext3", "ext4", "f2fs", "ntfs3", "overlay", "tmpfs", "vfat", "xfs", "zfs"}
_types = dict[int, str]()  # of file systems, by device


def is_on_local_disk(file: Place) -> bool:
    if not isinstance(file, Path):
        return False
    try:
        device = file.stat().st_dev
    except OSError:
        return False
    if device not in _types:
        real = file.resolve()
        mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
        innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
        _types[device] = innermost.fstype if innermost else ""
    return _types[device] in _LOCAL_TYPES


def has_writer(file: Place) -> bool | None:
    """None if it can't be told: on a share, in a bucket, on another system, or for another user's file.

    The kernel refuses a read lease on a file that is open for writing or mapped for it, in whichever container.
    """
    if sys.platform != "linux" or not is_on_local_disk(file):
        return None
    try:
        if not Path(file).is_file():
            return None
        with Path(file).open("rb", buffering=0) as opened:  # closing it ends the lease
            # A writer that comes in this instant sets off a signal, and the usual one would end the process.
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
