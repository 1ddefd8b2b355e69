"""How fast CAT240 is indexed and read, at 4,096 spokes × 2,048 cells every 2.5 s. Give a folder to keep the files."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pycatzao

import clutterlib
from benchmarks.sweeps.asterix_files import ethernet, packets, pcap

SPOKES, CELLS, TURN_S, TURNS = 4096, 2048, 2.5, 24


def messages(compress: bool) -> Iterator[tuple[float, bytes]]:
    rng = np.random.default_rng(0)
    for number in range(TURNS * SPOKES):
        azimuth, time_s = number * 360 / SPOKES, 3600 + number * TURN_S / SPOKES
        header = pycatzao.make_video_header(start_az=azimuth, end_az=azimuth, cell_offset=30, cell_width=3)
        cells = rng.rayleigh(30, CELLS).astype(np.uint8)
        message = pycatzao.make_video_message(cells, msg_index=number, header=header, compress=compress)
        yield time_s, pycatzao.encode(message, sac=1, sic=1, tod=time_s)


def write(path: Path) -> None:
    with path.open("wb") as file:
        if path.suffix == ".pcap":
            file.write(header := pcap([]))
            for number, (time_s, message) in enumerate(messages(compress=False)):
                file.write(pcap([(1.7e9 + time_s, ethernet(own)) for own in packets(message, number)])[len(header) :])
        else:
            file.writelines(message for _, message in messages(compress=path.stem == "zlib"))


def main(folder: Path) -> None:
    print("| File | MB | Indexing, times real time | Reading | Memory, MB |\n" + "| --- " * 5 + "|")
    for name in ("plain.ast", "zlib.ast", "fragments.pcap"):
        write(path := folder / name)
        began = time.process_time()
        recording = clutterlib.open(path)
        opened = time.process_time()
        for start in range(0, recording.pulses, SPOKES):
            recording.read_pings(pings=slice(start, start + SPOKES))
        indexing, reading = recording.duration_s / np.diff([began, opened, time.process_time()])
        sizes = path.stat().st_size >> 20, psutil.Process().memory_info().rss >> 20
        print(f"| {name} | {sizes[0]} | {indexing:.0f} | {reading:.0f} | {sizes[1]} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
