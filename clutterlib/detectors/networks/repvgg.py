"""RepVGG (Ding et al., CVPR 2021): three branches a block to train, one convolution to run."""

import copy
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

Pair = int | tuple[int, int]  # for both axes of a picture, or for each
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class RepVggSize:
    """The options of a RepVGG, with one entry for each stage. A stage's stride is that of its first block."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    strides: tuple[int, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.widths) == len(self.depths) == len(self.strides):
            raise ValueError("widths, depths and strides need one entry for each stage")
        if min(*self.widths, *self.depths, *self.strides) < 1:
            raise ValueError("widths, depths and strides must be positive")
        if max(self.widths) > 4096 or sum(self.depths) > 128:
            raise ValueError("a network may be at most 4096 wide and 128 blocks deep")

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        return RepVgg(self, channels=shape[0])


_HALVING = (2, 2, 2, 2, 2)
_A_DEPTHS = (1, 2, 4, 14, 1)
_B_DEPTHS = (1, 4, 6, 16, 1)
SMALL = RepVggSize((16, 24, 48, 64, 128), (1, 1, 2, 2, 1), _HALVING)
A0 = RepVggSize((48, 48, 96, 192, 1280), _A_DEPTHS, _HALVING)
A1 = RepVggSize((64, 64, 128, 256, 1280), _A_DEPTHS, _HALVING)
A2 = RepVggSize((64, 96, 192, 384, 1408), _A_DEPTHS, _HALVING)
B0 = RepVggSize((64, 64, 128, 256, 1280), _B_DEPTHS, _HALVING)
B1 = RepVggSize((64, 128, 256, 512, 2048), _B_DEPTHS, _HALVING)
B2 = RepVggSize((64, 160, 320, 640, 2560), _B_DEPTHS, _HALVING)
B3 = RepVggSize((64, 192, 384, 768, 2560), _B_DEPTHS, _HALVING)


class RepVggBlock(nn.Module):
    """ReLU of the sum of a wide, a 1×1 and, where shapes allow, an identity branch, each normalised.

    The arguments are those of the wide branch's convolution. The other branches take the input under its middle tap.
    """

    def __init__(
        self, inputs: int, outputs: int, stride: Pair, kernel: Pair = 3, padding: Pair = 1, dilation: Pair = 1
    ) -> None:
        super().__init__()
        self.wide = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.wide_norm = nn.BatchNorm2d(outputs)
        self.point = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.point_norm = nn.BatchNorm2d(outputs)
        self.identity_norm = nn.BatchNorm2d(outputs) if inputs == outputs and self.wide.stride == (1, 1) else None
        self.middle_tap = [(size - 1) // 2 for size in self.wide.kernel_size]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        total = self.wide_norm(self.wide(x))
        # Thinned here, not by a stride: oneDNN's gradient of a strided 1×1 kernel on few channels corrupts memory.
        thinned = x[:, :, self._under_middle_tap(0, total), self._under_middle_tap(1, total)]
        total = total + self.point_norm(self.point(thinned))
        if self.identity_norm is not None:
            total = total + self.identity_norm(thinned)
        return total.relu_()

    def _under_middle_tap(self, axis: int, output: torch.Tensor) -> slice:
        first = self.middle_tap[axis] * self.wide.dilation[axis] - int(self.wide.padding[axis])
        stride = self.wide.stride[axis]
        return slice(first, first + stride * output.shape[2 + axis], stride)

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """One convolution and a ReLU that equal this block in evaluation mode."""
        branches = [(self.wide.weight, self.wide_norm), (self._widened(self.point.weight[:, :, 0, 0]), self.point_norm)]
        if self.identity_norm is not None:
            branches.append((self._widened(torch.eye(self.wide.in_channels)), self.identity_norm))
        kernels, biases = zip(*(_absorb(kernel, norm) for kernel, norm in branches), strict=True)
        conv = copy.deepcopy(self.wide)
        conv.weight = nn.Parameter(torch.stack(kernels).sum(0))
        conv.bias = nn.Parameter(torch.stack(biases).sum(0))
        return nn.Sequential(conv, nn.ReLU(inplace=True))

    def _widened(self, matrix: torch.Tensor) -> torch.Tensor:
        """A kernel like the wide branch's, with `matrix`, (outputs, inputs), as its middle tap."""
        kernel = torch.zeros_like(self.wide.weight)
        row, column = self.middle_tap
        kernel[:, :, row, column] = matrix
        return kernel


def with_folded_blocks(network: Network) -> Network:
    """A copy for inference, in which every block is folded. Folding it again changes nothing."""
    network = copy.deepcopy(network).eval()
    for parent in list(network.modules()):
        for name, block in parent.named_children():
            if isinstance(block, RepVggBlock):
                setattr(parent, name, block.folded())
    return network


def _absorb(kernel: torch.Tensor, norm: nn.BatchNorm2d) -> tuple[torch.Tensor, torch.Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None  # noqa: PT018
    return fuse_conv_bn_weights(kernel, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)


class RepVgg(nn.Module):
    """Maps pictures (batch, channels, rows, columns) to logits (batch, 2): clutter, then target."""

    def __init__(self, size: RepVggSize, channels: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for width, depth, stride in zip(size.widths, size.depths, size.strides, strict=True):
            for index in range(depth):
                self.blocks.append(RepVggBlock(channels, width, stride if index == 0 else 1))
                channels = width
        self.head = nn.Linear(channels, 2)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        # The logits stay in float32. In 16 bits scores would tie, and a threshold couldn't fall between them.
        pooled = self.blocks(pictures).mean(dim=(2, 3), dtype=torch.float32)
        return nn.functional.linear(pooled, self.head.weight.float(), self.head.bias.float())

    def folded(self) -> "RepVgg":
        return with_folded_blocks(self)
