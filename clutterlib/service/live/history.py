"""A stream's latest updates, which anyone with the token may follow. A follower asks for them, so it delays nobody."""

from collections import deque
from datetime import datetime

from pydantic import BaseModel, Field

from clutterlib.sensors.site import RangeAxis

KEPT_CHARACTERS = 2**21  # or the last update, if that is longer
KEPT_UPDATES = 64  # about two minutes


class StreamInfo(BaseModel):
    id: str
    name: str
    opened: datetime
    model: str
    cells: int
    sweeps: bool = Field(default=False, description="Whether it is a rotating radar's, for which `prf` means nothing")
    prf: float
    pfa: float
    range: RangeAxis | None
    nmea: bool = Field(description="Whether its contacts go to the service's chart plotters")
    ended: str | None = Field(default=None, description="Why it has ended; null while it is open")


class Followed(BaseModel):
    stream: StreamInfo
    missed: int = Field(description="Updates after `after` that are no longer kept")
    next: int = Field(description="The `after` of the next request")
    updates: list[dict] = Field(description="As the stream's client got them, less the empty ones")


class History:
    def __init__(self, info: StreamInfo) -> None:
        self.info = info
        self._count = 0
        self._texts = deque[str](maxlen=KEPT_UPDATES)

    def add(self, text: str) -> None:
        self._count += 1
        self._texts.append(text)
        while len(self._texts) > 1 and sum(map(len, self._texts)) > KEPT_CHARACTERS:
            self._texts.popleft()

    def after(self, count: int) -> str:
        """The JSON of `Followed`, for a follower who has had `count` updates. The updates are not parsed again."""
        forgotten = self._count - len(self._texts)
        texts = list(self._texts)[max(count - forgotten, 0) :]
        without = Followed(stream=self.info, missed=max(forgotten - count, 0), next=self._count, updates=[])
        return without.model_dump_json().removesuffix("[]}") + f"[{','.join(texts)}]}}"
