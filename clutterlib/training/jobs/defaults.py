"""The defaults of a job that depend on its kind of data. A new kind of sensor adds a class here, and an entry."""

from typing import Any

from clutterlib.detectors.interface import Learner, Network, Statistic
from clutterlib.plugins import FeaturesChoice
from clutterlib.sensors.recording import POLARISATIONS
from clutterlib.sensors.tile import WindowSpec
from clutterlib.training.jobs.job import Job, are_polarisations
from clutterlib.training.labelled_data import table_of, tested_on
from clutterlib.training.splits import SPLITS

Keys = dict[str, Any]  # as in a job's file

# How a job trains if it starts from a `model`.
FINE_TUNING = {
    "epochs": 4,
    "learning_rate": 5e-4,
    "class_weights": {"target": 1, "clutter": 3},
    "freeze_norm": True,
    "keep": "best",
    "max_windows": 30_000,
}
# How it trains if its labels are marks. The last epoch is kept, as a few marks may hold nothing to validate on.
ON_MARKS = {
    "epochs": 3,
    "batch_size": 416,
    "optimiser": "muon",
    "class_weights": {"target": 1, "clutter": 8},  # a marked echo must score no higher than plain sea
    "distillation": 5,
    "keep": "last",
    "max_windows": 30_000,
}


def _needing_a_sonar(job: Job) -> str | None:
    if job.transfer:
        return "transfer: it needs a `sonar`. Add one, such as `sonar: pond`."
    return "seabed: it needs a `sonar`. Add one, such as `sonar: sea`." if job.seabed.train_pairs else None


class Defaults:
    """Those of a radar job, which are mostly the defaults of `Job` itself. The other kinds override what differs."""

    network_features = learner_features = "velocity"

    def without_job(self) -> Keys:
        """The keys that make a job one of this kind."""
        return {}

    def of_job(self, job: Job) -> Keys:
        """The defaults that follow from the job's other keys."""
        return {}

    def of_model(self, manifest: Keys) -> Keys:
        """The defaults of a job that starts from this model. Simulated seas keep it from forgetting other seas."""
        mix = {"mix": mix} if (mix := manifest["job"].get("simulation", {}).get("mix")) else {}
        simulation = {"targets": 8, "train_seas": 600} | mix
        return {"training": FINE_TUNING, "simulation": simulation, "window": manifest["window"]}

    def of_marks(self) -> Keys:
        """The defaults of a job on marks, over those of its model. Marks hold no plain sea, so that is simulated."""
        simulation = {"targets": 1, "train_seas": 1_600, "test_seas": 500, "mix": {"fixed_share": 0.08}}
        return {"split": {"name": "marks"}, "training": ON_MARKS, "simulation": simulation}

    def fault(self, job: Job) -> str | None:
        """What is wrong, if the job has a key that doesn't suit this kind."""
        for pol in (pol for pol in job.data.pols if not are_polarisations(pol)):
            return f"data.pols: {pol} is none of {', '.join(POLARISATIONS)}, nor several of them such as HV+VH."
        return _needing_a_sonar(job)

    def takes_features(self, plugin: Any) -> bool:
        """A statistic measures a radar's windows itself."""
        return isinstance(plugin, Network | Learner) and not isinstance(plugin, Statistic)

    def features(self, job: Job) -> FeaturesChoice | None:
        """The job's own, or else the detector's, or else the usual ones. None if the detector takes none."""
        if not self.takes_features(plugin := job.detector.create()):
            return None
        usual = self.network_features if isinstance(plugin, Network) else self.learner_features
        return job.features or FeaturesChoice(name=getattr(plugin, "features", usual))


class SonarDefaults(Defaults):
    """A sonar job's window is one record, and its simulated examples come from `seabed`."""

    network_features = "band-cwt"
    learner_features = "spectrum"

    def without_job(self) -> Keys:
        return {"sonar": {}}

    def of_job(self, job: Job) -> Keys:
        assert job.sonar is not None
        return {
            "detector": "highlight-net",
            "window": dict.fromkeys(("length_s", "hop_s"), job.sonar.records.duration_s),
            "split": {"name": SPLITS[tested_on(job)][0]},
            "seabed": {"train_pairs": 0 if job.data.paths else 30_000},
        }

    def of_model(self, manifest: Keys) -> Keys:
        return {
            "training": FINE_TUNING,
            "simulation": super().of_model(manifest)["simulation"] | {"train_seas": 0},
            "sonar": manifest["job"]["sonar"],
            "seabed": {"cases": manifest["job"]["seabed"]["cases"], "train_pairs": 5_000},
        }

    def of_marks(self) -> Keys:
        return {
            "split": {"name": "marks"},
            "training": ON_MARKS | {"batch_size": 128, "max_windows": 3_000},
            "simulation": {"targets": 1},
            "seabed": {"train_pairs": 5_000},
        }

    def fault(self, job: Job) -> str | None:
        if job.simulation.train_seas:
            return "simulation.train_seas: it is a radar's. Set seabed.train_pairs instead."
        is_one_record = {"length_s": job.window.length_s, "hop_s": job.window.hop_s} == self.of_job(job)["window"]
        return None if is_one_record else "window: a sonar's is one record. Set sonar.record_samples instead."

    def takes_features(self, plugin: Any) -> bool:
        """Even a statistic that learns, such as `svm`, takes features here."""
        return isinstance(plugin, Network | Learner)


class ObjectDefaults(SonarDefaults):
    """A job on a user's own object has no simulated sonar. Its records are chosen once its pings are open."""

    learner_features = "envelope"

    def without_job(self) -> Keys:
        return {"object": {}}

    def of_job(self, job: Job) -> Keys:
        return {
            "pfa": 1e-2,  # one turn of a turntable is too short to show less
            "detector": {"name": "boosting", "rounds": 100, "learning_rate": 0.15, "leaves": 15},
            "split": {"name": SPLITS["object"][0]},
        }

    def of_model(self, manifest: Keys) -> Keys:
        return {"training": FINE_TUNING | {"max_windows": None}, "object": manifest["job"]["object"]}

    def fault(self, job: Job) -> str | None:
        assert job.object is not None
        if job.sonar:
            return (
                "sonar: `object` and --empty learn a measured object, and `sonar` or the model `sonar` a simulated "
                "cylinder. Leave out one of them."
            )
        if job.simulation.train_seas or job.simulation.targets:
            return "simulation: a job on an `object` takes only simulation.echoes. Leave out the others."
        if job.window != WindowSpec() and not job.object.record_samples:
            return "window: a sonar's is one record. Set object.record_samples instead."
        return _needing_a_sonar(job)


class TableDefaults(Defaults):
    """A table's columns are its features."""

    def of_job(self, job: Job) -> Keys:
        return {"detector": "logistic", "split": {"name": "blocks" if table_of(job.data).is_test is None else "given"}}

    def takes_features(self, plugin: Any) -> bool:
        return False


DEFAULTS = {"radar": Defaults(), "sonar": SonarDefaults(), "object": ObjectDefaults(), "table": TableDefaults()}
