"""Which files a watch takes, and when. The files are real, and the clock is not."""

import os
import shutil
from functools import partial

import numpy as np
import pytest

from benchmarks import recorders
from benchmarks.archives import WRITERS
from clutterlib.pipelines.scan.watch import open_writers
from clutterlib.pipelines.scan.watch.arrivals import Arrivals
from clutterlib.pipelines.scan.watch.listing import Listing
from clutterlib.pipelines.scan.watch.probing import probe
from clutterlib.readers.finding import find_sources
from clutterlib.scanning.request import Request
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import locate, publish
from tests.helpers import noise

HINTS = Hints(prf=1000)
IQ = (100 * noise(0, 2000, 3)).round().astype(np.complex64)
PAUSE_S = 20


class Polling:
    def __init__(self, *paths, out):
        self.now = 0.0
        self.listing = Listing(Request(paths, out, hints=HINTS))
        self.arrivals = Arrivals(partial(probe, choices=[HINTS]), lambda: self.now)

    def wait(self, seconds):
        """The names that are handed over in so many polls, a second apart."""
        names = []
        for _ in range(seconds):
            self.arrivals.update(self.listing.changes(), self.listing.stats)
            names += [source.name for source in self.arrivals.finished(self.listing.stats)]
            self.now += 1
        return names

    def record(self, steps, pause_s=PAUSE_S):
        return [name for _ in steps for name in self.wait(pause_s)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watch(folder):
    (folder / ".trial").touch()
    if open_writers.has_writer(folder / ".trial") is None:
        pytest.skip("this system doesn't tell of open writers")
    return Polling(folder, out=folder / "out")


@pytest.fixture(params=["disk", "share"])
def anywhere(request, watch, monkeypatch):
    if request.param == "share":
        monkeypatch.setattr(open_writers, "_LOCAL_TYPES", set())
    return watch


@pytest.mark.parametrize("recorder", recorders.RECORDERS)
def test_a_file_is_taken_once_and_only_when_it_is_whole(recorder, anywhere, folder):
    assert anywhere.record(recorder(folder / "run", IQ)) == []
    (source,) = find_sources([folder], HINTS)
    assert anywhere.wait(4 * PAUSE_S) == [source.name]
    assert np.array_equal(source.open(HINTS).read()[0], IQ[:, 0])


@pytest.mark.parametrize("recorder", [recorders.held_sigmf, recorders.mapped])
def test_a_file_that_is_held_open_waits_through_any_pause(recorder, watch, folder):
    assert watch.record(recorder(folder / "run", IQ), pause_s=70) == []
    assert len(watch.wait(3)) == 1


@pytest.mark.parametrize("name", ["reopened_npy", "header_last", "preallocated", "renamed"])
def test_a_file_that_has_the_length_that_it_states_is_taken_within_seconds(name, anywhere, folder):
    anywhere.record(getattr(recorders, name)(folder / "run", IQ), pause_s=5)
    assert len(anywhere.wait(5)) == 1


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".npz", ".h5", ".zip"])
def test_so_is_one_that_is_saved_at_once(suffix, watch, folder):
    WRITERS[suffix](folder / f"a{suffix}", IQ)
    assert watch.wait(3) == [f"a{suffix}"]


def test_bare_samples_are_finished_by_a_renaming_a_later_file_or_the_length_of_the_last(watch, folder):
    WRITERS[".csv"](folder / "a.part", IQ)
    watch.wait(1)
    (folder / "a.part").rename(folder / "a.csv")
    assert watch.wait(3) == ["a.csv"]
    WRITERS[".csv"](folder / "run9.csv", IQ)
    assert watch.wait(10) == []
    WRITERS[".csv"](folder / "run8.csv", IQ[:1000])
    assert watch.wait(10) == []
    steps = recorders.reopened_text(folder / "run10", IQ)
    assert watch.record(steps, pause_s=3) == ["run8.csv", "run9.csv"]
    assert watch.wait(3) == ["run10.csv"]


def test_channels_that_are_written_together_do_not_finish_each_other(watch, folder):
    both = zip(*(recorders.reopened_text(folder / f"ch{channel}", IQ) for channel in (1, 2)), strict=True)
    assert watch.record(both) == []
    assert watch.wait(4 * PAUSE_S) == ["ch1.csv", "ch2.csv"]


def test_a_recorder_that_restates_its_length_misleads_only_in_its_first_file(watch, folder):
    def saved_again(name):
        for pulses in (500, 1000, 1500):
            np.save(folder / name, IQ[:pulses])
            yield
        np.save(folder / name, IQ)

    assert watch.record(saved_again("run1.npy")) == ["run1.npy"] * 2
    assert watch.wait(4 * PAUSE_S) == ["run1.npy"]
    assert watch.record(saved_again("run2.npy")) == []
    assert watch.wait(3) == ["run2.npy"]


def test_a_file_that_is_made_ahead_of_time_waits_for_its_turn(watch, folder):
    long = np.tile(IQ, (30, 1))
    steps = recorders.preallocated(folder / "next", long)
    next(steps)
    assert watch.wait(70) + watch.record(steps) == []
    assert watch.wait(3) == ["next.npy"]


def test_a_damaged_file_is_taken_once_and_again_when_it_is_mended(watch, folder):
    np.save(folder / "a.npy", IQ)
    os.truncate(folder / "a.npy", 999)
    assert (watch.wait(25), watch.wait(60)) == ([], ["a.npy"])
    np.save(folder / "a.npy", IQ)
    assert watch.wait(3) == ["a.npy"]


def test_any_of_many_files_is_taken_again_if_it_changes(watch, folder):
    for number in range(30):
        np.save(folder / f"{number}.npy", IQ[:600])
    assert len(watch.wait(3)) == 30
    np.save(folder / "0.npy", IQ[600:1200])
    os.utime(folder / "0.npy", recorders.LONG_AGO)
    assert watch.wait(20) == ["0.npy"]


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "**/*.npy", "2027/*/*.npy", "2027/01/a.npy"])
def test_it_finds_what_a_plain_scan_finds_but_for_its_own_files(pattern, tmp_path):
    folder = tmp_path / "later"
    watch = Polling(folder / pattern, out=folder / "out")
    names = watch.wait(2)
    for name in ("b.npy", "2027/01/a.npy", "2027/out/c.npy", "2027/.hidden/d.npy", "2027/e.csv", "2027/notes.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
        names += watch.wait(1)
        WRITERS[".csv" if name.endswith("csv") else ".npy"](folder / name.replace(".txt", ".npy"), IQ)
    expected = sorted(source.name for source in find_sources([folder / pattern], HINTS))
    (folder / "out" / "scores").mkdir(parents=True)
    for own in ("report.html", "scores/a.npy"):
        (folder / "out" / own).touch()
    assert sorted(names + watch.wait(40)) == expected


def test_a_link_to_the_latest_file_is_no_second_recording(watch, folder):
    for name in ("run1.npy", "run2.npy"):
        np.save(folder / name, IQ)
        (folder / "latest.npy").unlink(missing_ok=True)
        (folder / "latest.npy").symlink_to(name)
        assert watch.wait(3) == [name]


def test_it_forgets_the_files_that_a_ring_buffer_deletes(watch, folder):
    for number in range(20):
        (folder / f"day{number}").mkdir()
        np.save(folder / f"day{number}" / "a.npy", IQ)
        shutil.rmtree(folder / f"day{number - 2}", ignore_errors=True)
        assert watch.wait(3) == [f"day{number}/a.npy"]
    assert len(watch.arrivals._taken) == len(watch.listing._recordings) == 2


def test_a_file_that_takes_the_place_of_a_deleted_one_was_not_renamed(watch, folder):
    for name in ("old.npy", "old.log"):
        np.save(folder / "old.npy", IQ)
        (folder / "old.log").touch()
        watch.wait(3)
        (new := folder / f"new-{name[4:]}.csv").hardlink_to(folder / name)  # as a file system reuses an inode
        (folder / name).unlink()
        WRITERS[".csv"](new, IQ)
        assert watch.wait(PAUSE_S) == []
        new.unlink()


def test_in_a_bucket_a_growing_mirror_waits_and_a_whole_upload_does_not(bucket, tmp_path):
    watch = Polling(bucket, out=locate(bucket) / "out")
    assert watch.wait(1) == []
    WRITERS[".npy"](whole := tmp_path / "a.npy", IQ)
    publish(locate(bucket) / "a.npy", whole.read_bytes())
    names = []
    for pulses in (1000, 2000):
        WRITERS[".csv"](growing := tmp_path / "b.csv", IQ[:pulses])
        publish(locate(bucket) / "b.csv", growing.read_bytes())
        names += watch.wait(8)
    assert (names, watch.wait(30)) == (["a.npy"], ["b.csv"])
