"""Where a run's examples come from, other than recordings."""

from clutterlib.evaluation.splits import Part
from clutterlib.training.examples.rows import Rows
from clutterlib.training.examples.seabeds import Seabeds
from clutterlib.training.examples.seas import Seas
from clutterlib.training.run import Run


def supply_of(run: Run, part: Part) -> Rows | Seabeds | Seas:
    """What is held out comes from the run's examiner."""
    job = run.job if part == Part.TRAIN else run.examiner
    if run.table:
        return Rows(run.design, run.table, job.split, run.examiner.seed)
    if job.sonar:
        return Seabeds(run.design, job.sonar, job.seabed, job.split, run.examiner.seed)
    return Seas(run.design, run.radars, job.simulation, job.seed, is_mixed=bool(run.items))
