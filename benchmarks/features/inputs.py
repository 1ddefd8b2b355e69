"""The simulated recordings that the groups share. Each is written when it is first asked for."""

import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.archives import write_long, write_small
from clutterlib.readers.finding import find_sources
from clutterlib.simulate.radar.processes import Radar
from clutterlib.simulate.radar.scene import Scene, write_scene


@dataclass(frozen=True)
class Case:
    """A file or a folder to scan."""

    name: str
    path: Path
    prf: float = 1000.0

    @property
    def files(self):
        return [source.path for source in find_sources([str(self.path)])]


@dataclass
class Inputs:
    folder: Path
    size: float  # 1 is the whole
    scanned: dict[Case, Path] = field(default_factory=dict)  # the folder of each scan that a group has made

    def scaled(self, count, least=1):
        return max(round(count * self.size), least)

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _scene(self, radar, about=""):
        write_scene(Scene(1, radar, scr_db=3), path := self.new_folder() / "scene.cdf")
        return Case(f"4 polarisations × {radar.cells} cells × {radar.duration_s:.0f} s{about}", path, radar.prf)

    def _array(self, cells, pulses):
        write_long(path := self.new_folder() / "sea.npy", cells, pulses)
        return Case(f"{cells:,} cell{'s' * (cells > 1)} × {pulses / 1000:,.0f} s", path)

    @cached_property
    def brief(self):
        np.save(path := self.new_folder() / "brief.npy", np.load(self.long.path)[:8192])
        return Case("1 cell × 8 s", path)

    @cached_property
    def long(self):
        return self._array(1, self.scaled(2_000_000, 8192))

    @cached_property
    def wide(self):
        return self._array(self.scaled(2000), 3072)

    @cached_property
    def polarimetric(self):
        return self._scene(Radar(self.scaled(131_072, 4096), 14))

    @cached_property
    def fast(self):
        return self._scene(Radar(self.scaled(400_000, 60_000), 3, prf=20_000.0), " at 20 kHz")

    @cached_property
    def many(self):
        write_small(folder := self.new_folder(), count := self.scaled(64, 8))
        return Case(f"{count} files of 3 cells × 4 s, in 8 formats", folder)
