"""From the options of `train`, `tune` and `evaluate` to a job."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from clutterlib.api.calls import checked_path, listed
from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place, locate
from clutterlib.training.jobs.draft import Draft, default_job
from clutterlib.training.jobs.files import as_plain, read_job, settings_in
from clutterlib.training.labelled_data import kind_of_data

_OF_RECORDINGS = ("labels", "prf", "carrier", "variable", "radar", "sample_rate", "pulse")


def draft_of(given: Mapping[str, Any], own_keys: Mapping[str, Any], *, trains: bool) -> Draft:
    """The job that is given, or else one that suits the data. The options change it first, and then each setting does.

    `given` has a call's arguments by name, and `own_keys` the job's keys that only this call has options for.
    """
    options = {
        **own_keys,
        **{f"data.{key}": given[key] for key in _OF_RECORDINGS},
        "data.paths": [checked_path("data", path) for path in listed(given["data"])],
        "data.empty": [checked_path("empty", path) for path in listed(given["empty"])],
        "data.pols": listed(given["pol"]),
        "split.name": given["split"],
    }
    changes = [{key: value for key, value in as_plain(options).items() if value not in (None, [])}]
    changes += [{key: value} for key, value in settings_in(given["settings"])]
    if isinstance(job := given["job"], Mapping):
        return reduce(Draft.changed, changes, Draft("the job", as_plain(job)))
    if job is not None:
        return reduce(Draft.changed, changes, read_job(locate(checked_path("job", job))))
    bare = reduce(Draft.changed, changes, Draft("the job", {}))
    inputs = bare.inputs()
    kind = kind_of_data(inputs)
    if inputs.data.empty and kind == "radar":
        raise UsageError("--empty: it is for a sonar's pings. Give a radar's clutter with --data.")
    if kind in ("sonar", "object") and bare.fields.keys() & {"sonar", "object", "model"}:  # --set has chosen the way
        kind = "object" if "object" in bare.fields or _is_object_model(bare) else "sonar"
    return reduce(Draft.changed, changes, default_job(inputs.data, kind, trains=trains))


def _is_object_model(draft: Draft) -> bool:
    return "model" in draft.fields and draft.job().object is not None


def folder_of(out: Any, draft: Draft, command: str) -> Place:
    if out:
        return locate(checked_path("out", out))
    origin = locate(draft.origin)
    return Path("runs") / (origin.stem if origin.is_file() else command)
