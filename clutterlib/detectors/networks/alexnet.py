"""AlexNet, in its one-tower form (Krizhevsky, arXiv 1404.5997)."""

from dataclasses import dataclass

from torch import nn

from clutterlib.features.options import option

# Outputs, kernel, stride, padding, and whether a pool follows.
_CONVOLUTIONS = (
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)
_GRID = 6


@dataclass(frozen=True)
class AlexNetSize:
    hidden: int = option(4096, ge=1, le=8192)
    dropout: float = option(0.5, ge=0, lt=1)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        network = nn.Sequential()
        channels = shape[0]
        for outputs, kernel, stride, padding, pooled in _CONVOLUTIONS:
            network.append(nn.Conv2d(channels, outputs, kernel, stride, padding)).append(nn.ReLU(inplace=True))
            if pooled:  # padded, unlike the original, or nothing would be left of 61 rows
                network.append(nn.MaxPool2d(3, 2, padding=1))
            channels = outputs
        network.append(nn.AdaptiveAvgPool2d(_GRID)).append(nn.Flatten())
        for inputs in (channels * _GRID**2, self.hidden):
            network.extend([nn.Dropout(self.dropout), nn.Linear(inputs, self.hidden), nn.ReLU(inplace=True)])
        return network.append(nn.Linear(self.hidden, 2))
