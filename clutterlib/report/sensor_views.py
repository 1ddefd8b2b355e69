"""How each kind of sensor is shown, in the report and on the terminal. A new sensor is one more view here."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from markupsafe import Markup

from clutterlib.report import plots
from clutterlib.report.plots import Maps
from clutterlib.storage.schemas import Row, Summary

# Without a ping rate, a sonar's `*_s` columns hold ping numbers, not seconds.
TimeUnit = Literal["s", "ping"]
TIME_UNIT_COLUMNS = ("kind", "assumed")  # of a recording's row, which `time_unit` reads


class SensorView(ABC):
    """The words and pictures that differ between sensors. `row` is a recording's stored row."""

    events_note = ""  # under a table of events

    def time_unit(self, row: Summary) -> TimeUnit:
        return "s"

    @abstractmethod
    def info_lines(self, facts: Row) -> dict[str, str]:
        """The lines of `clutter info` that say how a recording was sampled, by their labels."""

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
    def level_map(self, maps: Maps) -> plots.LevelMap:
        """The image of the echo's level over range and time."""

    @abstractmethod
    def event_picture(self, excerpt: Row, row: Summary) -> Markup:
        """The picture of one event, from its row of the excerpts."""


class RadarView(SensorView):
    events_note = "Land and other fixed echoes are real, and are listed too, at 0 Hz."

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

    def level_map(self, maps: Maps) -> plots.LevelMap:
        limits_db = plots.padded(np.nanpercentile(maps.power_db, 1), np.nanpercentile(maps.power_db, 99.8), share=0)
        return plots.LevelMap("Power", maps.power_db, limits_db, height=250 if maps.full[0] > 2 else 110)

    def event_picture(self, excerpt: Row, row: Summary) -> Markup:
        return plots.scalogram_and_track(excerpt, row["prf_hz"], row["carrier_hz"])


class SonarView(SensorView):
    def time_unit(self, row: Summary) -> TimeUnit:
        return "ping" if "prf_hz" in row["assumed"] else "s"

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

    def heading(self, row: Summary) -> str:
        sonar = row["sonar"] or {}
        return (
            f"{row['pulses']:,} {'raw ' * sonar['was_raw']}ping{'s' * (row['pulses'] != 1)} of "
            f"{sonar['ping_samples']:,} samples at {sonar['sample_rate_hz']:g} Hz · Pfa {row['pfa']:g} asked · "
            f"a cell is a record of {1e3 * sonar['record_s']:.3g} ms"
        ) + ", which overlaps the next by half" * (row["cells"] > 1)

    def decision_length(self, row: Summary) -> str:
        pings = round(row["integrate_s"] * row["prf_hz"])
        return f"{pings} ping{'s' * (pings > 1)}"

    def truth_note(self, row: Summary) -> str:
        return (
            f"{self.decision_length(row)} a decision. Cells that a target spills into count as neither target nor "
            "clutter; rocks count as clutter."
        )

    def level_map(self, maps: Maps) -> plots.LevelMap:
        sonar = maps.summary["sonar"] or {}
        shades = np.frombuffer(sonar["echogram"], np.uint8).reshape(-1, sonar["echogram_pings"])
        level_db = np.interp(shades, (0, 255), (-sonar["echogram_db"], 0))
        return plots.LevelMap("Echogram", level_db, (min(float(np.percentile(level_db, 5)), -1), 0), height=250)

    def event_picture(self, excerpt: Row, row: Summary) -> Markup:
        sonar = row["sonar"] or {}
        return plots.spectrum_and_envelope(excerpt, sonar["lowest_hz"], sonar["record_s"])


VIEWS: dict[str, SensorView] = {"radar": RadarView(), "sonar": SonarView()}


def time_unit(row: Summary) -> TimeUnit:
    return VIEWS[row["kind"]].time_unit(row)


def format_span(start: float, end: float, unit: TimeUnit) -> str:
    """Such as "1.5 to 4.0 s", "ping 7" or "pings 7 to 9". `end` is just after the last ping."""
    if unit == "s":
        return f"{start:.1f} to {end:.1f} s"
    first, last = round(start), round(end) - 1
    return f"ping {first}" if first == last else f"pings {first} to {last}"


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


def format_expected(expected: float) -> str:
    """An expected number of false events. The estimate is not good to more digits, nor far into its tail."""
    return "< 1e-6" if expected < 1e-6 else f"{expected:.2g}" if expected < 10 else f"{expected:.0f}"
