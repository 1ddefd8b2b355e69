"""The peak detector for sonar records: the baseline that other sonar detectors are compared with."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from clutterlib.features.level import power_of, unit_power
from clutterlib.features.sonar import ENVELOPE_OVERSAMPLING, fine_envelope
from clutterlib.sensors.tile import Tile
from clutterlib.sensors.windows import Windows


@dataclass(frozen=True)
class PeakOverRms:
    """The logarithm of the envelope's peak over its RMS. It learns nothing."""

    kind: ClassVar[str] = "sonar"

    def measure(self, tile: Tile, windows: Windows) -> np.ndarray:
        records = unit_power(torch.tensor(windows.cut(tile.iq[0, tile.cells_to_score])))
        return power_of(fine_envelope(records, ENVELOPE_OVERSAMPLING)).amax(-1).log().numpy() / 2
