"""Contacts from sweeps: targets painted into real sea, empty scenes, the Solent against AIS, and the linker's speed.

python -m benchmarks.plane_sweeps painted [FIRST_SEED] | empty [SCENES [FIRST_SEED]] | solent | speed
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyproj import Geod

import clutterlib
from benchmarks.samples import samples_folder
from benchmarks.sweeps.painting import TARGETS, found_and_other, painted, real_sea
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.storage.schemas import PLOTS, table_of
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.contacts import link
from clutterlib.tracking.plane.plots import plot_share

SHIP, NEAR_SHIP_M = 232002589, 200.0  # its echo is about 200 m long, and its AIS antenna is at one end
GEOD = Geod(ellps="WGS84")


def least_rate(recording: clutterlib.Recording) -> float:
    return float(clutterlib.scan(recording).contacts["expected_false"].to_numpy().min(initial=1))


def run_painted(first_seed: str = "0") -> None:
    print(f"untouched: the least expected_false is {least_rate(real_sea().recording):.2g}")
    for counts in (1600, 1300):
        runs = []
        for seed in range(int(first_seed), int(first_seed) + 20):
            result = clutterlib.scan(recording := painted(seed, counts))
            runs.append(found_and_other(result.contacts, result.tracks, recording.sweeps.objects))
        found, other = np.transpose(runs)
        print(
            f"{counts} counts: {found.sum()} of {TARGETS * len(runs)} found, {other.sum()} others, most {other.max()}"
        )


def run_empty(scenes: str = "100", first_seed: str = "0") -> None:
    """Radars and seas that are drawn widely, for 6 sweeps; and those of `clutter simulate sweeps`, for 8."""
    seas = ("calm", "moderate", "rough")
    kinds = {
        "drawn": lambda seed: SweepScene.drawn(np.random.default_rng(seed)).recording(),
        "coastal": lambda seed: clutterlib.simulate_sweeps(seed=seed, seconds=20, sea=seas[seed % 3], empty=True),
    }
    for name, make in kinds.items():
        rates = np.array([least_rate(make(int(first_seed) + index)) for index in range(int(scenes))])
        counts = {limit: int(np.sum(rates < limit)) for limit in (0.01, 0.1, 1)}
        print(f"{scenes} {name} scenes: with a contact under {counts}", flush=True)


def run_solent() -> None:
    folder = samples_folder("sweeps")
    result = clutterlib.scan(clutterlib.open(folder / "solent.h5"))
    contacts, tracks = result.contacts.to_pandas().query("expected_false < 0.01"), result.tracks.to_pandas()
    ais = pd.read_csv(folder / "solent-ais.csv").query(f"mmsi == {SHIP}")

    def share_near(contact: int) -> float:
        track = tracks[tracks.contact == contact]
        place = (np.interp(ais.time_s, track.time_s, track[name], np.nan, np.nan) for name in ("longitude", "latitude"))
        return float(np.mean(GEOD.inv(*place, ais.longitude, ais.latitude)[2] < NEAR_SHIP_M))

    moving = contacts.query("motion == 'moving'").assign(share=lambda own: own.contact.map(share_near))
    ship = moving.loc[moving.share.idxmax()]
    every = ais.iloc[np.linspace(0, len(ais) - 1, 12).astype(int)]
    speed_mps = GEOD.line_length(every.longitude, every.latitude) / np.ptp(ais.time_s)
    print(
        f"{contacts.motion.value_counts().to_dict()}; the ship: {ship.share:.0%} of its reports are near one contact,"
    )
    print(f"whose speed is {ship.speed_mps:.2f} m/s against {speed_mps:.2f} by AIS")
    print(moving[["contact", "start_s", "end_s", "speed_mps", "course_deg", "latitude", "longitude"]].round(4))


def run_speed() -> None:
    """Independent plots, about as many as a sweep of 4,096 × 2,048 gives."""
    row = dict(clutterlib.scan(clutterlib.simulate_sweeps(seconds=5, empty=True)).summary)
    gates, sectors = 500, 256
    share = plot_share(gates * sectors)
    plots = round(share * gates * sectors)

    def sweeps_of(count: int) -> Iterator[pa.Table]:
        rng = np.random.default_rng(0)
        for sweep in range(count):
            turned, range_m = np.sort(rng.random(plots)), rng.uniform(60, gates * row["cell_m"], plots)
            sight = 1j * range_m * np.exp(-2j * np.pi * turned)
            columns = {"time_s": 2.5 * (sweep + turned), "east_m": sight.real, "north_m": sight.imag}
            columns |= {
                "range_m": range_m,
                "azimuth_deg": 360 * turned,
                "strength": rng.exponential(1, plots) - np.log(share),
            }
            same = {"sweep": sweep, "width_cells": 0.6, "width_deg": 1.1, "is_extended": False, "is_second_line": False}
            yield table_of(columns | {name: np.full(plots, value) for name, value in same.items()}, PLOTS)

    for count, traces in ((100, False), (25, True), (100, True)):
        own = row | {"cells": gates, "last_cell": gates - 1, "looks": gates * sectors * count, "pulses": 10**7}
        own["sweeps"] = row["sweeps"] | {"sectors": sectors}
        if traces:
            tracemalloc.start()
        began = time.process_time()
        link(Chain([own]), lambda _, count=count: sweeps_of(count), None)
        seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{count} sweeps of {plots} plots:", f"{peak / 1e6:.0f} MB" if traces else f"{seconds / count:.3f} s each"
        )


if __name__ == "__main__":
    runs: dict[str, Callable[..., None]] = {
        "painted": run_painted,
        "empty": run_empty,
        "solent": run_solent,
        "speed": run_speed,
    }
    runs[sys.argv[1]](*sys.argv[2:])
