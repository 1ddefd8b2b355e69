"""How faint a real float may be and still be one contact, and what plots and linking cost."""

import argparse
import pkgutil
import time
from unittest import mock

import numpy as np

import clutterlib
from benchmarks import other_sea
from benchmarks.samples import TARGET, load_sample

SECONDS, CELLS, TARGET_CELL = 131, 14, 6
LEVELS_DB = (-12, -14, -16, -18, -20, -22, -24)
FOUND = 0.01  # expected false


def with_real_target(sea, level_db):
    """The real cell, with its own clutter, is added at `level_db` under the sea's mean power."""
    target = load_sample(TARGET)[: len(sea)]
    target -= target.mean()
    scene = sea.copy()
    scene[:, TARGET_CELL] += target * np.sqrt(np.mean(np.abs(sea) ** 2) / np.var(target)) * 10 ** (level_db / 20)
    return clutterlib.from_array(scene, prf=other_sea.PRF, carrier=9.39e9)


def faint(make_sea, seeds, answers):
    seas = [make_sea(seed, SECONDS, CELLS)[0] for seed in seeds]
    for level_db in LEVELS_DB:
        results = [clutterlib.scan(with_real_target(sea, level_db)) for sea in seas]
        for answer in answers:
            tables = (getattr(result, answer).to_pandas() for result in results)
            found = [rows[(rows.expected_false < FOUND) & ((rows.cell - TARGET_CELL).abs() <= 1)] for rows in tables]
            shares = [(rows.end_s - rows.start_s).max() / SECONDS for rows in found if len(rows)]
            print(
                f"{level_db} dB, {answer}: found in {len(shares)} of {len(seas)} seas; "
                f"how many in each {[len(rows) for rows in found]}; "
                f"the longest one's share of the time {np.round(shares, 2).tolist()}",
                flush=True,
            )


def share_of_time():
    from benchmarks.harbours import harbour
    from clutterlib.scanning import scan
    from clutterlib.scanning.plots.finding import PlotFinder

    def timed(owner, name):
        def run(*arguments):
            began = time.process_time()
            value = function(*arguments)
            spent.append(time.process_time() - began)
            return value

        function = getattr(owner, name)
        return mock.patch.object(owner, name, run)

    sea, time_s = other_sea.sea(0, SECONDS, CELLS)
    iq = sea + other_sea.echo_at(45 + other_sea.surge(time_s, 0.4, 6), 0, CELLS)
    arrays = {"14 cells, 131 s": iq, "one cell, 131 s": iq[:, [TARGET_CELL]]}
    recordings = {name: clutterlib.from_array(own, prf=1000, carrier=other_sea.CARRIER) for name, own in arrays.items()}
    for name, recording in (recordings | {"a harbour of 96 cells, 60 s": harbour(0).recording()}).items():
        clutterlib.scan(recording)
        spent = []
        with timed(PlotFinder, "push"), timed(PlotFinder, "close"), timed(scan, "link"):
            began = time.process_time()
            for _ in range(3):
                clutterlib.scan(recording)
            print(f"{name}: plots and linking take {sum(spent) / (time.process_time() - began):.1%} of the scan")


def scaling():
    """One harbour's plots, repeated in range or in time."""
    import pyarrow as pa

    from benchmarks.harbours import harbour
    from clutterlib.tracking.chains import Chain
    from clutterlib.tracking.contacts import link

    result = clutterlib.scan(harbour(0).recording())
    plots, row = result.plots.drop_columns("spectrum").to_pandas(), result.summary
    for wider, longer in ((1, 1), (10, 1), (100, 1), (1, 10), (1, 100)):
        copies = plots.loc[plots.index.repeat(wider)].reset_index(drop=True)
        for column in ("cell", "near_skirt_cell", "far_skirt_cell"):
            copies[column] += copies.index % wider * row["cells"]
        table = pa.Table.from_pandas(copies)
        cells = wider * row["cells"]
        chain = Chain([row | {"cells": cells, "last_cell": cells - 1, "looks": wider * row["looks"]}] * longer)
        began = time.process_time()
        link(chain, lambda _, table=table: [table], None)
        spent_s = time.process_time() - began
        print(f"{wider} times the cells, {longer} times the files: {longer * len(table):,} plots in {spent_s:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faint", "time"])
    parser.add_argument("--sea", default="benchmarks.other_sea:sea", help="MODULE:FUNCTION")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--answers", nargs="+", default=["contacts", "events"], choices=["contacts", "events"])
    given = parser.parse_args()
    if given.what == "faint":
        faint(pkgutil.resolve_name(given.sea), range(300_000, 300_000 + given.seeds), given.answers)
    else:
        share_of_time()
        scaling()


if __name__ == "__main__":
    main()
