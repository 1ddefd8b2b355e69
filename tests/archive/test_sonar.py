import re

import numpy as np
import pandas as pd

import clutterlib
from clutterlib.simulate.sonar.setup import Setup
from clutterlib.simulate.sonar.survey_line import SurveyLine, write_line


def test_a_line_that_is_shared_out_gives_the_librarys_results_and_takes_a_new_threshold(
    scan, shared_out, tmp_path, monkeypatch
):
    monkeypatch.setattr("clutterlib.scanning.plan.Extent.slab_shape", (5, 20))
    write_line(SurveyLine(Setup(), pings=48, ping_samples=9000, targets=1, raw=True), path := tmp_path / "a.npz")
    for pfa, steps in ((1e-3, {"plan", "score", "decide_and_describe", "link"}), (1e-2, {"decide_again"})):
        assert (scan(path, model="sonar", integrate=0, pfa=pfa).exit_status, set(scan.steps)) == (0, steps)
        expected = clutterlib.scan(clutterlib.open(path), model="sonar", pfa=pfa)
        scores = pd.read_parquet(tmp_path / "out/scores")
        for name in ("score", "threshold", "range_m"):
            np.testing.assert_allclose(scores[name], expected.scores[name], atol=1e-4)
    page = re.sub(r"(?s)<script.*?</script>", "", (tmp_path / "out/report.html").read_text())
    assert ("Echogram" in page, "Spectrum and envelope of event 1" in page, "Doppler" in page) == (True, True, False)
