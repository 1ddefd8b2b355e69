"""The site file and pulse that the operator gave the service. They are read for each use, so they may be edited."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from clutterlib.errors import ClutterError
from clutterlib.readers.opening import site_with_replica
from clutterlib.sensors.site import Site, read_site
from clutterlib.service.config import ServiceConfig
from clutterlib.service.messages import RefusedError, ServiceInfo, Upload
from clutterlib.storage.locations import locate

Read = TypeVar("Read")


async def reading_own_files(read: Callable[[ServiceConfig], Read], config: ServiceConfig) -> Read:
    try:
        return await asyncio.to_thread(read, config)
    except (OSError, ClutterError) as error:
        raise RefusedError(409, "the service can't read its own site file or pulse. Tell its operator.") from error


def as_uploads(config: ServiceConfig) -> dict[str, Upload]:
    """The service's site file and pulse as a caller would send them, since a replica's node may not have them."""
    places = {key: locate(path) for key, path in (("radar", config.radar), ("pulse", config.pulse)) if path}
    if "pulse" not in places and config.radar and (replica := read_site(places["radar"]).replica) and replica.file:
        places["pulse"] = places["radar"].parent / replica.file
    return {key: Upload(place.name, place.read_bytes()) for key, place in places.items()}


def site_for_streams(config: ServiceConfig) -> Site:
    """A site file's start times are those of recordings, so they are left out."""
    return _site(config).model_copy(update={"start": None, "start_from_name": None})


def service_info(config: ServiceConfig) -> ServiceInfo:
    return ServiceInfo(
        has_archive=bool(config.archive),
        site_file=config.radar and locate(config.radar).name,
        site=_site(config).model_dump(mode="json", exclude_defaults=True),
        pulse_file=config.pulse and locate(config.pulse).name,
        nmea_port=config.nmea_port,
    )


def _site(config: ServiceConfig) -> Site:
    return site_with_replica(config.radar, config.pulse) if config.radar else Site()
