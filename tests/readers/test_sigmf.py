"""SigMF archives, offsets and gaps, in files that the `sigmf` library writes."""

import json
import tarfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import sigmf

import clutterlib
from clutterlib import RecordingError, UsageError
from clutterlib.readers.finding import find_sources
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.thresholds.cfar import block_areas
from clutterlib.sensors.gaps import with_gaps, without_gaps
from clutterlib.sensors.kinds import sensor_of
from tests.helpers import noise, tone

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
IQ = noise(0, 3000, 2).astype(np.complex64)


def at(seconds):
    return {"core:datetime": (NOON + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}


def write(folder, captures, iq=IQ, **facts):
    """`captures` maps each one's first sample to its keys."""
    iq.astype("<c8").tofile(folder / "a.sigmf-data")
    stated = {"core:datatype": "cf32_le", "core:sample_rate": 1000, "core:num_channels": iq.shape[1]}
    stated |= {f"core:{key}": value for key, value in facts.items()}
    meta = sigmf.SigMFFile(data_file=folder / "a.sigmf-data", global_info=stated)
    for first, keys in captures.items():
        meta.add_capture(first, {"core:frequency": 9.41e9} | keys)
    meta.tofile(folder / "a.sigmf-meta", overwrite=True)
    return folder / "a.sigmf-meta"


@pytest.mark.parametrize("name", ["b.sigmf", "b.sigmf.gz", "b.sigmf.xz"])
def test_an_archive_reads_as_the_library_reads_it(tmp_path, name):
    written = sigmf.fromfile(write(tmp_path, {0: at(0)}))
    written.tofile(tmp_path / name)
    recording = clutterlib.open(tmp_path / name)
    np.testing.assert_array_equal(recording.read(), written.read_samples().T)
    assert (recording.prf, recording.carrier, recording.start_utc) == (1000, 9.41e9, NOON)
    assert name in [source.name for source in find_sources([str(tmp_path)])]
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20_000])
    with pytest.raises(RecordingError, match="truncated"):
        clutterlib.open(tmp_path / name)


def test_one_of_an_archives_recordings_is_chosen_by_name(tmp_path):
    with tarfile.open(tmp_path / "both.sigmf", "w") as archive:
        for stem, iq in (("mon", IQ), ("tue", 2 * IQ)):
            write(tmp_path, {0: {}}, iq)
            for suffix in (".sigmf-meta", ".sigmf-data"):
                archive.add(tmp_path / f"a{suffix}", f"{stem}/{stem}{suffix}")
    with pytest.raises(UsageError, match=r"mon.*tue.*--variable"):
        clutterlib.open(tmp_path / "both.sigmf")
    np.testing.assert_array_equal(clutterlib.open(tmp_path / "both.sigmf", variable="tue").read(), 2 * IQ.T)


def test_the_start_survives_an_offset_a_late_capture_and_a_missing_zone(tmp_path):
    path = write(tmp_path, {5000: at(0)}, offset=5000)
    assert clutterlib.open(path).start_utc == NOON
    path.write_text(path.read_text().replace('000Z"', '000"'))
    assert clutterlib.open(path).start_utc == NOON
    meta = json.loads(path.read_text())
    meta["captures"][0]["core:sample_start"] = 5500
    path.write_text(json.dumps(meta))
    assert clutterlib.open(path).start_utc == NOON - timedelta(seconds=0.5)


@pytest.mark.parametrize(
    ("second", "recorded", "note"),
    [
        ({}, [(0, 3000)], None),
        (at(1.001), [(0, 3000)], None),
        (at(1.02), [(0, 1000), (1020, 3020)], None),
        (at(3601), [(0, 1000), (3_601_000, 3_603_000)], None),
        ({"core:global_index": 1001}, [(0, 1000), (1001, 3001)], None),
        (at(-60), [(0, 1000), (1000, 3000)], "timed before"),
        ({"core:frequency": 9.3e9}, [(0, 1000), (1000, 3000)], "different carriers"),
    ],
)
def test_captures_are_placed_on_one_clock(tmp_path, second, recorded, note):
    recording = clutterlib.open(write(tmp_path, {0: at(0), 1000: second}))
    assert [(run.start, run.stop) for run in recording.recorded] == recorded
    assert [note in remark for remark in recording.remarks] == ([True] if note else [])
    np.testing.assert_array_equal(without_gaps(recording).read(), IQ.T)


def test_any_slice_of_a_recording_with_gaps_is_that_of_the_filled_array():
    rng = np.random.default_rng(0)
    stretches = [range(700), range(700, 1000), range(1003, 1004), range(4000, 5999)]
    filled = np.full((5999, 2), complex(np.nan, np.nan))
    filled[np.concatenate(stretches)] = IQ
    recording = with_gaps(clutterlib.from_array(IQ, prf=1000), stretches)
    for start, stop, step in rng.integers([0, 0, 1], [6100, 6100, 4], (100, 3)).tolist():
        np.testing.assert_array_equal(recording.read(pulses=slice(start, stop, step)), filled[start:stop:step].T)


@pytest.mark.parametrize("gap_s", [0.01, 3600, 30 * 86_400])
def test_nothing_spans_a_gap_and_it_is_no_fault(tmp_path, gap_s):
    iq = noise(1, 12_005, 8)
    iq[:, 3] += 5 * tone(80, 12_005)
    captures = {0: at(0), 6000: at(6 + gap_s), 12_000: at(20 + gap_s)}  # the last is shorter than a window
    recording = clutterlib.open(write(tmp_path, captures, iq))
    result = clutterlib.scan(recording)

    events = [event for event in result.events.to_pylist() if event["cell"] == 3]
    first, second = sorted(events, key=lambda event: event["start_s"])
    assert first["end_s"] <= 6
    assert 6 + gap_s <= second["start_s"] < 7 + gap_s
    assert (second["start_utc"] - NOON).total_seconds() == pytest.approx(second["start_s"], abs=1e-3)
    starts_s = result.scores["time_s"].to_numpy()
    assert np.all((starts_s + result.summary["window_s"] <= 6) | (starts_s >= 6 + gap_s))
    assert result.summary["unscored_windows"] == 0

    # No pass visits the gap, nor does a later change of threshold.
    assert (
        sum(stop - start for start, stop in sensor_of(recording).survey_spans(recording, slice(0, recording.pulses)))
        == 12_005
    )
    assert sum(len(area.windows) for area, _ in block_areas(Extent.of_columns(result.summary))) < 100


def test_captures_too_short_for_a_window_are_named_as_the_cause(tmp_path):
    path = write(tmp_path, {first: at(first) for first in range(0, 3000, 100)})
    with pytest.raises(RecordingError, match="fits between its gaps"):
        clutterlib.scan(clutterlib.open(path))
