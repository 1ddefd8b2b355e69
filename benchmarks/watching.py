"""`clutter scan --watch`, with real recorders and real kills: `python -m benchmarks.watching CASE...`.

The cases are `kills`, `delay` and `crowded`. With `crowded=N`, the folder begins with N results.
"""

import itertools
import multiprocessing
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.archives import largest_difference, sea, tables_of
from benchmarks.other_sea import CARRIER, echo_at, surge
from benchmarks.other_sea import sea as other_sea
from benchmarks.recorders import RECORDERS
from benchmarks.servers import wait_until
from clutterlib.storage import schemas
from clutterlib.storage.scan_folder import (
    COMMITS,
    CONTACTS,
    PAGES,
    PLOTS,
    REPORT,
    TABLES,
    TRACKS,
    ScanFolder,
    write_table,
)

CLUTTER = [sys.executable, "-m", "clutterlib"]
LONGEST_PAUSE_S = 9
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
SITE = f"{{prf: 1000, carrier: {CARRIER:f}, range: {{first_m: 0, step_m: 7.5}}, start_from_name: '%Y%m%d-%H%M%S'}}"


class Watcher:
    """The command in a session of its own, with each line that it prints and when."""

    def __init__(self, *arguments):
        command = [*CLUTTER, "scan", *map(str, arguments), "--watch"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        self.process = psutil.Popen(command, **options)
        self.lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append((time.time(), line))

    @property
    def said(self):
        return "".join(line for _, line in self.lines)

    @property
    def taken(self):
        return re.findall(r"(?m)^\S+ \S+ (.+): [\d,]+ of [\d,]+ windows", self.said)

    def wait_for(self, text, seconds=120):
        """When it was printed."""
        wait_until(lambda: text in self.said or self.process.poll() is not None, text, seconds)
        assert text in self.said, self.said
        return next(at for at, line in self.lines if text in line)

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.family())

    def end(self, number):
        """Its exit status, once all of its processes have gone."""
        family = self.family()
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(number)
        status = self.process.wait(60)
        self._reader.join()
        wait_until(lambda: not any(map(_runs, family)), "the end of its processes", 60)
        return status


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _record(recorder, folder, seed, starts):
    """Each file begins when its event in `starts` is set, so that the kills fall within it at any speed."""
    rng = random.Random(seed)
    for number, start in enumerate(starts):
        start.wait()
        (day := folder / f"day-{number // 2}").mkdir(parents=True, exist_ok=True)
        iq = np.ascontiguousarray(sea(100 * seed + number, 3, 4000, floating=1, scr_db=6))
        for _ in recorder(day / f"run-{number}", iq):
            time.sleep(rng.uniform(0.5, LONGEST_PAUSE_S))


def _contacts_of(out):
    """Whatever their numbers."""
    columns = ["first_recording", "last_recording", "cell", "plots", "motion"]
    return sorted(map(repr, pq.read_table(out / CONTACTS, columns=columns).to_pylist()))


def kills(work, files=3):
    """Each recorder is a process that writes a series. The watcher is killed at seeded moments, and begun again."""
    folder, out = work / "in", work / "in" / "out"
    starts = [multiprocessing.Event() for _ in range(files)]
    writers = [
        multiprocessing.Process(target=_record, args=(recorder, folder / recorder.__name__, seed, starts), daemon=True)
        for seed, recorder in enumerate(RECORDERS)
    ]
    for writer in writers:
        writer.start()
    rng, watchers, versions, torn_reads = random.Random(0), [], set(), 0

    def look():
        """As a reader would. Each commit of a recording is a new version of its row's file."""
        nonlocal torn_reads
        for file in (out / COMMITS).glob("*.parquet"):
            with suppress(FileNotFoundError):
                versions.add((file.name, file.stat().st_mtime_ns))
        try:
            torn_reads += not (out / REPORT).read_bytes().endswith(b"</html>")
            for name in (CONTACTS, TRACKS):
                pq.read_table(pa.BufferReader((out / name).read_bytes()))
        except (OSError, pa.ArrowException):
            torn_reads += 1
        time.sleep(0.1)

    while True:
        watchers.append(watcher := Watcher(folder, "--out", out, "--prf", 1000))
        wait_until((out / REPORT).exists, "the first report")
        if len(watchers) > 2 * files:
            break
        # Every other kill falls just after a commit, among the others of its round and before their contacts.
        watcher.wait_for("Watching")
        starts[(len(watchers) - 1) // 2].set()
        deadline = time.monotonic() + (40 if len(watchers) % 2 else rng.uniform(2, 20))
        while time.monotonic() < deadline and not (len(watchers) % 2 and watcher.taken):
            look()
        watcher.end(signal.SIGKILL)
    for writer in writers:
        writer.join()
        assert writer.exitcode == 0
    deadline = time.monotonic() + 180
    while len(ScanFolder(out).names_in(COMMITS)) < files * len(RECORDERS) and time.monotonic() < deadline:
        look()
    watcher.wait_for("Watching")
    look()
    status = watcher.end(signal.SIGINT)
    shutil.move(out, out := work / "watched")
    subprocess.run([*CLUTTER, "scan", folder, "--out", work / "plain", "--prf=1000"], check=True, capture_output=True)
    watched, plain = (ScanFolder(own).recordings(["recording", "status", "pulses"]) for own in (out, work / "plain"))
    told = Counter(name for watcher in watchers for name in watcher.taken)
    print(f"{len(plain)} files from {len(RECORDERS)} recorders, {len(watchers) - 1} kills; exit status {status}")
    print(f"commits: {len(versions)}; told twice: {[name for name in told if told[name] > 1]}")
    print(f"errors: {sum(watcher.said.count('error:') for watcher in watchers)}; torn or missing reads: {torn_reads}")
    print(*(line for watcher in watchers for _, line in watcher.lines if "error:" in line), sep="", end="")
    print(f"the same recordings and lengths as a plain scan: {watched == plain}")
    print(f"the same {len(_contacts_of(out))} contacts: {_contacts_of(out) == _contacts_of(work / 'plain')}")
    print(f"largest difference: {largest_difference(tables_of(out), tables_of(work / 'plain')):.1e}")


def _floating_files(folder, first=0):
    """Writes the next 8 s of 24 cells with a float in them, at each step, and yields the file."""
    iq, time_s = other_sea(1, 64, 24)
    parts = np.split((iq + echo_at(30 + surge(time_s, 0.4, 6.4), 0, 24)).astype(np.complex64), 8)
    folder.mkdir(exist_ok=True)
    for number in itertools.count(first):
        np.save(file := folder / _name(number), parts[number % 8])
        yield file


def _name(number):
    return f"{NOON + timedelta(seconds=8 * number):%Y%m%d-%H%M%S}.npy"


def _feed(watcher, files, out, count):
    """Prints what each new file costs, from its last byte on."""
    costs = []
    for file in itertools.islice(files, count):
        written, cpu_s = time.time(), watcher.cpu_s()
        taken = watcher.wait_for(file.name, 600)
        wait_until(lambda: file.name.encode() in (out / REPORT).read_bytes() or len(costs) == 0, "the report")  # noqa: B023
        megabytes = [process.memory_info().rss / 1e6 for process in watcher.family()]
        reported_s = (out / REPORT).stat().st_mtime - written
        costs.append((taken - written, reported_s, watcher.cpu_s() - cpu_s, megabytes[0], max(megabytes[1:])))
    taken_s, reported_s, cpu_s, *_ = np.median(costs[1:], axis=0)
    print(
        f"a new file is scanned after {taken_s:.1f} s, and in the report after {reported_s:.1f} s; {cpu_s:.2f} s of CPU"
    )
    for number in (count // 4, count // 2, count):
        print("after file {}: the watcher has {:.0f} MB, and a worker {:.0f} MB".format(number, *costs[number - 1][3:]))


def _idle(watcher, seconds=10):
    began = watcher.cpu_s()
    time.sleep(seconds)
    print(f"idle: {(watcher.cpu_s() - began) / seconds:.1%} of a core")


def delay(work, count=40):
    (site := work / "site.yaml").write_text(SITE)
    watcher = Watcher(work / "in", "--out", work / "out", "--radar", site)
    try:
        watcher.wait_for("Watching")
        _idle(watcher)
        _feed(watcher, _floating_files(work / "in"), work / "out", count)
        print(*(line for _, line in watcher.lines if "contact" in line), sep="", end="")
    finally:
        watcher.end(signal.SIGTERM)


def fill(work, results):
    """A folder of so many consecutive recordings, whose results are copies of those of eight. Returns the options."""
    (site := work / "site.yaml").write_text(SITE)
    originals = list(itertools.islice(_floating_files(work / "in"), 8))
    options = [work / "in", "--out", work / "out", "--radar", site]
    subprocess.run([*CLUTTER, "scan", *options], check=True, capture_output=True)
    folder = ScanFolder(work / "out")
    rows = folder.recordings()
    for number in range(8, results):
        original, file = originals[number % 8], work / "in" / _name(number)
        file.hardlink_to(original)
        for part in (*TABLES, PLOTS, PAGES):
            folder.file(part, file.name).hardlink_to(folder.file(part, original.name))
        own = {"recording": file.name, "path": str(file), "start_utc": NOON + timedelta(seconds=8 * number)}
        write_table(folder.file(COMMITS, file.name), pa.Table.from_pylist([rows[number % 8] | own], schemas.RECORDINGS))
    return options


def crowded(work, results=2000):
    """One contact spans all the results, and each new file extends it."""
    options = fill(work, results)
    watcher = Watcher(*options)
    try:
        watcher.wait_for("Watching", 600)
        files = _floating_files(work / "in", results)
        watcher.wait_for(next(files).name, 600)
        _feed(watcher, files, work / "out", 8)
        began = time.monotonic()
    finally:
        status = watcher.end(signal.SIGINT)
    print(f"Ctrl-C took {time.monotonic() - began:.1f} s; exit status {status}")


if __name__ == "__main__":
    for case, _, size in (word.partition("=") for word in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            {"kills": kills, "delay": delay, "crowded": crowded}[case](Path(scratch), *map(int, size.split()))
