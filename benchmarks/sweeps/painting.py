"""Targets painted into six real WaMoS sweeps. The painting shares nothing with the simulator."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyproj import Geod
from scipy import ndimage

from benchmarks.samples import samples_folder
from clutterlib.readers.finding import find_sources
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.site import Hints
from clutterlib.sensors.sweeps.spokes import Spokes, TrueTrack

TARGETS, RANGES_M, FASTEST_MPS = 8, (550, 1400), 7.0
FADING = 150  # counts, from sweep to sweep
DOWN, DOWN_DEG, DOWN_M = 450, 0.9, 8.0  # a target's video is this many counts down, this far from its peak
BLANK_FROM_BOW_DEG, HEADING_DEG = (140, 221), 230.3  # with a margin
NEAR_M = 50


class Sea(NamedTuple):
    recording: Recording
    video: np.ndarray
    local_mean: np.ndarray
    spokes: Spokes
    radar_m: np.ndarray  # east + j north, for each spoke


@cache
def real_sea() -> Sea:
    if (folder := samples_folder("sweeps")) is None:
        raise SystemExit("Set CLUTTERLIB_SAMPLES to the folder that holds sweeps/. See docs/figures.md.")
    (source,) = find_sources(sorted(folder.glob("*.pol.zst")))
    recording = source.open(Hints())
    video = recording.read_pings()
    spokes = recording.sweeps.read_spokes(slice(0, recording.pulses))
    origin = (np.full(len(video), degrees) for degrees in recording.position[::-1])
    bearing, _, distance = Geod(ellps="WGS84").inv(*origin, spokes.longitude, spokes.latitude)
    radar_m = 1j * distance * np.exp(-1j * np.radians(bearing))
    return Sea(recording, video, ndimage.uniform_filter(video.astype(np.float32), (25, 61)), spokes, radar_m)


def painted(seed: int, counts: float) -> Recording:
    """With eight targets that peak so many `counts` over the local mean. Its `sweeps.objects` are their tracks."""
    recording, video, local_mean, spokes, radar_m = real_sea()
    rng = np.random.default_rng(seed)
    video = video.copy()
    tracks = []
    for _ in range(TARGETS):
        from_bow = rng.uniform(BLANK_FROM_BOW_DEG[1] + 4, BLANK_FROM_BOW_DEG[0] + 356)
        start = rng.uniform(*RANGES_M) * 1j * np.exp(-1j * np.radians(from_bow + HEADING_DEG))
        place = start + spokes.time_s * rng.uniform(0, FASTEST_MPS) * np.exp(2j * np.pi * rng.random())
        off_deg = (spokes.azimuth_deg - np.degrees(np.angle(1j * np.conj(place - radar_m))) + 180) % 360 - 180
        near = np.flatnonzero(np.abs(off_deg) < 3 * DOWN_DEG)
        for passing in np.split(near, np.flatnonzero(np.diff(near) > 50) + 1):
            off_m = recording.range_m - np.abs(place - radar_m)[passing, None]
            fall = DOWN * ((off_deg[passing, None] / DOWN_DEG) ** 2 + (off_m / DOWN_M) ** 2)
            peak = local_mean[passing].flat[fall.argmin()] + counts + rng.normal(0, FADING)
            video[passing] = np.maximum(video[passing], np.clip(peak - fall, 0, 4095))
        tracks.append(TrueTrack(spokes.time_s, place.real, place.imag))
    return replace(
        recording,
        read_parts=lambda _, cells, pulses: (video[pulses, cells], np.empty((0, 0))),
        sweeps=replace(recording.sweeps, objects=tuple(tracks)),
    )


def found_and_other(contacts: pa.Table, tracks: pa.Table, truth: tuple[TrueTrack, ...]) -> tuple[int, int]:
    """How many objects have a contact under 0.01 within 50 m, and how many other such contacts there are."""
    found, other = set(), 0
    for contact in contacts.filter(contacts["expected_false"].to_numpy() < 0.01)["contact"].to_pylist():
        own = tracks.filter(tracks["contact"].to_numpy() == contact)
        time_s, east_m, north_m = (own[name].to_numpy() for name in ("time_s", "east_m", "north_m"))
        apart_m = [
            np.median(np.hypot(np.interp(time_s, t, east) - east_m, np.interp(time_s, t, north) - north_m))
            for t, east, north in truth
        ]
        near = {index for index, metres in enumerate(apart_m) if metres <= NEAR_M}
        other += not near - found
        found |= near
    return len(found), other
