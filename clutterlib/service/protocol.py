"""Requests and responses of the Open Inference Protocol, in JSON and with its binary tensor extension."""

import json
import math
import zlib
from dataclasses import dataclass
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
    """The tensor that one sensor's models take."""

    name: str
    shape: list[int]  # -1 for any length
    axes: str
    rate: str  # the parameter that must come with it
    rate_in_words: str


INPUTS = {
    "radar": InputSpec("iq", [-1, -1, 2], "pulses × cells × 2", "prf", "pulse rate"),
    "sonar": InputSpec("pings", [-1, -1], "pings × samples", "sample_rate", "sample rate"),
}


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
    shape: list[Length] = Field(min_length=2, max_length=3)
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
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[Output] = Field([], max_length=len(OUTPUTS))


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
    spec = input_spec(model.kind)
    return {
        "name": model.name,
        "versions": [version_of(model)],
        "platform": "clutterlib",
        "inputs": [{"name": spec.name, "datatype": "FP32", "shape": spec.shape}],
        "outputs": [{"name": name, "datatype": OUTPUTS[name], "shape": [-1, -1]} for name in OUTPUTS],
    }


def version_of(model: ModelInfo) -> str:
    return model.sha256[:12]


def check_version(model: ModelInfo, asked: str | None) -> None:
    if asked not in (None, version_of(model)):
        raise RefusedError(404, f"{model.name}: its only version is {version_of(model)}.")


def parse(body: Body, limits: Limits, kind: str) -> tuple[InferenceRequest, np.ndarray]:
    """The request, and its samples as float32, in the shape that a model of this kind takes."""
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
    (tensor,) = request.inputs
    binary = content[int(length) :]
    spec = input_spec(kind)
    if (name := tensor.name) != spec.name:
        sent = next((f"a {other}" for other in INPUTS if INPUTS[other].name == name), "an unknown")
        raise RefusedError(400, f"{name}: it is {sent} input, and the model is a {kind} model. Send {spec.name}.")
    if tensor.shape[2:] != spec.shape[2:]:
        raise RefusedError(400, f"{name}: its shape is {tensor.shape}. Give {spec.axes}.")
    if (tensor.parameters.binary_data_size or 0) != len(binary) or len(binary) % 4 or (tensor.data and binary):
        raise RefusedError(400, f"{name}: binary_data_size doesn't match the {len(binary):,} bytes after the header.")
    try:
        values = np.require(np.frombuffer(binary, "<f4"), requirements="A") if binary else _numbers(tensor.data or [])
    except (ValueError, TypeError, OverflowError) as error:
        raise RefusedError(400, f"{name}: its data are not numbers, flat or nested evenly.") from error
    if values.size != math.prod(tensor.shape) or (values.ndim > 1 and list(values.shape) != tensor.shape):
        raise RefusedError(400, f"{name}: its {values.size:,} values don't make the shape {tensor.shape}.")
    if not values.size:
        raise RefusedError(400, f"{name}: it holds no samples.")
    tensor.data = None
    return request, values.reshape(tensor.shape)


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


def respond(request: InferenceRequest, model: ModelInfo, arrays: dict[str, np.ndarray], source: str) -> Answer:
    """The reply with `arrays`, each (windows, cells). JSON has no NaN, so there an unscored window is null."""
    asked: dict[str, bool | None] = {output.name: output.parameters.binary_data for output in request.outputs}
    outputs = []
    tails = []
    for name, is_binary in (asked or dict.fromkeys(OUTPUTS)).items():
        array = arrays[name]
        output: dict[str, Any] = {"name": name, "datatype": OUTPUTS[name], "shape": list(array.shape)}
        outputs.append(output)
        if request.parameters.binary_data_output if is_binary is None else is_binary:
            tails.append(array.tobytes())
            output["parameters"] = {"binary_data_size": array.nbytes}
        else:
            output["data"] = [value if math.isfinite(value) else None for value in array.ravel().tolist()]
    whole = {
        "model_name": model.name,
        "model_version": version_of(model),
        **({"id": request.id} if request.id else {}),
        "parameters": {"threshold_source": source, "window_s": model.window_s, "hop_s": model.hop_s},
        "outputs": outputs,
    }
    header = json.dumps(whole, separators=(",", ":")).encode()
    if not tails:
        return Answer(header)
    return Answer(
        b"".join([header, *tails]), {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
    )
