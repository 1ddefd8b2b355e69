"""YAML that users write: reading it, and saying what is wrong with it."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from clutterlib.errors import MissingFileError, UsageError, first_complaint, nearest
from clutterlib.places import Place

LARGEST_BYTES = 2**20


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_as_number(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, bool) and cls.model_fields[str(info.field_name)].annotation not in (bool, bool | None):
            raise ValueError(f"it takes a value, not {str(given).lower()}")
        return given


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:  # YAML itself would keep the last without a word
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(subject: str, text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:  # a date that doesn't exist is a ValueError
        raise UsageError(f"{subject}: not valid YAML ({' '.join(str(error).split())}). Correct it.") from error


def read_keys(path: Place, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise MissingFileError(f"{path}: no such {kind} file. Check the path.")
    fields = parse_yaml(str(path), path.read_bytes()) if path.stat().st_size <= LARGEST_BYTES else None
    if not isinstance(fields, dict):
        raise UsageError(f"{path}: not a {kind} file, which is YAML keys in under 1 MB. The docs have examples.")
    return fields


def flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its value; a section comes after its own keys."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        yield f"{prefix}{key}", value


def complaint_about(model: type[BaseModel], error: ValidationError) -> str:
    """The first fault; for an unknown key, with the nearest of `model`'s."""
    complaint, fault = first_complaint(error), error.errors()[0]
    if not complaint.endswith("unknown key"):
        return f"{complaint}, not {reprlib.repr(fault['input'])}" if "Input should" in complaint else complaint
    *parents, last = (part for part in map(str, fault["loc"]) if not part.isdigit())
    keys = list(_keys_of(model))
    # Its own section comes first, so that it wins a tie.
    ends = {key[-1]: key for key in keys if key[:-1] == parents}
    ends |= {key[-1]: key for key in keys if key[-1] not in ends and (key[-1] == last or not parents)}
    return f"{complaint}; the nearest is {'.'.join(ends[nearest(last, ends)])}" if ends else complaint


def _keys_of(kind: Any) -> Iterator[list[str]]:
    """The paths to every field under a model, a dataclass, or a type that holds them."""
    for inner in get_args(kind):
        yield from _keys_of(inner)
    if hasattr(kind, "__pydantic_fields__"):
        fields = {name: field.annotation for name, field in kind.__pydantic_fields__.items()}
    else:
        fields = {name: field.type for name, field in getattr(kind, "__dataclass_fields__", {}).items()}
    for name, annotation in fields.items():
        yield [name]
        yield from ([name, *rest] for rest in _keys_of(annotation))
