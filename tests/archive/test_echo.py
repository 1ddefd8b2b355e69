import numpy as np
import pandas as pd
import pytest

import clutterlib
from benchmarks.echoes.pings import BANDS, Water
from clutterlib.sensors.site import Hints


def save(path, seed, with_object):
    water = Water(*BANDS["120 kHz"], pings=300, resolutions=300, seed=seed)
    if with_object:
        water.add(range(300), 200, 25)
    pings, pulse = water.arrays()
    np.savez(path, pings=pings, pulse=pulse, raw=1, sample_rate=water.sample_rate)
    return water


def test_an_archive_scan_chooses_echo_and_agrees_with_the_library(scan, shared_out, tmp_path):
    water = save(path := tmp_path / "object.npz", 1, True)
    save(empty := tmp_path / "empty.npz", 2, False)
    for pfa in (1e-2, 1e-3):
        assert scan(path, model=None, hints=Hints(), reference=str(empty), integrate=0, pfa=pfa).exit_status == 0
        expected = clutterlib.scan(clutterlib.open(path), reference=clutterlib.open(empty), pfa=pfa)
        for table in ("scores", "events"):
            stored = pd.read_parquet(tmp_path / "out" / table)
            pd.testing.assert_frame_equal(stored, getattr(expected, table).to_pandas())
    assert set(scan.steps) == {"decide_again"}
    contacts = pd.read_parquet(tmp_path / "out/contacts.parquet").query("expected_false < 0.01")
    assert contacts.start_range_m.tolist() == pytest.approx([water.range_m(200)], abs=0.002)
