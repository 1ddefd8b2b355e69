import subprocess
import sys

import numpy as np
import pytest
import torch

from clutterlib import UsageError
from clutterlib.detectors.networks.repvgg import SMALL
from clutterlib.detectors.networks.sliding import SlidingSize
from clutterlib.training import fit as fitting
from clutterlib.training.checkpoint import (
    CHECKPOINT,
    RAY_TRAIN,
    Checkpoint,
    Position,
    collect_checkpoint,
    read_checkpoint,
)
from clutterlib.training.fit import FitData
from clutterlib.training.folders import claim
from clutterlib.training.gradient_descent import GradientDescent, learning_rate
from clutterlib.training.jobs.job import Training
from tests.helpers import JOBS, draft_of, run_of
from tests.training.in_process import fit_into

CPU = torch.device("cpu")
FROZEN = Training(freeze_norm=True, class_weights={"target": 20, "clutter": 1})


def network_and_batch():
    """Its first half is nearly all target, and its second all clutter."""
    torch.manual_seed(0)
    return SMALL.build((1, 61, 32)), torch.randn(16, 1, 61, 32), (torch.arange(16) < 7).long()


def flat_gradients(network):
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()]).numpy()


def one_of_two_workers(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    network, examples, labels = network_and_batch()
    loss = GradientDescent(network, FROZEN, CPU, mixed_precision=False).gradients(
        examples.chunk(2)[rank], labels.chunk(2)[rank]
    )
    np.save(f"{folder}/{rank}.npy", np.append(flat_gradients(network), loss))
    torch.distributed.destroy_process_group()


def test_two_workers_with_uneven_classes_get_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    code = "import sys; from tests.training.test_fit import *; one_of_two_workers(int(sys.argv[1]), sys.argv[2])"
    workers = [subprocess.Popen([sys.executable, "-c", code, rank, tmp_path], cwd=JOBS.parent) for rank in "01"]
    assert [worker.wait(300) for worker in workers] == [0, 0]
    network, examples, labels = network_and_batch()
    loss = torch.nn.CrossEntropyLoss(torch.tensor([1.0, 20.0]))(network.eval()(examples), labels)
    loss.backward()
    plain = np.append(flat_gradients(network), loss.item())
    network = network_and_batch()[0]
    own = GradientDescent(network, FROZEN, CPU, mixed_precision=False).gradients(examples, labels)
    assert np.abs(plain).max() > 0.1
    for found in (np.append(flat_gradients(network), own), *(np.load(tmp_path / f"{rank}.npy") for rank in "01")):
        print(f"largest difference: {np.abs(found - plain).max():.1e}")
        np.testing.assert_allclose(found, plain, atol=1e-5, rtol=0)


def test_the_papers_rate_falls_by_a_tenth_each_epoch():
    settings = draft_of({}, "paper-recipe").job().training
    assert [learning_rate(settings, epoch, 40, 75) for epoch in (0, 1, 24)] == pytest.approx(
        [1e-3, 9e-4, 7.977e-5], rel=1e-3
    )


def fitted(folder, changes, *, stop_after=None, flipped=False):
    run = run_of({"simulation.train_seas": 1, "training": {"epochs": 3, "batch_size": 32}} | changes)
    training, validation = (
        run.source.paired_examples(run.design, run.job.simulation.mix, 12, (seed,)) for seed in (0, 1)
    )
    training["label"][training["label"] >= 0] ^= flipped
    return fit_into(
        folder, run, FitData(lambda _: [training], training["label"].size, lambda _: [validation]), stop_after
    )


SLIDING = {"detector": {"name": "sliding", "width": 4}, "training.optimiser": "muon", "training.batch_size": 8 * 13}


@pytest.mark.parametrize("changes", [{"detector": "repvgg-small"}, {"detector": "perceptron"}, SLIDING])
def test_a_fit_stopped_in_mid_epoch_ends_as_if_it_never_was(tmp_path, monkeypatch, outside_package, changes):
    whole = fitted(tmp_path / "whole", changes)
    monkeypatch.setattr(fitting, "CHECKPOINT_EVERY_S", -1)
    monkeypatch.setattr(fitting, "REPORT_EVERY_S", -1)
    stopped = fitted(tmp_path / "cut", changes, stop_after=11).position
    assert (stopped.epoch, stopped.steps, stopped.finished) == (1, 2, False)
    resumed = fitted(tmp_path / "cut", changes)
    assert [row["loss"] for row in resumed.position.curve] == pytest.approx(
        [row["loss"] for row in whole.position.curve]
    )
    for name, value in whole.weights.items():
        np.testing.assert_allclose(resumed.weights[name], value, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "long_label"), [([0] * 13, 0), ([0] * 12 + [1], 1), ([-1] * 12 + [1], 1), ([0] * 12 + [-1], None)]
)
def test_the_long_head_learns_a_target_in_any_window_and_clutter_in_all(labels, long_label):
    torch.manual_seed(0)
    network, picture = SlidingSize(2).build((20, 13, 64)), torch.randn(1, 20, 13, 64)
    descent = GradientDescent(network, Training(freeze_norm=True), torch.device("cpu"), mixed_precision=False)
    window, long = (head[0].tolist() for head in network(picture))
    counted = [pair for pair in zip(window + 13 * long, labels + 13 * [long_label], strict=True) if pair[1] in (0, 1)]
    expected = np.mean([np.logaddexp(0, -logit if label else logit) for logit, label in counted])
    assert descent.gradients(picture, torch.tensor([labels])) == pytest.approx(expected, abs=1e-5)


def test_mixed_precision_learns_nearly_as_float32_does(tmp_path, monkeypatch):
    monkeypatch.setattr("clutterlib.training.gradient_descent.half_type", lambda _: torch.bfloat16)  # on any CPU
    curves = (
        fitted(tmp_path / str(mixed), {"compute.mixed_precision": mixed}).position.curve for mixed in (False, True)
    )
    full, half = ([row["loss"] for row in curve] for curve in curves)
    assert half != full
    assert half == pytest.approx(full, abs=0.05)
    assert half[-1] < 0.8 * half[0]


def test_a_loss_that_turns_nan_stops_the_fit_and_keeps_good_weights(tmp_path):
    with pytest.raises(UsageError, match=f"the loss was nan in epoch 1.*{CHECKPOINT}"):
        fitted(tmp_path, {"training.learning_rate": 1e30})
    kept = read_checkpoint(tmp_path)
    assert not kept.position.finished
    assert max(np.abs(value).max() for value in kept.weights.values()) < 10


def test_fine_tuning_on_wrong_labels_keeps_the_model_it_started_from(tmp_path, bundle):
    kept = fitted(tmp_path, {"model": "radar", "training.learning_rate": 1e-2}, flipped=True)
    assert [row["epoch"] for row in kept.position.curve if row.get("best")] == [0]
    assert all(np.array_equal(kept.weights[name], value) for name, value in bundle.state.items())


def test_the_latest_checkpoint_is_read_wherever_it_lies_and_is_collected(tmp_path):
    def save(folder, position):
        Checkpoint(position, {"w": np.array([position.epoch, position.steps])}).save(folder)

    save(tmp_path, Position(epoch=1))
    for epoch, steps in ((2, 900), (10, 20), (10, 100), (9, 0)):
        position = Position(epoch=epoch, steps=steps)
        save(tmp_path / RAY_TRAIN / position.folder_name(), position)
    assert read_checkpoint(tmp_path).weights["w"].tolist() == [10, 100]
    collect_checkpoint(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [CHECKPOINT]
    assert read_checkpoint(tmp_path).position == Position(epoch=10, steps=100)


def test_a_folder_takes_one_job_one_command_and_one_writer(tmp_path):
    def enter(command="train", epochs=1):
        with claim(tmp_path, command, {"training": {"epochs": epochs}}, writes=["bundle"]) as difference:
            return difference

    (tmp_path / "bundle").mkdir()
    with pytest.raises(UsageError, match="not this command's to overwrite"):
        enter()
    (tmp_path / "bundle").rmdir()
    with claim(tmp_path, "train", {"training": {"epochs": 1}}, writes=["bundle"]):
        (tmp_path / "bundle").mkdir()
        with pytest.raises(UsageError, match="another process"):
            enter()
    with pytest.raises(UsageError, match=r"another job, in which training\.epochs is 1 and not 2"):
        enter(epochs=2)
    with pytest.raises(UsageError, match="results of `clutter train`"):
        enter("tune")
    assert enter() == ""
