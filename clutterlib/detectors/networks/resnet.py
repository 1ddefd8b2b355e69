"""ResNet (He et al., CVPR 2016), with a bottleneck's stride on its 3×3 convolution."""

from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class ResNetSize:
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
