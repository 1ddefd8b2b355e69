"""An LSTM as one ONNX operator for each layer.

The exporter would write the same, but only after tracing every step of the sequence: minutes, at a high pulse rate.
"""

import copy
from typing import TypeGuard

import torch
from torch import Tensor, nn

ONNX_GATES = (0, 3, 1, 2)  # input, output, forget and cell, by their places in torch


def with_whole_lstms(network: nn.Module) -> nn.Module:
    """The network, or if it has LSTMs a copy that only the exporter can run."""
    if not any(map(_is_plain_lstm, network.modules())):
        return network
    network = copy.deepcopy(network)
    for lstm in filter(_is_plain_lstm, network.modules()):
        lstm.forward = WholeLstm(lstm)  # type: ignore[assignment]
    return network


def _is_plain_lstm(module: nn.Module) -> TypeGuard[nn.LSTM]:
    return type(module) is nn.LSTM and module.bias and not module.proj_size


class WholeLstm:
    """Takes and gives what `nn.LSTM` does, for a batch of sequences."""

    def __init__(self, lstm: nn.LSTM) -> None:
        self.batch_first = lstm.batch_first
        self.hidden_size = lstm.hidden_size
        self.directions = 1 + lstm.bidirectional
        sides = [[_in_onnx_order(values) for values in side] for side in lstm.all_weights]
        sides = [[of_input, of_state, torch.cat(biases)] for of_input, of_state, *biases in sides]
        by_layer = (sides[first : first + self.directions] for first in range(0, len(sides), self.directions))
        self.layers = [[torch.stack(both) for both in zip(*layer, strict=True)] for layer in by_layer]

    def __call__(self, steps: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, ...]]:
        steps = steps.transpose(0, 1) if self.batch_first else steps
        state_shape = (self.directions, steps.shape[1], self.hidden_size)
        finals = []
        for layer, weights in enumerate(self.layers):
            states = [state.split(self.directions)[layer] for state in hx or ()]
            steps, *final = torch.onnx.ops.symbolic_multi_out(
                "LSTM",
                [steps, *weights, *([None, *states] if states else [])],
                {"hidden_size": self.hidden_size, "direction": "bidirectional" if self.directions == 2 else "forward"},
                dtypes=[steps.dtype] * 3,
                shapes=[(len(steps), *state_shape), state_shape, state_shape],
            )
            steps = steps.transpose(1, 2).flatten(2)
            finals.append(final)
        return steps.transpose(0, 1) if self.batch_first else steps, tuple(map(torch.cat, zip(*finals, strict=True)))


def _in_onnx_order(values: Tensor) -> Tensor:
    gates = values.detach().chunk(len(ONNX_GATES))
    return torch.cat([gates[place] for place in ONNX_GATES])
