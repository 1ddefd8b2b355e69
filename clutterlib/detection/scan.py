"""Scanning one recording, without Ray."""

import os
from collections.abc import Sequence

import numpy as np

from clutterlib.detection.events import find_events
from clutterlib.detection.grid import ScoreGrid, score_recording
from clutterlib.detection.pool import MIN_INDEPENDENT, Pool, model_pool
from clutterlib.detection.screening import STEADY_PFA
from clutterlib.detection.settings import DEFAULT_INTEGRATE_S, DEFAULT_MODEL, DEFAULT_PFA, Settings
from clutterlib.detection.summary import summarise
from clutterlib.detection.tables import ScanResult, events_and_excerpts, scores_table
from clutterlib.detection.thresholds import CELLS, decide
from clutterlib.detection.tiles import Channel, channel_name
from clutterlib.detectors.bundle import Bundle, load_bundle
from clutterlib.errors import RecordingError, UsageError
from clutterlib.recordings.recording import Recording


def scan(
    recording: Recording,
    *,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    pfa: float = DEFAULT_PFA,
    integrate: float = DEFAULT_INTEGRATE_S,
    pol: str | Sequence[str] | None = None,
    reference: Recording | None = None,
) -> ScanResult:
    """Finds the targets in a recording.

    Args:
        recording: From `clutterlib.open` or `clutterlib.from_array`.
        model: A shipped model's name, or a bundle's folder.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds to average scores over before the threshold; 0 is one window.
        pol: The polarisations to scan; by default, all that the recording has.
        reference: Clutter alone, from the same radar and sea, to set the threshold from.
    """
    for given in [recording] if reference is None else [recording, reference]:
        if not isinstance(given, Recording):
            raise UsageError(f"{type(given).__name__}: not a recording. Use clutterlib.open or clutterlib.from_array.")
    settings = Settings(pfa, integrate, (pol,) if isinstance(pol, str) else tuple(pol or ()))
    bundle = load_bundle(model)
    detector = bundle.detector()
    grid = score_recording(recording, detector, settings.pols)
    clutter = (
        Reference(reference.name, score_recording(reference, detector, settings.pols), settings) if reference else None
    )
    return conclude(recording, grid, bundle, settings, clutter)


class Reference:
    """The scores of a recording that holds clutter alone."""

    def __init__(self, name: str, grid: ScoreGrid, settings: Settings) -> None:
        self.name, self.grid = name, grid
        overlap = grid.windows.overlap
        self.pools = {channel: Pool(scores, overlap) for channel, scores in zip(grid.channels, grid.score, strict=True)}
        length = grid.windows.within(settings.integrate)
        if not any(pool.supports(length) for pool in self.pools.values()):
            raise UsageError(
                f"{name}: too short to be a reference. Give {MIN_INDEPENDENT * grid.windows.span_s(length):.0f} s "
                "of clutter or more, over all its cells, or a shorter --integrate."
            )

    def is_of(self, grid: ScoreGrid) -> bool:
        """Whether `grid` holds these very scores, under whatever name."""
        mine = self.grid.score
        return mine.shape == grid.score.shape and np.allclose(mine, grid.score, atol=1e-3, equal_nan=True)

    def pool_for(self, channel: Channel, recording: str) -> Pool:
        if channel in self.pools:
            return self.pools[channel]
        # An array doesn't name its polarisation.
        if len(self.pools) == 1 and (None,) in (channel, *self.pools):
            return next(iter(self.pools.values()))
        raise RecordingError(
            f"{recording}: the reference {self.name} has no polarisation to match "
            f"{channel_name(channel) or 'its unnamed one'}. Choose one with --pol."
        )


def conclude(
    recording: Recording, grid: ScoreGrid, bundle: Bundle, settings: Settings, reference: Reference | None
) -> ScanResult:
    """The third pass: from a recording's scores to its thresholds, events and tables."""
    notes = recording.remarks
    lowest, highest = bundle.manifest.prf_range
    if not lowest <= recording.prf <= highest:
        notes.append(f"The model was trained at pulse rates of {lowest:g} to {highest:g} Hz, not {recording.prf:g}.")
    if settings.pols and recording.polarisations == (None,):
        notes.append("The file doesn't name its polarisation, so --pol was not used.")
    elif settings.pols and bundle.manifest.polarisations:
        notes.append(f"The model scores {channel_name(bundle.manifest.polarisations)} together, so --pol was not used.")
    if reference and reference.grid.windows.prf != recording.prf:
        notes.append(f"The reference has another pulse rate, {reference.grid.windows.prf:g} Hz.")
    if reference and reference.is_of(grid):
        notes.append("This is the reference itself. No cell sets its own threshold, so it was scanned without one.")
        reference = None
    model = model_pool(bundle)
    decisions = decide(
        grid,
        pfa=settings.pfa,
        integrate_s=settings.integrate,
        model=model,
        references=[reference.pool_for(channel, recording.name) for channel in grid.channels] if reference else None,
    )
    if np.any(decisions.source == CELLS) and np.nanquantile(grid.score, 0.1) > model.threshold(STEADY_PFA).value:
        notes.append(
            "Nearly every window looks like a target, so thresholds from cells may hide some. Use --reference."
        )
    events, excerpts = events_and_excerpts(recording, grid, find_events(grid, decisions))
    summary = summarise(recording, grid, decisions, settings, notes)
    return ScanResult(scores_table(recording, grid, decisions), events, excerpts, summary)
