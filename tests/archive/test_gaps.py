import json

import numpy as np
import pandas as pd

import clutterlib
from tests.helpers import noise, tone


def test_captures_a_month_apart_give_the_librarys_events_and_take_a_new_threshold(scan, shared_out, tmp_path):
    iq = noise(0, 8000, 6)
    iq[:, 2] += 5 * tone(80, 8000)
    iq.astype("<c8").tofile(tmp_path / "a.sigmf-data")
    captures = [
        {"core:sample_start": first, "core:datetime": f"2026-{month}-01T12:00:00Z", "core:frequency": 9.41e9}
        for first, month in ((0, "05"), (4000, "06"))
    ]
    stated = {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:num_channels": 6}
    (path := tmp_path / "a.sigmf-meta").write_text(json.dumps({"global": stated, "captures": captures}))
    for pfa, steps in ((1e-3, {"plan", "survey", "score", "decide_and_describe", "link"}), (1e-2, {"decide_again"})):
        assert (scan(path, pfa=pfa).exit_status, set(scan.steps)) == (0, steps)
        events = pd.read_parquet(tmp_path / "out/events")
        expected = clutterlib.scan(clutterlib.open(path), pfa=pfa).events
        np.testing.assert_allclose(events["end_s"], expected["end_s"])
        assert set(events[events.cell == 2].start_utc.dt.month) == {5, 6}
