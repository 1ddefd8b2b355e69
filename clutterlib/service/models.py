"""The models that a replica holds. A bundle that is replaced where it lies is taken up between requests."""

import logging
import threading
import time
from dataclasses import dataclass

from clutterlib.detection.pool import Pool, model_pool
from clutterlib.detectors.bundle import MANIFEST, Manifest, bundle_folder, load_bundle
from clutterlib.detectors.interface import Detector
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
    clutter: Pool

    @classmethod
    def load(cls, name: str, place: str, device: str) -> "Model":
        bundle = load_bundle(place)
        window, pols = bundle.manifest.window, bundle.manifest.polarisations
        info = ModelInfo(
            name=name,
            sha256=bundle.sha256,
            window_s=window.length_s,
            hop_s=window.hop_s,
            polarisations=[*pols] if pols else None,
        )
        return cls(info, bundle.manifest, bundle.detector(device), model_pool(bundle))


class Models:
    def __init__(self, config: Config, device: str) -> None:
        self.places, self.device = config.bundles, device
        self._seen = {name: self._manifest(name) for name in self.places}
        self.held = {name: Model.load(name, place, device) for name, place in self.places.items()}
        threading.Thread(target=self._watch, daemon=True).start()

    def __getitem__(self, name: str) -> Model:
        if name not in self.held:
            raise no_such_model(name, self.held)
        return self.held[name]

    def _manifest(self, name: str) -> bytes:
        return (bundle_folder(self.places[name]) / MANIFEST).read_bytes()

    def _watch(self) -> None:
        complaints = dict[str, str]()
        while True:
            time.sleep(LOOK_EVERY_S)
            for name, place in self.places.items():
                try:
                    if (manifest := self._manifest(name)) != self._seen[name]:
                        self.held[name], self._seen[name] = Model.load(name, place, self.device), manifest
                except Exception as error:  # as when it is half copied
                    if complaints.get(name) != str(error):
                        _log.warning("The model %s stays as it was: %s", name, error)
                    complaints[name] = str(error)
