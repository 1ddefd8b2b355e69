"""What holds for every detector, through a bundle and a scan."""

import numpy as np
import pytest

import clutterlib
from clutterlib.detectors.bundle import load_bundle, save_bundle
from clutterlib.detectors.design import state_of
from clutterlib.plugins import DetectorChoice, registered
from clutterlib.sensors.tile import RadarTile
from tests.helpers import noise, recording_of, run_of, scored

# The larger RepVGGs differ from these only in their numbers.
SMALLER = {
    "alexnet": {"hidden": 16},
    "resnet18": {"width": 4},
    "resnet50": {"width": 4},
    "anmf": {"block": 4},
    "boosting": {"rounds": 2},
}
NAMES = [
    name
    for name in registered("detectors")
    if not name.startswith(("repvgg-a", "repvgg-b", "highlight"))
    and getattr(DetectorChoice(name=name).create(), "kind", "radar") == "radar"
]


def bundle_of(folder, small_file, changes):
    design = run_of({"data.paths": str(small_file), "window": {"length_s": 0.256, "hop_s": 0.256}} | changes).design
    state = state_of(design.network()) if design.is_network else {}
    if design.learns and not design.is_network:
        tile = RadarTile(noise(0, 1, 8, 5120).astype(np.complex64), slice(None), 1000.0, 9.39e9)
        vectors = design.describer()(tile, np.ones((8, 20), bool)).astype(float).reshape(160, -1)
        state = design.detector.create().fit(vectors, np.arange(160) % 2 == 0)
    scores = noise(1, 2, 40).real.astype(np.float32)
    save_bundle(folder, design, state, scores, radars=[(1000, 9.39e9)], seed=0, job={}, seen=())
    return load_bundle(folder)


@pytest.mark.parametrize("name", [*NAMES, "perceptron", "steadiness", "nearest-mean"])
def test_a_score_depends_on_neither_the_tiles_nor_the_gain(tmp_path, small_file, outside_package, name):
    bundle = bundle_of(tmp_path, small_file, {"detector": {"name": name} | SMALLER.get(name, {})})
    iq = noise(2, 16, 2048)
    iq[4] = 0
    whole = scored(recording_of(iq), bundle.detector("cpu")).arrays()[0][0]
    cut = scored(recording_of(iq * 2**-20), bundle.detector("cpu"), (3, 4)).arrays()[0][0]
    np.testing.assert_array_equal(np.isnan(whole).all(axis=1), np.arange(16) == 4)
    assert np.isfinite(np.delete(whole, 4, axis=0)).all()
    assert np.nanstd(whole) > 0
    np.testing.assert_allclose(cut, whole, atol=1e-4)
    assert len(clutterlib.scan(recording_of(iq), model=tmp_path, integrate=30).scores) == 15 * 8


def test_a_detector_of_two_polarisations_scans_them_as_one(tmp_path, small_file):
    bundle_of(tmp_path, small_file, {"data.pols": "hv+vh", "features": "cwt"})
    assert clutterlib.scan(clutterlib.open(small_file), model=tmp_path).scores["pol"].unique().to_pylist() == ["HV+VH"]


@pytest.mark.parametrize(
    ("changes", "prf", "cause"),
    [({"detector": "ca-cfar"}, 1000, "needs 6 cells"), ({"features": "cwt"}, 2000, "Train it at this pulse rate")],
)
def test_a_recording_that_a_detector_cannot_score_is_refused(tmp_path, small_file, changes, prf, cause):
    bundle_of(tmp_path, small_file, changes)
    with pytest.raises(clutterlib.RecordingError, match=f"^array: .*{cause}"):
        clutterlib.scan(recording_of(noise(3, 2, 2048), prf), model=tmp_path)
