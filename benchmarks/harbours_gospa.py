"""GOSPA of a scan's contacts on simulated harbours, beside that of a tuned Stone Soup GNN on the same plots.

Stone Soup is also the judge: order 2, cutoff 30 m, alpha 2, in range, at each look. The rival's settings suit one
kind of plots, so tune it again when they change.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache

import joblib
import numpy as np
import pandas as pd
from stonesoup.metricgenerator.ospametric import GOSPAMetric
from stonesoup.types.state import State

import clutterlib
from benchmarks.harbours import harbour
from benchmarks.harbours_rival import EPOCH, Rival

JUDGE = GOSPAMetric(p=2, c=30)
PARTS = ["localisation", "missed", "false"]  # in m². At one look they add up to the square of GOSPA
CONVINCING = 0.01
LOOK_S = 1.024
REPORT_SEEDS = range(50)
TUNING_SEEDS = range(1000, 1010)

# From `python -m benchmarks.harbours_gospa --tune`. The search is local, so try other starts too: settings such as
# `plots_to_confirm` and `tentative_looks` may gain only when they rise together.
TUNED = Rival(
    least_strength=5,
    process_noise=0.1,
    range_deviation_m=4,
    speed_deviation_mps=12,
    gate=2.5,
    plots_to_confirm=11,
    tentative_looks=9,
    confirmed_looks=12,
)
CHOICES = {
    "least_strength": (2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 15, 20),
    "plots_to_confirm": (2, 3, 4, 6, 8, 11, 15, 20, 26),
    "range_deviation_m": (1, 1.5, 2.5, 4, 6, 9, 14, 20),
    "process_noise": (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3),
    "gate": (1.5, 2, 2.5, 3, 4, 5, 7),
    "tentative_looks": (1, 2, 3, 4, 6, 9, 13, 18),
    "confirmed_looks": (2, 3, 5, 8, 12, 18, 27),
    "speed_deviation_mps": (2, 3, 5, 8, 12, 18),
}


@dataclass(frozen=True)
class Trial:
    """A scanned harbour. A path is a pair of arrays: times in seconds, and ranges in metres."""

    looks_s: np.ndarray
    true_paths: list
    contact_paths: list
    plots: pd.DataFrame

    def errors(self, paths):
        """The means over the looks of GOSPA, in metres, and of its `PARTS`."""
        rows = [
            gospa(self._ranges_at(time_s, paths), self._ranges_at(time_s, self.true_paths)) for time_s in self.looks_s
        ]
        return pd.DataFrame(rows).mean()

    def rival_errors(self, rival):
        return self.errors(rival.paths(self.plots, self.looks_s))

    @staticmethod
    def _ranges_at(time_s, paths):
        """A path counts at the looks that are nearest to its two ends, and at all between them."""
        return [
            np.interp(time_s, times_s, ranges_m)
            for times_s, ranges_m in paths
            if times_s[0] - LOOK_S / 2 <= time_s < times_s[-1] + LOOK_S / 2
        ]


def gospa(ranges_m, true_ranges_m):
    if not ranges_m and not true_ranges_m:  # Stone Soup refuses two empty sets
        return dict.fromkeys(["distance", *PARTS], 0.0)
    states = ([State([range_m], timestamp=EPOCH) for range_m in side] for side in (ranges_m, true_ranges_m))
    metric, _ = JUDGE.compute_gospa_metric(*states)
    return metric.value


def trial_of(scene):
    result = clutterlib.scan(scene.recording())
    plots = result.plots.select(["time_s", "range_m", "strength"]).to_pandas()
    contacts = result.contacts.to_pandas()
    tracks = result.tracks.to_pandas()
    found = tracks[tracks.contact.isin(contacts.contact[contacts.expected_false < CONVINCING])]
    contact_paths = [(rows.time_s.to_numpy(), rows.range_m.to_numpy()) for _, rows in found.groupby("contact")]

    looks_s = np.arange(plots.time_s.min() % LOOK_S, scene.time_s[-1] - LOOK_S / 2, LOOK_S)
    pulses = np.searchsorted(scene.time_s, looks_s)
    true_paths = [
        (looks_s[truth.present[pulses]], truth.range_m[pulses][truth.present[pulses]]) for truth in scene.objects
    ]
    return Trial(looks_s, true_paths, contact_paths, plots)


def trial_of_seed(seed):
    return trial_of(harbour(seed))


def tune(trials, start):
    """Coordinate search: each setting walks along its `CHOICES` while that helps, until none does."""

    @cache
    def error_of(rival):
        error = np.mean([trial.rival_errors(rival).distance for trial in trials])
        print(f"{error:.2f} m: {rival}", flush=True)
        return error

    best, before = start, None
    while best != before:
        before = best
        for setting, choices in CHOICES.items():
            for step in (1, -1):
                place = choices.index(getattr(best, setting))
                for value in choices[place::step][1:]:
                    candidate = replace(best, **{setting: value})
                    if error_of(candidate) >= error_of(best):
                        break
                    best = candidate
    return best


def report(trials, each):
    """`trials` gives pairs of a seed and its `Trial`."""
    errors = {"clutterlib": [], "Stone Soup GNN": []}
    for seed, trial in trials:
        ours, theirs = trial.errors(trial.contact_paths), trial.rival_errors(TUNED)
        errors["clutterlib"].append(ours)
        errors["Stone Soup GNN"].append(theirs)
        if each:
            print(
                f"seed {seed}, {len(trial.true_paths)} objects: {_in_words(ours)}; GNN {_in_words(theirs)}", flush=True
            )
    means = {name: pd.DataFrame(rows).mean() for name, rows in errors.items()}
    for name, mean in means.items():
        print(f"{name}: mean GOSPA {_in_words(mean)}")
    ours, theirs = means.values()
    print(f"Ratio of the means: {ours.distance / theirs.distance:.2f}")
    print(f"Ratio of the root mean squares: {np.sqrt(ours[PARTS].sum() / theirs[PARTS].sum()):.2f}")


def _in_words(errors):
    parts = ", ".join(f"{part} {errors[part]:.0f}" for part in PARTS)
    return f"{errors.distance:.1f} m ({parts} m²)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true", help="search for the rival's settings, from the stored ones")
    parser.add_argument("--seeds", type=int, nargs="+", help="by default 0 to 49, or 1000 to 1009 with --tune")
    parser.add_argument("--each", action="store_true", help="print each harbour's errors too")
    parser.add_argument("--cache", help="a folder to keep the scans in; empty it when the product changes")
    given = parser.parse_args()
    scanned = joblib.Memory(given.cache, verbose=0).cache(trial_of_seed)
    if given.tune:
        print("Best:", tune([scanned(seed) for seed in given.seeds or TUNING_SEEDS], TUNED))
    else:
        report(((seed, scanned(seed)) for seed in given.seeds or REPORT_SEEDS), given.each)


if __name__ == "__main__":
    main()
