"""The plots stage for a sensor that resolves echoes. Each channel is searched alone, as their levels are unlike."""

import math

import numpy as np

from clutterlib.scanning.plots.echoes import echoes_in
from clutterlib.scanning.plots.finding import PlotFinder
from clutterlib.scanning.plots.looks import Looks, excess_of
from clutterlib.scanning.plots.measuring import Columns
from clutterlib.scanning.plots.peaks import place_of
from clutterlib.scanning.thresholds.cfar import Decisions, ScoreBlock
from clutterlib.scanning.thresholds.gate_pool import GatePool
from clutterlib.storage.schemas import Summary
from clutterlib.tracking.echo_beam import ECHO_PLOT_SHARE
from clutterlib.tracking.pairs import pairs_within


class EchoFinder(PlotFinder):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._persistences = list[float]()

    def close(self) -> Summary:
        return super().close() | {"persistence": float(np.mean(self._persistences))}

    def _looks_of(self, decisions: Decisions, around: ScoreBlock | None) -> Looks:
        """A look is one ping, and one pool judges all of a block."""
        score = decisions.score
        excess = np.full_like(score, np.nan)
        if isinstance(pool := next(iter(decisions.pools.values()), None), GatePool):
            excess = excess_of(score, *pool.tail(ECHO_PLOT_SHARE, 1)).astype(np.float32)
            self._persistences.append(pool.persistence)
        assert decisions.peak_range_m is not None
        power_db = np.where(np.isfinite(score), decisions.power_db, np.nan)
        return Looks(score, excess, power_db, np.zeros(score.shape, bool), decisions.peak_range_m)

    def _plots_in(self, channels: list[Looks], middles: np.ndarray) -> list[Columns]:
        parts = [echoes_in(looks, self.summary["pulse_cells"], self.summary["sidelobe_db"]) for looks in channels]
        plots = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if len(parts) > 1:
            plots = _strongest_channel(plots, np.repeat(range(len(parts)), [len(part["cell"]) for part in parts]))
            plots["strength"] -= math.log(len(parts))  # the best of several is rarer than it looks
        if not (count := len(plots["cell"])):
            return []
        unmeasured = dict.fromkeys(("doppler_hz", "doppler_spread_hz"), np.full(count, np.nan))
        unmeasured |= {"may_be_sea": np.zeros(count, bool), "spectrum": np.full(count, None)}
        return [plots | unmeasured | {"pulse": middles[plots["look"]]}]


def _strongest_channel(plots: Columns, channel: np.ndarray) -> Columns:
    """Without the plots whose peak lies within a stronger one of another channel."""
    order = np.lexsort((plots["cell"], plots["look"]))
    plots, channel = {name: values[order] for name, values in plots.items()}, channel[order]
    place = place_of(plots["cell"], plots["look"])
    reach = plots["width_cells"] + 1
    one, other = pairs_within(place - reach, place + reach, place)
    rank = plots["strength"].argsort().argsort()
    is_kept = np.ones(len(place), bool)
    is_kept[other[(channel[one] != channel[other]) & (rank[one] > rank[other])]] = False
    return {name: values[is_kept] for name, values in plots.items()}
