"""Training on a marks file, without Ray."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.false_echoes import BUOY_CELL, FALSE_CELL, LAND_CELL, recording_at_site
from clutterlib import UsageError
from clutterlib.detectors.bundle import save_bundle
from clutterlib.training.examples.marked import marked_shards
from clutterlib.training.gradient_descent import GradientDescent
from clutterlib.training.labelled_data import recording_notes
from clutterlib.training.splits import CLUTTER, NEITHER, TARGET, Part
from tests.helpers import noise, recording_of, run_of, scored
from tests.training.in_process import fit_in_process, surveys_of

ECHO = [("a.npy", 2, 0, 30, "clutter", 1)]
BOAT = [("a.npy", cell, 16 + 1.024 * (cell - 4), 16 + 1.024 * (cell - 3), "target", 2) for cell in range(4, 12)]


@pytest.fixture
def on_marks(tmp_path):
    """Plans the default job on these rows. a.npy and b.npy are 12 cells × 30 s of noise."""
    for seed, name in enumerate(("a.npy", "b.npy")):
        np.save(tmp_path / name, noise(seed, 30_000, 12).astype(np.complex64))

    def plan(rows, changes=None):
        file = tmp_path / f"marks-{len(list(tmp_path.iterdir()))}.csv"
        lines = [",".join(map(str, (*row, 1))) for row in rows]
        file.write_text("\n".join(["recording,cell,start_s,end_s,label,mark,marks_version", *lines]))
        data = {"paths": str(tmp_path / "*.npy"), "prf": 1000, "labels": str(file)}
        return run_of({"model": "radar", "data": data} | (changes or {}))

    return plan


def marked_examples(run, surveys=None):
    batches = [make() for make in marked_shards(run, surveys or surveys_of(run)).makers]
    return (np.concatenate([batch[key] for batch in batches]) for key in ("example", "label"))


def test_recordings_without_marks_and_marks_without_recordings_are_left_out_and_named(on_marks):
    run = on_marks([*ECHO, ("gone.npy", 0, 0, 9, "target", 2)])
    assert [item.recording.name for item in run.recordings] == ["a.npy"]
    unmarked, elsewhere = recording_notes(list(run.recordings))[:2]
    assert "b.npy" in unmarked
    assert "gone.npy" in elsewhere


def test_every_mark_is_trained_on_wherever_it_lies_and_a_long_one_is_also_tested(on_marks):
    run = on_marks([("a.npy", 0, 26, 29, "clutter", 3), ("a.npy", 2, 18, 30, "clutter", 1), *BOAT])
    classes, parts = run.classes_and_parts(run.recordings[0])
    assert set(parts[0][classes[0] == CLUTTER]) == {Part.TRAIN}
    assert set(parts[2]) == set(parts[classes == TARGET]) | {Part.NONE} == set(Part)


@pytest.mark.parametrize("seed", range(5))
def test_no_two_parts_share_a_pulse_in_one_cell_or_the_next_however_marks_overlap(on_marks, seed):
    rng = np.random.default_rng(seed)
    spans = np.sort(rng.uniform(0, 30, (8, 2)))
    rows = [("a.npy", rng.integers(8), *span, "clutter", mark) for mark, span in enumerate(spans)]
    run = on_marks(rows)
    _, parts = run.classes_and_parts(run.recordings[0])
    cell, window = np.nonzero(parts != Part.NONE)
    part = parts[cell, window]
    is_near = (np.abs(cell - cell[:, None]) <= 1) & (np.abs(window - window[:, None]) * 128 < 512)
    assert (part == part[:, None])[is_near].all()
    assert len(set(part)) > 1


def test_examples_are_the_same_whatever_the_held_out_windows_hold(on_marks):
    run = on_marks(ECHO + BOAT, {"training.max_windows": 520})
    (item,) = run.recordings
    surveys, iq = surveys_of(run), item.recording.read()
    for part in (Part.VALIDATION, Part.TEST):
        for cell, start, end in run.stretches(item, part):
            iq[cell, round(start * 30_000) : round(end * 30_000)] *= -1
    other = replace(run, recordings=(replace(item, recording=recording_of(iq, name="a.npy")),))
    np.testing.assert_allclose(next(marked_examples(other, surveys)), next(marked_examples(run, surveys)), atol=0.01)


def test_the_long_head_gets_whole_examples_of_clutter_and_a_boat_that_is_through_a_cell_in_a_second(on_marks):
    _, labels = marked_examples(on_marks(ECHO + BOAT, {"training.max_windows": 520, "simulation.targets": 0}))
    is_boat = (labels == TARGET).any(axis=1)
    assert np.all(labels[~is_boat] == CLUTTER)
    assert (np.sum(~is_boat), is_boat.any()) == (520 // 13, True)
    assert set(labels[is_boat].ravel()) == {TARGET, NEITHER}


def test_a_mark_that_gives_nothing_is_named_and_a_file_of_such_marks_is_refused(on_marks):
    brief = ("a.npy", 7, 3, 3.3, "target", 5)
    assert any("Not trained on" in note and "mark 5" in note for note in on_marks([*ECHO, brief]).notes(10**6))
    with pytest.raises(UsageError, match="no mark gives a window"):
        on_marks([brief, ("a.npy", 2, 0, 30, "unsure", 1)])


def test_a_model_is_tested_on_more_marks_but_never_on_what_it_has_seen(on_marks, bundle, tmp_path):
    run = on_marks(ECHO + BOAT)
    fields = {"radars": [(1000, 9.39e9)], "seed": 0, "job": {}, "seen": run.seen}
    save_bundle(tmp_path / "mine", run.design, bundle.state, bundle.clutter_scores, **fields)
    mine = {"model": str(tmp_path / "mine")}
    assert len(on_marks([*ECHO, *BOAT, ("a.npy", 0, 0, 10, "clutter", 3)], mine).seen) == 2
    for rows, changes in (([("a.npy", 2, 0, 12, "clutter", 1)], {}), (ECHO + BOAT, {"split": "time"})):
        with pytest.raises(UsageError, match="would leak"):
            on_marks(rows, mine | changes)


def test_a_marked_echo_comes_to_score_like_the_sea_in_another_recording_and_targets_do_not(on_marks, tmp_path):
    for name, seed in (("a.npy", 1), ("b.npy", 2)):
        np.save(tmp_path / name, recording_at_site("pump", seed, 16).iq[:, FALSE_CELL - 2 : FALSE_CELL + 2])
    smaller = {"simulation.train_seas": 100, "simulation.validation_seas": 4, "training.max_windows": 3_000}
    quicker = {"training.batch_size": 104, "training.epochs": 2, "training.learning_rate": 1e-3}
    run = on_marks([(name, 2, 0, 16, "clutter", name) for name in ("a.npy", "b.npy")], smaller | quicker)
    unmarked = recording_of(recording_at_site("pump", 4, 8).iq[:, : FALSE_CELL + 1].T)

    def over_the_sea(state):
        """For the false echo, the land and the buoy: the share of long scores over the sea's 85% level."""
        scores = scored(unmarked, run.design.build(state, "cpu")).arrays()[3][0, :, :-12]
        return np.mean(scores[[FALSE_CELL, LAND_CELL, BUOY_CELL]] > np.quantile(scores[13:18], 0.85), axis=1)

    assert over_the_sea(run.start.state).min() > 0.95
    false, *true = over_the_sea(fit_in_process(run, tmp_path))
    assert false < 0.3
    assert min(true) > 0.95


def test_simulated_examples_teach_the_starting_models_scores_whatever_their_labels(on_marks):
    run = on_marks(ECHO)
    batch = run.source.paired_examples(run.design, run.job.simulation.mix, 2, (0,))
    examples, wrong = torch.from_numpy(batch["example"]), torch.from_numpy(1 - batch["label"].clip(0))
    teacher, student = (run.design.network(run.start.state) for _ in range(2))
    descent = GradientDescent(student, run.job.training, torch.device("cpu"), mixed_precision=False, teacher=teacher)
    everything = torch.ones(len(wrong), dtype=torch.bool)
    assert descent.gradients(examples, wrong, everything) == pytest.approx(0, abs=1e-5)
    assert descent.gradients(examples, wrong, ~everything) > 1
    student.long_logit.bias.data += 1
    descent.gradients(examples, wrong, everything)
    assert student.long_logit.bias.grad.item() > 0.01
