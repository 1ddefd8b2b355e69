"""Surveying a stream from its past alone."""

from dataclasses import replace

import numpy as np

from clutterlib.sensors.radar.corrections.line_tracking import knot_edges
from clutterlib.sensors.radar.corrections.survey import Block, Survey
from clutterlib.sensors.radar.corrections.surveying import SAMPLE_CELLS, survey_block
from clutterlib.sensors.radar.sensor import MOST_SURVEY_PULSES
from clutterlib.sensors.recording import Recording

SURVEYED_S = 16.384
STEADY_S = 7.0  # for which a receiver with no hum and no drift is not measured again, unless a line appears
MOST_DRIFT = 0.02  # of the quiet clutter's RMS
LINE_SURPRISE = 12.0  # −ln of the chance that so many cells agree in phase at one frequency


class RollingSurvey:
    """Each block ends with the pulses that have come so far, and holds for those that no earlier block has."""

    def __init__(self, prf: float, first_pulse: int) -> None:
        self.survey = Survey([])
        self.pulses = min(round(SURVEYED_S * prf), MOST_SURVEY_PULSES)
        self._first_pulse = first_pulse
        self._steady_until = first_pulse

    def cover(self, recording: Recording) -> None:
        """Up to the recording's last pulse."""
        stop = recording.pulses
        blocks = [block for block in self.survey.blocks if block.stop > stop - self.pulses]
        if blocks and blocks[-1].stop == stop:
            return
        if stop <= self._steady_until and not _has_new_line(recording, blocks[-1]):
            block = _held(blocks[-1], stop, recording.prf)
        else:
            block = survey_block(recording, None, max(stop - self.pulses, self._first_pulse), stop)
            is_steady = stop - block.start == self.pulses and _is_steady(block)
            self._steady_until = stop + is_steady * round(min(STEADY_S * recording.prf, self.pulses / 2))
        self.survey = Survey([*blocks, block])


def _is_steady(block: Block) -> bool:
    drifts = (line.hz or np.std(line.knots) > MOST_DRIFT * block.quiet_rms for line in block.lines)
    return block.shares_dc and not any(drifts)


def _has_new_line(recording: Recording, block: Block) -> bool:
    """In the pulses after the block. What the receiver adds has one phase in all cells, and the sea has not."""
    cells = slice(None, None, -(-recording.cells // SAMPLE_CELLS))
    iq = recording.read(cells=cells, pulses=slice(block.stop, recording.pulses))
    spectra = np.fft.fft(
        np.nan_to_num(iq - block.steady(np.arange(recording.cells)[cells])[:, None], posinf=0, neginf=0)
    )
    agreement = np.abs(np.mean(spectra / (np.abs(spectra) + 1e-300), axis=0)) ** 2
    return bool(agreement.max() > min(LINE_SURPRISE / len(iq), 0.75))


def _held(block: Block, stop: int, prf: float) -> Block:
    """The same DC and imbalance, for the pulses after the block."""
    knots = len(knot_edges(stop - block.stop, prf)) - 1
    lines = [replace(line, knots=[complex(np.mean(line.knots))] * knots) for line in block.shared]
    return replace(block, start=block.stop, stop=stop, shared=lines)
