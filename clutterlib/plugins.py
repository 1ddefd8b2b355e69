"""Features and detectors by name: the product's own, and those that installed packages register.

A feature or a detector is a dataclass whose fields are its options. Jobs and bundles hold its name and those
options, and never a module to import.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, model_validator

from clutterlib.errors import nearest

_BUILT_IN = {
    "features": {
        "velocity": "scalogram:ScalogramSpec",
        "velocity-lines": "scalogram:VELOCITY_LINES",
        "cwt": "scalogram:PAPER_CWT",
        "spectrogram": "spectrogram:SpectrogramSpec",
        "stft": "scalogram:StftSpec",
        "wavelet": "scalogram:WaveletSpec",
        "sequences": "sequences:SequencesSpec",
        "spectrum": "sonar:SpectrumSpec",
        "cepstrum": "sonar:CepstrumSpec",
        "band-cwt": "sonar:BandScalogramSpec",
        "envelope": "sonar:EnvelopeSpec",
        "highlights": "sonar:HighlightsSpec",
    },
    "detectors": {
        "sliding": "networks.sliding:SlidingSize",
        "repvgg-small": "networks.repvgg:SMALL",
        **{f"repvgg-{size.lower()}": f"networks.repvgg:{size}" for size in ("A0", "A1", "A2", "B0", "B1", "B2", "B3")},
        "resnet18": "networks.baselines:RESNET18",
        "resnet50": "networks.baselines:RESNET50",
        "alexnet": "networks.baselines:AlexNetSize",
        "bilstm": "networks.baselines:BiLstmSize",
        "highlight-net": "networks.highlights:HighlightNetSize",
        "gate-net": "gate_net:GateNet",
        "sweep-net": "sweep_net:SweepNet",
        "amplitude-net": "amplitude_net:AmplitudeNet",
        "logistic": "learners:Logistic",
        "boosting": "learners:Boosting",
        "peak": "classical.cfar:PeakOverRms",
        "ca-cfar": "classical.cfar:CellAveraging",
        "os-cfar": "classical.cfar:OrderedStatistic",
        "doppler-cfar": "classical.cfar:DopplerBank",
        "anmf": "classical.cfar:Anmf",
        "hurst": "classical.feature_based:Hurst",
        "hull": "classical.feature_based:Hull",
        "knn": "classical.feature_based:Knn",
        "svm": "classical.feature_based:Svm",
    },
}
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    """The plug-ins of `clutterlib.GROUP`, none of which is imported yet. No package can take a built-in name.

    A module of the group's `plugins` folder is one too: it has the file's name, and defines `PLUGIN`.
    """
    package = f"clutterlib.{group}"
    files = sorted(Path(__file__).parent.glob(f"{group}/plugins/[a-z]*.py"))
    places = {file.stem.replace("_", "-"): f"plugins.{file.stem}:PLUGIN" for file in files} | _BUILT_IN[group]
    own = {name: EntryPoint(name, f"{package}.{place}", package) for name, place in places.items()}
    return own | {point.name: point for point in entry_points(group=package) if point.name not in own}


def _create(group: str, name: str, options: dict[str, Any]) -> Any:
    known = registered(group)
    if name not in known:
        raise ValueError(
            f"nothing installed is named {name!r}; the nearest is {nearest(name, known)}, among {', '.join(known)}"
        )
    try:
        plugin = known[name].load()
    except Exception as error:  # it runs another package's code
        raise ValueError(f"{name!r} is registered but doesn't load ({type(error).__name__}: {error})") from error
    if not dataclasses.is_dataclass(plugin):
        raise ValueError(f"{name!r} is registered but is not a dataclass")
    fields = [field.name for field in dataclasses.fields(plugin)]
    for option in options.keys() - fields:
        hint = f"the nearest is {nearest(str(option), fields)}" if fields else "it takes none"
        raise ValueError(f"{name} has no option {option!r}; {hint}")
    # An instance is a preset, whose values are the defaults.
    kind, preset = (plugin, {}) if isinstance(plugin, type) else (type(plugin), vars(plugin))
    return _adapter(kind).validate_python(preset | options)


class Choice(BaseModel):
    """A plug-in's name and all its options, so that a later change of a default alters no stored model."""

    model_config = ConfigDict(extra="allow", frozen=True)

    group: ClassVar[str]
    name: str

    @model_validator(mode="before")
    @classmethod
    def _with_every_option(cls, given: Any) -> Any:
        options = dict(given) if isinstance(given, dict | Choice) else {"name": given}
        name = options.pop("name", None)
        if not isinstance(name, str):
            raise ValueError("give a name, or `name` with its options")
        plugin = _create(cls.group, name, options)
        return {"name": name, **_adapter(type(plugin)).dump_python(plugin, mode="json")}

    def create(self) -> Any:
        return _create(self.group, self.name, self.model_extra or {})

    def code_sha256(self) -> str | None:
        """Of the file that defines an added plug-in, so that results from before an edit aren't reused."""
        if self.name in _BUILT_IN[self.group]:
            return None
        return hashlib.sha256(Path(inspect.getfile(type(self.create()))).read_bytes()).hexdigest()


class FeaturesChoice(Choice):
    group = "features"


class DetectorChoice(Choice):
    group = "detectors"
