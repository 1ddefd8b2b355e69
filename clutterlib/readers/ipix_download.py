"""Fetching McMaster University's public IPIX files."""

from pathlib import Path

import pooch
import requests

from clutterlib.errors import ClutterError, UsageError
from clutterlib.readers.opening import Source
from clutterlib.sensors.site import Hints
from clutterlib.sensors.truth import DARTMOUTH, PAPER_FILES
from clutterlib.storage.locations import publishing

_NAMES = {str(number): f"{stem}.cdf" for stem, (number, *_) in DARTMOUTH.items()}


def ipix_names(asked: list[str]) -> list[str]:
    """File names for numbers such as `30`, and for `paper`, which is the ten that the paper uses."""
    numbers = [str(number) for word in asked for number in (PAPER_FILES if word == "paper" else [word.lstrip("#")])]
    for number in numbers:
        if number not in _NAMES:
            raise UsageError(f"{number}: no IPIX target file has this number. Give paper, or {', '.join(_NAMES)}.")
    return [_NAMES[number] for number in dict.fromkeys(numbers)]


def download_ipix(name: str, folder: Path, base_url: str) -> bool:
    """Puts the file into `folder`, whole or not at all. False if it was there already.

    No checksums are published, so a file must instead open as a whole IPIX file that states this name.
    """
    if (folder / name).exists():
        _check(folder / name, str(folder / name), name)
        return False
    url = f"{base_url.rstrip('/')}/{name}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with publishing(folder / name) as file:
            pooch.HTTPDownloader(timeout=60, chunk_size=2**20)(url, file, None)
            file.flush()
            _check(Path(file.name), url, name)
    except requests.RequestException as error:
        cause = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
        raise ClutterError(f"{url}: the download failed ({cause}). Try again, or give a mirror with --url.") from error
    return True


def _check(path: Path, origin: str, name: str) -> None:
    stated = Source(path, origin).open(Hints()).details.get("original name", "which has no name")
    if stated.lower() != name.lower():
        raise ClutterError(f"{origin}: it holds another recording, {stated}. Fetch it from somewhere else.")
