"""Arrays that are read in pieces, against NumPy, SciPy and netCDF4."""

import struct
import tracemalloc

import netCDF4
import numpy as np
import pytest
import scipy.io

import clutterlib
from benchmarks.archives import WRITERS
from clutterlib.readers import variables
from clutterlib.readers.formats.matlab import mat_variables
from clutterlib.readers.formats.netcdf import read_netcdf
from clutterlib.sensors.interface import Echo
from clutterlib.sensors.radar import doppler


@pytest.mark.parametrize("seed", range(20))
def test_any_slice_of_any_layout_equals_numpys(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(variables, "PIECE_BYTES", 64)
    rng = np.random.default_rng(seed)
    whole = rng.integers(0, 9999, rng.integers(1, 12, 3)).astype(">i2")
    (tmp_path / "a").write_bytes(b"head:" + whole.tobytes())
    array = whole.transpose(rng.permutation(3))
    variable = variables.stored_array(tmp_path / "a", 5, array.dtype, array.shape, array.strides)
    for _ in range(20):
        index = tuple(
            int(rng.integers(length))
            if rng.random() < 0.2
            else slice(*rng.integers(-12, 12, 2), rng.choice([1, 3, -2]))
            for length in array.shape[: rng.integers(4)]
        )
        np.testing.assert_array_equal(variable.take(index), array[index], strict=np.ndim(array[index]) > 0)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize("along_records", [1, 3])
def test_netcdf_variables_along_the_unlimited_dimension(tmp_path, kind, along_records):
    arrays = {name: np.arange(21).reshape(7, 3).astype(name) for name in ("i1", "i2", "f8")[:along_records]}
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        file.setncatts({"site": "Osborne Head", "gain": 1.5})
        for name, length in (("time", None), ("cell", 3)):
            file.createDimension(name, length)
        for name, array in arrays.items():
            file.createVariable(name, name, ("time", "cell"))[:] = array
    found = read_netcdf(tmp_path / "a.nc")
    assert found.text == {"site": "Osborne Head"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(found.variables[name].whole(), array)


@pytest.mark.parametrize("order", "<>")
def test_doubles_that_matlab_stored_as_smaller_integers(tmp_path, order):
    """MATLAB does this with counts, and SciPy's writer never does."""
    real, imaginary = np.arange(60_003).reshape(-1, 3) % 200, np.arange(60_003).reshape(-1, 3) % 999 - 500

    def element(kind, content):
        return struct.pack(f"{order}II", kind, len(content)) + content + bytes(-len(content) % 8)

    fields = element(6, struct.pack(f"{order}II", 0x806, 0)) + element(5, struct.pack(f"{order}II", *real.shape))
    values = element(2, real.astype("u1").tobytes("F")) + element(3, imaginary.astype(f"{order}i2").tobytes("F"))
    header = b"MATLAB 5.0".ljust(124) + struct.pack(f"{order}HH", 0x100, 0x4D49)
    (tmp_path / "a.mat").write_bytes(header + element(14, fields + element(1, b"counts") + values))
    found = mat_variables(tmp_path / "a.mat", "a.mat")["counts"].whole()
    np.testing.assert_array_equal(found, scipy.io.loadmat(tmp_path / "a.mat")["counts"])
    np.testing.assert_array_equal(found, real + 1j * imaginary)


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".npz", ".h5", ".sigmf-meta"])
def test_a_slice_of_a_large_file_is_read_without_the_rest(tmp_path, suffix):
    iq = np.zeros((2**17, 96), np.complex64)
    iq[70_000, 50] = 3 - 4j
    (np.savez_compressed if suffix == ".npz" else WRITERS[suffix])(tmp_path / f"a{suffix}", iq)
    tracemalloc.start()
    recording = clutterlib.open(tmp_path / f"a{suffix}", prf=1000)
    found, peak = recording.read(cells=slice(50, 51), pulses=slice(70_000, 71_000)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found[0, 0], peak < iq.nbytes / 3) == (3 - 4j, True)


@pytest.mark.parametrize("seed", range(10))
def test_stretches_that_are_gathered_equal_those_read_singly(monkeypatch, seed):
    monkeypatch.setattr(doppler, "SAMPLES_AT_ONCE", 500)
    rng = np.random.default_rng(seed)
    recording = clutterlib.from_array(rng.normal(size=(2000, 10, 2)), prf=1000)
    draws = rng.integers((0, 0, 1), (10, 1700, 300), (3 * seed, 3)).tolist()
    echoes = [Echo(None, cell, range(1), 0, passes=False) for cell, _, _ in draws]
    wanted = [slice(start, start + length) for _, start, length in draws]
    found = dict(doppler._in_one_pass(recording, echoes, wanted))
    assert len(found) == len(wanted)
    for index, ((cell, _, _), pulses) in enumerate(zip(draws, wanted, strict=True)):
        place = {"cells": slice(cell, cell + 1), "pulses": pulses}
        np.testing.assert_array_equal(found[index].read(**place), recording.read(**place))
