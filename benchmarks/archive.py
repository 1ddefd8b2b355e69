"""Scanning archives: `python -m benchmarks.archive CASE...`. It starts Ray clusters, and `routes` needs SeaweedFS."""

import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from joblib import cpu_count

from benchmarks import archives
from benchmarks.archives import largest_difference, library_tables, sea, tables_of, write_long, write_small
from benchmarks.servers import kill_tree, s3_server, sandboxes, scan_workers, three_nodes, wait_until
from clutterlib.storage.locations import files_under
from clutterlib.storage.scan_folder import PIECES

CLUTTER = [sys.executable, "-m", "clutterlib"]
CORES = cpu_count()
OUTSIDE = Path(__file__).parents[1] / "tests" / "outside"


def start(*arguments, **options):
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return psutil.Popen([*CLUTTER, *map(str, arguments)], **quiet, **options)


def scan(archive, out, *more, status=0, **options):
    """Seconds, and what it printed."""
    began, process = time.perf_counter(), start("scan", archive, "--out", out, "--prf=1000", *more, **options)
    said = process.communicate()[0]
    assert process.returncode == status, said
    return time.perf_counter() - began, said


def counts_in(said):
    return next(line for line in said.splitlines() if line.startswith("Recordings:"))


def watched(archive, out):
    """Seconds, and the peak resident memory in MB of the driver and of the largest worker."""
    began, driver = time.perf_counter(), start("scan", archive, "--out", out, "--prf=1000")
    peaks = {}
    while driver.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for process in (driver, *sandboxes(driver)):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[process.pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024  # the kernel's own peak
        time.sleep(0.5)
    assert driver.returncode == 0, driver.communicate()[0]
    return time.perf_counter() - began, peaks.pop(driver.pid), max(peaks.values())


def mixed(folder):
    write_small(folder, 48)
    write_long(folder / "long.npy", 22, 400_000)
    write_long(folder / "wide.npy", 600, 6000)
    return folder


def routes(work):
    archive = mixed(work / "archive")
    expected = library_tables(archive)
    print(f"library: {len(expected['scores']):,} windows and {len(expected['events']):,} events in 50 recordings")
    scan(archive, work / "loop")
    print(f"the command, without Ray: largest difference {largest_difference(tables_of(work / 'loop'), expected):.1e}")
    _, said = scan(archive, work / "embedded", "--stats")
    print(*(line for line in said.splitlines() if "MapBatches" in line or "output num rows:" in line), sep="\n")
    print(f"embedded: largest difference {largest_difference(tables_of(work / 'embedded'), expected):.1e}")
    with s3_server() as bucket, three_nodes() as nodes:
        archives.upload(archive, f"{bucket}/archive")
        for name, source, out in (
            ("three nodes", archive, work / "nodes"),
            ("S3", f"{bucket}/archive", f"{bucket}/out"),
        ):
            job = ["submit", "--address", nodes.url, "--", "scan", source, "--out", out, "--prf=1000"]
            process = start(*job, env=nodes.environment)
            said = process.communicate()[0]
            assert process.returncode == 0, said
            print(f"{name}, submitted: largest difference {largest_difference(tables_of(out), expected):.1e}")


def kills(work, seeds=range(17)):
    """In each scan a worker and a node are killed, in either order, and then the driver.

    Each kill comes when a seeded number of the scan's files have appeared, so it falls within the work at any speed.
    """
    write_small(archive := work / "archive", 24)
    archives.write_bulky(archive / "long.npy")
    expected = library_tables(archive)
    killed = Counter()

    def watch(out, driver, seen, enough=math.inf):
        while driver.poll() is None and len(seen) < enough:
            seen |= {name for name, _ in files_under(out) if name.endswith((".slab", ".survey", ".parquet"))}
            time.sleep(0.05)
        return len(seen)

    def kill(victim, driver, rng):
        busy = [worker for node in nodes.workers for worker in scan_workers(node)]
        if driver.poll() is not None or not busy:
            return "nothing"
        if victim == "node":
            kill_tree(nodes.workers.pop(rng.randrange(2)))
            nodes.add_worker()
        else:
            (driver if victim == "driver" else rng.choice(busy)).kill()
        return victim

    with three_nodes() as nodes:

        def begin(out):
            return start("scan", archive, "--out", out, "--prf=1000", "--address", nodes.address, env=nodes.environment)

        total = watch(work / "unharmed", begin(work / "unharmed"), set())
        for seed in seeds:
            rng, out, seen, story = random.Random(seed), work / f"out-{seed}", set(), []
            driver = begin(out)
            victims = [*rng.sample(["worker", "node"], 2), "driver"]
            for victim, moment in zip(victims, sorted(rng.sample(range(1, total - 6), 3)), strict=True):
                watch(out, driver, seen, moment)
                killed[victim := kill(victim, driver, rng)] += 1
                story.append(f"{victim} at {len(seen)}")
            driver.communicate()
            _, said = scan(archive, out, "--address", nodes.address, env=nodes.environment)
            difference = largest_difference(tables_of(out), expected)
            assert len(pq.read_table(out / "recordings")) == 25
            print(
                f"seed {seed}: killed {', '.join(story)} of {total} files. "
                f"Rerun: {counts_in(said)} Same rows, within {difference:.0e}",
                flush=True,
            )
    print(dict(killed))


def broken(work):
    archive, out, causes = work / "archive", work / "out", {}
    write_small(archive, 950)
    for folder, faults in (
        ("bad", ("raise open", "exit read", "hang open", "freeze read", "crash read")),
        ("worse", ("raise read", "exit open", "hang read", "crash open", "crash read")),
    ):
        causes |= {f"{folder}/{name}": cause for name, cause in archives.write_broken(archive / folder, faults).items()}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(OUTSIDE), os.environ.get("PYTHONPATH", "")])}
    seconds, _ = scan(archive, out, "--timeout=10", status=1, env=environment)
    rows = pq.read_table(out / "recordings").to_pylist()
    errors = {row["recording"]: row["error"] for row in rows if row["status"] == "failed"}
    named = sum(cause in errors.get(name, "") for name, cause in causes.items())
    print(f"{len(rows) - len(errors)} complete, {len(errors)} failed, {named} with the right cause; {seconds:.0f} s")
    before = archives.snapshot(out)
    seconds, said = scan(archive, out, "--timeout=10", status=1, env=environment)
    print(f"again: {counts_in(said)} Unchanged: {archives.snapshot(out) == before}; {seconds:.0f} s")


def _tenfold(work, what, write):
    figures = []
    for times in (1, 10):
        (archive := work / what).mkdir()
        write(archive, times)
        seconds, driver, worker = watched(archive, out := work / f"{what}-{times}")
        windows = windows_in(out)
        size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
        print(
            f"{what} × {times}: {windows:,} windows, {seconds:.0f} s, driver {driver:.0f} MB, worker {worker:.0f} MB, "
            f"output {size / 1e6:.1f} MB",
            flush=True,
        )
        figures.append((seconds, driver, worker))
        if times == 10 and what != "files":
            print(f"  another --pfa: {scan(archive, out, '--pfa=1e-4')[0]:.0f} s")
        elif times == 10:
            print(f"  again: {scan(archive, out)[0]:.0f} s; index {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
        shutil.rmtree(archive)
    print("  ratios: time {:.1f}, driver {:.2f}, worker {:.2f}".format(*(b / a for a, b in zip(*figures, strict=True))))


def pulses(work):
    _tenfold(work, "pulses", lambda folder, times: write_long(folder / "a.npy", 28, 640_000 * times))


def cells(work):
    _tenfold(work, "cells", lambda folder, times: write_long(folder / "a.npy", 140 * times, 2**17))


def files(work):
    """4,000 recordings. They are copies of 400, as simulating takes longer than scanning."""

    def write(folder, times):
        if times == 1:
            write_small(work / "originals", 400, cells=1, pulses=2048)
        for copy in range(times):
            shutil.copytree(work / "originals", folder / f"site-{copy}", copy_function=shutil.copyfile)

    _tenfold(work, "files", write)
    if shutil.which("chromium"):
        browser = [
            "chromium",
            "--headless",
            "--no-sandbox",
            f"--user-data-dir={work}/browser",
            "--window-size=1400,1500",
        ]
        for page in ("about:blank", "about:blank", (work / "files-10/report.html").as_uri()):
            began = time.perf_counter()
            subprocess.run(
                [*browser, f"--screenshot={tempfile.gettempdir()}/index.png", page], capture_output=True, check=True
            )
            print(f"  Chromium starts and draws {page[-11:]} in {time.perf_counter() - began:.1f} s")


LIBRARY = """
import sys, time, numpy, torch, clutterlib
torch.set_num_threads(1)
clutterlib.scan(clutterlib.from_array(numpy.random.default_rng(0).normal(size=(4000, 8, 2)), prf=1000))
began = time.perf_counter()
windows = sum(len(clutterlib.scan(clutterlib.open(path, prf=1000)).scores) for path in sys.argv[1:])
print(windows / (time.perf_counter() - began))
"""


def library_rate(paths):
    """Windows a second, with a process on each core that scans all of `paths`. Each is warm, and writes nothing."""
    command = [sys.executable, "-c", LIBRARY, *paths]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(CORES)]
    return sum(float(process.communicate()[0]) for process in processes)


def write_a_file_a_core(archive, pulses):
    """Returns the first of them. They are links to one file."""
    archive.mkdir(exist_ok=True)
    write_long(first := archive / "0.npy", 64, pulses)
    for number in range(1, CORES):
        (archive / f"{number}.npy").hardlink_to(first)
    return first


def windows_in(out):
    return sum(pq.read_table(out / "recordings", columns=["windows"])["windows"].to_pylist())


def rate(work, pulses=2_900_000):
    """Ray's time is the whole command's, from its start to its exit."""
    library = library_rate([write_a_file_a_core(archive := work / "archive", pulses)])
    began, process = time.perf_counter(), start("scan", archive, "--out", out := work / "out", "--prf=1000", "--stats")
    wait_until(lambda: (out / PIECES).exists() or process.poll() is not None, "the first plan")
    starting = time.perf_counter() - began
    said = process.communicate()[0]
    seconds = time.perf_counter() - began
    assert process.returncode == 0, said
    windows = windows_in(out)
    print(f"library, a process on each core: {library:,.0f} windows a second")
    print(f"Ray: {windows:,} windows in {seconds:.1f} s, {windows / seconds / library:.0%} of the library's rate")
    print(f"  less the {starting:.1f} s before its first plan: {windows / (seconds - starting) / library:.0%}")


def realtime(work, seconds=131.072):
    """The whole command on a radar of Yantai's size, with a float in every 32 cells."""
    write_long(path := work / "wide.npy", 2224, round(1600 * seconds), prf=1600.0, floating=1, scr_db=3)
    taken, _ = scan(path, work / "out", "--prf=1600", "--carrier=9.39e9")
    print(
        f"2,224 cells at 1.6 kHz: {seconds:.0f} s of signal in {taken:.0f} s on {CORES} cores, "
        f"{seconds / taken:.2f} times real time; {windows_in(work / 'out') / taken:,.0f} windows a second"
    )


def small(work):
    """The whole command on one file, beside a process that imports torch and scans it. The median of five turns."""
    library = "import sys, torch, clutterlib; clutterlib.scan(clutterlib.open(sys.argv[1], prf=1000))"
    for cells, pulses in ((1, 2**13), (14, 2**17)):
        np.save(path := work / f"{cells}.npy", sea(0, cells, pulses))
        seconds = []
        for turn in range(5):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", library, path], check=True)
            seconds.append((time.perf_counter() - began, scan(path, work / f"out-{cells}-{turn}")[0]))
        theirs, ours = np.median(seconds, axis=0)
        print(
            f"{cells} cells × {pulses / 1000:.0f} s: library {theirs:.1f} s, command {ours:.1f} s, {ours / theirs:.2f}×"
        )


def day(work):
    """The estimate for a day of Yantai-size data. The file is sparse, and only its header is read."""
    np.lib.format.open_memmap(work / "day.npy", "w+", np.int16, (86_400 * 1600, 2224, 2))
    print(scan(work / "day.npy", work / "out", "--prf=1600", "--dry-run")[1])


CASES = {case.__name__: case for case in (routes, kills, broken, pulses, cells, files, rate, realtime, small, day)}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"# {name}", flush=True)
            CASES[name](Path(scratch))
