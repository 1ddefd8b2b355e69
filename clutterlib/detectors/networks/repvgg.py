"""RepVGG (Ding et al., CVPR 2021): three branches a block to train, one convolution to run."""

import copy
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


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
    """ReLU of the sum of a 3×3, a 1×1 and, where shapes allow, an identity branch, each normalised."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.wide_norm = nn.BatchNorm2d(outputs)
        self.point = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.point_norm = nn.BatchNorm2d(outputs)
        self.identity_norm = nn.BatchNorm2d(outputs) if inputs == outputs and stride == 1 else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # Thinned here, not by a stride: oneDNN's gradient of a strided 1×1 kernel on few channels corrupts memory.
        thinned = x[:, :, :: self.wide.stride[0], :: self.wide.stride[1]]
        total = self.wide_norm(self.wide(x)) + self.point_norm(self.point(thinned))
        if self.identity_norm is not None:
            total = total + self.identity_norm(x)
        return total.relu_()

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """One 3×3 convolution and a ReLU that equal this block in evaluation mode."""
        branches = [(self.wide.weight, self.wide_norm), (_as_3x3(self.point.weight), self.point_norm)]
        if self.identity_norm is not None:
            identity = torch.eye(self.wide.in_channels).to(self.wide.weight)[:, :, None, None]
            branches.append((_as_3x3(identity), self.identity_norm))
        kernels, biases = zip(*(_absorb(kernel, norm) for kernel, norm in branches), strict=True)
        conv = copy.deepcopy(self.wide)
        conv.weight = nn.Parameter(torch.stack(kernels).sum(0))
        conv.bias = nn.Parameter(torch.stack(biases).sum(0))
        return nn.Sequential(conv, nn.ReLU(inplace=True))


def _as_3x3(kernel: torch.Tensor) -> torch.Tensor:
    return nn.functional.pad(kernel, (1, 1, 1, 1))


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
        """A copy for inference, with every block folded. Folding it again changes nothing."""
        network = copy.deepcopy(self).eval()
        network.blocks = nn.Sequential(
            *(block.folded() if isinstance(block, RepVggBlock) else block for block in network.blocks)
        )
        return network
