"""How far the search for bad samples looks. Each result depends on these nearby pulses alone."""

STUCK_S = 0.064  # a value held this long may mean a dead receiver; shorter gaps are filled
# These three are multiples of that time.
ONE_PART_STUCK = 4  # for I or Q alone
ALWAYS_STUCK = 8  # however coarse the counts are
SURROUNDINGS = 2  # on each side of a held value
POWER_PULSES, VALUE_PULSES = 33, 9  # lengths of the running medians that an impulse must stand out from
CORRELATION_PULSES = 32  # on each side of a gap


def stuck_pulses(prf: float) -> int:
    return max(round(STUCK_S * prf), 32)


def reach(prf: float) -> int:
    """The distance, in pulses, within which one sample can change the repair of another."""
    return (ALWAYS_STUCK + SURROUNDINGS + 1) * stuck_pulses(prf) + CORRELATION_PULSES + POWER_PULSES
