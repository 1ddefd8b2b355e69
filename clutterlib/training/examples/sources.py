"""Where a run's examples come from, other than recordings."""

from clutterlib.training.examples.seabeds import Seabeds
from clutterlib.training.examples.seas import Seas
from clutterlib.training.examples.table_rows import TableRows
from clutterlib.training.run import TrainingRun
from clutterlib.training.splits import Part


def example_source(run: TrainingRun, part: Part) -> TableRows | Seabeds | Seas:
    """What is held out comes from the run's held_out_job."""
    job = run.job if part == Part.TRAIN else run.held_out_job
    if run.table:
        return TableRows(run.design, run.table, job.split, run.held_out_job.seed)
    if job.sonar:
        return Seabeds(run.design, job.sonar, job.seabed, job.split, run.held_out_job.seed)
    return Seas(run.design, run.radars, job.simulation, job.seed, is_mixed=bool(run.recordings))
