"""A bidirectional LSTM, after Wan et al. (IEEE TGRS, 2022). Its layer sizes are assumed."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from clutterlib.features.options import option


@dataclass(frozen=True)
class BiLstmSize:
    features: ClassVar[str] = "sequences"

    hidden: int = option(32, ge=1, le=2048)
    layers: int = option(1, ge=1, le=8)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return BiLstm(self, inputs=torch.Size(shape[:-1]).numel())


class BiLstm(nn.Module):
    """Steps along the last axis, so it also reads a picture, column by column."""

    def __init__(self, size: BiLstmSize, inputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, size.hidden, size.layers, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * size.hidden, 2)

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(sequences.flatten(1, -2).mT)
        # A target's line lies mid-spectrum, hundreds of steps from the last state of either direction.
        return self.head(states.amax(dim=1))
