"""A recording's row: what was corrected, what was left unscored, and what the thresholds rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from clutterlib.detection.grid import ScoreGrid
from clutterlib.detection.settings import Settings
from clutterlib.detection.thresholds import SOURCES, Decisions
from clutterlib.detection.tiles import channel_name
from clutterlib.detection.unscored import Unscored
from clutterlib.recordings.recording import Recording
from clutterlib.recordings.repair import runs
from clutterlib.recordings.survey import Block

MOST_HUM_LINES = 6


def summarise(
    recording: Recording, grid: ScoreGrid, decisions: Decisions, settings: Settings, notes: Sequence[str]
) -> dict[str, Any]:
    counts = np.bincount(grid.unscored.ravel(), minlength=len(Unscored))
    left_out = [
        f"{code.reason}: {counts[code]:,} of {counts.sum():,} windows" for code in Unscored if code and counts[code]
    ]
    truth = recording.truth
    return {
        "recording": recording.name,
        "status": "ok",
        "windows": int(counts[Unscored.NO]),
        "detections": int(decisions.detected.sum()),
        "unscored_windows": int(counts[1:].sum()),
        "unscored": "; ".join(left_out) or None,
        "unscored_stretches": list(_unscored_stretches(grid)),
        "format": recording.format,
        "pols": [channel_name(channel) for channel in grid.channels],
        "cells": recording.cells,
        "pulses": recording.pulses,
        "prf_hz": recording.prf,
        "carrier_hz": recording.carrier,
        "start_utc": recording.start_utc,
        "assumed": list(recording.assumed),
        "window_s": grid.windows.length_s,
        "hop_s": grid.windows.hop_s,
        "integrate_s": grid.windows.span_s(min(grid.windows.within(settings.integrate), grid.score.shape[-1])),
        "pfa": settings.pfa,
        "corrections": list(_corrections(grid)),
        "thresholds": list(_thresholds(grid, decisions)),
        "notes": list(notes),
        "truth_source": truth.source if truth else None,
        "truth": [asdict(label) for label in truth.labels] if truth else None,
    }


def _unscored_stretches(grid: ScoreGrid) -> Iterator[dict[str, Any]]:
    """Adjacent cells that lose the same windows for the same reason make one entry."""
    for channel, codes in zip(grid.channels, grid.unscored, strict=True):
        for code in np.unique(codes[codes != Unscored.NO]):
            stretches: list[list[int]] = []
            cells, starts, stops = runs(codes == code)
            for start, stop, cell in sorted(zip(starts.tolist(), stops.tolist(), cells.tolist(), strict=True)):
                if stretches and stretches[-1][:2] == [start, stop] and stretches[-1][3] == cell - 1:
                    stretches[-1][3] = cell
                else:
                    stretches.append([start, stop, cell, cell])
            for start, stop, first_cell, last_cell in stretches:
                pulses = grid.windows.pulses_of(start, stop)
                yield {
                    "pol": channel_name(channel),
                    "reason": Unscored(code).reason,
                    "first_cell": first_cell,
                    "last_cell": last_cell,
                    "start_s": pulses.start / grid.windows.prf,
                    "end_s": pulses.stop / grid.windows.prf,
                }


def _corrections(grid: ScoreGrid) -> Iterator[dict[str, Any]]:
    for index, channel in enumerate(grid.channels):
        blocks = [block for block in grid.survey.blocks if block.pol in channel and block.echo_rms]
        if not blocks:
            continue
        knots = np.concatenate([line.knots for block in blocks for line in block.lines if line.hz == 0])
        rms = float(np.median([block.echo_rms for block in blocks]))
        lines = _hum_lines(blocks)
        yield {
            "pol": channel_name(channel),
            "dc_i": knots.mean().real,
            "dc_q": knots.mean().imag,
            "dc_drift": knots.std() / rms,
            "dc_from": "all cells" if all(block.shares_dc for block in blocks) else "each cell",
            "gain_error_db": 20 * np.log10(np.median([block.gain for block in blocks])),
            "phase_error_deg": np.degrees(np.arcsin(np.median([block.sine for block in blocks]))),
            "hum_hz": list(lines),
            "hum_db": [20 * np.log10(amplitude / rms) for amplitude in lines.values()],
            "dropped_samples": int(grid.dropped[index]),
            "interference_samples": int(grid.interference[index]),
        }


def _hum_lines(blocks: Sequence[Block]) -> dict[float, float]:
    """The strongest lines: frequency in Hz, without its sign, to amplitude."""
    found = [(float(np.abs(line.knots).mean()), abs(line.hz)) for block in blocks for line in block.lines]
    lines: dict[float, float] = {}
    for amplitude, hz in sorted(found, reverse=True):
        if hz > 1 and len(lines) < MOST_HUM_LINES and all(abs(hz - known) > 5 for known in lines):
            lines[hz] = amplitude
    return lines


def _thresholds(grid: ScoreGrid, decisions: Decisions) -> Iterator[dict[str, Any]]:
    for index, channel in enumerate(grid.channels):
        for kind, source in enumerate(SOURCES):
            used = np.isfinite(grid.score[index]) & (decisions.source[index] == kind)
            if used.any():
                yield {
                    "pol": channel_name(channel),
                    "source": source,
                    "windows": int(used.sum()),
                    "extrapolated_windows": int(decisions.extrapolated[index][used].sum()),
                    "pool_windows": int(np.median(decisions.pool_windows[index][used])),
                    "lowest": float(decisions.threshold[index][used].min()),
                    "highest": float(decisions.threshold[index][used].max()),
                }
