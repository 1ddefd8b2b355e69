from itertools import chain

import numpy as np

from clutterlib.pipelines.scan.ray_driver import task_rows


def test_tasks_take_every_row_once_and_shrink_so_that_each_worker_has_one_at_the_end():
    for rows, most, workers in np.random.default_rng(0).integers((1, 0, 1), (3000, 300, 40), (200, 3)).tolist():
        tasks = list(task_rows(rows, most, workers))
        sizes = list(map(len, tasks))
        assert list(chain(*tasks)) == list(range(rows))
        assert sizes == sorted(sizes, reverse=True)
        assert sizes[0] <= max(most, 1)
        assert set(sizes[-workers:]) == {1}
