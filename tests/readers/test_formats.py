import pickle
import subprocess
import sys

import numpy as np
import pytest

import clutterlib
from clutterlib import RecordingError, UsageError
from clutterlib.readers import formats, opening
from clutterlib.readers.finding import find_sources
from tests.helpers import noise

IQ = np.round(20 * noise(0, 700, 3)) + 136 + 137j
PARTS = np.stack([IQ.real, IQ.imag], axis=-1)


@pytest.mark.parametrize(
    "saved",
    [
        IQ,
        IQ.astype(np.complex64),
        np.asfortranarray(IQ),
        IQ.astype(">c16"),
        PARTS.astype(np.uint8),
        PARTS.astype(">i2"),
        PARTS.astype(np.float16),
    ],
)
def test_every_way_to_save_an_array_reads_the_same(tmp_path, saved):
    np.save(tmp_path / "all.npy", saved)
    np.save(tmp_path / "one.npy", saved[:, 1])
    np.testing.assert_array_equal(clutterlib.open(tmp_path / "all.npy", prf=1000).read(), IQ.T)
    np.testing.assert_array_equal(clutterlib.open(tmp_path / "one.npy", prf=1000).read(), IQ.T[1:2])


def test_masked_samples_are_missing():
    masked = np.ma.masked_array(IQ[:, 0], np.arange(700) == 5)
    assert np.flatnonzero(np.isnan(clutterlib.from_array(masked, prf=1000).read())).tolist() == [5]


def test_a_huge_file_opens_without_being_read(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.complex64, (2**24, 512)).flush()  # 69 GB, sparse
    recording = clutterlib.open(tmp_path / "a.npy", prf=1000)
    assert recording.read(cells=slice(7, 9), pulses=slice(2**23, 2**23 + 10)).shape == (2, 10)
    (tmp_path / "a.npy").unlink()


def absurd(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": (10**15, 14)})


def cut(path, kept):
    np.save(path, IQ)
    path.write_bytes(path.read_bytes()[:kept])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("<html>404</html>"), "not a known format"),
        (lambda path: path.write_bytes(pickle.dumps(IQ)), "pickle"),
        (lambda path: np.save(path, np.array([{}, IQ], object)), "pickled"),
        (lambda path: cut(path, 20), "truncated"),
        (lambda path: cut(path, -1), "truncated"),
        (absurd, "header claims"),
        (lambda path: np.save(path, IQ.real), "not I/Q"),
        (lambda path: np.save(path, np.array([["a", "b"]])), "not I/Q"),
        (lambda path: np.save(path, np.float32(1)), "not I/Q"),
        (lambda path: np.save(path, IQ[:0]), "no samples"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.npy")
    with pytest.raises(RecordingError, match=rf"\Abad\.npy: .*{cause}.*\Z"):
        clutterlib.open(tmp_path / "bad.npy", prf=1000)


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({}, "--prf HZ"),
        ({"prf": 1}, "in Hz"),
        ({"prf": np.nan}, "in Hz"),
        ({"prf": 1e3, "carrier": 9.39}, "in Hz"),
    ],
)
def test_a_missing_or_mistaken_hint(tmp_path, hints, cause):
    np.save(tmp_path / "a.npy", IQ)
    with pytest.raises(UsageError, match=cause):
        clutterlib.open(tmp_path / "a.npy", **hints)


def test_a_missing_file_is_a_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        clutterlib.open(tmp_path / "a.cdf")


def test_names_are_paths_under_the_folder_or_the_globs_fixed_part(tmp_path):
    for name in ("mon/a.npy", "tue/a.npy", "tue/B.CDF", "tue/a.truth.csv", "tue/._a.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(*paths):
        return [source.name for source in find_sources(str(tmp_path / path) for path in paths)]

    assert names(".") == names("*") == ["mon/a.npy", "tue/B.CDF", "tue/a.npy"]
    assert names("*/a.npy") == ["mon/a.npy", "tue/a.npy"]
    assert names("mon/a.npy", "mon/../mon/a.npy") == ["a.npy"]
    with pytest.raises(UsageError, match=r"two inputs have this name.*folder above"):
        names("mon/a.npy", "tue/a.npy")


def test_a_new_module_among_the_formats_is_found_and_tried_before_text(tmp_path, monkeypatch):
    (tmp_path / "zeta.py").write_text(
        "import clutterlib, numpy\n"
        "SUFFIXES = ('.zeta',)\n"
        "def recognises(path, start): return start.startswith(b'# zeta')\n"
        "def read(path, name, hints): return clutterlib.from_array(numpy.loadtxt(path), prf=1234, name=name)\n"
    )
    (tmp_path / "data").mkdir()
    np.savetxt(tmp_path / "data/sea.zeta", np.random.default_rng(0).normal(size=(100, 2)), header="zeta")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(opening, "_readers", opening._readers.__wrapped__)
    (source,) = find_sources([tmp_path / "data"])
    assert clutterlib.open(source.path).prf == 1234


def test_opening_an_array_loads_no_other_formats_library(tmp_path):
    np.save(tmp_path / "sea.npy", np.ones((100, 2), complex))
    script = "import sys, clutterlib; clutterlib.open('sea.npy', prf=1000); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"h5py", "netCDF4", "scipy.io", "scipy.fft", "pandas", "matplotlib", "torch"} & set(
        loaded.stdout.split()
    )
