"""Requests and responses of the Open Inference Protocol, in JSON and with its binary tensor extension."""

import json
import math
import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, StrictInt, ValidationError, model_validator

from clutterlib.errors import first_complaint
from clutterlib.service.config import Limits
from clutterlib.service.messages import Answer, Content, ModelInfo, RefusedError, Text, Thresholding

HEADER_LENGTH = "inference-header-content-length"
OUTPUTS = {"score": "FP32", "threshold": "FP32", "detected": "BOOL", "score_integrated": "FP32"}
Length = Annotated[StrictInt, Field(ge=0, le=2**40)]


class InputSpec(NamedTuple):
    """The tensor that one kind of model takes."""

    name: str
    shape: list[int]  # -1 for any length
    axes: str
    rate: str  # the parameter that must come with it
    rate_in_words: str


INPUTS = {
    "radar": InputSpec("iq", [-1, -1, 2], "pulses × cells × 2", "prf", "pulse rate"),
    "sonar": InputSpec("pings", [-1, -1], "pings × samples, and × 2 if complex", "sample_rate", "sample rate"),
}
PULSE = "pulse"  # the optional second input of a sonar model
_SONAR_AXES = {"pings": 2, PULSE: 1}  # before that of I and Q, which only a complex one has


class Part(BaseModel):
    """Any part of a request. Clients write null for an optional key that they don't use."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class TensorParameters(Part):
    binary_data_size: Length | None = None  # of an input
    binary_data: bool | None = None  # of an output


class Input(Part):
    name: Text
    shape: list[Length] = Field(min_length=1, max_length=3)
    datatype: Literal["FP32"]
    data: list[Any] | None = None
    parameters: TensorParameters = TensorParameters()


class Output(Part):
    name: Literal["score", "threshold", "detected", "score_integrated"]
    parameters: TensorParameters = TensorParameters()


class Parameters(Thresholding, Part):
    binary_data_output: bool = False
    # Clients add these of their own accord: Triton's the first two, and MLServer's the others.
    priority: int | None = None
    timeout: int | None = None
    content_type: str | None = None
    headers: dict[str, Any] | None = None


class InferenceRequest(Part):
    id: Text | None = None
    parameters: Parameters = Field(default_factory=lambda: Parameters.model_validate({}))
    inputs: list[Input] = Field(min_length=1, max_length=2)
    outputs: list[Output] = Field([], max_length=len(OUTPUTS))

    @property
    def is_binary(self) -> dict[str, bool]:
        """For each output that the reply is to hold."""
        asked: dict[str, bool | None] = {output.name: output.parameters.binary_data for output in self.outputs}
        usual = self.parameters.binary_data_output
        return {name: usual if own is None else own for name, own in (asked or dict.fromkeys(OUTPUTS)).items()}


@dataclass(frozen=True)
class Body:
    """A request as it came, which a replica parses."""

    content: Content
    header_length: str | None
    encoding: str


def input_spec(kind: str) -> InputSpec:
    if kind not in INPUTS:
        raise RefusedError(400, f"a {kind} model takes no tensor. Send its recording to /v1/detect.")
    return INPUTS[kind]


def metadata(model: ModelInfo) -> dict[str, Any]:
    """A model of sweeps takes files alone, so it has no inputs or outputs."""
    spec = INPUTS.get(model.kind)
    return {
        "name": model.name,
        "versions": [version_of(model)],
        "platform": "clutterlib",
        "inputs": [{"name": spec.name, "datatype": "FP32", "shape": spec.shape}] if spec else [],
        "outputs": [{"name": name, "datatype": OUTPUTS[name], "shape": [-1, -1]} for name in OUTPUTS if spec],
    }


def version_of(model: ModelInfo) -> str:
    return model.sha256[:12]


def check_version(model: ModelInfo, asked: str | None) -> None:
    if asked not in (None, version_of(model)):
        raise RefusedError(404, f"{model.name}: its only version is {version_of(model)}.")


def parse(body: Body, limits: Limits, kind: str) -> tuple[InferenceRequest, dict[str, np.ndarray]]:
    """The request, and its inputs by name, as `from_array` takes them for a model of this kind."""
    content = _decoded(body, limits.body_bytes)
    length = body.header_length or str(len(content))
    if not (length.isascii() and length.isdigit() and len(length) < 12 and int(length) <= len(content)):
        raise RefusedError(400, f"{HEADER_LENGTH}: not a length within the body.")
    header = bytes(content[: int(length)])
    # Each value becomes a Python object, and a list, a string or a key costs several times a number.
    if (
        header.count(b",") + 3 * header.count(b"[") + 10 * header.count(b'"') + 10 * header.count(b"{")
        > limits.json_values
    ):
        raise RefusedError(
            413, f"the JSON holds more than the limit of {limits.json_values:,} values. Send binary tensors."
        )
    try:
        request = InferenceRequest.model_validate_json(header)
    except ValidationError as error:
        raise RefusedError(400, f"{first_complaint(error)}.") from error
    _check_inputs(request.inputs, kind)
    binary = content[int(length) :]
    sizes = [tensor.parameters.binary_data_size or 0 for tensor in request.inputs]
    if sum(sizes) != len(binary):
        raise RefusedError(400, f"binary_data_size doesn't match the {len(binary):,} bytes after the header.")
    parts = (binary[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0)))
    return request, {tensor.name: _values(tensor, part) for tensor, part in zip(request.inputs, parts, strict=True)}


def _check_inputs(inputs: list[Input], kind: str) -> None:
    spec = input_spec(kind)
    for tensor in inputs:
        name = tensor.name
        sent = "sonar" if name == PULSE else next((other for other in INPUTS if INPUTS[other].name == name), None)
        if sent != kind:
            what = f"a {sent}" if sent else "an unknown"
            raise RefusedError(400, f"{name}: it is {what} input, and the model is a {kind} model. Send {spec.name}.")
        axes = _SONAR_AXES.get(name, 2)
        if tensor.shape[axes:] != [2] and not (kind == "sonar" and len(tensor.shape) == axes):
            wanted = "samples, and × 2 if complex" if name == PULSE else spec.axes
            raise RefusedError(400, f"{name}: its shape is {tensor.shape}. Give {wanted}.")
    if [tensor.name for tensor in inputs].count(spec.name) != 1:
        raise RefusedError(400, f"inputs: send {spec.name} once.")


def _values(tensor: Input, binary: memoryview) -> np.ndarray:
    """Float32; or complex64, for a sonar's input that has an axis of I and Q."""
    name = tensor.name
    if len(binary) % 4 or (tensor.data and binary):
        raise RefusedError(400, f"{name}: binary_data_size doesn't match its data.")
    try:
        values = np.require(np.frombuffer(binary, "<f4"), requirements="A") if binary else _numbers(tensor.data or [])
    except (ValueError, TypeError, OverflowError) as error:
        raise RefusedError(400, f"{name}: its data are not numbers, flat or nested evenly.") from error
    if values.size != math.prod(tensor.shape) or (values.ndim > 1 and list(values.shape) != tensor.shape):
        raise RefusedError(400, f"{name}: its {values.size:,} values don't make the shape {tensor.shape}.")
    if not values.size:
        raise RefusedError(400, f"{name}: it holds no samples.")
    tensor.data = None
    values = values.reshape(tensor.shape)
    is_complex = name in _SONAR_AXES and values.ndim > _SONAR_AXES[name]
    return values.view(np.complex64)[..., 0] if is_complex else values


def _numbers(data: list[Any]) -> np.ndarray:
    """JSON values as float32, where null is a lost sample. NumPy alone would widen them all to the longest string."""
    held = np.array(data, object)
    if not set(map(type, held.ravel())) <= {float, int, type(None)}:
        raise TypeError
    with np.errstate(over="ignore"):
        return held.astype(np.float32)


def _decoded(body: Body, largest_bytes: int) -> memoryview:
    sent = np.frombuffer(body.content, np.uint8).data
    if body.encoding == "identity":
        return sent
    if body.encoding not in ("gzip", "deflate"):
        raise RefusedError(415, "content-encoding: not supported. Send gzip, deflate or none.")
    try:
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(sent, largest_bytes + 1)
    except zlib.error as error:
        raise RefusedError(400, f"the body is not {body.encoding}.") from error
    if len(content) > largest_bytes:
        raise RefusedError(413, f"the body unpacks to more than the limit of {largest_bytes:,} bytes.")
    return memoryview(content)


def respond(
    request: InferenceRequest, model: ModelInfo, arrays: dict[str, np.ndarray], parameters: dict[str, Any]
) -> Answer:
    """The reply with `arrays`, each (windows, cells). JSON has no NaN, so there an unscored window is null."""
    outputs = []
    tails = []
    for name, is_binary in request.is_binary.items():
        array = arrays[name]
        output: dict[str, Any] = {"name": name, "datatype": OUTPUTS[name], "shape": list(array.shape)}
        outputs.append(output)
        if is_binary:
            tails.append(array.tobytes())
            output["parameters"] = {"binary_data_size": array.nbytes}
        else:
            output["data"] = [value if math.isfinite(value) else None for value in array.ravel().tolist()]
    whole = {
        "model_name": model.name,
        "model_version": version_of(model),
        **({"id": request.id} if request.id else {}),
        "parameters": parameters | {"window_s": model.window_s, "hop_s": model.hop_s},
        "outputs": outputs,
    }
    header = json.dumps(whole, separators=(",", ":")).encode()
    if not tails:
        return Answer(header)
    return Answer(
        b"".join([header, *tails]), {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
    )
