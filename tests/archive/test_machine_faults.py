"""A fault of the machine is never put down to the file."""

import errno
import signal
from functools import partial

import pytest
import torch

from benchmarks.archives import largest_difference, library_tables, tables_of
from clutterlib.detectors.bundle import Bundle
from clutterlib.detectors.network import best_device
from clutterlib.detectors.sliding import SlidingDetector
from clutterlib.errors import ClutterError, MachineError, RecordingError
from clutterlib.pipelines.scan import stage_runner
from clutterlib.readers.machine_faults import machine_fault
from clutterlib.readers.sandbox import Sandbox, packed
from clutterlib.service.messages import RefusedError
from clutterlib.storage.scan_folder import ScanFolder

GPU_FAULTS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
    RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with …"),
    RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"),
    AssertionError("Torch not compiled with CUDA enabled"),
]


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_gpu_that_is_listed_and_cannot_compute_means_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raising(GPU_FAULTS[1]))
    assert best_device() == "cpu"


@pytest.mark.parametrize("fault", GPU_FAULTS)
def test_when_the_gpu_fails_the_cpu_finishes_the_scan(scan, in_process, archive, tmp_path, monkeypatch, fault):
    expected = library_tables(archive)
    build = Bundle.detector
    devices = []

    def detector(bundle, device, **options):
        devices.append(device)
        built = build(bundle, "cpu", **options)
        if device == "cuda":
            built.score_heads = raising(fault)
        return built

    monkeypatch.setattr(Bundle, "detector", detector)
    monkeypatch.setattr(stage_runner, "best_device", lambda: "cuda")
    assert (scan().exit_status, devices) == (0, ["cuda", "cpu"])
    assert largest_difference(tables_of(tmp_path / "out"), expected) < 1e-4


def test_a_gpu_fault_with_no_way_round_stops_the_scan_and_fails_no_file(scan, tmp_path, monkeypatch):
    monkeypatch.setattr(SlidingDetector, "score_heads", raising(GPU_FAULTS[0]))
    with pytest.raises(MachineError, match="GPU failed"):
        scan()
    assert ScanFolder(tmp_path / "out").recordings() == []


@pytest.mark.parametrize(
    ("place", "fault", "resource"),
    [
        ("clutterlib.pipelines.scan.stage_runner.survey_and_score", lambda *_: torch.empty(2**55), "memory"),
        ("clutterlib.pipelines.scan.stage_runner.survey_and_score", lambda *_: bytearray(2**55), "memory"),
        ("clutterlib.readers.formats.npy.read", raising(MemoryError()), "memory"),
        ("clutterlib.readers.formats.npy.read", raising(OSError(errno.EMFILE, "Too many")), "file handles"),
    ],
)
def test_what_the_machine_ran_out_of_is_named_and_the_next_scan_mends_it(scan, monkeypatch, place, fault, resource):
    with monkeypatch.context() as patch:
        patch.setattr(place, fault)
        outcome = scan()
    assert (outcome.exit_status, len(outcome.failures)) == (1, 2)
    for failure in outcome.failures.values():
        assert f"the machine ran out of {resource}" in str(failure)
        assert "Check" not in str(failure)
    assert scan().scored == 2


def test_a_files_own_fault_stays_the_files_though_it_is_its_own_cause():
    error = RecordingError("a.npy: it is cut short.")
    error.__cause__ = error
    assert machine_fault("a.npy", error) is None


def test_a_process_that_the_system_keeps_killing_is_the_machines_fault():
    sandbox = Sandbox(packed(partial(int, signal.SIGKILL)))
    with pytest.raises(MachineError, match="memory") as raised:
        sandbox.call("a.npy", signal.raise_signal, patience_s=5)
    assert RefusedError.of(raised.value, str).status_code == 503


def test_a_worker_that_cannot_start_stops_the_scan_and_fails_no_file(scan, tmp_path, monkeypatch):
    monkeypatch.setattr(stage_runner.StageRunner, "__init__", raising(ImportError("No module named 'mine'")))
    with pytest.raises(ClutterError, match=r"could not start \(ImportError"):
        scan()
    assert ScanFolder(tmp_path / "out").recordings() == []
