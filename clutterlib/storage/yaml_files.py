"""YAML that users write: reading it, and saying what is wrong with it."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from clutterlib.errors import MissingFileError, UsageError, first_complaint, nearest
from clutterlib.storage.locations import Place

LARGEST_BYTES = 2**20


class Section(BaseModel):
    """A section of a YAML file. It refuses unknown keys, and `true` or `false` where a value is wanted."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_as_number(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, bool) and cls.model_fields[str(info.field_name)].annotation not in (bool, bool | None):
            raise ValueError(f"it takes a value, not {str(given).lower()}")
        return given


_INT, _FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
_NUMBERS = {
    _INT: re.compile(r"[-+]?(\d[\d_]*|0x[\da-fA-F]+)$", re.ASCII),
    _FLOAT: re.compile(r"[-+]?((\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?|\.(inf|Inf|INF|nan|NaN|NAN))$", re.ASCII),
}


class _DecimalResolver(yaml.resolver.Resolver):
    """Reads numbers as decimal. In YAML 1.1, which PyYAML follows, 045 is octal 37, 090 is text, and 12:30 is 750."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, _NUMBERS.get(tag, pattern)) for tag, pattern in resolvers]
        for first, resolvers in yaml.resolver.Resolver.yaml_implicit_resolvers.items()
    }


class _Dumper(yaml.SafeDumper, _DecimalResolver):
    """Quotes the text that `_Loader` would take for a number."""


class _Loader(yaml.SafeLoader, _DecimalResolver):
    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""), 16 if "x" in node.value else 10)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:  # YAML itself would keep the last without a word
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor(_INT, _Loader.construct_decimal)


def dump_yaml(fields: Mapping[str, Any]) -> str:
    """YAML that `parse_yaml` reads back unchanged."""
    return yaml.dump(fields, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100)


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
    """The first fault in words. For an unknown key, it names the nearest of `model`'s keys."""
    complaint = first_complaint(error)
    fault = error.errors()[0]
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
