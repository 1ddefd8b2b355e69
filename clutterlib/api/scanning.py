"""Scanning one recording in this process."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clutterlib.api.calls import checked_path
from clutterlib.api.held_scan import HeldScan
from clutterlib.api.recording import Recording
from clutterlib.api.recording_parts import selected_cells
from clutterlib.api.result import Result
from clutterlib.api.selected_scan import SelectedScan
from clutterlib.errors import UsageError
from clutterlib.scanning.choice import model_for
from clutterlib.scanning.plan import in_memory, plan
from clutterlib.scanning.scan import load_model, scan_extent, score_reference
from clutterlib.scanning.settings import DEFAULT_PFA, Settings
from clutterlib.sensors.kinds import for_model
from clutterlib.sensors.recording import Recording as AnyRecording


def scan(
    recording: AnyRecording,
    *,
    model: str | os.PathLike[str] | None = None,
    pfa: float = DEFAULT_PFA,
    integrate: float | None = None,
    pol: str | Sequence[str] | None = None,
    reference: AnyRecording | None = None,
    half: bool = False,
) -> Result:
    """Finds the targets in a recording, in this process and without Ray.

    Scores are held in memory, so it takes up to 20 million windows. A selection is scanned as the command's `--cells`
    and `--time` would scan it.

    Args:
        recording: From `open` or `from_array`, or a selection of one.
        model: A shipped model's name, or a bundle's folder or URI. By default, the shipped one for this recording.
        pfa: The share of clutter windows that may be detected.
        integrate: Seconds of data that each decision rests on; 0 is one window. By default 2, or 0 for a sonar.
        pol: The polarisations to scan; by default, all that the recording has.
        reference: A recording of clutter alone, from the same instrument and place, to set the threshold from.
        half: Run the network in 16 bits, on a device where that is faster.

    Returns:
        A result. It keeps the recording, for `rethreshold` and the plots.

    Raises:
        RecordingError: The recording can't be scanned.
        UsageError: An argument or the model is wrong.

    Example:
        >>> result = clutterlib.scan(clutterlib.open("scene.cdf"), pfa=1e-3)
        >>> result.contacts.select(["motion", "cell", "range_rate_mps", "expected_false"])
    """
    for given in [recording] if reference is None else [recording, reference]:
        if not isinstance(given, AnyRecording):
            raise UsageError(f"{type(given).__name__}: not a recording. Use clutterlib.open or clutterlib.from_array.")
    if isinstance(reference, Recording) and reference.sonar and reference.part.selection.limits_range:
        raise UsageError(f"{reference.name}: a sonar's reference needs whole pings. Select it by time alone.")
    part = recording.part if isinstance(recording, Recording) and recording.selected else None
    whole = part.whole if part else recording
    bundle, detector, pool = load_model(model_for(whole) if model is None else checked_path("model", model), half=half)
    manifest = bundle.manifest
    pols = (pol,) if isinstance(pol, str) else tuple(pol or ())
    settings = Settings(pfa, pool.sensor.integration_s(integrate), pols)
    whole = for_model(whole, manifest.kind, manifest.records)
    clutter = None
    if reference:
        clutter = score_reference(reference, detector, pool, settings)
        whole = clutter.beside(whole)
    if part:
        cells = _gates_over(whole, recording) if whole.sweeps else selected_cells(whole, part.selection)
        settings = replace(settings, cells=(cells.start, cells.stop), time_s=part.time_s)
    extent = in_memory(whole.name, plan(whole, manifest, settings))
    scanned = scan_extent(whole, extent, detector, pool, settings, clutter)
    return Result(SelectedScan(HeldScan(scanned, whole, bundle, settings)))


def _gates_over(prepared: AnyRecording, selected: AnyRecording) -> range:
    """The range gates of sweeps that hold a selection's cells, which are the file's."""
    ends_m = np.asarray(selected.range_m)[[0, -1], None]
    first, last = np.abs(prepared.range_m - ends_m).argmin(axis=1).tolist()
    return range(first, last + 1)
