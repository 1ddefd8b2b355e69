"""Each format's reader, and `clutter info`."""

import gzip
import os
from functools import partial

import h5py
import netCDF4
import numpy as np
import pandas as pd
import scipy.io
import sigmf
from scipy.io import wavfile

import clutterlib
from benchmarks.archives import WRITERS
from benchmarks.features.rows import clutter, compared, python
from benchmarks.simrad_files import Channel, write_ek80
from clutterlib.detectors.bundle import load_bundle
from clutterlib.scanning.plan import plan
from clutterlib.scanning.settings import Settings


def parts_of(iq):
    """16-bit (pulses, cells, I and Q)."""
    return np.stack([iq.real, iq.imag], axis=-1).astype("<i2")


def write_hdf5(path, iq, **layout):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/iq", data=iq, **layout)


def write_netcdf(path, iq, format, **layout):
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in zip(("pulse", "cell"), iq.shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("I", "i2", ("pulse", "cell"), **layout)[:] = iq.real
        file.createVariable("Q", "i2", ("pulse", "cell"), **layout)[:] = iq.imag


def write_raw(path, iq):
    parts_of(iq).tofile(path)
    layout = f"{{suffix: .bin, type: int16, cells: {iq.shape[1]}, order: [pulse, cell, iq]}}"
    path.with_suffix(".yaml").write_text(f"raw: {layout}\n")


def write_text(path, iq):
    """With a time column, and an I and a Q for each cell."""
    names = [f"{part}{cell}" for cell in range(iq.shape[1]) for part in "IQ"]
    table = pd.DataFrame(parts_of(iq).reshape(len(iq), -1) / 16, columns=names)
    text = table.set_index(table.index / 1000).to_csv(index_label="time").encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)


def whole_hdf5(path):
    with h5py.File(path) as file:
        return file["run/iq"][...]


def whole_netcdf(path):
    with netCDF4.Dataset(path) as file:
        return [variable[...] for variable in file.variables.values()]


def whole_sigmf(path):
    return sigmf.fromfile(str(path), skip_checksum=True).read_samples()


NUMPY = "NumPy", np.load
NUMPY_ZIP = "NumPy", lambda path: np.load(path)["iq"]
SCIPY = "SciPy", scipy.io.loadmat
H5PY = "h5py", whole_hdf5
NETCDF = "netCDF4", whole_netcdf
PANDAS = "pandas", pd.read_csv
# For each format: its suffix, its writer, and the library that reads it whole.
BINARY = {
    ".npy": (".npy", np.save, NUMPY),
    ".npz": (".npz", WRITERS[".npz"], NUMPY_ZIP),
    ".npz, compressed": (".npz", lambda path, iq: np.savez_compressed(path, iq=parts_of(iq)), NUMPY_ZIP),
    "MATLAB": (".mat", lambda path, iq: scipy.io.savemat(path, {"echo": iq}), SCIPY),
    "MATLAB, compressed": (".mat", WRITERS[".mat"], SCIPY),
    "HDF5": (".h5", write_hdf5, H5PY),
    "HDF5, compressed": (".h5", partial(write_hdf5, chunks=True, compression=1), H5PY),
    "netCDF-3": (".nc", partial(write_netcdf, format="NETCDF3_64BIT_OFFSET"), NETCDF),
    "netCDF-4, compressed": (".nc", partial(write_netcdf, format="NETCDF4", zlib=True, complevel=1), NETCDF),
    "SigMF": (".sigmf-meta", WRITERS[".sigmf-meta"], ("sigmf", whole_sigmf)),
    "Raw": (".bin", write_raw, ("NumPy", partial(np.fromfile, dtype="<i2"))),
}
TEXT = {"CSV": (".csv", write_text, PANDAS), "CSV, gzipped": (".csv.gz", write_text, PANDAS)}
WAV = {"WAV": (".wav", lambda path, iq: wavfile.write(path, 1000, parts_of(iq)[:, 0]), ("SciPy", wavfile.read))}


def read_as_scanned(path, model):
    """Opens the file and reads each slab of a scan. It is touched first, so that nothing unpacked is reused."""
    os.utime(path)
    site = path.with_suffix(".yaml") if path.suffix == ".bin" else None
    recording = clutterlib.open(path, prf=1000, radar=site)
    extent = plan(recording, model, Settings())
    for slab in extent.slabs():
        pulses = extent.windows.pulses_of(slab.windows.start, slab.windows.stop)
        recording.read_parts(slab.channel[0], slice(slab.cells.start, slab.cells.stop), pulses)


def formats(inputs):
    model = load_bundle("radar").manifest
    long, wide = (np.load(case.path) @ np.complex64([1, 1j]) for case in (inputs.long, inputs.wide))
    for iq, kinds in (
        (long[:4096], BINARY | TEXT | WAV),
        (long[: len(long) // 4], BINARY | WAV),
        (wide[:1024], BINARY),
        (long[: len(long) // 10], TEXT),
        (wide[:, :100], TEXT),
    ):
        for name, (suffix, write, (peer, read_whole)) in kinds.items():
            write(path := inputs.new_folder() / f"sea{suffix}", np.ascontiguousarray(iq))
            shape = f"{len(iq):,} pulses × {iq.shape[1]:,}"
            yield compared(name, shape, partial(read_as_scanned, path, model), peer, partial(read_whole, path))
            path.unlink()
    ipix = inputs.polarimetric
    yield compared(
        "IPIX", ipix.name, partial(read_as_scanned, ipix.path, model), "netCDF4", partial(whole_netcdf, ipix.path)
    )


class NoisyChannel(Channel):
    """Its pings are plain noise, which is quick to make."""

    def received(self, rng):
        return rng.standard_normal((self.samples, 2), np.float32).view(np.complex64)[:, 0]


def read_pings(path, site=None):
    """Opens the file and reads each channel, 100 pings at a time."""
    os.utime(path / "zarr.json" if path.is_dir() else path)
    recording = clutterlib.open(path, radar=site)
    for channel in recording.polarisations:
        for first in range(0, recording.pulses, 100):
            recording.read_pings(channel, pings=slice(first, first + 100))


def pings(inputs):
    rng = np.random.default_rng(0)
    (site := inputs.new_folder() / "site.yaml").write_text("ping_samples: 20000\n")
    for count in (4, inputs.scaled(2000, 8)):
        shape = f"{count:,} pings × 20,000"
        counts = rng.integers(-999, 999, (count * 20_000, 2), np.int16)
        for name, samples in (("WAV, continuous", counts[:, 0]), ("WAV, 2 channels", counts)):
            wavfile.write(path := inputs.new_folder() / "pings.wav", 192_000, samples)
            yield compared(name, shape, partial(read_pings, path, site), "SciPy", partial(wavfile.read, path))
            path.unlink()
        iq = counts.astype(np.float32).view(np.complex64).reshape(count, -1)
        np.savez(path := inputs.new_folder() / "pings.npz", iq=iq, fs=125e3, carrier=120e3)
        yield compared(".npz, complex pings", shape, partial(read_pings, path), "NumPy", partial(NUMPY_ZIP[1], path))
        path.unlink()
    for count in (4, inputs.scaled(100, 8)):
        yield from simrad(inputs.new_folder(), count)


def simrad(folder, count):
    """The peer is echopype, which loads the same samples and averages their quadrants."""
    import echopype

    def load(open_file):
        beam = open_file()["Sonar/Beam_group1"]
        return (beam["backscatter_r"] + 1j * beam["backscatter_i"]).mean("beam").to_numpy()

    times_s = tuple(range(count))
    channels = [
        NoisyChannel(khz, "FM", (750 * khz, 1250 * khz), samples=samples, times_s=times_s)
        for khz, samples in ((70, 10_000), (120, 20_000))
    ]
    write_ek80(raw := folder / "a.raw", channels)
    parse = partial(echopype.open_raw, raw, "EK80")
    parsed = parse()
    parsed.to_netcdf(netcdf := folder / "a.nc")
    parsed.to_zarr(store := folder / "a.zarr")
    shape = f"2 channels × {count:,} pings × up to 20,000"
    for name, path in ((".raw", raw), ("netCDF", netcdf), ("Zarr", store)):
        peer = partial(load, parse if path is raw else partial(echopype.open_converted, path))
        yield compared(f"EK80, {name}", shape, partial(read_pings, path), "echopype", peer)


def info(inputs):
    """Each peer is a new interpreter that prints the header with the format's own library."""
    write_hdf5(hdf5 := inputs.new_folder() / "wide.h5", np.load(inputs.wide.path))
    for name, path, peer, code in (
        (f"IPIX, {inputs.polarimetric.name}", inputs.polarimetric.path, "netCDF4", "netCDF4.Dataset(path)"),
        (f".npy, {inputs.wide.name}", inputs.wide.path, "numpy", "numpy.load(path, 'r').shape"),
        (f"HDF5, {inputs.wide.name}", hdf5, "h5py", "h5py.File(path).visititems(print)"),
    ):
        header = partial(python, "-c", f"import {peer}; path = {str(path)!r}; print({code})")
        yield compared("clutter info", name, partial(clutter, "info", path, "--prf=1000"), peer, header)
