"""The ONNX graph: a loop that takes any number of cells and pulses through a `Step`.

The loop keeps memory bounded. Unrolled over a whole recording, a scalogram's arrays would take a megabyte a window.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx.parser
import onnx_ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer

from clutterlib.detectors.interface import LONG_WINDOWS
from clutterlib.detectors.onnx.step import Step

OPSET, IR_VERSION = 18, 8  # the oldest that torch's exporter writes
INPUT, SCORE, LONG_SCORE = "iq", "score", "score_long"
MOST_FOLDED_VALUES = 2**10  # larger tables of indices and zeros are left for the runtime to compute as it loads

# In ONNX's text syntax. The cells' slots are numbered end to end, and each step takes the next few. Windows that would
# reach from one cell into the next are scored too, and left out at the end.
_LOOP = """
<ir_version: {ir_version}, opset_import: ["" : {opset}]>
detector (float[{iq_axes}] iq) => ({outputs})
<
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64 first = {{0}}, int64 second = {{1}},
    int64[1] length = {{{length}}}, int64[1] hop = {{{hop}}}, int64[1] heads = {{{heads}}},
    int64[1] scored = {{{scored}}}, int64[1] spare_slots = {{{spare_slots}}},
    int64 slots_read = {{{slots_read}}}, int64 slot_pulses = {{{slot_pulses}}},
    int64[3] end_to_end = {{{polarisations}, -1, 2}}, int64[2] by_head = {{-1, {heads}}}
>
{{
    cells = Shape <start = -3, end = -2> (iq)
    pulses = Shape <start = -2, end = -1> (iq)
    after_first = Sub(pulses, length)
    from_first = Add(after_first, hop)
    not_negative = Max(from_first, zero)
    windows = Div(not_negative, hop)
    any_window = Min(windows, one)
    spare = Mul(any_window, spare_slots)
    cell_slots = Add(windows, spare)
    all_slots = Mul(cells, cell_slots)
    beyond = Add(all_slots, scored)
    rounded_up = Sub(beyond, one)
    step_count = Div(rounded_up, scored)
    steps = Squeeze(step_count)

    samples = Reshape(iq, end_to_end)
    sample_count = Mul(cells, pulses)
    last_sample = Sub(sample_count, one)
    slot_offsets = Range(first, slots_read, second)
    pulse_offsets = Range(first, slot_pulses, second)
    always = Equal(first, first)
    by_step = Loop(steps, always) <body = one_step (int64 step, bool goes) => (
        bool goes_on, float[{scored}, {heads}] scores
    ) {{
        goes_on = Identity(goes)
        first_slot = Mul(step, scored)
        slot = Add(first_slot, slot_offsets)
        cell = Div(slot, cell_slots)
        slots_before = Mul(cell, cell_slots)
        window = Sub(slot, slots_before)
        cell_start = Mul(cell, pulses)
        window_start = Mul(window, hop)
        start = Add(cell_start, window_start)
        start_column = Unsqueeze(start, one)
        wanted = Add(start_column, pulse_offsets)
        within = Min(wanted, last_sample)
        slots = Gather <axis = 1> (samples, within)
    }}>

    by_slot = Reshape(by_step, by_head)
    in_cells = Slice(by_slot, zero, all_slots, zero)
    grid_shape = Concat <axis = 0> (cells, cell_slots, heads)
    grid = Reshape <allowzero = 1> (in_cells, grid_shape)
    window_head = Gather <axis = 2> (grid, first)
    score = Slice(window_head, zero, windows, one)
    {long_head}
}}
"""
_LONG_HEAD = f"""
    later_windows = Constant <value = int64[1] {{{LONG_WINDOWS - 1}}}> ()
    run_starts = Sub(windows, later_windows)
    runs = Max(run_starts, zero)
    long_head = Gather <axis = 2> (grid, second)
    score_long = Slice(long_head, zero, runs, one)
"""


def graph_of(step: Step) -> onnx.ModelProto:
    """The model whose input is `iq`, and whose outputs are `score` and, with a long head, `score_long`."""
    polarisations, slots_read, slot_pulses, _ = step.input_shape
    outputs = [f"float[cells, windows] {SCORE}"] + [f"float[cells, runs] {LONG_SCORE}"] * step.has_long_head
    text = _LOOP.format(
        ir_version=IR_VERSION,
        opset=OPSET,
        iq_axes=f"{polarisations}, " * (polarisations > 1) + "cells, pulses, 2",
        outputs=", ".join(outputs),
        heads=len(outputs),
        long_head=_LONG_HEAD * step.has_long_head,
        length=step.windows.length,
        hop=step.windows.hop,
        scored=step.scored,
        spare_slots=step.spare_slots,
        polarisations=polarisations,
        slots_read=slots_read,
        slot_pulses=slot_pulses,
    )
    model = onnx.parser.parse_model(text)
    body = next(node for node in model.graph.node if node.op_type == "Loop").attribute[0].g
    converted = _converted(step)
    body.node.extend(converted.node)
    body.initializer.extend(converted.initializer)
    return model


def _converted(step: Step) -> onnx.GraphProto:
    """The step's graph, from `slots` to `scores`. Its other names are apart from the loop's."""
    with _quiet():
        program = torch.onnx.export(
            step,
            (torch.zeros(step.input_shape),),
            input_names=["slots"],
            output_names=["scores"],
            opset_version=OPSET,
            verbose=False,
            optimize=False,  # it takes any constant under 1e-8 for zero, and would drop the floors under logarithms
        )
        assert program is not None
        model = program.model
        optimizer.inline(model)
        optimizer.fold_constants(model, onnx_shape_inference=True, output_size_limit=MOST_FOLDED_VALUES)
        onnx_ir.passes.Sequential(
            passes.RemoveUnusedNodesPass(),
            passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
            passes.DeduplicateHashedInitializersPass(),
            passes.NameFixPass(),
            passes.ClearMetadataAndDocStringPass(),  # which hold this machine's paths
        )(model)
    return onnx.compose.add_prefix_graph(
        onnx_ir.to_proto(model.graph), "step/", rename_inputs=False, rename_outputs=False, inplace=True
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs and warns about its own affairs, such as a missing torchvision."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
