"""The live driver: it takes a radar's pulses or spokes as they come, through the stages of a scan."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from clutterlib.errors import UsageError
from clutterlib.readers.opening import site_with_replica
from clutterlib.scanning.live.pulse_feed import PulseFeed
from clutterlib.scanning.live.spell import Found
from clutterlib.scanning.live.spoke_feed import SWEEP_SCORES, SpokeFeed
from clutterlib.scanning.scan import load_model, score_reference
from clutterlib.scanning.settings import DEFAULT_PFA, Settings, staring_model_for
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints, Site, site_of
from clutterlib.storage.schemas import LIVE_CONTACTS, SCORES, TRACKS, UNSCORED


@dataclass(frozen=True)
class StreamUpdate:
    """What is new. Each table keeps its columns when it is empty; docs/live.md lists them."""

    scores: pa.Table  # a row for each window that has been decided
    contacts: pa.Table  # a row for each contact that was confirmed, updated or ended
    tracks: pa.Table  # a row for each contact, about once a second
    unscored: pa.Table  # a row for each stretch of windows that has no score


class Stream:
    """Finds targets in a staring radar's pulses, or a rotating radar's spokes, as they come, from the past alone.

    Args:
        prf: The pulse rate in Hz, unless `radar` gives it.
        carrier: In Hz. By default 9.39e9.
        range_m: The range of each cell of a rotating radar. It makes this a stream of sweeps, which needs no `prf`.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds of data that each decision rests on; 0 is one window. By default 2.
        model: A shipped radar model's name, or a bundle's folder or URI. By default `radar`, or `amplitude` if the
            site file says that there is no phase, or `sweeps`.
        radar: A site file or its keys, with the range axis, azimuth, position, masks and waveform.
        start_utc: The time of the first pulse. Without it or a `start` in the site file, times in UTC are null.
        reference: Clutter alone, from the same radar, to set the threshold from. There is then no warm-up.
        half: Run the network in 16 bits, on a device where that is faster.
        name: What the `recording` column holds.

    Raises:
        UsageError: An argument or the model is wrong.

    Example:
        >>> stream = clutterlib.Stream(prf=1000, carrier=9.39e9, pfa=1e-3)
        >>> for iq in pieces:  # complex (pulses, cells)
        ...     print(stream.push(iq).contacts.to_pylist())
        >>> last = stream.close()
    """

    def __init__(
        self,
        prf: float | None = None,
        carrier: float | None = None,
        *,
        range_m: ArrayLike | None = None,
        pfa: float = DEFAULT_PFA,
        integrate: float | None = None,
        model: str | os.PathLike[str] | None = None,
        radar: str | os.PathLike[str] | Mapping[str, Any] | Site | None = None,
        start_utc: datetime | str | None = None,
        reference: Recording | None = None,
        half: bool = False,
        name: str = "stream",
    ) -> None:
        if isinstance(radar, Mapping):
            radar = site_of(**radar)
        if isinstance(start_utc, str):
            start_utc = site_of(start=start_utc).start
        site = radar if isinstance(radar, Site) else Site() if radar is None else site_with_replica(radar)
        model = model or (staring_model_for(site) if range_m is None else "sweeps")
        if start_utc and not start_utc.tzinfo:
            raise UsageError(f"start_utc {start_utc}: it has no time zone. Give one, as datetime.now(UTC) does.")
        start = start_utc.astimezone(UTC) if start_utc else site.start
        site = site.model_copy(update={"start": start, "start_from_name": None})
        _, detector, pool = load_model(os.fspath(model), half=half)
        if pool.manifest.kind != ("radar" if range_m is None else "sweeps") or pool.manifest.polarisations:
            raise UsageError(
                f"{model}: a stream is one polarisation of a radar. "
                "Give a model for that, such as radar, or range_m for a rotating radar."
            )
        if prf and range_m is not None:
            raise UsageError(
                "range_m: it is for a rotating radar, which has no prf. Give a staring one `radar` instead."
            )
        if site.samples != "iq" and detector.needs_phase and range_m is None:
            raise UsageError(f"{model}: it needs the phase that `samples: {site.samples}` lacks. Give amplitude.")
        settings = Settings(pfa, pool.sensor.integration_s(integrate))
        clutter = score_reference(reference, detector, pool, settings).pool_for((None,), name) if reference else None
        next_number = count(1).__next__
        self._feed: PulseFeed | SpokeFeed | None  # None once it is closed
        if range_m is None:
            prf = site.mean_prf if prf is None or site.pulse_intervals_s else prf
            hints = Hints(prf, site.carrier if carrier is None else carrier, site=site)
            self._feed = PulseFeed(name, hints, detector, pool, settings, clutter, next_number)
        else:
            self._feed = SpokeFeed(name, np.array(range_m, float), site, detector, pool, settings, next_number)
        schemas = SCORES if range_m is None else SWEEP_SCORES, LIVE_CONTACTS, TRACKS, UNSCORED
        self._nothing = StreamUpdate(*(schema.empty_table() for schema in schemas))
        self._name = name

    def push(
        self,
        iq: np.ndarray,
        first_pulse: int | None = None,
        *,
        azimuth_deg: ArrayLike | None = None,
        time_s: ArrayLike | None = None,
        latitude: ArrayLike | None = None,
        longitude: ArrayLike | None = None,
        heading_deg: ArrayLike | None = None,
    ) -> StreamUpdate:
        """Takes the next pulses or spokes. They are copied, so the array may be used again.

        Args:
            iq: Complex (pulses, cells), or real (pulses, cells, 2). NaN marks a lost sample. Amplitudes, and a
                real beat signal, may be real (pulses, cells). For sweeps, the video or its I/Q, (spokes, cells).
            first_pulse: The radar's own count at the first of them. If it has jumped, the pulses between are lost.
            azimuth_deg: Of each spoke, clockwise from true north; or from the bow, given `heading_deg`.
            time_s: Of each spoke, in seconds from any moment. Unix times also give the start.
            latitude: Of an antenna that moves, in degrees of WGS 84. One value may stand for the piece, as for the
                next two.
            longitude: Of the antenna.
            heading_deg: Of the bow, clockwise from true north.

        Returns:
            The `scores`, `contacts`, `tracks` and `unscored` that are new. Most calls have none.

        Raises:
            RecordingError: If the piece has the wrong form, or doesn't follow the last. It is then not taken.
        """
        logs = {
            "azimuth_deg": azimuth_deg,
            "time_s": time_s,
            "latitude": latitude,
            "longitude": longitude,
            "heading_deg": heading_deg,
        }
        if not self._feed:
            raise UsageError(f"{self._name}: it is closed. Make a new Stream.")
        if isinstance(self._feed, SpokeFeed):
            return self._after(self._feed.accept(iq, logs))
        if any(values is not None for values in logs.values()):
            raise UsageError(f"{self._name}: it is a staring radar's stream. Give Stream a range_m to push sweeps.")
        return self._after(self._feed.accept(iq, first_pulse))

    def close(self) -> StreamUpdate:
        """Decides the windows that are left, and ends every contact. A second call gives nothing."""
        feed, self._feed = self._feed, None
        return self._after(feed.end) if feed else self._nothing

    def _after(self, step: Callable[[Found], None]) -> StreamUpdate:
        found = Found([], [], [], [])
        try:
            step(found)
        except BaseException:
            self._feed = None  # a step was cut short, so nothing after it could be trusted
            raise
        if not any(found):
            return self._nothing
        return StreamUpdate(
            pa.concat_tables([self._nothing.scores, *found.scores]),
            pa.Table.from_pylist(found.contacts, LIVE_CONTACTS),
            pa.concat_tables([self._nothing.tracks, *found.tracks]),
            pa.Table.from_pylist(found.unscored, UNSCORED),
        )
