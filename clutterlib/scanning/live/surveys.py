"""Surveying a stream from its past alone."""

from dataclasses import replace

import numpy as np

from clutterlib.sensors.radar.corrections.line_tracking import knot_edges
from clutterlib.sensors.radar.corrections.survey import Block, Line, Survey
from clutterlib.sensors.radar.corrections.surveying import survey_block
from clutterlib.sensors.radar.sensor import MOST_SURVEY_PULSES
from clutterlib.sensors.recording import Recording

SURVEYED_S = 16.384
STEADY_S = 6.2  # for which a receiver with no hum and no drift is not measured again
MOST_DRIFT = 0.02  # of the quiet clutter's RMS


class RollingSurvey:
    """Each block ends with the pulses that have come so far, and holds for those that no earlier block has."""

    def __init__(self, prf: float, first_pulse: int) -> None:
        self.survey = Survey([])
        self.pulses = min(round(SURVEYED_S * prf), MOST_SURVEY_PULSES)
        self._first_pulse = first_pulse

    def cover(self, recording: Recording) -> None:
        """Up to the recording's last pulse."""
        stop = recording.pulses
        if self.survey.blocks and self.survey.blocks[-1].stop >= stop:
            return
        block = survey_block(recording, None, max(stop - self.pulses, self._first_pulse), stop)
        blocks = [*(earlier for earlier in self.survey.blocks if earlier.stop > block.start), block]
        if stop - block.start == self.pulses and _is_steady(block, recording.cells):
            blocks.append(_held(block, round(STEADY_S * recording.prf), recording.prf))
        self.survey = Survey(blocks)


def _is_steady(block: Block, cells: int) -> bool:
    is_whole = block.shares_dc or len(block.own) == cells
    return is_whole and all(not line.hz and np.std(line.knots) < MOST_DRIFT * block.quiet_rms for line in block.lines)


def _held(block: Block, pulses: int, prf: float) -> Block:
    """The same DC and imbalance, for the pulses after the block."""
    knots = len(knot_edges(pulses, prf)) - 1

    def held(lines: list[Line]) -> list[Line]:
        return [replace(line, knots=[complex(np.mean(line.knots))] * knots) for line in lines]

    own = {cell: held(lines) for cell, lines in block.own.items()}
    return replace(block, start=block.stop, stop=block.stop + pulses, shared=held(block.shared), own=own)
