"""Numbers in YAML mean what they say."""

import numpy as np
import pytest

import clutterlib
from clutterlib.storage.yaml_files import dump_yaml, parse_yaml
from clutterlib.training.jobs.files import parse_setting
from tests.helpers import noise


def test_every_three_digit_bearing_is_decimal():
    assert parse_yaml("", f"[{', '.join(f'{bearing:03}' for bearing in range(361))}]") == list(range(361))
    assert parse_yaml("", "[045.5, -010, 1_000, 0x10, 9.41e+9]") == [45.5, -10, 1000, 16, 9.41e9]
    assert parse_setting("seed=010") == ("seed", 10)


def test_a_site_takes_bearings_and_refuses_minutes(tmp_path):
    np.save(tmp_path / "a.npy", noise(0, 600))
    site = tmp_path / "site.yaml"
    site.write_text("prf: 01000\nazimuth_deg: 045\nmasks:\n  - azimuth_deg: [010, 090]\n")
    recording = clutterlib.open(tmp_path / "a.npy", radar=site)
    assert (recording.prf, recording.read_azimuth(slice(1))[0]) == (1000, 45)
    assert recording.masks[0].azimuth_deg == (10, 90)
    site.write_text("prf: 1000\nazimuth_deg: 4:30\n")  # which YAML 1.1 reads as 270
    with pytest.raises(clutterlib.UsageError, match=r"azimuth_deg.*4:30"):
        clutterlib.open(tmp_path / "a.npy", radar=site)


def test_text_that_looks_like_a_number_is_written_as_text():
    fields = {"data": ["045", "090", "12:30", "1e3", "no", 45, 1e-5]}
    assert parse_yaml("", dump_yaml(fields)) == fields
