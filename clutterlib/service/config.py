"""What an operator chooses: the `args` of a Serve config, or the options of `clutter serve`."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, StringConstraints

from clutterlib.errors import UsageError
from clutterlib.scanning.settings import SHIPPED_MODELS
from clutterlib.storage.locations import is_uri
from clutterlib.storage.yaml_files import Section

TOKEN_VARIABLE = "CLUTTERLIB_TOKEN"
SHORTEST_TOKEN = 16

ModelName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class Limits(Section):
    body_bytes: PositiveInt = 64 * 2**20
    unpacked_bytes: PositiveInt = 256 * 2**20
    json_values: PositiveInt = 4_000_000
    windows: PositiveInt = 200_000
    seconds: PositiveFloat = 120.0
    queue: PositiveInt = 32  # requests that each gateway has in hand
    queued_bytes: PositiveInt = 256 * 2**20
    queued_scans: PositiveInt = 16


class Config(Section):
    models: dict[ModelName, str] = Field(default_factory=dict)  # beside the shipped ones
    archive: str | None = None
    results: str = "scans"
    radar: str | None = None  # the site file, for uploads and archive scans
    pulse: str | None = None  # the waveform, if their pings are raw
    scan_workers: PositiveInt | None = None
    token_file: str | None = None
    limits: Limits = Limits()

    @property
    def bundles(self) -> dict[str, str]:
        return {name: name for name in SHIPPED_MODELS} | self.models

    def absolute(self) -> "Config":
        def place(given: str | None) -> str | None:
            return str(Path(given).absolute()) if given and not is_uri(given) else given

        paths = {key: place(getattr(self, key)) for key in ("archive", "results", "radar", "pulse", "token_file")}
        models = {name: given if given in SHIPPED_MODELS else place(given) for name, given in self.models.items()}
        return self.model_copy(update=paths | {"models": models})

    def token(self) -> str | None:
        """Read where it is needed, so that it is in no config that Ray stores."""
        if self.token_file:
            token = Path(self.token_file).read_text(encoding="utf-8-sig").strip()
        elif (token := os.environ.get(TOKEN_VARIABLE, "").strip()) == "":
            return None
        if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token:
            raise UsageError(
                f"{self.token_file or TOKEN_VARIABLE}: not a token. Give {SHORTEST_TOKEN} or more ASCII characters "
                "without spaces, such as the output of `openssl rand -hex 32`."
            )
        return token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
