"""Torch's operators, written with the real ones that ONNX has.

Each function takes the arguments of the operator that it stands for, with a `Complex` for each complex tensor.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from clutterlib.detectors.onnx.complex_parts import Complex, dft, inverse_dft

aten = torch.ops.aten
Value = Complex | Tensor | complex


class Interleaved(Complex):
    """The result of `view_as_real`. Its parts are joined only if need be, as most features soon part them again."""

    def joined(self) -> Tensor:
        return torch.stack([self.real, self.imag], dim=-1)


def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls an operator of a traced graph."""
    name = getattr(function, "overloadpacket", function)
    if args and isinstance(pairs := args[0], Interleaved):
        if function is aten.pow.Tensor_Scalar:
            return Interleaved(pairs.real ** args[1], pairs.imag ** args[1])
        if name is aten.select and args[1] in (-1, len(pairs.shape)):
            return (pairs.real, pairs.imag)[args[2]]
    args = map_aggregate(args, lambda value: value.joined() if isinstance(value, Interleaved) else value)
    if name in _OF_COMPLEX and (_has_complex(args) or name in _FROM_REAL):
        return _OF_COMPLEX[name](*args, **kwargs)
    if name is operator.getitem or not _has_complex(args):
        return _OF_REAL.get(name, function)(*args, **kwargs)
    if name in _LINEAR:
        return _by_parts(_OF_REAL.get(name, function), *args, **kwargs)
    raise NotImplementedError(f"{name} of complex values has no form in ONNX")


def _has_complex(args: Sequence[Any]) -> bool:
    return any(_has_complex(arg) if isinstance(arg, list) else isinstance(arg, Complex | complex) for arg in args)


def _by_parts(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Complex | list[Complex]:
    """A function that is linear with real coefficients acts on the real and the imaginary parts alike."""
    args = map_aggregate(args, _widened)
    real = function(*map_aggregate(args, lambda value: value.real if isinstance(value, Complex) else value), **kwargs)
    imag = function(*map_aggregate(args, lambda value: value.imag if isinstance(value, Complex) else value), **kwargs)
    return Complex(real, imag) if isinstance(real, Tensor) else list(map(Complex, real, imag))


def _widened(value: Any) -> Any:
    """Real values as complex ones. Indices and masks stay as they are."""
    return Complex.of(value) if isinstance(value, Tensor) and value.is_floating_point() else value


def _add(left: Value, right: Any, alpha: complex = 1) -> Complex:
    first = Complex.of(left)
    second = Complex.of(right if alpha == 1 else _multiply(Complex.of(right), alpha))
    return Complex(first.real + second.real, first.imag + second.imag)


def _multiply(left: Any, right: Any, times: Callable[[Any, Any], Tensor] = operator.mul) -> Complex:
    if not _has_complex([right]):
        return Complex.of(left).map(lambda part: times(part, right))
    if not _has_complex([left]):
        return Complex.of(right).map(lambda part: times(left, part))
    return Complex.of(left).product(Complex.of(right), times)


def _divide(left: Value, right: Any) -> Complex:
    if not _has_complex([right]):
        return Complex.of(left).map(lambda part: part / right)
    divisor = Complex.of(right)
    return _divide(_multiply(left, divisor.conjugate()), divisor.power())


def _polar(magnitude: Tensor, angle: Tensor) -> Complex:
    return Complex(magnitude * angle.cos(), magnitude * angle.sin())


def _pad(values: Complex, widths: list[int], value: complex = 0) -> Complex:
    pad = partial(torch.nn.functional.pad, pad=widths)
    return Complex(pad(values.real, value=value.real), pad(values.imag, value=value.imag))


def _view(values: Complex | Tensor, shape_or_type: list[int] | torch.dtype) -> Complex | Tensor:
    if not isinstance(shape_or_type, torch.dtype):
        reshape = partial(torch.reshape, shape=shape_or_type)
        return reshape(values) if isinstance(values, Tensor) else values.map(reshape)
    if isinstance(values, Tensor):
        if values.dtype != torch.float32 or shape_or_type not in (torch.float32, torch.complex64):
            raise NotImplementedError(f"a view of {values.dtype} as {shape_or_type} has no form in ONNX")
        return Complex(values[..., ::2], values[..., 1::2]) if shape_or_type.is_complex else values
    if shape_or_type == torch.float32:
        return Interleaved(values.real, values.imag).joined().flatten(-2)
    return values  # as 64-bit words, which can only be moved about


def _convert(values: Complex | Tensor, dtype: torch.dtype | None = None, **_placement: Any) -> Complex | Tensor:
    if dtype is None:
        return values
    if dtype.is_complex:
        return Complex.of(values).map(lambda part: part.to(dtype.to_real()))
    return values.real.to(dtype)


def _transform(values: Complex | Tensor, axes: list[int], normalisation: int, is_forward: bool) -> Complex:
    """`normalisation` is 0, 1 or 2, for a division by 1, the length's root or the length."""
    result = Complex.of(values)
    for axis in axes:
        swap = partial(torch.transpose, dim0=axis, dim1=-1)
        result = (dft if is_forward else inverse_dft)(result.map(swap)).map(swap)
    divisor = math.prod(result.shape[axis] for axis in axes) ** (normalisation / 2)
    return _divide(result, divisor) if normalisation else result


def _transform_real(values: Tensor, axes: list[int], normalisation: int, is_one_sided: bool) -> Complex:
    spectrum = _transform(values, axes, normalisation, is_forward=True)
    bins = values.shape[axes[-1]] // 2 + 1
    return spectrum.map(lambda part: part.narrow(axes[-1], 0, bins)) if is_one_sided else spectrum


def _with_slice(
    values: Tensor, new: Tensor, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1
) -> Tensor:
    """`slice_scatter` by joining blocks, which runs several times as fast as ONNX's scatter."""
    length = values.shape[axis]
    replaced = range(length)[start:stop:step]
    if step > 1:
        order = np.arange(length)
        order[replaced] = length + np.arange(len(replaced))
        return torch.cat([values, new], axis).index_select(axis, torch.from_numpy(order))
    before = [values.narrow(axis, 0, replaced.start)] if replaced.start else []
    after = [values.narrow(axis, replaced.stop, length - replaced.stop)] if replaced.stop < length else []
    return torch.cat([*before, new, *after], axis)


def _with_row(values: Tensor, new: Tensor, axis: int, index: int) -> Tensor:
    index %= values.shape[axis]
    return _with_slice(values, new.unsqueeze(axis), axis, index, index + 1)


def _frames(values: Tensor, axis: int, length: int, hop: int) -> Tensor:
    """`unfold`. Along the last axis it gathers whole blocks, as a runtime copies what it gathers piece by piece."""
    if (block := math.gcd(length, hop)) == 1 or axis not in (-1, values.ndim - 1):
        return values.unfold(axis, length, hop)
    blocks = values[..., : values.shape[-1] // block * block].unflatten(-1, (-1, block))
    return blocks.unfold(-2, length // block, hop // block).mT.flatten(-2)


def _overwritten(values: Tensor, new: Tensor | float, *_non_blocking: bool) -> Tensor:
    return torch.as_tensor(new).to(values.dtype).expand(values.shape)


def _mantissa_and_exponent(values: Tensor) -> tuple[Tensor, Tensor]:
    exponent = (values.abs().log2().floor() + 1).where(values != 0, 0)
    return values * (-exponent).exp2(), exponent.int()


def _running_sum(values: Tensor, axis: int, dtype: torch.dtype | None = None) -> Tensor:
    """Torch sums in float64 too. A difference of two such sums would otherwise lose its digits."""
    if values.is_floating_point():
        return values.double().cumsum(axis).to(dtype or values.dtype)
    return values.cumsum(axis, dtype=dtype)


def _adaptive_max_pool(values: Tensor, shape: list[int]) -> tuple[Tensor]:
    """Of the last two axes. It gives no indices."""
    for outputs in reversed(shape):
        inputs = values.shape[-1]
        starts = np.arange(outputs) * inputs // outputs
        stops = -(-np.arange(1, outputs + 1) * inputs // outputs)
        members = np.minimum(starts[:, None] + np.arange((stops - starts).max()), stops[:, None] - 1)
        values = values[..., torch.from_numpy(members)].amax(-1).mT
    return (values,)


_LINEAR = {
    getattr(aten, name)
    for name in (
        *("_unsafe_view", "alias", "cat", "clone", "copy", "cumsum", "detach", "diagonal", "expand"),
        *("flip", "gather", "index", "index_select", "mean", "neg", "new_empty", "new_zeros", "permute", "repeat"),
        *("roll", "select", "select_scatter", "slice", "slice_scatter", "split", "split_with_sizes", "squeeze"),
        *("stack", "sum", "t", "transpose", "unbind", "unfold", "unsqueeze", "where", "zeros_like"),
    )
}
_OF_COMPLEX: dict[Any, Callable[..., Any]] = {
    aten._conj: Complex.conjugate,
    aten._fft_c2c: _transform,
    aten._fft_r2c: _transform_real,
    aten._to_copy: _convert,
    aten.abs: lambda values: values.power().sqrt(),
    aten.add: _add,
    aten.addcmul: lambda total, left, right, value=1: _add(total, _multiply(left, right), value),
    aten.angle: Complex.angle,
    aten.bmm: partial(_multiply, times=torch.matmul),
    aten.complex: Complex,
    aten.constant_pad_nd: _pad,
    aten.div: _divide,
    aten.exp: lambda values: _polar(values.real.exp(), values.imag),
    aten.mm: partial(_multiply, times=torch.matmul),
    aten.mul: _multiply,
    aten.polar: _polar,
    aten.rsub: lambda left, right, alpha=1: _add(right, left, -alpha),
    aten.sub: lambda left, right, alpha=1: _add(left, right, -alpha),
    aten.view: _view,
    aten.view_as_complex: lambda pairs: Complex(pairs[..., :1].squeeze(-1), pairs[..., 1:].squeeze(-1)),
    aten.view_as_real: lambda values: Interleaved(values.real, values.imag),
}
# These can make complex values of real ones.
_FROM_REAL = {aten._fft_r2c, aten._to_copy, aten.complex, aten.polar, aten.view, aten.view_as_complex}
# The exporter lacks these, or gives them a slow or an inexact form.
_OF_REAL: dict[Any, Callable[..., Any]] = {
    aten._unsafe_view: torch.reshape,
    aten.adaptive_max_pool2d: _adaptive_max_pool,
    aten.copy: _overwritten,
    aten.cumsum: _running_sum,
    aten.fill: _overwritten,
    aten.frexp: _mantissa_and_exponent,
    aten.new_empty: aten.new_zeros,
    aten.select_scatter: _with_row,
    aten.slice_scatter: _with_slice,
    aten.unfold: _frames,
}
