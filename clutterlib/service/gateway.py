"""The deployment that speaks HTTP, and its admission control: who may ask, how much, and how many at once.

It parses no samples, so that a large or bad request holds up no other.
"""

import asyncio
import base64
import hmac
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from fastapi_offline import FastAPIOffline
from ray.serve.handle import DeploymentHandle
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clutterlib import __version__
from clutterlib.report import contact_slots
from clutterlib.service import routes
from clutterlib.service.config import ServiceConfig, is_loopback
from clutterlib.service.live.routes import STREAM_PATH, live_api
from clutterlib.service.live.streams import Streams
from clutterlib.service.live.tickets import holds_ticket
from clutterlib.service.messages import Problem, RefusedError, cause_of
from clutterlib.service.prometheus import RequestMetrics, metrics_page
from clutterlib.service.wording import CALLER_HEADER, caller_of

STATIC = Path(__file__).parent / "static"
PROBES = ("/v2/health/live", "/v2/health/ready")
BODY_SHARE = 0.5  # of a request's time
SMALL_BODY_BYTES = 2**16  # for all but the requests that carry samples
# Pictures are inline SVG.
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
# Swagger's page starts itself with an inline script. A report's own policy names the one script that it may run.
_WITH_INLINE_SCRIPT = re.compile(r"/docs|/v1/scans/[^/]+/report/.*")
_PROBLEMS = {
    400: "The request or its file is wrong",
    401: "The token is missing or wrong",
    403: "Not from here, or not within the archive",
    404: "No such model, scan or path",
    408: "The body came too slowly",
    409: "The service can't use a file or folder of its own",
    413: "Past a limit on size",
    422: "A parameter is wrong",
    429: "Too busy; try again",
    503: "The service's machine failed, not the request; try again",
}
_PROBLEM_HEADERS = {
    # A browser can send no bearer token for a page, but it will ask for a password.
    401: [
        (b"www-authenticate", b"Bearer"),
        (b"www-authenticate", b'Basic realm="clutterlib: any name, and the token as the password"'),
    ],
    429: [(b"retry-after", b"1")],
}


class Gateway:
    """The deployment. Serve builds its FastAPI app on the replica, as one can't be pickled."""

    def __init__(self, config: ServiceConfig, detectors: DeploymentHandle, scans: DeploymentHandle | None) -> None:
        self.backend = routes.Backend(config, detectors, scans)
        self.streams = Streams(config)

    async def stop_streams(self) -> None:
        """Serve would wait for the streams to end, and then cut them off without a word."""
        await self.streams.stop()

    def __serve_build_asgi_app__(self) -> FastAPI:
        app: FastAPI = FastAPIOffline(
            title="clutterlib",
            version=__version__,
            description="Finds small targets in radar sea clutter, at a false-alarm rate you choose.",
            redoc_url=None,
            static_url="/docs-assets",
            swagger_ui_parameters={"validatorUrl": None},
            responses={status: {"model": Problem, "description": words} for status, words in _PROBLEMS.items()},
        )
        app.state.backend = self.backend
        app.state.streams = self.streams
        app.state.token = self.backend.config.token()
        app.add_middleware(AdmissionControl, config=self.backend.config)
        app.add_exception_handler(HTTPException, _problem)
        app.add_exception_handler(RequestValidationError, _on_invalid_parameter)
        app.include_router(routes.plain_api)
        app.include_router(routes.scans_api, include_in_schema=bool(self.backend.config.archive))
        app.include_router(live_api)
        app.include_router(routes.inference_api)

        @app.get("/", include_in_schema=False)
        async def page() -> FileResponse:
            return FileResponse(STATIC / "index.html")

        @app.get("/metrics", include_in_schema=False)
        async def metrics() -> PlainTextResponse:
            return PlainTextResponse(await metrics_page())

        app.mount("/static/contacts", StaticFiles(directory=contact_slots.STATIC))
        app.mount("/static", StaticFiles(directory=STATIC))
        return app


async def _on_invalid_parameter(request: Request, error: Any) -> Response:
    fault = error.errors()[0]
    caller = await caller_of(request.headers.get(CALLER_HEADER))
    return _problem(request, RefusedError(422, caller.complaint(fault["loc"], fault["msg"])))


def _problem(_: Request | None, error: Any) -> Response:
    """The response to any refused request. Its body is {"error": cause}."""
    response = JSONResponse({"error": cause_of(error)}, error.status_code, error.headers)
    response.raw_headers += _PROBLEM_HEADERS.get(error.status_code, [])
    return response


class AdmissionControl:
    """ASGI middleware that refuses, limits and counts requests."""

    def __init__(self, app: ASGIApp, config: ServiceConfig) -> None:
        self.app = app
        self.limits = config.limits
        self.token = config.token()
        self.queued = self.queued_bytes = 0
        self.metrics = RequestMetrics(lambda: self.queued)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await self._admit_stream(scope, receive, send)
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path = scope["path"]
        action = path.rpartition("/")[2]
        carries_samples = scope["method"] == "POST" and action in ("infer", "detect", "replay")
        began = time.perf_counter()
        status = 499  # which stands if the caller leaves

        async def send_with_policy(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                policy = _POLICY + "; script-src 'self' 'unsafe-inline'" * bool(_WITH_INLINE_SCRIPT.fullmatch(path))
                MutableHeaders(scope=message).update(
                    {"content-security-policy": policy, "x-content-type-options": "nosniff"}
                )
            await send(message)

        try:
            headers = Headers(scope=scope)
            if path not in PROBES:
                self._check_caller(scope, headers)
            await self._admit(scope, headers, receive, send_with_policy, carries_samples)
        except RefusedError as error:
            await _problem(None, error)(scope, receive, send_with_policy)
        except Exception:
            status = 500
            raise
        finally:
            if path not in (*PROBES, "/metrics"):
                self.metrics.count(action if carries_samples else "other", status, time.perf_counter() - began)

    async def _admit_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A wrong caller gets an HTTP refusal in place of the handshake. `Streams` keeps the limits."""
        try:
            self._check_caller(scope, Headers(scope=scope))
            if scope["path"] != STREAM_PATH:
                raise RefusedError(404, f"the only WebSocket is {STREAM_PATH}.")
        except RefusedError as error:
            self.metrics.count("stream", error.status_code, 0)
            return await _problem(None, error)(scope, receive, send)
        await self.app(scope, receive, send)

    def _check_caller(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "")
        # A link may lead to a page; nothing else may come from another site, or from another port of this one.
        follows_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
        if is_foreign or headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise RefusedError(403, "a page from another origin may not use this service.")
        if self.token:
            has_token = hmac.compare_digest(_token_in(headers), self.token.encode())
            if not (has_token or holds_ticket(scope.get("subprotocols", ()), self.token)):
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
        full = RefusedError(429, "the queue is full. Try again shortly.")
        seconds = BODY_SHARE * self.limits.seconds
        if (declared := int(headers.get("content-length", 0))) > limit:
            raise too_large
        if carries_samples and (self.queued >= self.limits.queue or not self._has_room(declared)):
            raise full
        received = 0
        deadline: float | None = asyncio.get_running_loop().time() + seconds

        async def receive_counted() -> Message:
            """Bytes count as they arrive, so that a caller who sends none reserves none."""
            nonlocal received, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise RefusedError(408, f"the body took more than the limit of {seconds:g} s to arrive.") from None
            size = len(message.get("body", b""))
            if received + size > limit:
                raise too_large
            if carries_samples and self.queued > 1 and not self._has_room(size):
                raise full
            received += size
            self.queued_bytes += size
            deadline = deadline if message.get("more_body") else None
            return message

        self.queued += carries_samples
        try:
            await self.app(scope, receive_counted, send)
        finally:
            self.queued -= carries_samples
            self.queued_bytes -= received

    def _has_room(self, size: int) -> bool:
        return not self.queued or self.queued_bytes + size <= self.limits.queued_bytes


def _token_in(headers: Headers) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode() if scheme.lower() == "bearer" else b""
