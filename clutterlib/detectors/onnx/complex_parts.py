"""Complex arithmetic and the discrete Fourier transform (DFT), on real tensors alone.

The DFT is made of matrix products, which every ONNX runtime has. ONNX's own `DFT` operator is missing from many.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
import torch
from torch import Tensor, nn

LONGEST_PRODUCT = 64  # a longer DFT is split into shorter ones
LONGEST_PRIME_PRODUCT = 512  # the matrices of a longer one would swell the file


@dataclass(frozen=True)
class Complex:
    """A complex tensor as two real ones of its shape."""

    real: Tensor
    imag: Tensor

    @classmethod
    def of(cls, values: "Complex | Tensor | np.ndarray | complex") -> "Complex":
        """A real tensor keeps its type. Arrays and numbers become float32."""
        if isinstance(values, Complex):
            return values
        if isinstance(values, Tensor):
            return cls(values, torch.zeros_like(values))
        return cls(*(torch.from_numpy(np.array(part(values), np.float32)) for part in (np.real, np.imag)))

    @property
    def shape(self) -> torch.Size:
        return self.real.shape

    def map(self, function: Callable[[Tensor], Tensor]) -> "Complex":
        """Applies a function to each part."""
        return Complex(function(self.real), function(self.imag))

    def product(self, other: "Complex", times: Callable[[Tensor, Tensor], Tensor]) -> "Complex":
        """With `times` as the product of two real tensors, such as `torch.mul` or `torch.matmul`."""
        real = times(self.real, other.real) - times(self.imag, other.imag)
        return Complex(real, times(self.real, other.imag) + times(self.imag, other.real))

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def power(self) -> Tensor:
        return self.real * self.real + self.imag * self.imag

    def angle(self) -> Tensor:
        """As `torch.angle`, also on the axes, where a converter's counts often lie."""
        slope = (self.imag / self.real).atan().where(self.imag != 0, 0)
        half_turn = torch.where(_is_negative(self.imag), -math.pi, math.pi)
        return torch.where(_is_negative(self.real), slope + half_turn, slope)


def _is_negative(values: Tensor) -> Tensor:
    """Also true of −0."""
    return values + 1 / values < 0


def dft(values: Complex) -> Complex:
    """Along the last axis, unscaled: X[k] = Σ x[j] exp(−2πi jk / n)."""
    length = values.shape[-1]
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length > LONGEST_PRODUCT and rows > 1:
        return _in_two_passes(values, rows, length // rows)
    if length > LONGEST_PRIME_PRODUCT:
        return _as_convolution(values)
    return values.product(_rotations(length, length, length), torch.matmul)


def inverse_dft(values: Complex) -> Complex:
    """Along the last axis, unscaled. Swapping the parts reverses the sense of rotation."""
    swapped = dft(Complex(values.imag, values.real))
    return Complex(swapped.imag, swapped.real)


def _rotations(rows: int, columns: int, length: int) -> Complex:
    """exp(−2πi row × column / length)."""
    return Complex.of(np.exp(-2j * np.pi * np.outer(np.arange(rows), np.arange(columns)) / length))


def _in_two_passes(values: Complex, rows: int, columns: int) -> Complex:
    """Cooley and Tukey's DFT of a length that is rows × columns."""
    down = dft(values.map(lambda part: part.reshape(-1, rows, columns).mT))
    turned = down.product(_rotations(columns, rows, rows * columns), torch.mul)
    across = dft(turned.map(lambda part: part.mT))
    return across.map(lambda part: part.mT.reshape(values.shape))


def _as_convolution(values: Complex) -> Complex:
    """Bluestein's DFT of a prime length: a convolution with a chirp, at a length that has small factors."""
    length = values.shape[-1]
    padded = scipy.fft.next_fast_len(2 * length - 1)
    chirp = np.exp(-1j * np.pi * np.arange(length) ** 2 / length)
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    chirped = values.product(Complex.of(chirp), torch.mul)
    spectrum = dft(chirped.map(lambda part: nn.functional.pad(part, (0, padded - length))))
    convolved = inverse_dft(spectrum.product(Complex.of(scipy.fft.fft(kernel) / padded), torch.mul))
    return convolved.map(lambda part: part[..., :length]).product(Complex.of(chirp), torch.mul)
