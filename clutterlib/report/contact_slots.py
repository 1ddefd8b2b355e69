"""The place in a page that holds its contacts. Pages are made before contacts are linked, so it is filled later."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from clutterlib.report.contact_views import digest_of
from clutterlib.report.verdicts import NOT_LINKED
from clutterlib.storage.schemas import Row

STATIC = Path(__file__).parent / "static"
HEAD_BYTES = 2**16  # of a page, within which its slot starts
# Each imports only those before it. The service serves them as they are.
_MODULES = (
    "elements",
    "axes",
    "footprints",
    "marks_file",
    "mark_store",
    "mark_delays",
    "marks",
    "mark_controls",
    "range_time",
    "echogram",
    "plan",
    "plan_position",
    "evidence",
    "contact_table",
    "contacts",
    "report",
)
_START = re.compile(rb"<!--contacts (\w+)-->")
_END = b"<!--end of contacts-->"
_POLICY = re.compile(rb"script-src '[^']*'")
_SLOT = Markup("""<!--contacts {stamp}-->
<p class="verdict{found}">{verdict}</p>
<style>{style}</style>
<noscript><p class="note">Listing contacts needs JavaScript. They are also in contacts.parquet.</p></noscript>
<script type="application/json" id="contacts-view">{view}</script>
<script type="module">{script}</script>
<!--end of contacts-->""")
_NOT_LINKED = "unlinked"
EMPTY_SLOT = Markup('<!--contacts {}--><p class="note">{}</p><!--end of contacts-->').format(_NOT_LINKED, NOT_LINKED)


@cache
def _script() -> str:
    """The modules as one, since a page that is opened as a file may import nothing."""
    joined = "".join((STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _MODULES)
    return re.sub(r"(?m)^import .*\n", "", joined)


@cache
def _style() -> str:
    return (STATIC / "contacts.css").read_text(encoding="utf-8")


@cache
def _code_digest() -> str:
    return digest_of(_SLOT, _script(), _style())


def stamp_for(digest: str) -> str:
    """What a slot is stamped with once this release has filled it with the selection that has this digest."""
    return digest_of(digest, _code_digest())


def stamp_of(page: bytes) -> str | None:
    """None for a page from before there were contacts, which has no slot."""
    return found[1].decode() if (found := _START.search(page, 0, HEAD_BYTES)) else None


def slot_of(page: bytes) -> bytes:
    return page[page.index(b"<!--contacts ") : page.index(_END) + len(_END)]


def slot_with(view: Row, stamp: str) -> bytes:
    return _SLOT.format(
        stamp=stamp,
        found=" found" * bool(view["found"]),
        verdict=view["verdict"],
        style=Markup(_style()),
        view=htmlsafe_json_dumps(view, separators=(",", ":"), allow_nan=False),
        script=Markup(_script()),
    ).encode()


def filled(page: bytes, slot: bytes) -> bytes:
    """The page with another slot. Its policy lets that slot's script run, and no other."""
    allowed = b"script-src 'sha256-%b'" % base64.b64encode(hashlib.sha256(_script().encode()).digest())
    return _POLICY.sub(allowed, page, count=1).replace(slot_of(page), slot, 1)
