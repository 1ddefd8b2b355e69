"""What a user asks of a scan, and which parts of that an earlier scan's results must agree with."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clutterlib.detectors.bundle import Bundle
from clutterlib.errors import UsageError
from clutterlib.readers.opening import Source, Version
from clutterlib.scanning.settings import DEFAULT_TIMEOUT_S, Settings
from clutterlib.sensors.kinds import sensor_for
from clutterlib.sensors.recording import Position
from clutterlib.sensors.site import Hints
from clutterlib.storage.locations import Place
from clutterlib.storage.schemas import Summary

THRESHOLD_SETTINGS = ("pfa", "integrate")  # which change no score
_SLOWEST_BYTES_A_SECOND = 2**22
_MOST_BYTES_AT_ONCE = 2**32


@dataclass(frozen=True)
class Request:
    paths: Sequence[str | Place]
    out: Place
    model: str | Place | None = None  # None: the shipped one for the first recording
    settings: Settings = field(default_factory=Settings)
    hints: Hints = field(default_factory=Hints)
    reference: str | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    within: Place | None = None  # no recording outside this folder is read
    in_background: bool = False  # its workers give way to other processes
    integrates_as_usual: bool = False  # the model's sensor sets `settings.integrate`

    def __post_init__(self) -> None:
        if not 1 <= self.timeout_s <= 10**6:
            raise UsageError(f"--timeout {self.timeout_s:g}: out of range. Give seconds, from 1 to a million.")

    @property
    def position(self) -> Position | None:
        return self.hints.site.antenna if self.hints.site else None

    def for_model(self, bundle: Bundle) -> "Request":
        manifest = bundle.manifest
        hints = replace(self.hints, model_kind=manifest.kind, records=manifest.records)
        usual = replace(self.settings, integrate=sensor_for(manifest.kind, manifest.records).default_integrate_s)
        return replace(self, hints=hints, settings=usual if self.integrates_as_usual else self.settings)

    def changes_thresholds_of(self, earlier: dict[str, Any]) -> bool:
        return any(earlier["settings"][key] != getattr(self.settings, key) for key in THRESHOLD_SETTINGS)

    def description(self, bundle: Bundle, reference: tuple[Source, Version] | None) -> dict[str, Any]:
        """What `scan.json` says of it."""
        settings = self.settings
        hints = self.hints
        chosen = {
            "pfa": settings.pfa,
            "integrate": settings.integrate,
            "pol": sorted(set(settings.pols)),
            "cells": settings.cells,
            "time": settings.time_s,
            "half": settings.half,
            "reference": reference and {"name": reference[0].name, "files": reference[1]},
            "prf": hints.prf,
            "carrier": hints.carrier,
            "variable": hints.variable,
            "sample_rate": hints.sample_rate,
            "pulse": hints.pulse and hashlib.sha256(repr(hints.pulse).encode()).hexdigest(),
            "radar": hints.site and hints.site.model_dump(mode="json", exclude={"position"}),
        }
        model = {"name": bundle.name, "sha256": bundle.sha256}
        # The position is apart from the settings, as it changes no recording's results.
        position = self.position and self.position._asdict()
        return {"model": model, "settings": json.loads(json.dumps(chosen)), "position": position}


def patience_s(timeout_s: float, size: int) -> float:
    """For one call to the reader of a file of `size` bytes, which may have to go through all of it."""
    return timeout_s + min(size, _MOST_BYTES_AT_ONCE) / _SLOWEST_BYTES_A_SECOND


def differences(earlier: dict[str, Any], now: dict[str, Any]) -> set[str]:
    """The options that would give other scores, or thresholds on another basis."""
    changed = {key for key, value in now["settings"].items() if earlier["settings"][key] != value}
    changed |= {"model"} if earlier["model"]["sha256"] != now["model"]["sha256"] else set()
    return changed - set(THRESHOLD_SETTINGS)


def refuse_to_mix(out: Place, earlier: dict[str, Any], now: dict[str, Any], done: Sequence[Summary]) -> None:
    # An option that some files lacked may be added, as the results so far didn't need it.
    addable = {"variable"} if any("prf_hz" in row["assumed"] for row in done) else {"variable", "prf"}
    addable |= set() if any("sample_rate_hz" in row["assumed"] for row in done) else {"sample_rate"}
    changed = differences(earlier, now) - {key for key in addable if earlier["settings"][key] is None}
    if (now["settings"]["variable"] or "").startswith(f"{earlier['settings']['variable']},"):
        changed.discard("variable")
    if done and changed:
        options = " and ".join(f"--{key.replace('_', '-')}" for key in sorted(changed))
        before, after = (description["settings"]["reference"] for description in (earlier, now))
        if changed == {"reference"} and before and after and before["name"] == after["name"]:
            options += f": {after['name']} has changed since they were made"
        raise UsageError(
            f"{out}: it holds results with another {options}. Give another --out, or the settings in its scan.json."
        )
