"""The models that a replica holds. A bundle that is replaced where it lies is taken up between requests."""

import logging
import threading
import time
from dataclasses import dataclass

from clutterlib.detectors.bundle import MANIFEST, Manifest, bundle_folder, load_scanner
from clutterlib.detectors.interface import Detector
from clutterlib.errors import ClutterError
from clutterlib.scanning.thresholds.model_pool import ModelPool
from clutterlib.service.config import Config
from clutterlib.service.messages import ModelInfo, no_such_model

LOOK_EVERY_S = 2.0

_log = logging.getLogger("ray.serve")


@dataclass(frozen=True)
class Model:
    """A request uses one from start to end, so its scores never meet another model's thresholds."""

    info: ModelInfo
    manifest: Manifest
    detector: Detector
    clutter: ModelPool

    @classmethod
    def load(cls, name: str, place: str, device: str) -> "Model":
        bundle = load_scanner(place)
        window, pols = bundle.manifest.window, bundle.manifest.polarisations
        info = ModelInfo(
            name=name,
            kind=bundle.manifest.kind,
            sha256=bundle.sha256,
            window_s=window.length_s,
            hop_s=window.hop_s,
            polarisations=[*pols] if pols else None,
        )
        return cls(info, bundle.manifest, bundle.detector(device), ModelPool(bundle))


class Models:
    def __init__(self, config: Config, device: str) -> None:
        self.places, self.device = config.bundles, device
        self.held, self._seen, self._complaints = dict[str, Model](), dict[str, bytes](), dict[str, str]()
        self._look()
        if not self.held:
            raise ClutterError(f"no model loads: {self._complaints}")
        threading.Thread(target=self._watch, daemon=True).start()

    def __getitem__(self, name: str) -> Model:
        if name not in self.held:
            raise no_such_model(name, self.held)
        return self.held[name]

    def _watch(self) -> None:
        while True:
            time.sleep(LOOK_EVERY_S)
            self._look()

    def _look(self) -> None:
        for name, place in self.places.items():
            try:
                if (manifest := (bundle_folder(place) / MANIFEST).read_bytes()) != self._seen.get(name):
                    self.held, self._seen[name] = self.held | {name: Model.load(name, place, self.device)}, manifest
            except Exception as error:  # as when it is half copied; the other models must not suffer
                if self._complaints.get(name) != str(error):
                    _log.warning("The bundle of %s is not taken up: %s", name, error)
                self._complaints[name] = str(error)
