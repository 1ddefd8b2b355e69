"""Following objects through recordings of sweeps."""

import numpy as np
import pyarrow as pa

from clutterlib.sensors.recording import Position
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.false_contacts import Clutter
from clutterlib.tracking.following import Follower
from clutterlib.tracking.joining import Candidate
from clutterlib.tracking.plane.false_contacts import PlaneClutter, least_merit_listed
from clutterlib.tracking.plane.following import PlaneKeeper
from clutterlib.tracking.plane.frames import offset_at, shift_m
from clutterlib.tracking.plane.ghosts import is_ghost, is_ghostly, is_mirrored
from clutterlib.tracking.plane.land import Land, is_land, with_shores
from clutterlib.tracking.plane.pieces import Piece
from clutterlib.tracking.plane.plots import PLOT, plot_share
from clutterlib.tracking.plane.sweep_tables import sweep_tables
from clutterlib.tracking.tables import Contact, Linked

ALONG_RESOLUTIONS, ACROSS_BEAMS = 0.25, 0.2  # the deviations of a point's plot
SIZE_SHARE = 0.1  # of an echo's size, that adds to those
SWAY_M = 1.0


class SweepFollower(PlaneKeeper, Follower):
    read_columns = (
        *("time_s", "sweep", "east_m", "north_m", "range_m", "azimuth_deg", "width_cells", "width_deg"),
        *("score", "strength", "scr_db", "is_extended", "is_second_line"),
    )

    def __init__(self, first: Summary) -> None:
        assert first["sweeps"]
        super().__init__(
            first["sweeps"]["turn_s"], plot_share(self.places(first)), ranks=first["sweeps"]["thresholded"]
        )
        self._point_size = first["sweeps"]["beamwidth_deg"], first["sweeps"]["resolution_m"]
        self._row = first
        self._origins = list[complex]()  # of the recordings, in the chain's frame
        self._land = Land()
        self._latest: tuple[int, int, float, int] | None = None  # the last look's recording, sweep, clock_s and look

    def begin_recording(self, row: Summary) -> None:
        self._least_merits.append(least_merit_listed(row["looks"] * self._plot_share))
        self._origins.append(self._origins[-1] + shift_m(self._row, row) if self._origins else 0j)
        self._row = row

    def plots_in(self, table: pa.Table) -> np.ndarray:
        """Until they are pushed, their `look` is their sweep."""
        sweeps, cell_m = self._row["sweeps"], self._row["cell_m"]
        assert sweeps
        assert cell_m
        read = {name: table[name].to_numpy() for name in self.read_columns}
        plots = np.zeros(len(table), PLOT)
        for name in ("time_s", "score", "strength", "scr_db", "is_extended"):
            plots[name] = read[name]
        plots["look"], plots["is_raised"] = read["sweep"], read["is_second_line"]
        plots["place"] = read["east_m"] + 1j * read["north_m"] + self._origins[-1]
        range_m = np.maximum(read["range_m"], abs(cell_m) / 2)
        plots["sight"] = offset_at(read["azimuth_deg"], range_m)
        plots["excess"] = np.maximum(read["strength"] + np.log(plot_share(self.places(self._row))), 0)
        resolution_m, beam_m = sweeps["resolution_m"], np.radians(sweeps["beamwidth_deg"]) * range_m
        plots["length_m"] = length_m = read["width_cells"] * abs(cell_m)
        plots["breadth_m"] = breadth_m = np.radians(read["width_deg"]) * range_m
        for name, point_m, size_m in (
            ("along_m", ALONG_RESOLUTIONS * resolution_m, length_m - resolution_m),
            ("across_m", ACROSS_BEAMS * beam_m, breadth_m - beam_m),
        ):
            plots[name] = np.sqrt(point_m**2 + (SIZE_SHARE * np.maximum(size_m, 0)) ** 2 + SWAY_M**2)
        plots["shadow_m"] = np.sqrt(np.maximum(length_m, resolution_m) * np.maximum(breadth_m, beam_m))
        return plots

    def _take_look(self, plots: np.ndarray) -> None:
        plots = plots.copy()
        plots["look"] = self._next_look(plots)
        self._number(plots)
        self._land.add(plots[plots["is_extended"]])
        plots = plots[~plots["is_extended"]]
        if len(plots):
            plots["is_ashore"] = self._land.is_ashore(plots)
            plots["is_ghostly"] = is_ghostly(plots, *self._point_size)
            self._link(plots)

    def _next_look(self, plots: np.ndarray) -> int:
        """Sweeps are numbered afresh in each recording, so between two the time counts."""
        recording, sweep, clock_s = int(plots["recording"][0]), int(plots["look"][0]), float(plots["clock_s"].mean())
        look = 0
        if self._latest:
            its_recording, its_sweep, its_clock_s, look = self._latest
            sweeps = sweep - its_sweep if recording == its_recording else 1
            look += max(sweeps, int((clock_s - its_clock_s) / self.look_s), 1)
        self._latest = recording, sweep, clock_s, look
        return look

    def _objects_among(self, tracks: list[Candidate]) -> list[Candidate]:
        tracks, shores = with_shores([own for own in tracks if not is_ghost(own.plots)])
        objects = super()._objects_among([own for own in tracks if not is_land(own.plots)])
        return [own for own in objects if not is_mirrored(Piece(own, self.look_s))] + self._land.coasts(shores)

    def forget_before(self, clock_s: float, now_s: float) -> None:
        super().forget_before(clock_s, now_s)
        self._land.forget_before(clock_s)

    def places(self, row: Summary) -> int:
        assert row["sweeps"]
        return int((row["last_cell"] - row["first_cell"] + 1) * row["sweeps"]["sectors"])

    def clutter(self, merits: np.ndarray, looks: float) -> Clutter:
        return PlaneClutter(merits, looks * self._plot_share)

    def tables(self, contacts: list[Contact], chain: Chain, position: Position | None) -> Linked:
        return sweep_tables(contacts, chain, self._origins, position)
