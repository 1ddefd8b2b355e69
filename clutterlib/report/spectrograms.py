"""The spectrogram along a track, joined from the spectra of its plots."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clutterlib.report.svg import MAGMA, png_source
from clutterlib.storage.schemas import SPECTRUM_BIN_HZ, SPECTRUM_SHAPE, SPECTRUM_STEP_DB, Row

SPECTRUM_COLUMNS = ("doppler_hz", "spectrum")
MARGIN_BINS = 40  # shown on each side of the track's Doppler, which takes in the sea beside a float
FARTHEST_BINS = 128  # that are followed from the track's median Doppler
LEAST_SPAN_DB = 20
FRAMES, BINS = SPECTRUM_SHAPE

PlotsOf = Callable[[str], Iterable[pa.Table]]  # a recording's plots, in pieces


class Look(NamedTuple):
    """One row of a track."""

    recording: str
    plot: int | None
    time_s: float
    step_s: float


class Spectrum(NamedTuple):
    middle_bin: int  # from 0 Hz
    steps: np.ndarray  # (bins, frames), of SPECTRUM_STEP_DB


def spectrograms(tracks: Sequence[Sequence[Look]], plots_of: PlotsOf) -> list[Row | None]:
    """A picture for each run of consecutive looks, or None if none has a spectrum. Each recording is read once."""
    wanted = defaultdict[str, set[int]](set)
    for look in (look for looks in tracks for look in looks):
        if look.plot is not None:
            wanted[look.recording].add(look.plot)
    stored = {
        (name, plot): spectrum for name, plots in wanted.items() for plot, spectrum in _spectra(plots_of(name), plots)
    }
    return [_picture(looks, [stored.get((look.recording, look.plot)) for look in looks]) for looks in tracks]


def _spectra(pieces: Iterable[pa.Table], plots: set[int]) -> Iterator[tuple[int | None, Spectrum]]:
    wanted = np.array(sorted(plots))
    offset = 0
    for piece in pieces:
        own = wanted[(wanted >= offset) & (wanted < offset + len(piece))]
        columns = (piece[name].take(own - offset).to_pylist() for name in SPECTRUM_COLUMNS)
        for plot, doppler_hz, spectrum in zip(own.tolist(), *columns, strict=True):
            if spectrum and doppler_hz is not None:
                steps = np.frombuffer(spectrum, np.uint8).reshape(SPECTRUM_SHAPE)
                yield plot, Spectrum(round(doppler_hz / SPECTRUM_BIN_HZ), steps.T)
        offset += len(piece)


def _picture(looks: Sequence[Look], spectra: Sequence[Spectrum | None]) -> Row | None:
    """A PNG, with the times, Dopplers and levels at its edges. What no spectrum covers is drawn as unscored."""
    if not (middles := sorted(spectrum.middle_bin for spectrum in spectra if spectrum)):
        return None
    low, median, high = (middles[len(middles) * tenths // 10] for tenths in (1, 5, 9))
    first_bin = max(low, median - FARTHEST_BINS) - MARGIN_BINS
    stop_bin = min(high, median + FARTHEST_BINS) + MARGIN_BINS + 1
    start_s = looks[0].time_s - looks[0].step_s / 2
    end_s = looks[-1].time_s + looks[-1].step_s / 2
    level_db = np.full((stop_bin - first_bin, len(looks), FRAMES), np.nan, np.float32)
    for look, spectrum in zip(looks, spectra, strict=True):
        if spectrum:
            lowest = spectrum.middle_bin - BINS // 2
            start = max(lowest, first_bin)
            stop = max(min(lowest + BINS, stop_bin), start)
            column = int((look.time_s - start_s) / (end_s - start_s) * len(looks))
            level_db[start - first_bin : stop - first_bin, column] = spectrum.steps[start - lowest : stop - lowest]
    level_db *= SPECTRUM_STEP_DB
    top_db = max(round(float(np.nanpercentile(level_db, 99.5))), LEAST_SPAN_DB)
    return {
        "source": png_source(level_db.reshape(len(level_db), -1), (0, top_db), MAGMA),
        "times_s": [round(start_s, 3), round(end_s, 3)],
        "doppler_hz": [(first_bin - 0.5) * SPECTRUM_BIN_HZ, (stop_bin - 0.5) * SPECTRUM_BIN_HZ],
        "top_db": top_db,
    }
