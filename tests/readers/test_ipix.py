import numpy as np
import pytest

import clutterlib
from clutterlib import RecordingError
from clutterlib.sensors.kinds import header_of
from tests.helpers import write_ipix


def counts(*shape, dtype=np.uint8, top=256):
    return np.random.default_rng(0).integers(top, size=shape).astype(dtype)


def channel(adc, i, q):
    return (adc[..., i] + 1j * adc[..., q]).T


def test_dartmouth_bytes_are_unsigned_and_each_polarisation_is_in_its_place(tmp_path):
    adc = counts(600, 2, 14, 4)
    assert (adc == 129).any()  # netCDF's fill value for a byte
    recording = clutterlib.open(write_ipix(tmp_path / "a.cdf", adc))
    for pol, (transmit, i, q) in {"HH": (0, 0, 1), "HV": (0, 2, 3), "VV": (1, 0, 1), "VH": (1, 2, 3)}.items():
        np.testing.assert_array_equal(recording.read(pol), channel(adc[:, transmit], i, q))
    assert (recording.prf, recording.carrier, recording.range_m[-1], recording.notes) == (
        1000,
        9.39e9,
        2769,
        (),
    )


@pytest.mark.parametrize("order", [(2, 3, 0, 1), None])
def test_grimsby_has_its_receivers_the_other_way_round(tmp_path, order):
    adc = counts(600, 2, 28, 4, dtype=np.int16, top=1024)
    recording = clutterlib.open(write_ipix(tmp_path / "A_ANTSTEP.CDF", adc, order=order, Campaign="Grimsby"))
    np.testing.assert_array_equal(recording.read("HH"), channel(adc[:, 0], 2, 3))
    np.testing.assert_array_equal(recording.read("VH"), channel(adc[:, 1], 0, 1))
    assert any("assumed" in note for note in recording.remarks) == (order is None)


def test_an_unknown_adc_order_is_not_guessed(tmp_path):
    with pytest.raises(RecordingError, match="which of four ADCs"):
        clutterlib.open(write_ipix(tmp_path / "a.cdf", counts(9, 2, 3, 4), order=None, Campaign="Elsewhere"))


def test_one_transmit_polarisation(tmp_path):
    adc = counts(600, 5, 4)
    recording = clutterlib.open(write_ipix(tmp_path / "v.cdf", adc, TX_polarization="V"))
    assert set(recording.polarisations) == {"VV", "VH"}
    np.testing.assert_array_equal(recording.read("VH"), channel(adc, 2, 3))
    with pytest.raises(RecordingError, match="no HH polarisation"):
        recording.read("HH")


@pytest.mark.parametrize("cells", [slice(3, 4), slice(1, None, 5), slice(-2, None), slice(4, 4)])
def test_reads_by_cell_and_pulse(tmp_path, cells):
    recording = clutterlib.open(write_ipix(tmp_path / "a.cdf", counts(600, 2, 14, 4)))
    part = recording.read("VV", cells=cells, pulses=slice(100, 250))
    np.testing.assert_array_equal(part, recording.read("VV")[cells, 100:250])


def test_a_renamed_public_file_is_known_by_the_name_inside_it(tmp_path):
    path = write_ipix(tmp_path / "copy.cdf", counts(9, 2, 14, 4), NetCDF_file_name="19931107_135603_starea.cdf")
    truth = header_of(clutterlib.open(path))["truth"]
    assert "#17" in truth["source"]
    assert (truth["target_cells"], truth["target_cells_published"], truth["ignored_cells"]) == (
        [8],
        [9],
        [7, 9, 10],
    )


def test_a_file_renamed_to_a_public_name_has_no_truth(tmp_path):
    path = write_ipix(tmp_path / "19931107_135603_starea.cdf", counts(9, 2, 14, 4), NetCDF_file_name="other.cdf")
    assert clutterlib.open(path).truth is None


def test_the_file_is_believed_over_a_hint(tmp_path):
    recording = clutterlib.open(write_ipix(tmp_path / "a.cdf", counts(9, 2, 3, 4)), prf=500)
    assert recording.prf == 1000
    assert "--prf 500 was not used" in recording.notes[0]


@pytest.mark.parametrize("kept", [6, 200, 5000, -8])
def test_a_truncated_file_is_refused_and_not_read_as_zeros(tmp_path, kept):
    path = write_ipix(tmp_path / "a.cdf", counts(600, 2, 14, 4))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(RecordingError, match=r"a\.cdf: truncated"):
        clutterlib.open(path)


def test_a_header_that_claims_two_billion_pulses(tmp_path):
    path = write_ipix(tmp_path / "a.cdf", counts(600, 2, 14, 4))
    path.write_bytes(path.read_bytes().replace(b"nsweep\0\0" + (600).to_bytes(4), b"nsweep\0\0\x7f\xff\xff\xff"))
    with pytest.raises(RecordingError, match="claims more than"):
        clutterlib.open(path)


def test_any_damage_to_the_header_opens_or_is_named(tmp_path):
    path = write_ipix(tmp_path / "a.cdf", counts(40, 2, 3, 4))
    clean, rng, refused = path.read_bytes(), np.random.default_rng(1), 0
    for _ in range(300):
        damaged = bytearray(clean)
        damaged[rng.integers(4, 600)] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            recording = clutterlib.open(path)
        except clutterlib.ClutterError:
            refused += 1
        else:
            assert recording.read().shape == (recording.cells, recording.pulses)
    assert refused > 100
