"""The `echo` model on simulated raw pings: its false alarms, and its sensitivity beside the matched filter and CFAR."""

from itertools import count

import numpy as np

import clutterlib
from benchmarks.echoes import rival
from benchmarks.echoes.pings import BANDS, Water
from benchmarks.echoes.real import convincing
from benchmarks.echoes.tables import detected_of, level_for, print_table

PFA = 1e-3
K_SHAPES = (0.5, 1, 5, 50)
TARGETS = {
    "point": (1.0,),
    "4 highlights in 12 resolutions": (1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1),
    "rough, 30 long": (1,) * 30,
}
LEVELS_DB = np.arange(27, -6, -3)


def false_alarms(first_seed):
    seeds = count(first_seed)

    def realised(band, shape, pfa, files, with_reference, **options):
        def recording():
            return Water(*BANDS[band], k_shape=shape, seed=next(seeds), **options).recording()

        results = [
            clutterlib.scan(recording(), reference=recording() if with_reference else None, pfa=pfa)
            for _ in range(files)
        ]
        detections, windows = (sum(result.summary[key] for result in results) for key in ("detections", "windows"))
        totals[:] += files, sum(bool(convincing(result)) for result in results)
        return f"{detections / windows / pfa:.2f}"

    cases = {f"{band}, 200 pings": (band, PFA, 1, False, {"pings": 200}) for band in BANDS}
    cases |= {
        "With a reference": ("38 kHz, complex", PFA, 1, True, {"pings": 200}),
        "1e-2 asked": ("5 kHz in air", 1e-2, 1, False, {}),
        "1e-4 asked": ("400 kHz, complex", 1e-4, 1, False, {"pings": 400, "resolutions": 4000}),
        "Patches of 8 resolutions": ("38 kHz, complex", PFA, 2, False, {"patch": 8}),
        "10 ms pings, 1e-2": ("5 kHz in air", 1e-2, 4, False, {"resolutions": 40, "pings": 200, "fall_db": 10}),
        "Files of 5 pings, 1e-2": ("38 kHz, complex", 1e-2, 10, False, {"pings": 5}),
        "Files of one ping, 1e-2": ("38 kHz, complex", 1e-2, 40, False, {"pings": 1}),
        "Files of one ping": ("400 kHz, complex", PFA, 40, False, {"pings": 1, "resolutions": 6000}),
    }
    totals = np.zeros(2, int)
    rows = (
        (name, *(realised(band, shape, *rest, **options) for shape in K_SHAPES))
        for name, (band, *rest, options) in cases.items()
    )
    print_table(("Realised over asked Pfa", *(f"K shape {shape:g}" for shape in K_SHAPES)), rows)
    print(f"{totals[1]} of {totals[0]} files have a contact under 0.01")


def sensitivity(first_seed):
    """Every detector's threshold is moved to the same realised rate, on an empty twin of the pings."""

    def scores_of(water, empty):
        raw, pulse = water.arrays()
        ours, range_m = detected_of(clutterlib.scan(water.recording()), "score")
        middles = 2 * range_m / water.sound_speed * water.sample_rate
        power, empty_power = (rival.filtered_power(pings, pulse) for pings in (raw, empty))
        statistics = [rival.along_range(power, water.step, smoothing) for smoothing in rival.SMOOTHING]
        statistics += [rival.by_range(power, empty_power, water.step, smoothing) for smoothing in rival.SMOOTHING]
        return np.array([ours, *(rival.by_gate(own, middles) for own in statistics)])[..., :-16], middles[
            :-16
        ] / water.step

    def row(shape, name):
        def water(seed):
            return Water(*BANDS["38 kHz, complex"], k_shape=shape, pings=256, transmit_db=None, seed=first_seed + seed)

        empty = water(0).arrays()[0]
        thresholds = np.quantile(scores_of(water(1), empty)[0], 1 - PFA, axis=(1, 2))[:, None, None]
        shares = []
        for seed, level_db in enumerate(LEVELS_DB, start=2):
            own = water(seed)
            places = own.rng.uniform(200, 1000, own.pings)
            own.add(np.arange(own.pings), places, level_db, TARGETS[name])
            scores, gates = scores_of(own, empty)
            is_on = (gates > places[:, None] - 3) & (gates < places[:, None] + len(TARGETS[name]) + 2)
            shares.append(((scores > thresholds) & is_on).any(axis=2).mean(axis=1))
        return f"{shape:g}", name, *(level_for(LEVELS_DB, own) for own in np.transpose(shares))

    rivals = [f"{kind}, {smoothing:g}" for kind in ("CA-CFAR", "Clutter map") for smoothing in rival.SMOOTHING]
    print_table(("K shape", "Target", "`echo`", *rivals), (row(shape, name) for shape in (0.5, 50) for name in TARGETS))
