"""Going on with the shipped model that a folder was begun with, after a release has replaced that model."""

from clutterlib.detectors.bundle import retired_bundles, shipped_names
from clutterlib.storage.locations import Place
from clutterlib.storage.yaml_files import flattened
from clutterlib.training.job_folder import stored_recipe
from clutterlib.training.jobs.draft import Draft


def as_begun_in(out: Place, draft: Draft) -> Draft:
    """For a training or a search, whose folder records the hash of each model that it starts from."""
    begun_with = [value for key, value in flattened(stored_recipe(out)) if key.rpartition(".")[2] == "model"]
    if any(begun_with) and (model := draft.fields.get("model")) in shipped_names():
        for retired in retired_bundles(model):
            if retired.sha256 in begun_with:
                return starting_from_retired(draft, retired.sha256)
    return draft


def starting_from_retired(draft: Draft, sha256: str) -> Draft:
    return draft if draft.fields.get("retired_model") else draft.changed({"retired_model": sha256})
