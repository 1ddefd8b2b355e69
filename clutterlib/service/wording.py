"""Messages in the caller's terms. The library names command-line flags, and a caller over HTTP has none.

Every message of the library passes through `Wording` on its way out, so a new one needs no change here.
"""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Header

from clutterlib.service.messages import Options, Scan, Thresholding

# A flag is a word of its own, with any article before it and any placeholder after it: "a --sonar file", "--prf HZ".
_FLAG = re.compile(
    r"(?<![^\s(`])(?:(?P<article>an?|another|the) )?(?P<tick>`)?--(?P<flag>[a-z]+(?:-[a-z]+)*)"
    r"(?P<placeholder> (?:HZ|NAME|FILE|PATH|DIR|SECONDS|N|START:STOP|SITE\.yaml|file)\b)?(?(tick)`)(?=[.,;:)]*(?:\s|$))"
)
_QUOTED = r"(?<!\w)'[^']*'(?!\w)"  # a message quotes the text of a user's file in this way
_COMMAND = r"`clutter [^`]*`"  # a whole command needs its flags
_ADVICE = re.compile(r'(?P<tag><span class="advice"(?: data-recording="(?P<name>[^"]*)")?>)(?P<text>[^<]*)')

# What a caller has in place of each flag, by the flag's name with underscores. {} is where an article goes.
Terms = Mapping[str, str]
_API_FIELDS: Terms = {name: f"`{name}`" for name in Options.model_fields}
_API_FILES: Terms = {"radar": "{} `radar` file", "sonar": "{} `sonar` file", "pulse": "{} `pulse` file"}
_PAGE_FIELDS: Terms = {name: f"“{field.title}”" for name, field in Options.model_fields.items()}
_PAGE_FILES: Terms = {"radar": "{} site file", "sonar": "{} site file", "pulse": "{} pulse file"}
_PROTOCOL_FIELDS: Terms = {name: f"`parameters.{name}`" for name in Thresholding.model_fields}
_SERVICE_FILES: Terms = {
    "radar": "{} site file of the service",
    "sonar": "{} site file of the service",
    "pulse": "{} pulse file of the service",
    "out": "{} results folder for the service",
}


@dataclass(frozen=True)
class Wording:
    """Rewrites the command-line flags in a message as what one kind of caller has in their place."""

    terms: Terms
    names: tuple[str, ...] = ()  # of the user's files, which are never changed

    def about(self, *names: str | None) -> "Wording":
        """The same wording, for messages that may name these files."""
        return replace(self, names=(*self.names, *filter(None, names)))

    def __call__(self, message: str) -> str:
        names = [_as_written(name) for name in sorted(self.names, key=len, reverse=True)]
        return re.sub("|".join([*names, _QUOTED, _COMMAND, _FLAG.pattern]), self._reworded, message)

    def in_scan(self, scan: Scan) -> Scan:
        """A scan's record, with its error reworded."""
        reword = self.about(scan.options.path, scan.error_recording)
        return scan.model_copy(update={"error": scan.error and reword(scan.error)})

    def in_report(self, page: str) -> str:
        """A report's page, whose templates mark each message as `advice`."""

        def reworded(found: re.Match[str]) -> str:
            wording = self.about(html.unescape(found["name"] or ""))
            return found["tag"] + html.escape(wording(html.unescape(found["text"])))

        return _ADVICE.sub(reworded, page)

    def _reworded(self, found: re.Match[str]) -> str:
        if not (flag := found["flag"]):
            return found[0]
        term = self.terms.get(flag.replace("-", "_"), f"the {flag} option of `clutter scan`")
        article = found["article"] or ("a" if found["placeholder"] else "the")
        return term.format("a" if article == "an" else article)


def _as_written(name: str) -> str:
    """A pattern for a file's name. A name that is just a flag is the file only as the subject of a message."""
    return f"^{re.escape(name)}(?=:)" if _FLAG.fullmatch(name) else rf"(?<![\w-]){re.escape(name)}(?![\w-])"


FOR_TENSORS = Wording(_PROTOCOL_FIELDS)


@dataclass(frozen=True)
class Caller:
    """The service's own page, or any other client of the API."""

    is_page: bool

    @property
    def for_uploads(self) -> Wording:
        return Wording({**_PAGE_FIELDS, **_PAGE_FILES} if self.is_page else {**_API_FIELDS, **_API_FILES})

    @property
    def for_scans(self) -> Wording:
        return Wording({**(_PAGE_FIELDS if self.is_page else _API_FIELDS), **_SERVICE_FILES})

    def complaint(self, place: tuple[int | str, ...], fault: str) -> str:
        """The message for a parameter that is not valid, at a `place` such as ("query", "pfa")."""
        label = next((_PAGE_FIELDS[part] for part in map(str, place) if part in _PAGE_FIELDS), None)
        return f"{label if self.is_page and label else '.'.join(map(str, place))}: {fault}."


CALLER_HEADER = "clutterlib-caller"  # the page sends it, as "page"


async def caller_of(
    named: Annotated[str | None, Header(alias=CALLER_HEADER, include_in_schema=False)] = None,
) -> Caller:
    return Caller(is_page=named == "page")


WithCaller = Annotated[Caller, Depends(caller_of)]
