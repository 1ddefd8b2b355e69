"""A radar scan through each interface, another `--pfa`, and the report."""

import shutil
from functools import cache, partial
from itertools import count

import numpy as np
import requests

import clutterlib
from benchmarks.features.rows import Row, clutter, compared, python
from benchmarks.servers import infer, service
from benchmarks.timing import durations
from clutterlib.detectors.bundle import load_bundle
from clutterlib.scanning.plan import plan
from clutterlib.scanning.score import read_tiles
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.survey import survey
from clutterlib.sensors.kinds import for_model

A_SCRIPT = "A script that scans and writes nothing"
SCRIPT = """
import sys, clutterlib
for path in sys.argv[3:]:
    clutterlib.scan(clutterlib.open(path, prf=float(sys.argv[2])), model=sys.argv[1])
"""
COPY_TABLES = """
import sys, pyarrow.parquet as pq
pq.write_table(pq.read_table(sys.argv[1] + "/scores"), sys.argv[2])
"""
PLOT_TABLES = """
import sys, matplotlib.pyplot as plt, pyarrow.parquet as pq
plt.hist(pq.read_table(sys.argv[1] + "/scores")["score"].to_numpy(), 100)
plt.savefig(sys.argv[2])
"""


def beside_its_model(case, model="radar"):
    """The limit is the detector alone, on tiles that are already corrected."""
    bundle = load_bundle(model)
    detector = bundle.detector()
    files = case.files
    tiles = []
    for path in files:
        recording = for_model(clutterlib.open(path, prf=case.prf), detector.kind, detector.records)
        surveyed = survey(recording, recording.polarisations)
        for slab in plan(recording, bundle.manifest, Settings()).slabs():
            tiles += [tile for _, tile, *_ in read_tiles(recording, detector, surveyed, slab)]

    def scan():
        return [clutterlib.scan(clutterlib.open(path, prf=case.prf), model=model) for path in files]

    return compared("clutterlib.scan", case.name, scan, "The model alone", lambda: list(map(detector.score, tiles)))


def scan_command(inputs, case, *options):
    out = inputs.new_folder() / "out"
    clutter("scan", case.path, "--out", out, f"--prf={case.prf}", *options)
    inputs.scanned[case] = out


@cache
def script_seconds(case, model):
    return durations(partial(python, "-c", SCRIPT, model, case.prf, *case.files))[0]


def beside_a_script(inputs, case, *options, model="radar"):
    (seconds,) = durations(partial(scan_command, inputs, case, f"--model={model}", *options))
    return Row(" ".join(["clutter scan", *options]), case.name, seconds, A_SCRIPT, script_seconds(case, model))


def finished_scan(inputs, case):
    if case not in inputs.scanned:
        scan_command(inputs, case)
    return inputs.scanned[case]


def library(inputs):
    clutterlib.scan(clutterlib.open(inputs.brief.path, prf=1000))  # the first call imports
    return map(
        beside_its_model, (inputs.brief, inputs.long, inputs.wide, inputs.polarimetric, inputs.fast, inputs.many)
    )


def command(inputs):
    for case in (inputs.brief, inputs.wide, inputs.polarimetric, inputs.fast, inputs.many):
        yield beside_a_script(inputs, case)


def ray(inputs):
    """`--stats` makes a scan of any size run on Ray. Its time includes starting the cluster."""
    for case in (inputs.wide, inputs.many):
        yield beside_a_script(inputs, case, "--stats")


def http(inputs):
    """One caller, which waits for each answer."""
    session = requests.Session()

    def served(iq, prf):
        infer(session, server.url, iq, prf=prf).raise_for_status()

    def scanned(iq, prf):
        clutterlib.scan(clutterlib.from_array(iq, prf=prf))

    with service(folder=inputs.new_folder()) as server:
        for case, pulses in (
            (inputs.brief, 512),
            (inputs.polarimetric, None),
            (inputs.wide, 2048),
            (inputs.fast, None),
        ):
            iq = clutterlib.open(case.path, prf=case.prf).read(pulses=slice(pulses)).T.astype(np.complex64)
            for run in (served, scanned):  # each sets up for a pulse rate at its first sight of it
                run(iq[: round(case.prf), :1], case.prf)
            name = f"{len(iq):,} pulses × {iq.shape[1]:,} at {case.prf / 1000:g} kHz"
            yield compared(
                "POST …/infer", name, partial(served, iq, case.prf), "clutterlib.scan", partial(scanned, iq, case.prf)
            )


def pfa(inputs):
    rates = (1e-2 / number for number in count(1))

    def again(case, out):
        clutter("scan", case.path, "--out", out, f"--prf={case.prf}", f"--pfa={next(rates)}")

    for case in (inputs.polarimetric, inputs.many):
        out = finished_scan(inputs, case)
        copy = partial(python, "-c", COPY_TABLES, out, inputs.new_folder() / "scores.parquet")
        yield compared("Another --pfa", case.name, partial(again, case, out), "PyArrow copying the scores", copy)


def report(inputs):
    def anew(out):
        shutil.rmtree(out / "pages", ignore_errors=True)
        clutter("report", out)

    for case in (inputs.wide, inputs.polarimetric, inputs.many):
        out = finished_scan(inputs, case)
        plot = partial(python, "-c", PLOT_TABLES, out, inputs.new_folder() / "scores.png")
        yield compared("clutter report", case.name, partial(anew, out), "One Matplotlib plot of the scores", plot)
