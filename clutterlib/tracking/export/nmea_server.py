"""Live contacts for chart plotters, as NMEA 0183 TLL sentences over TCP."""

import socket
import threading
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from clutterlib.errors import UsageError
from clutterlib.listening import LOOPBACK, listen
from clutterlib.storage.schemas import CONVINCING, Row
from clutterlib.tracking.export import tll

NMEA_PORT = 10110  # registered for NMEA 0183
MOST_PLOTTERS = 32
BACKLOG_BYTES = 2**17  # for each plotter: some 2,000 sentences
UNPLACED = (
    "Contacts with no position don't reach a chart plotter. The site needs `position`, `range` and `azimuth_deg`."
)


class ContactUpdate(Protocol):
    """The part of a stream's update that a plotter is told of."""

    @property
    def contacts(self) -> pa.Table: ...

    @property
    def tracks(self) -> pa.Table: ...


class NmeaServer:
    """Sends the contacts of live streams to every chart plotter that connects.

    No call waits for a plotter. The operating system holds what a plotter has not read yet, and one that falls
    further behind than that is disconnected. Several threads may share a server.

    Args:
        port: The TCP port. 0 takes a free one, which the attribute `port` then gives.
        host: The address to listen on. NMEA has no password, so anyone who can reach it can read the contacts.

    Raises:
        UsageError: The port is taken, or the address is not this machine's.

    Example:
        >>> with clutterlib.NmeaServer(10110) as plotters:
        ...     for iq in pieces:
        ...         plotters.send(stream.push(iq))
        ...     plotters.send(stream.close())
    """

    def __init__(self, port: int = NMEA_PORT, host: str = LOOPBACK) -> None:
        self._listener = listen(host, port, "Give another host or port for NMEA.")
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._plotters: list[socket.socket] = []
        self._numbers = tll.TargetNumbers()
        self._sources = defaultdict[Hashable, _Targets](_Targets)
        self._lock = threading.Lock()
        self._is_closed = False

    def send(self, update: ContactUpdate, source: Hashable = None) -> None:
        """Sends a sentence for each new row of the tracks, and one with the status `L` for each contact that has ended.

        Args:
            update: What `Stream.push` or `Stream.close` returned.
            source: Tells streams apart, if several share this server. Any hashable value will do, such as the stream.
        """
        with self._lock:
            if self._is_closed:
                raise UsageError("NmeaServer: it is closed. Make another.")
            self._admit()  # with nothing to send too, or the backlog could fill
            if len(update.contacts) or len(update.tracks):
                self._send_fixes(self._sources[source].updated_by(update), source)

    def lose(self, source: Hashable = None) -> None:
        """Sends all of a stream's contacts as lost, for a stream that has stopped without its last update."""
        with self._lock:
            self._lose(source)

    def close(self) -> None:
        """Sends the contacts that remain as lost, and disconnects the plotters."""
        with self._lock:
            for source in list(self._sources):
                self._lose(source)
            for connection in (*self._plotters, self._listener):
                connection.close()
            self._plotters = []
            self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _lose(self, source: Hashable) -> None:
        targets = self._sources[source]
        self._send_fixes(targets.ending(list(targets.latest)), source)
        del self._sources[source]

    def _send_fixes(self, fixes: np.ndarray, source: Hashable) -> None:
        if not len(fixes):
            return
        found = np.array(list(self._sources[source].found), int)
        text = memoryview(tll.sentences(fixes, self._numbers.of(fixes, source), found))
        self._admit()
        self._plotters = [plotter for plotter in self._plotters if _takes(plotter, text)]

    def _admit(self) -> None:
        """Accepts those who wait in the listener's backlog. They have missed no sentence there."""
        with suppress(OSError):
            while True:
                plotter, _ = self._listener.accept()
                plotter.setblocking(False)
                plotter.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BACKLOG_BYTES)
                if len(self._plotters) >= MOST_PLOTTERS:  # plotters reconnect again and again while nothing comes
                    self._plotters = [earlier for earlier in self._plotters if _is_connected(earlier)]
                if len(self._plotters) < MOST_PLOTTERS:
                    self._plotters.append(plotter)
                else:
                    plotter.close()


def _is_found(contact: Row) -> bool:
    """One that was withdrawn has no `expected_false`."""
    return contact["expected_false"] is not None and contact["expected_false"] < CONVINCING


def _takes(plotter: socket.socket, text: memoryview) -> bool:
    """Sends without waiting. A plotter that has left, or has no room for all of it, is closed."""
    with suppress(OSError):
        with suppress(BlockingIOError):
            plotter.recv(BACKLOG_BYTES)  # some send sentences of their own, which would fill their buffers
        if plotter.send(text) == len(text):
            return True
    plotter.close()
    return False


def _is_connected(plotter: socket.socket) -> bool:
    """A plotter that has closed its own side counts as gone, and is closed."""
    with suppress(OSError):
        try:
            plotter.recv(BACKLOG_BYTES)
            if plotter.recv(1):
                return True
        except BlockingIOError:
            return True
    plotter.close()
    return False


@dataclass
class _Targets:
    """The contacts of one stream that have not ended."""

    latest: dict[int, np.void] = field(default_factory=dict)  # each one's last fix
    found: set[int] = field(default_factory=set)  # those that clutter is unlikely to explain

    def updated_by(self, update: ContactUpdate) -> np.ndarray:
        """The update's fixes in the order of time, and then the ends."""
        fixes = tll.fixes_of(update.tracks, {})
        if len(fixes) < len(update.tracks):
            warnings.warn(UNPLACED, stacklevel=3)
        fixes = fixes[np.argsort(fixes["time_us"], kind="stable")]
        self.found &= self.latest.keys()  # those that ended were kept for their last sentences
        self.latest |= {int(fix["contact"]): fix.copy() for fix in fixes}
        rows = {row["contact"]: row for row in update.contacts.to_pylist()}
        self.found -= rows.keys()
        self.found |= {contact for contact, row in rows.items() if _is_found(row)}
        return np.concatenate([fixes, self.ending(contact for contact, row in rows.items() if row["state"] == "ended")])

    def ending(self, contacts: Iterable[int]) -> np.ndarray:
        """Forgets these contacts, and returns the last fix of each as its end."""
        ends = np.array([self.latest.pop(contact) for contact in contacts if contact in self.latest], tll.FIX)
        ends["is_end"] = True
        return ends
