"""Prints docs/reference/python.md, from the docstrings of all that `clutterlib.__all__` lists. Run `make reference`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import clutterlib

INTRODUCTION = """\
<!-- Made from the docstrings by `make reference`. Edit those, and not this page. -->
# Python reference

[From Python](../python.md) is the guide. All of these are attributes of `clutterlib`."""
TABLE_HEADINGS = {"Args": ("Argument", "Is"), "Attributes": ("Attribute", "Is")}
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n", re.MULTILINE)
WIDTH = 120


def page() -> str:
    contents = " · ".join(f"[`{name}`](#{name.lower()})" for name in clutterlib.__all__)
    entries = (block for name in clutterlib.__all__ for block in entry(name, getattr(clutterlib, name)))
    return "\n\n".join([INTRODUCTION, contents, *entries]) + "\n"


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}"
    # A class whose docstring has no `Args` is one that users are given, and don't make.
    if not inspect.isclass(thing) or "Args:" in thing.__doc__:
        yield signature(f"clutterlib.{name}", thing)
    yield from blocks(inspect.getdoc(thing))
    if inspect.isclass(thing):
        yield from members(name, thing)


def members(name: str, kind: type) -> Iterator[str]:
    """Its own public properties and methods that have a docstring."""
    public = {key: own for key, own in vars(kind).items() if not key.startswith("_") and own.__doc__}
    properties = {key: own for key, own in public.items() if isinstance(own, property | cached_property)}
    if properties:
        yield table(TABLE_HEADINGS["Attributes"], [(key, own.__doc__) for key, own in properties.items()])
    for key, own in public.items():
        if inspect.isfunction(own):
            yield f"### {name}.{key}"
            yield signature(f"{name.lower()}.{key}", own)
            yield from blocks(inspect.getdoc(own))


def signature(name: str, function: Callable[..., Any]) -> str:
    """Without the types, which an editor shows."""
    empty = inspect.Parameter.empty
    parameters = inspect.signature(function).parameters.values()
    plain = inspect.Signature([one.replace(annotation=empty) for one in parameters if one.name != "self"])
    return fenced(textwrap.fill(f"{name}{plain}", WIDTH, subsequent_indent="    ", break_on_hyphens=False))


def blocks(docstring: str | None) -> Iterator[str]:
    """The Markdown of a docstring in Google's style."""
    description, *sections = SECTION.split(docstring or "")
    yield description.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title in TABLE_HEADINGS:
            yield table(TABLE_HEADINGS[title], items(body))
        elif title == "Raises":
            yield "\n".join(f"- Raises `{error}`: {words}" for error, words in items(body))
        elif title.startswith("Example"):
            yield fenced(body, "pycon")
        else:
            yield f"**{title}** {body[0].lower()}{one_line(body[1:])}"


def items(body: str) -> list[tuple[str, str]]:
    return [(name, one_line(words)) for name, words in re.findall(r"^(\S[^:\n]*): (.*(?:\n .*)*)", body, re.MULTILINE)]


def table(headings: tuple[str, str], rows: list[tuple[str, Any]]) -> str:
    cells = [headings, ("---", "---"), *((f"`{name}`", one_line(words).replace("|", "\\|")) for name, words in rows)]
    return "\n".join(f"| {left} | {right} |" for left, right in cells)


def one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", text)


def fenced(code: str, language: str = "text") -> str:
    return f"```{language}\n{code}\n```"


if __name__ == "__main__":
    print(page(), end="")
