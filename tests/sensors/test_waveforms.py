"""Raw, FMCW and staggered samples against closed forms, and against twins that share no code with the product."""

import h5py
import numpy as np
import pytest
import yaml

import clutterlib
from benchmarks import other_sea, twins
from benchmarks.other_sea import PRF, noise
from benchmarks.twins import BANDWIDTH, CELL_M, LIGHT, chirp, chirp_keys, fmcw_keys, opened
from clutterlib import RecordingError, UsageError
from clutterlib.readers.opening import hints_from
from clutterlib.sensors.radar.waveforms import blockwise, range_filter
from clutterlib.sensors.site import Site, site_of

EVEN = {"prf": PRF}
INTERVALS_S = [0.8e-3, 1.2e-3, 0.9e-3, 1.1e-3]
PULSE = chirp(np.arange(100) / BANDWIDTH)


def tone(hz, time_s):
    return np.exp(2j * np.pi * hz * time_s)[:, None]


def faint(*shape):
    return 1e-3 * noise(np.random.default_rng(0), *shape)


def staggered_s(count, intervals=INTERVALS_S):
    return np.append(0, np.resize(intervals, count - 1).cumsum())


def peak_of(recording):
    """The range of the strongest cell, its Doppler in Hz, and its amplitude."""
    iq = recording.read()
    cell = np.abs(iq).mean(axis=1).argmax()
    hz = np.angle(np.vdot(iq[cell, :-1], iq[cell, 1:])) * recording.prf / (2 * np.pi)
    return recording.range_m[cell], hz, np.abs(iq[cell]).mean()


@pytest.mark.parametrize(("oversampling", "direction"), [(1, "up"), (1.25, "down"), (2, "up"), (8, "down")])
def test_a_chirps_echo_has_its_range_doppler_and_size(tmp_path, oversampling, direction):
    rate = oversampling * BANDWIDTH
    echo_m = 500 + 40 * CELL_M
    pulse = chirp(np.arange(round(220 * oversampling)) / rate - 2 * (echo_m - 500) / LIGHT + 1e-12, direction=direction)
    raw = 3 * tone(125, np.arange(256) / PRF) * pulse
    keys = EVEN | chirp_keys(oversampling, direction) | {"first_range_m": 500}
    recording = opened(tmp_path, keys, iq=raw + faint(*raw.shape) + 50 - 80j)
    assert peak_of(recording) == pytest.approx((echo_m, 125, 3), rel=0.01, abs=0.05)
    assert recording.range_m[-1] == pytest.approx(500 + 120 * CELL_M, abs=CELL_M)  # the last with a whole pulse
    assert np.abs(recording.read()[recording.range_m > echo_m + 6 * CELL_M]).max() < 0.01  # no DC, no sidelobes


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("form", [np.asarray, np.conj, np.real])
def test_a_beat_signal_has_its_range_and_doppler(tmp_path, direction, form):
    mixed = twins.beat(tone(-210, np.arange(128) / PRF), np.array([23 * CELL_M]), 128, direction)
    flyback = np.full((128, 20), 7.0)
    raw = form(np.hstack([mixed, flyback]) + faint(128, 148) + 5)
    recording = opened(tmp_path, EVEN | fmcw_keys(128, direction=direction), adc=raw)
    assert peak_of(recording)[:2] == pytest.approx((23 * CELL_M, -210), abs=0.5)
    assert recording.cells == 63


def test_a_replica_may_be_inline_in_a_file_or_the_pulse_option(tmp_path):
    raw = twins.uncompressed(noise(np.random.default_rng(1), 64, 40), PULSE)
    expected = opened(tmp_path, EVEN | chirp_keys(), iq=raw).read()
    np.save(tmp_path / "tx.npy", np.append(PULSE, [0, 0]))
    for replica in ({"i": PULSE.real.tolist(), "q": PULSE.imag.tolist()}, {"file": "tx.npy"}):
        keys = EVEN | {"replica": {"sample_rate": BANDWIDTH} | replica}
        np.testing.assert_allclose(opened(tmp_path, keys, iq=raw, pulse=PULSE).read(), expected, atol=1e-5)
    with pytest.raises(UsageError, match="`replica` has no samples"):
        opened(tmp_path, EVEN | {"replica": {"sample_rate": BANDWIDTH}}, iq=raw)
    options = {"radar": tmp_path / "site.yaml", "pulse": tmp_path / "tx.npy"}
    np.testing.assert_allclose(clutterlib.open(tmp_path / "twin.npz", **options).read(), expected, atol=1e-5)
    site = hints_from(**options).site
    assert site_of(**site.model_dump(mode="json")) == site  # so that a finished scan can be opened again


WAVEFORMS = [chirp_keys(2), fmcw_keys(256, beat="negative"), {"pulse_intervals_s": INTERVALS_S}]
WAVEFORMS += [{"samples": "random_phase"}, chirp_keys() | {"samples": "random_phase", "pulse_intervals_s": INTERVALS_S}]


@pytest.mark.parametrize("keys", WAVEFORMS)
def test_no_sample_depends_on_how_it_is_read(tmp_path, keys):
    rng = np.random.default_rng(2)
    raw = noise(rng, 1300, 256)
    raw[700] = np.nan
    recording = opened(tmp_path, EVEN | keys, iq=raw)
    whole = recording.read()
    assert np.isnan(whole).all(axis=0).sum() == np.isnan(whole).any(axis=0).sum() == 1
    for _ in range(12):
        cells, pulses = (slice(*rng.integers(size, size=2), rng.choice([1, 1, 3, -2])) for size in whole.shape)
        np.testing.assert_allclose(recording.read(cells=cells, pulses=pulses), whole[cells, pulses], atol=1e-5)


@pytest.mark.parametrize(("cache_bytes", "transforms"), [(2**30, 3), (1, 12)])
def test_slabs_of_other_cells_share_one_transform(tmp_path, monkeypatch, cache_bytes, transforms):
    calls = []
    cells_of = range_filter.RangeFilter.cells_of
    monkeypatch.setattr(range_filter.RangeFilter, "cells_of", lambda *given: calls.append(1) or cells_of(*given))
    monkeypatch.setattr(blockwise, "CACHE_BYTES", cache_bytes)
    raw = noise(np.random.default_rng(3), 1300, 64)
    recording = opened(tmp_path, EVEN | fmcw_keys(64, beat="negative"), iq=raw)
    slabs = np.vstack([recording.read(cells=slice(first, first + 16)) for first in range(0, 64, 16)])
    assert len(calls) == transforms
    np.testing.assert_allclose(slabs, np.fft.ifft(raw)[:, 1:].T, atol=1e-5)


def test_a_strong_rock_between_two_cells_is_one_contact_and_hides_no_float(tmp_path):
    sea, time_s = other_sea.sea(1, 12, 72)
    sea[:, 60] += 10 * twins.float_echo(np.random.default_rng(0), time_s)
    raw = twins.uncompressed(sea, PULSE)
    raw += 10 ** (50 / 20) * chirp((np.arange(raw.shape[1]) - 20.4) / BANDWIDTH)
    contacts = clutterlib.scan(opened(tmp_path, EVEN | chirp_keys(), iq=raw + twins.DC)).contacts.to_pandas()
    found = contacts[contacts.expected_false < 0.01].sort_values("cell")
    assert list(found.motion) == ["fixed", "floating"]
    assert list(found.start_range_m) == pytest.approx([20.4 * CELL_M, 60 * CELL_M], abs=CELL_M / 2)


def test_twins_are_detected_as_the_clean_scene_is(tmp_path):
    scene = twins.Scene(other_sea.sea(0, 12, 24)[0], 0, scr_db=-8)
    pds = {}
    for name, keys, arrays, first_m in twins.coherent_twins(scene):
        if name in ("clean", "chirp", "FMCW, real", "stagger, 2:3"):
            hits, targets, alarms, clutter = scene.tally(clutterlib.scan(opened(tmp_path, keys, **arrays)), first_m)
            pds[name] = hits / targets
            assert alarms / clutter < 0.01
    assert pds["clean"] > 0.5
    assert min(pds.values()) > pds["clean"] - 0.1


@pytest.mark.parametrize(("hz", "error"), [(0, 1e-4), (90, 1e-3), (-300, 1e-2), (400, 0.1)])
def test_a_staggered_tone_is_the_even_one(tmp_path, hz, error):
    recording = opened(tmp_path, {"pulse_intervals_s": INTERVALS_S}, iq=tone(hz, staggered_s(1200)) + 100)
    assert (recording.prf, recording.pulses) == (pytest.approx(PRF), 1200)
    assert np.abs(recording.read().T - 100 - tone(hz, np.arange(1200) / PRF))[16:-16].max() < error


def test_staggered_noise_stays_white(tmp_path):
    iq = opened(tmp_path, {"pulse_intervals_s": INTERVALS_S}, iq=noise(np.random.default_rng(4), 4096, 64)).read()
    spectrum = np.mean(np.abs(np.fft.fft(iq.reshape(-1, 32))) ** 2, axis=0) / 32
    assert np.abs(10 * np.log10(spectrum)).max() < 0.7


def test_an_impulse_or_a_lost_sample_stays_in_one_pulse(tmp_path):
    raw = tone(20, staggered_s(600)) + faint(600, 3)
    raw[201, 0], raw[301, 1], raw[401, 2] = 1000, np.nan, 0
    error = np.abs(
        opened(tmp_path, {"pulse_intervals_s": INTERVALS_S}, iq=raw).read().T - tone(20, np.arange(600) / PRF)
    )
    assert np.argwhere(~(error < 0.05)).tolist() == [[201, 0], [301, 1], [401, 2]]


def test_a_file_may_begin_anywhere_in_the_pattern(tmp_path):
    raw = tone(70, staggered_s(2000, np.roll(INTERVALS_S, -3))) + faint(2000, 2)
    recording = opened(tmp_path, {"pulse_intervals_s": INTERVALS_S}, iq=raw)
    assert "interval 4" in recording.notes[0]
    assert np.abs(recording.read().T - tone(70, np.arange(2000) / PRF))[:-16].max() < 0.01


def jittered_s(count):
    return np.arange(count) / PRF + np.append(0, np.random.default_rng(5).uniform(-2e-4, 2e-4, count - 1))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("time_s", lambda time_s: time_s + 1.7e9),
        ("t", lambda time_s: time_s[None]),
        ("pulse_time_us", lambda time_s: time_s * 1e6),
        ("timestamp_ns", lambda time_s: (time_s * 1e9).astype(np.int64) + 17 * 10**17),
    ],
)
def test_a_file_with_uneven_times_needs_no_description(tmp_path, name, stored):
    time_s = jittered_s(2000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["iq"], file[name], file["azimuth"] = tone(70, time_s) + faint(2000, 4), stored(time_s), 10 + time_s
    recording = clutterlib.open(tmp_path / "a.h5")
    even_s = np.arange(recording.pulses) / recording.prf
    assert recording.prf == pytest.approx(PRF, rel=1e-4)
    assert np.abs(recording.read().T - tone(70, even_s))[:-2].max() < 0.02
    np.testing.assert_allclose(recording.read_azimuth(slice(100, 900)), 10 + even_s[100:900], atol=3e-4)


def test_text_with_uneven_times(tmp_path):
    time_s = staggered_s(1000)
    iq = tone(70, time_s)[:, 0]
    np.savetxt(tmp_path / "a.csv", np.c_[time_s, iq.real, iq.imag], delimiter=",", header="time,I,Q", comments="")
    recording = clutterlib.open(tmp_path / "a.csv")
    assert np.abs(recording.read().T - tone(70, np.arange(recording.pulses) / recording.prf))[:-2].max() < 0.01


@pytest.mark.parametrize(
    ("stamps", "size"),
    [
        (jittered_s(4000), 1),
        (np.round(np.arange(4000) / 700, 3), 1),
        (np.round(np.arange(4000) / 700, 3), 0),
        ((np.arange(4000) / 700 + 1000).astype(np.float32), 0),
        (np.arange(4000) // 10 / 70, 1),
        (np.arange(4000), 1),
    ],
)
def test_a_loggers_late_or_rounded_stamps_change_nothing(tmp_path, stamps, size):
    raw = size * tone(70, np.arange(4000) / 700) + faint(4000, 4)
    recording = opened(tmp_path, {"prf": 700}, iq=raw, time=stamps)
    assert recording.prf == 700
    assert np.array_equal(recording.read().T, raw)


def test_gaps_in_the_times_keep_their_place(tmp_path):
    time_s = np.delete(staggered_s(6000), np.r_[1000:1008, 2000:5000])
    recording = opened(tmp_path, {"pulse_times": "clock"}, iq=tone(70, time_s) + faint(len(time_s), 2), clock=time_s)
    assert recording.recorded == (range(2000), range(5000, 6000))
    error = np.abs(recording.read().T - tone(70, np.arange(6000) / recording.prf)).max(axis=1)
    assert np.flatnonzero(np.isnan(error)).tolist() == [*range(1000, 1008), *range(2000, 5000)]
    assert np.nanmax(error) < 0.05


def test_real_binary_samples(tmp_path):
    counts = np.rint(2000 * twins.beat(tone(50, np.arange(128) / PRF), np.array([9 * CELL_M]), 64).real)
    counts.astype("<i2").tofile(tmp_path / "a.bin")
    layout = {"raw": {"type": "int16", "cells": 64, "order": ["pulse", "cell"]}}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(EVEN | fmcw_keys(64) | layout))
    recording = clutterlib.open(tmp_path / "a.bin", radar=tmp_path / "site.yaml")
    assert peak_of(recording)[:2] == pytest.approx((9 * CELL_M, 50), abs=0.5)


POINT = twins.uncompressed(np.eye(60)[[30]] * tone(40, np.arange(64) / PRF), PULSE) + faint(64, 159)


@pytest.mark.parametrize(
    ("keys", "arrays", "cause"),
    [
        (chirp_keys(direction="down"), {"iq": POINT}, "Give `direction: up`"),
        (chirp_keys(2), {"iq": POINT}, "the pulse lasts 200 samples, and only 159"),
        (chirp_keys() | {"range": {"first_m": 0, "step_m": 3}}, {"iq": POINT}, "samples are 3 m apart"),
        (fmcw_keys(64), {"iq": faint(64, 64)}, "Give `beat: positive`"),
        ({"pulse_times": "clock"}, {"iq": POINT}, "no array clock with a time for each pulse"),
        ({"pulse_times": "t"}, {"iq": POINT, "t": np.r_[0:30, 29:63] / PRF}, "don't rise at pulse 30"),
        ({}, {"adc": POINT.real}, "`samples: amplitude`, `power` or `db`, or `fmcw`"),
        (chirp_keys() | fmcw_keys(64), {"iq": POINT}, "only one of chirp"),
        (chirp_keys(0.5), {"iq": POINT}, "use fmcw"),
        (chirp_keys() | {"samples": "power"}, {"iq": POINT}, "need the samples' phase"),
        ({"pulse_intervals_s": [800, 1200]}, {"iq": POINT}, "must be in seconds"),
        ({"replica": {"sample_rate": 1e6, "file": "../tx.npy"}}, {"iq": POINT}, "replica.file"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(tmp_path, keys, arrays, cause):
    with pytest.raises((RecordingError, UsageError), match=cause):
        opened(tmp_path, EVEN | keys, **arrays)


def test_a_site_without_the_keys_is_stored_as_before():
    assert not {"chirp", "replica", "fmcw", "pulse_intervals_s", "samples"} & Site(prf=1000).model_dump().keys()


def streamed(site, raw, piece, lost=range(0)):
    stream = clutterlib.Stream(radar=site)
    firsts = [first for first in range(0, len(raw), piece) if first not in lost]
    updates = [*(stream.push(raw[first : first + piece], first + 77) for first in firsts), stream.close()]
    scores = [row for update in updates for row in update.scores.select(["cell", "time_s", "score"]).to_pylist()]
    return scores, [row for update in updates for row in update.contacts.to_pylist()]


@pytest.mark.parametrize("name", ["chirp and stagger", "real FMCW", "magnetron"])
def test_a_stream_takes_each_waveform(tmp_path, name):
    scene = twins.Scene(other_sea.sea(0, 12, 12)[0], 0, scr_db=5)
    stagger = {"pulse_intervals_s": [0.8e-3, 1.2e-3]}
    steps = np.append(0, np.resize([16, 24], scene.pulses - 1).cumsum())
    keys, raw = {
        "chirp and stagger": lambda: (
            chirp_keys() | stagger,
            scene.received(twins.uncompressed(scene.at(steps), PULSE)),
        ),
        "real FMCW": lambda: (
            fmcw_keys(26),
            scene.received(twins.beat(scene.at(), CELL_M * np.arange(1, 13), 26)).real,
        ),
        "magnetron": lambda: list(twins.amplitude_twins(scene))[1][1:],
    }[name]()
    scanned = clutterlib.scan(opened(tmp_path, EVEN | keys, iq=raw)).scores.to_pandas().set_index(["cell", "time_s"])
    scores, contacts = streamed(tmp_path / "site.yaml", raw, 333)
    assert len(scores) == len(scanned)
    expected = scanned.score[[(row["cell"], row["time_s"]) for row in scores]]
    assert np.corrcoef([row["score"] for row in scores], expected)[0, 1] > 0.99
    assert {row["cell"] for row in contacts} == {6}
    assert streamed(tmp_path / "site.yaml", raw[:3000], 3000)[0] == streamed(tmp_path / "site.yaml", raw[:3000], 70)[0]


def test_a_stream_of_raw_pulses_goes_on_after_a_long_gap():
    stream = clutterlib.Stream(radar=site_of(**EVEN, **fmcw_keys(16, beat="positive")))
    raw = noise(np.random.default_rng(6), 1100, 16)
    updates = [stream.push(raw, 0), stream.push(raw, 128_000), stream.close()]
    times_s = np.unique(np.concatenate([update.scores["time_s"].to_numpy() for update in updates]))
    np.testing.assert_allclose(times_s, np.add.outer([0, 128], np.arange(5) * 0.128).ravel())


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ({"pulse_times": "t"}, {}, "a stream has no array of times"),
        ({"replica": {"sample_rate": 1e6, "file": "tx.npy"}}, {}, "replica: it has no samples"),
        ({"samples": "db"}, {"model": "radar"}, "needs the phase"),
    ],
)
def test_a_stream_refuses_what_it_cannot_do(keys, options, cause):
    with pytest.raises(UsageError, match=cause):
        clutterlib.Stream(PRF, radar=site_of(**keys), **options)
