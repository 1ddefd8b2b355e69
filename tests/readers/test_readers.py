"""Files written by other libraries, and the real samples."""

import json
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from ray import cloudpickle

import clutterlib
from clutterlib import RecordingError, UsageError
from clutterlib.readers.finding import find_sources
from tests.helpers import noise, write_sdrdsp

IQ = np.round(200 * noise(0, 3300, 3)) / 4
CELL = IQ[:, 0]
PARTS = np.stack([IQ.real, IQ.imag], axis=-1)


def save_mat_7_3(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            stored = np.atleast_2d(array).T
            file[key] = (
                np.rec.fromarrays([stored.real, stored.imag], names="real,imag") if stored.dtype.kind == "c" else stored
            )
            file[key].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVERS = {
    "a.mat": lambda path, **arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "b.mat": save_mat_7_3,
    "c.h5": save_hdf5,
    "d.npz": np.savez_compressed,
}


@pytest.fixture(params=SAVERS)
def saved(request, tmp_path):
    """Saves arrays in each kind of container in turn, and opens it."""

    def save(arrays, **hints):
        SAVERS[request.param](tmp_path / request.param, **arrays)
        return clutterlib.open(tmp_path / request.param, **hints)

    return save


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"echo": IQ, "time": np.arange(3300.0), "gain": np.array([1 + 2j, 3j]), "site": np.array([[44.6, 63.4]])}, IQ),
        ({"counts": PARTS.astype(np.float32)}, IQ),
        ({"I": IQ.real, "Q": IQ.imag}, IQ),
        ({"rx_real": IQ.real[:, :2], "rx_imag": IQ.imag[:, :2]}, IQ[:, :2]),
        ({"z": CELL}, IQ[:, :1]),
        ({"z": PARTS[:, 0]}, IQ[:, :1]),
    ],
)
def test_the_one_array_of_iq_is_found_and_sliced(saved, arrays, expected):
    recording = saved(arrays, prf=1000)
    assert len(cloudpickle.dumps(recording)) < 10_000  # it travels without its samples
    np.testing.assert_array_equal(recording.read(), expected.T)
    np.testing.assert_array_equal(recording.read(cells=slice(0, None, 2), pulses=slice(5, 9)), expected.T[::2, 5:9])


def test_several_arrays_are_listed_until_one_is_chosen(saved):
    arrays = {"day_1": IQ, "day_2": 2 * IQ[:100]}
    with pytest.raises(UsageError, match=r"several arrays of I/Q: day_1 \(3,300 × 3\), day_2 \(100 × 3\).*--variable"):
        saved(arrays, prf=1000)
    with pytest.raises(UsageError, match="no I/Q named day_3"):
        saved(arrays, prf=1000, variable="day_3")
    np.testing.assert_array_equal(saved(arrays, prf=1000, variable="day_2").read(), 2 * IQ[:100].T)


def test_polarisations_and_the_pulse_rate_are_taken_from_names(saved):
    arrays = {"Ivv": 2 * IQ.real, "Qvv": 2 * IQ.imag, "Ihh": IQ.real, "Qhh": IQ.imag, "PRF": 1500, "carrier_hz": 3e9}
    recording = saved(arrays)
    assert (recording.polarisations, recording.prf, recording.carrier) == (("HH", "VV"), 1500, 3e9)
    np.testing.assert_array_equal(recording.read("VV"), 2 * IQ.T)
    assert saved(arrays, variable="Ivv").polarisations == ("VV",)


def test_a_container_without_iq_says_what_it_holds(saved):
    with pytest.raises(RecordingError, match=r"no I/Q, only power \(3300, 3\)"):
        saved({"power": np.abs(IQ)}, prf=1000)


@pytest.mark.parametrize("name", SAVERS)
def test_a_truncated_container_gets_one_line(tmp_path, name):
    SAVERS[name](tmp_path / name, z=IQ)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-900])
    with pytest.raises(RecordingError, match=rf"\A{name}: truncated or damaged .*\Z"):
        clutterlib.open(tmp_path / name, prf=1000)


def test_structures_groups_and_attributes(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"iq": IQ, "prf": 800, "note": "calm"}})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/iq", data=IQ).attrs.update({"prf": 800, "note": "calm"})
    for name in ("a.mat", "a.h5"):
        recording = clutterlib.open(tmp_path / name, variable="iq")
        assert recording.prf == 800
        np.testing.assert_array_equal(recording.read(), IQ.T)


def test_a_file_is_never_followed_to_another(tmp_path):
    save_hdf5(tmp_path / "other.h5", z=IQ)
    IQ.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(tmp_path / "other.h5", "z")
        file.create_dataset("outside", IQ.shape, complex, external=str(tmp_path / "raw"))
    with pytest.raises(RecordingError, match="no I/Q"):
        clutterlib.open(tmp_path / "a.h5", prf=1000)


def test_a_changed_file_is_read_again(tmp_path):
    for arrays in (IQ, IQ[:200]):
        np.savez(tmp_path / "a.npz", z=arrays, notes=np.array([{}], object))
        np.testing.assert_array_equal(clutterlib.open(tmp_path / "a.npz", prf=1000).read(), arrays.T)


def test_a_2021_yantai_file_has_two_echoes_and_a_clock(tmp_path):
    path = write_sdrdsp(tmp_path / "renamed.mat", noise(1, 4000, 5), noise(2, 4000, 7))
    with pytest.raises(UsageError, match=r"amplitude_complex_T1.*amplitude_complex_T2"):
        clutterlib.open(path)
    long = clutterlib.open(path, variable="T2")
    assert (long.prf, long.cells) == (1600, 7)
    assert long.range_m[:2] == pytest.approx([435, 437.5], abs=0.01)
    np.testing.assert_array_equal(long.read(), noise(2, 4000, 7).T)


def test_a_2022_yantai_file_says_what_it_assumed(tmp_path):
    save_mat_7_3(path := tmp_path / "20221112180016_stare_VV.mat", amplitude_complex_T1=IQ)
    recording = clutterlib.open(path)
    assert (recording.prf, recording.polarisations, "assumed to be 2000" in recording.assumed["prf_hz"]) == (
        2000,
        ("VV",),
        True,
    )
    assert clutterlib.open(path, prf=1700).prf == 1700


def lines(separator, header=""):
    return header + "".join(f"{value.real}{separator}{value.imag}\n" for value in CELL)


@pytest.mark.parametrize(
    "text",
    [
        lines(" "),
        lines(",", "I,Q\n").replace("\n", "\r\n").encode("utf-8-sig"),
        lines("\t", "Messung Förde\n\nReal (V)\tImag (V)\n").encode("utf-16"),
        lines(";", "I;Q\n").replace(".", ",") + ";\n;\n",
        lines("\t").replace(".", ","),
        lines(", ", "# run 7, 1000 Hz\n"),
        lines('","').replace("\n", '",\n"').join('""')[:-2],
        "".join(f"{value.real:16.7e}{value.imag:16.7e}\r\n" for value in CELL),
        pd.DataFrame({"Q": CELL.imag, "I": CELL.real}).to_csv(),
        pd.DataFrame({"utc": "2021-01-06 15:53", "re": CELL.real, "im": CELL.imag}).to_csv(index=False),
        pd.DataFrame({"Q": CELL.imag, "I": CELL.real}).to_csv(sep="\t"),
    ],
    ids=range(11),
)
def test_text_as_people_save_it_reads_the_same_plain_or_zipped(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.txt", "run/a.txt")
        archive.writestr("__MACOSX/run/._a.txt", "")
    for name in ("a.txt", "a.zip"):
        np.testing.assert_array_equal(clutterlib.open(tmp_path / name, prf=1000).read()[0], CELL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(",", "I,Q\n") + "1.5\n", "line 3302 is not I and Q"),
        ("1,2\n3,error\n" + lines(","), "line 2 is not I and Q"),
        (lines(",0,"), "it has 3 columns"),
        ("I,Q\n" + lines(",").replace(".", ","), "it has 4 columns"),
    ],
    ids=range(4),
)
def test_doubtful_text_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(RecordingError, match=cause):
        clutterlib.open(tmp_path / "a.csv", prf=1000)


def write_sigmf(folder, datatype, dtype):
    import sigmf

    (4 * PARTS + 1000).astype(dtype).tofile(folder / "a.sigmf-data")
    facts = {"core:datatype": datatype, "core:sample_rate": 1250, "core:num_channels": 3}
    meta = sigmf.SigMFFile(data_file=folder / "a.sigmf-data", global_info=facts)
    meta.add_capture(0, {"core:frequency": 9.41e9})
    meta.tofile(folder / "a.sigmf-meta")


@pytest.mark.parametrize(("datatype", "dtype"), [("cf32_le", "<f4"), ("ci16_be", ">i2"), ("cu16_le", "<u2")])
def test_sigmf_opens_by_either_of_its_files(tmp_path, datatype, dtype):
    write_sigmf(tmp_path, datatype, dtype)
    for name in ("a.sigmf-meta", "a.sigmf-data"):
        recording = clutterlib.open(tmp_path / name)
        assert (recording.prf, recording.carrier, recording.remarks) == (1250, 9.41e9, [])
        np.testing.assert_array_equal(recording.read(), 4 * IQ.T + 1000 + 1000j)
    assert len(find_sources([str(tmp_path / "*")])) == 1


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"core:datatype": "rf32_le"}, "not I/Q"),
        ({"core:num_channels": 7}, "truncated"),
        ({"core:dataset": "../a.sigmf-data-2"}, "not beside it"),
    ],
)
def test_a_wrong_sigmf_description_is_refused(tmp_path, facts, cause):
    write_sigmf(tmp_path, "cf32_le", "<f4")
    meta = json.loads((tmp_path / "a.sigmf-meta").read_text())
    (tmp_path / "a.sigmf-meta").write_text(json.dumps(meta | {"global": meta["global"] | facts}))
    with pytest.raises(RecordingError, match=cause):
        clutterlib.open(tmp_path / "a.sigmf-meta")


def test_a_folder_yields_a_users_format_and_samples_in_text_but_not_labels(tmp_path, outside_package):
    (tmp_path / "a.buoy").write_bytes(b"BUOY\x03" + (4 * PARTS).astype("<i2").tobytes())
    (tmp_path / "b.csv").write_text(lines(","))
    (tmp_path / "labels.csv").write_text("recording,cell,start_s,end_s,label\n" + "b.csv,0,1,2,target\n" * 5)
    assert [source.name for source in find_sources([str(tmp_path)])] == ["a.buoy", "b.csv"]
    np.testing.assert_array_equal(clutterlib.open(tmp_path / "a.buoy").read(), 4 * IQ.T)


# The centroids are those measured by the samples' own notes.
@pytest.mark.parametrize(
    ("name", "prf", "pol", "pulses", "centroid_hz"),
    [
        ("ipix-hi.zip", 1000, None, 131_072, 102.7),
        ("19980223_191919_antstep.mat", 1000, "HH", 60_000, 111.0),
        ("19980226_215015_ANTSTEP.mat", 1000, "VV", 60_000, -14.1),
        ("20210106155330_01_staring_T2_range800.mat", None, None, 6940, 61.9),
    ],
)
def test_a_real_sample_opens_and_scans(samples, name, prf, pol, pulses, centroid_hz):
    recording = clutterlib.open(samples / name, prf=prf)
    (iq,) = recording.read(pol)
    power = np.abs(np.fft.fft(iq - iq.mean())) ** 2
    assert np.average(np.fft.fftfreq(pulses, 1 / recording.prf), weights=power) == pytest.approx(centroid_hz, abs=0.1)
    assert clutterlib.scan(recording, pol=pol).scores["detected"].to_numpy().mean() < 0.05


def test_text_as_pandas_saves_lost_pulses_and_unnamed_columns(tmp_path):
    parts = PARTS[:, 0].copy()
    parts[100:150] = np.nan
    for columns, order in ((None, 1), (["ch1_Q", "ch1_I"], -1)):
        pd.DataFrame(parts[:, ::order], columns=columns).to_csv(tmp_path / "a.csv", index=False)
        np.testing.assert_array_equal(clutterlib.open(tmp_path / "a.csv", prf=1000).read()[0].real, parts[:, 0])
    (tmp_path / "a.csv").write_text("Q,I\nerror,1\n" + "2,−3\n" * 600, encoding="utf-8")
    with pytest.raises(RecordingError, match="line 2 is not I and Q"):
        clutterlib.open(tmp_path / "a.csv", prf=1000)
    pd.DataFrame(parts, columns=["amplitude", "phase"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(RecordingError, match="not I and Q"):
        clutterlib.open(tmp_path / "a.csv", prf=1000)
