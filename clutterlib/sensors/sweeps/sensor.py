"""The sensor of a radar whose antenna turns. A cell is a range gate, and a window is one sector of one turn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clutterlib.errors import RecordingError, UsageError
from clutterlib.sensors.area import Area, overlap
from clutterlib.sensors.blocks import fixed_blocks
from clutterlib.sensors.interface import Echo, Measurement, Sensor, TileRead, Unscored
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.recording import Recording
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.sweeps.grid import MARGIN, SWEEPS_SEEN, WINDOW_PIXELS, by_window, middle_pixel
from clutterlib.sensors.sweeps.peaks import Peaks, peaks_of
from clutterlib.sensors.sweeps.pictures import frames_of
from clutterlib.sensors.sweeps.resolution import grid_for
from clutterlib.sensors.sweeps.rotation import Rotation
from clutterlib.sensors.sweeps.tile import SweepTile
from clutterlib.sensors.sweeps.turns import CORE, Turns
from clutterlib.sensors.tile import Tile, Windows, WindowSpec
from clutterlib.storage.schemas import Row, Summary

SLAB_TURNS = 16  # each slab reads three more
BLOCK_TURNS = 16
FIRST_SPOKES = 2**15  # that tell how the antenna turns
SPOKES_AT_ONCE = 2**18
THRESHOLDED = (
    "The video is thresholded already, so --pfa has no effect. "
    "Nothing can be found where the sea's own return is solid, or just behind land."
)


class RotatingRadar(Sensor):
    name = kind = "sweeps"
    default_integrate_s = 10.0  # any time but 0 stands for the sweeps that the model sees
    dwells = False
    measures_doppler = False
    measures_peaks = True
    turns = True
    longest_fade_looks = 8
    window_work = 1 / 12
    deciding_share = 0.5
    longest_days = 7

    def prepare(self, recording: Recording, records: Records | None) -> Recording:
        assert recording.sweeps is not None
        if recording.sweeps.turns:
            return recording
        read_spokes = recording.sweeps.read_spokes
        rotation = Rotation.of(recording.name, read_spokes(slice(0, min(FIRST_SPOKES, recording.pulses))))
        for block in fixed_blocks(range(recording.pulses), SPOKES_AT_ONCE):
            rotation.add(spokes := read_spokes(slice(block.start, block.stop)))
        grid = grid_for(recording, rotation)
        if rotation.turned >= 1:  # so that windows keep pace with the clock to the end
            grid = replace(grid, turn_s=float(spokes.time_s[-1]) / rotation.turned)
        return on_grid(Turns(recording, rotation, grid))

    def as_reference(self, recording: Recording) -> Recording:
        raise UsageError(
            f"{recording.name}: sweeps take no reference, as their own clutter at like range and bearing sets each "
            "threshold. Leave out --reference."
        )

    def windows(self, recording: Recording, window: WindowSpec) -> Windows:
        return turns_of(recording).grid.windows

    def slab_shape(self, cells: int, windows: Windows) -> tuple[int, int]:
        return cells, SLAB_TURNS * windows.turn

    def block_windows(self, windows: Windows) -> int:
        return BLOCK_TURNS * windows.turn

    def look_windows(self, windows: Windows) -> int:
        return windows.turn

    def decision_s(self, windows: Windows, integrate_s: float, scanned: int) -> float:
        return min((SWEEPS_SEEN if integrate_s else 1) * windows.turn, scanned) * windows.hop_s

    def duration_text(self, windows: Windows, count: int, times: int = 1) -> str:
        return f"{math.ceil(times * count / windows.turn)} sweeps"

    def load_slab(
        self, recording: Recording, windows: Windows, slab: Area, neighbour_cells: int
    ) -> tuple[Recording, tuple[int, int]]:
        return recording, (len(slab.cells), windows.turn)

    def read_tile(
        self, recording: Recording, survey: Survey, windows: Windows, area: Area, cells: slice, ahead: int, device: str
    ) -> TileRead:
        """`area` begins with a turn, and lies within it."""
        turns = turns_of(recording)
        grid = turns.grid
        number = area.windows.start // grid.sectors
        seen = range(number, max(number - (SWEEPS_SEEN if grid.thresholded_at is None else 1), -1), -1)
        turn, *earlier = reversed([turns.turn(own) for own in reversed(seen)])
        own = slice(area.cells.start, area.cells.stop), slice(len(area.windows))
        peaks = Peaks(*(array[own] for array in peaks_of(turn.smooth)))
        is_blank = turn.is_blank[CORE].reshape(-1, WINDOW_PIXELS).any(axis=1)[own[1]]
        is_lost = by_window(np.isnan(turn.video[CORE]).astype(np.float32))[own] == 1
        unscored = np.where(is_blank, Unscored.BLANK, np.where(is_lost.any(axis=-1), Unscored.NOT_FINITE, Unscored.NO))
        return TileRead(
            tile=SweepTile(None, slice(None), grid, (turn, *earlier), peaks, _moved_m(turns, seen)),
            power=np.square(np.nan_to_num(turn.video[peaks.row, peaks.pixel]), dtype=float),
            unscored=unscored.astype(np.uint8),
            peak_range_m=grid.range_m(peaks.pixel + peaks.pixel_offset),
            peak_azimuth_deg=grid.azimuth_deg(peaks.row - MARGIN + peaks.row_offset),
        )

    def make_tile(self, iq: np.ndarray, to_score: slice, prf: float, carrier: float, records: Records | None) -> Tile:
        raise UsageError("sweeps have no slabs of I/Q. Scan them with `clutter scan`.")

    def measure(
        self, recording: Recording, survey: Survey, windows: Windows, span: range, echoes: Sequence[Echo], excerpts: int
    ) -> list[Measurement]:
        azimuth_deg = turns_of(recording).grid.azimuth_deg(middle_pixel(np.array([e.clear_window for e in echoes])))
        return [Measurement({"azimuth_deg": degrees}, None) for degrees in azimuth_deg.tolist()]

    def trial_array(
        self, windows: Windows, records: Records | None, cells: int, count: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        spokes = np.arange(512 * SWEEPS_SEEN)
        axes = {"azimuth_deg": spokes * 360 / 512 % 360, "time_s": spokes / 256, "range_m": 7.5 * np.arange(1, 257)}
        return (len(spokes), 256), axes

    def summary(self, recording: Recording, scanned: Sequence[Area]) -> Summary:
        turns = turns_of(recording)
        channel, gates, sectors = scanned[0].channel[0], scanned[0].cells, scanned[0].windows
        time_s = sectors.start / recording.prf, sectors.stop / recording.prf
        gate_cells = WINDOW_PIXELS * turns.grid.pixel_cells
        frames = frames_of(turns.spokes, channel, time_s, slice(gates.start * gate_cells, gates.stop * gate_cells))
        return {"sonar": None, "sweeps": columns_of(turns), "frames": [frame._asdict() for frame in frames]}

    def header(self, recording: Recording) -> dict[str, Any]:
        turns = turns_of(self.prepare(recording, None))
        objects = recording.sweeps.objects if recording.sweeps else None
        return columns_of(turns) | {
            "sweeps": turns.rotation.turned,
            "spokes_a_turn": 360 / turns.grid.spoke_deg,
            "true_tracks": None if objects is None else len(objects),
        }


def turns_of(recording: Recording) -> Turns:
    """Of a recording that has been prepared."""
    turns = recording.sweeps and recording.sweeps.turns
    assert isinstance(turns, Turns)
    return turns


def on_grid(turns: Turns) -> Recording:
    """The recording whose cells are gates and whose pulses are sectors, as far as the antenna has turned."""
    spokes, grid = turns.spokes, turns.grid
    assert spokes.sweeps is not None
    # The last spoke stands for the bearings up to the next, and fills the row after that too.
    count = int((turns.rotation.turned + grid.spoke_deg / 360) * grid.sectors + 0.5 / WINDOW_PIXELS)
    if not count:
        raise RecordingError(f"{spokes.name}: its antenna turns by less than two beamwidths. Give a whole sweep.")
    runs = (
        overlap(range(run.start * grid.sectors, run.stop * grid.sectors), range(count)) for run in turns.rotation.seen
    )
    stretches = tuple(filter(None, runs))
    return replace(
        spokes,
        pulses=count,
        cells=grid.gates,
        prf=grid.windows.prf,
        range_m=grid.range_m(middle_pixel(np.arange(grid.gates))),
        read_azimuth=lambda sectors: grid.azimuth_deg(middle_pixel(np.array(range(count)[sectors]))),
        sweeps=replace(spokes.sweeps, turns=turns),
        stretches=stretches if stretches[1:] else (),
        notes=spokes.notes + (THRESHOLDED,) * (grid.thresholded_at is not None),
    )


def columns_of(turns: Turns) -> Row:
    """The `sweeps` of a recording's row."""
    grid, origin = turns.grid, turns.spokes.position
    return {
        "turn_s": grid.turn_s,
        "sectors": grid.sectors,
        "first_azimuth_deg": grid.first_azimuth_deg,
        "clockwise": grid.sense > 0,
        "beamwidth_deg": grid.beamwidth_deg,
        "resolution_m": grid.resolution_m,
        "thresholded": grid.thresholded_at is not None,
        "latitude": origin and origin.latitude,
        "longitude": origin and origin.longitude,
    }


def _moved_m(turns: Turns, seen: range) -> np.ndarray:
    places = np.array([turns.whereabouts(turn)[1:] for turn in reversed(seen)])[::-1]
    east_m, north_m = (places[0] - places[1:]).swapaxes(0, 1)
    bearing = np.radians(turns.grid.azimuth_deg(np.arange(places.shape[-1]) - MARGIN))
    sine, cosine = np.sin(bearing), np.cos(bearing)
    return np.stack([east_m * sine + north_m * cosine, east_m * cosine - north_m * sine], axis=1)
