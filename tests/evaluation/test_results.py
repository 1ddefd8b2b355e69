"""From the runs' stored scores to a comparison's tables, without Ray."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from clutterlib.evaluation.comparison import plan_comparison
from clutterlib.evaluation.results import ExampleTables
from clutterlib.training.folders import RunFolder
from tests.helpers import draft_of


def test_runs_whose_columns_differ_in_type_share_one_file_and_their_folds_are_pooled(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(100) % 2
    pd.DataFrame({"a": rng.random(100), "label": labels}).to_csv(tmp_path / "t.csv", index=False)
    draft = draft_of({"data.paths": str(tmp_path / "t.csv"), "evaluate.detectors": ["svm", "boosting"]})
    compared_runs, _ = plan_comparison(draft, [])
    folders = {compared.key: RunFolder(tmp_path / compared.key) for compared in compared_runs}
    for compared in compared_runs:
        part = np.where(compared.run.source.is_test, "test", "validation")
        scores = pd.DataFrame({"score": rng.normal(labels), "label": labels, "row": range(100), "part": part})
        types = {"score": "float32"} if compared.label == "svm" else {"row": "float64"}
        folders[compared.key].path.mkdir()
        scores.astype(types).assign(case="t.csv").to_parquet(folders[compared.key].scores)
    results = ExampleTables(draft.job(), compared_runs, folders).write(tmp_path)["results"]
    tested = pd.read_parquet(tmp_path / "scores.parquet").query("part == 'test'")
    assert (len(compared_runs), len(results)) == (10, 4)
    for row in results.itertuples():
        own = tested[tested["detector"] == row.detector]
        assert sorted(own["row"]) == list(range(100))
        assert row.auc == pytest.approx(roc_auc_score(own["label"], own["score"]))
        assert row.tp == np.sum((own["score"] > 0) & (own["label"] == 1))
