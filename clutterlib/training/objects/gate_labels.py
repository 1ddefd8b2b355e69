"""The labels of an object's job in the range gates of the `echo` model, with the ranges that they leave open found."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clutterlib.errors import UsageError
from clutterlib.sensors.blocks import runs
from clutterlib.sensors.recording import Polarisation, Recording
from clutterlib.sensors.sonar.baseband import gates_of
from clutterlib.sensors.sonar.pings import envelope_error, sonar_of
from clutterlib.sensors.truth import Label, Truth
from clutterlib.training.jobs.job import Data, Job
from clutterlib.training.objects.ranges import find_object, profile_of

MOST_COMPARED = 8  # stretches of pings without the object, that its range is found against


@dataclass(frozen=True)
class GateLabels:
    """One recording, cut into gates, with what is known of it."""

    recording: Recording
    channel: Polarisation  # the first that is trained on
    source: str  # of the labels
    placed: tuple[Label, ...]  # each of one gate
    has_object: np.ndarray  # (pings,): the object is somewhere in the ping, and its range is yet to be found
    is_background: np.ndarray  # (pings,): what has no label there is clutter
    is_marked: bool  # the labels are marks, so there may be objects that they leave out

    def pings_of(self, label: Label) -> slice:
        return slice(round(label.start_s * self.recording.prf), round(label.end_s * self.recording.prf))


def unlabelled_truth(recording: Recording, data: Data, *, is_empty: bool) -> Truth | None:
    """The truth, by gate, of a recording that no label names: a simulated file's own, or what --empty implies."""
    sonar = sonar_of(recording)
    gates = range(recording.cells)
    if sonar.objects is None:
        everywhere = tuple(Label(gate, 0, recording.duration_s, "target", "--data") for gate in gates)
        return (
            Truth("--empty", ())
            if is_empty
            else Truth("--data", everywhere)
            if data.empty and not data.labels
            else None
        )
    gate_samples = gates_of(recording).duration_s * sonar.sample_rate
    labels = [] if data.labels else [Label(gate, 0, recording.duration_s, "clutter", "the seabed") for gate in gates]
    for number, seen in enumerate(sonar.objects):
        is_target = seen.is_cylinder and not is_empty
        times = seen.first_ping / recording.prf, seen.stop_ping / recording.prf
        own = gates[max(int(seen.first_sample / gate_samples), 0) : math.ceil(seen.stop_sample / gate_samples)]
        if is_target or not data.labels:  # a labels file would take a rock for something to leave out
            labels += [Label(gate, *times, "target" if is_target else "clutter", f"object {number}") for gate in own]
    return Truth("simulated", tuple(labels))


def gate_labels(job: Job, recording: Recording, truth: Truth) -> GateLabels:
    """Labels of all gates at once say what a ping holds, and not where."""
    is_named = job.data.pols and recording.polarisations != (None,)
    channel = recording.polarisation(job.data.pols[0].partition("+")[0] if is_named else None)
    if sonar_of(recording).of_channel(channel).is_envelope:
        raise envelope_error(recording.name)
    gates = Counter(replace(label, cell=0) for label in truth.labels)
    whole = {kind: np.zeros(recording.pulses, bool) for kind in ("target", "clutter", "ignore", "spill")}
    placed = tuple(
        label
        for label in truth.labels
        # A few gates beside a target say nothing that the records beside its own won't.
        if label.label == "ignore" or (label.label != "spill" and gates[replace(label, cell=0)] < recording.cells)
    )
    labels = GateLabels(recording, channel, truth.source, placed, whole["target"], whole["clutter"], truth.is_partial)
    for label in (label for label, count in gates.items() if count >= recording.cells):
        whole[label.label][labels.pings_of(label)] = True
    if truth.is_partial or not any(label.label == "clutter" for label in truth.labels):
        labels.is_background[:] = True
    labels.is_background[whole["ignore"] | whole["spill"]] = False
    return labels


def with_ranges_found(job: Job, recordings: Sequence[GateLabels]) -> tuple[list[GateLabels], list[str]]:
    """The labels with the object placed in range wherever they left that open, and a note on each such place.

    Only pings of the training part are read. A stretch that has none gets the first range that was found.
    """
    open_stretches = [(own, *stretch) for own in recordings for stretch in _stretches(job, recordings, own, True)]
    if not open_stretches:
        return list(recordings), []
    others = [(own, pings) for own in recordings for _, pings in _stretches(job, recordings, own, False) if pings]
    name = open_stretches[0][0].recording.name
    if not any(pings for *_, pings in open_stretches):
        raise UsageError(f"{name}: no ping of the training part holds the object. Give more pings of it.")
    if not others:
        raise UsageError(
            f"{name}: to find the object's range, the training part needs pings without it too. "
            "Give a recording of those with --empty, or mark its contact in a scan's report."
        )
    profiles = [profile_of(own.recording, own.channel, pings) for own, pings in others[:MOST_COMPARED]]
    added: dict[str, list[Label]] = {own.recording.name: [] for own in recordings}
    notes = []
    first_found = None
    for own, stretch, pings in sorted(open_stretches, key=lambda entry: not entry[2]):
        recording = own.recording
        found = find_object(profile_of(recording, own.channel, pings), profiles) if pings else first_found
        if not found:
            raise UsageError(
                f"{recording.name}: at no range is it clearly louder than {others[0][0].recording.name}, so there is "
                "no object to learn. Check that it holds the object and the other doesn't. If the echo is faint or "
                "brief, mark its contact in a scan's report."
            )
        first_found = first_found or found
        times = stretch.start / recording.prf, stretch.stop / recording.prf
        added[recording.name] += [
            Label(gate, *times, "target" if gate in found.gates else "spill", "the object")
            for gate in range(min(recording.cells, len(found.is_louder)))
            if gate in found.gates or found.is_louder[gate]
        ]
        notes.append(f"In {recording.name} the object's echo lies {_place(recording, found.gates)}.")
    return [replace(own, placed=own.placed + tuple(added[own.recording.name])) for own in recordings], notes


def _stretches(
    job: Job, recordings: Sequence[GateLabels], own: GateLabels, has_object: bool
) -> Iterator[tuple[range, range]]:
    """Each run of pings with the object somewhere, or else without it, and those of its pings that are trained on."""
    recording = own.recording
    is_tested = recording.name in job.split.tested([one.recording.name for one in recordings])
    _, starts, stops = runs((own.has_object if has_object else own.is_background)[None])
    for stretch in map(range, starts.tolist(), stops.tolist()):
        is_usable = job.split.trains_on(stretch, recording.pulses, recording.prf) & (own.has_object == has_object)
        _, firsts, ends = runs(is_usable[None])
        yield stretch, range(0) if is_tested else max(map(range, firsts, ends), key=len, default=range(0))


def _place(recording: Recording, gates: range) -> str:
    sonar = sonar_of(recording)
    samples = np.array([gates.start, gates.stop]) * gates_of(recording).duration_s * sonar.sample_rate
    if np.isnan(sonar.first_range_m):
        return "at samples {:.0f} to {:.0f}".format(*samples)
    return "at {:.2f} to {:.2f} m".format(*sonar.range_m(samples))
