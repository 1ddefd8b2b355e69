"""Tickets, with which the page opens a WebSocket. A browser can set no header there, and a URL ends up in logs.

The page fetches a ticket as it fetches anything else, and offers it as a subprotocol. A ticket is a time of expiry,
signed with the token, so it opens only streams, lasts a moment, and tells nothing of the token.
"""

import hmac
import re
import time
from collections.abc import Iterable

SUBPROTOCOL = "clutterlib"  # offered beside a ticket, as the service must choose one and won't echo a ticket
VALID_S = 30
_TICKET = re.compile(r"ticket\.(?P<expiry>[0-9]{1,12})\.[0-9a-f]{64}")


def new_ticket(token: str) -> str:
    return _ticket(token, int(time.time()) + VALID_S)


def holds_ticket(subprotocols: Iterable[str], token: str) -> bool:
    for offered in subprotocols:
        if (found := _TICKET.fullmatch(offered)) and int(found["expiry"]) >= time.time():
            return hmac.compare_digest(offered, _ticket(token, int(found["expiry"])))
    return False


def _ticket(token: str, expiry: int) -> str:
    return f"ticket.{expiry}." + hmac.new(token.encode(), f"stream until {expiry}".encode(), "sha256").hexdigest()
