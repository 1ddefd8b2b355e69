"""What the parts of this benchmark share."""

import numpy as np


def detected_of(result, column="detected"):
    """A column of the scores as (pings, scored gates), and the range of each gate."""
    grid = result.scores.to_pandas().pivot(index="time_s", columns="range_m", values=column)
    return grid.to_numpy(), grid.columns.to_numpy()


def level_for(levels_db, shares, wanted=0.9):
    """The level, as text, at which `shares` first fall under `wanted`. The levels fall too."""
    if not (under := np.flatnonzero(np.less(shares, wanted))).size or not under[0]:
        return f"under {levels_db[-1]:g} dB" if not under.size else f"over {levels_db[0]:g} dB"
    pair = [under[0], under[0] - 1]
    return f"{np.interp(wanted, np.take(shares, pair), np.take(levels_db, pair)):.1f} dB"


def print_table(heads, rows):
    for row in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()
