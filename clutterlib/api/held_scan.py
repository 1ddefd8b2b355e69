"""The scan of one recording, held in memory."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from clutterlib.api.row_filters import Filter, filtered
from clutterlib.api.sources import Counts, ScanSource
from clutterlib.detectors.bundle import Bundle
from clutterlib.errors import ClutterError, UsageError
from clutterlib.readers.watched_reading import reading
from clutterlib.scanning.conclude import Scored
from clutterlib.scanning.scan import ScanResult
from clutterlib.scanning.settings import Settings
from clutterlib.scanning.stored_scores import StoredEvidence
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.scanning.thresholds.reference import Reference
from clutterlib.sensors.recording import Recording
from clutterlib.storage.schemas import Summary


class HeldScan(ScanSource):
    is_linked = True

    def __init__(self, result: ScanResult, recording: Recording, bundle: Bundle, settings: Settings) -> None:
        self.title = recording.name
        self.model_name = bundle.name
        self.settings = settings
        self._result = result
        self._bundle = bundle
        self._recording: Recording | None = recording
        self._fingerprint = self._fingerprint_now()

    def counts(self) -> Counts:
        return Counts(scanned=1, failed=0)

    def names(self) -> list[str]:
        return [self.title]

    def rows(self, columns: Sequence[str]) -> list[Summary]:
        return [self._result.summary]

    def row(self, name: str) -> Summary:
        if name != self.title:
            raise UsageError(f"{name}: no such recording in this result, only {self.title}. Leave the name out.")
        return self._result.summary

    def ranges_m(self, name: str) -> np.ndarray | None:
        scores = self._result.scored.scores
        range_m = scores.range_m[scores.extent.cells]
        return range_m if np.isfinite(range_m).all() else None

    def pieces(self, table: str, name: str, where: Filter, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        yield filtered(getattr(self._result, table), where, columns)

    def contacts(self, only: str | None) -> pa.Table:
        return self._result.contacts

    def tracks(self, only: str | None, where: Filter) -> Iterator[pa.Table]:
        yield filtered(self._result.tracks, where)

    def recording(self, name: str) -> Recording | None:
        return self._recording if self._fingerprint and self._fingerprint_now() == self._fingerprint else None

    def scored(self, name: str) -> Scored:
        scored = replace(self._result.scored, summary=self._result.summary)
        return scored if self.recording(name) else replace(scored, evidence=self._evidence_in_tables())

    def _evidence_in_tables(self) -> StoredEvidence:
        result = self._result
        return StoredEvidence(result.events, result.excerpts, result.scored.scores.extent.windows)

    def _fingerprint_now(self) -> bytes | None:
        """Of one scanned pulse. In a notebook, a file or an array is often written again while its result lives on."""
        if recording := self._recording:
            extent = self._result.scored.scores.extent
            windows = extent.recorded[0]
            pulse = windows[len(windows) // 2] * extent.windows.hop
            with suppress(ClutterError), reading(recording.name):
                parts = recording.read_parts(extent.channels[0][0], slice(None), slice(pulse, pulse + 1))
                return hashlib.sha256(parts[0].tobytes()).digest()
        return None

    def __getstate__(self) -> dict[str, Any]:
        """For a result that another process returns. The recording can't go with it, and pools are made again."""
        scored = self._result.scored
        unpooled: dict[str, Any] = {"model": None, "reference": scored.reference and scored.reference.to_bytes()}
        portable = replace(scored, evidence=self._evidence_in_tables(), **unpooled)
        return vars(self) | {"_recording": None, "_result": replace(self._result, scored=portable)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        portable = state["_result"].scored
        model = ModelPool(self._bundle)
        reference = portable.reference and Reference.from_bytes(portable.reference, model)
        self._result = replace(self._result, scored=replace(portable, model=model, reference=reference))
