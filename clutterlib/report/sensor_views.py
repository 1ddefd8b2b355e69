"""How each kind of sensor is shown, in the report and on the terminal. A new sensor is one more view here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from clutterlib.report import plan_position, plots
from clutterlib.report.echograms import Echogram
from clutterlib.report.notation import Notation, cell_edges_m, decimals_for
from clutterlib.report.plots import Maps, RangeScale
from clutterlib.report.svg import Limits
from clutterlib.sensors.kinds import sensor_in
from clutterlib.sensors.sonar.echogram import FEW_PINGS
from clutterlib.sensors.sonar.gates import excerpt_gates
from clutterlib.storage.schemas import Row, Summary

# Of a recording's row, all that a view's `notation` and `span_m` read.
NOTATION_COLUMNS = ("kind", "sensor", "assumed", "prf_hz", "first_range_m", "cell_m")
LONG_GATES = 3  # a contact that fills more is given with its span

ByPolarisation = list[tuple[str | None, Markup]]


class RangePictures(NamedTuple):
    maps: ByPolarisation  # of detections
    echograms: ByPolarisation  # a radar has none, as its maps show its power
    plan_position: Markup | None = None  # the frames of a rotating radar's video


class SensorView(ABC):
    """The words and pictures that differ between sensors. `row` is a recording's stored row."""

    channel_word: ClassVar[str]
    in_plane = False  # its contacts have a bearing, a speed and a course, and a cell doesn't say where one is
    events_note = ""  # under a table of events
    listed_events = 50  # on a recording's page
    own_clutter_note = (  # what the threshold source `cells` is
        "nearby cells of the same polarisation or channel, less the cell itself, its neighbours, "
        "and all whose scores show a target."
    )

    @abstractmethod
    def notation(self, row: Summary) -> Notation:
        """The unit of its times, and how many decimals its cells and windows are worth."""

    def span_m(self, contact: Row, row: Summary) -> Limits | None:
        """The nearest and farthest range that a contact fills, where its own range and length don't tell them."""
        return None

    @abstractmethod
    def info_lines(self, facts: Row) -> dict[str, str]:
        """The lines of `clutter info` that say how a recording was sampled, by their labels."""

    def extent(self, row: Summary) -> str:
        """All that was scanned."""
        return f"{row['cells']:,} cell{'s' * (row['cells'] != 1)} × {self.heading(row)}"

    def sets_thresholds(self, row: Summary) -> bool:
        """Whether the scan set them, and not the instrument."""
        return True

    def objects_text(self, facts: Row) -> str | None:
        """What a simulated recording holds, where its truth is a list of objects."""
        return None

    @abstractmethod
    def heading(self, row: Summary) -> str:
        """What was scanned, to follow "14 cells ×"."""

    @abstractmethod
    def decision_length(self, row: Summary) -> str:
        """How much data each decision rests on."""

    @abstractmethod
    def truth_note(self, row: Summary) -> str:
        """How Pd and Pfa were counted, to follow "Figures are over the whole recording, for"."""

    @abstractmethod
    def range_pictures(self, row: Summary, scores: Iterable[pa.Table], events: list[Row]) -> RangePictures:
        """The pictures over range and time, with `events` marked. `scores` are pieces of its table."""

    @abstractmethod
    def event_picture(self, event: Row, excerpt: Row, row: Summary) -> Markup:
        """The picture of one event, from its row of the excerpts."""


class RadarView(SensorView):
    channel_word = "Polarisation"
    events_note = "Land and other fixed echoes are real, and are listed too, at 0 Hz."

    def notation(self, row: Summary) -> Notation:
        decimals = decimals_for(row.get("cell_m"))
        return Notation(
            time_unit="s", time_decimals=1, range_decimals=decimals, length_decimals=decimals, rate_decimals=1
        )

    def info_lines(self, facts: Row) -> dict[str, str]:
        return {
            "pulses": f"{facts['pulses']:,} at {_rate(facts, 'prf_hz')}, {facts['duration_s']:.1f} s",
            "cells": f"{facts['cells']}{_reach(facts)}",
            "polarisations": marked(facts, "polarisations", ", ".join(facts["polarisations"]) or "one, not named"),
            "carrier": marked(facts, "carrier_hz", f"{facts['carrier_hz'] / 1e9:g} GHz"),
        }

    def heading(self, row: Summary) -> str:
        return (
            f"{row['pulses'] / row['prf_hz']:.1f} s at {row['prf_hz']:g} Hz and {row['carrier_hz'] / 1e9:g} GHz · "
            f"Pfa {row['pfa']:g} asked · windows of {row['window_s']:.3f} s"
        )

    def decision_length(self, row: Summary) -> str:
        return f"{row['integrate_s']:.2f} s"

    def truth_note(self, row: Summary) -> str:
        return (
            f"{self.decision_length(row)} of data a decision. Cells that a target spills into, and land, count as "
            "neither target nor clutter. Neighbouring windows share pulses, so false alarms come in clumps and one "
            "recording's realised Pfa is rough."
        )

    def range_pictures(self, row: Summary, scores: Iterable[pa.Table], events: list[Row]) -> RangePictures:
        maps = plots.gather_maps(scores, row)
        return RangePictures([(pol, plots.range_time(own, _in(pol, events))) for pol, own in maps.items()], [])

    def event_picture(self, event: Row, excerpt: Row, row: Summary) -> Markup:
        return plots.scalogram_and_track(excerpt, row["prf_hz"], row["carrier_hz"])


class AmplitudeView(RadarView):
    events_note = "Land and other fixed echoes are real, and are listed too. Without phase there is no Doppler."

    def event_picture(self, event: Row, excerpt: Row, row: Summary) -> Markup:
        return plots.amplitude_over_time(excerpt, row["prf_hz"])


class SweepsView(SensorView):
    channel_word = "Polarisation"
    in_plane = True
    events_note = "Each is from one pass of the beam, so an object may stand clear only as a contact, over many."
    listed_events = 10
    own_clutter_note = "the clutter at like range and bearing."

    def notation(self, row: Summary) -> Notation:
        return Notation(time_unit="s", time_decimals=1, range_decimals=0, length_decimals=0, rate_decimals=1)

    def info_lines(self, facts: Row) -> dict[str, str]:
        turns = f"{facts['sweeps']:,.1f} of {facts['turn_s']:.3g} s, {'anti' * (not facts['clockwise'])}clockwise"
        resolved = f"about {facts['resolution_m']:.3g} m by {facts['beamwidth_deg']:.2g}°"
        named = {"polarisations": ", ".join(facts["polarisations"])} if facts["polarisations"] else {}
        return {
            "sweeps": turns,
            "spokes": f"{facts['pulses']:,} in {facts['duration_s']:.1f} s, about {facts['spokes_a_turn']:,.0f} a turn",
            "cells": f"{facts['cells']:,}{_reach(facts)}",
            "resolution": resolved,
            **({"video": "thresholded already"} if facts["thresholded"] else {}),
            **named,
        }

    def sets_thresholds(self, row: Summary) -> bool:
        return not (row["sweeps"] or {})["thresholded"]

    def objects_text(self, facts: Row) -> str | None:
        count = facts.get("true_tracks")
        return None if count is None else f"simulated: {count} object{'s' * (count != 1)}"

    def heading(self, row: Summary) -> str:
        sweeps = row["sweeps"] or {}
        turns = round((row["last_window"] + 1 - row["first_window"]) / sweeps["sectors"])
        asked = f"Pfa {row['pfa']:g} asked · " * self.sets_thresholds(row)
        return (
            f"{sweeps['sectors']:,} sectors × {turns:,} turn{'s' * (turns != 1)} of {sweeps['turn_s']:.3g} s · "
            f"{asked}a window is {row['cell_m']:.3g} m by {360 / sweeps['sectors']:.3g}°"
        )

    def decision_length(self, row: Summary) -> str:
        sweeps = max(round(row["integrate_s"] / (row["sweeps"] or {})["turn_s"]), 1)
        return f"{sweeps} sweep{'s' * (sweeps > 1)}"

    def truth_note(self, row: Summary) -> str:
        return "each sector of each turn."

    def range_pictures(self, row: Summary, scores: Iterable[pa.Table], events: list[Row]) -> RangePictures:
        maps = plan_position.detections(scores, row, events)
        return RangePictures(list(maps.items()), [], plan_position.frames(row))

    def event_picture(self, event: Row, excerpt: Row, row: Summary) -> Markup:
        return Markup()  # it shows on the plan


class SonarView(SensorView):
    """What the views of both sonar sensors share."""

    channel_word = "Channel"
    peaks_a_cell: ClassVar[int]  # the places within a cell that are worth telling apart

    def notation(self, row: Summary) -> Notation:
        cell_m = row.get("cell_m")
        return Notation(
            time_unit="ping" if "prf_hz" in row["assumed"] else "s",
            time_decimals=max(decimals_for(1 / row["prf_hz"]), 1),
            range_decimals=decimals_for(cell_m / self.peaks_a_cell) if cell_m else 1,
            length_decimals=decimals_for(cell_m and cell_m / 2),
            rate_decimals=2,
        )

    def info_lines(self, facts: Row) -> dict[str, str]:
        pings = f"{facts['pulses']:,} at {_rate(facts, 'prf_hz')}"
        if facts["channels"]:
            channels = {name: _sampling_lines(facts | own) for name, own in facts["channels"].items()}
            lines = {"pings": pings} | {name: "{}; {}; {}".format(*own) for name, own in channels.items()}
        else:
            form, each, band = _sampling_lines(facts)
            lines = {"pings": f"{pings}, {form}", "each": each, "band": band}
        speed = marked(facts, "sound_speed", f"{facts['sound_speed']:g} m/s")
        return lines | ({"sound speed": speed} if facts["range_m"] else {})

    def objects_text(self, facts: Row) -> str | None:
        if (objects := facts.get("objects")) is None:
            return None
        cylinders = sum(seen["is_cylinder"] for seen in objects)
        return f"simulated: {cylinders} cylinders and {len(objects) - cylinders} rocks"

    def heading(self, row: Summary) -> str:
        sonar = row["sonar"] or {}
        return (
            f"{row['pulses']:,} {'raw ' * sonar['was_raw']}ping{'s' * (row['pulses'] != 1)} of "
            f"{sonar['ping_samples']:,} samples at {sonar['sample_rate_hz']:.7g} Hz · Pfa {row['pfa']:g} asked · "
            f"a cell is {self._cell_words(row, sonar)}"
        )

    def decision_length(self, row: Summary) -> str:
        pings = round(row["integrate_s"] * row["prf_hz"])
        return f"{pings} ping{'s' * (pings > 1)}"

    def range_pictures(self, row: Summary, scores: Iterable[pa.Table], events: list[Row]) -> RangePictures:
        echograms = {pol: Echogram(row, pol) for pol in row["pols"]}
        maps = dict[str | None, Maps]()
        scale = _stored_scale(row)
        for pol, piece in plots.by_polarisation(scores):
            maps[pol] = maps.get(pol) or Maps(row)
            maps[pol].add(piece)
            if scale and sensor_in(row).resolves_echoes:
                echograms[pol].add_detections(piece, scale)
        scale = scale or _scale_of_cells(maps[None])
        in_pings = self.notation(row)["time_unit"] == "ping"
        has_few_pings = row["last_window"] - row["first_window"] < FEW_PINGS
        draw = plots.scores_by_range if has_few_pings else partial(plots.detections_by_range, in_pings=in_pings)
        return RangePictures(
            [(pol, draw(own, _in(pol, events), scale)) for pol, own in maps.items()],
            [(pol, echogram.picture(scale, in_pings=in_pings)) for pol, echogram in echograms.items()],
        )

    def event_picture(self, event: Row, excerpt: Row, row: Summary) -> Markup:
        return plots.spectrum_and_envelope(excerpt, *self.excerpt_scales(event, row))

    def excerpt_scales(self, event: Row, row: Summary) -> tuple[float | None, float, Limits | None]:
        """The frequency that is zero in an event's excerpt, its duration, and the ranges at its ends."""
        sonar = row["sonar"] or {}
        lowest_hz = sonar.get("lowest_hz")
        if of_channels := sonar.get("channels_lowest_hz"):
            lowest_hz = of_channels[row["pols"].index(event["pol"])]
        range_m = None
        if (scale := _stored_scale(row)) and scale.range_m:
            middle_m = float(np.interp(self._excerpt_middle(event["cell"], row), scale.cells, scale.range_m))
            reach_m = sonar["record_s"] * sonar["sound_speed"] / 4
            range_m = middle_m - reach_m, middle_m + reach_m
        return lowest_hz, sonar["record_s"], range_m

    @abstractmethod
    def _cell_words(self, row: Summary, sonar: Row) -> str:
        """To follow "a cell is"."""

    @abstractmethod
    def _excerpt_middle(self, cell: int, row: Summary) -> float:
        """In cells, for an event in `cell`."""


class RecordsView(SonarView):
    peaks_a_cell = 100

    def truth_note(self, row: Summary) -> str:
        return (
            f"{self.decision_length(row)} a decision. Cells that a target spills into count as neither target nor "
            "clutter; rocks count as clutter."
        )

    def _cell_words(self, row: Summary, sonar: Row) -> str:
        overlap = ", which overlaps the next by half" * (row["cells"] > 1)
        return f"a record of {1e3 * sonar['record_s']:.3g} ms{overlap}"

    def _excerpt_middle(self, cell: int, row: Summary) -> float:
        return cell


class GatesView(SonarView):
    peaks_a_cell = 10
    events_note = "The seabed is a real echo, and is listed too."
    own_clutter_note = "the gates of the same channel at all ranges, less those whose scores show an object."

    def span_m(self, contact: Row, row: Summary) -> Limits | None:
        if not (cell_m := row.get("cell_m")):
            return None
        is_long = round(contact["length_m"] / cell_m) > LONG_GATES
        has_slope = contact["motion"] == "fixed" and contact["last_cell"] - contact["first_cell"] >= LONG_GATES
        if not ((is_long or has_slope) and (edges_m := cell_edges_m(row, contact["first_cell"], contact["last_cell"]))):
            return None
        ranges_m = (*edges_m, contact["start_range_m"], contact["end_range_m"])
        return min(ranges_m), max(ranges_m)

    def truth_note(self, row: Summary) -> str:
        return (
            f"{self.decision_length(row)} a decision. The truth doesn't say in which gates an object's highlights lie, "
            "so there is no Pd. Pfa is over the gates that no cylinder or rock reaches."
        )

    def _cell_words(self, row: Summary, sonar: Row) -> str:
        gate_s = sonar["record_s"] / len(excerpt_gates(0, row["cells"]))
        return f"a range gate of {1e3 * gate_s:.3g} ms" + (f", or {row['cell_m']:.3g} m" if row["cell_m"] else "")

    def _excerpt_middle(self, cell: int, row: Summary) -> float:
        return float(np.mean(excerpt_gates(cell, row["cells"])))


VIEWS: dict[str, SensorView] = {
    "radar": RadarView(),
    "amplitude": AmplitudeView(),
    "sweeps": SweepsView(),
    "sonar": RecordsView(),
    "echo": GatesView(),
}


def view_of(row: Summary) -> SensorView:
    return VIEWS[sensor_in(row).name]


def notation_of(row: Summary) -> Notation:
    return view_of(row).notation(row)


def is_listed_later(contact: Row) -> bool:
    """In the plane, land gives many fixed contacts, which would hide the others that are found."""
    return bool(contact["in_plane"] and contact["motion"] == "fixed")


def described(contact: Row, row: Summary) -> Row:
    """A contact with the notation of its recording, its `span_m`, and whether it is `in_plane`."""
    view = view_of(row)
    return {**contact, **view.notation(row), "span_m": view.span_m(contact, row), "in_plane": view.in_plane}


def _in(pol: str | None, events: list[Row]) -> list[Row]:
    return [event for event in events if event["pol"] == pol]


def _stored_scale(row: Summary) -> RangeScale | None:
    """At the edges of a sonar's echogram. Release 0.1.0 stored none."""
    sonar = row["sonar"] or {}
    return RangeScale(cells, sonar["echogram_range_m"]) if (cells := sonar.get("echogram_cells")) else None


def _scale_of_cells(maps: Maps) -> RangeScale:
    """From the ranges of the cells that were scored."""
    if len(known := np.flatnonzero(np.isfinite(maps.range_m))) < 2:
        return RangeScale(maps.cells, None)
    near_m, far_m = np.polyval(np.polyfit(maps.first[0] + known, maps.range_m[known], 1), maps.cells).tolist()
    return RangeScale(maps.cells, (near_m, far_m))


def marked(facts: Row, key: str, text: str) -> str:
    """`text`, marked if the fact `key` was assumed."""
    return f"{text} (assumed)" if key in facts["assumed"] else text


def _rate(facts: Row, key: str) -> str:
    return marked(facts, key, f"{facts[key]:g} Hz")


def _sampling_lines(facts: Row) -> tuple[str, str, str]:
    """A sonar channel's form, samples and band."""
    form = "envelopes" if facts["envelope"] else "raw" if facts["raw"] else "matched-filtered"
    band = "{:.0f} to {:.0f} Hz".format(*facts["band_hz"])
    if facts["baseband_hz"] is not None:
        band += marked(facts, "carrier_hz", f", complex about {facts['baseband_hz']:.0f} Hz")
    return form, f"{facts['samples']:,} samples at {_rate(facts, 'sample_rate_hz')}{_reach(facts)}", band


def _reach(facts: Row) -> str:
    ranges = facts["range_m"]
    return marked(facts, "range_m", f", from {ranges[0]:g} to {ranges[-1]:g} m") if ranges else ""
