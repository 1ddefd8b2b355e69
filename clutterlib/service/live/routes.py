"""The routes of live streams. A route's docstring is its description on the /docs page."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response, WebSocket
from starlette.requests import HTTPConnection

from clutterlib.service.live.history import Followed, StreamInfo
from clutterlib.service.live.streams import Streams
from clutterlib.service.live.tickets import new_ticket
from clutterlib.service.messages import DetectOptions, RefusedError
from clutterlib.service.routes import EXAMPLE_SEEDS, WithBackend, uploaded
from clutterlib.service.wording import WithCaller

STREAM_PATH = "/v1/stream"


async def _streams_of(connection: HTTPConnection) -> Streams:
    return connection.app.state.streams


WithStreams = Annotated[Streams, Depends(_streams_of)]
live_api = APIRouter(tags=["Live streams"])


@live_api.websocket(STREAM_PATH)
async def stream(socket: WebSocket, streams: WithStreams) -> None:
    await streams.serve(socket)


@live_api.get("/v1/streams")
async def list_streams(streams: WithStreams) -> list[StreamInfo]:
    """The open streams, and then the last few that ended. A radar opens one with a WebSocket to /v1/stream."""
    return [history.info for history in streams.histories]


@live_api.get("/v1/streams/{id}", response_model=Followed)
async def follow_stream(
    id: Annotated[str, Path(description="The `id` of a stream, from GET /v1/streams")],
    streams: WithStreams,
    after: Annotated[int, Query(ge=0, description="The `next` of the last answer")] = 0,
) -> Response:
    """A stream's latest updates."""
    for history in streams.histories:
        if history.info.id == id:
            return Response(history.after(after), media_type="application/json")
    raise RefusedError(404, f"{id[:64]}: no such stream. It may have ended some time ago.")


@live_api.post("/v1/ticket", include_in_schema=False)
async def ticket(request: Request) -> dict[str, str]:
    return {"ticket": new_ticket(request.app.state.token or "")}


@live_api.post("/v1/replay", include_in_schema=False)
async def replay_upload(
    options: Annotated[DetectOptions, Query()], request: Request, backend: WithBackend, caller: WithCaller
) -> Response:
    """A recording's samples, for the page to send as a stream. It is uploaded as for /v1/detect."""
    return await backend.score("replay", *await uploaded(options, request, backend, caller))


@live_api.post("/v1/example/replay", include_in_schema=False)
async def replay_example(backend: WithBackend, seed: Annotated[int, Query(ge=0, lt=EXAMPLE_SEEDS)] = 0) -> Response:
    return await backend.score("replay_example", seed)
