"""The published networks that RepVGG is compared with: AlexNet, ResNet and a bidirectional LSTM."""

from dataclasses import dataclass

import torch
from torch import nn

from clutterlib.features.options import option

# Outputs, kernel, stride, padding, and whether a pool follows.
_ALEXNET_CONVOLUTIONS = (
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)
_ALEXNET_GRID = 6


@dataclass(frozen=True)
class AlexNetSize:
    """AlexNet, in its one-tower form (Krizhevsky, arXiv 1404.5997)."""

    hidden: int = option(4096, ge=1, le=8192)
    dropout: float = option(0.5, ge=0, lt=1)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        network = nn.Sequential()
        channels = shape[0]
        for outputs, kernel, stride, padding, pooled in _ALEXNET_CONVOLUTIONS:
            network.append(nn.Conv2d(channels, outputs, kernel, stride, padding)).append(nn.ReLU(inplace=True))
            if pooled:  # padded, unlike the original, or nothing would be left of 61 rows
                network.append(nn.MaxPool2d(3, 2, padding=1))
            channels = outputs
        network.append(nn.AdaptiveAvgPool2d(_ALEXNET_GRID)).append(nn.Flatten())
        for inputs in (channels * _ALEXNET_GRID**2, self.hidden):
            network.extend([nn.Dropout(self.dropout), nn.Linear(inputs, self.hidden), nn.ReLU(inplace=True)])
        return network.append(nn.Linear(self.hidden, 2))


@dataclass(frozen=True)
class ResNetSize:
    """ResNet (He et al., CVPR 2016), with a bottleneck's stride on its 3×3 convolution."""

    depths: tuple[int, ...]  # blocks in each stage
    bottleneck: bool
    width: int = 64  # of the first stage; each later one doubles it

    def __post_init__(self) -> None:
        if not (1 <= len(self.depths) <= 5 and all(1 <= n <= 64 for n in self.depths) and 1 <= self.width <= 256):
            raise ValueError("need 1 to 5 stages of 1 to 64 blocks, and a width of 1 to 256")

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        channels = self.width
        layers = [_normalised(shape[0], channels, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, padding=1)]
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                block = Residual(channels, self.width * 2**stage, 2 if stage and not index else 1, self.bottleneck)
                layers.append(block)
                channels = block.outputs
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 2))


RESNET18 = ResNetSize((2, 2, 2, 2), bottleneck=False)
RESNET50 = ResNetSize((3, 4, 6, 3), bottleneck=True)


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            layers = [_normalised(inputs, width, 1), nn.ReLU(inplace=True), _normalised(width, width, 3, stride)]
        else:
            layers = [_normalised(inputs, width, 3, stride)]
        last = _normalised(width, self.outputs, 1 if bottleneck else 3)
        self.branch = nn.Sequential(*layers, nn.ReLU(inplace=True), last)
        keeps_shape = stride == 1 and inputs == self.outputs
        self.shortcut = nn.Identity() if keeps_shape else _normalised(inputs, self.outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


@dataclass(frozen=True)
class BiLstmSize:
    """A bidirectional LSTM, after Wan et al. (IEEE TGRS, 2022). Its layer sizes are assumed."""

    features = "sequences"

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
