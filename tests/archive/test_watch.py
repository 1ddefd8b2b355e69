"""A watch's folder, beside a plain scan of the same files."""

import os
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import clutterlib
from benchmarks.other_sea import CARRIER, echo_at, sea, surge
from benchmarks.recorders import held_npy
from benchmarks.watching import Watcher
from clutterlib.errors import MachineError, UsageError
from clutterlib.pipelines.scan.archive_scan import Resources
from clutterlib.pipelines.scan.stage_runner import StageRunner
from clutterlib.pipelines.scan.watch import patience, watching
from clutterlib.pipelines.scan.watch.stopping import Stop
from clutterlib.report.pages import write_report
from clutterlib.scanning.request import Request
from clutterlib.scanning.settings import Settings
from clutterlib.sensors.site import Hints, Site
from clutterlib.storage.lock import sole_writer
from clutterlib.storage.scan_folder import CONTACTS, REPORT, TRACKS, ScanFolder
from clutterlib.tracking import growing_archive

SITE = Site(prf=1000, carrier=CARRIER, range={"first_m": 0, "step_m": 7.5}, start_from_name="%H%M%S")
HINTS = Hints(prf=1000, carrier=CARRIER, site=SITE)


@pytest.fixture(scope="module")
def parts():
    """Four files of 6 s, with a float in all of them."""
    iq, t = sea(1, 24, 12)
    return np.split((iq + echo_at(30 + surge(t, 0.4, 6), 0, 12)).astype(np.complex64), 4)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "watched").mkdir()
    return tmp_path / "watched"


@pytest.fixture
def begin(folder, in_process, monkeypatch):
    """Begins a watch in this process, and ends the one before. It waits for no file."""
    monkeypatch.setattr(patience, "LONGEST_S", 0)
    monkeypatch.setattr(patience, "SURE_S", 0)

    def run(hints=HINTS, **settings):
        stack.close()
        told = SimpleNamespace(taken=[], failures=[], contacts=[], notes=[])
        listener = SimpleNamespace(
            note=told.notes.append,
            took=lambda row: told.taken.append(row["recording"]),
            failed=lambda error: told.failures.append(str(error)),
            found=lambda contacts, _: told.contacts.extend(contacts["contact"].to_pylist()),
        )
        request = Request([folder], folder / "out", None, Settings(**settings), hints)
        told.watch = watching.Watch(request, Resources(), listener, stack)
        told.poll = lambda: (told.watch.take_finished(), told.watch.finish())
        told.watch.finish()
        return told

    with ExitStack() as stack:
        yield run


def contacts_and_tracks(out):
    """With each number replaced by the contact's place in the order of their starts."""
    contacts, tracks = (pd.read_parquet(out / name) for name in (CONTACTS, TRACKS))
    assert tracks.contact.is_monotonic_increasing
    contacts = contacts.sort_values(["start_utc", "cell"], ignore_index=True)
    places = dict(zip(contacts.contact, contacts.index, strict=True))
    tracks = tracks.assign(contact=tracks.contact.map(places)).sort_values("contact", kind="stable", ignore_index=True)
    return contacts.drop(columns="contact"), tracks


def found(out):
    contacts = pd.read_parquet(out / CONTACTS).query("expected_false < 0.01")
    return {row.contact: (row.first_recording[:-4], row.last_recording[:-4]) for row in contacts.itertuples()}


def test_contacts_keep_their_numbers_and_end_as_a_plain_scans(begin, folder, parts, scan, tmp_path, monkeypatch):
    out = folder / "out"
    told = begin()
    assert (found(out), (out / REPORT).exists()) == ({}, True)

    def add(name, part):
        np.save(folder / f"{name}.npy", part)
        before = (out / CONTACTS).read_bytes()
        told.watch.take_finished()
        assert (out / CONTACTS).read_bytes() == before
        told.watch.finish()
        return found(out)

    add("120006", parts[1])
    ((first, span),) = add("120012", parts[2]).items()
    add("110000", parts[0])
    (second,) = add("110006", parts[1]).keys() - {first}
    assert (span, second > first) == (("120006", "120012"), True)
    read, stored_plots = [], growing_archive.stored_plots
    monkeypatch.setattr(growing_archive, "stored_plots", lambda *given: read.append(given[1]) or stored_plots(*given))
    assert add("120018", parts[3]) == {first: ("120006", "120018"), second: ("110000", "110006")}
    assert [row["recording"] for row in read] == ["120012.npy", "120018.npy"]
    assert sorted(told.contacts) == [first, second]
    told = begin()
    assert add("120000", parts[0]) == {first: ("120000", "120018"), second: ("110000", "110006")}
    assert (told.taken, told.contacts) == (["120000.npy"], [])
    assert {first, second} <= {*clutterlib.load(out, partial=True).contacts["contact"].to_pylist()}
    pages = {page: page.read_bytes() for page in out.rglob("*.html")}
    write_report(out)
    assert pages == {page: page.read_bytes() for page in pages}
    scan(folder, hints=HINTS)
    for watched, plain in zip(contacts_and_tracks(out), contacts_and_tracks(tmp_path / "out"), strict=True):
        pd.testing.assert_frame_equal(watched, plain, rtol=1e-9)


def test_files_that_change_break_move_and_go(begin, folder, parts, monkeypatch):
    def held():
        return {row["recording"]: row["pulses"] for row in ScanFolder(folder / "out").recordings()}

    short = parts[0][:, :2]
    told = begin(Hints(prf=1000))
    (folder / "a.npy").write_bytes(b"\x93NUMPY")
    np.save(folder / "b.npy", short[:1000])
    (folder / "c.npy").touch()
    told.poll()
    told.poll()
    assert (held(), len(told.failures)) == ({"a.npy": None, "b.npy": 1000, "c.npy": None}, 2)
    np.save(folder / "a.npy", short[:1500])
    np.save(folder / "b.npy", short[:2000])
    told.poll()
    assert held() == {"a.npy": 1500, "b.npy": 2000, "c.npy": None}
    told = begin(Hints(prf=1000), pfa=1e-2)
    told.poll()
    assert (told.taken, told.failures, told.notes[-1]) == ([], [], "Recordings given new thresholds: 2.")
    (folder / "a.npy").rename(folder / "d.npy")
    for name in ("b.npy", "c.npy"):
        (folder / name).unlink()
    told.poll()
    assert held() == {"b.npy": 2000, "d.npy": 1500}

    def grow(*_):
        np.save(folder / "e.npy", short[:1200])

    def run_out(*_):
        raise MachineError("e.npy: no memory.")

    monkeypatch.setattr(watching, "RETRY_S", 0)
    np.save(folder / "e.npy", short[:1000])
    for mishap, failures in ((grow, []), (run_out, ["e.npy: no memory."])):
        with monkeypatch.context() as patch:
            patch.setattr(StageRunner, "_beside_reference", lambda _, own, mishap=mishap: mishap() or own)
            told.poll()
        assert told.failures == failures
    told.poll()
    assert held()["e.npy"] == 1200


def test_a_name_that_is_another_files_stops_nothing(begin, folder, parts, scan, tmp_path):
    np.save(tmp_path / "a.npy", parts[0][:1000, :2])
    scan(tmp_path / "a.npy", out=folder / "out")
    told = begin(Hints(prf=1000))
    for name in ("a.npy", "b.npy"):
        np.save(folder / name, parts[1][:1000, :2])
    told.poll()
    assert (told.taken, len(told.failures)) == (["b.npy"], 1)
    assert "another file with this name" in told.failures[0]


def test_the_first_recording_that_opens_chooses_the_model(begin, folder):
    told = begin(Hints())
    (folder / "a.wav").write_bytes(b"RIFF")
    told.poll()
    np.savez(folder / "b.npz", pings=np.random.default_rng(0).normal(size=(40, 2000)), sample_rate=1e6)
    told.poll()
    assert (told.taken, ScanFolder(folder / "out").manifest()["model"]["name"]) == (["b.npz"], "echo")


def test_the_first_stop_lets_the_tables_be_written_and_a_later_one_does_not(monkeypatch):
    stop = Stop()
    stop.ask()
    stop.ask()
    with pytest.raises(KeyboardInterrupt), stop.interruptible():
        pass
    assert not stop.is_urgent
    monkeypatch.setattr("clutterlib.pipelines.scan.watch.stopping.SAME_REQUEST_S", -1)
    with pytest.raises(KeyboardInterrupt):
        stop.ask()


def test_the_command_survives_a_kill_in_the_middle_of_a_file_and_stops_on_ctrl_c(tmp_path, parts):
    folder, out = tmp_path / "in", tmp_path / "out"
    with ExitStack() as stack:

        def start():
            watcher = Watcher(folder, "--out", out, "--prf", 1000, "--workers", 1)
            stack.callback(watcher.end, signal.SIGKILL)
            watcher.wait_for("Watching")
            return watcher

        first = start()
        with pytest.raises(UsageError, match="another process"), sole_writer(out):
            pass
        folder.mkdir()
        np.save(folder / "a.npy", np.concatenate(parts[:2]))
        recording = held_npy(folder / "b", parts[2])
        next(recording)
        next(recording)
        first.wait_for("New contact 1: floating, cell 4")
        first.end(signal.SIGKILL)
        second = start()
        list(recording)
        second.wait_for("b.npy")
        os.killpg(second.process.pid, signal.SIGINT)
        assert second.end(signal.SIGINT) == 0
    assert (first.taken, second.taken, "error" in first.said + second.said) == (["a.npy"], ["b.npy"], False)
    assert [row["pulses"] for row in ScanFolder(out).recordings()] == [12_000, 6000]
    assert (b"b.npy" in (out / REPORT).read_bytes(), (out / ".work").exists()) == (True, False)
