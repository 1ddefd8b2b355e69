"""The operators of an archive scan, one for each stage. Ray Data runs them, or a plain loop does.

An operator takes rows that name a recording, a block, a slab or a chain, and gives one result row for each. It works in
a sandbox, as Ray would wait for ever on a reader that hangs, and repeat one that crashes.
This module imports no torch, which a Ray worker leaves to its sandbox.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from operator import methodcaller

import psutil
import pyarrow as pa

from clutterlib import errors
from clutterlib.errors import ClutterError
from clutterlib.pipelines.scan.scan_sandbox import SANDBOX, in_sandbox
from clutterlib.storage.schemas import EXTENT_COLUMNS, RECORDINGS, Row

RESULTS = pa.schema(
    {
        "recording": pa.string(),
        "error": pa.string(),  # why the recording failed
        "error_class": pa.string(),
        "is_fatal": pa.bool_(),  # the error ends the whole scan
        "attempt": pa.string(),  # names its staged tables, once they are ready to commit
        "is_large": pa.bool_(),  # too large for one worker
        "pieces": pa.string(),  # names the folder of its surveys and slabs, once it is planned
        "survey_spans": pa.list_(pa.list_(pa.int64())),
        **{name: RECORDINGS.field(name).type for name in EXTENT_COLUMNS},
    }
)


class FatalError(Exception):
    """Wraps an error that ends the whole scan, and not just one recording."""


@lru_cache(maxsize=1)
def _failures(wave: str, stage: str) -> dict[str, Row]:
    """By recording. Otherwise each slab of a file that hangs would wait out the timeout again."""
    return {}


def _error_row(name: str, error: ClutterError) -> Row:
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    return {"recording": name, "error": str(error), "error_class": kind.__name__}


def error_in(result: Row) -> ClutterError | None:
    return getattr(errors, result["error_class"])(result["error"]) if result.get("error") else None


@dataclass(frozen=True)
class Operator:
    """Calls the `StageRunner` method `stage` on each row."""

    make_runner: bytes  # a packed function that makes the `StageRunner`
    memory_bytes: Callable[[], int] = lambda: psutil.virtual_memory().total  # of the machine that it runs on

    stage = ""
    scores = False  # it runs the detector, so it can use a GPU

    def __call__(self, batch: pa.Table) -> pa.Table:
        return pa.Table.from_pylist([self.process(row) for row in batch.to_pylist()], RESULTS)

    def process(self, row: Row) -> Row:
        name = row["recording"]
        failures = _failures(row["wave"], self.stage)
        # Ray would end the worker before its node runs out, and never learn which file was the cause.
        SANDBOX.memory_bytes = self.memory_bytes() / 2
        run_stage = methodcaller("run", self.stage, row)
        try:
            return failures.get(name) or {"recording": name} | in_sandbox(self.make_runner, run_stage, row)
        except FatalError as fatal:  # as a row, since Ray Data would pass on only the text of an exception
            return _error_row(name, fatal.args[0]) | {"is_fatal": True}
        except ClutterError as error:
            return failures.setdefault(name, _error_row(name, error))
        except Exception as error:  # the runner could not be made, as on a node that lacks the model's plug-in
            cause = f"a worker could not start ({type(error).__name__}: {error})"
            return _error_row(name, ClutterError(f"{cause}. Mend the cause and run it again.")) | {"is_fatal": True}


class AllStages(Operator):
    """Takes a small recording from its plan to its staged tables. It leaves a larger one to the operators below."""

    stage = "all_stages"
    scores = True


class Plan(Operator):
    """Opens a recording, and says which blocks and slabs it has."""

    stage = "plan"


class Survey(Operator):
    """Measures the receiver's faults in one block of one polarisation."""

    stage = "survey"


class Score(Operator):
    """Reads, corrects and scores one slab of cells × time."""

    stage = "score"
    scores = True


class DecideAndDescribe(Operator):
    """Turns a recording's scored slabs into staged tables and a page."""

    stage = "decide_and_describe"


class DecideAgain(Operator):
    """Gives a finished recording new thresholds and events, from its stored scores."""

    stage = "decide_again"


class Link(Operator):
    """Links the stored plots of a chain of recordings into contacts. Its row names the first of them."""

    stage = "link"
