"""The survey stage: measuring what the receiver adds to the samples, a block of time at a time."""

from collections.abc import Sequence

from clutterlib.sensors.kinds import sensor_of
from clutterlib.sensors.radar.corrections.survey import Survey
from clutterlib.sensors.radar.corrections.surveying import survey_block
from clutterlib.sensors.recording import Polarisation, Recording


def survey(recording: Recording, pols: Sequence[Polarisation], pulses: slice = slice(None)) -> Survey:
    """The blocks that are needed to read `pulses`. Each block is measured on its own, so they can be shared out."""
    spans = sensor_of(recording).survey_spans(recording, slice(*pulses.indices(recording.pulses)))
    return Survey(blocks=[survey_block(recording, pol, *span) for pol in pols for span in spans])
