"""The deployment that speaks HTTP. It parses no samples, so that a large or bad request holds up no other."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse, Response
from fastapi_offline import FastAPIOffline
from ray.serve.handle import DeploymentHandle
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from clutterlib import __version__
from clutterlib.service import inference_routes, meters, plain_routes, scan_routes
from clutterlib.service.backend import Backend
from clutterlib.service.config import Config
from clutterlib.service.guard import Guard, refusal
from clutterlib.service.messages import Problem, RefusedError
from clutterlib.service.wording import CALLER_HEADER, caller_of

STATIC = Path(__file__).parent / "static"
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


class Gateway:
    def __init__(self, config: Config, detectors: DeploymentHandle, scans: DeploymentHandle | None) -> None:
        self.config, self.backend = config, Backend(config, detectors, scans)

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
        app.add_middleware(Guard, config=self.config)
        for kind in (RefusedError, RequestValidationError, HTTPException):
            app.add_exception_handler(kind, _as_problem)
        app.include_router(plain_routes.router)
        app.include_router(scan_routes.router, include_in_schema=bool(self.config.archive))
        app.include_router(inference_routes.router)

        @app.get("/", include_in_schema=False)
        async def page() -> FileResponse:
            return FileResponse(STATIC / "index.html")

        @app.get("/metrics", include_in_schema=False)
        async def metrics() -> PlainTextResponse:
            return PlainTextResponse(await meters.gathered())

        app.mount("/static", StaticFiles(directory=STATIC))
        return app


async def _as_problem(request: Request, error: Exception) -> Response:
    """Every 4xx has the body {"error": cause}."""
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        caller = await caller_of(request.headers.get(CALLER_HEADER))
        error = RefusedError(422, caller.complaint(fault["loc"], fault["msg"]))
    if isinstance(error, HTTPException):
        # FastAPI wraps whatever is raised while it reads a body.
        cause = error.__cause__
        response = refusal(cause if isinstance(cause, RefusedError) else RefusedError(error.status_code, error.detail))
        response.headers.update(error.headers or {})
        return response
    assert isinstance(error, RefusedError)
    return refusal(error)
