"""A bidirectional LSTM, after Wan et al. (IEEE TGRS, 2022). Its layer sizes are assumed."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn


@dataclass(frozen=True)
class BiLstmSize:
    features: ClassVar[str] = "sequences"

    hidden: int = 32
    layers: int = 1

    def __post_init__(self) -> None:
        if not (1 <= self.hidden <= 2048 and 1 <= self.layers <= 8):
            raise ValueError("need 1 <= hidden <= 2048 and 1 <= layers <= 8")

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
