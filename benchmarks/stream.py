"""A stream beside the scan of the same pulses, its rate, and its memory over a day."""

import argparse
import time

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import torch

import clutterlib
from benchmarks.samples import CLEAN_CLUTTER, TARGET, as_cells, load_sample
from clutterlib.simulate.radar.clutter import SEA_STATES
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.receiver import Fault
from clutterlib.simulate.radar.scene import Scene, simulate_scene

RADAR = {"prf": 1000.0, "carrier": 9.39e9}
PFA = 1e-2
TABLES = ("scores", "contacts", "tracks", "unscored")
SCENES = {
    "No target": {"floating": 0},
    "A float at −10 dB": {"scr_db": -10.0},
    "The same, with every fault of the receiver": {"scr_db": -10.0, "faults": tuple(Fault)},
    "Land, a float and a boat, at 0 dB": {"land_cells": 2, "boats": 1, "radar": Radar(cells=40)},
}


def pulses_of(scene):
    """Complex64 (pulses, cells) in one polarisation, and the truth's labels."""
    counts, labels = simulate_scene(scene, ["HH"])
    return np.ascontiguousarray(counts["HH"].swapaxes(0, 1), np.float32).view(np.complex64)[..., 0], labels


def streamed(pieces, **options):
    """Each table of all the updates as a DataFrame, and the longest delay from a window's first pulse, in seconds."""
    stream = clutterlib.Stream(**RADAR | options)
    updates = []
    pulses = delay_s = 0
    for piece in pieces:
        updates.append(update := stream.push(piece))
        pulses += len(piece)
        if len(update.scores):
            delay_s = max(delay_s, pulses / (RADAR | options)["prf"] - update.scores["time_s"].to_numpy().min())
    updates.append(stream.close())
    return {name: pa.concat_tables([getattr(own, name) for own in updates]).to_pandas() for name in TABLES}, delay_s


def in_pieces(iq, most, seed=None):
    """Of `most` pulses; with a seed, of any number up to that."""
    sizes = np.full(len(iq), most) if seed is None else np.random.default_rng(seed).integers(1, most + 1, len(iq))
    ends = sizes.cumsum()
    return np.split(iq, ends[ends < len(iq)])


def final_contacts(contacts):
    return contacts.groupby("contact").tail(1).query("expected_false < 0.01")


def side_by_side(iq, labels, seed):
    """The windows of both, with their labels, and how many contacts each has, and how many of those match."""
    result = clutterlib.scan(clutterlib.from_array(iq, **RADAR), pfa=PFA)
    live, delay_s = streamed(in_pieces(iq, 150, seed), pfa=PFA)
    both = result.scores.to_pandas().merge(live["scores"], on=["cell", "time_s"], suffixes=("", "_live"))
    both["label"] = "clutter"
    for label in sorted(labels or (), key=lambda label: label.label == "target"):
        inside = (both.cell == label.cell) & (both.time_s + 0.256).between(label.start_s, label.end_s)
        both.loc[inside, "label"] = label.label
    scanned, told = result.contacts.to_pandas().query("expected_false < 0.01"), final_contacts(live["contacts"])
    pairs = scanned.merge(told, on="motion", suffixes=("", "_live"))
    alike = pairs[
        (abs(pairs.range_rate_mps - pairs.range_rate_mps_live) < 0.5)
        & (abs(pairs.last_cell - pairs.last_cell_live) <= 4)
    ]
    counts = len(scanned), len(told), alike.contact.nunique(), len(result.scores), len(live["scores"]), len(both)
    return both[both.detected_live.notna()], np.array(counts), delay_s


def agreement(first_seed):
    print("| Scene | Pd: scan, stream | Pfa | Contacts: scan, stream, alike | Windows: scan, stream, both | Delay |")
    cases = {
        name: [pulses_of(Scene(first_seed + n, sea=list(SEA_STATES)[n % 3], **settings)) for n in range(6)]
        for name, settings in SCENES.items()
    }
    real = np.vstack([as_cells(load_sample(name), 4) for name in CLEAN_CLUTTER]).T
    cases["Real clutter, as 12 cells of 33 s"] = [(real - real.mean(axis=0), ())]
    cases["The real float's cell alone"] = [
        (load_sample(TARGET)[:, None], [pd.Series({"cell": 0, "start_s": 0, "end_s": 132, "label": "target"})])
    ]
    for name, scenes in cases.items():
        windows, counts, delays = zip(*(side_by_side(*scene, seed) for seed, scene in enumerate(scenes)), strict=True)
        windows, counts = pd.concat(windows), np.sum(counts, axis=0)
        shares = [
            windows.loc[windows.label == label, ["detected", "detected_live"]].astype(float).mean()
            for label in ("target", "clutter")
        ]
        figures = [
            "{:.3f}, {:.3f}".format(*shares[0]),
            "{:.4f}, {:.4f}".format(*shares[1]),
            "{}, {}, {}".format(*counts[:3]),
            "{}, {}, {}".format(*counts[3:]),
        ]
        print(f"| {name} | {' | '.join(figures)} | {max(delays):.2f} s |", flush=True)


def rate(seed):
    iq, _ = pulses_of(Scene(seed, radar=Radar(pulses=65_536, cells=100), boats=1))
    iq = np.hstack([np.roll(iq, 9000 * copy, axis=0) for copy in range(5)])
    side_by_side(iq[:16_000, :14], (), seed)  # so that both have loaded all they need
    for cells in (500, 14):
        seconds = []
        for run in (
            lambda own: clutterlib.scan(clutterlib.from_array(own, **RADAR)),
            lambda own: streamed(in_pieces(own, 100)),
        ):
            own, started = np.ascontiguousarray(iq[:, :cells]), time.process_time()
            run(own)
            seconds.append(time.process_time() - started)
        scan_s, stream_s = seconds
        print(f"{cells} cells: {scan_s / stream_s:.0%} of the library's rate, {65.536 / stream_s:.1f} times real time")


def day(seed):
    iq, _ = pulses_of(Scene(seed, radar=Radar(cells=10), boats=1))
    stream = clutterlib.Stream(**RADAR)
    numbers = 0
    for hour in range(1, 25):
        started = time.process_time()
        for _ in range(28):
            numbers = max([numbers, *stream.push(iq).contacts["contact"].to_pylist()])
        megabytes = psutil.Process().memory_info().rss / 1e6
        print(
            f"hour {hour}: {megabytes:.0f} MB, {time.process_time() - started:.0f} s of CPU, {numbers} contacts",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["agreement", "rate", "day"])
    parser.add_argument("--seed", type=int, default=600_000)
    given = parser.parse_args()
    torch.set_num_threads(1)
    globals()[given.part](given.seed)
