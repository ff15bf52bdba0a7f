"""What a history depends on: the user's own choices, and none of a release's defaults or methods."""

from pathlib import Path

from tabscope.auditing.inputs import ModelAndContext
from tabscope.core.audit_schema import Provenance
from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.tables.table import loose

_CHOSEN = ("tolerance", "max_error", "require", "threshold", "positive", "costs", "folds", "weight")


def chosen(settings: Record) -> Record:
    """Those of a provenance's settings that the user gave."""
    return {name: settings[name] for name in _CHOSEN if settings.get(name) is not None}


def of(inputs: ModelAndContext, provenance: Provenance, rate: float) -> Record:
    """By the names that a refusal uses, all but the ``window``, which a state may supply."""
    options = inputs.options
    return {
        "reference": provenance.context_sha256,
        "classes": inputs.prepared.target.classes,
        "model": provenance.weights_sha256,
        "column of predictions": sorted(map(loose, inputs.stored_columns.values())),
        "false-alarm rate": rate,
        "seed": provenance.seed,
        "id": options.id,
        "time column": None if options.time is None else loose(options.time),
        "group column": None if options.group is None else loose(options.group),
        "setting": chosen(provenance.settings),
    }


def differences(stored: Record, own: Record) -> list[str]:
    """The names of what a stored setup has otherwise."""
    return [name for name in own if stored.get(name) != own[name]]


def check(stored: Record, own: Record, folder: Path | None) -> None:
    """Refuse to carry on a history of another setup."""
    changed = differences(stored, own)
    if changed:
        raise InputError(
            f"The state in {folder} was made with another {', '.join(changed)}. "
            "Use the same as before, or a new --state folder."
        )
