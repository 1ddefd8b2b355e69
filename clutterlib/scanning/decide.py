"""The third pass, whole: from a recording's scores to its thresholds, events and tables, a block at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from clutterlib.errors import RecordingError
from clutterlib.scanning.describe import Observer, events_and_excerpts, scores_table
from clutterlib.scanning.events.carrier_doubt import with_carrier_doubt
from clutterlib.scanning.events.events import Event, find_events
from clutterlib.scanning.events.runs import RunFinder
from clutterlib.scanning.extent import Channel, channel_name
from clutterlib.scanning.grid import Scores
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.thresholds.cfar import CELLS, MODEL, SOURCES, Decisions, decide
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.scanning.thresholds.screening import OBVIOUS_PFA
from clutterlib.scanning.thresholds.suitability import UNLIKE, check_thresholds
from clutterlib.storage.schemas import CONVINCING, Row
from clutterlib.units import hz_per_mps

ITSELF = "This is the reference itself. No cell sets its own threshold, so it was scanned without one."
ALL_TARGET = "Nearly every window looks like a target, so thresholds from cells may hide some. Use --reference."
NEEDS_CARRIER = "A narrow echo is a target at 9.39 GHz, but may be the sea at a lower carrier. Give --carrier to tell."
COARSE = "At this carrier a slow float looks like a calm sea to the model's threshold. Use --reference to find floats."
OWN_NOTES = (ITSELF, ALL_TARGET, NEEDS_CARRIER, COARSE)
COARSEST_MPS = 0.12  # that a window resolves, for a float's line to be narrower than any sea's
LEAST_SEA_SHARE = 0.1  # of the windows; with fewer that the model takes for clutter, all looks like a target


@dataclass(frozen=True)
class Scored:
    """A recording whose second pass is done."""

    summary: Row
    scores: Scores
    range_m: np.ndarray | None  # for each cell of the recording; NaN where it is not known
    observe: Observer


@dataclass(frozen=True)
class Conclusion:
    summary: Row
    events: pa.Table
    excerpts: pa.Table


def conclude(
    scored: Scored, model: Pool, settings: Settings, reference: Reference | None, write: Callable[[pa.Table], None]
) -> Conclusion:
    """`write` takes the table of scores, piece by piece."""
    name, extent = scored.summary["recording"], scored.scores.extent
    windows = extent.windows
    notes = [note for note in scored.summary["notes"] if note not in OWN_NOTES]
    if reference and reference.windows.prf != windows.prf and not extent.is_sonar:
        notes.append(f"The reference has another pulse rate, {reference.windows.prf:g} Hz.")
    if reference and reference.is_of(scored.scores):
        notes.append(ITSELF)
        reference = None
    pools = {channel: reference.pool_for(channel, name) for channel in extent.channels} if reference else None
    unlike = next((note for note in notes if note.startswith(UNLIKE)), None)
    finder, tally, sea_windows = RunFinder(), _Tally(), 0
    for decided in decide(
        scored.scores, pfa=settings.pfa, integrate_s=settings.integrate, model=model, references=pools
    ):
        check_thresholds(decided, name, unlike)
        write(scores_table(name, scored.range_m, windows, decided))
        finder.add(decided)
        tally.add(decided)
        sea_windows += int(np.sum(decided.score <= model.threshold(OBVIOUS_PFA).value))
    if sea_windows >= LEAST_SEA_SHARE * scored.summary["windows"]:
        if reference and pools and any(_is_all_target(pool, model) for pool in pools.values()):
            raise RecordingError(
                f"{name}: nearly all of the reference {reference.name} looks like a target or land, and this recording "
                "doesn't. It would hide targets. Give a reference of open water, or none."
            )
    elif any(kind == CELLS for _, kind in tally.bases):
        notes.append(ALL_TARGET)
    if not extent.is_sonar and any(kind == MODEL for _, kind in tally.bases):
        resolution_mps = 1 / windows.length_s / hz_per_mps(scored.summary["carrier_hz"])
        notes += [COARSE] if resolution_mps > COARSEST_MPS else []
    events = find_events(finder)
    if "carrier_hz" in scored.summary["assumed"]:
        doubted = with_carrier_doubt(events, scored.observe, windows.prf)
        notes += [NEEDS_CARRIER] if _convincing(doubted) < _convincing(events) else []
        events = doubted
    summary = scored.summary | {
        "detections": tally.detections,
        "events": len(events),
        "least_expected_false": events[0].expected_false if events else None,
        "clutter_runs": float(finder.expected_runs),
        "integrate_s": windows.span_s(min(windows.within(settings.integrate), len(extent.span))),
        "integrate_asked_s": settings.integrate,
        "pfa": settings.pfa,
        "thresholds": list(tally.rows()),
        "notes": list(dict.fromkeys(notes)),
    }
    observations = scored.observe(events, settings.excerpts)
    return Conclusion(summary, *events_and_excerpts(summary, scored.range_m, windows, events, observations))


def _is_all_target(clutter: Pool, model: Pool) -> bool:
    return int(np.sum(clutter.series <= model.threshold(OBVIOUS_PFA).value)) < LEAST_SEA_SHARE * clutter.size


def _convincing(events: Sequence[Event]) -> int:
    return sum(event.expected_false < CONVINCING for event in events)


@dataclass
class _Basis:
    """What the thresholds of one channel from one source rest on."""

    by_pool_size: Counter[int] = field(default_factory=Counter)  # of windows
    extrapolated: int = 0
    lowest: float = np.inf
    highest: float = -np.inf


class _Tally:
    def __init__(self) -> None:
        self.detections, self.bases = 0, defaultdict[tuple[Channel, int], _Basis](_Basis)

    def add(self, decided: Decisions) -> None:
        self.detections += int(decided.detected.sum())
        for kind in range(len(SOURCES)):
            if (used := np.isfinite(decided.score) & (decided.source == kind)).any():
                basis, levels = self.bases[decided.area.channel, kind], decided.threshold[used]
                sizes, counts = np.unique(decided.pool_windows[used], return_counts=True)
                basis.by_pool_size.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
                basis.extrapolated += int(decided.extrapolated[used].sum())
                basis.lowest, basis.highest = min(basis.lowest, levels.min()), max(basis.highest, levels.max())

    def rows(self) -> Iterator[Row]:
        for (channel, kind), basis in self.bases.items():
            sizes, counts = list(basis.by_pool_size), list(basis.by_pool_size.values())
            yield {
                "pol": channel_name(channel),
                "source": SOURCES[kind],
                "windows": sum(counts),
                "extrapolated_windows": basis.extrapolated,
                "pool_windows": int(np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")),
                "lowest": float(basis.lowest),
                "highest": float(basis.highest),
            }
