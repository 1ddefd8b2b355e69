"""Opening a TCP port, for the service and for chart plotters."""

import socket

from clutterlib.errors import UsageError

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, remedy: str) -> socket.socket:
    """A listening socket. Port 0 takes a free one. `remedy` ends the message if that fails."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"{address(host, port)}: can't listen there ({cause}). {remedy}") from error


def address(host: str, port: int) -> str:
    """As a URL spells it."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
