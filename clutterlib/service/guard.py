"""What every request passes first: who may ask, from where, how much, and how many at once."""

import asyncio
import base64
import hmac
import math
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clutterlib.service.config import Config, is_loopback
from clutterlib.service.messages import RefusedError
from clutterlib.service.meters import RequestMeters

PROBES = ("/v2/health/live", "/v2/health/ready")
BODY_SHARE = 0.5  # of a request's time
LONGEST_CAUSE = 1000
SMALL_BODY_BYTES = 2**16  # for all but the requests that carry samples
# Pictures are inline SVG, and Swagger's page starts itself with an inline script.
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


def refusal(error: RefusedError) -> Response:
    response = JSONResponse({"error": error.cause[:LONGEST_CAUSE].encode(errors="replace").decode()}, error.status)
    if error.status == 429:
        response.headers["retry-after"] = "1"
    if error.status == 401:  # a browser can send no bearer token for a page, but will ask for a password
        for scheme in ("Bearer", 'Basic realm="clutterlib: any name, and the token as the password"'):
            response.headers.append("www-authenticate", scheme)
    return response


class Guard:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self.app, self.limits, self.token, self.meters = (
            app,
            config.limits,
            config.token(),
            RequestMeters(lambda: self.queued),
        )
        self.queued = self.queued_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path, began, status = scope["path"], time.perf_counter(), 499  # which stands if the caller leaves
        route = (
            "" if scope["method"] != "POST" else next((r for r in ("infer", "detect") if path.endswith(f"/{r}")), "")
        )

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY + "; script-src 'self' 'unsafe-inline'" * (path == "/docs")
                headers["x-content-type-options"] = "nosniff"
            await send(message)

        try:
            headers = Headers(scope=scope)
            if path not in PROBES:
                self._check_caller(scope, headers)
            await self._admit(scope, headers, receive, send_marked, carries_samples=bool(route))
        except RefusedError as error:
            await refusal(error)(scope, receive, send_marked)
        except Exception:
            status = 500
            raise
        finally:
            if path not in (*PROBES, "/metrics"):
                self.meters.answered(route or "other", status, time.perf_counter() - began)

    def _check_caller(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "")
        # A link may lead to a page; nothing else may come from another site, or from another port of this one.
        follows_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
        if is_foreign or headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise RefusedError(403, "a page from another origin may not use this service.")
        if self.token:
            if not hmac.compare_digest(_token_in(headers), self.token.encode()):
                raise RefusedError(401, "the token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")
            return
        # The name matters too: a page can make its own name resolve to loopback.
        with suppress(ValueError):
            if is_loopback((scope.get("client") or [""])[0]) and is_loopback(urlsplit(f"//{host}").hostname or ""):
                return
        raise RefusedError(403, "this service has no token, so it answers only on loopback. Start it with one.")

    async def _admit(self, scope: Scope, headers: Headers, receive: Receive, send: Send, carries_samples: bool) -> None:
        limit = self.limits.body_bytes if carries_samples else SMALL_BODY_BYTES
        too_large = RefusedError(413, f"the body is larger than the limit of {limit:,} bytes. Send less at once.")
        full, seconds = RefusedError(429, "the queue is full. Try again shortly."), BODY_SHARE * self.limits.seconds
        if (declared := int(headers.get("content-length", 0))) > limit:
            raise too_large
        if carries_samples and (self.queued >= self.limits.queue or not self._has_room(declared)):
            raise full
        received, deadline = 0, asyncio.get_running_loop().time() + seconds

        async def receive_counted() -> Message:
            """Bytes count as they arrive, so that a caller who sends none reserves none."""
            nonlocal received, deadline
            try:
                async with asyncio.timeout_at(None if deadline == math.inf else deadline):
                    message = await receive()
            except TimeoutError:
                raise RefusedError(408, f"the body took more than the limit of {seconds:g} s to arrive.") from None
            size = len(message.get("body", b""))
            if received + size > limit:
                raise too_large
            if carries_samples and self.queued > 1 and not self._has_room(size):
                raise full
            received, self.queued_bytes = received + size, self.queued_bytes + size
            deadline = deadline if message.get("more_body") else math.inf
            return message

        self.queued += carries_samples
        try:
            await self.app(scope, receive_counted, send)
        finally:
            self.queued, self.queued_bytes = self.queued - carries_samples, self.queued_bytes - received

    def _has_room(self, size: int) -> bool:
        return not self.queued or self.queued_bytes + size <= self.limits.queued_bytes


def _token_in(headers: Headers) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode() if scheme.lower() == "bearer" else b""
