"""Arrays that are compressed in chunks, against NumPy."""

import os

import h5py
import numpy as np
import pytest

import clutterlib
from clutterlib.readers import chunks
from clutterlib.readers.variables import Variable
from tests.helpers import noise


@pytest.mark.parametrize("seed", range(10))
def test_any_slice_of_two_arrays_equals_numpys(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(chunks, "KEPT_BYTES", 3000)
    rng = np.random.default_rng(seed)
    shape, chunk_shape = rng.integers(1, 12, 3), rng.integers(1, 7, 3)
    (path := tmp_path / "a").touch()
    arrays = {key: rng.random(shape) for key in "iq"}
    for _ in range(100):
        array = arrays[key := rng.choice(list(arrays))]
        variable = chunks.keeping_chunks(Variable.of(array.copy), chunk_shape, path, key)
        index = tuple(
            int(rng.integers(length))
            if rng.random() < 0.2
            else slice(*rng.integers(-12, 12, 2), rng.choice([1, 3, -2]))
            for length in shape[: rng.integers(4)]
        )
        taken = np.asarray(variable.take(index))
        np.testing.assert_array_equal(taken, array[index])
        taken[...] = -1  # a caller may change what it is given


def test_a_chunk_is_unpacked_once_for_all_the_slabs_in_it(tmp_path):
    asked = []
    stored = Variable((1000,), np.dtype(int), lambda index: asked.append(index) or np.arange(1000)[index])
    (tmp_path / "a").touch()
    variable = chunks.keeping_chunks(stored, [600], tmp_path / "a", "iq")
    for start in range(0, 1000, 100):
        variable.take((slice(start, start + 100),))
    assert asked == [(slice(0, 600),), (slice(600, 1000),)]


def test_a_file_that_is_written_again_is_read_again(tmp_path):
    for seed in range(2):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("iq", data=noise(seed, 600, 3), compression="gzip")
        os.utime(tmp_path / "a.h5", (seed, seed))
        np.testing.assert_array_equal(clutterlib.open(tmp_path / "a.h5", prf=1000).read().T, noise(seed, 600, 3))
