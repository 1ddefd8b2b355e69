"""Files as other programs write them read as the same samples, with lost ones in place."""

import gzip
import struct

import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
from ray import cloudpickle
from scipy import signal
from scipy.io import wavfile

import clutterlib
from clutterlib import RecordingError
from clutterlib.readers.finding import find_sources
from clutterlib.readers.formats import text
from clutterlib.readers.labels import read_labels
from tests.helpers import noise

IQ = np.round(4000 * noise(0, 700, 3)) / 4
CELL = IQ[:, 0]
PAIRS = np.column_stack([CELL.real, CELL.imag])


def read(path, **options):
    """(pulses, cells)."""
    return clutterlib.open(path, prf=1000, **options).read().T


def lines(pattern, header="", iq=CELL):
    return header + "".join(pattern.format(i=z.real, q=z.imag, n=n) + "\n" for n, z in enumerate(iq))


@pytest.mark.parametrize(
    "content",
    [
        lines("{i}, {q}", "I, Q\n"),
        lines("{n}, {q}, {i}", "t, Q, I\n(ms), (mV), (mV)\n"),
        lines("{n};{i};{q}", "Time;In phase;Quadrature\ns;V;V\n\n").replace(".", ","),
        lines("{n} {i} {q}", "% n I (mV) Q (mV)\n"),
        lines("\t{i}\t\t{q}\t"),
        lines('"{i:,}","{q:,}"', "I,Q\n"),
        lines("{i}{q:+}i"),
        lines("  {i} + {q}i").replace("+ -", "- "),
        lines(" ({i:.6e}+{q:.6e}j)"),
        pd.Series(CELL).to_csv(),
        pd.DataFrame(PAIRS).to_csv(),
    ],
    ids=range(11),
)
def test_text_reads_the_same_plain_or_gzipped(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(content.encode()))
    (tmp_path / "notes.txt.gz").write_bytes(gzip.compress(b"A calm day.\n"))
    assert [source.name for source in find_sources([str(tmp_path)])] == ["a.csv", "b.csv.gz"]
    for name in ("a.csv", "b.csv.gz"):
        np.testing.assert_array_equal(read(tmp_path / name)[:, 0], CELL)


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.parametrize("shape", [(700, 3), (3, 700)])
def test_each_column_of_complex_text_is_a_cell(tmp_path, delimiter, shape):
    np.savetxt(tmp_path / "a.txt", IQ.reshape(shape), delimiter=delimiter)
    np.testing.assert_array_equal(read(tmp_path / "a.txt"), IQ.reshape(shape))


@pytest.mark.parametrize("header", ["I,Q\n", ""])
@pytest.mark.parametrize("lost", ["#N/A", "NA", "NaN", "null", "#DIV/0!", "-1.#IND"])
def test_a_lost_pulse_keeps_its_place(tmp_path, header, lost):
    rows = lines("{i},{q}").splitlines()
    for number in (0, 1, 300, 699):
        rows[number] = f"{lost},{lost}"
    (tmp_path / "a.csv").write_text(header + "\n".join(rows))
    found = read(tmp_path / "a.csv")[:, 0]
    assert np.flatnonzero(found != CELL).tolist() == np.flatnonzero(np.isnan(found)).tolist() == [0, 1, 300, 699]


@pytest.mark.parametrize("header", ["I0,Q0,I1,Q1,I2,Q2", "re_1,re_2,re_10,im_1,im_2,im_10", "Q2,I2,Q1,I1,Q0,I0"])
def test_numbered_pairs_of_columns_are_cells(tmp_path, header):
    numbers = sorted({int(name.lstrip("IQreim_")) for name in header.split(",")})
    parts = {name: IQ.real if name[0] in "Ir" else IQ.imag for name in header.split(",")}
    table = {name: part[:, numbers.index(int(name.lstrip("IQreim_")))] for name, part in parts.items()}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read(tmp_path / "a.csv"), IQ)


CLOCKS = {
    "seconds": lambda pulse: pulse / 1000,
    "rounded": lambda pulse: np.round(pulse / 1300, 3),
    "coarse": lambda pulse: pulse // 50,
    "jittering": lambda pulse: pulse + np.random.default_rng(0).exponential(2, len(pulse)),
    "stalling once": lambda pulse: np.where((pulse > 100) & (pulse < 130), 130, pulse),
    "dates": lambda pulse: pd.Timestamp("2026-01-01 23:59:59.9") + pd.to_timedelta(pulse, "ms"),
}


@pytest.mark.parametrize("jump", [3000, -300])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_time_column_may_be_rough_but_may_not_jump(tmp_path, clock, jump):
    pulse = np.arange(700)
    table = pd.DataFrame({"Time (s)": CLOCKS[clock](pulse), "I": CELL.real, "Q": CELL.imag})
    table.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_array_equal(read(tmp_path / "a.csv")[:, 0], CELL)
    table["Time (s)"] = CLOCKS[clock](pulse + jump * (pulse >= 400))
    table.to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(RecordingError, match=r"its time jumps from .* at line 402"):
        read(tmp_path / "b.csv")


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " ", "  \t"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n\n"])
def test_each_number_is_read_exactly_with_or_without_a_remark_among_them(tmp_path, separator, ending):
    rng = np.random.default_rng(0)
    styles = rng.choice(["{:.18e}", "{!r}", "{:+.3f}", "{:.0f}", "{:G}"], 600)
    fields = np.reshape([style.format(rng.normal(0, 99)) for style in styles.tolist()], (-1, 2))
    rows = [separator.join(row) for row in [["I", "note", "Q"], *([i, "ok", q] for i, q in fields)]]
    for remark in ([], [separator.join(["#1", "ok", "2"])]):
        (path := tmp_path / f"{len(remark)}.csv").write_bytes(ending.join([*rows[:250], *remark, *rows[250:]]).encode())
        assert clutterlib.open(path, prf=1000).read()[0].tolist() == [complex(float(i), float(q)) for i, q in fields]


def test_a_first_row_that_is_half_lost_is_no_header(tmp_path):
    (tmp_path / "a.csv").write_text(",1.5\n" + lines("{i},{q}"))
    np.testing.assert_array_equal(read(tmp_path / "a.csv")[:, 0], [np.nan, *CELL])


@pytest.mark.parametrize("header", ["time_s,amplitude_db", "# Mag,Phase", "abs,arg\nV,rad", "lat,lon"])
def test_columns_with_other_names_are_refused(tmp_path, header):
    (tmp_path / "a.csv").write_text(lines("{i},{q}", f"{header}\n"))
    with pytest.raises(RecordingError, match=r"its columns are .*, not I and Q"):
        read(tmp_path / "a.csv")


def test_a_gzip_that_is_cut_short_too_large_or_not_text_is_refused(tmp_path, monkeypatch):
    packed = gzip.compress(lines("{i},{q}").encode())
    for content, cause in ((packed[:-100], "truncated"), (gzip.compress(IQ.tobytes()), "gzip that doesn't hold")):
        (tmp_path / "a.gz").write_bytes(content)
        with pytest.raises(RecordingError, match=cause):
            read(tmp_path / "a.gz")
    monkeypatch.setattr(text, "LARGEST_BYTES", 1000)
    (tmp_path / "b.gz").write_bytes(packed)
    with pytest.raises(RecordingError, match="too large"):
        read(tmp_path / "b.gz")


def test_matlab_version_4(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"note": "calm", "iq": IQ, "prf": 1500.0}, format="4")
    recording = clutterlib.open(tmp_path / "a.mat")
    assert recording.prf == 1500
    np.testing.assert_array_equal(recording.read(), IQ.T)
    (tmp_path / "a.mat").write_bytes((tmp_path / "a.mat").read_bytes()[:-900])
    with pytest.raises(RecordingError, match="truncated"):
        read(tmp_path / "a.mat")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"])
def test_netcdf_is_unpacked(tmp_path, kind):
    lost = np.arange(IQ.size).reshape(IQ.shape) == 100
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        file.prf = 1250.0
        group = file.createGroup("run") if kind == "NETCDF4" else file
        for dimension, length in (("pulse", None), ("range", 3), ("azimuth", 700)):
            group.createDimension(dimension, length)
        for name, values, scale, offset in (("I", IQ.real, 0.25, 100.0), ("Q", IQ.imag, 0.125, -7.0)):
            variable = group.createVariable(name, "i4", ("pulse", "range"), fill_value=-99_999)
            variable.setncatts({"scale_factor": scale, "add_offset": offset})
            variable[:] = np.ma.masked_where(lost, values)
    recording = cloudpickle.loads(cloudpickle.dumps(clutterlib.open(tmp_path / "a.nc")))
    assert (recording.format, recording.prf, recording.read_azimuth) == ("netcdf", 1250, None)
    np.testing.assert_array_equal(recording.read(), np.where(lost, np.nan, IQ).T)
    np.testing.assert_array_equal(recording.read(cells=slice(0, 3, 2), pulses=slice(5, 9)), IQ.T[::2, 5:9])
    assert len(find_sources([str(tmp_path)])) == 1
    (tmp_path / "b.nc").write_bytes((tmp_path / "a.nc").read_bytes()[:-900])
    with pytest.raises(RecordingError, match="truncated"):
        read(tmp_path / "b.nc")


def test_a_stereo_wav_is_iq_only_given_a_pulse_rate(tmp_path):
    wavfile.write(tmp_path / "a.wav", 1000, (4 * PAIRS).astype(np.int16))
    np.testing.assert_array_equal(read(tmp_path / "a.wav")[:, 0], 4 * CELL)
    np.testing.assert_array_equal(clutterlib.open(tmp_path / "a.wav").read_pings(), 4 * PAIRS.T)


@pytest.mark.parametrize("length", [0xFFFFFFFF, 0x7FFFF000, 0])
def test_a_streamed_wav_runs_to_its_last_whole_frame(tmp_path, length):
    wavfile.write(tmp_path / "a.wav", 1000, (4 * PAIRS).astype(np.int16))
    content = bytearray((tmp_path / "a.wav").read_bytes() + b"\x01")
    for place in (4, content.index(b"data") + 4):
        struct.pack_into("<I", content, place, length)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path / "a.wav")[:, 0], 4 * CELL)


def test_a_long_wav_is_judged_by_more_than_its_start(tmp_path):
    band = signal.butter(8, (6000, 12_000), "bandpass", fs=40_000, output="sos")
    waveform = signal.sosfilt(band, noise(1, 200_000).real)
    click = 0.1 * np.exp(-np.arange(40_000) / 2000)
    wavfile.write(tmp_path / "a.wav", 40_000, np.append(click, waveform).astype(np.float32))
    assert clutterlib.open(tmp_path / "a.wav").sonar.band_hz == pytest.approx((6000, 12_000), rel=0.25)
    wavfile.write(tmp_path / "b.wav", 40_000, np.append(0 * click, abs(signal.hilbert(waveform))).astype(np.float32))
    with pytest.raises(RecordingError, match="an envelope"):
        clutterlib.open(tmp_path / "b.wav")


def test_labels_may_have_a_line_of_units(tmp_path):
    (tmp_path / "labels.csv").write_text("recording,cell,start_s,end_s,label\n,,(s),s,\narray,1,0.1,0.5,target\n")
    truth = read_labels(tmp_path / "labels.csv", [clutterlib.from_array(IQ, prf=1000)])["array"]
    assert [(one.cell, one.start_s, one.end_s) for one in truth.labels if one.label == "target"] == [(1, 0.1, 0.5)]
