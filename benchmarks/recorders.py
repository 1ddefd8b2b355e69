"""The ways in which recorders write a file. Each is a generator that yields wherever the recorder may pause.

Each takes the file's path with no suffix, and complex64 (pulses, cells) at 1 kHz, which it writes in PARTS parts.
"""

import io
import json
import os
import struct
import wave

import h5py
import numpy as np
import zarr

PARTS = 4
LONG_AGO = (10**9, 10**9)


def _npy_parts(iq):
    np.save(whole := io.BytesIO(), iq)
    return [part.tobytes() for part in np.array_split(np.frombuffer(whole.getvalue(), np.uint8), PARTS)]


def _describe(stem, iq):
    whole = {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:num_channels": iq.shape[1]}
    stem.with_suffix(".sigmf-meta").write_text(json.dumps({"global": whole}))


def _held(path, parts):
    with path.open("wb", buffering=0) as file:
        for part in parts:
            yield
            file.write(part)


def _reopened(path, parts):
    for part in parts:
        yield
        with path.open("ab") as file:
            file.write(part)


def _frames(iq):
    """Of the first cell, as a WAV's two channels."""
    return np.stack([iq[:, 0].real, iq[:, 0].imag], -1).round().astype("<i2")


def held_npy(stem, iq):
    yield from _held(stem.with_suffix(".npy"), _npy_parts(iq))


def reopened_npy(stem, iq):
    yield from _reopened(stem.with_suffix(".npy"), _npy_parts(iq))


def held_sigmf(stem, iq):
    """After each part it opens as a valid shorter recording, as do the next four."""
    _describe(stem, iq)
    yield from _held(stem.with_suffix(".sigmf-data"), np.split(iq, PARTS))


def reopened_sigmf(stem, iq):
    _describe(stem, iq)
    yield from _reopened(stem.with_suffix(".sigmf-data"), np.split(iq, PARTS))


def reopened_text(stem, iq):
    parts = ("".join(f"{one.real:g},{one.imag:g}\n" for one in part[:, 0].tolist()) for part in np.split(iq, PARTS))
    yield from _reopened(stem.with_suffix(".csv"), map(str.encode, parts))


def reopened_hdf5(stem, iq):
    for part in np.split(iq, PARTS):
        yield
        with h5py.File(stem.with_suffix(".h5"), "a") as file:
            if "iq" not in file:
                file.create_dataset("iq", (0, iq.shape[1]), iq.dtype, maxshape=(None, iq.shape[1]))
            file["iq"].resize(len(file["iq"]) + len(part), 0)
            file["iq"][-len(part) :] = part


def appended_zarr(stem, iq):
    first, *others = np.split(iq, PARTS)
    array = zarr.open_group(stem.with_suffix(".zarr"), mode="w").create_array("iq", data=first, chunks=first.shape)
    for part in others:
        yield
        array.append(part)


def described_last(stem, iq):
    yield from _reopened(stem.with_suffix(".sigmf-data"), np.split(iq, PARTS))
    yield
    _describe(stem, iq)


def header_last(stem, iq):
    """A WAV whose lengths are 0 until it is finished."""
    with wave.open(whole := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 2, 1000, 0, "NONE", ""))
    first, *others = (part.tobytes() for part in np.split(_frames(iq), PARTS))
    yield from _reopened(path := stem.with_suffix(".wav"), [whole.getvalue() + first, *others])
    yield
    with path.open("r+b") as file:
        for place in (4, 40):
            file.seek(place)
            file.write(struct.pack("<I", path.stat().st_size - place - 4))


def mapped(stem, iq):
    stored = np.lib.format.open_memmap(stem.with_suffix(".npy"), "w+", iq.dtype, iq.shape)
    for pulses in np.split(np.arange(len(iq)), PARTS):
        yield
        stored[pulses] = iq[pulses]
        stored.flush()


def preallocated(stem, iq):
    np.save(path := stem.with_suffix(".npy"), np.zeros_like(iq))
    start = 0
    for part in _npy_parts(iq):
        yield
        with path.open("r+b") as file:
            file.seek(start)
            start += file.write(part)


def renamed(stem, iq):
    """Its temporary name has a recording's suffix, and stays for a while on the whole file."""
    yield from _reopened(temporary := stem.with_suffix(".tmp.npy"), _npy_parts(iq))
    yield
    temporary.rename(stem.with_suffix(".npy"))


def copied_with_old_time(stem, iq):
    _describe(stem, iq)
    os.utime(stem.with_suffix(".sigmf-meta"), LONG_AGO)
    for part in np.split(iq, PARTS):
        yield from _reopened(path := stem.with_suffix(".sigmf-data"), [part])
        os.utime(path, LONG_AGO)


RECORDERS = [
    held_npy,
    reopened_npy,
    held_sigmf,
    reopened_sigmf,
    reopened_text,
    reopened_hdf5,
    appended_zarr,
    described_last,
    header_last,
    mapped,
    preallocated,
    renamed,
    copied_with_old_time,
]
