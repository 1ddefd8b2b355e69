"""Pools for a model of a user's own object, which was trained and calibrated on measured pings.

Fixed structure gives each range much the same score in every ping. The range that scores highest would pass any
threshold from the other ranges in most pings, and make a contact.
"""

import numpy as np

from clutterlib.scanning.thresholds.pool import Pool

COMMON_SHARE = 0.1  # clutter is harder than other clutter if it reaches a level this often,
RARER_SHARE = 0.05  # which the other reaches only this often


def if_harder(pool: Pool, usual: Pool) -> Pool:
    """`pool` if its clutter is clearly harder, and else `usual`. A few objects in it don't make it so."""
    is_harder = pool.supports(1) and pool.threshold(COMMON_SHARE).value > usual.threshold(RARER_SHARE).value
    return pool if is_harder else usual


class RangeByRangePool(Pool):
    """A reference's clutter, with all its `scores`, (cells, pings), for the ranges that are harder than the rest."""

    def __init__(self, clutter: np.ndarray, scores: np.ndarray) -> None:
        super().__init__(clutter, overlap=1)
        self._by_cell = {cell: Pool(own[None], overlap=1) for cell, own in enumerate(scores)}

    def for_cell(self, cell: int) -> Pool:
        return if_harder(self._by_cell[cell], self) if cell in self._by_cell and self.supports(1) else self
