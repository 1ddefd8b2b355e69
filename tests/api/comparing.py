from unittest import mock

import pandas as pd

from clutterlib.scanning import score

TABLES = ("scores", "events", "excerpts", "plots", "contacts", "tracks")


def never_scoring():
    return mock.patch.object(score, "score_tile", side_effect=AssertionError("it scored"))


def assert_same(one, other, tables=TABLES, atol=0):
    for name in tables:
        mine, theirs = (getattr(result, name) for result in (one, other))
        assert mine.schema == theirs.schema, name
        if not mine.equals(theirs):
            pd.testing.assert_frame_equal(
                mine.to_pandas(), theirs.to_pandas(), check_exact=not atol, rtol=atol, atol=atol
            )
