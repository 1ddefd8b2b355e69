"""`clutter simulate sonar --files`: many survey lines, written by Ray Data."""

from dataclasses import replace

import numpy as np
import ray.data

from clutterlib.errors import UsageError
from clutterlib.pipelines import Progress
from clutterlib.pipelines.cluster import cluster
from clutterlib.simulate.sonar.survey_line import SurveyLine, numbered_line, write_line
from clutterlib.storage.locations import Place

MOST_FILES = 1_000_000
_MOST_TASKS = 10_000


def write_lines(line: SurveyLine, folder: Place, files: int, *, address: str | None, progress: Progress) -> None:
    """Writes `files` survey lines like `line`. The seed of each is drawn from the seed of `line` and its number."""
    if not 1 <= files <= MOST_FILES:
        raise UsageError(f"--files {files}: out of range. Give 1 to {MOST_FILES:,}.")
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)

    def write(row: dict[str, int]) -> dict[str, int]:
        if not folder.is_dir():
            raise UsageError(f"{folder}: a node can't see this folder. Give an --out that all share, such as a bucket.")
        seed = int(np.random.SeedSequence([line.seed, row["id"]]).generate_state(1, np.uint64)[0])
        write_line(replace(line, seed=seed), numbered_line(folder, row["id"]))
        return row

    progress("Starting Ray", 0, None)
    with cluster(address):
        written = ray.data.range(files, override_num_blocks=min(files, _MOST_TASKS)).map(write)
        for done, _ in enumerate(written.iter_rows(), 1):
            progress("Simulating", done, files)
