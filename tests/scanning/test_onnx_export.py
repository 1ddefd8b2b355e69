import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import clutterlib
from clutterlib import UsageError
from clutterlib.detectors.bundle import load_bundle, save_bundle
from clutterlib.detectors.design import Design, state_of
from clutterlib.detectors.onnx import checking
from clutterlib.detectors.onnx.checking import scorer_of
from clutterlib.features.level import FeatureMap
from clutterlib.plugins import FeaturesChoice
from clutterlib.scanning.onnx_export import export_model
from clutterlib.sensors.tile import RadarTile, WindowSpec
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene
from tests.helpers import column, noise, recording_of, tone

PAGE = Path(clutterlib.__file__).parents[1] / "docs/onnx.md"
RADAR_PROGRAM, SONAR_PROGRAM = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
CLOSE = {"atol": 1e-3, "rtol": 0}


@pytest.fixture(scope="module")
def radar_file(tmp_path_factory):
    export_model("radar", path := tmp_path_factory.mktemp("onnx") / "radar.onnx", prf=1000)
    return path


@pytest.fixture(scope="module")
def radar(radar_file):
    return scorer_of(radar_file.read_bytes())


@pytest.fixture(scope="module")
def detector(bundle):
    return bundle.detector("cpu")


def tile(iq, prf=1000.0, carrier=9.39e9):
    return RadarTile(iq.astype(np.complex64), slice(None), prf, carrier)


def metadata_of(content):
    return {entry.key: entry.value for entry in onnx.load_from_string(content).metadata_props}


def untrained(folder, detector, features=None, *, prf=1000.0, window=WindowSpec(), pols=None, **fields):  # noqa: B008
    """A radar bundle with random weights."""
    shape = (1,)
    if features:
        window_iq = torch.ones(1, len(pols or [None]), window.at(prf).length, dtype=torch.complex64)
        shape = tile(np.zeros(0), prf).feature_map(FeaturesChoice(name=features).create(), window)(window_iq).shape[1:]
    parts = {"detector": detector, "features": features, "polarisations": pols, "example_shape": shape}
    design = Design(**{"kind": "radar", "window": window, "records": None, "columns": None} | parts | fields)
    torch.manual_seed(0)
    state = state_of(design.network()) if design.is_network else {}
    if design.learns and not design.is_network:
        state = design.detector.create().fit(noise(0, 20, np.prod(shape)).real, np.arange(20) < 10)
    clutter_scores = noise(0, 4, 200).real.astype(np.float32)
    save_bundle(folder, design, state, clutter_scores, radars=[(1000, 9.39e9)], seed=0, job={}, seen=())
    return str(folder)


def test_the_graph_is_standard_and_real_and_holds_nothing_of_this_machine(radar_file):
    model = onnx.load(radar_file)
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    assert [onnx.helper.printable_value_info(value) for value in (*model.graph.input, *model.graph.output)] == [
        "%iq[FLOAT, cellsxpulsesx2]",
        "%score[FLOAT, cellsxwindows]",
        "%score_long[FLOAT, cellsxruns]",
    ]
    assert b".py" not in radar_file.read_bytes()


@pytest.mark.parametrize(
    ("cells", "pulses"),
    [(1, 512), (1, 639), (1, 640), (2, 2047), (1, 2048), (70, 512), (5, 7001), (1, 15_232), (1, 15_233), (2, 33_000)],
)
def test_both_heads_equal_the_librarys_for_any_number_of_cells_and_pulses(radar, detector, cells, pulses):
    iq = (noise(pulses, 1, cells, pulses) + tone(20, pulses)) * np.geomspace(1e-3, 1e4, cells)[:, None]
    score, long_score = detector.score_heads(tile(iq))
    own, own_long = radar(iq)
    np.testing.assert_allclose(own, score, **CLOSE, strict=True)
    np.testing.assert_allclose(own_long, long_score[:, :-12], **CLOSE, strict=True)


@pytest.mark.parametrize(("cells", "pulses", "windows"), [(3, 511, 0), (1, 1, 0), (2, 0, 0), (0, 640, 2)])
def test_too_few_pulses_or_no_cells_give_no_scores(radar, cells, pulses, windows):
    assert [scores.shape for scores in radar(noise(0, 1, cells, pulses))] == [(cells, windows), (cells, 0)]


@pytest.mark.parametrize("gain", [0, 1e-30, 1e28])
def test_silence_and_extreme_units_score_as_in_the_library(radar, detector, gain):
    iq = gain * noise(0, 1, 2, 1024)
    np.testing.assert_allclose(radar(iq)[0], detector.score(tile(iq)), **CLOSE, equal_nan=False)


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, -np.inf), 9.97e36])
def test_a_bad_sample_voids_the_scores_that_rest_on_it_and_no_others(radar, bad):
    iq = noise(0, 1, 3, 5120)
    score, long_score = radar(iq)
    iq[0, 1, 20 * 128] = bad
    score[1, 17:21] = long_score[1, 5:21] = np.nan
    for own, expected in zip(radar(iq), (score, long_score), strict=True):
        np.testing.assert_allclose(own, expected, **CLOSE)


def test_the_metadata_gives_the_windows_and_the_radar(radar_file, bundle):
    metadata = metadata_of(radar_file.read_bytes())
    assert (metadata.pop("kind"), metadata.pop("model_sha256")) == ("radar", bundle.sha256)
    values = {key: json.loads(text) for key, text in metadata.items()}
    assert json.loads(re.search(r"```json\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]) in values.pop("thresholds")
    windows = {"window_pulses": 512, "hop_pulses": 128, "window_s": 0.512, "hop_s": 0.128, "long_windows": 13}
    assert values == {"format_version": 1, "prf_hz": 1000, "carrier_hz": 9.39e9, "polarisations": []} | windows


@pytest.mark.parametrize("seconds", [0, 1, 2, 4])
def test_a_thresholds_rule_is_that_of_a_scan_with_the_models_threshold(radar_file, seconds):
    scan = clutterlib.scan(recording_of(noise(0, 1, 6000), carrier=9.39e9), pfa=1e-4, integrate=seconds)
    rules = json.loads(metadata_of(radar_file.read_bytes())["thresholds"])
    (rule,) = (row for row in rules if (row["pfa"], row["integrate_s"]) == (1e-4, seconds))
    assert set(scan.scores["threshold_source"].to_pylist()) == {"model"}
    np.testing.assert_allclose(column(scan, "threshold"), rule["threshold"], atol=1e-5)
    first_evidence = column(scan, rule["output"])[: rule["mean_of"]].mean()
    assert column(scan, "score_integrated")[0] == pytest.approx(first_evidence, abs=1e-5)


def test_the_program_of_the_page_finds_the_target_without_torch_and_agrees_with_a_scan(radar_file):
    counts, labels = simulate_scene(Scene(4, Radar(12_000, 8), scr_db=0), ["HH"])
    np.save(radar_file.with_name("counts.npy"), counts["HH"])
    barred = "import sys; sys.modules.update(torch=None, clutterlib=None, onnx=None, scipy=None)\n"
    program = (
        f"{barred}{RADAR_PROGRAM}\nnp.save('scores', session.run(['score'], {{'iq': corrected(counts, 1000)}})[0])"
    )
    options = {"cwd": radar_file.parent, "env": {"ORT_DISABLE_TELEMETRY": "1"}}
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, **options)
    cells = [int(cell) for cell in re.findall(r"cell (\d+)", printed)]
    assert np.bincount(cells).argmax() == next(label.cell for label in labels if label.label == "target")
    assert set(cells) <= {label.cell for label in labels}
    scanned = clutterlib.scan(recording_of(counts["HH"] @ [1, 1j])).scores.sort_by("cell")["score"]
    assert np.corrcoef(np.load(radar_file.with_name("scores.npy")).ravel(), scanned)[0, 1] > 0.99


def test_real_sea_scores_as_in_the_library(radar, detector, real):
    iq = real("ipix-30-cell07")[None, None, :40_000]
    np.testing.assert_allclose(radar(iq - iq.mean())[0], detector.score(tile(iq - iq.mean())), **CLOSE)


def test_the_sonar_model_scores_records_as_a_scan_does(clutter, tmp_path):
    status, printed, _ = clutter("export", "--model", "sonar", "--out", "new/sonar.onnx")
    assert (status, "records of 525 baseband samples" in printed, "Checked in" in printed) == (0, True, True)
    content = (tmp_path / "new/sonar.onnx").read_bytes()
    pings = noise(0, 40, 1501).real
    np.save("pings.npy", pings)
    scan = clutterlib.scan(clutterlib.open("pings.npy", sample_rate=40_000), model="sonar", pfa=1e-2)
    exec(SONAR_PROGRAM, names := {"np": np})
    iq = names["sonar_input"](pings[None], metadata_of(content))
    np.testing.assert_allclose(scorer_of(content)(iq[None] @ [1, 1j])[0][0], column(scan, "score"), **CLOSE)
    rule, *others = json.loads(metadata_of(content)["thresholds"])
    assert (rule["threshold"], len(others)) == (pytest.approx(column(scan, "threshold")[0], abs=1e-5), 4)


NETWORKS = {
    "the paper's": ({"name": "repvgg-a0", "widths": [8] * 5, "depths": [1] * 5}, "cwt", {"pols": ("HV", "VH")}),
    "alexnet": ({"name": "alexnet", "hidden": 8}, "stft", {"window": WindowSpec(0.4, 0.5)}),
    "resnet": ({"name": "resnet50", "depths": [1], "width": 4}, "velocity", {}),
    "bilstm": ({"name": "bilstm", "hidden": 4, "layers": 2}, "sequences", {}),
    "sliding": (
        {"name": "sliding", "width": 2},
        "spectrogram",
        {"window": WindowSpec(0.5, 0.15), "pols": ("HH", "VV")},
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_kind_of_network_exports(name, tmp_path):
    network, features, options = NETWORKS[name]
    model = untrained(tmp_path, network, features, prf=430.0, **options)
    export_model(model, tmp_path / "model.onnx", prf=430, carrier=5e9)
    counts = np.round(2 * noise(1, len(options.get("pols", [None])), 4, 2500) + 3 * tone(50, 2500))
    expected = load_bundle(model).detector("cpu").score(tile(counts, 430.0, 5e9))
    scores = scorer_of((tmp_path / "model.onnx").read_bytes())(counts)[0]
    # Random weights give much the same score to every window.
    np.testing.assert_allclose(scores, expected, atol=0.02 * expected.std(), rtol=0, strict=True)


class Recurrent(torch.nn.Module):
    """Its second pass begins in the state that its first one ends in."""

    def __init__(self, shape):
        super().__init__()
        self.lstm = torch.nn.LSTM(1, 2, num_layers=2)

    def forward(self, spectra):
        steps = spectra.permute(2, 0, 1)
        return self.lstm(steps[:2], self.lstm(steps)[1])[0][-1, :, : self.lstm.hidden_size] * 100


def test_a_plug_in_goes_to_a_uri_and_an_unlike_radar_gets_no_thresholds(
    clutter, outside_package, tmp_path, monkeypatch
):
    monkeypatch.setattr("outside_detectors.Perceptron.build", Recurrent)
    model = untrained(tmp_path, "perceptron", "periodogram")
    out = tmp_path / "a.onnx"
    out.write_bytes(onnx.ModelProto(producer_name="clutterlib").SerializeToString())  # an earlier export
    status, printed, _ = clutter("export", "--model", model, "--prf", "210", "--out", out.as_uri())
    assert status == 0
    assert all(text in " ".join(printed.split()) for text in ("Checked in", "assumed", "holds no thresholds"))
    assert metadata_of(out.read_bytes())["thresholds"] == "[]"


@dataclass
class Features:
    compute: object

    def build(self, *, pulses, prf, carrier):
        return FeatureMap(self.compute)


@pytest.mark.parametrize(
    ("compute", "cause"),
    [
        (lambda iq: iq.tanh().real[..., :64], "tanh of complex values"),
        (lambda iq: torch.from_numpy(np.abs(iq.numpy()))[..., :64], "not computed by torch"),
        (lambda iq: (iq.real if iq.real.sum() > 0 else iq.imag)[..., :64], "can't be exported"),
    ],
)
def test_features_that_are_no_graph_are_refused(compute, cause, outside_package, tmp_path, monkeypatch):
    model = untrained(tmp_path, "perceptron", "periodogram")
    monkeypatch.setattr("outside_detectors.Periodogram.build", Features(compute).build)
    with pytest.raises(UsageError, match=cause):
        export_model(model, tmp_path / "a.onnx", prf=1000)
    assert not list(tmp_path.glob("*.onnx"))


def test_a_graph_that_scores_otherwise_is_not_written(radar_file, tmp_path, monkeypatch):
    monkeypatch.setattr("clutterlib.scanning.onnx_export.Step", lambda *_: None)
    monkeypatch.setattr("clutterlib.scanning.onnx_export.graph_of", lambda _: onnx.load(radar_file))
    with pytest.raises(UsageError, match="scores differ from the library's"):
        export_model("radar", tmp_path / "a.onnx", prf=1000, carrier=3e9)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(checking, "has_runtime", lambda: False)
    assert export_model("radar", tmp_path / "a.onnx", prf=1000).difference is None


def test_models_that_are_no_network_are_refused(tmp_path):
    for model, why in {
        "echo": "a background that a scan estimates",
        untrained(tmp_path / "a", "os-cfar"): "os-cfar, is not a network",
        untrained(tmp_path / "b", "logistic", "sequences"): "logistic, is not a network",
        untrained(tmp_path / "c", "logistic", kind="table", columns=("x",)): "a table's rows",
        untrained(tmp_path / "d", "bilstm", "sequences", prf=500.0): r"it was trained on \(3, 256\)",
    }.items():
        with pytest.raises(UsageError, match=why):
            export_model(model, tmp_path / "a.onnx", prf=1000)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--out a.onnx", "either contacts or a model"),
        ("scan --model radar --prf 1000 --out a.onnx", "either contacts or a model"),
        ("scan --out a.onnx", "give it as --model"),
        ("scan --prf 1000 --out a.csv", "give it as --model"),
        ("--model radar --prf 1000 --max-expected-false 1 --out a.onnx", "Leave it out"),
        ("--model radar --out a.onnx", "Give it with --prf"),
        ("--model radar --prf 0 --out a.onnx", "--prf 0: out of range"),
        ("--model radar --prf nan --out a.onnx", "--prf nan: out of range"),
        ("--model radar --prf 1000 --carrier 9390 --out a.onnx", "out of range for a radar"),
        ("--model radar --prf 1000 --carrier 0 --out a.onnx", "--carrier 0: out of range"),
        ("--model sonar --prf 1000 --out a.onnx", "Leave out --prf"),
        ("--model radra --prf 1000 --out a.onnx", "not a model"),
        ("--model radar --prf 1000 --out a.csv", "End --out in .onnx"),
        ("--model radar --prf 1000 --out theirs.onnx", "not this command's to overwrite"),
    ],
)
def test_a_wrong_command_is_refused_and_writes_nothing(clutter, tmp_path, arguments, complaint):
    onnx.save(onnx.ModelProto(producer_name="another tool"), tmp_path / "theirs.onnx")
    status, _, errors = clutter("export", *arguments.split())
    assert (status, complaint in " ".join(errors.split())) == (2, True), errors
    assert [file.name for file in tmp_path.iterdir()] == ["theirs.onnx"]
