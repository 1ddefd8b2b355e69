"""A recording as users get it: it can be selected from, shown in Jupyter and converted to xarray."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

from clutterlib.api.recording_parts import Part
from clutterlib.api.selection import Selection, pols_among
from clutterlib.readers import iq_arrays, opening, sweep_arrays
from clutterlib.sensors import recording

if TYPE_CHECKING:
    import xarray as xr

Arguments = ParamSpec("Arguments")
# What `dataclasses.replace` may change in a selection, and a scan of it must then see.
_UNSELECTED_FIELDS = ("name", "carrier", "truth", "position", "masks", "beamwidth_deg")


@dataclass(frozen=True, eq=False, repr=False)
class Recording(recording.Recording):
    """A radar's I/Q or video, or a sonar's pings. Samples stay on disk until they are asked for.

    `open`, `from_array` and the simulators give one. A sonar's pulses are its pings, and its polarisations are its
    channels. As NumPy arrays, `read(pol, cells=SLICE, pulses=SLICE)` gives a radar's I/Q, complex (cells, pulses), and
    `read_pings(channel, pings=SLICE, samples=SLICE)` a sonar's samples, (pings, samples).

    The pulses of a rotating radar are its spokes. `to_xarray` gives its video, and `sweeps.read_spokes(SLICE)` each
    spoke's `time_s`, `azimuth_deg`, `latitude` and `longitude`.

    Attributes:
        name: Its name in results.
        kind: `radar`, `sweeps` or `sonar`.
        pulses: How many it has in each polarisation.
        cells: How many steps of range a radar has. A sonar has 1, as each model cuts a ping in its own way.
        prf: Pulses or pings a second. It is 1 for a sonar that doesn't say, so that times count pings.
        carrier: In Hz.
        duration_s: Its length.
        polarisations: Their names, or `(None,)` for one that has no name.
        range_m: The range of each of a radar's cells, or None.
        start_utc: The time of the first pulse, or None.
        truth: Where the targets are, as `truth.labels`, or None.
    """

    selected: Part | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, plain: recording.Recording, selected: Part | None = None) -> "Recording":
        return cls(**{own.name: getattr(plain, own.name) for own in fields(recording.Recording)}, selected=selected)

    @property
    def part(self) -> Part:  # of the recording that it was selected from, which may be itself
        if not self.selected:
            return Part.of(self, Selection())
        kept: dict[str, Any] = {name: getattr(self, name) for name in _UNSELECTED_FIELDS}
        return replace(self.selected, whole=replace(self.selected.whole, **kept))

    def sel(
        self,
        *,
        time: slice | None = None,
        cell: int | slice | range | None = None,
        range_m: slice | None = None,
        pol: str | Sequence[str] | None = None,
    ) -> "Recording":
        """Selects a part, and reads nothing. As in xarray, a slice takes both of its ends.

        The part keeps the times, cell numbers, ranges and truth of the whole, in its scans, plots and xarray. Only
        `read` and `read_pings` count from the part's own first pulse and cell.

        Args:
            time: Seconds from the start of the whole recording.
            cell: A cell's number, or a slice of them. A sonar's are those of the model that scans it.
            range_m: Metres.
            pol: One polarisation or channel, or several.

        Returns:
            A recording.

        Raises:
            UsageError: Nothing lies in the selection.

        Example:
            >>> part = recording.sel(time=slice(10, 30), cell=slice(2, 9), pol="HH")
            >>> part.cells
            8
        """
        earlier = self.part
        selection = Selection.of(time, cell, range_m, pols_among(self.name, pol, self.polarisations))
        part = Part.of(earlier.whole, earlier.selection & selection)
        return Recording.of(part.recording(), part)

    def to_xarray(self) -> "xr.DataArray":
        """Gives the samples as they are stored, with coordinates and units. They are read when they are used.

        Returns:
            A radar's complex I/Q over `pol`, `cell` and `time`, or a sonar's pings over `pol`, `time` and `sample`.
            It has the coordinates `range_m` and `utc` where they are known. Sweeps give their `video` as a radar's
            I/Q is laid out, with each spoke's `azimuth_deg` and any `latitude` and `longitude`.

        Raises:
            UsageError: A sonar's channels are sampled unlike each other. Select one first.

        Example:
            >>> abs(recording.to_xarray().sel(pol="HH", time=slice(0, 2))).plot()
        """
        from clutterlib.api.xarrays import samples_array

        return samples_array(self.part)

    def __repr__(self) -> str:
        size = f"{self.pulses:,} pulses × {self.cells:,} cells"
        if self.sonar:
            size = f"{self.pulses:,} pings × {self.sonar.samples:,} samples"
        elif self.sweeps:
            size = f"{self.pulses:,} spokes × {self.cells:,} cells"
        pols = "".join(f", {pol}" for pol in self.polarisations if pol)
        place = self.selected and replace(self.selected.selection, pols=None)
        selection = f"; {place}" if place else ""
        return f"<Recording {self.name!r}: {self.kind}, {size}{pols}{selection}>"

    def _repr_html_(self) -> str:
        from clutterlib.api.summaries import recording_html

        return recording_html(self, self.part.selection)


def _for_users(make: Callable[Arguments, recording.Recording], name: str) -> Callable[Arguments, Recording]:
    @wraps(make, assigned=["__doc__"])
    def made(*arguments: Arguments.args, **options: Arguments.kwargs) -> Recording:
        return Recording.of(make(*arguments, **options))

    made.__name__ = made.__qualname__ = name
    return made


open = _for_users(opening.open_recording, "open")
from_array = _for_users(iq_arrays.from_array, "from_array")
from_sweeps = _for_users(sweep_arrays.from_sweeps, "from_sweeps")
