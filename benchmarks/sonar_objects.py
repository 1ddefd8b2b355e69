"""Detectors for a user's own object: whether the sonar paper's simulated echoes help, beside measured pings alone.

Each scene is trained on as `clutter train` does, but in this process. Name `cork`, `simulated` or `scans`.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import signal

import clutterlib
from benchmarks.sonar import sample
from clutterlib.evaluation.results import run_metrics
from clutterlib.scanning.plan import whole_extent
from clutterlib.scanning.scan import survey_and_score
from clutterlib.simulate.sonar.echoes import Echoes, energy_of
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.training.examples.recorded import examples_of
from clutterlib.training.fit import FitData, fit
from clutterlib.training.folders import RunFolder, ScoreTable
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.labelled_data import open_recordings
from clutterlib.training.planning import plan_run
from clutterlib.training.splits import TARGET, Part

PFA, SEEDS = 1e-2, range(3)
DETECTORS = {
    "Default": {},
    "Measured alone": {"simulation.echoes": 0},
    "The paper's PCA and logistic": {"detector": {"name": "logistic", "variance": 0.99}, "features": "spectrum"},
    "Baseline `peak`": {"detector": "peak"},
}
CORK_BANDS = {"Cork, 10 to 30 kHz": None, "Cork, 17.5 to 22.5 kHz": (17_500, 22_500)}
CORK_MARK = "recording,cell,start_s,end_s,label,mark,marks_version,near_ms,far_ms\ncork.npz,,0,360,target,1,1,5.1,6.4"
TESTED_PINGS = range(252, 352)
CORK_SAMPLES = slice(475, 775)  # of the raw pings, which hold its echo
HARBOUR = Setup(
    sample_rate=96_000, sweep_hz=(20_000, 40_000), pulse_s=2e-3, record_samples=600, length_m=1, radius_m=0.15,
    rock_size_m=(0.5, 1.3), jitter_s=0, depth_m=20, height_m=10, range_m=40,
)  # fmt: skip
HARBOUR_SAMPLES, HARBOUR_ECHO_SAMPLE = 3000, 1700


def planned(changes):
    job = Draft("the job", {"object": {}}).changed(changes).job()
    return plan_run(job, open_recordings(job))


def trained(run, out):
    """Writes `out/bundle` and `out/scores.parquet`, and returns the figures of `metrics.json`."""
    batches = [make() for make in examples_of(run, Part.TRAIN, {}).makers] if run.trains else []
    *_, (_, checkpoint) = fit(run, FitData(lambda _: batches, 0, None), None, torch.device("cpu"))
    detector = run.design.build(checkpoint.weights, "cpu")
    table = ScoreTable(run)
    for item in run.recordings:
        extent = whole_extent(item.recording, run.design, run.channels(item))
        table.add(item, survey_and_score(item.recording, detector, extent)[0], seconds=0)
    out.mkdir(parents=True, exist_ok=True)
    (folder := RunFolder(out)).commit(run, checkpoint.weights, table.finish(), [])
    return run_metrics(run, folder, pd.DataFrame)


def share_detected(run, out, threshold, path, cells_later=0):
    """Of the object's tested records, in another file with the same pings and cells."""
    classes, parts = run.classes_and_parts(max(run.recordings, key=lambda item: np.isfinite(item.echo_offsets).sum()))
    cell, ping = np.nonzero((classes == TARGET) & (parts == Part.TEST))
    scores = clutterlib.scan(clutterlib.open(path), model=out / "bundle").scores.to_pandas()
    wanted = pd.MultiIndex.from_arrays([cell + cells_later, ping.astype(float)])
    return np.mean(scores.set_index(["cell", "time_s"])["score"][wanted] > threshold)


def cork_files(folder, band_hz=None):
    """The cork and the empty table, and the empty table with the cork's echo added. Each may be filtered to a band."""
    cork, empty = (dict(np.load(sample(f"airsas-20k-{name}.npz"))) for name in ("object", "empty"))
    echo = np.zeros(cork["pings"].shape)
    taper = signal.windows.tukey(CORK_SAMPLES.stop - CORK_SAMPLES.start, 0.15)
    echo[:, CORK_SAMPLES] = (cork["pings"] - empty["pings"].mean(axis=0))[:, CORK_SAMPLES] * taper
    pings = {
        "cork": cork["pings"],
        "empty": empty["pings"],
        "6 dB weaker": empty["pings"] + echo / 2,
        "12 dB weaker": empty["pings"] + echo / 4,
        "farther": empty["pings"] + np.roll(echo, 250, axis=1),
    }
    pulse = cork["pulse"]
    if band_hz:  # the matched filter then passes only that band
        taps = signal.firwin(121, band_hz, pass_zero=False, fs=float(cork["sample_rate"]))
        pulse = np.convolve(np.pad(pulse, (0, 20)), taps, "same")
        pings = {name: signal.oaconvolve(own, taps[None], "same", axes=1) for name, own in pings.items()}
    folder.mkdir(exist_ok=True)
    for name, own in pings.items():
        np.savez(folder / name, **cork | {"pings": own, "pulse": pulse})
    return {name: str(folder / f"{name}.npz") for name in pings}


def harbour_file(path, seed, kind=None, *, pings=360, tcr_db=0.0, k_shape=2.0):
    """A turntable on the seabed, with a `cylinder`, a `rock` or nothing. A rock has new highlights in every ping."""
    rng = np.random.default_rng(seed)
    echoes = Echoes(HARBOUR, HARBOUR_SAMPLES)
    spectra = echoes.seabed(rng, np.full(pings, k_shape))
    if kind:
        range_m = np.array(HARBOUR.range_m[:1])
        turned = np.linspace(0, 360, pings, endpoint=False)
        scattered = echoes.cylinder(turned, range_m) if kind == "cylinder" else echoes.rocks(rng, pings, tilted=True)
        echo = echoes.received(scattered, range_m, np.array([HARBOUR_ECHO_SAMPLE / HARBOUR.sample_rate]))
        energy = 10 ** (tcr_db / 10) * len(echoes.bins) * HARBOUR.record_samples / HARBOUR_SAMPLES
        spectra += echo * np.sqrt(energy / energy_of(echo))
    np.savez(path, pings=echoes.waveforms(spectra), sample_rate=HARBOUR.sample_rate, band_hz=HARBOUR.sweep_hz)
    return f"{path}.npz"


def compare(scene, folder, data, others):
    """A row for each detector: its figures, and the share detected in each of `others`, by name. Means over SEEDS."""
    for name, changes in DETECTORS.items():
        first = planned({"data": data} | changes)
        rows = []
        for seed in SEEDS if first.trains else SEEDS[:1]:
            run = plan_run(first.job.model_copy(update={"seed": seed}), first.recordings)
            metrics = trained(run, folder / "run")
            shares = {
                key: share_detected(run, folder / "run", metrics["threshold"], *own) for key, own in others.items()
            }
            rows.append({"Pd": metrics["pd"], "Pfa": metrics["pfa_realised"], "AUC": metrics["auc"]} | shares)
        figures = pd.DataFrame(rows).mean()
        print(f"| {scene} | {name} |", *(f"{key} {value:.3f} |" for key, value in figures.items()), flush=True)


def cork(folder):
    for scene, band_hz in CORK_BANDS.items():
        files = cork_files(folder, band_hz)
        others = {name: (files[name],) for name in ("6 dB weaker", "12 dB weaker")} | {"farther": (files["farther"], 2)}
        compare(scene, folder, {"paths": files["cork"], "empty": files["empty"]}, others)


def simulated(folder):
    cylinder, rock, other_rock = (
        harbour_file(folder / name, seed, name.split()[-1])
        for seed, name in enumerate(("cylinder", "rock", "other rock"))
    )
    empty = harbour_file(folder / "empty", 3)
    others = {"6 dB weaker": (harbour_file(folder / "weaker", 4, "cylinder", tcr_db=-6),), "other rocks": (other_rock,)}
    compare("Cylinder against the seabed", folder, {"paths": cylinder, "empty": empty}, others)
    compare("Cylinder against seabed and rocks", folder, {"paths": cylinder, "empty": [empty, rock]}, others)


def scans(folder):
    """Of the tested pings alone. The reference is the empty table's other pings."""
    print("| Band | Trained on | Threshold from | Pings with the cork found | Pfa, empty table | Its contacts found |")
    (marks := folder / "marks.csv").write_text(CORK_MARK)
    for scene, band_hz in CORK_BANDS.items():
        files = cork_files(folder, band_hz)
        cork, empty = (clutterlib.open(files[name]) for name in ("cork", "empty"))
        for way, data in {"--empty": {"empty": files["empty"]}, "a mark alone": {"labels": str(marks)}}.items():
            trained(planned({"data": {"paths": files["cork"]} | data}), folder / "run")
            for reference in (None, some_pings(empty, range(TESTED_PINGS.start - 7))):
                options = {"model": folder / "run" / "bundle", "pfa": PFA, "reference": reference}
                with_cork, without = (
                    clutterlib.scan(some_pings(own, TESTED_PINGS), **options) for own in (cork, empty)
                )
                scores = with_cork.scores.to_pandas().query("detected and 0.8 < peak_range_m < 1.2")
                row = (
                    " and ".join(entry["source"] for entry in without.summary["thresholds"]),
                    f"{scores['time_s'].nunique() / len(TESTED_PINGS):.2f}",
                    f"{np.mean(without.scores['detected']):.3f}",
                    np.sum(without.contacts["expected_false"].to_numpy() < 0.01),
                )
                print(f"| {scene} | {way} |", *(f"{value} |" for value in row), flush=True)


def some_pings(recording, pings):
    def read_parts(channel, samples, rows):
        own = pings[rows]
        return recording.read_parts(channel, samples, slice(own.start, own.stop, own.step))

    return replace(recording, pulses=len(pings), read_parts=read_parts)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (cork, simulated, scans)}
    if not sys.argv[1:] or set(sys.argv[1:]) - set(cases):
        raise SystemExit(f"Name one or more of: {', '.join(cases)}.")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as work:
            cases[name](Path(work))
