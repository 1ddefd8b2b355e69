"""`clutterlib.track` on real plots with true positions, on made scenes, on random plots, and its speed.

python -m benchmarks.plane_plots autoferry [TRIAL…] | scenes | random | speed
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import clutterlib

NEAR_M = 30.0
TURN_S = 2.5


def held_shares(tracks: pd.DataFrame, truth: pd.DataFrame) -> list[float]:
    """For each boat, the share of its looks at which its best single track, interpolated, is within NEAR_M."""

    def share(boat: pd.DataFrame, track: pd.DataFrame) -> float:
        place = np.interp(boat.time_s, track.time_s, track.east_m + 1j * track.north_m, np.nan, np.nan)
        return float(np.mean(np.abs(place - (boat.east_m + 1j * boat.north_m)) < NEAR_M))

    own = [track for _, track in tracks.groupby("contact")]
    return [max((share(boat, track) for track in own), default=0.0) for _, boat in truth.groupby("boat")]


def found_tracks(plots: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    result = clutterlib.track(plots)
    contacts = result.contacts.to_pandas().query("expected_false < 0.01")
    tracks = result.tracks.to_pandas()
    return contacts, tracks[tracks.contact.isin(contacts.contact)]


def autoferry(*trials: str) -> None:
    folder = Path(os.environ["CLUTTERLIB_SAMPLES"]) / "plots"
    shares = []
    for trial in trials or ("2", "3", "4", "5", "13"):
        contacts, tracks = found_tracks(pd.read_csv(folder / f"autoferry-{trial}.csv"))
        shares += (own := held_shares(tracks, pd.read_csv(folder / f"autoferry-{trial}-truth.csv")))
        print(f"trial {trial}: {np.round(own, 2)}, {contacts.motion.value_counts().to_dict()}")
    print(f"mean {np.mean(shares):.3f}")


def clutter(rng: np.random.Generator, looks: int, plots_a_look: float, radius_m: float = 1500) -> pd.DataFrame:
    """Independent plots, denser near the radar, each at the time when the beam passes it."""
    look = np.arange(looks).repeat(rng.poisson(plots_a_look, looks))
    phase = rng.random(len(look))
    return plots_at(look + phase, 1j * rng.uniform(100, radius_m, len(look)) * np.exp(-2j * np.pi * phase))


def plots_at(turns: np.ndarray, place: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"time_s": TURN_S * turns, "east_m": place.real, "north_m": place.imag})


def scene(seed: int, plots_a_look: float, scatter_m: float, seen: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three boats that meet, at 2 to 10 m/s, and turn by up to 6° a second for a while. Close boats give one plot."""
    rng = np.random.default_rng(seed)
    look = np.arange(80)
    paths = []
    for _ in range(3):
        start = rng.integers(70)
        turning = np.radians(rng.uniform(-6, 6)) * TURN_S * ((look >= start) & (look < start + 8))
        path = np.cumsum(rng.uniform(2, 10) * TURN_S * np.exp(1j * (rng.uniform(0, 7) + turning.cumsum())))
        paths.append(path - path[40] + 600 + 600j + rng.normal(0, 30, 2) @ [1, 1j])
    turns = [look + np.unwrap(np.angle(1j * path.conj())) / (2 * np.pi) for path in paths]
    truth = pd.concat(plots_at(turns[boat], path).assign(boat=boat) for boat, path in enumerate(paths))
    parts = [clutter(rng, len(look), plots_a_look)]
    for boat, path in enumerate(paths):
        is_seen = (rng.random(len(look)) < seen) & (np.abs(np.reshape(paths[:boat], (-1, len(look))) - path) > 25).all(
            0
        )
        parts.append(plots_at(turns[boat], path + rng.normal(0, scatter_m, (len(look), 2)) @ [1, 1j])[is_seen])
    return pd.concat(parts), truth


def scenes() -> None:
    for setting in ((3, 3.0, 0.9), (3, 10.0, 0.7), (100, 5.0, 0.8), (30, 5.0, 0.5)):
        shares, counts = [], []
        for seed in range(12):
            plots, truth = scene(seed, *setting)
            contacts, tracks = found_tracks(plots)
            shares += held_shares(tracks, truth)
            counts.append(len(contacts))
        name = "{} false plots a turn, scatter {} m, seen in {}".format(*setting)
        print(f"{name}: held {np.mean(shares):.3f}, {np.mean(counts):.2f} contacts for 3 boats")


def random(runs: str = "100") -> None:
    for looks, plots_a_look in ((40, 5), (30, 60), (8, 600)):
        rates = []
        for seed in range(int(runs)):
            plots = clutter(rng := np.random.default_rng(seed), looks, plots_a_look)
            plots = plots.assign(strength=rng.random(len(plots))) if seed % 2 else plots
            rates += clutterlib.track(plots).contacts["expected_false"].to_pylist()
        counts = {limit: int(np.sum(np.array(rates) < limit)) for limit in (0.01, 0.1, 1)}
        print(f"{runs} runs of {looks} turns × {plots_a_look} plots: contacts under {counts}")


def speed() -> None:
    for looks, plots_a_look, radius_m in ((4000, 5, 1500), (100, 2000, 6000)):
        plots = clutter(np.random.default_rng(0), looks, plots_a_look, radius_m)
        began = time.process_time()
        clutterlib.track(plots)
        print(f"{looks} turns × {plots_a_look} plots: {time.process_time() - began:.1f} s of CPU")


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {own.__name__: own for own in (autoferry, scenes, random, speed)}
    commands[sys.argv[1]](*sys.argv[2:])
