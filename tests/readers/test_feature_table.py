import numpy as np
import pandas as pd
import pytest

from clutterlib import UsageError
from clutterlib.readers.feature_table import is_feature_table, read_feature_table

VALUES = np.random.default_rng(0).uniform(-2000, 2000, (30, 3)).round(2)
TABLE = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(
    id=range(30), label=[0, 1] * 15, split=["train", "train", "test"] * 10
)
SAVED = {
    "plain": TABLE.to_csv(index=False).encode(),
    "pandas' index": TABLE.to_csv().encode(),
    "row numbers": TABLE.sample(frac=1, random_state=0).assign(**{"No.": range(1, 31)}).sort_index().to_csv().encode(),
    "an id": TABLE.assign(**{"Sample ID": np.arange(30) ** 2}).to_csv(index=False).encode(),
    "remarks": TABLE.assign(remarks=["checked", "", "see log 4"] * 10).to_csv(index=False).encode(),
    "Excel": TABLE.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig") + b",,,,,\r\n",
    "German": ("sep=;\n" + TABLE.to_csv(index=False, sep=";", decimal=",")).encode("cp1252"),
    "Unicode text": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "thousands": TABLE.to_csv(index=False, float_format="{:,.2f}".format).encode(),
    "words": TABLE.replace({"label": {0: "Rock", 1: "Mine "}}).rename(columns=str.upper).to_csv(index=False).encode(),
    "truths": TABLE.astype({"label": bool}).to_csv(index=False, quoting=1).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    (path := tmp_path / "t.csv").write_bytes(SAVED[way])
    table = read_feature_table(path)
    assert (is_feature_table(path), table.columns) == (True, ("a", "b", "c"))
    np.testing.assert_array_equal(table.values, VALUES.astype(np.float32))
    assert (table.labels.tolist(), table.is_test.tolist()) == ([0, 1] * 15, [False, False, True] * 10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,label\n1,1\n,0", "row 3: a is '', not a finite number"),
        ("a,label\nnan,1", "row 2: a is 'nan'"),
        ("a,label\n1,2", "row 2: the label '2' is unknown"),
        ("a,label,split\n1,1,dev", "the split 'dev'"),
        ("a,a,label\n1,1,1", "two columns are named a"),
        ("a,label\n0,5,1", "decimal commas"),
        ('a,label\n"1,250",1', "decimals or thousands"),
        ("a;label\n0,5;1\n0.25;0", "row 3"),
        ("id,label\n1,1", "no columns of features"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(tmp_path, text, cause):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_feature_table(path)


def test_samples_and_labels_are_not_taken_for_a_table(tmp_path):
    for text in ("i,q\n1,2\n3,4\n5,6", "recording,cell,label\na.npy,1,target"):
        (path := tmp_path / "t.csv").write_text(text)
        assert not is_feature_table(path)
