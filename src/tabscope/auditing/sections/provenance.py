"""All that is needed to repeat a result: versions, settings, and hashes of the inputs."""

import platform
from dataclasses import asdict
from importlib import metadata

import numpy as np

from tabscope.auditing.inputs import ModelAndContext
from tabscope.core.audit_schema import Provenance
from tabscope.core.sample import digest
from tabscope.core.version import __version__
from tabscope.models.protocol import Identity

_PACKAGES = ("numpy", "numba", "pandas", "scikit-learn")


def provenance(
    inputs: ModelAndContext, identity: Identity, judge: Identity, query_sha256: str | None = None
) -> Provenance:
    """From the identities of the model and its judge. A monitor has many queries, and gives none."""
    name, context = inputs.model.name, inputs.context
    packages = [*_PACKAGES, *identity.packages, *judge.packages]
    return Provenance(
        versions={"tabscope": __version__, "python": platform.python_version()}
        | {package: metadata.version(package) for package in packages},
        seed=int(inputs.options.seed),
        settings=_settings(inputs),
        model=name,
        model_notes=list(identity.notes),
        weights_sha256=identity.sha256,
        weights_licence=identity.licence,
        softmax_temperature=identity.temperature,
        calibration=inputs.calibration.file,
        context_sha256=digest(context.x, context.y),
        query_sha256=query_sha256,
    )


def _settings(inputs: ModelAndContext) -> dict[str, bool | int | float | str | None]:
    options, decision = inputs.options, inputs.decision
    classes = inputs.prepared.target.classes
    required, own = options.limits.required(), options.metrics or {}
    if_given = {
        "require": ", ".join(str(limit) for limit in required if limit.metric.name not in own)
        or None,
        "metrics": ", ".join(own) or None,
        "require_own": ", ".join(str(limit) for limit in required if limit.metric.name in own)
        or None,
        "weight": inputs.weight.name if inputs.weight else None,
        "threshold": options.threshold,
        "positive": None if options.positive is None else classes[decision.positive or 0],
        "costs": None if decision.costs is None else str(decision.costs.tolist()),
        "training_rows": options.training_rows,
    }
    settings = {
        "tolerance": options.tolerance,
        "max_error": options.max_error,
        **asdict(options.complexes),
        **{name: value for name, value in if_given.items() if value is not None},
        "scope": options.scope,
        "sub_blocks": options.sub_blocks,
        "folds": inputs.context.structure.name,
    }
    return {name: np.asarray(value).item() for name, value in settings.items()}
