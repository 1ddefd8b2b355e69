import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from clutterlib import RecordingError
from clutterlib.pipelines.scan.schedule import BATCH_STEPS, Schedule
from clutterlib.readers.opening import Source
from clutterlib.scanning.extent import Extent
from clutterlib.scanning.resume import Task
from clutterlib.sensors.windows import WindowSpec
from clutterlib.storage.scan_folder import Stage


def tasks(sizes):
    return [Task(Source(Path(str(number)), str(number)), size) for number, size in enumerate(sizes)]


def test_small_files_share_batches_that_shrink_at_the_end():
    schedule = Schedule(tasks([10_000] * 1000), print)
    sizes = list(iter(lambda: len(schedule.next_batch(4)), 0))
    assert (sum(sizes), sizes[0], sizes[-1]) == (1000, BATCH_STEPS, 1)
    assert len(sizes) < 50


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_each_recording_ends_once_and_only_the_crashing_ones_fail(seed):
    rng, results, running, scored = random.Random(seed), [], [], set()
    all_tasks = tasks(rng.choice([10**3, 10**5, 10**8]) for _ in range(40))
    crashing = {str(number): rng.choice(["begin", "survey", "score", "finish"]) for number in rng.sample(range(40), 6)}
    extent = Extent(((None,),), WindowSpec().at(1000), range(20), range(900))
    schedule, crashed = Schedule(all_tasks, results.append), set()

    def value_of(step):
        task, kind = step.track.task, step.action.func.__name__
        if kind == "begin" and task.size > 10**6:
            return SimpleNamespace(extent=extent, folder=None), [(None, (0, 1)), (None, (1, 2))]
        if kind == "score":
            scored.add((task, step.action.keywords["area"]))
        if kind == "finish":
            assert all((task, area) in scored for area in extent.cut(extent.slab_shape))
        return Stage(Path(), task.source.name) if kind in ("begin", "finish") else None

    while not schedule.is_complete:
        while len(running) < 3 and (batch := schedule.next_batch(3)):
            running.append(batch)
        batch = running.pop(rng.randrange(len(running)))
        name = batch[0].name
        if crashing.get(name) == batch[0].action.func.__name__:
            crashed.add(name)
            value = RecordingError(name)
        else:
            value = value_of(batch[0])
        schedule.done(batch[0], value)
        running += [batch[1:]] * bool(batch[1:])
    assert sorted(int(result.task.source.name) for result in results) == list(range(40))
    assert {result.task.source.name for result in results if not result.stage} == crashed
    assert schedule.done_cost == pytest.approx(schedule.total_cost)
