"""What several test modules need."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.io import netcdf_file, savemat

import clutterlib
from clutterlib.scanning.plan import Extent, plan
from clutterlib.scanning.request import Request
from clutterlib.scanning.scan import survey_and_score
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.survey import survey
from clutterlib.sensors.radar.corrections.correcting import read_corrected
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from clutterlib.storage.scan_folder import ScanFolder, StagedResult, write_table
from clutterlib.training.jobs.draft import Draft
from clutterlib.training.jobs.files import read_job
from clutterlib.training.labelled_data import open_recordings
from clutterlib.training.planning import plan_run

CLUTTER = [sys.executable, "-m", "clutterlib"]
JOBS = Path(__file__).parents[1] / "jobs"
OUTSIDE = Path(__file__).parent / "outside"  # holds a user's package, as installed


def run_clutter(*arguments, **options):
    return subprocess.run([*CLUTTER, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def noise(seed, *shape):
    """Circular Gaussian, of unit power."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def tone(hz, pulses, prf=1000.0):
    return np.exp(2j * np.pi * hz * np.arange(pulses) / prf)


def scene_iq(seed=0, *, cells=12, pulses=32_768, **settings):
    """A simulated scene's HH counts as complex (cells, pulses), and its labels."""
    counts, labels = simulate_scene(Scene(seed, Radar(pulses, cells), **settings), ["HH"])
    return counts["HH"][..., 0] + 1j * counts["HH"][..., 1], labels


def recording_of(iq, prf=1000.0, **options):
    return clutterlib.from_array(iq.T, prf=prf, **options)


def corrected(iq):
    """The survey of (cells, pulses) at 1 kHz, and all of it corrected."""
    recording = recording_of(iq)
    surveyed = survey(recording, [None])
    return surveyed, read_corrected(recording, surveyed, None, slice(0, len(iq)), slice(0, iq.shape[1]))


def draft_of(changes, job=None):
    """A job from jobs/, or an empty one, with changes such as {"training.epochs": 1}."""
    return (read_job(JOBS / f"{job}.yaml") if job else Draft("the job", {})).changed(changes)


def run_of(changes, job=None, **options):
    job = draft_of(changes, job).job()
    return plan_run(job, open_recordings(job), **options)


def scored(recording, detector, shape=None):
    """Its grid of scores, made in slabs of `shape`, cells × windows, if one is given."""
    with mock.patch.object(Extent, "slab_shape", shape or Extent.slab_shape):
        return survey_and_score(recording, detector, plan(recording, detector, Settings()))[0]


def column(result, name):
    return result.scores[name].to_numpy()


def committed(out, bundle, *results):
    """A scan's folder that holds these results of `clutterlib.scan`, and no report yet."""
    folder = ScanFolder(out)
    out.mkdir(parents=True, exist_ok=True)
    _, staging = folder.begin(Request([], out).description(bundle, None))
    for result in results:
        stage = StagedResult(staging, result.summary["recording"])
        for name in ("scores", "events", "excerpts", "plots"):
            write_table(stage.file(name), getattr(result, name))
        stage.seal(result.summary)
        folder.commit(stage)
    return folder


def write_ipix(path, adc, *, order=(0, 1, 2, 3), azimuth=128.9, **attributes):
    """An IPIX file written by SciPy, so that the reader is not tested against our own writer."""
    names = ("nsweep", "ntxpol", "nrange", "nadc") if adc.ndim == 4 else ("nsweep", "nrange", "nadc")
    with netcdf_file(path, "w") as file:
        for key, value in ({"Campaign": "OHGR - Dartmouth", "TX_polarization": "A"} | attributes).items():
            setattr(file, key, value + "\0")
        for name, length in zip(names, adc.shape, strict=True):
            file.createDimension(name, length)
        for name, value in (("RF_frequency", 9.39), ("PRF", 1000), ("antenna_beamwidth", 0.9)):
            file.createVariable(name, "f", ()).data[...] = value
        for name, value in zip(("like_I", "like_Q", "cross_I", "cross_Q"), order or (), strict=False):
            file.createVariable(f"adc_{name}", "i", ()).data[...] = value
        file.createVariable("range", "f", ("nrange",))[:] = 2574 + 15 * np.arange(adc.shape[-2])
        file.createVariable("azimuth_angle", "f", ("nsweep",))[:] = azimuth
        stored = adc.view(np.int8) if adc.dtype == np.uint8 else adc
        file.createVariable("adc_data", stored.dtype, names)[:] = stored
    return path


def write_sdrdsp(path, short, long):
    """A Yantai file of 2021, from its T1 and T2 echoes, each (pulses, cells)."""
    header = np.zeros((len(short), 48))
    header[:, [9, 10, 11, 25]] = 60, 0.0775, 0.435, 1697
    header[:, 13] = 5_721_200 + 100 * ((np.arange(len(short)) + 992) // 1600)
    savemat(path, {"amplitude_complex_T1": short, "amplitude_complex_T2": long, "amplitude_complex_info": header})
    return path
