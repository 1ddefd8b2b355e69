"""A learning curve as a TensorBoard event file."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tensorboardX import SummaryWriter

from clutterlib.storage.locations import Place, publish, remove_folder
from clutterlib.training.checkpoint import Curve

TENSORBOARD = "tensorboard"  # the folder under --out, with a subfolder for each curve


def write_events(folder: Place, curve: Curve) -> None:
    """Replaces the events in `folder`, on a disk or in a bucket. Each column is a scalar, with the epoch as its step.

    A longer curve gets a new file name, which a running TensorBoard notices. A curve with no training loss is not a
    network's, and is not written.
    """
    if not any("loss" in row for row in curve):
        return
    with TemporaryDirectory() as scratch:
        with SummaryWriter(scratch, purge_step=0, filename_suffix=f".{len(curve):05d}") as writer:
            for row in curve:
                for column in row.keys() - {"epoch", "best"}:
                    writer.add_scalar(column, row[column], row["epoch"])
        remove_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(scratch).iterdir():
            publish(folder / file.name, file.read_bytes())
