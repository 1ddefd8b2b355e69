"""The terminal's count of the recordings that failed, have gaps or carry a note."""

import json
import re
from pathlib import Path

import numpy as np

from clutterlib.report.caveats import FAILED, NOTED, count_caveats
from tests.helpers import noise


def counts_in(said):
    """For each heading, less its total: the number of recordings, and each cause's."""
    sections = re.findall(r"^(\d+) of \d+ recordings (.*):\n((?: +\d+  .*\n)+)", said, re.MULTILINE)
    return {
        kind: (int(total), {cause: int(count) for count, cause in re.findall(r" +(\d+)  (.*) \(", causes)})
        for total, kind, causes in sections
    }


def test_an_archives_summary_counts_them_by_cause_on_every_run(clutter, in_process):
    Path("in").mkdir()
    samples = [noise(seed, 1500, 3).astype("<c8") for seed in range(15)]
    for iq in samples[:2]:
        iq[:] = 0
    samples[2][:] = np.nan
    for iq in samples[3:6]:
        iq[:, :2] = 0
    samples[6][:, 0] = np.nan
    for number, iq in enumerate(samples[:12]):
        np.save(f"in/{number}.npy", iq)
    for number, iq in enumerate(samples[12:]):  # these state their carrier
        iq.tofile(f"in/{number}.sigmf-data")
        whole = {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:num_channels": 3}
        captures = [{"core:sample_start": 0, "core:frequency": 9.39e9}]
        Path(f"in/{number}.sigmf-meta").write_text(json.dumps({"global": whole, "captures": captures}))

    first, again = (clutter("scan", "in", "--out", "out", "--prf=1000")[1] for _ in range(2))
    counts = counts_in(first)
    assert counts["failed"][0] == 3
    assert sorted(counts["failed"][1].values()) == [1, 2]
    assert counts["left mostly unscored"] == (3, {"dead": 3})
    assert counts["left partly unscored"] == (1, {"NaN samples": 1})
    assert [count for note, count in counts["with a note"][1].items() if "carrier" in note] == [9]
    assert ("12 already done" in again, counts_in(again)) == (True, counts)
    one_named = clutter("scan", "in/11.npy", "--out", "out", "--prf=1000")[1]
    assert counts_in(one_named) == counts


def test_causes_that_differ_in_numbers_or_paths_are_one():
    def row(name, error=None, notes=None):
        return {"recording": name, "path": f"/in/{name}", "error": error, "notes": notes, "unscored_windows": None}

    rows = [
        row("a", error="a: no such file (/in/a). Check the path."),
        row("b", error="b: no such file (/in/b). Check the path."),
        row("c", notes=["Its rate is 1,600.5 Hz.", "It is raw."]),
        row("d", notes=["Its rate is 2e+04 Hz."]),
    ]
    assert [(caveat.kind, caveat.cause, caveat.recordings) for caveat in count_caveats(rows)] == [
        (FAILED, "no such file", ["a", "b"]),
        (NOTED, "Its rate is 1,600.5 Hz", ["c", "d"]),
        (NOTED, "It is raw", ["c"]),
    ]
