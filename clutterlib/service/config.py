"""The operator's settings: the `args` of a Serve config, or the options of `clutter serve`."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, StringConstraints, ValidationError

from clutterlib.errors import UsageError
from clutterlib.listening import LOOPBACK
from clutterlib.scanning.settings import SHIPPED_MODELS
from clutterlib.storage.locations import is_uri, locate
from clutterlib.storage.yaml_files import Section, complaint_about

TOKEN_VARIABLE = "CLUTTERLIB_TOKEN"
SHORTEST_TOKEN = 16


def _absolute(given: str) -> str:
    return str(Path(given).absolute()) if given and not is_uri(given) else given


# Paths are made absolute, as the deployments run in other working folders.
Location = Annotated[str, AfterValidator(_absolute)]
BundleLocation = Annotated[str, AfterValidator(lambda given: given if given in SHIPPED_MODELS else _absolute(given))]
ModelName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class Limits(Section):
    """The bounds on requests. docs/serving.md says what each one covers."""

    body_bytes: PositiveInt = 64 * 2**20
    unpacked_bytes: PositiveInt = 256 * 2**20
    json_values: PositiveInt = 4_000_000
    windows: PositiveInt = 200_000
    seconds: PositiveFloat = 120.0
    queue: PositiveInt = 32  # requests that each gateway has in hand
    queued_bytes: PositiveInt = 256 * 2**20
    queued_scans: PositiveInt = 16
    streams: PositiveInt = 16
    stream_cells: PositiveInt = 2048  # of all streams together
    stream_bytes: PositiveInt = 16 * 2**20  # that a stream's frames may be ahead of the updates that it has read
    idle_seconds: PositiveFloat = 30.0


class ServiceConfig(Section):
    """The settings that all deployments share."""

    models: dict[ModelName, BundleLocation] = Field(default_factory=dict)  # hosted beside the shipped ones
    archive: Location | None = None
    results: Location = Field(default="scans", validate_default=True)
    radar: Location | None = None  # the site file, for uploads and archive scans
    pulse: Location | None = None  # the waveform, if their pings are raw
    scan_workers: PositiveInt | None = None
    stream_workers: PositiveInt = 2
    nmea_port: int | None = Field(default=None, ge=0, le=65535)  # for chart plotters
    nmea_host: str = LOOPBACK
    token_file: Location | None = None
    limits: Limits = Limits()

    @classmethod
    def checked(cls, args: dict[str, Any]) -> "ServiceConfig":
        """Raises a `UsageError` for a wrong setting or a missing archive."""
        try:
            config = cls.model_validate(args)
        except ValidationError as error:
            raise UsageError(f"{complaint_about(cls, error)}. Correct the service's settings.") from error
        if config.archive and not locate(config.archive).is_dir():
            raise UsageError(f"{locate(config.archive)}: no such folder. Check the archive's path.")
        return config

    @property
    def bundles(self) -> dict[str, str]:
        """Where each hosted model is, by its name."""
        return {name: name for name in SHIPPED_MODELS} | self.models

    def token(self) -> str | None:
        """The callers' token. It is read where it is needed, so that it is in no config that Ray stores."""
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
    """Whether a host name or an IP address means this machine."""
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
