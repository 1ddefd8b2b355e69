"""Going on with the shipped model that a folder was begun with, after a release has replaced that model."""

from collections.abc import Sequence
from contextlib import suppress

from clutterlib.detectors.bundle import retired_bundles, shipped_names
from clutterlib.errors import UsageError
from clutterlib.storage.locations import Place
from clutterlib.storage.yaml_files import flattened
from clutterlib.training.comparing.entrants import Entrant, plan_comparison
from clutterlib.training.examples.corpus import Item, kind_of
from clutterlib.training.folder import stored_recipe
from clutterlib.training.jobs.draft import Draft


def as_begun_in(out: Place, draft: Draft) -> Draft:
    """For a training or a search, whose folder records the hash of each model that it starts from."""
    begun_with = [value for key, value in flattened(stored_recipe(out)) if key.rpartition(".")[2] == "model"]
    if any(begun_with) and (model := draft.fields.get("model")) in shipped_names():
        for retired in retired_bundles(model):
            if retired.sha256 in begun_with:
                return _starting_from_retired(draft, retired.sha256)
    return draft


def comparison_as_begun(runs: Place, draft: Draft, items: Sequence[Item]) -> tuple[list[Entrant], list[str]]:
    """Plans an evaluation. The names of its runs' folders depend on the model, and so tell which one they used."""
    for retired in retired_bundles(kind_of(draft.job())) if runs.exists() else ():
        with suppress(UsageError):  # a job that doesn't suit that model was not begun with it
            entrants, notes = plan_comparison(_starting_from_retired(draft, retired.sha256), items)
            if any(entrant.run.job.retired_model and (runs / entrant.key).exists() for entrant in entrants):
                return entrants, notes
    return plan_comparison(draft, items)


def _starting_from_retired(draft: Draft, sha256: str) -> Draft:
    return draft if draft.fields.get("retired_model") else draft.changed({"retired_model": sha256})
