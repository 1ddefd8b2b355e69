"""Archives of simulated recordings in every format, broken files to go with them, and comparing two scans."""

import functools
import io
import json
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
from pyarrow.fs import copy_files

import clutterlib
from clutterlib.readers.finding import find_sources
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, simulate_scene, write_scene
from clutterlib.storage.locations import locate

KEYS = {"scores": ("recording", "pol", "cell", "time_s"), "events": ("recording", "pol", "cell", "start_s")}


def sea(seed, cells, pulses, prf=1000.0, **scene):
    """Complex64 (pulses, cells), in whole counts."""
    counts = simulate_scene(Scene(seed, Radar(pulses, cells, prf=prf), **{"floating": 0} | scene), ["HH"])[0]["HH"]
    return (counts[..., 0] + 1j * counts[..., 1]).T.astype(np.complex64)


def _hdf5(path, iq):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/iq", data=iq, chunks=True, compression="gzip")


def _sigmf(path, iq):
    iq.astype("<c8").tofile(path.with_suffix(".sigmf-data"))
    whole = {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:num_channels": iq.shape[1]}
    path.write_text(json.dumps({"global": whole}))


def _text(iq):
    return "I,Q\r\n" + "".join(f"{one.real:g},{one.imag:g}\r\n" for one in iq[:, 0].tolist())


def _zipped(path, iq):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cell.dat", _text(iq))


WRITERS = {
    ".npy": np.save,
    ".mat": lambda path, iq: scipy.io.savemat(path, {"echo": iq}, do_compression=True),
    ".npz": lambda path, iq: np.savez(path, iq=iq),
    ".h5": _hdf5,
    ".sigmf-meta": _sigmf,
    ".csv": lambda path, iq: path.write_text(_text(iq)),
    ".zip": _zipped,
}


def write_small(folder, count, *, cells=3, pulses=4000):
    """Each format in turn. Names repeat from one day's folder to the next. One recording in 50 holds a target."""
    for number in range(count):
        day, slot = divmod(number, 2 * (len(WRITERS) + 1))
        suffix = [*WRITERS, ".cdf"][slot % (len(WRITERS) + 1)]
        path = Path(folder, f"day {day:03}", f"run-{slot:02}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        scene = {"floating": int(number % 50 == 0), "scr_db": 3}
        if suffix == ".cdf":
            write_scene(Scene(number, Radar(pulses, cells), **scene), path)
        else:
            WRITERS[suffix](path, sea(number, cells, pulses, **scene))


_long_sea = functools.cache(functools.partial(sea, 0, 32, 2**17))


def write_long(path, cells, pulses, **scene):
    """16-bit I and Q. A sea of 32 cells × 131,072 pulses is repeated under new noise, as simulating is slow."""
    rng, base = np.random.default_rng(0), _long_sea(**scene)
    stored = np.lib.format.open_memmap(path, "w+", np.int16, (pulses, cells, 2))
    for start in range(0, pulses, 1024):
        rows = np.arange(start, min(start + 1024, pulses))[:, None] + 4099 * (np.arange(cells) // 32)
        iq = base[rows % len(base), np.arange(cells) % 32]
        stored[start : start + 1024] = 16 * np.stack([iq.real, iq.imag], -1) + rng.integers(-8, 9, (*iq.shape, 2))
    stored.flush()


def write_bulky(path):
    """Few windows in many bytes: 8 cells × 540 s as complex doubles. It is large enough for a scan to share out."""
    write_long(path, 8, 540_000)
    np.save(path, np.load(path) @ [1, 1j])


def write_broken(folder, faults=("raise open", "raise read", "exit read", "hang read", "crash read")):
    """Returns each file's name with words that its cause must hold. `faults` need tests/outside on the path."""
    folder, iq, causes = Path(folder), sea(0, 3, 4000), {}
    folder.mkdir(parents=True, exist_ok=True)

    def add(name, cause):
        causes[name] = cause
        return folder / name

    for suffix in (".npy", ".mat", ".npz", ".h5", ".zip", ".cdf"):
        path = add(f"cut{suffix}", "truncated")
        write_scene(Scene(0, Radar(4000, 3), floating=0), path) if suffix == ".cdf" else WRITERS[suffix](path, iq)
        os.truncate(path, path.stat().st_size // 2)
    add("empty.npy", "the file is empty").touch()
    add("foreign.mat", "not a known format").write_bytes(np.random.default_rng(0).bytes(5000))
    add("link.npy", "no such file").symlink_to("nowhere")
    os.mkfifo(add("pipe.npy", "not a regular file"))
    np.save(add("short.npy", "too few pulses"), iq[:100])
    np.save(add("nan.npy", "no window can be scored"), iq * np.nan)
    np.save(add("dead.npy", "no window can be scored"), iq * 0)
    np.save(add("power.npy", "is not I/Q"), np.abs(iq))
    np.save(add("objects.npy", "pickled"), np.array([{}], object))
    np.savez(add("two.npz", "several arrays"), first=iq, second=iq)
    add("typo.csv", "is not I and Q").write_text(_text(iq) + "12,x\r\n")
    _sigmf(add("alone.sigmf-meta", "not beside it"), iq)
    (folder / "alone.sigmf-data").unlink()
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<c8", "fortran_order": False, "shape": (10**15,)}
    )
    add("absurd.npy", "its header claims").write_bytes(header.getvalue())
    WRITERS[".mat"](path := add("spoilt.mat", "damaged"), iq)
    path.write_bytes(path.read_bytes()[:-3000] + bytes(3000))
    for fault in faults:
        words = {"raise": "ZeroDivisionError", "exit": "SystemExit", "crash": "crashed"}.get(fault.split()[0], "hung")
        add(f"{fault}.fault", words).write_text(f"FAULT {fault}")
    return causes


def upload(folder, uri):
    target = locate(uri)
    copy_files(str(folder), target.address, destination_filesystem=target.filesystem)


def tables_of(out):
    return {name: pq.read_table(f"{out}/{name}") for name in KEYS}


def library_tables(folder, **settings):
    recordings = (clutterlib.open(source.path, prf=1000) for source in find_sources([str(folder)]))
    names = [source.name for source in find_sources([str(folder)])]
    results = [clutterlib.scan(recording, **settings) for recording in recordings]
    tables = {}
    for table in KEYS:
        parts = (getattr(result, table) for result in results)
        renamed = (
            one.set_column(0, "recording", pa.repeat(name, len(one))) for name, one in zip(names, parts, strict=True)
        )
        tables[table] = pa.concat_tables(renamed)
    return tables


def largest_difference(found, expected):
    """Of any score or threshold. Raises if a row is lost or doubled, or any other value differs."""
    largest = 0.0
    for name, keys in KEYS.items():
        one, other = (tables[name].sort_by([(key, "ascending") for key in keys]) for tables in (found, expected))
        assert (one.schema, len(one)) == (other.schema, len(other)), (name, len(one), len(other))
        for column in one.column_names:
            if one[column].type == pa.float32() or column == "expected_false":
                ours, theirs = one[column].to_numpy(), other[column].to_numpy()
                if column == "expected_false":
                    np.testing.assert_allclose(ours, theirs, rtol=1e-2)
                else:
                    largest = max(largest, float(np.abs(ours - theirs).max(initial=0)))
            else:
                assert one[column] == other[column], (name, column)
    return largest


def snapshot(out):
    """Every file's content and time, to show that nothing was written."""
    files = (file for file in Path(out).rglob("*") if file.is_file() and file.name != ".lock")
    return {str(file.relative_to(out)): (file.stat().st_mtime_ns, hash(file.read_bytes())) for file in files}
