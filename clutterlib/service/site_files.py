"""The site file and pulse that the service was started with. Uploads get them as archive scans do."""

from collections.abc import Iterator
from contextlib import contextmanager

from clutterlib.errors import ClutterError
from clutterlib.sensors.site import read_site
from clutterlib.service.config import Config
from clutterlib.service.messages import RefusedError, ServiceInfo, Upload
from clutterlib.storage.locations import locate


@contextmanager
def _operators_fault() -> Iterator[None]:
    try:
        yield
    except (OSError, ClutterError) as error:
        raise RefusedError(409, "the service can't read its own site file or pulse. Tell its operator.") from error


def site_files(config: Config) -> dict[str, Upload]:
    """As a caller would send them, since a replica's node may not have these files."""
    places = {key: locate(path) for key, path in (("radar", config.radar), ("pulse", config.pulse)) if path}
    with _operators_fault():
        return {key: Upload(place.name, place.read_bytes()) for key, place in places.items()}


def service_info(config: Config) -> ServiceInfo:
    with _operators_fault():
        site = read_site(locate(config.radar)).model_dump(mode="json", exclude_defaults=True) if config.radar else {}
    return ServiceInfo(
        has_archive=bool(config.archive),
        site_file=config.radar and locate(config.radar).name,
        site=site,
        pulse_file=config.pulse and locate(config.pulse).name,
    )
