"""The sonar's figures. Name the cases to run; those that take a job keep their folders under build/benchmarks/."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import requests

import clutterlib
from benchmarks.samples import samples_folder
from benchmarks.servers import post_tensor, service
from benchmarks.training import JOBS, WORK, clutter
from clutterlib.evaluation.performance import performance
from clutterlib.scanning.thresholds.false_alarm_control import threshold_from
from clutterlib.sensors.kinds import for_model
from clutterlib.simulate.sonar.echoes import form_function, target_strength_db
from clutterlib.simulate.sonar.pond import write_stand_in
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, simulate_line, write_line
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.planning import plan_run
from clutterlib.training.roc import auc
from clutterlib.training.splits import CLUTTER, TARGET, Part, window_classes

PFA, SEEDS = 1e-2, range(600, 608)


def sample(name):
    if not (folder := samples_folder("sonar")):
        raise SystemExit("Set CLUTTERLIB_SAMPLES to the folder that holds sonar/. See docs/figures.md.")
    return folder / name


def jech_errors_db():
    """Against the Kirchhoff column of both tables."""
    by_hz, by_angle = (pd.read_csv(sample(f"jech_cylinder_{name}.csv")) for name in ("frequency", "angle_38khz"))
    hz = np.concatenate([1e3 * by_hz["Frequency_kHz"], np.full(len(by_angle), 38e3)])
    aspect = np.concatenate([np.full(len(by_hz), 90), by_angle["Angle_deg"]])
    own = target_strength_db(form_function(hz, aspect, length_m=0.07, radius_m=0.01, sound_speed=1477.3))
    return own - pd.concat([by_hz, by_angle])["Francis_Kirchhoff_TS"].to_numpy()


def strength():
    print(f"{len(errors := jech_errors_db())} rows; the largest error is {np.abs(errors).max():.4f} dB")


def seabed(k_shape, seed, pings):
    setup = Setup(k_shape=k_shape)
    line = SurveyLine(setup, seed, pings, setup.record_samples, targets=0)
    return clutterlib.from_array(simulate_line(line)[0], sample_rate=setup.sample_rate)


def false_alarms():
    print("| K shape | Realised Pfa: reference | cells | model |")
    for number, shape in enumerate((0.5, 1, 2, 5, 10, 50)):
        fresh, reference = seabed(shape, 1000 + number, 10_000), seabed(shape, 2000 + number, 4000)
        long = simulate_line(SurveyLine(Setup(k_shape=shape), 3000 + number, 400, targets=0))[0]
        cases = ((fresh, reference), (clutterlib.from_array(long, sample_rate=40_000), None), (fresh, None))
        scans = (clutterlib.scan(pings, model="sonar", pfa=PFA, reference=own) for pings, own in cases)
        print(f"| {shape} |", *(f"{np.mean(scan.scores['detected']):.4f} |" for scan in scans), flush=True)


def scanned(line):
    """Pd and realised Pfa of a simulated file, against its own truth."""
    with tempfile.TemporaryDirectory() as folder:
        write_line(line, path := Path(folder, "line.h5"))
        recording = clutterlib.open(path)
        result = clutterlib.scan(recording, model="sonar", pfa=PFA)
        (row,) = performance([result.scores], result.summary, for_model(recording, "sonar", line.setup.records).truth)
    return row["pd"], row["pfa_realised"]


def scans():
    print("| Lines, 8 seeds each | Pd | Realised Pfa |")
    for name, changes in {
        "As `clutter simulate sonar` writes them, TCR 0 dB": {},
        "Raw": {"raw": True},
        "One record a ping": {"ping_samples": 1501},
        "With 4 rocks": {"rocks": 4},
        "TCR −10 dB": {"tcr_db": -10},
        "TCR −14 dB": {"tcr_db": -14},
        "TCR 30 dB": {"tcr_db": 30},
    }.items():
        found = np.mean([scanned(replace(SurveyLine(Setup(), seed), **changes)) for seed in SEEDS], axis=0)
        print(f"| {name} | {found[0]:.3f} | {found[1]:.4f} |", flush=True)


def served():
    """The first row of `scans`, with each line's pings sent as a tensor."""
    found = []
    with tempfile.TemporaryDirectory() as folder, service(folder=folder) as process:
        for seed in SEEDS:
            write_line(line := SurveyLine(Setup(), seed), path := Path(folder, f"{seed}.h5"))
            pings = (recording := clutterlib.open(path)).read_pings()
            parameters = {"sample_rate": 40_000, "pfa": PFA}
            answer = post_tensor(requests, process.url, "sonar", "pings", pings, parameters).json()
            (detected,) = (np.reshape(x["data"], x["shape"]).T for x in answer["outputs"] if x["name"] == "detected")
            truth = for_model(recording, "sonar", line.setup.records).truth
            starts_s = np.arange(len(pings)) / recording.prf
            classes = window_classes(truth, len(detected), starts_s, line.setup.records.duration_s, 0)
            found.append([detected[classes == kind].mean() for kind in (TARGET, CLUTTER)])
    print("Over HTTP: Pd {:.3f} at a realised Pfa of {:.4f}".format(*np.mean(found, axis=0)))


def measured_rocks(train_pairs=1000):
    """The pond's detector, on 100 Hz bins, for each measured rock in turn.

    It learns simulated cylinders against a third of that rock's aspects. The others set its threshold.
    """
    seabed = {"cases": {"negatives": "clutter", "tcr_db": [10, 30]}, "train_pairs": train_pairs}
    fields = {"sonar": {"preset": "pond", "record_samples": 1000}, "seabed": seabed}
    run = plan_run(Draft("the job", fields | {"detector": {"name": "logistic", "variance": 0.99}}).job(), [])
    cylinders, fresh = (
        np.concatenate([batch["example"][batch["label"] == 1] for make in shards.makers if (batch := make())])
        for shards in (run.source.shards(run.design, part) for part in (Part.TRAIN, Part.TEST))
    )
    with np.load(sample("pond_rock_spectra.npz")) as held:
        in_band = np.isin(held["frequency_hz"], run.design.records.frequencies_hz.round())
        spectra, rock, is_learned = 10 ** (held["level_db"][:, in_band] / 20), held["rock"], held["group"] % 6 < 2
    spectra /= np.sqrt(np.mean(spectra**2, axis=1, keepdims=True))
    rows = []
    for is_own in (rock == 0, rock == 1):
        vectors = np.concatenate([cylinders, spectra[is_own & is_learned]], dtype=float)
        state = run.design.detector.create().fit(vectors, np.arange(len(vectors)) < len(cylinders))
        own, other, target = map(
            run.design.build(state, "cpu").judge, (spectra[is_own & ~is_learned], spectra[~is_own], fresh)
        )
        level = threshold_from(own, PFA, dependence=1).value
        shares = {name: np.mean(scores > level) for name, scores in {"own": own, "other": other, "pd": target}.items()}
        rows.append(shares | {"auc": auc(target, other)})
    return rows


def rocks():
    for number, row in enumerate(measured_rocks()):
        print(
            "Threshold for 1e-2 on rock {}: its own rate is {own:.4f}, and the other's {other:.4f}. "
            "Simulated cylinders: Pd {pd:.3f}, AUC {auc:.3f}".format(number, **row)
        )


def paper():
    clutter("sonar-paper", "evaluate", JOBS / "sonar-paper.yaml")


def detectors():
    clutter("sonar-detectors", "evaluate", JOBS / "sonar-detectors.yaml")


def mines():
    clutter("mines", "evaluate", "--data", sample("mines_vs_rocks.csv"))


def pond():
    if not (WORK / "stand-in").exists():
        write_stand_in(WORK / "stand-in", seed=0, pings=1600)
    clutter("pond", "evaluate", JOBS / "sonar-pond.yaml", "--data", WORK / "stand-in", "--set=transfer.trials=100")


if __name__ == "__main__":
    every = (strength, false_alarms, scans, served, rocks, paper, detectors, mines, pond)
    cases = {case.__name__.replace("_", "-"): case for case in every}
    if not sys.argv[1:] or set(sys.argv[1:]) - set(cases):
        raise SystemExit(f"Name one or more of: {', '.join(cases)}.")
    for name in sys.argv[1:]:
        cases[name]()
