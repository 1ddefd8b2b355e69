"""The numbers of an archive's contacts. A contact that is linked again may keep the number that it had."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clutterlib.tracking.plane.frames import BEARING_COLUMNS, on_one_bearing

SAMPLES_A_TRACK = 16  # in each piece of the table
LEAST_SHARE = 0.2  # of an earlier track, that the contact which takes its number must cover
SLACK_CELLS = 1
_SAMPLE = np.dtype(
    [
        ("contact", "i8"),
        ("time_s", "f8"),
        ("cell", "i8"),
        ("first_cell", "i8"),
        ("last_cell", "i8"),
        *((name, "f8") for name in BEARING_COLUMNS),
    ]
)
SAMPLED_COLUMNS = ("recording", *(_SAMPLE.names or ()))
_RECORDING_S = 2.0**24  # longer than any recording, so that one number orders the rows of a chain


class Numbering:
    """Each earlier contact passes its number to the one that now covers most of its track. The others get new ones.

    Args:
        earlier: The tracks of the contacts that are to be numbered again, in the order of contacts.
        highest: The highest number that has been given. None is given twice.
    """

    def __init__(self, earlier: Iterable[pa.Table] = (), highest: int = 0) -> None:
        self.highest = highest
        self._samples = defaultdict[str, list[tuple[float, ...]]](list)  # by recording
        self._sample_counts = defaultdict[int, int](int)  # by the numbers that are still to be passed on
        for piece in earlier:
            _, firsts, own, rows = np.unique(piece["contact"].to_numpy(), True, True, True)
            is_sampled = (np.arange(len(piece)) - firsts[own]) % np.maximum(rows // SAMPLES_A_TRACK, 1)[own] == 0
            sampled = piece.filter(is_sampled)
            for name, contact, *place in zip(*(sampled[key].to_pylist() for key in SAMPLED_COLUMNS), strict=True):
                self._samples[name].append((contact, *place))
                self._sample_counts[contact] += 1
                self.highest = max(self.highest, contact)

    def numbers(self, recordings: Sequence[str], tracks: pa.ListArray) -> np.ndarray:
        """For the contacts of one chain, int32. Where several earlier ones have become one, the lowest number holds."""
        numbers = np.zeros(len(tracks), np.int32)
        for number, index in sorted(self._heirs(recordings, tracks).items()):
            if not numbers[index]:
                numbers[index] = number
                del self._sample_counts[number]
        new = np.flatnonzero(numbers == 0)
        numbers[new] = self.highest + 1 + np.arange(len(new))
        self.highest += len(new)
        return numbers

    def _heirs(self, recordings: Sequence[str], tracks: pa.ListArray) -> dict[int, int]:
        """For earlier numbers, the index of the track that lies closest to theirs."""
        sampled = [(index, row) for index, name in enumerate(recordings) for row in self._samples.get(name, ())]
        if not sampled:
            return {}
        samples = np.array([row for _, row in sampled], _SAMPLE)
        samples["time_s"] += _RECORDING_S * np.array([index for index, _ in sampled])
        samples.sort(order="time_s")
        flat = pa.Table.from_struct_array(tracks.flatten())
        rows = {name: flat[name].to_numpy() for name in ("step_s", "cell", "first_cell", "last_cell", *BEARING_COLUMNS)}
        in_chain = pc.index_in(flat["recording"], pa.array(recordings)).to_numpy()
        rows["time_s"] = flat["time_s"].to_numpy() + _RECORDING_S * in_chain
        edges = tracks.offsets.to_numpy() - tracks.offsets[0].as_py()
        claims = []
        for index, (start, stop) in enumerate(pairwise(edges)):
            met, closeness = _meetings(samples, {name: values[start:stop] for name, values in rows.items()})
            for number in np.unique(met).tolist():
                own = closeness[met == number]
                if number in self._sample_counts and len(own) >= LEAST_SHARE * self._sample_counts[number]:
                    claims.append((own.sum(), number, index))
        return {number: index for _, number, index in sorted(claims)}


def _meetings(samples: np.ndarray, track: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The contact of each sample that lies on the track, and how close it is, up to 1. Both are in order of time."""
    time_s, step_s = track["time_s"], track["step_s"]
    samples = samples[slice(*samples["time_s"].searchsorted([time_s[0] - step_s[0], time_s[-1] + step_s[-1]]))]
    nearest = ((time_s[1:] + time_s[:-1]) / 2).searchsorted(samples["time_s"])
    meets = np.abs(time_s[nearest] - samples["time_s"]) <= step_s[nearest]
    meets &= track["first_cell"][nearest] - SLACK_CELLS <= samples["last_cell"]
    meets &= samples["first_cell"] <= track["last_cell"][nearest] + SLACK_CELLS
    meets &= on_one_bearing(samples, {name: track[name][nearest] for name in BEARING_COLUMNS})
    closeness = 1 / (1 + np.abs(track["cell"][nearest] - samples["cell"]))
    return samples["contact"][meets], closeness[meets]
