"""The models that a replica holds. A bundle that is replaced where it lies is taken up between requests."""

import logging
import threading
import time
from dataclasses import dataclass

from clutterlib.detectors.bundle import MANIFEST, Manifest, bundle_folder, load_scanner
from clutterlib.detectors.interface import Detector
from clutterlib.errors import ClutterError
from clutterlib.scanning.thresholds.pool import ModelPool
from clutterlib.service.messages import ModelInfo, no_such_model

LOOK_EVERY_S = 2.0


@dataclass(frozen=True)
class Model:
    """A loaded bundle. A request uses one from start to end, so its scores never meet another model's thresholds."""

    info: ModelInfo
    manifest: Manifest
    detector: Detector
    clutter: ModelPool

    @classmethod
    def load(cls, name: str, place: str, device: str) -> "Model":
        bundle = load_scanner(place)
        info = ModelInfo(
            name=name,
            kind=bundle.manifest.kind,
            sha256=bundle.sha256,
            window_s=bundle.manifest.window.length_s,
            hop_s=bundle.manifest.window.hop_s,
            polarisations=list(bundle.manifest.polarisations or ()) or None,
        )
        return cls(info, bundle.manifest, bundle.detector(device), ModelPool(bundle))


class HostedModels:
    """The models by name. A thread loads each one again when its `bundle.json` changes."""

    def __init__(self, bundles: dict[str, str], device: str) -> None:
        self.by_name: dict[str, Model] = {}
        self._manifests: dict[str, bytes] = {}
        self._errors: dict[str, str] = {}
        self._load_changed(bundles, device)
        if not self.by_name:
            raise ClutterError(f"no model loads: {self._errors}")
        threading.Thread(target=self._watch, args=(bundles, device), daemon=True).start()

    def __getitem__(self, name: str) -> Model:
        if name not in self.by_name:
            raise no_such_model(name, self.by_name)
        return self.by_name[name]

    def _watch(self, bundles: dict[str, str], device: str) -> None:
        while True:
            time.sleep(LOOK_EVERY_S)
            self._load_changed(bundles, device)

    def _load_changed(self, bundles: dict[str, str], device: str) -> None:
        for name, place in bundles.items():
            try:
                if (manifest := (bundle_folder(place) / MANIFEST).read_bytes()) != self._manifests.get(name):
                    self.by_name = self.by_name | {name: Model.load(name, place, device)}  # others may be iterating
                    self._manifests[name] = manifest
            except Exception as error:  # as when it is half copied; the other models must not suffer
                if self._errors.get(name) != str(error):
                    logging.getLogger("ray.serve").warning("The bundle of %s is not taken up: %s", name, error)
                self._errors[name] = str(error)
