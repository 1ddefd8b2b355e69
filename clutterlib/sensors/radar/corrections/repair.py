"""Finding pulses of interference, and filling in single bad samples. Samples are (I and Q, cells, pulses)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from clutterlib.sensors.radar.corrections.reach import CORRELATION_PULSES, POWER_PULSES, VALUE_PULSES, stuck_pulses
from clutterlib.sensors.radar.corrections.tensors import any_set, ones_where, power_of

IMPULSE_OVER_MEDIAN = 20.0  # noise alone reaches this once in 30,000 pulses
CERTAIN_IMPULSE_OVER_MEDIAN = 60.0
GROUP = POWER_PULSES // 2  # pulses that are screened together. The medians of all of them span just three groups


def find_impulses(echo: Tensor, missing: Tensor, count: Tensor, *, over_median: float = IMPULSE_OVER_MEDIAN) -> Tensor:
    """Pulses from another radar, (cells, pulses): loud, and unlike their neighbours.

    `echo` is free of DC, and zero where it is `missing`. `count`, (pulses,), is the converter's step: where most
    samples round to one value, the next is no impulse.
    """
    impulses = torch.zeros_like(missing)
    rows, pulses = _loud_samples(power_of(echo), missing, count, over_median)
    if len(rows):
        lags = torch.arange(VALUE_PULSES, device=echo.device) - VALUE_PULSES // 2
        nearby = echo[:, rows[:, None], (pulses[:, None] + lags).clamp(0, echo.shape[-1] - 1)]
        own = nearby[..., VALUE_PULSES // 2]
        impulses[rows, pulses] = power_of(own - nearby.median(-1).values) > power_of(own) / 2
    return impulses


def _loud_samples(power: Tensor, missing: Tensor, count: Tensor, over_median: float) -> tuple[Tensor, Tensor]:
    """The row and pulse of each sample whose power is over `over_median` × (the running median + `count`²).

    No median is computed. It lies below a limit just where more than half of its samples do, so those are counted.
    """
    length = power.shape[-1]
    # Both ends are mirrored, and the last group is filled up.
    beyond = torch.arange(-GROUP, GROUP + -length % GROUP, device=power.device)
    beyond[GROUP:] += length
    mirrored = torch.minimum(beyond % (2 * length), ~beyond % (2 * length))

    def extended(values: Tensor) -> Tensor:
        ends = values[:, mirrored]
        return torch.cat([ends[:, :GROUP], values, ends[:, GROUP:]], dim=1).flatten()

    def in_threes(values: Tensor) -> Tensor:
        return values.unfold(0, 3 * GROUP, GROUP)

    power = extended(power)
    chosen = _groups_that_may_be_loud(power, count.amin(), over_median)
    groups_in_row = len(power) // len(missing) // GROUP
    rows = chosen // groups_in_row
    pulses = chosen % groups_in_row * GROUP + torch.arange(GROUP, device=power.device)[:, None]  # (GROUP, chosen)
    around = in_threes(power).index_select(0, chosen).T.contiguous()
    limits = around[GROUP : 2 * GROUP] / over_median - count[pulses.clamp(max=length - 1)].square()
    if any_set(missing):  # they count as loud, so that the edge of a gap isn't taken for an impulse
        around.masked_fill_(in_threes(extended(missing)).index_select(0, chosen).T, math.inf)
    below = ones_where(torch.lt, around.unfold(0, GROUP, 1).transpose(1, 2), limits).sum(0)
    places, groups = ((below > POWER_PULSES // 2) & (pulses < length)).nonzero(as_tuple=True)
    return rows[groups], pulses[places, groups]


def _groups_that_may_be_loud(power: Tensor, least_count: Tensor, over_median: float) -> Tensor:
    """An exact screen: the loudest of a group is tested against all three groups. Gives the first of each three."""
    columns = power.view(-1, GROUP).T.contiguous()  # so that each operation runs along the long axis
    limits = columns.amax(0)[1:-1] / over_median - least_count.square()
    below = ones_where(torch.lt, columns.unfold(1, len(limits), 1), limits).sum((0, 1))
    return (below > POWER_PULSES // 2).nonzero()[:, 0]


def blank(echo: Tensor, mask: Tensor) -> None:
    """Sets the samples of `mask`, (cells, pulses), to zero, in place."""
    if any_set(mask):
        echo *= ~mask


def fill(echo: Tensor, missing: Tensor, prf: float) -> None:
    """Bridges the short gaps of `echo`, in place. It must be zero where it is `missing`, and long gaps stay so.

    The bridge is the best estimate for a first-order process with the local pulse-to-pulse
    correlation. Unlike a straight line it follows a fast Doppler, and it adds nothing to noise.
    """
    if not any_set(missing):
        return
    bounded = pad(missing, (1, 1))
    rows, edges = (bounded[:, 1:] ^ bounded[:, :-1]).nonzero(as_tuple=True)
    short = edges[1::2] - edges[::2] < stuck_pulses(prf)
    rows, starts, stops = rows[::2][short], edges[::2][short], edges[1::2][short]
    # The pulses before each gap and after it: (I and Q, 2 sides, gaps, pulses).
    stretches = pad(echo, (CORRELATION_PULSES, CORRELATION_PULSES)).unfold(-1, CORRELATION_PULSES, 1)
    sides = stretches[:, rows, torch.stack([starts, stops + CORRELATION_PULSES])].double()
    correlation = _lag_one_correlation(sides)

    lengths = stops - starts
    gap = torch.repeat_interleave(lengths)
    since = torch.arange(1, len(gap) + 1, device=echo.device) - (lengths.cumsum(0) - lengths)[gap]
    until = lengths[gap] + 1 - since
    size = correlation.abs().clamp(max=0.999)[gap]
    turn = correlation.angle()[gap]
    before = torch.complex(*sides[:, 0, :, -1])[gap]
    after = torch.complex(*sides[:, 1, :, 0])[gap]
    carried, carried_back = size**since, size**until
    forward = before * torch.polar(carried * (1 - carried_back**2), turn * since)
    backward = after * torch.polar(carried_back * (1 - carried**2), -turn * until)
    bridge = (forward + backward) / (1 - (carried * carried_back) ** 2)
    echo[:, rows[gap], starts[gap] + since - 1] = torch.view_as_real(bridge).T.to(echo.dtype)


def _lag_one_correlation(sides: Tensor) -> Tensor:
    """Complex (gaps,), from the pairs of consecutive pulses of which neither is missing."""
    (earlier_i, earlier_q), (later_i, later_q) = sides[..., :-1], sides[..., 1:]
    power = power_of(sides)
    is_live = power.sign()
    terms = [
        later_i * earlier_i + later_q * earlier_q,
        later_q * earlier_i - later_i * earlier_q,
        (power[..., :-1] * is_live[..., 1:] + power[..., 1:] * is_live[..., :-1]) / 2,
    ]
    real, imaginary, energy = (term.sum((0, -1)) for term in terms)
    return torch.complex(real, imaginary) / energy.clamp(min=torch.finfo(energy.dtype).tiny ** 0.5)
