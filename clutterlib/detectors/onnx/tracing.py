"""Recording a function of complex tensors, and replaying it on real ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from clutterlib.detectors.onnx.complex_parts import Complex
from clutterlib.detectors.onnx.real_operators import Interleaved, apply


class RealTrace:
    """A function of complex64 (*shape) as one of float32 (*shape, 2), with no complex tensor inside it.

    `example` is such an input. Nothing in the trace is done in place, so a write through a view is not lost.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        with torch.no_grad():
            # The first pass breaks up operators such as `square_`, which `functionalize` doesn't take.
            in_place = make_fx(lambda parts: function(torch.view_as_complex(parts)))(example.clone())
            self._traced = make_fx(torch.func.functionalize(lambda parts: in_place(parts.clone())))(example)
            self._traced.graph.eliminate_dead_code()
            self._constants = _constants_of(self._traced)

    def __call__(self, parts: Tensor) -> Tensor:
        result = _RealInterpreter(self._traced).run(parts, initial_env=dict(self._constants))
        return result.joined() if isinstance(result, Interleaved) else result


class _RealInterpreter(fx.Interpreter):
    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return apply(target, *args, **kwargs)


def _constants_of(traced: fx.GraphModule) -> dict[fx.Node, Any]:
    """The value of each node that doesn't depend on the input. Such a node may then use any operator."""
    interpreter = fx.Interpreter(traced)
    for node in traced.graph.nodes:
        if node.op in ("get_attr", "call_function") and interpreter.env.keys() >= set(node.all_input_nodes):
            interpreter.env[node] = interpreter.run_node(node)
    return {node: fx.node.map_aggregate(value, _as_constant) for node, value in interpreter.env.items()}


def _as_constant(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    return Complex(value.real.clone(), value.imag.clone()) if value.is_complex() else value.contiguous()
