import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml

import clutterlib
from clutterlib import ClutterError
from clutterlib.readers.finding import find_sources
from clutterlib.readers.opening import hints_from
from tests.helpers import noise, run_of, scene_iq, write_ipix

COUNTS = np.random.default_rng(0).integers(0, 120, (700, 3, 2))  # pulses, cells, I and Q


@pytest.fixture
def site(tmp_path):
    def write(**keys):
        (tmp_path / "site.yaml").write_text(yaml.safe_dump({"prf": 1000} | keys))
        return tmp_path / "site.yaml"

    return write


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        ({"type": "int16"}, COUNTS.astype("<i2").tobytes()),
        ({"type": "float32", "byte_order": "big", "header_bytes": 5}, b"\x93NUMP" + COUNTS.astype(">f4").tobytes()),
        (
            {"type": "uint8", "order": ["cell", "pulse", "qi"]},
            COUNTS.transpose(1, 0, 2)[..., ::-1].astype("u1").tobytes(),
        ),
        ({"type": "int32", "order": ["iq", "pulse", "cell"]}, COUNTS.transpose(2, 0, 1).astype("<i4").tobytes()),
        (
            {"type": "int16", "order": ["pulse", "iq", "cell"], "header_bytes": 2, "pulse_header_bytes": 3},
            b"up" + b"".join(b"hdr" + pulse.T.astype("<i2").tobytes() for pulse in COUNTS),
        ),
    ],
    ids=range(5),
)
def test_every_raw_layout_reads_the_same_and_a_cut_file_is_refused(tmp_path, site, layout, content):
    (file := tmp_path / "a.RAW").write_bytes(content)
    radar = site(raw={"suffix": ".raw", "cells": 3} | layout)
    np.testing.assert_array_equal(clutterlib.open(file, radar=radar).read(), (COUNTS @ [1, 1j]).T)
    assert [source.name for source in find_sources([str(tmp_path)], hints_from(None, None, None, radar))] == ["a.RAW"]
    file.write_bytes(content[:-1])
    with pytest.raises(clutterlib.RecordingError, match="not whole pulses"):
        clutterlib.open(file, radar=radar)


def test_events_carry_range_time_and_azimuth_and_masked_land_is_gone(tmp_path, site):
    iq, labels = scene_iq(2, land_cells=3, scr_db=5)
    np.save(file := tmp_path / "run77_20260501_235950.npy", iq.T)
    keys = {"range": {"first_m": 300, "step_m": 7.5}, "azimuth_deg": 0, "start_from_name": "%Y%m%d_%H%M%S"}
    masks = [{"range_m": [0, 315], "azimuth_deg": [305, 70]}, {"azimuth_deg": [70, 305]}]
    result = clutterlib.scan(clutterlib.open(file, radar=site(**keys, masks=masks)))
    assert set(result.scores["cell"].to_pylist()) == set(range(3, 12))
    assert [(zone["reason"], zone["last_cell"]) for zone in result.summary["unscored_stretches"]] == [("masked", 2)]
    events, (cell,) = result.events.to_pylist(), [label.cell for label in labels if label.label == "target"]
    assert (events[0]["cell"], events[0]["range_m"], events[0]["azimuth_deg"]) == (cell, 300 + 7.5 * cell, 0)
    for event in events:
        assert event["start_utc"] == datetime(2026, 5, 1, 23, 59, 50, tzinfo=UTC) + timedelta(seconds=event["start_s"])


def test_a_mask_follows_the_files_own_azimuth(tmp_path, site):
    counts = np.random.default_rng(1).normal(128, 20, (8192, 2, 2, 4)).astype(np.uint8)
    file = write_ipix(tmp_path / "a.cdf", counts, azimuth=np.repeat([359.0, 40.0], 4096))
    radar = site(azimuth_deg=200, masks=[{"azimuth_deg": [350, 10]}])
    times = clutterlib.scan(clutterlib.open(file, radar=radar), pol="HH").scores["time_s"].to_numpy()
    assert (times.min(), times.max()) == (4.096, 7.68)


def test_info_marks_what_it_assumed_until_it_is_told(clutter, site):
    write_ipix("a.cdf", np.zeros((600, 2, 2, 4), np.uint8), order=None, Data_collection_date="1993/11/07 13:56:03")
    np.save("a.npy", noise(0, 600))

    def marked(*arguments):
        return [line.split()[0] for line in clutter("info", *arguments)[1].splitlines() if "(assumed)" in line]

    assert (marked("a.cdf"), marked("a.npy", "--prf=1000")) == (["polarisations", "start"], ["carrier"])
    radar = str(site(carrier=3e9, start="1993-11-07T13:56:03-04:00"))
    assert (marked("a.cdf", "--radar", radar), marked("a.npy", "--radar", radar)) == (["polarisations"], [])
    facts = json.loads(clutter("info", "a.cdf", "--radar", radar, "--json")[1])
    assert (facts["start_utc"], facts["carrier_hz"]) == ("1993-11-07T17:56:03+00:00", 9.39e9)
    assert json.loads(clutter("info", "a.npy", "--radar", radar, "--prf=500", "--json")[1])["prf_hz"] == 500


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"carier": 9e9}, "carier: unknown key; the nearest is carrier"),
        ({"masks": [{"range": [0, 9]}]}, r"the nearest is (masks\.range_m|range)"),
        ({"carrier": 9.4}, "carrier: Input should be greater"),
        ({"start": "2026-05-01 12:00"}, "start: Input should have timezone"),
        ({"start_from_name": "%Y%b"}, "start_from_name takes"),
        ({"start_from_name": "%Y%m%d"}, "its name holds no time"),
        ({"masks": [{"range_m": [600, 0]}]}, "from near to far"),
        ({"masks": [{"range_m": [0, 600]}]}, "Give `range`"),
        ({"masks": [{"azimuth_deg": [0, 60]}]}, "Give `azimuth_deg`"),
        ({"raw": {"type": "int16", "cells": 2, "order": ["pulse", "cell"]}}, "once each"),
    ],
)
def test_a_wrong_description_gets_its_key(tmp_path, site, keys, cause):
    np.save(tmp_path / "a.npy", noise(0, 600))
    with pytest.raises(ClutterError, match=cause):
        clutterlib.open(tmp_path / "a.npy", radar=site(**keys))


def test_the_example_in_the_docs_opens_a_file(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "reference" / "recordings.md").read_text()
    (tmp_path / "site.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    (file := tmp_path / "20260501_120000.bin").write_bytes(bytes(1024 + 10 * 512 * 4))
    assert clutterlib.open(file, radar=tmp_path / "site.yaml").pulses == 10


def test_another_mask_makes_another_training_run(small_file, site):
    recipes = [
        run_of({"data": {"paths": str(small_file), "radar": str(site(masks=[{"range_m": [0, far]}]))}}).recipe
        for far in (10, 2580)
    ]
    assert recipes[0] != recipes[1]


def test_a_files_own_name_gives_its_start_before_its_folders(tmp_path, site):
    (day := tmp_path / "20260501_0000").mkdir()
    for name in ("20260501_1330.npy", "run.npy"):
        np.save(day / name, noise(0, 600))
    hints = hints_from(None, None, None, site(start_from_name="%Y%m%d_%H%M"))
    assert [source.open(hints).start_utc.hour for source in find_sources([str(tmp_path)])] == [13, 0]
